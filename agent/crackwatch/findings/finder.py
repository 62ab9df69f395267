"""Cracks in one picture, with the models and rules of a survey but no stitching."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Grey, Image
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.findings.crack import Crack, is_crack, measure
from crackwatch.findings.grading import in_millimetres
from crackwatch.findings.linking import Figure, link, placed
from crackwatch.findings.tracing import crack_mask, trace
from crackwatch.infer.inspector import Inspection, Inspector
from crackwatch.stitch.keyframe import Keyframe


@dataclass(frozen=True)
class Findings:
    cracks: list[Crack]
    mask: Grey  # 255 on a crack, 0 elsewhere


class CrackFinder:
    """Loads the models once. Call it with any number of (height, width, 3) uint8 BGR pictures."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.inspector = Inspector(settings or Settings())

    def __call__(self, image: Image) -> Findings:
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise CrackwatchError("expected a (height, width, 3) uint8 BGR picture")
        return self.judge(image, self.inspector.inspect(image))

    def judge(self, image: Image, inspection: Inspection) -> Findings:
        """The cracks that the networks' output amounts to."""
        settings, threshold = self.inspector.settings, self.inspector.threshold
        samples = trace(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), inspection, threshold)
        points = placed(Keyframe(0, 0, 0, (image.shape[1], image.shape[0])), samples, np.arange(len(samples)))
        figures = [figure for figure in link(points, settings.cracks) if is_crack(figure, settings.cracks)]
        cracks = [
            in_millimetres(measure(figure, number, 0, settings.cracks), settings.mm_per_px, settings.grading)
            for number, figure in enumerate(figures, 1)
        ]
        return Findings(cracks, _mask(figures, crack_mask(inspection.probability, threshold).astype(np.uint8)))


def _mask(figures: list[Figure], likely: Grey) -> Grey:
    """The pieces of `likely` that belong to a crack, joined across its gaps."""
    lines = [line.round().astype(np.int32) for figure in figures for line in figure.lines]
    cv2.polylines(likely, lines, False, (1,))
    for figure in figures:
        for x, y in figure.points["xy"].round().astype(int).tolist():
            if likely[y, x] == 1:
                cv2.floodFill(likely, None, (x, y), (255,), flags=8)
    return cv2.threshold(likely, 1, 255, cv2.THRESH_BINARY)[1]
