"""Cracks and area defects in one picture, with the models and rules of a survey but no stitching."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackwatch.arrays import Grey, Image, Mask, checked_image
from crackwatch.config import Settings
from crackwatch.findings.defects import DefectCensus, measured
from crackwatch.findings.foreign import foreign_samples
from crackwatch.findings.limits import Limits
from crackwatch.findings.linking import Centrelines, connect, placed
from crackwatch.findings.measuring import is_crack, measure
from crackwatch.findings.tracing import crack_mask, trace
from crackwatch.infer.inspector import Inspection, Inspector
from crackwatch.model.findings import Crack, Defect, Sighting
from crackwatch.model.geometry import inside
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.stitch.legibility import Detail, cell_conditions, judged
from crackwatch.stitch.surface_map import SurfaceMap


@dataclass(frozen=True)
class Findings:
    cracks: list[Crack]
    mask: Grey  # 255 on a crack, 0 elsewhere
    defects: list[Defect]
    left_out: Mask  # for each cell of 16 × 16 pixels, whether it shows steel or surroundings


class CrackFinder:
    """Loads the models once. Call it with any number of (height, width, 3) uint8 BGR pictures."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.inspector = Inspector(settings or Settings())

    def __call__(self, image: Image) -> Findings:
        return self.judge(image, self.inspector.inspect(checked_image(image)))

    def judge(self, image: Image, inspection: Inspection) -> Findings:
        """The cracks that the networks' output amounts to."""
        settings, threshold = self.inspector.settings, self.inspector.threshold
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        samples = trace(grey, inspection, threshold)
        limits = Limits(settings.cracks, settings.mm_per_px)
        patch, areas = self.areas_in(image, grey, inspection.defects)
        defects = [
            measured(replace(each.finding, id=number), settings.mm_per_px, settings.grading)
            for number, each in enumerate(areas.counted.values(), 1)
        ]
        no_crack = areas.hides(patch, samples["xy"]) | foreign_samples(patch, samples)
        traced = connect(placed(patch, samples, np.flatnonzero(~no_crack)), limits, patch.face)
        found = [each for each in traced if is_crack(each, limits)]
        cracks = [measure(each, number, settings.mm_per_px, settings) for number, each in enumerate(found, 1)]
        ends = (np.array([place for _, place in each.beyond_tips]) for each in found)
        cracks = [
            replace(crack, runs_off=not inside(own, patch.keyframe.size).all())
            for crack, own in zip(cracks, ends, strict=True)
        ]
        mask = _mask(found, crack_mask(inspection.probability, threshold).astype(np.uint8))
        return Findings(cracks, mask, defects, patch.left_out)

    def areas_in(self, image: Image, grey: Grey, boxed: list[Sighting]) -> tuple[Patch, DefectCensus]:
        """The picture as one judged patch, and its area defects. `boxed` are the detector's."""
        scene = self.inspector.scene(image)
        judgement = judged(cell_conditions(grey, Detail(grey).blurred()), "legible", scene.steel, scene.surroundings)
        patch = Patch.whole(Keyframe(0, 0, 0, (image.shape[1], image.shape[0]), by_cell=judgement))
        areas = DefectCensus(SurfaceMap([patch]), (), 1, self.inspector.settings.grading)
        areas.add([patch], boxed + scene.defects)
        return patch, areas


def _mask(found: list[Centrelines], likely: Grey) -> Grey:
    """The likely pixels along the cracks' lines, and those lines where they cross a gap."""
    along = np.zeros_like(likely)
    for each in found:
        for path, line in zip(each.paths, each.lines, strict=True):
            drawn, radius_px = [line.round().astype(np.int32)], each.points["seen"]["radius"][path].max()
            cv2.polylines(along, drawn, False, (255,), round(2 * radius_px) + 3)
            cv2.polylines(likely, drawn, False, (1,))
    return np.asarray(along * likely)
