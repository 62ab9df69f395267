"""Crack width from the picture's intensity across the centreline. Masks are too fat to measure.

Each profile is compared with dark bars of every width under every blur. A thin bar under much blur looks
like a wider one under little, so the answer is the mean over all that fit, and their spread is its error.
"""

from functools import cache

import cv2
import numpy as np
import scipy

from crackwatch.arrays import Array, Grey, Points
from crackwatch.model.geometry import lengths

FINEST_PX = 1.2
_OFFSETS = np.arange(-12, 12.1, 0.5)  # in pixels, times the stretch that a wide crack gets
_SAMPLES_PER_READING = 8
_LEAST_DEPTH = 0.015
_MODEL_ERROR = 0.035  # of the profile's depth: real cracks are not even bars
_USUAL_BLUR_PX, _BLUR_SPREAD = 0.95, 0.4
_USUAL_DEPTH, _DEPTH_SPREAD = 0.65, 0.3


@cache
def _bars(stretch: int) -> tuple[Array, Array, Array]:
    """Profiles of unit depth, with the width and blur of each."""
    widths, blurs = (
        axis.ravel()
        for axis in np.meshgrid(np.geomspace(0.3, 17, 56) * stretch, np.geomspace(0.5, 3.5, 12) * stretch**0.7)
    )
    edges = [
        scipy.special.erf((_OFFSETS * stretch + side * widths[:, None] / 2) / (blurs[:, None] * 2**0.5))
        for side in (1, -1)
    ]
    return (edges[0] - edges[1]) / 2, widths, blurs


def _darkening(grey: Grey, points: Points, normals: Points, stretch: int) -> Array:
    across = (points[:, None] + normals[:, None] * (_OFFSETS * stretch)[:, None]).astype(np.float32)
    left, top = np.maximum(across.min(axis=(0, 1)) - 2, 0).astype(int)
    right, bottom = (across.max(axis=(0, 1)) + 3).astype(int)
    across -= np.array([left, top], np.float32)
    profiles = cv2.remap(
        grey[top:bottom, left:right], across[..., 0], across[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    ) + np.float32(1)
    rise = np.linspace(0, 1, len(_OFFSETS))
    surroundings = (
        profiles[:, :6].mean(axis=1, keepdims=True) * (1 - rise) + profiles[:, -6:].mean(axis=1, keepdims=True) * rise
    )
    return np.asarray(1 - profiles / surroundings)


def measure_widths(grey: Grey, points: Points, radii: Array) -> tuple[Array, Array, Array]:
    """For each point of one path: its width in pixels, that width's standard error, and whether it is resolved."""
    ahead = np.gradient(points, axis=0)
    normals = ahead[:, ::-1] * (-1, 1) / (lengths(ahead)[:, None] + 1e-9)
    reading = np.arange(len(points)) * max(len(points) // _SAMPLES_PER_READING, 1) // len(points)
    firsts = np.unique(reading, return_index=True)[1]
    stretches = np.ceil(np.add.reduceat(radii, firsts) / np.bincount(reading) / 5.5).astype(int).clip(1, 12)
    results = np.empty((3, len(firsts)))
    for stretch in np.unique(stretches).tolist():
        chosen = (stretches == stretch)[reading]
        profiles = _centred(grey, points[chosen], normals[chosen], radii[chosen], stretch)
        _, starts, counts = np.unique(reading[chosen], return_index=True, return_counts=True)
        results[:, stretches == stretch] = _fit(np.add.reduceat(profiles, starts) / counts[:, None], stretch)
    width, error, resolved = results[:, reading]
    return width, error, resolved > 0


def _centred(grey: Grey, points: Points, normals: Points, radii: Array, stretch: int) -> Array:
    """Profiles moved onto the dark line, so that averaging them adds no blur."""
    near = np.abs(_OFFSETS * stretch) <= radii[:, None] + 2
    profiles = _darkening(grey, points, normals, stretch) * near
    core = np.maximum(profiles - 0.35 * profiles.max(axis=1, keepdims=True), 0)
    shift = core @ (_OFFSETS * stretch) / (core.sum(axis=1) + 1e-6)
    return _darkening(grey, points + normals * shift[:, None], normals, stretch)


def _fit(profiles: Array, stretch: int) -> tuple[Array, Array, Array]:
    bars, widths, blurs = _bars(stretch)
    energy = (bars**2).sum(axis=1)
    depths = profiles @ bars.T / energy
    misfit = (profiles**2).sum(axis=1, keepdims=True) - depths**2 * energy
    peak = profiles[:, len(_OFFSETS) // 2 - 2 : len(_OFFSETS) // 2 + 3].max(axis=1)
    # Neighbouring samples share their noise, which counts about four times over.
    noise = 4 * (np.maximum(misfit.min(axis=1), 0) / len(_OFFSETS) + (_MODEL_ERROR * peak) ** 2 + 1e-8)
    by_shape = misfit / noise[:, None] + (np.log(blurs / stretch**0.7 / _USUAL_BLUR_PX) / _BLUR_SPREAD) ** 2
    # Nothing is darker than black. A crack is usually dark, but may be pale with paint or dust.
    by_depth = np.where(
        depths > 1,
        100 * depths**2,
        np.minimum((np.log(np.maximum(depths, 1e-3) / _USUAL_DEPTH) / _DEPTH_SPREAD) ** 2, 5),
    )
    width, error = _mean_and_spread(by_shape + by_depth, widths)
    resolved = width >= FINEST_PX
    bound = np.maximum(width + 2 * error, FINEST_PX)
    return (
        np.where(peak < _LEAST_DEPTH, np.nan, np.where(resolved, width, bound)),
        np.hypot(error, 0.12 + 0.03 * width),
        resolved,
    )


def _mean_and_spread(costs: Array, widths: Array) -> tuple[Array, Array]:
    belief = np.exp((costs.min(axis=1, keepdims=True) - costs) / 2)
    belief /= belief.sum(axis=1, keepdims=True)
    mean = belief @ widths
    return mean, np.sqrt(np.maximum(belief @ widths**2 - mean**2, 0))
