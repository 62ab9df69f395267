"""Keeps the list of cracks in step with the map, and their ids stable.

A crack's identity is its place. Cracks are derived from the best view of each place, and a derived crack
takes the id of those that lay there before.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import scipy

from crackwatch.arrays import Array, Points
from crackwatch.config import Settings
from crackwatch.findings.crack import Crack, Position, is_crack, measure
from crackwatch.findings.grading import condition_state, in_millimetres, spacings_mm
from crackwatch.findings.linking import PLACED, Figure, link, placed
from crackwatch.model.geometry import bounds, inside, project, rolled, touching
from crackwatch.stitch.coverage import best_view_of
from crackwatch.stitch.keyframe import Keyframe
from crackwatch.stitch.surface_map import SurfaceMap

_SAME_PLACE_PX = 14
_LEAST_SHARED = 0.3
_MAX_ANCHORS = 64
_RESCALE_SHARE = 0.005


@dataclass(frozen=True)
class Counted:
    crack: Crack
    anchors: Array  # (n, 3): keyframe id, and x and y in its frame. They move with the map.


@dataclass
class CrackChanges:
    changed: dict[int, Counted] = field(default_factory=dict)
    merged: dict[int, list[int]] = field(default_factory=dict)  # kept id: the others
    retracted: list[int] = field(default_factory=list)


class Census:
    def __init__(
        self,
        surface: SurfaceMap,
        samples_of: Callable[[int], Array],
        settings: Settings,
        stored: Iterable[Counted] = (),
        next_id: int = 1,
    ) -> None:
        self._map, self._samples_of, self._settings = surface, lru_cache(512)(samples_of), settings
        self.counted = {each.crack.id: each for each in stored}
        self.next_id = next_id
        self._points: dict[int, Array] = {}  # each keyframe's samples that no better view replaces
        self._figures: defaultdict[int, dict[Figure, None]] = defaultdict(dict)  # by keyframe, as ordered sets
        self._ids: dict[Figure, int] = {}
        self._scales: dict[int, float | None] = {}

    def update(self, keyframe_ids: Iterable[int]) -> CrackChanges:
        """Follows keyframes that were added or moved. On a reopened survey, the first call must name them all."""
        moved = dict.fromkeys(keyframe_ids)
        affected = dict(moved)
        for keyframe in (self._map.keyframes[keyframe_id] for keyframe_id in moved):
            if keyframe.inspected.any() and len(affected) < len(self._map.keyframes):
                affected |= dict.fromkeys(other.id for other in self._map.overlapping(keyframe))
        unclaimed = [] if self._points else list(self.counted)
        stale = [keyframe_id for keyframe_id in affected if self._refresh(keyframe_id, moved=keyframe_id in moved)]
        old = self._figures_near(stale)
        pool = [self._points[keyframe_id] for keyframe_id in stale]
        for figure in old:
            pool.append(figure.points[~np.isin(figure.points["keyframe"], stale)])
            for keyframe_id in figure.keyframes:
                del self._figures[keyframe_id][figure]
        changes = self._identify(
            self._linked(pool), unclaimed + [self._ids.pop(figure) for figure in old if figure in self._ids]
        )
        self._rescale({self._map.keyframes[keyframe_id].segment for keyframe_id in moved}, changes, _RESCALE_SHARE)
        return changes

    def seen_from(self, keyframe: Keyframe) -> Points:
        """Where this keyframe's frame shows the lines that others found."""
        seen = [
            project(keyframe.from_frame_of(other), self._points[other.id]["seen"]["xy"])
            for other in self._map.overlapping(keyframe)
            if other.id in self._points
        ]
        points = np.vstack([np.empty((0, 2)), *seen])
        return np.asarray(points[inside(points, keyframe.size)])

    def finish(self) -> CrackChanges:
        """Adds what needs all cracks: their spacing, and each segment's final scale."""
        changes = CrackChanges()
        self._rescale(self._map.segments, changes, 0)
        by_segment = defaultdict(list)
        for each in self.counted.values():
            by_segment[each.crack.segment].append(each.crack)
        for segment, cracks in by_segment.items():
            if mm_per_px := self._scales[segment]:
                for crack, spacing_mm in zip(
                    cracks, spacings_mm(cracks, mm_per_px, self._settings.grading), strict=True
                ):
                    spaced = replace(crack, spacing_mm=spacing_mm)
                    self._revise(
                        replace(spaced, condition_state=condition_state(spaced, self._settings.grading)), changes
                    )
        return changes

    def _refresh(self, keyframe_id: int, *, moved: bool) -> bool:
        """Whether the keyframe's share of the cracks has changed."""
        keyframe, samples = self._map.keyframes[keyframe_id], self._samples_of(keyframe_id)
        before = self._points.get(keyframe_id, np.empty(0, PLACED))
        chosen = np.flatnonzero(best_view_of(self._map, keyframe, samples["xy"])) if len(samples) else np.empty(0, int)
        changed = (moved and len(chosen) > 0) or not np.array_equal(chosen, before["index"])
        self._points[keyframe_id] = placed(keyframe, samples, chosen) if changed else before
        return changed

    def _figures_near(self, keyframe_ids: list[int]) -> list[Figure]:
        """Those that these keyframes had a part in, or may now link up with."""
        figures = {figure: None for keyframe_id in keyframe_ids for figure in self._figures[keyframe_id]}
        stale = set(keyframe_ids)
        for keyframe_id in keyframe_ids:
            if len(points := self._points[keyframe_id]):
                box = bounds(points["xy"])
                reach = float(((self._settings.cracks.max_gap_px + 20 + points["slack"]) * points["scale"]).max())
                keyframe = self._map.keyframes[keyframe_id]
                for other in self._map.near(keyframe.segment, box, reach):
                    if other.id not in stale:
                        figures |= {
                            figure: None
                            for figure in self._figures[other.id]
                            if figure not in figures and touching(figure.box, box, reach, keyframe.girth)
                        }
        return list(figures)

    def _linked(self, pool: list[Array]) -> list[Figure]:
        by_segment = defaultdict(list)
        for points in filter(len, pool):
            by_segment[self._map.keyframes[points["keyframe"][0]].segment].append(points)
        figures = [
            figure
            for segment, parts in by_segment.items()
            for figure in link(np.concatenate(parts), self._settings.cracks, self._map.segments[segment][0].girth)
        ]
        for figure in figures:
            for keyframe_id in figure.keyframes:
                self._figures[keyframe_id][figure] = None
        return [figure for figure in figures if is_crack(figure, self._settings.cracks)]

    def _identify(self, figures: list[Figure], old_ids: list[int]) -> CrackChanges:
        changes, spacings = CrackChanges(), {}
        heirs: defaultdict[Figure, list[int]] = defaultdict(list)
        for old_id, heir in self._heirs(figures, sorted(old_ids)):
            (changes.retracted if heir is None else heirs[heir]).append(old_id)
            spacings[old_id] = self.counted.pop(old_id).crack.spacing_mm  # it stands until `finish` measures it again
        for figure in figures:
            crack_id, *others = heirs[figure] or [self.next_id]
            self.next_id = max(self.next_id, crack_id + 1)
            if others:
                changes.merged[crack_id] = others
            self._ids[figure] = crack_id
            self.counted[crack_id] = changes.changed[crack_id] = self._count(figure, crack_id, spacings.get(crack_id))
        return changes

    def _heirs(self, figures: list[Figure], old_ids: list[int]) -> list[tuple[int, Figure | None]]:
        """For each earlier crack, the figure that now lies on most of it."""
        if not figures or not old_ids:
            return [(old_id, None) for old_id in old_ids]
        points = np.vstack([self._apart(figure.keyframes[0], figure.points["xy"]) for figure in figures])
        owners = np.repeat(np.arange(len(figures) + 1), [*(len(figure.points) for figure in figures), 1])
        tree, heirs = scipy.spatial.KDTree(points), []
        for old_id in old_ids:
            anchors = self.counted[old_id].anchors
            keyframes = [self._map.keyframes[int(keyframe_id)] for keyframe_id in np.unique(anchors[:, 0])]
            places = np.vstack(
                [
                    project(keyframe.surface_from_frame, anchors[anchors[:, 0] == keyframe.id, 1:])
                    for keyframe in keyframes
                ]
            )
            _, nearest = tree.query(
                self._apart(keyframes[0].id, places),
                distance_upper_bound=_SAME_PLACE_PX * max(keyframes[0].units_per_px, 1),
            )
            votes = np.bincount(owners[nearest], minlength=len(figures) + 1)[:-1]
            heirs.append((old_id, figures[votes.argmax()] if votes.sum() >= _LEAST_SHARED * len(places) else None))
        return heirs

    def _apart(self, keyframe_id: int, points: Points) -> Array:
        """A third coordinate keeps segments, which each have their own x and y, far from each other."""
        keyframe = self._map.keyframes[keyframe_id]
        return np.asarray(rolled(points, keyframe.girth) + np.array([0, 0, 1e6 * keyframe.segment]))

    def _count(self, figure: Figure, crack_id: int, spacing_mm: float | None) -> Counted:
        segment = self._map.keyframes[figure.keyframes[0]].segment
        crack = in_millimetres(
            replace(measure(figure, crack_id, segment, self._settings.cracks), spacing_mm=spacing_mm),
            self._scales.get(segment),
            self._settings.grading,
        )
        telemetry = self._map.keyframes[crack.keyframe].telemetry
        position = (
            None
            if telemetry.latitude is None or telemetry.longitude is None
            else Position(telemetry.latitude, telemetry.longitude, telemetry.altitude_m)
        )
        chosen = figure.points[:: len(figure.points) // _MAX_ANCHORS + 1]
        return Counted(
            replace(crack, seen_at=telemetry.time, position=position),
            np.column_stack([chosen["keyframe"], chosen["seen"]["xy"]]),
        )

    def _rescale(self, segments: Iterable[int], changes: CrackChanges, tolerance: float) -> None:
        for segment in segments:
            mm_per_px, before = (self._map.scale(segment) or [None])[0], self._scales.setdefault(segment, None)
            if mm_per_px and (not before or abs(mm_per_px / before - 1) > tolerance):
                self._scales[segment] = mm_per_px
                for each in [each for each in self.counted.values() if each.crack.segment == segment]:
                    self._revise(in_millimetres(each.crack, mm_per_px, self._settings.grading), changes)

    def _revise(self, crack: Crack, changes: CrackChanges) -> None:
        if crack != self.counted[crack.id].crack:
            self.counted[crack.id] = changes.changed[crack.id] = replace(self.counted[crack.id], crack=crack)
