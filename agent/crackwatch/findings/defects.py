"""Area defects, such as spalling: each outlined on the surface, and counted once.

Sightings of one kind that meet on the surface are one defect, whichever tiles and frames they came from. It covers what
at least half of the views of each place say.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import cv2
import numpy as np

from crackwatch.arrays import Array, Mask, Points
from crackwatch.config import GradingSettings
from crackwatch.findings.grading import graded_defect
from crackwatch.model import outlines
from crackwatch.model.cells import CELL_PX, cell_centres, marked
from crackwatch.model.findings import REBAR, SPALLING, Anchored, Changes, Defect, Position, Sighting, kind_of
from crackwatch.model.geometry import bounds, corners, lengths, project, simplified
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import touching
from crackwatch.stitch.edges import scales
from crackwatch.stitch.surface_map import SurfaceMap

_MEETING, _RIM, _FRAME_EDGE = 0.008, 0.018, 0.04  # shares of a frame's long side
_HEADING_SAMPLES, _ACROSS = 6, 0.6  # the second is a sine
_RASTER_CELLS = 300
_LEAST_SHARE = 0.15  # of all that was ever sighted: less is what is left over from a refuted defect


def measured(defect: Defect, mm_per_px: float | None, grading: GradingSettings) -> Defect:
    """With all that follows from its outline."""
    outline = np.array(defect.outline)
    area_px, across_px = outlines.area(outline), outlines.greatest_span(outline)
    sized = replace(
        defect,
        box=tuple(bounds(outline).round(1).tolist()),
        area_px=round(area_px),
        area_m2=mm_per_px and float(f"{area_px * (mm_per_px / 1000) ** 2:.4g}"),
        across_mm=mm_per_px and round(across_px * mm_per_px),
    )
    return graded_defect(sized, grading)


def _ground(patch: Patch, kind: str) -> Mask:
    """Where a defect can be. Only concrete spalls, but a user's own model may well look for rust on steel."""
    return patch.usable if kind_of(kind) in {SPALLING, REBAR} else patch.measurable


def _reach(patch: Patch, share: float) -> float:
    return share * max(patch.keyframe.size) * patch.units_per_px


@dataclass(frozen=True)
class _Group:
    """Sightings of one defect, as they now lie."""

    kind: str
    anchors: Array  # a row for each corner of each: patch, x, y, score, and which of that patch's sightings it is
    main: Patch  # that of the surest
    rings: list[tuple[Patch, Points]]  # on the main one's turn of its face
    box: Array


