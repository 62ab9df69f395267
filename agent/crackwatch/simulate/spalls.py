"""Generated spalls: a ragged hollow of broken concrete, perhaps with bars in it. Pictures are float32 BGR."""

import cv2
import numpy as np
from numpy.random import Generator

from crackwatch.arrays import Array, Mask, Points
from crackwatch.simulate.strokes import smooth_field, smooth_series, stroke

_RUST_BGR = np.array([38, 58, 100])


def _soft(layer: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(layer.astype(np.float32), (0, 0), max(sigma_px, 0.4))


def ragged_area(
    rng: Generator, shape: tuple[int, int], centre: Points, radii_px: tuple[float, float], heading_rad: float
) -> Mask:
    """An ellipse whose rim has broken away at every scale."""
    turn = np.linspace(0, 2 * np.pi, 240, endpoint=False)
    raggedness = rng.uniform(0.6, 1.6)
    reach = sum(smooth_series(rng, 240, period) * size for period, size in ((40, 0.17), (13, 0.08), (4, 0.03)))
    reach = np.exp(raggedness * (reach - np.linspace(0, 1, 240) * np.diff(np.take(reach, [0, -1]))))
    rim = (radii_px[0] * np.cos(turn) + 1j * radii_px[1] * np.sin(turn)) * reach * np.exp(1j * heading_rad)
    area = np.zeros(shape, np.uint8)
    cv2.fillPoly(area, [(np.column_stack([rim.real, rim.imag]) + centre).astype(np.int32)], (1,))
    return np.asarray(area > 0)


def broken_face(rng: Generator, shape: tuple[int, int], grain_px: float, colour: Array) -> Array:
    """Stones in mortar, in relief under a slanting light."""
    stones = np.clip((smooth_field(rng, shape, grain_px * 2, grain_px * 2) - rng.uniform(0.4, 1.4)) * 4, 0, 1)
    height = 0.3 * stones
    for period, size in ((grain_px, 0.3), (grain_px * 2.5, 0.6), (grain_px * 7, rng.uniform(0.5, 2))):
        height = height + size * np.abs(smooth_field(rng, shape, period, period))
    slope = height - np.roll(height, rng.integers(1, 3, 2) * rng.choice([-1, 1], 2), (0, 1))
    tone = 1 + rng.uniform(0.07, 0.24) * (slope / slope.std() + 0.6 * (height - height.mean()) / height.std())
    tone *= 1 + stones * rng.uniform(0, 0.35) * smooth_field(rng, shape, grain_px * 3, grain_px * 3)
    return np.asarray(np.maximum(_soft(tone, grain_px / 6), 0.1)[..., None] * colour, np.float32)


def hollow_out(rng: Generator, image: Array, area: Mask, face: Array, depth_px: float) -> None:
    """Shows `face` within `area`. The rim shades one side of the hollow, and catches the light on the other."""
    cover, light = _soft(area, 0.6), rng.uniform(0, 2 * np.pi)
    beyond = np.roll(cover, (round(depth_px * np.cos(light)), round(depth_px * np.sin(light))), (0, 1))
    uneven = np.clip(1 + 0.5 * smooth_field(rng, (area.shape[0], area.shape[1]), *[4 * depth_px + 5] * 2), 0, 1.3)
    shadow = (1 - _soft(beyond, depth_px / 3)) * rng.uniform(0.1, 0.75)
    shadow += (1 - _soft(cover, depth_px / 2)) * rng.uniform(-0.2, 0.7)
    image += cover[..., None] * (face * np.maximum(1 - shadow * uneven, 0.08)[..., None] - image)
    image *= 1 + (np.maximum(beyond - cover, 0) * uneven * rng.uniform(0, 0.08))[..., None]


def lay_bar(rng: Generator, image: Array, area: Mask, through: Points, heading_rad: float, width_px: float) -> Mask:
    """Draws a ribbed, rusty bar where it crosses `area`, and returns where it shows."""
    shape = area.shape[0], area.shape[1]
    along = np.array([np.cos(heading_rad), np.sin(heading_rad)])
    steps = np.linspace(-1, 1, 60)[:, None]
    line = through + steps * along * max(shape) + steps**2 * along[::-1] * (-1, 1) * rng.normal(0, 8)
    bar = stroke(shape, line, width_px) * _soft(_soft(area, width_px / 2) > 0.8, 0.8)
    y, x = np.indices(shape, np.float32)
    ribs = np.sin((x * np.cos(heading_rad + 0.4) + y * np.sin(heading_rad + 0.4)) * 9 / width_px) * (width_px > 4)
    tone = (0.4 + 0.8 * _soft(bar, width_px / 4)) * (1 + rng.uniform(0, 0.25) * ribs)
    tone *= 1 + 0.18 * smooth_field(rng, shape, width_px + 1, width_px + 1)
    rust = rng.uniform(0.15, 1.1)
    colour = (rust * _RUST_BGR + (1 - rust) * 60) * rng.uniform(0.45, 1.4)
    stain = np.minimum(_soft(bar, width_px * rng.uniform(0.7, 2)) * rng.uniform(0, 1.6) * rust, 0.8)
    image *= 1 - stain[..., None] * np.array([0.8, 0.5, 0.2], np.float32)
    shadow = _soft(np.roll(bar, np.round(rng.normal(0, width_px / 2, 2)).astype(int), (0, 1)), width_px / 4)
    image *= 1 - shadow[..., None] * rng.uniform(0.2, 0.8)
    image += bar[..., None] * (tone[..., None] * colour - image)
    return np.asarray(bar > 0.5)
