"""The ground that a face's patches cover, and the gaps in it."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from crackwatch.arrays import Grey, Points
from crackwatch.model.geometry import bounds, project
from crackwatch.model.patch import Patch
from crackwatch.stitch.anchoring import close_pass

_CELLS_PER_FRAME = 48
_LEAST_GAP_CELLS, _LEAST_POOR_CELLS = 4, 7  # an area, and a side
_MOST_CELLS = 5e7


def _square(side: int) -> Grey:
    return np.ones((side, side), np.uint8)


class Footprint:
    """A coarse picture of it. All turns round a pier lie on the newest patch's."""

    @classmethod
    def seen(cls, patches: Sequence[Patch]) -> "Footprint":
        """All within their outlines, though the rig may have hidden some of it so far."""
        return cls(patches, lambda patch: [patch.outline] if patch.usable.any() else [])

    @classmethod
    def inspected(cls, patches: Sequence[Patch]) -> "Footprint":
        """What was seen only blurred, dark or from too far off is a gap in it."""
        footprint = cls(patches, lambda patch: patch.on_surface(patch.covered))
        if poor := [patch for patch in patches if not patch.is_legible or patch.role == "wayfinding"]:
            footprint._add_poorly_seen(poor)
        return footprint

    def __init__(self, patches: Sequence[Patch], rings_of: Callable[[Patch], list[Points]]) -> None:
        newest = max(patches, key=lambda patch: patch.id)
        girth = newest.face.shape.girth
        self._newest = newest
        covers = self._on_each_turn(patches, rings_of)
        near = self._on_each_turn([patch for patch in patches if not patch.is_legible], lambda patch: [patch.outline])
        box = bounds(np.vstack([newest.middle, *(ring for rings in covers + near for ring in rings)]))
        side = float(np.median([min(patch.keyframe.size) * patch.units_per_px for patch in close_pass(patches)]))
        self._cell = max(side / _CELLS_PER_FRAME, float((box[2:] - box[:2]).prod() / _MOST_CELLS) ** 0.5)
        self._origin = box[:2] - side
        columns, rows = np.ceil((box[2:] + side - self._origin) / self._cell).astype(int)
        self._seen, self._poorly_seen = np.zeros((2, rows, columns), np.uint8)
        self._draw(self._seen, covers)
        across = np.arange(columns) * self._cell + self._origin[0] - newest.middle[0]
        self._counted = np.abs(across) <= (girth or np.inf) / 2
        outlines, _ = cv2.findContours(self._seen * self._counted, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        self.area = abs(sum(cv2.contourArea(ring, True) for ring in outlines)) * self._cell**2

    def _on_each_turn(self, patches: Sequence[Patch], rings_of: Callable[[Patch], list[Points]]) -> list[list[Points]]:
        girth = self._newest.face.shape.girth
        return [
            [project(self._newest.same_turn(patch), ring) + np.array([turn * (girth or 0), 0]) for ring in rings]
            for patch in patches
            if (rings := rings_of(patch))
            for turn in ((-1, 0, 1) if girth else (0,))
        ]

    def _draw(self, picture: Grey, covers: list[list[Points]]) -> None:
        for rings in covers:
            fine = [
                np.round((ring - self._origin) / self._cell * 16).clip(-1e8, 1e8).astype(np.int32) for ring in rings
            ]
            cv2.fillPoly(picture, fine, (1,), shift=4)

    def _add_poorly_seen(self, patches: Sequence[Patch]) -> None:
        """A distant view shows far more than was meant to be inspected, so it counts only between inspected places."""
        if (seen := cv2.findNonZero(self._seen)) is not None:
            self._draw(self._poorly_seen, self._on_each_turn(patches, lambda patch: [patch.outline]))
            self._poorly_seen[cv2.fillConvexPoly(np.zeros_like(self._seen), cv2.convexHull(seen), (1,)) == 0] = 0
        illegible = [patch for patch in patches if not patch.is_legible]
        self._draw(self._poorly_seen, self._on_each_turn(illegible, lambda patch: [patch.outline]))

    def gaps(self) -> list[Points]:
        """Outlines of holes, of poorly seen places, and of unseen ones between seen ones less than a frame apart."""
        bridged = cv2.morphologyEx(self._seen, cv2.MORPH_CLOSE, _square(_CELLS_PER_FRAME + 1))
        cv2.drawContours(
            bridged, cv2.findContours(bridged, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, (1,), cv2.FILLED
        )
        count, labels, stats, _ = cv2.connectedComponentsWithStats(bridged - self._seen)
        # The dents that sway leaves in the outer edge are open along their length; a missed strip is not.
        open_air = np.bincount(labels[cv2.dilate(1 - bridged, _square(3)) > 0], minlength=count)
        walled = np.bincount(labels[cv2.dilate(self._seen, _square(3)) > 0], minlength=count)
        real = (stats[:, cv2.CC_STAT_AREA] >= _LEAST_GAP_CELLS) & (walled > 3 * open_air)
        real[0] = False
        poorly = cv2.morphologyEx(self._poorly_seen & (1 - self._seen), cv2.MORPH_OPEN, _square(_LEAST_POOR_CELLS))
        # Seen ground is drawn generously, so a gap is a cell larger than it looks here.
        unseen = cv2.dilate(real[labels.astype(int)].astype(np.uint8) | poorly, _square(3)) * self._counted
        rings, nesting = cv2.findContours(unseen, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for ring, (*_, outer) in zip(rings, nesting[0] if rings else (), strict=True):
            if outer >= 0:  # an outline has no holes, so a gap round an island is cut in two
                unseen[:, int(ring[:, 0, 0].mean())] = 0
        rings, _ = cv2.findContours(unseen, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return [ring.reshape(-1, 2) * self._cell + self._origin for ring in rings]
