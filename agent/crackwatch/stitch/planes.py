"""Sorts the matches between two views by the plane that they lie on, and tells near planes from distant ones.

All planes share one camera motion, so each homography is `rotation + outer(shift, plane)` on rays. The dot product
of `plane` and a ray is the inverse distance along it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography, Points
from crackwatch.model.geometry import Size, centre, facing, lengths, project, similarity, without_barrel

_MOST_PLANES, _SAMPLED = 4, 80
_LIKELY_FOCALS = (0.6, 0.75, 0.9, 1.1)  # of the long side, where the true one is unknown
_DISTANT = 0.25  # of the nearest plane's inverse distance
_SLOWEST_FLANK = 0.6  # of the pace of a round pier's middle
LEAST_FOLD_DEG, _LEAST_STEP = 28, 0.12  # less is relief within one face; the step is a share of the distance
_BARRELS = np.linspace(0, -0.45, 16)
_EXPLAINED_PERCENT, _CLEARLY_BENT, _LEAST_FOR_LENS = 80, 1.6, 600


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


def planar_groups(matches: Matches, tolerance_px: float, least: int) -> list[tuple[Homography, Matches]]:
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


def _misfit_through(matches: Matches, size: Size, barrel: float) -> float:
    """How far all but the worst few matches are from one plane, once that much distortion is taken out."""
    straight = Matches(*(without_barrel(points, size, barrel) for points in (matches.here, matches.there)))
    if (motion := _fitted(straight)) is not None:
        motion = _fitted(straight.only((errors := straight.errors(motion)) <= np.percentile(errors, 85)))
    return np.inf if motion is None else float(np.percentile(straight.errors(motion), _EXPLAINED_PERCENT))


def find_barrel(matches: Matches, size: Size, tolerance_px: float) -> float | None:
    """The lens's distortion, if the matches lie on one plane and fill the frame; 0 if it has none to speak of."""
    if len(matches.here) < _LEAST_FOR_LENS or (np.ptp(matches.here, axis=0) < 0.8 * np.array(size)).any():
        return None
    matches = matches.only(np.arange(0, len(matches.here), 2))
    misfits = np.array([_misfit_through(matches, size, barrel) for barrel in _BARRELS])
    if misfits.min() > tolerance_px:
        return None
    if misfits[0] < _CLEARLY_BENT * misfits.min():
        return 0.0
    around = slice(max(misfits.argmin() - 1, 0), misfits.argmin() + 2)
    bend, slope, _ = np.polyfit(_BARRELS[around], misfits[around] ** 2, 2)
    return float(-slope / (2 * bend))


def parallax_of(motion: Homography, size: Size, focal_px: float | None) -> float:
    """How far the camera moved, as a share of the plane's distance. It is 0 if it only turned."""
    values = [np.linalg.svd(np.linalg.inv(lens) @ motion @ lens, compute_uv=False) for lens in _lenses(size, focal_px)]
    return float(min((largest - smallest) / middle for largest, middle, smallest in values))


def _lenses(size: Size, focal_px: float | None) -> list[Homography]:
    focals = [focal_px] if focal_px else [share * max(size) for share in _LIKELY_FOCALS]
    return [similarity(focal, shift=centre(size)) for focal in focals]


def _rays(points: Points, frame_from_rays: Homography) -> Array:
    return np.column_stack([project(np.linalg.inv(frame_from_rays), points), np.ones(len(points))])


@dataclass(frozen=True)
class _Reading:
    """One camera motion, and what it makes of each group of matches."""

    misfit_px: float
    rays: list[Array]
    planes: list[Array]

    @cached_property
    def distant(self) -> Array:
        nearness = np.array([np.median(rays @ plane) for rays, plane in zip(self.rays, self.planes, strict=True)])
        return np.asarray(nearness / (nearness[np.abs(nearness).argmax()] or 1) < _DISTANT)


def _turn_misfit(here: Array, there: Array) -> float:
    """How badly a camera that only turned explains these rays."""
    here, there = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (here, there))
    left, _, right = np.linalg.svd(there.T @ here)
    return float(np.linalg.norm(here @ (left @ right).T - there, axis=1).mean())


