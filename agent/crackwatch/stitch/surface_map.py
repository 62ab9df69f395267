"""The patches of a survey, grouped by face, with the links and edges between them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from crackwatch.arrays import Array, Homography
from crackwatch.model.geometry import facing
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Edge, Face, Link, Patch
from crackwatch.model.shapes import touching

_WELL_APART = 0.15  # of the frame's short side


@dataclass
class MapChanges:
    moved: set[int] = field(default_factory=set)  # patches that were added, or have another place or role
    marked: set[int] = field(default_factory=set)  # patches that have other inspected cells
    removed: list[Patch] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    false_links: list[Link] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)


class SurfaceMap:
    """The one thing that changes. Its records are frozen, so a list of them is a snapshot."""

    def __init__(self, patches: Iterable[Patch] = (), links: Iterable[Link] = (), edges: Iterable[Edge] = ()) -> None:
        self.patches: dict[int, Patch] = {}
        self.keyframes: dict[int, Keyframe] = {}
        self.faces: dict[int, Face] = {}
        self.next_face = self.next_keyframe = 0  # numbers are not given out twice
        self._of_face: defaultdict[int, set[int]] = defaultdict(set)
        self._of_keyframe: defaultdict[int, list[int]] = defaultdict(list)
        self._shared: set[int] = set()  # the keyframes that show several faces
        self._links: defaultdict[int, list[Link]] = defaultdict(list)
        self._edges: defaultdict[int, list[Edge]] = defaultdict(list)
        self._boxes = np.empty((0, 4))  # row = patch id
        self._changes = MapChanges()
        for patch in patches:
            self.put(patch)
        for link in links:
            self.link(link)
        for edge in edges:
            self.add_edge(edge)
        self._changes = MapChanges()

    @property
    def next_patch(self) -> int:
        return len(self._boxes)

    def take_changes(self) -> MapChanges:
        changes, self._changes = self._changes, MapChanges()
        return changes

    def members(self, face: int) -> list[Patch]:
        """The oldest first."""
        return [self.patches[patch_id] for patch_id in sorted(self._of_face.get(face, ()))]

    def patches_of(self, keyframe_id: int) -> list[Patch]:
        """The largest first."""
        return sorted(
            map(self.patches.__getitem__, self._of_keyframe.get(keyframe_id, ())), key=lambda patch: -patch.cell_count
        )

    def patch_at(self, keyframe_id: int, face: int) -> Patch | None:
        return next((patch for patch in self.patches_of(keyframe_id) if patch.face.id == face), None)

    def links_of(self, patches: Iterable[Patch]) -> list[Link]:
        return list(dict.fromkeys(link for patch in patches for link in self._links[patch.id]))

    def near(self, face: int, box: Array, margin: float = 0) -> list[Patch]:
        hits = np.flatnonzero(touching(self.faces[face].shape, self._boxes, box, margin)).tolist()
        return [self.patches[patch_id] for patch_id in hits if patch_id in self._of_face[face]]

    def overlapping(self, patch: Patch) -> list[Patch]:
        return [other for other in self.near(patch.face.id, patch.box) if other.id != patch.id]

    def edges_of(self, patch_id: int) -> list[Edge]:
        """Each with that patch as `one`."""
        return [edge for edge in self._edges.get(patch_id, ()) if edge.other in self.patches]

    def neighbours(self, face: int) -> dict[int, list[Edge]]:
        """The faces that share an edge with it, each with the sightings of that edge."""
        found = defaultdict(list)
        for patch_id in sorted(self._of_face[face] & self._edges.keys()):
            for edge in self.edges_of(patch_id):
                if (other := self.patches[edge.other].face.id) != face:
                    found[other].append(edge)
        return dict(found)

    def seen_with(self, face: int) -> dict[int, list[tuple[Patch, Patch]]]:
        """The faces that share keyframes with it, each with the two patches of those keyframes."""
        found = defaultdict(list)
        for patch in self.members(face) if self._shared else ():
            for other in self.patches_of(patch.keyframe.id) if patch.keyframe.id in self._shared else ():
                if other.face.id != face:
                    found[other.face.id].append((patch, other))
        return dict(found)

    def concrete_faces(self) -> list[int]:
        """The segments that users get: all faces but those that are wholly left out, unless there is no other."""
        return [face for face in sorted(self.faces) if not self.is_left_out(face)] or sorted(self.faces)

    def is_left_out(self, face: int) -> bool:
        """Whether it is trees, ground or a steel girder. It stays in the map, so that it can be taken back in."""
        members = [self.patches[patch_id] for patch_id in self._of_face[face]]
        return not any(patch.usable.any() for patch in members) and any(patch.left_out.any() for patch in members)

    def bodies(self) -> dict[int, int]:
        """For each face, the lowest of the faces that keyframes tie it to."""
        body: dict[int, int] = {}
        for first in sorted(self.faces):
            reached = [first]
            while reached:
                if (face := reached.pop()) not in body:
                    body[face] = first
                    reached += self.seen_with(face)
        return body

    def may_count_twice(self, cracked_faces: Iterable[int]) -> bool:
        """Whether parts of one element that nothing ties together both hold cracks."""
        if len(faces := set(cracked_faces) & self.faces.keys()) < 2:
            return False
        bodies = self.bodies()
        subjects = Counter(self.faces[body].subject for body in {bodies[face] for face in faces})
        return max(subjects.values()) > 1

    def is_rectified(self, face: int) -> bool:
        """It takes a known focal length, and views from places well apart, to tell how the surface lies."""
        known = [patch for patch in self.members(face) if patch.keyframe.focal_px]
        return len(known) > 1 and bool(
            np.ptp([patch.middle for patch in known], axis=0).max() > _WELL_APART * min(known[0].keyframe.size)
        )

    def put(self, patch: Patch) -> Patch:
        """Adds a patch, or replaces the one with its id."""
        patch = replace(patch, surface_from_frame=facing(patch.surface_from_frame, patch.focus))
        keyframe, face = patch.keyframe, patch.face
        if before := self.patches.get(patch.id):
            self._of_face[before.face.id].discard(patch.id)
            if before.face.id != face.id and not self._of_face[before.face.id]:
                del self.faces[before.face.id]
        else:
            self._boxes = np.vstack([self._boxes, np.full((max(patch.id + 1 - len(self._boxes), 0), 4), np.nan)])
            if self._of_keyframe[keyframe.id]:
                self._shared.add(keyframe.id)
            self._of_keyframe[keyframe.id].append(patch.id)
        self.patches[patch.id], self.keyframes[keyframe.id], self.faces[face.id] = patch, keyframe, face
        self.next_face, self.next_keyframe = max(self.next_face, face.id + 1), max(self.next_keyframe, keyframe.id + 1)
        self._of_face[face.id].add(patch.id)
        self._boxes[patch.id] = patch.box
        self._changes.moved.add(patch.id)
        return patch

    def mark_inspected(self, patch: Patch, cells: Array) -> None:
        self.patches[patch.id] = replace(self.patches[patch.id], inspected=cells)
        self._changes.marked.add(patch.id)

    def retire(self, patch: Patch) -> None:
        """From now on it only helps to find the way."""
        self.put(replace(self.patches[patch.id], role="wayfinding", inspected=np.zeros_like(patch.inspected)))

    def link(self, link: Link) -> None:
        self._links[link.older].append(link)
        self._links[link.newer].append(link)
        self._changes.links.append(link)

    def unlink(self, link: Link) -> None:
        self._links[link.older].remove(link)
        self._links[link.newer].remove(link)
        if link in self._changes.links:
            self._changes.links.remove(link)
        self._changes.false_links.append(link)

    def add_edge(self, edge: Edge) -> None:
        self._edges[edge.one].append(edge)
        self._edges[edge.other].append(Edge(edge.other, edge.one, edge.ends))
        self._changes.edges.append(edge)

    def move(self, face: int, onto: Face, transform: Homography) -> None:
        """Carries all of a face's patches into another face, or into another form of the same one."""
        for patch in self.members(face):
            self.put(replace(patch, face=onto, surface_from_frame=transform @ patch.surface_from_frame))

    def remove(self, face: int) -> None:
        """A keyframe goes with its last patch."""
        for patch in self.members(face):
            del self.patches[patch.id]
            self._of_keyframe[patch.keyframe.id].remove(patch.id)
            if not self._of_keyframe[patch.keyframe.id]:
                del self.keyframes[patch.keyframe.id]
            self._links.pop(patch.id, None)
            self._boxes[patch.id] = np.nan
            self._changes.removed.append(patch)
        del self.faces[face], self._of_face[face]
