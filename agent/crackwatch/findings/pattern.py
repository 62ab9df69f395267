"""Recognises map cracking: a network that encloses cells."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackwatch.arrays import Points
from crackwatch.model.geometry import bounds

_LEAST_CELLS = 3  # a crack that forks and meets again has one
_LEAST_CELL_PX, _RASTER_PX, _LINE = 40, 6, 3  # the line is as thick as the breaks that open each loop


def cell_size(lines: Sequence[Points], pixel: float) -> float | None:
    """The side of a typical cell, or None for any other kind of crack. `pixel` is a camera pixel's size."""
    if len(lines) < _LEAST_CELLS:
        return None
    box, step = bounds(np.vstack(lines)), _RASTER_PX * pixel
    open_ground = np.ones(((box[2:] - box[:2]) / step + 4 * _LINE).astype(int)[::-1], np.uint8)
    cv2.polylines(
        open_ground, [((line - box[:2]) / step + 2 * _LINE).astype(np.int32) for line in lines], False, (0,), _LINE
    )
    areas = cv2.connectedComponentsWithStats(open_ground, connectivity=4)[2][2:, cv2.CC_STAT_AREA]  # 1 is outside
    sides = np.sqrt(areas) + _LINE + 2
    sides = sides[sides * _RASTER_PX > _LEAST_CELL_PX]
    return float(np.median(sides) * step) if len(sides) >= _LEAST_CELLS else None
