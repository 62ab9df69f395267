"""How well each place has been inspected, and where the flight left gaps.

Each keyframe marks the cells of its own frame that it inspected. Nothing is kept in surface coordinates,
so adjusting the map never invalidates the record.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from crackwatch.arrays import Array, Mask, Points
from crackwatch.model.geometry import Size, bounds, grid, inside, local_scale, project
from crackwatch.stitch.keyframe import Keyframe
from crackwatch.stitch.surface_map import SurfaceMap

CELL_PX = 16
_BORDER_PX, _BORDER_QUALITY = 32, 0.5  # a result that the frame's edge cuts is provisional
_CLEARLY_BETTER = 1.4
_GAP_CELLS_PER_FRAME = 48


def cell_counts(size: Size) -> tuple[int, int]:
    """Columns and rows."""
    return -(-size[0] // CELL_PX), -(-size[1] // CELL_PX)


def _cell_centres(size: Size) -> Points:
    columns, rows = cell_counts(size)
    return np.minimum(grid((columns * CELL_PX, rows * CELL_PX), columns, rows), np.subtract(size, 1))


def view_quality(keyframe: Keyframe, points: Points) -> Array:
    """How finely a keyframe shows points of its frame: higher when closer, sharper and away from the edge."""
    central = inside(points - _BORDER_PX, (keyframe.size[0] - 2 * _BORDER_PX, keyframe.size[1] - 2 * _BORDER_PX))
    focus = np.full(len(points), (keyframe.sharpness + 0.03) ** 0.5)
    if strip := keyframe.strip:  # a pier's flanks are foreshortened, and misplaced by the homography
        focus /= np.maximum(np.abs(points[:, 0] - strip.centre_x) / strip.half_width * 1.6, 1) ** 3
    return np.asarray(
        np.where(central, focus, focus * _BORDER_QUALITY) / local_scale(keyframe.surface_from_frame, points)
    )


def _marked(cells: Mask, size: Size, points: Points) -> Array:
    """Which points of a frame lie in its marked cells."""
    marked = inside(points, size)
    column, row = ((points[marked] + 0.5) // CELL_PX).astype(int).T
    marked[marked] = cells[row, column]
    return marked


def _inspected_quality(keyframe: Keyframe, points: Points) -> Array:
    quality = np.zeros(len(points))
    if (seen := _marked(keyframe.inspected, keyframe.size, points)).any():
        quality[seen] = view_quality(keyframe, points[seen])
    return quality


def _best_elsewhere(surface: SurfaceMap, keyframe: Keyframe, points: Points) -> Array:
    best = np.zeros(len(points))
    for other in surface.near(keyframe.segment, bounds(project(keyframe.surface_from_frame, points))):
        if other is not keyframe and other.inspected.any():
            # Of two equal views the older wins.
            bias = 1 + 1e-6 if other.id < keyframe.id else 1 - 1e-6
            best = np.maximum(best, bias * _inspected_quality(other, project(other.from_frame_of(keyframe), points)))
    return best


def worth_inspecting(surface: SurfaceMap, keyframe: Keyframe, *, last_look: bool) -> tuple[Mask, Mask]:
    """The cells that are new, or now seen clearly better; and those that others inspected no more clearly."""
    points, shape = _cell_centres(keyframe.size), cell_counts(keyframe.size)[::-1]
    quality, elsewhere = view_quality(keyframe, points), _best_elsewhere(surface, keyframe, points)
    wanted = quality > _CLEARLY_BETTER * elsewhere
    as_good = ~wanted & (_CLEARLY_BETTER * quality > elsewhere)
    if keyframe.strip:
        wanted &= keyframe.strip.holds(points, 2 if last_look else 1)
    return wanted.reshape(shape), as_good.reshape(shape)


def hand_over(surface: SurfaceMap, keyframe: Keyframe, cells: Mask) -> list[Keyframe]:
    """Other keyframes give up these cells of this one. Returns those that had any."""
    losers = []
    for other in surface.overlapping(keyframe) if cells.any() else ():
        there = project(keyframe.from_frame_of(other), _cell_centres(other.size))
        lost = _marked(cells, keyframe.size, there).reshape(cell_counts(other.size)[::-1])
        if other.inspected.any() and (other.inspected & lost).any():
            other.inspected = other.inspected & ~lost
            losers.append(other)
    return losers


def best_view_of(surface: SurfaceMap, keyframe: Keyframe, points: Points) -> Array:
    """Which of these points of a keyframe no other inspected better. Each place has one such keyframe."""
    quality = _inspected_quality(keyframe, points)
    if (best := quality > 0).any():
        best[best] = quality[best] > _best_elsewhere(surface, keyframe, points[best])
    return np.asarray(best)


class Footprint:
    """The ground that keyframes cover, as a coarse picture. All turns round a pier lie on the newest keyframe's."""

    def __init__(self, keyframes: Sequence[Keyframe]) -> None:
        newest = max(keyframes, key=lambda keyframe: keyframe.id)
        outlines = [project(newest.same_turn(keyframe), keyframe.outline) for keyframe in keyframes]
        if girth := newest.girth:
            outlines = [outline + np.array([turn * girth, 0]) for outline in outlines for turn in (-1, 0, 1)]
        box = bounds(np.vstack(outlines))
        side = float(np.median([min(keyframe.size) * keyframe.units_per_px for keyframe in keyframes]))
        self._cell = side / _GAP_CELLS_PER_FRAME
        self._origin = box[:2] - side
        columns, rows = np.ceil((box[2:] + side - self._origin) / self._cell).astype(int)
        self._seen = np.zeros((rows, columns), np.uint8)
        for outline in outlines:
            cv2.fillConvexPoly(
                self._seen, np.round((outline - self._origin) / self._cell * 16).astype(np.int32), (1,), shift=4
            )
        across = np.arange(columns) * self._cell + self._origin[0] - newest.middle[0]
        self._counted = np.abs(across) <= (girth or np.inf) / 2
        rings, _ = cv2.findContours(self._seen * self._counted, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        self.area = sum(cv2.contourArea(ring, True) for ring in rings) * -(self._cell**2)

    def gaps(self) -> list[Points]:
        """Outlines of unseen places that lie between seen ones less than a frame apart."""
        bridged = cv2.morphologyEx(self._seen, cv2.MORPH_CLOSE, np.ones((_GAP_CELLS_PER_FRAME + 1,) * 2, np.uint8))
        count, labels, stats, _ = cv2.connectedComponentsWithStats(bridged - self._seen)
        # The dents that sway leaves in the outer edge are open along their length; a missed strip is not.
        open_air = np.bincount(labels[cv2.dilate(1 - bridged, np.ones((3, 3), np.uint8)) > 0], minlength=count)
        walled = np.bincount(labels[cv2.dilate(self._seen, np.ones((3, 3), np.uint8)) > 0], minlength=count)
        real = (stats[:, cv2.CC_STAT_AREA] >= 12) & (walled > 3 * open_air)
        real[0] = False
        # Seen ground is drawn generously, so a gap is a cell larger than it looks here.
        unseen = cv2.dilate(real[labels.astype(int)].astype(np.uint8), np.ones((3, 3), np.uint8))
        rings, _ = cv2.findContours(unseen * self._counted, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return [ring.reshape(-1, 2) * self._cell + self._origin for ring in rings]
