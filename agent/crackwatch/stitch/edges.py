"""What passes from one face to another: the unfolding round their edge, the level, and the scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackwatch.arrays import Array, Homography, Points
from crackwatch.model.cells import grown, marked
from crackwatch.model.geometry import (
    facing,
    lengths,
    local_scale,
    local_stretch,
    project,
    similarity,
    similarity_between,
)
from crackwatch.model.keyframe import LevelSource, ScaleSource
from crackwatch.model.patch import Edge, Patch
from crackwatch.stitch.anchoring import close_pass
from crackwatch.stitch.surface_map import SurfaceMap

_SCALE_TRUST: tuple[ScaleSource, ...] = ("setting", "marker", "distance", "assumed")
_SAMPLED = 25
_BESIDE_CELLS = 2
_LEAST_BASELINE = 0.03  # of the distance


@dataclass(frozen=True)
class Scale:
    mm_per_px: float  # of the face's units
    source: ScaleSource


class Fold:
    """The edge between two faces, from all its sightings."""

    def __init__(self, surface: SurfaceMap, sightings: Sequence[Edge]) -> None:
        pairs = [(surface.patches[edge.one], surface.patches[edge.other], edge.ends) for edge in sightings]
        self._ends = np.array([[project(patch.surface_from_frame, ends) for patch in pair] for *pair, ends in pairs])
        # A grazing view of either face puts the edge in the wrong place on it.
        self._doubt = np.array([max(patch.foreshortening for patch in pair) for *pair, _ in pairs])
        self._on_edge = [other.surface_from_frame @ np.linalg.inv(one.surface_from_frame) for one, other, _ in pairs]

    def other_from_one(self, near: Points) -> Homography:
        """Lays the first face flat beside the other.

        Maps drift and keep some perspective, so it is exact only where the edge is nearest to a point of the first.
        """
        sighting, along = self._beside(near)
        (start, end), flat = self._ends[sighting, 0], similarity_between(*self._ends[sighting])
        foot = start + np.clip(along.real, 0, 1) * (end - start)
        return np.asarray(
            similarity(shift=project(facing(self._on_edge[sighting], foot), foot) - project(flat, foot)) @ flat
        )

    def distance_from(self, point: Points) -> float:
        """Of a point of the first face."""
        sighting, along = self._beside(point)
        start, end = self._ends[sighting, 0]
        return float(abs(along.imag) * lengths(end - start))

    def _beside(self, point: Points) -> tuple[int, complex]:
        """The best sighting near a point, and the point's place along and across it, in its own lengths."""
        own = self._ends[:, 0]
        distance = lengths(own.mean(axis=1) - point) / lengths(own[:, 1] - own[:, 0])
        start, end = own[sighting := int(((1 + distance) * self._doubt).argmin())] @ (1, 1j)
        return sighting, complex((point @ (1, 1j) - start) / (end - start))

    @property
    def turn(self) -> complex:
        """What multiplies a vector of the first face to give it in the other."""
        along = (self._ends[:, :, 1] - self._ends[:, :, 0]) @ (1, 1j)
        turns = (along[:, 1] / along[:, 0])[self._doubt <= np.median(self._doubt)]
        return complex(turns[np.abs(turns[:, None] - turns).sum(axis=1).argmin()])


def folds(surface: SurfaceMap, face: int) -> dict[int, Fold]:
    return {other: Fold(surface, sightings) for other, sightings in surface.neighbours(face).items()}


def _own_level(surface: SurfaceMap, face: int) -> LevelSource | None:
    keyframes = (patch.keyframe for patch in surface.members(face))
    return next((keyframe.level_from for keyframe in keyframes if keyframe.level_rad is not None), None)


def _lender_of_level(surface: SurfaceMap, face: int) -> int | None:
    """The neighbour that knows its level, for a face that does not."""
    others = () if _own_level(surface, face) else sorted(surface.neighbours(face))
    return next((other for other in others if _own_level(surface, other)), None)


def level_source(surface: SurfaceMap, face: int) -> LevelSource:
    lender = _lender_of_level(surface, face)
    return _own_level(surface, face if lender is None else lender) or "camera"


