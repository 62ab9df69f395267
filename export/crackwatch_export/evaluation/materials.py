"""How well steel is told from concrete, on photos whose bridge elements are labelled."""

from collections import Counter
from pathlib import Path

import numpy as np

from crackwatch.arrays import Mask, Points
from crackwatch.findings.finder import CrackFinder
from crackwatch.model.cells import CELL_PX
from crackwatch.model.geometry import resampled
from crackwatch_export.data import photos
from crackwatch_export.data.areas.sources import PIER, STEEL_ELEMENTS, elements_of


def has_elements(folder: Path) -> bool:
    return (folder / "elements").is_dir()


def _lies_on(lines: list[list[list[float]]], area: Mask) -> bool:
    points: Points = np.vstack([resampled(np.array(line), 4) for line in lines])
    x, y = np.clip(points.round().astype(int), 0, np.subtract(area.shape[::-1], 1)).T
    return bool(area[y, x].mean() > 0.5)


def score_materials(folder: Path, finder: CrackFinder) -> dict[str, float]:
    sums: Counter[str] = Counter()
    for picture in photos.pictures(folder / "images"):
        elements, findings = elements_of(picture.path), finder(picture.image)
        steel, pier = np.isin(elements, STEEL_ELEMENTS), elements == PIER
        left_out = findings.left_out.repeat(CELL_PX, 0).repeat(CELL_PX, 1)[: len(steel), : steel.shape[1]]
        shapes = [each.paths for each in findings.cracks] + [[each.outline] for each in findings.defects]
        sums.update(
            steel=int(steel.sum()),
            pier=int(pier.sum()),
            steel_left_out=int((steel & left_out).sum()),
            pier_left_out=int((pier & left_out).sum()),
            on_steel=sum(_lies_on(lines, steel) for lines in shapes),
        )
    return {
        "findings_on_steel": sums["on_steel"],
        "steel_left_out": sums["steel_left_out"] / max(sums["steel"], 1),
        "piers_left_out": sums["pier_left_out"] / max(sums["pier"], 1),
    }
