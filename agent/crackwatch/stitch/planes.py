"""Sorts the matches between two views by the plane that they lie on, and tells near planes from distant ones.

All planes share one camera motion, so each homography is `rotation + outer(shift, plane)` on rays. The dot product
of `plane` and a ray is the inverse distance along it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography, Points
from crackwatch.model.geometry import Size, centre, facing, lengths, project, similarity

_MOST_PLANES = 4
_LIKELY_FOCALS = (0.6, 0.8, 1.05)  # of the long side, where the true one is unknown
_DISTANT = 0.25  # of the nearest plane's inverse distance
_LEAST_FOLD_DEG, _LEAST_STEP = 28, 0.12  # less is relief within one face; the step is a share of the distance
_BARRELS = (-0.3, -0.2, -0.12, -0.06, 0.06)  # how much the lens stretches the frame's corner
_EXPLAINED_BY_LENS = 0.93


@dataclass(frozen=True)
class Matches:
    here: Points
    there: Points

    def errors(self, there_from_here: Homography) -> Array:
        return lengths(project(there_from_here, self.here) - self.there)

    def only(self, chosen: Array) -> "Matches":
        return Matches(self.here[chosen], self.there[chosen])


@dataclass(frozen=True)
class Layer:
    """What moves as one: a face, or the background. An uneven face takes more than one homography."""

    motions: list[Homography]  # the other view from this one, the best supported first
    distant: bool = False
    normal: Array | None = None  # as the camera sees it; known where other layers tell how the camera moved


def _fitted(matches: Matches, tolerance_px: float | None = None) -> Homography | None:
    method = (cv2.USAC_FAST, tolerance_px) if tolerance_px else (0, 0.0)
    motion = (
        cv2.findHomography(matches.here, matches.there, *method, maxIters=600)[0] if len(matches.here) > 4 else None
    )
    return None if motion is None else facing(motion, matches.here.mean(axis=0))


def _planar_groups(matches: Matches, tolerance_px: float, least: int) -> list[tuple[Homography, Matches]]:
    motions, rest = list[Homography](), matches
    while len(motions) < _MOST_PLANES and len(rest.here) >= least:
        if (motion := _fitted(rest, tolerance_px)) is None or (
            (errors := rest.errors(motion)) < tolerance_px
        ).sum() < least:
            break
        motions.append(motion)
        rest = rest.only(errors > 2 * tolerance_px)
    groups = []
    # The first plane also took what lies just round its edge, so the matches are shared out again.
    for _ in range(2 if len(motions) > 1 else len(motions)):
        errors = np.array([np.full(len(matches.here), tolerance_px), *map(matches.errors, motions)])
        members = (matches.only(errors.argmin(axis=0) == index + 1) for index in range(len(motions)))
        groups = [(motion, own) for own in members if len(own.here) >= least and (motion := _fitted(own)) is not None]
        motions = [motion for motion, _ in groups]
    return sorted(groups, key=lambda group: -len(group[1].here))


def _one_plane_through_a_wide_lens(groups: Sequence[Matches], size: Size, tolerance_px: float) -> bool:
    matches = Matches(*(np.vstack(points)[::3] for points in zip(*(vars(own).values() for own in groups), strict=True)))

    def straightened(points: Points, barrel: float) -> Points:
        offsets = points - centre(size)
        return np.asarray(offsets / (1 + barrel * (2 * lengths(offsets) / np.hypot(*size)) ** 2)[:, None])

    for barrel in _BARRELS:
        straight = Matches(straightened(matches.here, barrel), straightened(matches.there, barrel))
        motion = _fitted(straight)
        if motion is not None and (straight.errors(motion) < 2 * tolerance_px).mean() > _EXPLAINED_BY_LENS:
            return True
    return False


def _rays(points: Points, frame_from_rays: Homography) -> Array:
    return np.column_stack([project(np.linalg.inv(frame_from_rays), points), np.ones(len(points))])


def _readings(
    groups: Sequence[tuple[Homography, Matches]], lens: Homography
) -> Iterator[tuple[float, list[Array], Homography]]:
    """For each camera motion that one of the homographies allows: how badly it fits them all, and their planes."""
    rays = [(_rays(own.here[::4], lens), _rays(own.there[::4], lens)) for _, own in groups]
    for motion, _ in groups:
        _, rotations, shifts, normals = cv2.decomposeHomographyMat(motion, lens)
        for rotation, shift, normal in zip(rotations, shifts, normals, strict=True):
            if normal[2, 0] <= 0 or not np.isfinite(rotation).all():
                continue  # each comes twice, mirrored
            misfit, planes = 0.0, []
            for here, there in rays:
                unexplained = -np.cross(there, here @ rotation.T)[:, :2].ravel()
                slopes = (np.cross(there, shift.ravel())[:, :2, None] * here[:, None]).reshape(-1, 3)
                planes.append(np.linalg.lstsq(slopes, unexplained, rcond=None)[0])
                misfit += float(np.mean((slopes @ planes[-1] - unexplained) ** 2)) * lens[0, 0] ** 2
            yield misfit, planes, lens


def _same_face(plane: Array, other: Array, rays: Array) -> bool:
    cosine = plane @ other / (np.linalg.norm(plane) * np.linalg.norm(other) + 1e-12)
    step = np.abs(np.median(rays @ other / (rays @ plane + 1e-12)) - 1)
    return bool(step < _LEAST_STEP / 3 or (step < _LEAST_STEP and cosine > np.cos(np.radians(_LEAST_FOLD_DEG))))


def find_layers(matches: Matches, size: Size, focal_px: float | None, tolerance_px: float, least: int) -> list[Layer]:
    """The best supported first. Each has at least `least` matches."""
    groups = _planar_groups(matches, tolerance_px, least)
    as_one = [Layer([motion for motion, _ in groups])] if groups else []
    if len(groups) < 2 or _one_plane_through_a_wide_lens([own for _, own in groups], size, tolerance_px):
        return as_one
    focals = [focal_px] if focal_px else [share * max(size) for share in _LIKELY_FOCALS]
    readings = [each for focal in focals for each in _readings(groups, similarity(focal, shift=centre(size)))]
    if not readings:
        return as_one
    _, planes, lens = min(readings, key=lambda reading: reading[0])
    rays = [_rays(own.here, lens) for _, own in groups]
    nearness = np.array([np.median(own @ plane) for own, plane in zip(rays, planes, strict=True)])
    nearness /= nearness[np.abs(nearness).argmax()]
    layers: dict[int, Layer] = {}
    for index, (motion, _) in enumerate(groups):
        distant = bool(nearness[index] < _DISTANT)
        normal = (
            planes[index] / (np.linalg.norm(planes[index]) + 1e-12) * np.sign(np.median(rays[index] @ planes[index]))
        )
        same = (first for first in layers if not distant and _same_face(planes[first], planes[index], rays[index]))
        layers.setdefault(next(same, index), Layer([], distant, normal)).motions.append(motion)
    return list(layers.values())


def meeting_line(one: Homography, other: Homography, size: Size) -> Array:
    """Where two planes meet, their motions agree. Gives (a, b, c), so that ax + by + c is the distance from there."""
    frame_from_unit = similarity(max(size) / 2, shift=centre(size))
    relative = np.linalg.inv(other @ frame_from_unit) @ one @ frame_from_unit
    relative /= np.linalg.svd(relative, compute_uv=False)[1]
    line = np.linalg.svd(relative - np.eye(3))[2][0] @ np.linalg.inv(frame_from_unit)
    return np.asarray(line / (np.hypot(*line[:2]) + 1e-12))
