"""A detector's other classes, such as spalling or rust: each located on the surface, and counted once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from crackwatch.arrays import Array
from crackwatch.model.cells import CELL_PX
from crackwatch.model.findings import Anchored, Changes, Defect
from crackwatch.model.geometry import bounds, project
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import touching
from crackwatch.stitch.surface_map import SurfaceMap


def outline_anchors(patch_id: int, box: Sequence[float], score: float) -> Array:
    """A sighting as rows of patch, x, y and score, one for each corner of its outline."""
    left, top, right, bottom = box
    return np.array([(patch_id, x, y, score) for x, y in ((left, top), (right, top), (right, bottom), (left, bottom))])


class DefectCensus:
    """Sightings of one class that overlap on the surface are one defect, whichever tiles and frames they came from."""

    def __init__(self, surface: SurfaceMap, stored: Iterable[Anchored[Defect]], next_id: int) -> None:
        self._map, self.next_id = surface, next_id
        self.counted: dict[int, Anchored[Defect]] = {}
        self._by_patch: defaultdict[int, set[int]] = defaultdict(set)
        self._changes = Changes[Defect]()
        for each in stored:
            self._keep(each)

    def add(self, patches: Sequence[Patch], boxes: Array, names: dict[int, str]) -> None:
        """Each box goes to the patch of its keyframe that inspected most of it."""
        for *box, score, kind in boxes.round(3).tolist():
            left, top, right, bottom = (int(edge) // CELL_PX for edge in box)
            shares = [patch.inspected[top : bottom + 1, left : right + 1].sum() for patch in patches]
            if max(shares):
                self._settle(None, names[int(kind)], outline_anchors(patches[int(np.argmax(shares))].id, box, score))

    def update(self, moved: Iterable[int]) -> Changes[Defect]:
        """Follows patches that moved, and gives all that has changed since the last call."""
        for defect_id in sorted({each for patch_id in moved for each in self._by_patch[patch_id]}):
            if not (each := self.counted.get(defect_id)):
                continue
            patches = map(self._map.patches.get, each.anchors[:, 0].astype(int).tolist())
            if len(anchors := each.anchors[[bool(patch and patch.usable.any()) for patch in patches]]):
                self._settle(defect_id, each.finding.kind, anchors)
            else:
                del self.counted[defect_id]
                self._changes.changed.pop(defect_id, None)
                self._changes.retracted.append(defect_id)
        changes, self._changes = self._changes, Changes[Defect]()
        return changes

    def _settle(self, defect_id: int | None, kind: str, anchors: Array) -> None:
        defect = self._located(0, kind, anchors)
        box, shape = np.array(defect.box), self._map.faces[defect.segment].shape
        nearby = {each for patch in self._map.near(defect.segment, box) for each in self._by_patch[patch.id]}

        def is_same(other: Defect) -> bool:
            alike = (other.kind, other.segment) == (kind, defect.segment)
            return other.id == defect_id or (alike and bool(touching(shape, np.array(other.box), box)))

        candidates = sorted((nearby | {defect_id or 0}) & self.counted.keys())
        same = [self.counted.pop(other) for other in candidates if is_same(self.counted[other].finding)]
        kept, *others = [each.finding.id for each in same] or [self.next_id]
        self.next_id = max(self.next_id, kept + 1)
        anchors = np.vstack([anchors, *(each.anchors for each in same if each.finding.id != defect_id)])
        for other in others:
            self._changes.changed.pop(other, None)
            self._changes.merged.setdefault(kept, []).extend([other, *self._changes.merged.pop(other, [])])
        self._changes.changed[kept] = self._keep(Anchored(self._located(kept, kind, anchors), anchors))

    def _keep(self, each: Anchored[Defect]) -> Anchored[Defect]:
        self.counted[each.finding.id] = each
        for patch_id in np.unique(each.anchors[:, 0]).astype(int).tolist():
            self._by_patch[patch_id].add(each.finding.id)
        return each

    def _located(self, defect_id: int, kind: str, anchors: Array) -> Defect:
        best_patch, _, _, score = anchors[anchors[:, 3].argmax()].tolist()
        main = self._map.patches[int(best_patch)]
        outlines = [
            project(main.same_turn(patch) @ patch.surface_from_frame, anchors[anchors[:, 0] == patch.id, 1:3])
            for patch in filter(None, map(self._map.patches.get, np.unique(anchors[:, 0]).astype(int).tolist()))
        ]
        box = tuple(bounds(np.vstack(outlines)).round(1).tolist())
        return Defect(defect_id, main.face.id, kind, score, box, main.keyframe.id)
