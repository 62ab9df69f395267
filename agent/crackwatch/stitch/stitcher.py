"""Places the patches of each new keyframe: follows on from the last, closes loops, and joins faces that are one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from crackwatch.arrays import Homography
from crackwatch.model.cells import marked
from crackwatch.model.geometry import grid, project
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Edge, Face, Patch, Role
from crackwatch.stitch.adjuster import Adjuster
from crackwatch.stitch.anchoring import beyond_frame, is_within_sight, square_on, way_of
from crackwatch.stitch.features import Features
from crackwatch.stitch.joining import Joiner, reckoned
from crackwatch.stitch.pans import Pans
from crackwatch.stitch.partition import Partition
from crackwatch.stitch.registration import Described, Registration, from_tracking, register
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.stitch.view import View

_TRACKED_REACH, _LOOP_REACH = 0.05, 0.15  # shares of the frame's long side
_LEAST_OVERLAP = 0.08
_RECENT = 4  # keyframes that are neighbours along the path, not a loop
_CACHED_KEYFRAMES = 256
_BLIND_FRAMES = 300
_MOSTLY = 0.5  # of the frame
_BLANK = 1.0  # grey levels: even smeared concrete varies by more
_BLIND_PACE_PATCHES = 12  # blind keyframes come at uneven intervals
_PASS = 0.15  # of the frame's long side


def _is_blind(patch: Patch) -> bool:
    """Whether its place is only reckoned, so that tracking from it means nothing."""
    condition = patch.keyframe.condition
    return condition == "dark" or (condition != "legible" and patch.role == "wayfinding")


class Stitcher:
    def __init__(self, surface: SurfaceMap, stored_features: Callable[[int], Features], *, live: bool) -> None:
        self._map, self._adjuster = surface, Adjuster(surface, live=live)
        self._features = lru_cache(_CACHED_KEYFRAMES)(stored_features)
        self._pans = Pans(surface, lambda keyframe_id: self._features(keyframe_id).thumbnail)
        self._runs: dict[
            int, tuple[float, list[int]]
        ] = {}  # by a face's newest patch: its travel, and who waits for it
        self._joiner = Joiner(surface, self._described)

    def place(
        self, keyframe: Keyframe, view: View, partition: Partition, features: Features, previous: Keyframe | None
    ) -> None:
        """Adds a patch for each region. One that fits nowhere begins a face."""
        self._adjuster.collect()
        earlier = self._map.patches_of(previous.id) if previous and previous.subject == keyframe.subject else []
        drafts = [Described(patch, features.within(patch)) for patch in self._drafts(keyframe, view, partition)]
        if view.strip and view.keyframe_from_frame is not None:
            # A pier shows that it is round only once the camera moves.
            earlier = [patch if patch.strip else self._map.put(replace(patch, strip=view.strip)) for patch in earlier]
        followed = self._followed(earlier, drafts, view.keyframe_from_frame)
        lost = not followed or _is_blind(earlier[0])
        # A sky passes for blurred too. But then the camera has turned away, and passes no concrete.
        shows_concrete = keyframe.judgement.structure.mean() > _MOSTLY and features.thumbnail.std() > _BLANK
        smeared = keyframe.condition != "legible" and shows_concrete
        blind = keyframe.condition == "dark" or (smeared and lost)
        if blind and earlier and self._placed_blind(earlier[0], drafts[0], followed):
            return
        for draft in drafts:
            self._add(draft.patch, followed.get(draft.patch.id))
        for (one, other), ends in partition.edges.items():
            self._map.add_edge(Edge(drafts[one].patch.id, drafts[other].patch.id, ends))
        for patch in earlier if view.replaces_previous else ():
            self._map.retire(patch)
        turned = self._pans.follow(self._now(drafts[0]).patch, followed.get(drafts[0].patch.id))
        reshaped = [turned | self._recognise(draft) for draft in drafts]
        for draft, changed in zip(drafts, reshaped, strict=True):
            changed |= self._joiner.join_round_edges(self._now(draft))
            self._adjuster.follow(self._now(draft).patch, draft.patch.surface_from_frame, reshaped=changed)

    def _placed_blind(self, older: Patch, new: Described, followed: dict[int, Registration]) -> bool:
        """Where nothing can be tracked, the camera is taken to keep its pace a while, so what it passed is a gap."""
        members, keyframe = self._map.members(older.face.id), new.patch.keyframe
        lit = [patch.keyframe.frame for patch in members if patch.keyframe.condition == "legible"]
        if keyframe.photo or keyframe.source != older.keyframe.source:  # nothing says where the camera went
            return False
        # Features match in dim light, but in a smear only by chance.
        matched = keyframe.condition == "dark" and any(each.matches for each in followed.values())
        if matched or not lit or keyframe.frame - lit[-1] > _BLIND_FRAMES:
            return False
        last, motion = reckoned(members, keyframe, _BLIND_PACE_PATCHES) or (older, np.eye(3))
        if not (found := from_tracking(self._described(last), new, motion)):
            return False
        self._map.put(
            replace(new.patch, face=last.face, surface_from_frame=last.surface_from_frame @ motion, role="wayfinding")
        )
        self._map.link(found.link)
        return True

    def _recognise(self, draft: Described) -> bool:
        """Ties a patch to ground that was seen before. Returns whether that joined, closed or split its face."""
        joined = self._joiner.join_faces(self._now(draft)) | self._joiner.close_round(self._now(draft))
        return joined | (not self._close_loops(self._now(draft)))

    def finish(self, *, hurried: bool) -> None:
        self._adjuster.finish(hurried=hurried)

    def _drafts(self, keyframe: Keyframe, view: View, partition: Partition) -> Iterator[Patch]:
        role: Role = "pass" if keyframe.photo else "transit"
        for index, region in enumerate(partition.regions):
            pose, nothing = square_on(keyframe, region.normal), np.zeros_like(region.cells)
            yield Patch(self._map.next_patch + index, keyframe, Face(-1), pose, region.cells, nothing, role, view.strip)

    def _described(self, patch: Patch) -> Described:
        return Described(patch, self._features(patch.keyframe.id).within(patch))

    def _now(self, draft: Described) -> Described:
        return replace(draft, patch=self._map.patches[draft.patch.id])

    def _followed(
        self, earlier: list[Patch], drafts: list[Described], tracked: Homography | None
    ) -> dict[int, Registration]:
        """By new patch: its tie to the earlier one that it continues. Each earlier one is continued once at most."""
        olds = [self._described(patch) for patch in earlier]
        if tracked is not None and len(olds) == len(drafts) == 1:
            found = [register(olds[0], drafts[0], tracked, _TRACKED_REACH, verify=False)]
        else:
            found = []
        if not any(found):  # the tracker follows one face, and says little of the others
            found = [register(old, new) for old in olds for new in drafts]
        if not any(found) and olds and tracked is not None and not _is_blind(earlier[0]):
            found = [from_tracking(olds[0], drafts[0], tracked)]
        chosen: dict[int, Registration] = {}
        for each in sorted(filter(None, found), key=lambda each: -each.matches):
            if all(each.link.older != other.link.older for other in chosen.values()):
                chosen.setdefault(each.link.newer, each)
        return chosen

    def _add(self, patch: Patch, followed: Registration | None) -> None:
        if not followed or self._has_swept_off(patch, followed):
            self._map.put(replace(patch, face=Face(self._map.next_face, patch.keyframe.subject)))
            return
        older, motion = self._map.patches[followed.link.older], followed.older_from_newer
        if (older.surface_from_frame @ motion)[2] @ [
            *patch.focus,
            1,
        ] <= 0:  # so the face cannot lie as it was thought to
            self._map.move(
                older.face.id, older.face, patch.surface_from_frame @ np.linalg.inv(older.surface_from_frame @ motion)
            )
            older = self._map.patches[older.id]
        patch = self._map.put(replace(patch, face=older.face, surface_from_frame=older.surface_from_frame @ motion))
        self._note_travel(older, patch, motion)
        self._map.link(followed.link)
        self._joiner.follow(followed.link)

    def _note_travel(self, older: Patch, patch: Patch, motion: Homography) -> None:
        """Patches are a pass once the camera has gone along the face for a stretch. A glance aside is none."""
        travel, run = self._runs.pop(older.id, (0.0, [older.id]))
        if (way := way_of(motion, patch.keyframe.size)) == "along":
            travel += beyond_frame(motion, patch.keyframe.size)
        if way in {"along", "still"}:
            for each in filter(None, map(self._map.patches.get, [*run, patch.id])) if travel > _PASS else ():
                if each.role == "transit":
                    self._map.put(replace(each, role="pass"))
            self._runs[patch.id] = travel, [patch.id] if travel > _PASS else [*run, patch.id]

    def _has_swept_off(self, patch: Patch, followed: Registration) -> bool:
        """A pan may go on past the horizon of the face where it began."""
        pose = self._map.patches[followed.link.older].surface_from_frame @ followed.older_from_newer
        return not is_within_sight(pose, patch) and (self._pans.under_way or bool(self._pans.is_pan(patch, followed)))

    def _close_loops(self, new: Described) -> bool:
        """Returns False if the ground that the map expects here turns out to be a look-alike."""
        patch, photo = new.patch, new.patch.keyframe.photo is not None
        linked = {link.older for link in self._map.links_of([patch])}
        places = grid(new.size, 12, 8)
        places = places[marked(patch.shown, new.size, places)]
        candidates = []
        for other in self._map.overlapping(patch):
            if other.id in linked or not (photo or other.keyframe.id < patch.keyframe.id - _RECENT):
                continue
            if patch.strip and patch.strip.offsets(project(patch.from_frame_of(other), other.focus)) > 1.5:
                continue
            seen = marked(other.shown, other.keyframe.size, project(other.from_frame_of(patch), places))
            if (overlap := seen.sum() / max(len(places), 1)) >= _LEAST_OVERLAP:
                # Those that inspected the surface come first: cracks are counted once only if they line up with them.
                alike = min(other.pixel / patch.pixel, patch.pixel / other.pixel)
                candidates.append((overlap * alike**2 + other.inspected.any(), other))
        wanted = 3 if photo else 1
        for _, other in sorted(candidates, key=lambda candidate: -candidate[0])[: wanted + 1]:
            if wanted and (
                found := register(old := self._described(other), new, other.from_frame_of(patch), _LOOP_REACH)
            ):
                if self._joiner.is_look_alike(old, new, found):
                    self._joiner.separate(other, patch)
                    return False
                self._map.link(found.link)
                wanted -= 1
        return True
