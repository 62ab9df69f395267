"""Crack width from the picture's intensity across the centreline. Masks are too fat to measure.

The darkening is summed across the line, since blur spreads it but does not add to it. The width is that sum over the
crack's own darkness: what the picture shows where the line is wide enough, and that of real cracks where it is not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Points, checked_image
from crackwatch.errors import CrackwatchError
from crackwatch.model.geometry import inside, lengths, resampled

FINEST_PX = 1.2  # a narrower crack is given as a bound
STEP_PX, SAMPLES_PER_READING = 3.0, 8
_OFFSETS = np.arange(-14, 14.1, 0.5)  # in pixels, times the stretch that a wide crack gets
_RADIUS_PER_STRETCH = 5.0
_LEAST_DEPTH = 0.015
_USUAL_DEPTH, _GRAIN_PX = 0.74, 0.13  # the second is what the grain beside a hairline adds to it
_SHARP_RATIOS, _SPREADS_PX = (
    (0.3, 0.4, 0.52),
    (14, 6, 2.2),
)  # the grain's sharpness, and how wide a thin line then looks
_PALEST = (0.25, 0.45)  # a paler line is a hairline under blur, not a shallow crack
_HAIRLINE_PX = (0.8, 1.3)
_LEAST_ERROR_PX = 0.18
_UNRESOLVED_ERROR, _RESOLVED_ERROR, _BLURRED_ERROR = 0.14, 0.07, 0.12  # shares of the width
_HALF_WIDTHS_PX = np.unique(np.geomspace(1, 100, 16).astype(int))
_OFF_LINE_PX = 5


@dataclass(frozen=True)
class Width:
    estimate_px: float  # the best guess, below a pixel too; NaN if no dark line is there
    uncertainty_px: float  # its standard error
    is_upper_bound: bool
    width_px: float  # the estimate or the bound, as a crack would state it


def stated(estimates: Array, errors: Array) -> tuple[Array, Array]:
    """The widths as a crack states them, and which of those are resolved rather than bounds."""
    resolved = estimates >= FINEST_PX
    return np.where(resolved, estimates, np.maximum(estimates + 2 * errors, FINEST_PX)), resolved


def _across(grey: Grey, points: Points, normals: Points, offsets: Array) -> Array:
    """(points, offsets) grey levels. Only the part that is needed is read: OpenCV cannot remap a huge picture."""
    x, y = (
        (points[:, axis, None] + normals[:, axis, None] * offsets).astype(np.float32).clip(0, side - 1)
        for axis, side in enumerate(grey.shape[::-1])
    )
    left, top = max(int(x.min()) - 2, 0), max(int(y.min()) - 2, 0)
    part = grey[top : int(y.max()) + 3, left : int(x.max()) + 3]
    levels = cv2.remap(part, x - left, y - top, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(levels + np.float32(1))


def _normals(points: Points) -> Points:
    ahead = np.gradient(points, axis=0)
    return np.asarray(ahead[:, ::-1] * (-1, 1) / (lengths(ahead)[:, None] + 1e-9))


def _line_spread_px(grey: Grey, points: Points, normals: Points, radius_px: float) -> float:
    """How wide blur makes a thin line look in this direction, from the grain on both sides."""
    beside, few = radius_px + np.arange(4, 44, 2), slice(None, None, len(points) // 40 + 1)
    grain = np.vstack([_across(grey, points[few], normals[few], side * beside) for side in (1, -1)])
    # The median passes over the edge of a stain that runs along the crack.
    near, far = (np.median(np.abs(grain[:, step:] - grain[:, :-step]).mean(axis=0)) for step in (1, 4))
    return float(np.interp((near + 0.05) / (far + 0.05), _SHARP_RATIOS, _SPREADS_PX))


def _centred(grey: Grey, points: Points, normals: Points, radii: Array, offsets: Array) -> Array:
    """Profiles moved onto the dark line, so that averaging them adds no blur."""
    levels = _across(grey, points, normals, offsets)
    depth = (levels[:, [0, 1, 2, -3, -2, -1]].mean(axis=1, keepdims=True) - levels) * (
        np.abs(offsets) <= radii[:, None] + 2
    )
    core = np.maximum(depth - 0.5 * depth.max(axis=1, keepdims=True), 0)
    return _across(grey, points + normals * (core @ offsets / (core.sum(axis=1) + 1e-6))[:, None], normals, offsets)


def _around_middle(chosen: Array) -> Array:
    """Of each row's true values, the run through its middle."""
    runs = np.cumsum(~chosen, axis=1)
    return np.asarray(chosen & (runs == runs[:, [chosen.shape[1] // 2]]))


def _darkening(profiles: Array, offsets: Array, reach: Array) -> Array:
    """Against the concrete just beyond `reach` on each side, so that a stain or a pale halo is not part of it."""
    reach, depth = np.minimum(reach, 0.7 * offsets[-1])[:, None], 0.3 * offsets[-1]
    sides = ((side * offsets >= reach) & (side * offsets <= reach + depth) for side in (-1, 1))
    left, right = ((profiles * side).sum(axis=1, keepdims=True) / side.sum(axis=1, keepdims=True) for side in sides)
    return np.asarray(1 - profiles / (left + (right - left) * np.clip(offsets / (2 * reach) + 0.5, 0, 1)))


def _read(profiles: Array, offsets: Array, spread_px: float) -> tuple[Array, Array]:
    """Each profile's width and its standard error."""
    step, middle = offsets[1] - offsets[0], slice(len(offsets) // 2 - 2, len(offsets) // 2 + 3)
    looks_px = np.full(len(profiles), np.inf)  # its full width at half depth
    for _ in range(2):
        darkening = _darkening(profiles, offsets, 0.75 * looks_px + 1.5)
        peak = np.maximum(darkening[:, middle].max(axis=1), 1e-6)
        share = darkening / peak[:, None]
        looks_px = step * (np.clip(2 * share - 0.5, 0, 1) * _around_middle(share > 0.25)).sum(axis=1)
    summed_px = step * (darkening * _around_middle(share > 0.1)).sum(axis=1)
    resolved = np.clip((looks_px / spread_px - 1.15) / 0.65, 0, 1) * np.interp(peak, _PALEST, (0, 1))
    floor = (darkening * (share > 0.9)).sum(axis=1) / np.maximum((share > 0.9).sum(axis=1), 1)
    floor = (floor + 2 * peak) / 3  # the mean is too pale under blur, and the peak too dark under noise
    depth = np.maximum(floor, resolved * floor + (1 - resolved) * _USUAL_DEPTH)
    widths = np.maximum(summed_px / depth - _GRAIN_PX * np.interp(summed_px, _HAIRLINE_PX, (1, 0)), 0.1)
    unsure = _UNRESOLVED_ERROR + _BLURRED_ERROR * (spread_px > _SPREADS_PX[1])
    errors = np.hypot(_LEAST_ERROR_PX, widths * (resolved * _RESOLVED_ERROR + (1 - resolved) * unsure))
    return np.where(peak < _LEAST_DEPTH, np.nan, widths), errors


def widths_along(grey: Grey, points: Points, radii: Array) -> tuple[Array, Array]:
    """For each point of one path, about STEP_PX apart: the width's estimate in pixels, and its standard error."""
    normals = _normals(points)
    spread_px = _line_spread_px(grey, points, normals, float(np.median(radii)))
    reading = np.arange(len(points)) * max(len(points) // SAMPLES_PER_READING, 1) // len(points)
    reach_px = np.maximum(np.bincount(reading, radii) / np.bincount(reading), spread_px / 2)
    stretches, results = np.ceil(reach_px / _RADIUS_PER_STRETCH).astype(int), np.empty((2, len(reach_px)))
    for stretch in np.unique(stretches).tolist():
        chosen = (stretches == stretch)[reading]
        profiles = _centred(grey, points[chosen], normals[chosen], radii[chosen], _OFFSETS * stretch)
        _, starts, counts = np.unique(reading[chosen], return_index=True, return_counts=True)
        results[:, stretches == stretch] = _read(
            np.add.reduceat(profiles, starts) / counts[:, None], _OFFSETS * stretch, spread_px
        )
    return results[0, reading], results[1, reading]


def darkness_along(grey: Grey, points: Points, radius_px: float) -> Array:
    """In grey levels, by how much each point of a line is darker than the concrete on both sides."""
    beside = radius_px + np.array([2, 4, 6])
    levels = _across(
        grey,
        points,
        _normals(cv2.blur(points, (1, 9), borderType=cv2.BORDER_REPLICATE)),
        np.concatenate([[-1, 0, 1], beside, -beside]),
    )
    return np.asarray(levels[:, 3:].mean(axis=1) - levels[:, :3].mean(axis=1))


def _boldest_bar(grey: Grey, points: Points, normals: Points) -> tuple[int, int]:
    """The offset and half width of the dark bar near the line that stands out most from both its sides."""
    reach = 2 * _HALF_WIDTHS_PX[-1] + 2 * _OFF_LINE_PX
    levels = np.log(_across(grey, points, normals, np.arange(-reach, reach + 1.0)).mean(axis=0) + 10)
    middles, halves = reach + np.arange(-_OFF_LINE_PX, _OFF_LINE_PX + 1)[:, None], _HALF_WIDTHS_PX
    sums = np.concatenate([[0], np.cumsum(levels)])
    bar = (sums[middles + halves + 1] - sums[middles - halves]) / (2 * halves + 1)
    before, after = (
        sums[middles - halves] - sums[middles - 2 * halves - 2],
        sums[middles + 2 * halves + 3] - sums[middles + halves + 1],
    )
    contrast = (np.minimum(before, after) / (halves + 2) - bar) / halves**0.25  # a hairline outranks the stain round it
    middle, half = np.unravel_index(contrast.argmax(), bar.shape)
    return int(middle) - _OFF_LINE_PX, int(halves[half])


def widths_near(grey: Grey, points: Points) -> Array:
    """For points about STEP_PX apart within a few pixels of a crack: rows of estimates, errors and mask radii."""
    readings = []
    for piece in np.array_split(points, max(len(points) // (2 * SAMPLES_PER_READING), 1)):
        offset, half_width = _boldest_bar(grey, piece, normals := _normals(piece))
        radii = np.full(len(piece), half_width + 2.0)
        readings.append((*widths_along(grey, piece + offset * normals, radii), radii))
    return np.hstack(readings)


def measure_width(image: Image, path: Points | Sequence[Sequence[float]]) -> Width:
    """The median width along `path`, a line of (x, y) points within a few pixels of a crack in a BGR picture."""
    grey, line = cv2.cvtColor(checked_image(image), cv2.COLOR_BGR2GRAY), np.asarray(path, float)
    if line.shape[1:] != (2,) or not inside(line, (grey.shape[1], len(grey))).all() or not np.ptp(line, axis=0).any():
        raise CrackwatchError("expected a path of at least two different (x, y) points within the picture")
    estimates, errors, _ = widths_near(grey, resampled(line, STEP_PX))
    if np.isnan(estimates).mean() > 0.5:
        return Width(np.nan, np.nan, True, np.nan)
    estimate, error = np.nanmedian(estimates), np.median(errors)
    width, resolved = stated(estimate, error)
    return Width(float(estimate), float(error), not resolved, float(width))
