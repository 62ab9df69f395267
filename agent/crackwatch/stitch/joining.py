"""Recognises ground that the map already has under another number, or on another turn of a pier."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from crackwatch.arrays import Homography
from crackwatch.model.geometry import centre, lengths, project, similarity
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Face, Link, Patch
from crackwatch.model.shapes import Cylinder
from crackwatch.stitch.anchoring import is_within_sight
from crackwatch.stitch.creases import line_through
from crackwatch.stitch.registration import (
    Described,
    Registration,
    register,
    register_round_edge,
    resemblance,
    tells_apart,
)
from crackwatch.stitch.signatures import SignatureIndex, signatures
from crackwatch.stitch.surface_map import SurfaceMap

_SEARCHED_VIDEO, _SEARCHED_PHOTOS = 24, 200
_SHORTLIST, _OF_ONE_FACE, _LEAST_SHARED = 8, 2, 8  # photos, and features
_MISSES, _RIVALS = 3, 4  # registrations that may fail, and that may be compared
_SAME_PLACE = 0.1  # of the frame's long side
_YOUNG = 2  # patches
_RECKONED = 3  # times as long as it was measured for, a pace is trusted
_LEAST_STRIPS = 4  # round a pier


def _pose_by(old: Patch, found: Registration) -> Homography:
    return np.asarray(old.surface_from_frame @ found.older_from_newer)


def reckoned(members: Sequence[Patch], keyframe: Keyframe, paced_by: int = 3) -> tuple[Patch, Homography] | None:
    """The face's last patch, and its frame from the keyframe's if the camera has kept its pace since.

    The pace is that of the last `paced_by` patches.
    """
    flown = [each for each in members[-paced_by:] if each.keyframe.source == keyframe.source]
    frames = [each.keyframe.frame for each in flown]
    if keyframe.photo or not frames or not 0 < keyframe.frame - frames[-1] < _RECKONED * (frames[-1] - frames[0]):
        return None
    last, pace = flown[-1], (flown[-1].middle - flown[0].middle) / (frames[-1] - frames[0])
    return last, similarity(shift=last.in_frame(last.middle + pace * (keyframe.frame - frames[-1])) - last.focus)


def _is_landmark(patch: Patch) -> bool:
    """Whether a face can be recognised by it. A video's illegible frames would only crowd out its good ones."""
    return bool(patch.measurable.any()) and bool(patch.keyframe.photo or patch.keyframe.condition == "legible")


