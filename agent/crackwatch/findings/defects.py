"""A detector's other classes, such as spalling or rust: each located on the surface, and counted once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from crackwatch.arrays import Array
from crackwatch.model.geometry import bounds, project, touching
from crackwatch.stitch.coverage import CELL_PX
from crackwatch.stitch.keyframe import Keyframe
from crackwatch.stitch.surface_map import SurfaceMap


@dataclass(frozen=True)
class Defect:
    id: int
    segment: int
    kind: str
    confidence: float
    box: tuple[float, float, float, float]  # left, top, right and bottom in the segment
    keyframe: int


@dataclass(frozen=True)
class Sighted:
    defect: Defect
    sightings: list[list[float]]  # keyframe id, left, top, right and bottom in its frame, and score


@dataclass
class DefectChanges:
    changed: dict[int, Sighted] = field(default_factory=dict)
    merged: dict[int, list[int]] = field(default_factory=dict)  # kept id: the others


class DefectCensus:
    """Boxes of one class that overlap on the surface are one defect, whichever tiles and frames they came from."""

    def __init__(self, surface: SurfaceMap, stored: Iterable[Sighted], next_id: int) -> None:
        self._map, self.next_id = surface, next_id
        self.sighted: dict[int, Sighted] = {}
        self._by_keyframe: defaultdict[int, set[int]] = defaultdict(set)
        self._changes = DefectChanges()
        for each in stored:
            self._keep(each)

    def add(self, keyframe: Keyframe, boxes: Array, names: dict[int, str]) -> None:
        for *box, score, kind in boxes.round(3).tolist():
            left, top, right, bottom = (int(edge) // CELL_PX for edge in box)
            if keyframe.inspected[top : bottom + 1, left : right + 1].any():
                self._settle(None, names[int(kind)], [[keyframe.id, *box, score]])

    def update(self, moved: Iterable[int]) -> DefectChanges:
        """Follows keyframes that moved, and gives all that has changed since the last call."""
        for defect_id in sorted({each for keyframe_id in moved for each in self._by_keyframe[keyframe_id]}):
            if each := self.sighted.get(defect_id):
                self._settle(defect_id, each.defect.kind, each.sightings)
        changes, self._changes = self._changes, DefectChanges()
        return changes

    def _settle(self, defect_id: int | None, kind: str, sightings: list[list[float]]) -> None:
        defect = self._located(0, kind, sightings)
        box, girth = np.array(defect.box), self._map.keyframes[defect.keyframe].girth
        nearby = {each for keyframe in self._map.near(defect.segment, box) for each in self._by_keyframe[keyframe.id]}
        same = [
            self.sighted.pop(other)
            for other in sorted(nearby & self.sighted.keys())
            if self.sighted[other].defect.kind == kind
            and (
                other == defect_id
                or (
                    self.sighted[other].defect.segment == defect.segment
                    and touching(np.array(self.sighted[other].defect.box), box, 0, girth)
                )
            )
        ]
        kept, *others = [each.defect.id for each in same] or [self.next_id]
        self.next_id = max(self.next_id, kept + 1)
        sightings = sightings + [seen for each in same if each.defect.id != defect_id for seen in each.sightings]
        for other in others:
            self._changes.changed.pop(other, None)
            self._changes.merged.setdefault(kept, []).extend([other, *self._changes.merged.pop(other, [])])
        self._changes.changed[kept] = self._keep(Sighted(self._located(kept, kind, sightings), sightings))

    def _keep(self, each: Sighted) -> Sighted:
        self.sighted[each.defect.id] = each
        for keyframe_id, *_ in each.sightings:
            self._by_keyframe[int(keyframe_id)].add(each.defect.id)
        return each

    def _located(self, defect_id: int, kind: str, sightings: list[list[float]]) -> Defect:
        best = max(sightings, key=lambda seen: seen[-1])
        main, outlines = self._map.keyframes[int(best[0])], []
        for keyframe_id, left, top, right, bottom, _ in sightings:
            keyframe = self._map.keyframes[int(keyframe_id)]
            outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            outlines.append(project(main.same_turn(keyframe) @ keyframe.surface_from_frame, outline))
        return Defect(
            defect_id, main.segment, kind, best[-1], tuple(bounds(np.vstack(outlines)).round(1).tolist()), main.id
        )