class DefectCensus:
    def __init__(
        self,
        surface: SurfaceMap,
        stored: Iterable[Anchored[Defect]],
        next_id: int,
        grading: GradingSettings,
        looked_for: Callable[[Keyframe], Collection[str]] = lambda _: (),
        verdicts: dict[int, str | None] | None = None,
    ) -> None:
        """`looked_for` gives the kinds that were sought in all of a keyframe. `verdicts` are of reviewed defects."""
        self._map, self.next_id, self._grading = surface, next_id, grading
        self._looked_for, self._verdicts = looked_for, verdicts or {}
        self.counted = {each.finding.id: each for each in stored}
        # By id. Those that too few views confirm as yet have a negative one.
        self._groups = {key: self._grouped(each.finding.kind, each.anchors) for key, each in self.counted.items()}
        self._doubted = count(-1, -1)
        self._changes, self._scales = Changes[Defect](), dict[int, float | None]()
        self._disturbed: set[int] = set()

    def add(self, patches: Sequence[Patch], sightings: Sequence[Sighting]) -> None:
        """Each goes to the patch of its keyframe that shows most of it."""
        for number, sighting in enumerate(_united(sightings)):
            size, outline = patches[0].keyframe.size, sighting.outline
            centres = cell_centres(size).reshape(-1, 2)
            places = np.vstack([centres[outlines.contains(outline, centres)], outline])
            shares = [marked(_ground(patch, sighting.kind), size, places).mean() for patch in patches]
            if sum(shares) > 0.5:  # otherwise it lies on steel, the surroundings or the rig
                patch = patches[int(np.argmax(shares))]
                if len(outline := _within(outline, _ground(patch, sighting.kind))):
                    rows = [(patch.id, x, y, sighting.score, number) for x, y in outline.round(1).tolist()]
                    self._settle(None, self._grouped(sighting.kind, np.array(rows)))

    def update(self, moved: Iterable[int], *, final: bool = False) -> tuple[Changes[Defect], set[int]]:
        """Follows patches that came, moved or went. Gives all that has changed, and the patches under that."""
        moved, self._scales = set(moved), {}
        for key in list(self._groups) if moved or final else ():
            if (group := self._groups.get(key)) and (final or self._is_affected(group, moved)):
                patches = map(self._map.patches.get, group.anchors[:, 0].astype(int).tolist())
                if len(anchors := group.anchors[[bool(patch and patch.measurable.any()) for patch in patches]]):
                    self._settle(key, self._grouped(group.kind, anchors))
                else:
                    self._end(key)
        result, self._changes, self._disturbed = (self._changes, self._disturbed), Changes[Defect](), set()
        return result

    def hides(self, patch: Patch, points: Points) -> Array:
        """Which of a frame's points, in order along their lines, lie in a spall or on its rim, and are no crack."""
        hidden = np.zeros(len(points), bool)
        for key, each in self.counted.items():
            spall = each.finding
            if (
                kind_of(spall.kind) == SPALLING
                and spall.segment == patch.face.id
                and self._verdicts.get(key) != "rejected"
            ):
                outline = np.array(spall.outline)
                places = outline[0] + patch.face.shape.shortest(project(patch.surface_from_frame, points) - outline[0])
                hidden |= _in_or_along(outline, places, _reach(self._groups[key].main, _RIM))
        return hidden

    def _is_affected(self, group: _Group, moved: set[int]) -> bool:
        if moved.intersection(patch.id for patch, _ in group.rings):
            return True
        return any(patch.id in moved for patch in self._map.near(group.main.face.id, group.box))

    def _grouped(self, kind: str, anchors: Array) -> _Group:
        main, rings = self._map.patches[int(anchors[anchors[:, 3].argmax(), 0])], []
        for rows in np.split(anchors, np.flatnonzero(np.diff(anchors[:, [0, 4]], axis=0).any(axis=1)) + 1):
            if (patch := self._map.patches[int(rows[0, 0])]).face.id == main.face.id:
                rings.append((patch, project(main.same_turn(patch) @ patch.surface_from_frame, rows[:, 1:3])))
        return _Group(kind, anchors, main, rings, bounds(np.vstack([ring for _, ring in rings])))

    def _is_same(self, one: _Group, other: _Group) -> bool:
        margin, face = _reach(one.main, _MEETING), one.main.face
        if (other.kind, other.main.face.id) != (one.kind, face.id) or not touching(
            face.shape, other.box, one.box, margin
        ):
            return False
        theirs = [project(one.main.same_turn(other.main), ring) for _, ring in other.rings]
        return any(outlines.meet(own, ring, margin) for _, own in one.rings for ring in theirs)

    def _settle(self, key: int | None, group: _Group) -> None:
        same = [other for other, known in self._groups.items() if other == key or self._is_same(group, known)]
        others = [self._groups[other].anchors for other in same if other != key]
        if others:
            anchors = np.vstack([group.anchors, *others])
            group = self._grouped(group.kind, anchors[np.isin(anchors[:, 0], list(self._map.patches))])
        outline = self._agreed(group, unopposed=any(other in self._verdicts for other in same))
        ids = sorted(other for other in same if other > 0)
        for other in same:
            self._end(other, retracted=outline is None)
        if outline is None:
            self._groups[next(self._doubted)] = group
            return
        kept, *merged = ids or [self.next_id]
        self.next_id, self._groups[kept] = max(self.next_id, kept + 1), group
        for other in merged:
            self._changes.merged.setdefault(kept, []).extend([other, *self._changes.merged.pop(other, [])])
            if other in self._verdicts:
                self._verdicts.setdefault(kept, None)
        self.counted[kept] = self._changes.changed[kept] = Anchored(self._defect(kept, group, outline), group.anchors)
        self._disturb(group)

    def _end(self, key: int, *, retracted: bool = True) -> None:
        self._disturb(self._groups.pop(key))
        if self.counted.pop(key, None):
            self._changes.changed.pop(key, None)
            if retracted:
                self._changes.retracted.extend([key, *self._changes.merged.pop(key, [])])

    def _disturb(self, group: _Group) -> None:
        if group.main.face.id in self._map.faces:
            near = self._map.near(group.main.face.id, group.box, _reach(group.main, _RIM))
            self._disturbed.update(patch.id for patch in near)

    def _agreed(self, group: _Group, *, unopposed: bool) -> Points | None:
        """The outline of what enough views confirm."""
        origin, extent = group.box[:2], group.box[2:] - group.box[:2]
        cell = max(float(extent.max()) / _RASTER_CELLS, group.main.units_per_px)

        def painted(rings: Iterable[Points]) -> Array:
            layer = np.zeros(np.ceil(extent / cell).astype(int)[::-1] + 1, np.uint8)
            for ring in rings:
                cv2.fillPoly(
                    layer, [((ring - origin) / cell * 16).round().clip(-1e8, 1e8).astype(np.int32)], (1,), shift=4
                )
            return layer

        sighted = {patch.id for patch, _ in group.rings}
        seen = {key: painted(ring for patch, ring in group.rings if patch.id == key) for key in sighted}
        votes = np.sum(list(seen.values()), axis=0, dtype=int)
        ever = votes > 0
        for patch in () if unopposed else self._map.near(group.main.face.id, group.box):
            if patch.covered.any() and group.kind in self._looked_for(patch.keyframe):
                # Beside the frame's edge, a view lacks the surroundings to tell by.
                inset = np.sign(1 - corners(patch.keyframe.size)) * _FRAME_EDGE * max(patch.keyframe.size)
                inner = _within(corners(patch.keyframe.size) + inset, patch.readable)
                view = project(group.main.same_turn(patch) @ patch.surface_from_frame, inner)
                votes -= painted([view] if len(view) else []) > seen.get(patch.id, 0)
        if (agreed := ever & (votes >= 0)).sum() < _LEAST_SHARE * ever.sum():
            return None
        # Painting takes in each cell that a ring touches, so its outline runs through the cells' centres.
        inner = cv2.erode(agreed.view(np.uint8), np.ones((2, 2), np.uint8), anchor=(0, 0), borderValue=(0,)) > 0
        return (outlines.traced(inner) + 0.5) * cell + origin if inner.any() else None

    def _defect(self, defect_id: int, group: _Group, outline: Points) -> Defect:
        face, keyframe = group.main.face.id, max(group.rings, key=lambda pair: outlines.area(pair[1]))[0].keyframe
        if face not in self._scales:
            self._scales |= {
                key: scale.mm_per_px if scale else None for key, scale in scales(self._map, [face]).items()
            }
        defect = Defect(
            defect_id,
            face,
            group.kind,
            float(group.anchors[:, 3].max()),
            (0, 0, 0, 0),
            keyframe.id,
            simplified(outline, group.main.units_per_px),
            seen_at=keyframe.telemetry.time,
            position=Position.of(keyframe.telemetry),
        )
        return measured(defect, self._scales[face], self._grading)


