"""Places each new keyframe: follows on from the last, closes loops, and joins segments that meet."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from crackwatch.arrays import Homography
from crackwatch.model.geometry import centre, grid, inside, project
from crackwatch.stitch.adjustment import misfit_px
from crackwatch.stitch.features import Features
from crackwatch.stitch.keyframe import Keyframe
from crackwatch.stitch.registration import Described, Registration, from_tracking, plausible, register, resemblance
from crackwatch.stitch.surface_map import SurfaceMap

_TRACKED_REACH, _LOOP_REACH = 0.05, 0.15  # shares of the frame's long side
_LEAST_OVERLAP = 0.08
_RECENT = 4  # keyframes that are neighbours along the path, not a loop
_WINDOW, _WIDE_WINDOW = 6, 300
_LEAST_MOVE_PX, _MISFIT_PX = 2.0, 3.0
_SEARCHED_VIDEO, _SEARCHED_PHOTOS, _TRIED = 24, 200, 3
_CACHED_KEYFRAMES, _HURRIED_KEYFRAMES = 256, 200
_LEAST_STRIPS = 4  # round a pier


class Stitcher:
    def __init__(self, surface: SurfaceMap, stored_features: Callable[[int], Features]) -> None:
        self._map = surface
        self._features = lru_cache(_CACHED_KEYFRAMES)(stored_features)
        self._adjusted_at: dict[int, int] = {}  # each segment's size when it was last adjusted whole
        self._turn = 0

    def place(
        self, keyframe: Keyframe, features: Features, previous: Keyframe | None, tracked: Homography | None
    ) -> None:
        """Adds the keyframe to the map, in a new segment if it fits nowhere. `tracked` is previous from keyframe."""
        new = Described(keyframe, features)
        if previous and keyframe.strip and not previous.strip and tracked is not None:
            self._map.narrow(previous, keyframe.strip)  # a pier shows that it is round only once the camera moves
        followed = self._follow(previous, new, tracked) if previous and previous.subject == keyframe.subject else None
        if (
            previous
            and followed
            and plausible(pose := previous.surface_from_frame @ followed.older_from_newer, keyframe.size)
        ):
            keyframe.segment, keyframe.girth, keyframe.surface_from_frame = previous.segment, previous.girth, pose
            self._map.add(keyframe)
            self._map.link(followed.link)
        else:
            keyframe.segment = self._map.next_segment
            self._map.add(keyframe)
        joined = self._join_segments(new) | self._close_round(new)
        self._close_loops(new)
        self._adjust(keyframe, whole=joined)

    def finish(self, *, hurried: bool) -> None:
        """A last adjustment of all that this run touched. In a hurry, a large map keeps the ones made on the way."""
        touched = [self._map.segments[segment] for segment in self._adjusted_at.keys() & self._map.segments.keys()]
        if not hurried or sum(map(len, touched)) <= _HURRIED_KEYFRAMES:
            for members in touched:
                self._map.adjust(members, 0.05)

    def _described(self, keyframe: Keyframe) -> Described:
        return Described(keyframe, self._features(keyframe.id))

    def _follow(self, previous: Keyframe, new: Described, tracked: Homography | None) -> Registration | None:
        old = self._described(previous)
        if tracked is None:
            return register(old, new)
        return register(old, new, tracked, _TRACKED_REACH, verify=False) or from_tracking(old, new, tracked)

    def _close_loops(self, new: Described) -> None:
        keyframe = new.keyframe
        linked = {link.older for link in self._map.links_of([keyframe])}
        places, photo = grid(keyframe.size, 8, 6), keyframe.name is not None
        candidates = []
        for other in self._map.overlapping(keyframe):
            overlap = inside(project(other.from_frame_of(keyframe), places), other.size).mean()
            if keyframe.strip and not keyframe.strip.holds(
                project(keyframe.from_frame_of(other), centre(other.size)), 1.5
            ):
                continue
            if other.id not in linked and overlap >= _LEAST_OVERLAP and (photo or other.id < keyframe.id - _RECENT):
                # Those that inspected the surface come first: cracks are counted once only if they line up with them.
                candidates.append((overlap + other.inspected.any(), other))
        wanted = 3 if photo else 1
        for _, other in sorted(candidates, key=lambda candidate: -candidate[0])[: wanted + 1]:
            if wanted and (found := register(self._described(other), new, other.from_frame_of(keyframe), _LOOP_REACH)):
                self._map.link(found.link)
                wanted -= 1

    def _close_round(self, new: Described) -> bool:
        """Finds the moment when a camera circling a pier is back where it was."""
        keyframe = new.keyframe
        if not keyframe.strip or keyframe.girth:
            return False
        least_girth, height = _LEAST_STRIPS * 2 * keyframe.strip.half_width, keyframe.size[1]
        offsets = (
            (other, np.abs(other.middle - keyframe.middle) / keyframe.units_per_px)
            for other in self._map.segments[keyframe.segment]
        )
        others = [other for other, (across, down) in offsets if other.strip and across > least_girth and down < height]
        for other in self._ranked(others, new)[:1]:
            if found := register(self._described(other), new):
                again = project(other.surface_from_frame @ found.older_from_newer, centre(keyframe.size))
                self._map.close_round(keyframe.segment, keyframe.middle - again)
                self._map.link(found.link)
                return True
        return False

    def _ranked(self, others: list[Keyframe], new: Described) -> list[Keyframe]:
        return sorted(
            self._searched(others, new.keyframe), key=lambda other: -resemblance(self._features(other.id), new.features)
        )

    def _join_segments(self, new: Described) -> bool:
        keyframe, joined = new.keyframe, False
        others = [
            other
            for segment, members in self._map.segments.items()
            if segment != keyframe.segment and members[0].subject == keyframe.subject
            for other in members
        ]
        failures = 0
        for other in self._ranked(others, new):
            if other.segment == keyframe.segment:
                continue
            found = register(self._described(other), new)
            if found and self._join(other, keyframe, found):
                joined = True
            elif (failures := failures + 1) == _TRIED:
                break
        return joined

    def _searched(self, others: list[Keyframe], keyframe: Keyframe) -> list[Keyframe]:
        """A bounded share of the keyframes: the latest, and an even sample of the rest that shifts each time."""
        alone = len(self._map.segments[keyframe.segment]) == 1
        limit = _SEARCHED_PHOTOS if keyframe.name or (alone and keyframe.frame == 0) else _SEARCHED_VIDEO
        others = sorted(others, key=lambda other: -other.id)
        latest, rest = others[: limit // 4], others[limit // 4 :]
        stride = len(rest) // (limit - limit // 4) + 1
        self._turn += 1
        return latest + rest[self._turn % stride :: stride]

    def _join(self, other: Keyframe, keyframe: Keyframe, found: Registration) -> bool:
        theirs_from_ours = (
            other.surface_from_frame @ found.older_from_newer @ np.linalg.inv(keyframe.surface_from_frame)
        )
        kept, moved, transform = other.segment, keyframe.segment, theirs_from_ours
        if (not keyframe.girth, moved) < (
            not other.girth,
            kept,
        ):  # a circled pier keeps its coordinates, or else the older
            kept, moved, transform = moved, kept, np.linalg.inv(transform)
        if not all(
            plausible(transform @ member.surface_from_frame, member.size) for member in self._map.segments[moved]
        ):
            return False
        self._map.join(kept, moved, transform)
        self._map.link(found.link)
        return True

    def _adjust(self, keyframe: Keyframe, *, whole: bool) -> None:
        """Whole segments are adjusted at growing intervals, so the cost stays in step with the flight's length."""
        members = self._map.segments[keyframe.segment]
        if whole or len(members) == 1 or len(members) >= 1.5 * self._adjusted_at.get(keyframe.segment, 0):
            self._adjusted_at[keyframe.segment] = len(members)
            self._map.adjust(members, _LEAST_MOVE_PX if len(members) > 1 else 1e-6)
            return
        links = self._map.links_of([keyframe])
        before = max(misfit_px(self._map.keyframes, link) - link.error_px for link in links)
        self._map.adjust(members[-(_WIDE_WINDOW if before > _MISFIT_PX else _WINDOW) :], _LEAST_MOVE_PX)
