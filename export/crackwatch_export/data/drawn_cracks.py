"""Cracks added to a square float32 BGR picture in place. Each function returns the crack's mask."""

import cv2
import numpy as np
from numpy.random import Generator

from crackwatch.arrays import Array, Mask
from crackwatch.model.geometry import resampled
from crackwatch.simulate.strokes import crack_path, smooth_field, smooth_series, stroke
from crackwatch_export.data.lookalikes import blurred, frayed, log_uniform, shade
from crackwatch_export.data.photos import LabelledPhoto, disc


def _visible_depth(rng: Generator, image: Array, width_px: float) -> float:
    """A darkening from barely visible on this texture to black. Invisible cracks would teach guessing."""
    green = np.ascontiguousarray(image[:, :, 1])
    texture = float(np.median(np.abs(green - cv2.blur(green, (9, 9)))[::4, ::4]) + 0.7) / (float(green.mean()) + 10)
    faintest = min(max(0.06, 4.5 * texture / min(width_px, 4) ** 0.6) / min(width_px, 1), 0.7)
    faintest = max(faintest, min(0.02 * width_px, 0.5))
    return log_uniform(rng, faintest, min(2 * faintest, 0.9) if rng.random() < 0.25 and width_px < 5 else 0.9)


def generated(rng: Generator, image: Array) -> Mask:
    size = len(image)
    shape = (size, size)
    width = log_uniform(rng, 0.7, 5) if rng.random() < 0.82 else log_uniform(rng, 5, 50)
    grain, roughness = max(log_uniform(rng, 1.5, 5), width * rng.uniform(0.1, 0.3)), rng.uniform(0.055, 0.18)
    heading, length = rng.uniform(0, 7), size * rng.uniform(0.5, 2)
    trunk = crack_path(rng, np.zeros(2), heading, length, grain_px=grain, roughness=roughness)
    if rng.random() < 0.3:  # straight runs between kinks, as in paint, render and brittle concrete
        kinks = np.unique([0, *rng.integers(len(trunk), size=int(length / log_uniform(rng, 8, 35))), len(trunk) - 1])
        trunk = resampled(trunk[kinks] + rng.normal(0, 1.2, (len(kinks), 2)), grain)
    trunk += rng.uniform(0.15, 0.85, 2) * size - trunk[len(trunk) // 2]
    lines = [(trunk, width)]
    for _ in range(rng.poisson(0.7)):
        turn = rng.choice([-1, 1]) * rng.uniform(0.3, 1.5)
        branch = crack_path(
            rng, rng.choice(trunk), heading + turn, size * rng.uniform(0.15, 0.9), grain_px=grain, roughness=roughness
        )
        lines.append((branch, max(width * rng.uniform(0.3, 1), 0.7)))
    if rng.random() < 0.08:  # a close neighbour, with sound concrete between the two
        aside = (3 * width + rng.uniform(10, 45)) * np.array([-np.sin(heading), np.cos(heading)])
        lines.append((trunk + aside, max(width * rng.uniform(0.6, 1.2), 0.7)))
    cover, spine = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
    for path, mean_width in lines:
        swell = smooth_series(rng, len(path), 5) * rng.uniform(0.05, 0.4) + smooth_series(rng, len(path), 40) * 0.25
        tips = np.minimum(np.sin(np.linspace(0, np.pi, len(path))) * 3 + min(1.2 / mean_width, 0.8), 1)
        cover = np.maximum(cover, stroke(shape, path, mean_width * np.exp(swell) * tips))
        cv2.polylines(spine, [(path * 8).astype(np.int32)], False, (255,), 1, cv2.LINE_AA, 3)
    if width > 5 and rng.random() < 0.75:
        cover = np.maximum(frayed(rng, cover, width), cover * (spine > 0))
    mask = (cover > 0.5) | (spine > 40)

    depth = _visible_depth(rng, image, width)
    period = log_uniform(rng, 3, 30)
    fading = np.clip(1 + smooth_field(rng, shape, period, period) * rng.uniform(0.1, 0.55), 0.1, 1.6)
    darkening = blurred(cover, log_uniform(rng, 0.4, 1.5)) * fading * depth
    if rng.random() < 0.3:  # a lit lip
        darkening -= (
            np.roll(darkening, rng.integers(-1, 2, 2) * int(width / 2 + 1.5), (0, 1))
            * (1 - cover)
            * rng.uniform(0.1, 0.5)
        )
    shade(image, np.minimum(darkening, 0.93), 1 + rng.normal(0, 0.05, 3))
    if rng.random() < 0.2:  # a crust of lime, rust or dirt, in patches along the crack
        reach = blurred(mask.astype(np.float32), width / 2 + log_uniform(rng, 3, 14))
        reach *= 1 + 0.6 * smooth_field(rng, shape, 60, 60) + 0.25 * smooth_field(rng, shape, 6, 6)
        crust = np.clip((reach / (float(reach.max()) + 1e-6) - 0.25) * rng.uniform(1.5, 6), 0, 1)
        lime, tint = rng.random() < 0.4, (1.5, 1, 0.35) if rng.random() < 0.4 else (1.1, 1, 0.9)
        shade(image, crust * (-rng.uniform(0.1, 0.5) if lime else rng.uniform(0.1, 0.55)), (1, 1, 1) if lime else tint)
    elif rng.random() < 0.45:  # damp, rust or lime along the crack
        halo = blurred(mask.astype(np.float32), width / 2 + log_uniform(rng, 1.5, 12))
        halo *= fading * (rng.uniform(-1, 1) * min(0.08 + depth, 0.35) / (float(halo.max()) + 1e-6))
        shade(image, halo, (1.4, 1, 0.5) if rng.random() < 0.25 else (1, 1, 1))
    return np.asarray(mask)


def transplanted(rng: Generator, image: Array, donor: LabelledPhoto) -> Mask:
    """A real crack's shading moved onto another surface, usually fainter than it was."""
    mask = donor.crack > 0
    if mask.sum() < 50:
        return np.zeros_like(mask)
    grey = cv2.cvtColor(donor.image, cv2.COLOR_BGR2GRAY).astype(np.float32) + 4
    near = blurred(cv2.dilate(donor.crack, disc(3)).astype(np.float32) / 255, 1.2)
    clear = 1.001 - near
    surroundings = cv2.blur(grey * clear, (31, 31)) / cv2.blur(clear, (31, 31))
    darkening = np.maximum(1 - grey / surroundings, -0.2) * near
    natural = float(np.percentile(darkening[mask], 70))
    if natural < 0.06:
        return np.zeros_like(mask)
    shade(image, np.minimum(darkening * min(_visible_depth(rng, image, 2.5) / natural, 1.3), 0.93))
    return np.asarray(mask)
