"""The records that the map is made of. docs/architecture.md has the glossary."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from crackwatch.arrays import Array, Homography, Mask, Points
from crackwatch.model import cells
from crackwatch.model.geometry import bounds, centre, corners, lengths, local_scale, local_stretch, project, similarity
from crackwatch.model.keyframe import Keyframe, Subject
from crackwatch.model.shapes import Plane, Shape, Strip

LINK_POINTS = 12
_STEEPEST = 3.0  # foreshortening: that of a face turned 70° away
_MOSTLY = 0.6
_SPECK, _SIDE_FACE = 0.02, 0.35  # shares of the frame

Role = Literal["pass", "transit", "wayfinding"]
"""Taken while going along the face; on the way to or from it; or of use only to tie other patches together."""


@dataclass(frozen=True)
class Face:
    """Users know it as a segment."""

    id: int
    subject: Subject = field(default_factory=Subject)
    shape: Shape = field(default_factory=Plane)


@dataclass(frozen=True, eq=False)
class Patch:
    """The part of a keyframe that shows one face."""

    id: int
    keyframe: Keyframe
    face: Face
    surface_from_frame: Homography
    shown: Mask  # the cells of the frame that show the face
    inspected: Mask  # those of them that the networks looked at
    role: Role = "pass"
    strip: Strip | None = None
    given_mm_per_px: float | None = None  # at its focus, where someone has set the face's scale afterwards
    taken_in: Mask | None = None  # cells that are concrete by the engineer's word, whatever the model said

    @classmethod
    def whole(cls, keyframe: Keyframe, face: Face | None = None, pose: Homography | None = None) -> "Patch":
        """A keyframe that shows one face and nothing else, all inspected."""
        everything, pose = cells.all_cells(keyframe.size), np.eye(3) if pose is None else pose
        return cls(keyframe.id, keyframe, face or Face(0), pose, everything, everything)

    @cached_property
    def cell_count(self) -> int:
        return int(np.count_nonzero(self.shown))

    @cached_property
    def focus(self) -> Points:
        """Its middle in the frame."""
        size = self.keyframe.size
        if self.cell_count > _MOSTLY * self.shown.size:
            return centre(size)
        points = cells.cell_centres(size)[self.shown]
        return np.asarray(points[lengths(points - points.mean(axis=0)).argmin()])

    @cached_property
    def middle(self) -> Points:
        """Its middle on the surface."""
        return project(self.surface_from_frame, self.focus)

    @cached_property
    def units_per_px(self) -> float:
        return float(local_scale(self.surface_from_frame, self.focus))

    @cached_property
    def pixel(self) -> float:
        """The long side of a camera pixel on the surface."""
        return float(local_stretch(self.surface_from_frame, self.focus)[0])

    @property
    def foreshortening(self) -> float:
        return (self.pixel / self.units_per_px) ** 2

    def _square_enough(self, points: Points) -> Array:
        longest, shortest = local_stretch(self.surface_from_frame, points)
        return np.asarray((longest < _STEEPEST * shortest) & (longest < _STEEPEST**2 * self.pixel))

    @cached_property
    def _square_cells(self) -> Mask:
        if np.linalg.det(self.surface_from_frame) <= 0:  # it lies beyond the horizon
            return np.zeros_like(self.shown)
        if self._square_enough(cells.hull(self.shown, self.keyframe.size)).all():
            return self.shown
        return np.asarray(self.shown & self._square_enough(cells.cell_centres(self.keyframe.size)))

    @cached_property
    def measurable(self) -> Mask:
        """The cells that the networks may look at: they show the face squarely enough, whatever it is made of."""
        return np.zeros_like(self.shown) if self.role == "wayfinding" else self._square_cells

    @cached_property
    def structure(self) -> Mask:
        """The cells of the whole frame that are taken for concrete, render or masonry."""
        structure = self.keyframe.judgement.structure
        own = np.count_nonzero(structure & self.shown)
        # A small plane that is mostly ground or trees is all ground or trees. Likewise a speck in a landscape.
        slight = self.cell_count < _SIDE_FACE * self.shown.size or own < _SPECK * self.shown.size
        if slight and own < self.cell_count / 2:
            structure = structure & ~self.shown
        return structure if self.taken_in is None else structure | self.taken_in

    @cached_property
    def usable(self) -> Mask:
        """The measurable cells that show structure. Findings count in these, and the mosaic is drawn from them."""
        return np.asarray(self.measurable & self.structure)

    @cached_property
    def left_out(self) -> Mask:
        """The measurable cells that show something else."""
        return np.asarray(self.measurable & ~self.structure)

    @cached_property
    def readable(self) -> Mask:
        """The usable cells in which a crack would show."""
        return np.asarray(self.usable & self.keyframe.judgement.legible)

    @cached_property
    def covered(self) -> Mask:
        """The cells that count as inspected."""
        return np.asarray(self.inspected & self.readable)

    @cached_property
    def unreadable(self) -> Mask:
        """The face's structure where no crack would show. It is a gap, unless another patch shows it better."""
        # A keyframe that only helps to find the way counts if it is wholly illegible: it was placed to mark the gap.
        meant = self.measurable if self.keyframe.condition == "legible" else self._square_cells
        return np.asarray(meant & self.structure & ~self.keyframe.judgement.legible)

    @cached_property
    def burnt_out(self) -> Mask:
        """Glare anywhere in the frame. It has no grain to move with a face, so it may be concrete or sky."""
        return self._in_sight(self.keyframe.judgement.cells("glare"))

    @cached_property
    def foreign(self) -> Mask:
        """Steel and surroundings anywhere in the frame: on the face, before it, or seen past it."""
        return self._in_sight(~self.structure & ~self.keyframe.judgement.cells("glare"))

    def _in_sight(self, marked: Mask) -> Mask:
        """Those that are not near the horizon of the face's plane."""
        if marked.any():
            marked[marked] = self._square_enough(cells.cell_centres(self.keyframe.size)[marked])
        return marked

    def with_all_taken_in(self) -> "Patch":
        """For showing what was left out."""
        return replace(self, taken_in=np.ones_like(self.shown))

    @cached_property
    def usable_outline(self) -> Points:
        """Like `outline`, but it ends where the structure does."""
        if not self.left_out.any() or not self.usable.any():
            return self.outline
        return project(self.surface_from_frame, cells.hull(self.usable, self.keyframe.size))

    @cached_property
    def outline(self) -> Points:
        """On the surface, and convex. It leaves out what runs off towards the horizon."""
        if not self._square_cells.any():
            return np.add(self.middle, corners((cells.CELL_PX, cells.CELL_PX)))
        return project(self.surface_from_frame, cells.hull(self._square_cells, self.keyframe.size))

    @cached_property
    def box(self) -> Array:
        return bounds(self.outline)

    @cached_property
    def camera_axes(self) -> Array:
        """Columns: the surface's x, y and origin as the camera sees them, in the surface's units."""
        axes = np.linalg.inv(self.surface_from_frame @ self.keyframe.frame_from_rays)
        return np.asarray(axes / np.linalg.norm(axes[:, :2], axis=0).mean())

    def on_surface(self, marked: Mask) -> list[Points]:
        """The outlines of the marked cells, and of their holes."""
        rings = cells.rings(marked, self.keyframe.size) if marked.any() else []
        return [project(self.surface_from_frame, ring) for ring in rings]

    def in_frame(self, points: Points) -> Points:
        """Where the frame shows points of the surface."""
        return project(
            np.linalg.inv(self.surface_from_frame), self.middle + self.face.shape.shortest(points - self.middle)
        )

    def from_frame_of(self, other: "Patch") -> Homography:
        return np.asarray(np.linalg.inv(self.surface_from_frame) @ self.same_turn(other) @ other.surface_from_frame)

    def same_turn(self, other: "Patch") -> Homography:
        """The shift that brings another patch to this one's turn of a pier."""
        apart = self.middle - other.middle
        return similarity(shift=apart - self.face.shape.shortest(apart))


@dataclass(frozen=True, eq=False)
class Link:
    """The same LINK_POINTS places as two patches of one face see them."""

    older: int
    newer: int
    older_points: Points
    newer_points: Points
    error_px: float
    log_gain: float  # how much brighter the newer one is


@dataclass(frozen=True, eq=False)
class Edge:
    """Where the faces of two patches of one keyframe meet."""

    one: int
    other: int
    ends: Points  # two, in the frame
