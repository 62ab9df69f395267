"""A frame as a grid of cells: the resolution at which it is shared out among faces and marked as inspected."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from crackwatch.arrays import Array, Mask, Points
from crackwatch.model.geometry import Size, grid, inside

_CELL_BITS = 4
CELL_PX = 1 << _CELL_BITS


def cell_shape(size: Size) -> tuple[int, int]:
    """Rows and columns."""
    return -(-size[1] // CELL_PX), -(-size[0] // CELL_PX)


def all_cells(size: Size) -> Mask:
    return np.ones(cell_shape(size), bool)


@lru_cache(4)
def cell_centres(size: Size) -> Points:
    """(rows, columns, 2). The array is shared: do not write to it."""
    rows, columns = cell_shape(size)
    centres = np.minimum(grid((columns * CELL_PX, rows * CELL_PX), columns, rows), np.subtract(size, 1))
    return np.asarray(centres.reshape(rows, columns, 2))


def marked(cells: Mask, size: Size, points: Points) -> Array:
    """Which points of a frame lie in its marked cells."""
    found = inside(points, size)
    column, row = ((points[found] + 0.5) // CELL_PX).astype(int).T
    found[found] = cells[row, column]
    return found


def grown(cells: Mask, by: int) -> Mask:
    return np.asarray(cv2.dilate(cells.view(np.uint8), np.ones((2 * by + 1,) * 2, np.uint8)) > 0)


def opened(cells: Mask, side: int) -> Mask:
    """What a square of that side fits into."""
    square = np.ones((side, side), np.uint8)
    # With an even side, the dilation must be anchored opposite the erosion, or the result would shift.
    core = cv2.erode(cells.view(np.uint8), square, anchor=(0, 0), borderValue=(0,))
    return np.asarray(cv2.dilate(core, square, anchor=(side - 1, side - 1)) > 0)


def rim(like: Mask) -> Mask:
    """The cells along the frame's edge."""
    cells = np.ones_like(like)
    cells[1:-1, 1:-1] = False
    return cells


def joined_to(cells: Mask, seeds: Mask) -> Mask:
    labels = cv2.connectedComponents(cells.view(np.uint8))[1]
    return np.isin(labels, labels[seeds & cells])


def larger_than(cells: Mask, count: float) -> Mask:
    """The connected pieces of over `count` cells."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8))
    return np.asarray(cells & (stats[:, cv2.CC_STAT_AREA] > count)[labels.astype(int)])


def rings(cells: Mask, size: Size) -> list[Points]:
    """The outlines of the marked cells and of their holes, in the frame's pixels."""
    # A cell's four corners are marked, so that the outline runs along its edges and not through its centre.
    corners = cv2.dilate(np.pad(cells, ((0, 1), (0, 1))).view(np.uint8), np.ones((2, 2), np.uint8))
    found = cv2.findContours(corners, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [np.minimum(ring.reshape(-1, 2) * CELL_PX, size) - 0.5 for ring in found]


def outlines(cells: Mask, size: Size) -> list[list[list[float]]]:
    """The same, to within a cell, for a document or a message."""
    coarse = (cv2.approxPolyDP(ring.astype(np.float32), CELL_PX * 0.75, True) for ring in rings(cells, size))
    return [ring.reshape(-1, 2).tolist() for ring in coarse]


def from_outlines(polygons: Sequence[Points], size: Size) -> Mask:
    cells = np.zeros(cell_shape(size), np.uint8)
    cv2.fillPoly(cells, [np.round(ring - CELL_PX / 2).astype(np.int32) for ring in polygons], (1,), shift=_CELL_BITS)
    return cells > 0


def hull(cells: Mask, size: Size) -> Points:
    """The array is shared: do not write to it."""
    return _hull(cells.tobytes(), size)


@lru_cache(64)  # a patch asks again each time it is moved
def _hull(cells: bytes, size: Size) -> Points:
    corners = np.vstack(rings(np.frombuffer(cells, bool).reshape(cell_shape(size)), size))
    return cv2.convexHull(corners.astype(np.float32)).reshape(-1, 2).astype(float)