def borrowed_heading(surface: SurfaceMap, face: int) -> float | None:
    """The direction on this face that is horizontal on its neighbour, once the two are unfolded."""
    lender = _lender_of_level(surface, face)
    return None if lender is None else -float(np.angle(folds(surface, face)[lender].turn))


def _camera_place(patch: Patch) -> Array:
    x, y, origin = patch.camera_axes.T
    return np.asarray(-np.linalg.solve(np.column_stack([x, y, np.cross(x, y)]), origin))


def _other_units_per_unit(pairs: Sequence[tuple[Patch, Patch]], fold: Fold | None) -> float | None:
    """From what has one length on both faces: their edge, or else the camera's way."""
    if fold:
        return abs(fold.turn)
    places = np.array([list(map(_camera_place, pair)) for pair in pairs[:: len(pairs) // _SAMPLED + 1]])
    own, other = np.linalg.norm(np.diff(places, axis=0), axis=2).sum(axis=0)
    return float(other / own) if own > _LEAST_BASELINE * np.abs(places[0, 0, 2]) else None


def _relative_units(surface: SurfaceMap, first: int) -> dict[int, float]:
    """For each face that is tied to `first`, how many of its units make one of the first's."""
    units, reached = {first: 1.0}, [first]
    for face in reached:
        edges = folds(surface, face)
        for other, pairs in sorted(surface.seen_with(face).items(), key=lambda each: each[0] not in edges):
            if other not in units and (ratio := _other_units_per_unit(pairs, edges.get(other))):
                units[other] = units[face] * ratio
                reached.append(other)
    return units


def _readings(members: Sequence[Patch], source: ScaleSource) -> list[float]:
    """Millimetres to a unit of the face, from each patch that shows the point where its keyframe has a reading."""
    close = {patch.id for patch in close_pass(members)}
    # A stand-off from the settings holds for the close pass. A rangefinder is right at any distance.
    chosen = [
        (patch, reading)
        for patch in members
        if (reading := patch.keyframe.scale)
        and reading.source == source
        and (
            source in {"setting", "marker"}
            or (source == "distance" and patch.keyframe.telemetry.distance_m)
            or patch.id in close
        )
    ]
    values = []
    for patch, reading in chosen[:: len(chosen) // _SAMPLED + 1]:
        point, pose = np.array([[reading.x, reading.y]]), patch.surface_from_frame
        if marked(grown(patch.shown, _BESIDE_CELLS), patch.keyframe.size, point)[0]:
            # A distance gives a pixel's size across the line of sight, where nothing foreshortens it.
            units = local_stretch(pose, point)[1] if source == "distance" else local_scale(pose, point)
            values.append(reading.mm_per_px / float(units[0]))
    return values


def scales(surface: SurfaceMap, faces: Sequence[int] | None = None) -> dict[int, Scale | None]:
    """Of these faces and all that are tied to them, from the most trusted kind of reading that any of them has."""
    found: dict[int, Scale | None] = {}
    for first in sorted(surface.faces if faces is None else faces):
        if first in found:
            continue
        units = _relative_units(surface, first)
        given = {face: own for face in units if (own := _given(surface.members(face)))}
        pooled = next((Scale(own * units[face], "setting") for face, own in given.items()), None) or _pooled(
            surface, units
        )
        for face in units:
            found[face] = pooled and Scale(
                float(f"{given.get(face, pooled.mm_per_px / units[face]):.5g}"), pooled.source
            )
    return found


def _given(members: Sequence[Patch]) -> float | None:
    return next((patch.given_mm_per_px / patch.units_per_px for patch in members if patch.given_mm_per_px), None)


def _pooled(surface: SurfaceMap, units: dict[int, float]) -> Scale | None:
    """That of the face whose units are 1."""
    for source in _SCALE_TRUST:
        if values := [value * units[face] for face in units for value in _readings(surface.members(face), source)]:
            # Markers and distances repeat and scatter. A setting is exact, and the first one holds.
            return Scale(values[0] if source == "setting" else float(np.median(values)), source)
    return None