def _in_or_along(outline: Points, line: Points, rim: float) -> Array:
    """A line that heads straight for a spall is a crack right up to it."""
    near = np.flatnonzero(hidden := outlines.contains(outline, line, rim))
    before, after = (line[np.clip(near + step, 0, len(line) - 1)] for step in (-_HEADING_SAMPLES, _HEADING_SAMPLES))
    across = np.abs(outlines.depth(outline, after) - outlines.depth(outline, before)) > _ACROSS * lengths(
        after - before
    )
    hidden[near] = ~across | outlines.contains(outline, line[near])
    return hidden


def _united(sightings: Sequence[Sighting]) -> Iterator[Sighting]:
    """A detector covers one large defect with many boxes. Those of one frame and kind that overlap become one."""
    for kind in dict.fromkeys(each.kind for each in sightings):
        own = [each for each in sightings if each.kind == kind]
        box = bounds(np.vstack([each.outline for each in own]))
        cell = max(float((box[2:] - box[:2]).max()) / _RASTER_CELLS, 1)
        rings = [((each.outline - box[:2]) / cell).astype(np.int32) for each in own]
        painted = np.zeros(np.vstack(rings).max(axis=0)[::-1] + 1, np.uint8)
        for ring in rings:
            cv2.fillPoly(painted, [ring], (1,))
        labels = cv2.connectedComponents(painted)[1]
        label_of = np.array([labels[ring[0, 1], ring[0, 0]] for ring in rings])
        for label in dict.fromkeys(label_of.tolist()):
            first, *others = (own[index] for index in np.flatnonzero(label_of == label))
            if others:
                outline = (outlines.traced(labels == label) + 0.5) * cell + box[:2]
                first = Sighting(kind, outline, max(each.score for each in (first, *others)))
            yield first


def _within(outline: Points, cells: Mask) -> Points:
    """The part of an outline in a frame that lies on the marked cells."""
    if cells.all():
        return outline
    fine, step = cv2.resize(cells.view(np.uint8), None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST), CELL_PX / 4
    fine = cv2.bitwise_and(fine, cv2.fillPoly(np.zeros_like(fine), [(outline / step).astype(np.int32)], (1,)))
    return (outlines.traced(fine > 0) + 0.5) * step - 0.5 if fine.any() else np.empty((0, 2))
