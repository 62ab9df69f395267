"""Things on a bridge that resemble cracks, painted onto a square float32 BGR picture in place."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from crackwatch.arrays import Array, Points
from crackwatch.simulate.strokes import crack_path, smooth_field, smooth_series, stroke


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blurred(cover: Array, sigma_px: float) -> Array:
    if sigma_px < 2:
        return cv2.GaussianBlur(cover, (0, 0), sigma_px)
    box = (int(sigma_px * 2.4) | 1,) * 2
    return cv2.blur(cv2.blur(cover, box), box)


def shade(image: Array, darkening: Array, tint: Array | tuple[float, float, float] = (1, 1, 1)) -> None:
    """Multiplies by `1 - darkening * tint`; a negative darkening brightens."""
    image *= cv2.merge([1 - darkening * float(channel) for channel in tint])


def _paint(image: Array, cover: Array, colour: Array) -> None:
    shade(image, cover)
    image += cv2.merge([cover * float(channel) for channel in colour])


def _ink(rng: Generator) -> Array:
    return rng.uniform(10, 70) + rng.uniform(0, 8, 3) if rng.random() < 0.45 else rng.uniform(10, 230, 3)


def _patchy(rng: Generator, size: int, amount: float) -> Array:
    period = log_uniform(rng, 3, 50)
    return np.clip(1 + amount * smooth_field(rng, (size, size), period, period), 0, 1.3)


def _across(rng: Generator, size: int) -> tuple[Points, Points]:
    """A straight line through the picture, and its normal."""
    heading = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.06)
    direction = np.array([np.cos(heading), np.sin(heading)])
    line = rng.uniform(0.1, 0.9, 2) * size + np.linspace(-1.3, 1.3, 120)[:, None] * size * direction
    return line, direction[::-1] * (-1, 1)


def _beyond(size: int, line: Points, normal: Points) -> Array:
    side = np.zeros((size, size), np.uint8)
    outline = np.vstack([line, line[[-1, 0]] + normal * 3 * size])
    cv2.fillPoly(side, [(outline * 8).astype(np.int32)], (255,), cv2.LINE_AA, 3)
    return side.astype(np.float32) / 255


def _curve(rng: Generator, size: int, length_px: float, turn_px: float) -> Points:
    """A smooth line that turns by about a radian each `turn_px`."""
    count = max(int(length_px / 2), 4)
    heading = rng.uniform(0, 7) + np.cumsum(smooth_series(rng, count, rng.uniform(6, 40))) * 2 / turn_px
    path = np.cumsum(2 * np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
    return np.asarray(path - path[count // 2] + rng.uniform(0.1, 0.9, 2) * size)


def joint(rng: Generator, image: Array) -> None:
    size = len(image)
    line, normal = _across(rng, size)
    line = line + normal * smooth_series(rng, len(line), 1.5)[:, None] * rng.uniform(0, 0.5)
    width = log_uniform(rng, 0.8, 10)
    widths = width * np.exp(rng.uniform(0, 0.4) * smooth_series(rng, len(line), 3))
    groove = stroke((size, size), line, widths) * log_uniform(rng, 0.1, 0.8)
    if rng.random() < 0.6:
        offset = normal * rng.choice([width, rng.uniform(4, 30)])
        groove += stroke((size, size), line + offset, widths) * rng.uniform(-0.3, 0.3)
    groove = groove * _patchy(rng, size, rng.uniform(0, 0.7)) + _beyond(size, line, normal) * rng.normal(0, 0.06)
    shade(image, blurred(groove, rng.uniform(0.4, 1.4)))


def edge(rng: Generator, image: Array) -> None:
    """The rim of a shadow, a coat of paint or the element itself."""
    size = len(image)
    line, normal = _across(rng, size)
    if rng.random() < 0.6:
        heading = float(np.arctan2(*(line[-1] - line[0])[::-1]))
        line = crack_path(
            rng, line[0], heading, 2.6 * size, grain_px=rng.uniform(2, 5), roughness=rng.uniform(0.03, 0.25)
        )
    side = blurred(_beyond(size, line, normal), log_uniform(rng, 0.4, 4))
    if rng.random() < 0.6:
        shade(image, side * rng.uniform(-0.3, 0.85))
    else:
        _paint(image, side * rng.uniform(0.3, 0.9), rng.uniform(30, 220) + rng.normal(0, 15, 3))


def cable(rng: Generator, image: Array) -> None:
    size = len(image)
    path, width = _curve(rng, size, 2 * size, rng.uniform(100, 600)), log_uniform(rng, 1.5, 16)
    cover = stroke((size, size), path, width)
    shade(image, blurred(np.roll(cover, rng.integers(-8, 9, 2), (0, 1)), rng.uniform(1, 5)) * rng.uniform(0, 0.5))
    _paint(image, blurred(cover, 0.7), _ink(rng))


def scratches(rng: Generator, image: Array) -> None:
    size = len(image)
    marks = np.zeros((size, size), np.float32)
    for _ in range(rng.integers(1, 5)):
        path = _curve(rng, size, rng.uniform(30, size), rng.uniform(80, 900))
        marks += stroke((size, size), path, log_uniform(rng, 0.7, 4)) * rng.uniform(-0.35, 0.3)
    shade(image, blurred(marks * _patchy(rng, size, 0.5), rng.uniform(0.5, 1.5)))


def handwriting(rng: Generator, image: Array) -> None:
    size = len(image)
    cover = np.zeros((size, size), np.float32)
    width, turn = log_uniform(rng, 1.2, 8), log_uniform(rng, 7, 50)
    for _ in range(rng.integers(1, 5)):
        cover = np.maximum(cover, stroke((size, size), _curve(rng, size, turn * rng.uniform(3, 12), turn), width))
    _paint(image, blurred(cover, 0.8) * _patchy(rng, size, rng.uniform(0, 0.5)) * rng.uniform(0.25, 0.8), _ink(rng))


def graffiti(rng: Generator, image: Array) -> None:
    size = len(image)
    width = log_uniform(rng, 7, 60)
    cover = stroke((size, size), _curve(rng, size, size * rng.uniform(0.7, 3), rng.uniform(25, 150)), width)
    cover = blurred(cover, width * rng.uniform(0.06, 0.3))
    spray = smooth_field(rng, (size, size), 2, 2) * rng.uniform(0, 1.2)
    _paint(image, np.clip(cover + spray * cover * (1 - cover), 0, 1) * rng.uniform(0.4, 0.95), _ink(rng))


def hardware(rng: Generator, image: Array) -> None:
    """A plate, gauge or sign: a rounded outline with a shadow, and print on it."""
    size = len(image)
    centre = rng.uniform(0, size, 2)
    corners = cv2.boxPoints((tuple(centre), tuple(rng.uniform(30, 260, 2)), rng.uniform(0, 180)))
    plate = np.zeros((size, size), np.uint8)
    cv2.fillPoly(plate, [corners.astype(np.int32)], (255,), cv2.LINE_AA)
    cover = np.clip(
        (blurred(plate.astype(np.float32) / 255, rounding := log_uniform(rng, 1, 12)) - 0.5) * rounding * 2 + 0.5, 0, 1
    )
    shade(image, blurred(np.roll(cover, rng.integers(-5, 6, 2), (0, 1)), rng.uniform(0.7, 3)) * rng.uniform(0.3, 0.9))
    _paint(image, cover * 0.95, rng.uniform(70, 240) + rng.normal(0, 6, 3))
    plate[:] = 0
    for _ in range(3):
        x, y = (centre + rng.normal(0, 35, 2)).astype(int).tolist()
        cv2.putText(
            plate,
            str(rng.integers(1e5)),
            (x - 40, y),
            cv2.FONT_HERSHEY_SIMPLEX,
            rng.uniform(0.4, 1.6),
            (255,),
            1,
            cv2.LINE_AA,
        )
    cv2.circle(plate, (x, y), int(rng.integers(6, 40)), (255,), int(rng.integers(1, 4)), cv2.LINE_AA)
    shade(image, plate.astype(np.float32) * (rng.uniform(0.2, 0.8) / 255))


def runs(rng: Generator, image: Array) -> None:
    """Streaks of water or rust."""
    size = len(image)
    streaks = smooth_field(rng, (size, size), log_uniform(rng, 3, 30), rng.uniform(100, 400))
    cover = np.clip(streaks - rng.uniform(0.3, 1.4), 0, 1) * _patchy(rng, size, 0.3)
    shade(image, cover * rng.uniform(0.1, 0.5), (1.4, 1, 0.4) if rng.random() < 0.3 else (1, 1, 1))


def blotches(rng: Generator, image: Array) -> None:
    """Pores, lichen or flaking paint, according to their size."""
    size = len(image)
    period = log_uniform(rng, 5, 70)
    field = smooth_field(rng, (size, size), period, period) + 0.3 * smooth_field(
        rng, (size, size), period / 3.5, period / 3.5
    )
    cover = np.clip((field - rng.uniform(1.0 if period > 20 else 1.8, 2.4)) * period * rng.uniform(0.1, 0.6), 0, 1)
    relief = (cover - np.roll(cover, rng.integers(-2, 3, 2), (0, 1))) * rng.uniform(0, 0.25)
    shade(image, cover * rng.uniform(-0.3, 0.7) + relief)


LOOKALIKES: tuple[Callable[[Generator, Array], None], ...] = (
    joint, joint, joint, edge, edge, cable, scratches, scratches, handwriting, handwriting, graffiti, graffiti, hardware, runs, blotches, blotches, blotches,
)  # fmt: skip
