"""Keeps the list of cracks in step with the map, and their ids stable.

A crack's identity is its place. Cracks are derived from the best view of each place, and a derived crack
takes the id of those that lay there before.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import scipy

from crackwatch.arrays import Array, Points
from crackwatch.config import Settings
from crackwatch.findings.foreign import foreign_samples
from crackwatch.findings.limits import Limits
from crackwatch.findings.linking import LONGEST_GAP, PLACED, SLACK_SHARE, Centrelines, connect, placed
from crackwatch.findings.measuring import is_crack, measure
from crackwatch.findings.unfolding import Folds, across_edges
from crackwatch.model.cells import marked
from crackwatch.model.findings import Anchored, Changes, Crack, Position
from crackwatch.model.geometry import bounds, inside, project
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import touching
from crackwatch.stitch.coverage import better_views, is_covered
from crackwatch.stitch.edges import folds, scales
from crackwatch.stitch.surface_map import SurfaceMap

_SAME_PLACE_PX = 14
_LEAST_SHARED = 0.3
_MAX_ANCHORS = 64
_SURE = 0.9
_RESCALE_SHARE = 0.005
_NO_POINTS = np.empty(0, PLACED)


class Census:
    def __init__(
        self,
        surface: SurfaceMap,
        samples_of: Callable[[int], Array],
        settings: Settings,
        stored: Iterable[Anchored[Crack]] = (),
        next_id: int = 1,
        reviewed: Collection[int] = (),
        hidden: Callable[[Patch, Points], Array] = lambda _patch, points: np.zeros(len(points), bool),
    ) -> None:
        """Stored cracks stay as they are until their ground changes. A `reviewed` one is then not judged again.

        `hidden` says which points of a patch's frame belong to something else.
        """
        self._map, self._samples_of, self._settings = surface, lru_cache(512)(samples_of), settings
        self.counted = {each.finding.id: each for each in stored}
        self.next_id, self._reviewed, self._hidden = next_id, reviewed, hidden
        self._due: list[int] = []
        self._points: dict[int, Array] = {}  # each patch's samples that no better view replaces
        self._lines: defaultdict[int, dict[Centrelines, None]] = defaultdict(dict)  # by patch, as ordered sets
        self._ids: defaultdict[Centrelines, list[int]] = defaultdict(list)
        self._scales = {face: scale.mm_per_px for face, scale in scales(surface).items() if scale}
        for patch_id in surface.patches:
            self._refresh(patch_id, moved=True)
        for crack_id, lines in self._successors(
            self._connected(list(self._points.values()), self._folds()), list(self.counted)
        ):
            if lines:
                self._ids[lines].append(crack_id)

    def update(self, patch_ids: Iterable[int], disturbed: Iterable[int] = (), *, final: bool = False) -> Changes[Crack]:
        """Follows patches that were added, moved or removed, and those in which something else is now hidden.

        Until the `final` call, a slight change of scale is not followed.
        """
        moved, self._due = dict.fromkeys([*patch_ids, *self._due]), []
        present = [self._map.patches[patch_id] for patch_id in moved if patch_id in self._map.patches]
        for face in self._rescaled(
            None if final else [patch.face.id for patch in present], 0 if final else _RESCALE_SHARE
        ):
            moved |= dict.fromkeys(patch.id for patch in self._map.members(face))
        affected = moved | dict.fromkeys(sorted(disturbed))
        for patch in present:
            if (patch.inspected.any() or patch.role == "wayfinding") and len(affected) < len(self._map.patches):
                affected |= dict.fromkeys(other.id for other in self._map.overlapping(patch))
        stale = [patch_id for patch_id in affected if self._refresh(patch_id, moved=patch_id in moved)]
        edges = self._folds() if stale else {}
        old = self._lines_near(stale, edges)
        pool = [self._points[patch_id] for patch_id in stale]
        for lines in old:
            pool += self._parts_of(lines, set(lines.patches) - set(stale))
            for patch_id in lines.patches:
                del self._lines[patch_id][lines]
        old_ids = [crack_id for lines in old for crack_id in self._ids.pop(lines, ())]
        changes = self._identify(self._connected(pool, edges), sorted(old_ids))
        if final:
            self._follow_coverage(changes)
            self._retract_left_out(changes)
        return changes

    def _folds(self) -> Folds:
        return {face: folds(self._map, face) for face in self._map.faces}

    def _runs_off(self, lines: Centrelines) -> bool:
        return not all(is_covered(self._map, face, place[None])[0] for face, place in lines.beyond_tips)

    def _follow_coverage(self, changes: Changes[Crack]) -> None:
        """Sound ground beyond a tip changes no line, but it shows that the crack ends there."""
        for lines, ids in self._ids.items():
            if (each := self.counted[ids[0]]).finding.runs_off and not self._runs_off(lines):
                self.counted[ids[0]] = changes.changed[ids[0]] = replace(
                    each, finding=replace(each.finding, runs_off=False)
                )

    def _retract_left_out(self, changes: Changes[Crack]) -> None:
        """Where taking an area in was undone, the stored cracks have no lines any more."""
        for crack_id in sorted(self.counted.keys() - {key for ids in self._ids.values() for key in ids}):
            left_out = [
                marked(patch.left_out, patch.keyframe.size, anchor[None, 1:])[0]
                for anchor in self.counted[crack_id].anchors
                if (patch := self._map.patches.get(int(anchor[0])))
            ]
            if any(left_out) and crack_id not in self._reviewed:
                del self.counted[crack_id]
                changes.retracted.append(crack_id)

    def measure_again(self) -> None:
        """After a change of scale or grading, the next update takes in every face."""
        self._scales.clear()
        self._due = list(self._map.patches)

    def lines_by_id(self) -> dict[int, Centrelines]:
        return {ids[0]: lines for lines, ids in self._ids.items()}

    def seen_from(self, patch: Patch) -> Points:
        """Where this patch's frame shows the lines that others found."""
        seen = [
            project(patch.from_frame_of(other), self._points[other.id]["seen"]["xy"])
            for other in self._map.overlapping(patch)
            if other.id in self._points
        ]
        points = np.vstack([np.empty((0, 2)), *seen])
        return np.asarray(points[inside(points, patch.keyframe.size)])

    def _limits(self, face: int) -> Limits:
        return Limits(self._settings.cracks, self._scales.get(face))

    def _rescaled(self, faces: list[int] | None, tolerance: float) -> Iterator[int]:
        for face, scale in scales(self._map, faces).items():
            before = self._scales.get(face)
            if scale and (not before or abs(scale.mm_per_px / before - 1) > tolerance):
                self._scales[face] = scale.mm_per_px
                yield face

    def _refresh(self, patch_id: int, *, moved: bool) -> bool:
        """Whether the patch's share of the cracks has changed."""
        before = self._points.setdefault(patch_id, _NO_POINTS)
        if not (patch := self._map.patches.get(patch_id)) or not len(samples := self._samples_of(patch.keyframe.id)):
            self._points[patch_id] = _NO_POINTS
            return len(before) > 0
        no_crack = self._hidden(patch, samples["xy"]) | foreign_samples(patch, samples)
        chosen = np.flatnonzero(self._speaks_for(patch, samples) & ~no_crack)
        if changed := (moved and len(chosen) > 0) or not np.array_equal(chosen, before["index"]):
            self._points[patch_id] = placed(patch, samples, chosen)
        return changed

    def _speaks_for(self, patch: Patch, samples: Array) -> Array:
        """A place is measured from its best view. But a sure line stands though a slightly better view missed it."""
        kept, better = better_views(self._map, patch, samples["xy"])
        doubtful = samples["probability"] < max(self._limits(patch.face.id).min_confidence, _SURE)
        vouched = self._is_reviewed(patch, samples)
        for view in better:
            theirs = self._samples_of(view.patch.keyframe.id)["xy"]
            reach = _SAME_PLACE_PX + SLACK_SHARE * max(view.patch.keyframe.size)
            found_too = scipy.spatial.KDTree(theirs).query(view.points, distance_upper_bound=reach)[0] < reach
            refuted = (view.clearly | doubtful[view.indices]) & ~vouched[view.indices]
            kept[view.indices[found_too | refuted]] = False
        return kept

    def _is_reviewed(self, patch: Patch, samples: Array) -> Array:
        """Which samples lie on the paths of reviewed cracks."""
        anchors = np.vstack(
            [np.empty((0, 3)), *(self.counted[each].anchors for each in self._reviewed if each in self.counted)]
        )
        if not len(own := anchors[anchors[:, 0] == patch.id, 1:]):
            return np.zeros(len(samples), bool)
        return np.isin(samples["path"], samples["path"][scipy.spatial.KDTree(samples["xy"]).query(own)[1]])

    def _parts_of(self, lines: Centrelines, patch_ids: Iterable[int]) -> Iterator[Array]:
        """Their points in these patches, each back on its own face."""
        for patch_id in patch_ids:
            points, used = self._points[patch_id], lines.points["index"][lines.points["patch"] == patch_id]
            yield points[np.searchsorted(points["index"], used)]

    def _lines_near(self, patch_ids: list[int], edges: Folds) -> list[Centrelines]:
        """Those that these patches had a part in, or may now connect with, on their own face or over an edge."""
        found = {lines: None for patch_id in patch_ids for lines in self._lines[patch_id]}
        stale = set(patch_ids)
        for patch_id in (each for each in patch_ids if len(self._points[each])):
            points, patch = self._points[patch_id], self._map.patches[patch_id]
            gaps = LONGEST_GAP * self._limits(patch.face.id).max_gap(points["scale"])
            reach = float((gaps + (_SAME_PLACE_PX + points["slack"]) * points["scale"]).max())
            over = {face: fold.other_from_one(patch.middle) for face, fold in edges[patch.face.id].items()}
            for face, transform in (over | {patch.face.id: np.eye(3)}).items():
                box, margin = bounds(project(transform, points["xy"])), reach * float(np.hypot(*transform[0, :2]))
                for other in (each for each in self._map.near(face, box, margin) if each.id not in stale):
                    found |= {
                        lines: None
                        for lines in self._lines[other.id]
                        if lines not in found and touching(other.face.shape, lines.boxes[face], box, margin)
                    }
        return list(found)

    def _connected(self, pool: list[Array], edges: Folds) -> list[Centrelines]:
        by_face, limits = defaultdict(list), {face: self._limits(face) for face in self._map.faces}
        for points in filter(len, pool):
            by_face[int(points["face"][0])].append(points)
        pieces = [
            piece
            for face, parts in by_face.items()
            for piece in connect(np.concatenate(parts), limits[face], self._map.faces[face])
        ]
        wholes = list(across_edges(pieces, self._map.faces, edges, limits))
        for lines in wholes:
            for patch_id in lines.patches:
                self._lines[patch_id][lines] = None
        return wholes

    def _identify(self, wholes: list[Centrelines], old_ids: list[int]) -> Changes[Crack]:
        vouched = {lines for _, lines in self._successors(wholes, [each for each in old_ids if each in self._reviewed])}
        cracks = [lines for lines in wholes if lines in vouched or is_crack(lines, self._limits(lines.face))]
        changes = Changes[Crack]()
        inherited: defaultdict[Centrelines, list[int]] = defaultdict(list)
        for old_id, successor in self._successors(cracks, old_ids):
            (changes.retracted if successor is None else inherited[successor]).append(old_id)
            del self.counted[old_id]
        for lines in sorted(cracks, key=lambda each: -len(each.points)):  # the longest gets the first free number
            crack_id, *others = inherited[lines] or [self.next_id]
            self.next_id = max(self.next_id, crack_id + 1)
            if others:
                changes.merged[crack_id] = others
            self._ids[lines] = [crack_id]
            self.counted[crack_id] = changes.changed[crack_id] = self.measured(lines, crack_id)
        return changes

    def _successors(self, cracks: list[Centrelines], old_ids: list[int]) -> Iterator[tuple[int, Centrelines | None]]:
        """For each earlier crack, the centrelines that now lie on most of it."""
        if not cracks or not old_ids:
            yield from ((old_id, None) for old_id in old_ids)
            return
        points = np.concatenate([lines.points for lines in cracks])
        in_space = np.empty((len(points), 3))
        for face in np.unique(points["face"]).tolist():
            in_space[points["face"] == face] = self._apart(face, points["place"][points["face"] == face])
        owners = np.repeat(np.arange(len(cracks) + 1), [*(len(lines.points) for lines in cracks), 1])
        tree = scipy.spatial.KDTree(in_space)
        for old_id in old_ids:
            anchors, votes = self.counted[old_id].anchors, np.zeros(len(cracks) + 1)
            for patch in filter(None, map(self._map.patches.get, np.unique(anchors[:, 0]).astype(int).tolist())):
                places = project(patch.surface_from_frame, anchors[anchors[:, 0] == patch.id, 1:])
                reach = _SAME_PLACE_PX * max(patch.pixel, 1)
                np.add.at(
                    votes, owners[tree.query(self._apart(patch.face.id, places), distance_upper_bound=reach)[1]], 1
                )
            yield old_id, cracks[votes[:-1].argmax()] if votes[:-1].sum() >= _LEAST_SHARED * len(anchors) else None

    def _apart(self, face: int, points: Points) -> Array:
        """A third coordinate keeps faces, which each have their own x and y, far from each other."""
        return np.asarray(self._map.faces[face].shape.in_space(points) + np.array([0, 0, 1e6 * face]))

    def measured(self, lines: Centrelines, crack_id: int) -> Anchored[Crack]:
        crack = measure(lines, crack_id, self._scales.get(lines.face), self._settings)
        telemetry = self._map.keyframes[crack.keyframe].telemetry
        chosen = lines.points[:: len(lines.points) // _MAX_ANCHORS + 1]
        return Anchored(
            replace(crack, runs_off=self._runs_off(lines), seen_at=telemetry.time, position=Position.of(telemetry)),
            np.column_stack([chosen["patch"], chosen["seen"]["xy"]]),
        )
