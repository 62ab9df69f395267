"""Random lines and fields: what generated walls and training samples are drawn with."""

import cv2
import numpy as np

from crackwatch.arrays import Array, Points

_SUPERSAMPLE = 4
_VERTICES_PER_WIDTH = 4


def smooth_series(rng: np.random.Generator, count: int, period: float) -> Array:
    """`count` values of about unit size that change over `period` steps."""
    knots = rng.standard_normal(int(count / period) + 3)
    return np.asarray(np.interp(np.arange(count) / period + rng.random(), np.arange(len(knots)), knots))


def smooth_field(rng: np.random.Generator, shape: tuple[int, int], period_x: float, period_y: float) -> Array:
    """A float32 picture of about unit contrast that changes over the given periods."""
    height, width = shape
    knots = rng.standard_normal((int(height / period_y) + 2, int(width / period_x) + 2), dtype=np.float32)
    return cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)


def crack_path(
    rng: np.random.Generator,
    start: Points,
    heading_rad: float,
    length_px: float,
    *,
    grain_px: float = 2.0,
    roughness: float = 0.1,
) -> Points:
    """A line that wanders at every scale from `grain_px` up, as a crack does round aggregate."""
    count = max(int(length_px / grain_px), 4)
    along = np.linspace(0, length_px, count)
    across = np.zeros(count)
    for period in (1.5, 3.5, 8, 20, 50):
        amplitude = roughness * grain_px * period * (1.6 if period < 10 else 1.0 if period < 30 else 0.7)
        across += amplitude * smooth_series(rng, count, period)
    across -= np.linspace(across[0], across[-1], count)
    along += roughness * grain_px * 4 * smooth_series(rng, count, 4)
    cos, sin = np.cos(heading_rad), np.sin(heading_rad)
    return np.asarray(start + np.column_stack([along * cos - across * sin, along * sin + across * cos]))


def stroke(shape: tuple[int, int], path: Points, widths_px: Array | float) -> Array:
    """The share of each pixel (float32, 0 to 1) that a line of the given widths covers."""
    height, width = shape
    widths = np.broadcast_to(widths_px, len(path))
    cover = np.zeros(shape, np.float32)
    reach = widths.max() / 2 + 2
    left, top = np.maximum(path.min(axis=0) - reach, 0).astype(int)
    right, bottom = np.minimum(path.max(axis=0) + reach, (width, height)).astype(int)
    if right <= left or bottom <= top:
        return cover
    canvas = np.zeros(((bottom - top) * _SUPERSAMPLE, (right - left) * _SUPERSAMPLE), np.uint8)
    fine = np.round((path - (left, top) + 0.5) * _SUPERSAMPLE - 0.5).astype(np.int32)
    step = _VERTICES_PER_WIDTH if np.ndim(widths_px) else len(path)
    for first in range(0, len(path) - 1, step):
        # OpenCV draws a thick line about one pixel wider than asked.
        thickness = max(round(widths[first] * _SUPERSAMPLE) - 1, 1)
        cv2.polylines(canvas, [fine[first : first + step + 1]], False, (255,), thickness)
    cover[top:bottom, left:right] = cv2.resize(canvas, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
    return cover * np.float32(1 / 255)