def _readings(groups: Sequence[tuple[Homography, Matches]], lens: Homography) -> Iterator[_Reading]:
    """One for each camera motion that one of the homographies allows."""
    rays = [
        (_rays(own.here[(few := slice(None, None, len(own.here) // _SAMPLED + 1))], lens), _rays(own.there[few], lens))
        for _, own in groups
    ]
    turn_misfits = np.array([_turn_misfit(*pair) for pair in rays])
    for motion, _ in groups:
        _, rotations, shifts, normals = cv2.decomposeHomographyMat(motion, lens)
        for rotation, shift, normal in zip(rotations, shifts, normals, strict=True):
            if normal[2, 0] <= 0 or not np.isfinite(rotation).all():
                continue  # each comes twice, mirrored
            fits = [_plane_through(here, there, rotation, shift.ravel()) for here, there in rays]
            misfit_px = lens[0, 0] * sum(square for _, square in fits) ** 0.5
            reading = _Reading(misfit_px, [here for here, _ in rays], [plane for plane, _ in fits])
            # A camera that swings round a corner sees the corner stand still. That does not make it the distant one.
            if turn_misfits[reading.distant].max(initial=0) <= turn_misfits[~reading.distant].max(initial=0):
                yield reading


def _plane_through(here: Array, there: Array, rotation: Array, shift: Array) -> tuple[Array, float]:
    """The plane that best explains these rays, and its mean square error."""
    turned = here @ rotation.T
    unexplained = (there[:, :2] * turned[:, 2:] - turned[:, :2]).ravel()
    slopes = ((shift[:2] - there[:, :2] * shift[2])[:, :, None] * here[:, None]).reshape(-1, 3)
    plane = np.linalg.lstsq(slopes, unexplained, rcond=None)[0]
    return plane, float(np.mean((slopes @ plane - unexplained) ** 2))


def _same_face(plane: Array, other: Array, rays: Array) -> bool:
    cosine = plane @ other / (np.linalg.norm(plane) * np.linalg.norm(other) + 1e-12)
    step = np.abs(np.median(rays @ other / (rays @ plane + 1e-12)) - 1)
    return bool(step < _LEAST_STEP / 3 or (step < _LEAST_STEP and cosine > np.cos(np.radians(LEAST_FOLD_DEG))))


def find_layers(matches: Matches, size: Size, focal_px: float | None, tolerance_px: float, least: int) -> list[Layer]:
    """The best supported first. Each has at least `least` matches."""
    groups = planar_groups(matches, tolerance_px, least)
    as_one = [Layer([motion for motion, _ in groups])] if groups else []
    readings = [each for lens in _lenses(size, focal_px) for each in _readings(groups, lens)] if len(groups) > 1 else []
    if not readings:
        return as_one
    # A slight turn can pass for a shift, which brings the horizon near. Of those that fit, the deepest scene is taken.
    fitting = 1.5 * min(reading.misfit_px for reading in readings) + tolerance_px / 2
    best = min(readings, key=lambda each: (each.misfit_px > fitting, -each.distant.sum(), each.misfit_px))
    rays, planes = best.rays, best.planes
    layers: dict[int, Layer] = {}
    for index, (motion, _) in enumerate(groups):
        distant = bool(best.distant[index])
        normal = (
            planes[index] / (np.linalg.norm(planes[index]) + 1e-12) * np.sign(np.median(rays[index] @ planes[index]))
        )
        same = (
            first
            for first in layers
            if not distant and not layers[first].distant and _same_face(planes[first], planes[index], rays[index])
        )
        layers.setdefault(next(same, index), Layer([], distant, normal)).motions.append(motion)
    return list(layers.values())


def pier_layers(matches: Matches, pace: Points, tolerance_px: float, least: int) -> list[Layer]:
    """A round pier is all that moves the way of its middle, whose flow is `pace`. No reading of planes fits it."""
    shares = (matches.there - matches.here) @ pace / (pace @ pace + 1e-9)
    near = (shares > _SLOWEST_FLANK) & (shares < 1 / _SLOWEST_FLANK)
    pier, behind = (
        [motion for motion, _ in planar_groups(matches.only(own), tolerance_px, least)]
        for own in (near, shares < _DISTANT)
    )
    return [Layer(pier), *(Layer([motion], distant=True) for motion in behind)] if pier else []


def meeting_line(one: Homography, other: Homography, size: Size) -> Array:
    """Where two planes meet, their motions agree. Gives (a, b, c), so that ax + by + c is the distance from there."""
    frame_from_unit = similarity(max(size) / 2, shift=centre(size))
    relative = np.linalg.inv(other @ frame_from_unit) @ one @ frame_from_unit
    relative /= np.linalg.svd(relative, compute_uv=False)[1]
    line = np.linalg.svd(relative - np.eye(3))[2][0] @ np.linalg.inv(frame_from_unit)
    return np.asarray(line / (np.hypot(*line[:2]) + 1e-12))
