"""Cracks in one picture, with the models and rules of a survey but no stitching."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Grey, Image
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.findings.linking import Centrelines, connect, placed
from crackwatch.findings.measuring import is_crack, measure
from crackwatch.findings.tracing import crack_mask, trace
from crackwatch.infer.inspector import Inspection, Inspector
from crackwatch.model.findings import Crack
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch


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
        patch = Patch.whole(Keyframe(0, 0, 0, (image.shape[1], image.shape[0])))
        traced = connect(placed(patch, samples, np.arange(len(samples))), settings.cracks, patch.face)
        found = [each for each in traced if is_crack(each, settings.cracks)]
        cracks = [measure(each, number, settings.mm_per_px, settings) for number, each in enumerate(found, 1)]
        return Findings(cracks, _mask(found, crack_mask(inspection.probability, threshold).astype(np.uint8)))


def _mask(found: list[Centrelines], likely: Grey) -> Grey:
    """The pieces of `likely` that belong to a crack, joined across its gaps."""
    lines = [line.round().astype(np.int32) for each in found for line in each.lines]
    cv2.polylines(likely, lines, False, (1,))
    for each in found:
        for x, y in each.points["xy"].round().astype(int).tolist():
            if likely[y, x] == 1:
                cv2.floodFill(likely, None, (x, y), (255,), flags=8)
    return cv2.threshold(likely, 1, 255, cv2.THRESH_BINARY)[1]