class Joiner:
    """A chain is the patches that tracking has linked. Only a join of two chains can be a look-alike's."""

    def __init__(self, surface: SurfaceMap, described: Callable[[Patch], Described]) -> None:
        self._map, self._described = surface, described
        self._chain: dict[int, int] = {}  # by patch: its chain's first
        self._look_alikes: set[frozenset[int]] = set()  # pairs of chains
        self._searches = 0
        self._signatures = lru_cache(2 * _SEARCHED_PHOTOS)(
            lambda key: signatures(described(surface.patches[key]).features)
        )

    def follow(self, link: Link) -> None:
        self._chain[link.newer] = self._chain_of(link.older)

    def _chain_of(self, patch_id: int) -> int:
        return self._chain.get(patch_id, patch_id)

    def is_look_alike(self, old: Described, new: Described, found: Registration) -> bool:
        """Only within one video: between two sources, the concrete itself may have changed."""
        one, other = old.patch, new.patch
        comparable = one.keyframe.source == other.keyframe.source and not other.keyframe.photo
        return comparable and self._chain_of(one.id) != self._chain_of(other.id) and tells_apart(old, new, found)

    def _is_credible(self, old: Described, new: Described, found: Registration) -> bool:
        in_sight = new.patch.keyframe.photo or is_within_sight(_pose_by(old.patch, found), new.patch)
        return bool(in_sight) and not self.is_look_alike(old, new, found)

    def separate(self, old: Patch, new: Patch) -> None:
        """Undoes a join: the new patch's chain becomes a face of its own again."""
        chain, face = self._chain_of(new.id), Face(self._map.next_face, new.face.subject)
        members = [patch for patch in self._map.members(new.face.id) if self._chain_of(patch.id) == chain]
        for link in self._map.links_of(members):
            if self._chain_of(link.older) != self._chain_of(link.newer):
                self._map.unlink(link)
        for patch in members:
            for other in self._map.overlapping(patch):  # they speak for their ground again
                self._map.put(other)
            self._map.put(replace(self._map.patches[patch.id], face=face))
        self._look_alikes.add(frozenset({chain, self._chain_of(old.id)}))

    def join_faces(self, new: Described) -> bool:
        """Faces that a keyframe has shown side by side are never one."""
        joined = False
        for rivals in self._candidates(new).values():
            patch = self._map.patches[new.patch.id]
            if (chosen := self._undisputed(rivals, patch)) and chosen[0].face.id not in self._map.seen_with(
                patch.face.id
            ):
                self._join(chosen[0], patch, chosen[1])
                joined = True
        return joined

    def _undisputed(self, rivals: list[tuple[Patch, Registration]], patch: Patch) -> tuple[Patch, Registration] | None:
        """Rivals that disagree show that the face repeats itself."""
        old, places = rivals[0][0], np.array([project(_pose_by(*each), patch.focus) for each in rivals])
        scatter = lengths(old.face.shape.shortest(places - places[0])).max()
        return rivals[0] if scatter < _SAME_PLACE * max(patch.keyframe.size) * old.units_per_px else None

    def _reckoned(self, face: int, new: Described) -> tuple[Patch, Registration] | None:
        """After a short loss, the pace at which a face was left says which of its look-alike panels this is."""
        legible = [patch for patch in self._map.members(face) if patch.keyframe.condition == "legible"]
        if not (expected := reckoned(legible, new.patch.keyframe)):
            return None
        found = register(old := self._described(expected[0]), new, expected[1], 2 * _SAME_PLACE)
        return (old.patch, found) if found and self._is_credible(old, new, found) else None

    def join_round_edges(self, new: Described) -> bool:
        """A face with few features is recognised by its neighbour: both keyframes show the same edge."""
        patch, joined = new.patch, False
        for edge in self._map.edges_of(patch.id):
            for link in self._map.links_of([self._map.patches[edge.other]]):
                beside = cv2.findHomography(link.newer_points, link.older_points)[0]
                for old_edge in (
                    self._map.edges_of(link.older) if link.newer == edge.other and beside is not None else ()
                ):
                    old, patch = self._map.patches[old_edge.other], self._map.patches[patch.id]
                    off_edge = np.abs(project(beside, edge.ends) @ (line := line_through(old_edge.ends))[:2] + line[2])
                    if old.face.id in {
                        patch.face.id,
                        *self._map.seen_with(patch.face.id),
                    } or off_edge.max() > _SAME_PLACE * max(new.size):
                        continue
                    found = register_round_edge(described := self._described(old), new, beside, edge.ends)
                    if found and self._is_credible(described, new, found):
                        self._join(old, patch, found)
                        joined = True
        return joined

    def _candidates(self, new: Described) -> dict[int, list[tuple[Patch, Registration]]]:
        """By face."""
        face, chain, photo = new.patch.face, self._chain_of(new.patch.id), new.patch.keyframe.photo
        apart = {face.id, *self._map.seen_with(face.id)}
        others = [
            other
            for each in self._map.faces.values()
            if each.id not in apart and each.subject == face.subject
            for other in self._map.members(each.id)
            if _is_landmark(other) and {chain, self._chain_of(other.id)} not in self._look_alikes
        ]
        candidates, misses = defaultdict[int, list[tuple[Patch, Registration]]](list), 0
        for old in self._ranked(others, new):
            if len(candidates.get(old.patch.face.id, ())) == (1 if photo else _RIVALS):
                continue
            if not (found := register(old, new)):
                if (misses := misses + 1) == _MISSES:
                    break
            elif self._is_credible(old, new, found):
                candidates[old.patch.face.id].append((old.patch, found))
        if len(self._map.members(face.id)) <= _YOUNG:
            expected = (self._reckoned(each, new) for each in sorted({other.face.id for other in others})[-_MISSES:])
            candidates.update({each[0].face.id: [each] for each in expected if each})
        return candidates

    def _join(self, other: Patch, patch: Patch, found: Registration) -> None:
        transform = _pose_by(other, found) @ np.linalg.inv(patch.surface_from_frame)
        kept, moved = other.face, patch.face
        # A circled pier keeps its coordinates, or else the older face does.
        if (not moved.shape.girth, moved.id) < (not kept.shape.girth, kept.id):
            kept, moved, transform = moved, kept, np.linalg.inv(transform).astype(float)
        self._map.move(moved.id, kept, transform)
        self._map.link(found.link)

    def close_round(self, new: Described) -> bool:
        """Finds the moment when a camera circling a round pier is back where it was."""
        patch = new.patch
        if not patch.strip or patch.face.shape.girth:
            return False
        least_girth, height = _LEAST_STRIPS * 2 * patch.strip.half_width, new.size[1]
        offsets = (
            (other, np.abs(other.middle - patch.middle) / patch.units_per_px)
            for other in self._map.members(patch.face.id)
        )
        others = [other for other, (across, down) in offsets if other.strip and across > least_girth and down < height]
        for old in self._ranked(others, new)[:1]:
            if found := register(old, new):
                pose = _pose_by(old.patch, found)
                x, y = project(patch.surface_from_frame, centre(new.size)) - project(pose, centre(new.size))
                closed = replace(patch.face, shape=Cylinder(float(np.hypot(x, y))))
                self._map.move(patch.face.id, closed, similarity(turn_rad=-np.arctan(y / x)))
                self._map.link(found.link)
                return True
        return False

    def _ranked(self, others: list[Patch], new: Described) -> list[Described]:
        searched = self._searched(others, new.patch)
        described = map(self._described, self._shortlisted(searched, new) if new.patch.keyframe.photo else searched)
        return sorted(described, key=lambda old: -resemblance(old.features, new.features))

    def _shortlisted(self, others: list[Patch], new: Described) -> list[Patch]:
        """Photos have too many features to match each with all. The latest is tried whatever it shares."""
        if len(others) <= _SHORTLIST or not all(other.keyframe.photo for other in others):
            return others
        index, by_face = SignatureIndex(signatures(new.features)), defaultdict[int, list[Patch]](list)
        shared = {other.id: index.shared(self._signatures(other.id)) for other in others}
        for other in sorted(others, key=lambda other: -shared[other.id]):
            by_face[other.face.id] += [other] * (shared[other.id] >= _LEAST_SHARED)
        best = [other for own in by_face.values() for other in own[:_OF_ONE_FACE]][:_SHORTLIST]
        return best + [other for other in others[:1] if all(other is not each for each in best)]

    def _searched(self, others: list[Patch], patch: Patch) -> list[Patch]:
        """A bounded share of the patches: the latest, and an even sample of the rest that shifts each time."""
        limit = _SEARCHED_PHOTOS if patch.keyframe.photo or patch.keyframe.frame == 0 else _SEARCHED_VIDEO
        others = sorted(others, key=lambda other: -other.id)
        latest, rest = others[: limit // 4], others[limit // 4 :]
        stride = len(rest) // (limit - limit // 4) + 1
        self._searches += 1
        return latest + rest[self._searches % stride :: stride]
