"""The ground that a face's patches cover, the gaps in it, and what was left out as not concrete."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from crackwatch.arrays import Grey, Points
from crackwatch.model.cells import grown
from crackwatch.model.geometry import bounds, project
from crackwatch.model.patch import Patch
from crackwatch.stitch.anchoring import close_pass

_CELLS_PER_FRAME = 48
_LEAST_GAP_CELLS, _LEAST_POOR_CELLS = 4, 7  # an area, and a side
_FOREIGN_RIM_CELLS = 2  # views disagree by so much on where the concrete ends
_MOST_CELLS = 5e7

_Rings = Callable[[Patch], list[Points]]


def _square(side: int) -> Grey:
    return np.ones((side, side), np.uint8)


def _between(seen: Grey) -> Grey:
    """The places that have seen ground on their left and right, or above and below."""

    def along(axis: int) -> Grey:
        behind = np.maximum.accumulate(seen, axis)
        return np.asarray(behind & np.flip(np.maximum.accumulate(np.flip(seen, axis), axis), axis))

    return along(0) | along(1)


class Footprint:
    """A coarse picture of it. All turns round a pier lie on the newest patch's."""

    @classmethod
    def seen(cls, patches: Sequence[Patch]) -> "Footprint":
        """All within their outlines, though the rig may have hidden some of it so far."""
        return cls(patches, lambda patch: [patch.outline] if patch.usable.any() else [])

    @classmethod
    def inspected(cls, patches: Sequence[Patch]) -> "Footprint":
        """Structure that was seen only illegibly, or from too far off, is a gap in it."""
        footprint = cls(patches, lambda patch: patch.on_surface(patch.covered))
        footprint._poorly_seen = footprint._only_poorly_seen()
        return footprint

    def __init__(self, patches: Sequence[Patch], rings_of: _Rings) -> None:
        newest = max(patches, key=lambda patch: patch.id)
        girth = newest.face.shape.girth
        self._patches, self._newest = patches, newest
        covers = self._on_each_turn(rings_of)
        others = self._on_each_turn(lambda patch: [patch.outline] * bool((patch.unreadable | patch.left_out).any()))
        box = bounds(np.vstack([newest.middle, *(ring for rings in covers + others for ring in rings)]))
        side = float(np.median([min(patch.keyframe.size) * patch.units_per_px for patch in close_pass(patches)]))
        self._cell = max(side / _CELLS_PER_FRAME, float((box[2:] - box[:2]).prod() / _MOST_CELLS) ** 0.5)
        self._origin = box[:2] - side
        columns, rows = np.ceil((box[2:] + side - self._origin) / self._cell).astype(int)
        self._shape = rows, columns
        self._seen, self._poorly_seen = self._drawn(covers), np.zeros(self._shape, np.uint8)
        across = np.arange(columns) * self._cell + self._origin[0] - newest.middle[0]
        self._counted = np.abs(across) <= (girth or np.inf) / 2
        self.area = self._area_of(self._seen)

    def _area_of(self, picture: Grey) -> float:
        outlines, _ = cv2.findContours(picture * self._counted, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return float(abs(sum(cv2.contourArea(ring, True) for ring in outlines)) * self._cell**2)

    def _on_each_turn(self, rings_of: _Rings) -> list[list[Points]]:
        girth = self._newest.face.shape.girth
        return [
            [project(self._newest.same_turn(patch), ring) + np.array([turn * (girth or 0), 0]) for ring in rings]
            for patch in self._patches
            if (rings := rings_of(patch))
            for turn in ((-1, 0, 1) if girth else (0,))
        ]

    def _drawn(self, covers: list[list[Points]]) -> Grey:
        picture = np.zeros(self._shape, np.uint8)
        for rings in covers:
            fine = [
                np.round((ring - self._origin) / self._cell * 16).clip(-1e8, 1e8).astype(np.int32) for ring in rings
            ]
            cv2.fillPoly(picture, fine, (1,), shift=4)
        return picture

    def _picture_of(self, rings_of: _Rings) -> Grey:
        return self._drawn(self._on_each_turn(rings_of))

    def _only_poorly_seen(self) -> Grey:
        """A distant view shows far more than was meant to be inspected, so it counts only between inspected places."""
        distant = self._picture_of(lambda patch: [patch.outline] * (patch.role == "wayfinding"))
        within = np.zeros_like(distant)
        if (seen := cv2.findNonZero(self._seen)) is not None:
            cv2.fillConvexPoly(within, cv2.convexHull(seen), (1,))
        return self._picture_of(lambda patch: patch.on_surface(patch.unreadable)) | (distant & within) | self._dazzled()

    def _dazzled(self) -> Grey:
        """A burnt-out place between inspected ones is taken for concrete, and one beside them for sky."""
        burnt_out = self._picture_of(lambda patch: patch.on_surface(patch.burnt_out))
        return burnt_out & _between(self._seen) if burnt_out.any() else burnt_out

    def has_glare_gap(self) -> bool:
        return bool(self._sizeable(self._dazzled()).any())

    def _sizeable(self, poorly_seen: Grey) -> Grey:
        return cv2.morphologyEx(poorly_seen & (1 - self._seen), cv2.MORPH_OPEN, _square(_LEAST_POOR_CELLS))

    def left_out(self) -> tuple[list[Points], float]:
        """The outlines, with their holes, of what lies on the face and is not concrete in any view; and its area."""
        if not (picture := self._picture_of(lambda patch: patch.on_surface(patch.left_out))).any():
            return [], 0.0
        concrete = self._picture_of(lambda patch: patch.on_surface(patch.usable))
        picture &= 1 - cv2.erode(concrete, _square(2))
        picture = cv2.morphologyEx(picture, cv2.MORPH_OPEN, _square(3)) * self._counted
        return self._outlines(picture, cv2.RETR_LIST), self._area_of(picture)

    def gaps(self) -> list[Points]:
        """Outlines of holes, of poorly seen places, and of unseen ones between seen ones less than a frame apart."""
        bridged = cv2.morphologyEx(self._seen, cv2.MORPH_CLOSE, _square(_CELLS_PER_FRAME + 1))
        cv2.drawContours(
            bridged, cv2.findContours(bridged, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, (1,), cv2.FILLED
        )
        foreign = self._picture_of(lambda patch: patch.on_surface(patch.foreign)) & (1 - self._seen)
        concrete = ~grown(foreign > 0, _FOREIGN_RIM_CELLS)
        count, labels, stats, _ = cv2.connectedComponentsWithStats((bridged - self._seen) * concrete)
        # The dents that sway leaves in the outer edge are open along their length; a missed strip is not.
        open_air = np.bincount(labels[cv2.dilate(1 - bridged * concrete, _square(3)) > 0], minlength=count)
        walled = np.bincount(labels[cv2.dilate(self._seen, _square(3)) > 0], minlength=count)
        real = (stats[:, cv2.CC_STAT_AREA] >= _LEAST_GAP_CELLS) & (walled > 3 * open_air)
        real[0] = False
        poorly = self._sizeable(self._poorly_seen * concrete)
        # Seen ground is drawn generously, so a gap is a cell larger than it looks here.
        unseen = cv2.dilate(real[labels.astype(int)].astype(np.uint8) | poorly, _square(3)) * self._counted
        rings, nesting = cv2.findContours(unseen, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for ring, (*_, outer) in zip(rings, nesting[0] if rings else (), strict=True):
            if outer >= 0:  # an outline has no holes, so a gap round an island is cut in two
                unseen[:, int(ring[:, 0, 0].mean())] = 0
        return self._outlines(unseen, cv2.RETR_EXTERNAL)

    def _outlines(self, picture: Grey, which: int) -> list[Points]:
        rings, _ = cv2.findContours(picture, which, cv2.CHAIN_APPROX_SIMPLE)
        return [ring.reshape(-1, 2) * self._cell + self._origin for ring in rings]
