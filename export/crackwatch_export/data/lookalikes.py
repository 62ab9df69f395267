"""Things on a bridge that resemble cracks, painted onto a square float32 BGR picture in place."""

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
    return rng.uniform(5, 60) + rng.uniform(0, 8, 3) if rng.random() < 0.45 else rng.uniform(0, 230, 3)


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


def frayed(rng: Generator, cover: Array, width_px: float) -> Array:
    """A wide line with chipped edges instead of smooth ones."""
    shape = cover.shape[0], cover.shape[1]
    chips = smooth_field(rng, shape, 3, 3) * 0.06 + smooth_field(rng, shape, width_px * 0.7, width_px * 0.7) * 0.11
    soft = blurred(cover, width_px / 6)
    return np.asarray(np.clip((soft + chips - 0.5) * 8 + 0.5, 0, 1) * (soft > 0.05))


def joint(rng: Generator, image: Array) -> None:
    """A formwork line or a groove: as rough as a crack from close by, but straight."""
    size = len(image)
    line, normal = _across(rng, size)
    width = log_uniform(rng, 0.8, 6) if rng.random() < 0.8 else log_uniform(rng, 6, 30)
    wander = smooth_series(rng, len(line), 1.2) * rng.uniform(0, 0.7) + smooth_series(rng, len(line), 6) * rng.uniform(
        0, 0.6
    )
    line = line + normal * wander[:, None]
    groove: Array = np.zeros((size, size), np.float32)
    for index in range(rng.choice([1, 1, 2, 2, 3])):
        widths = width * np.exp(rng.uniform(0, min(0.5, 2 / width)) * smooth_series(rng, len(line), 3))
        cover = stroke((size, size), line + index * normal * (width + log_uniform(rng, 0.5, 20)), widths)
        cover = frayed(rng, cover, min(width, 12)) if width > 6 and rng.random() < 0.6 else cover
        groove += cover * (rng.uniform(-0.35, 0.45) if index else log_uniform(rng, 0.05, 0.85))
    groove = groove * _patchy(rng, size, rng.uniform(0, 0.7)) + _beyond(size, line, normal) * rng.normal(0, 0.07)
    if rng.random() < 0.4:  # pores and crumbs gather along it
        crumbs = np.clip(smooth_field(rng, (size, size), 4, 4) - 0.8, 0, 1)
        groove += crumbs * blurred(stroke((size, size), line, width + 5), 2) * rng.uniform(-0.3, 0.6)
    shade(image, np.minimum(blurred(groove, rng.uniform(0.4, 1.2)), 0.93))


def seam(rng: Generator, image: Array) -> None:
    """The fine, ruled line between two panels. A crack that crosses it must not leak into it."""
    size = len(image)
    cover = blurred(stroke((size, size), _across(rng, size)[0], rng.uniform(1, 3)), rng.uniform(0.5, 1.1))
    shade(image, cover * _patchy(rng, size, rng.uniform(0, 0.4)) * log_uniform(rng, 0.08, 0.45))


def edge(rng: Generator, image: Array) -> None:
    """The rim of a shadow, a coat of paint, a spall or the element itself."""
    size = len(image)
    line, normal = _across(rng, size)
    if rng.random() < 0.7:
        heading = float(np.arctan2(*(line[-1] - line[0])[::-1]))
        line = crack_path(
            rng, line[0], heading, 2.6 * size, grain_px=rng.uniform(2, 5), roughness=log_uniform(rng, 0.015, 0.25)
        )
    side = blurred(_beyond(size, line, normal), log_uniform(rng, 0.4, 4))
    strong = rng.random() < 0.5
    if rng.random() < 0.6:
        shade(image, side * (rng.uniform(0.35, 0.85) if strong else rng.uniform(-0.3, 0.35)))
    else:
        _paint(image, side * rng.uniform(0.6 if strong else 0.3, 0.9), rng.uniform(30, 220) + rng.normal(0, 20, 3))
    if strong and rng.random() < 0.6:  # dirt or shadow under the lip
        rim = np.maximum(side - blurred(side, log_uniform(rng, 1.5, 10)), 0)
        shade(image, rim * _patchy(rng, size, 0.5) * rng.uniform(0.3, 1.2))


def cable(rng: Generator, image: Array) -> None:
    size = len(image)
    path, width = _curve(rng, size, 2 * size, rng.uniform(100, 600)), log_uniform(rng, 1.5, 16)
    cover = stroke((size, size), path, width)
    shade(image, blurred(np.roll(cover, rng.integers(-8, 9, 2), (0, 1)), rng.uniform(1, 5)) * rng.uniform(0, 0.5))
    _paint(image, blurred(cover, 0.7), _ink(rng))


def scratches(rng: Generator, image: Array) -> None:
    """Scratches, pencil lines and dried drips: as faint as hairlines, but smooth."""
    size = len(image)
    marks = np.zeros((size, size), np.float32)
    for _ in range(rng.integers(1, 5)):
        path = _curve(rng, size, rng.uniform(60, 1.6 * size), log_uniform(rng, 90, 1200))
        darkness = log_uniform(rng, 0.04, 0.4) * (1 if rng.random() < 0.75 else -1)
        marks += stroke((size, size), path, log_uniform(rng, 0.9, 5)) * darkness
    shade(image, blurred(marks * _patchy(rng, size, rng.uniform(0.2, 0.7)), rng.uniform(0.5, 1.6)))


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
    path = _curve(rng, size, size * rng.uniform(0.5, 3), log_uniform(rng, 25, 500))
    widths = width * np.exp(smooth_series(rng, len(path), 25) * rng.uniform(0, 0.25))
    cover = blurred(stroke((size, size), path, widths), width * rng.uniform(0.05, 0.3))
    period = log_uniform(rng, 1.5, 7)
    spray = smooth_field(rng, (size, size), period, period) * rng.uniform(0, 1.3)
    cover = np.clip((cover + spray * cover * (1.05 - cover) - 0.5) * rng.choice([1, 1, 1.5, 4]) + 0.5, 0, 1)
    _paint(image, cover * min(rng.uniform(0.4, 1.2), 0.97), _ink(rng))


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
            str(rng.integers(100_000)),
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


_HOW_OFTEN = {joint: 4, edge: 3, graffiti: 3, blotches: 3, scratches: 4, handwriting: 2, cable: 1, hardware: 1, runs: 1}
LOOKALIKES = [paint for paint, weight in _HOW_OFTEN.items() for _ in range(weight)]
