"""The ground that a face's patches cover, and the gaps in it."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from crackwatch.arrays import Points
from crackwatch.model.geometry import bounds, project
from crackwatch.model.patch import Patch

_CELLS_PER_FRAME = 48
_LEAST_GAP_CELLS = 12


class Footprint:
    """A coarse picture of it. All turns round a pier lie on the newest patch's."""

    @classmethod
    def seen(cls, patches: Sequence[Patch]) -> "Footprint":
        """All within their outlines, though the rig may have hidden some of it so far."""
        return cls(patches, lambda patch: [patch.outline] if patch.usable.any() else [])

    @classmethod
    def inspected(cls, patches: Sequence[Patch]) -> "Footprint":
        return cls(patches, lambda patch: patch.on_surface(patch.inspected))

    def __init__(self, patches: Sequence[Patch], rings_of: Callable[[Patch], list[Points]]) -> None:
        newest = max(patches, key=lambda patch: patch.id)
        girth = newest.face.shape.girth
        covers = [
            [project(newest.same_turn(patch), ring) + np.array([turn * (girth or 0), 0]) for ring in rings]
            for patch in patches
            if (rings := rings_of(patch))
            for turn in ((-1, 0, 1) if girth else (0,))
        ]
        box = bounds(np.vstack([newest.middle, *(ring for rings in covers for ring in rings)]))
        side = float(np.median([min(patch.keyframe.size) * patch.units_per_px for patch in patches]))
        self._cell = side / _CELLS_PER_FRAME
        self._origin = box[:2] - side
        columns, rows = np.ceil((box[2:] + side - self._origin) / self._cell).astype(int)
        self._seen = np.zeros((rows, columns), np.uint8)
        for rings in covers:
            fine = [np.round((ring - self._origin) / self._cell * 16).astype(np.int32) for ring in rings]
            cv2.fillPoly(self._seen, fine, (1,), shift=4)
        across = np.arange(columns) * self._cell + self._origin[0] - newest.middle[0]
        self._counted = np.abs(across) <= (girth or np.inf) / 2
        outlines, _ = cv2.findContours(self._seen * self._counted, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        self.area = abs(sum(cv2.contourArea(ring, True) for ring in outlines)) * self._cell**2

    def gaps(self) -> list[Points]:
        """Outlines of the holes, and of unseen places that lie between seen ones less than a frame apart."""
        bridged = cv2.morphologyEx(self._seen, cv2.MORPH_CLOSE, np.ones((_CELLS_PER_FRAME + 1,) * 2, np.uint8))
        cv2.drawContours(
            bridged, cv2.findContours(bridged, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, (1,), cv2.FILLED
        )
        count, labels, stats, _ = cv2.connectedComponentsWithStats(bridged - self._seen)
        # The dents that sway leaves in the outer edge are open along their length; a missed strip is not.
        open_air = np.bincount(labels[cv2.dilate(1 - bridged, np.ones((3, 3), np.uint8)) > 0], minlength=count)
        walled = np.bincount(labels[cv2.dilate(self._seen, np.ones((3, 3), np.uint8)) > 0], minlength=count)
        real = (stats[:, cv2.CC_STAT_AREA] >= _LEAST_GAP_CELLS) & (walled > 3 * open_air)
        real[0] = False
        # Seen ground is drawn generously, so a gap is a cell larger than it looks here.
        unseen = cv2.dilate(real[labels.astype(int)].astype(np.uint8), np.ones((3, 3), np.uint8))
        rings, _ = cv2.findContours(unseen * self._counted, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return [ring.reshape(-1, 2) * self._cell + self._origin for ring in rings]
