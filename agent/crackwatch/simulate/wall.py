"""A generated wall of board-formed concrete, with cracks whose place and size are known."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from crackwatch.arrays import Array, Image, Mask, Points
from crackwatch.model.geometry import Size, bounds, inside, lengths, path_length
from crackwatch.simulate import spalls
from crackwatch.simulate.strokes import crack_path, smooth_field, smooth_series, stroke

_PANEL_PX = (1250, 620)
_CEMENT_BGR = np.array([160, 168, 172], np.float32)
_RUST_BGR = np.array([0.9, 0.55, 0.15], np.float32)


@dataclass(frozen=True)
class TrueCrack:
    path: Points
    width_px: float

    @property
    def length_px(self) -> float:
        return path_length(self.path)

    @property
    def angle_deg(self) -> float:
        """Of the least-squares line, 0 to 90 from horizontal."""
        x, y = np.abs(np.linalg.svd(self.path - self.path.mean(axis=0), full_matrices=False)[2][0])
        return float(np.degrees(np.arctan2(y, x)))


@dataclass(frozen=True)
class Wall:
    image: Image
    cracks: list[TrueCrack]
    spalls: list[Mask] = field(default_factory=list)


def _formwork(rng: np.random.Generator, tone: Array, rust: Array) -> None:
    """Panels of slightly different tone, the ridges between them, and tie holes that weep rust."""
    height, width = tone.shape
    across, down = (
        range(int(rng.integers(pitch)) - pitch, extent, pitch)
        for pitch, extent in zip(_PANEL_PX, (width, height), strict=True)
    )
    for left in across:
        for top in down:
            panel = tone[max(top, 0) : top + _PANEL_PX[1], max(left, 0) : left + _PANEL_PX[0]]
            panel += rng.normal(0, 0.022)
            for x in (left + _PANEL_PX[0] // 4, left + 3 * _PANEL_PX[0] // 4):
                y = top + _PANEL_PX[1] // 2
                if 30 < x < width - 30 and 30 < y < height - 30:
                    cv2.circle(tone, (x, y + 2), 20, (1.08,), -1)
                    cv2.circle(tone, (x, y), 18, (0.74,), -1)
                    cv2.circle(tone, (x, y - 3), 11, (0.4,), -1)
                    run = rust[y : y + 280, x - 24 : x + 25]
                    run += np.outer(np.linspace(1, 0, 280)[: len(run)], np.hanning(49)) * max(rng.normal(0, 0.12), 0)
    for lines, view in ((across, tone.T), (down, tone)):
        for line in (line for line in lines if 3 < line < len(view) - 4):
            wear = 1 + 0.4 * smooth_series(rng, view.shape[1], 40) + 0.2 * smooth_series(rng, view.shape[1], 5)
            view[line - 1 : line + 4] -= np.outer([0.06, 0.2, 0.14, -0.03, -0.06], wear)


def concrete(rng: np.random.Generator, size: Size) -> Array:
    """Sound concrete, as float32 BGR."""
    shape = size[::-1]
    tone = np.ones(shape, np.float32)
    for period_x, period_y, contrast in (
        (700, 700, 0.035),
        (160, 200, 0.02),
        (45, 45, 0.013),
        (13, 13, 0.012),
        (4, 4, 0.016),
        (1.7, 1.7, 0.02),
        (260, 9, 0.005),
    ):
        tone += contrast * smooth_field(rng, shape, period_x, period_y)
    damp = np.clip(smooth_field(rng, shape, 600, 900) - 0.2, 0, 1)
    tone -= 0.07 * damp * np.clip(smooth_field(rng, shape, 28, 600) + 0.6, 0, 2)
    rust = np.zeros(shape, np.float32)
    _formwork(rng, tone, rust)
    pores = np.zeros(shape, np.uint8)
    for _ in range(tone.size // 4000):
        axes = np.minimum((rng.pareto(2.2) + 0.6) * rng.uniform(0.8, 1.4, 2), 9)
        cv2.ellipse(
            pores,
            (tuple(rng.random(2) * size), tuple(2 * axes), rng.uniform(0, 180)),
            (rng.uniform(40, 150),),
            -1,
            cv2.LINE_AA,
        )
    tone *= 1 - (pores.astype(np.float32) - 0.3 * np.roll(pores, 2, axis=0)) / np.float32(255)
    tone = cv2.GaussianBlur(tone, (3, 3), 0.6)
    rust += 0.012 * smooth_field(rng, shape, 400, 400)
    planes: list[Array] = [
        tone * cement * (1 - rust * stain) for cement, stain in zip(_CEMENT_BGR, _RUST_BGR, strict=True)
    ]
    return np.asarray(cv2.merge(planes))


def _carve(rng: np.random.Generator, image: Array, crack: TrueCrack, darkness: float | None) -> None:
    left, top, right, bottom = (
        (bounds(crack.path) + np.array([-1, -1, 1, 1]) * (crack.width_px + 4)).astype(int).clip(0)
    )
    window = image[top:bottom, left:right]
    cover = stroke((window.shape[0], window.shape[1]), crack.path - (left, top), crack.width_px)
    # Lines are drawn in quarter pixels. This makes the darkened area exactly that of the stated width.
    cover *= crack.width_px * crack.length_px / cover.sum()
    depth = (darkness or rng.uniform(0.66, 0.88)) + 0.05 * smooth_field(rng, (window.shape[0], window.shape[1]), 25, 25)
    window *= 1 - np.minimum(cover * depth, 0.95)[:, :, None]


def scattered_cracks(
    rng: np.random.Generator, size: Size, count: int, widths_px: tuple[float, float] = (1.5, 8), margin_px: float = 200
) -> list[TrueCrack]:
    """Up to `count` cracks that keep well clear of each other and of the wall's edge."""
    cracks: list[TrueCrack] = []
    for _ in range(300 * count):
        width = float(np.exp(rng.uniform(*np.log(widths_px))))
        path = crack_path(
            rng,
            rng.random(2) * size,
            rng.uniform(0, 2 * np.pi),
            rng.uniform(280, 900),
            grain_px=3.5,
            roughness=rng.uniform(0.06, 0.1),
        )
        clear = inside(path - margin_px, (int(size[0] - 2 * margin_px), int(size[1] - 2 * margin_px))).all()
        if clear and all(lengths(path[::8, None] - other.path[::8]).min() > 150 for other in cracks):
            cracks.append(TrueCrack(path, width))
        if len(cracks) == count:
            break
    return cracks


def _covered(photo: Image, size: Size) -> Array:
    zoom = max(*np.divide(size, photo.shape[1::-1]), 1)
    return cv2.resize(photo, np.ceil(np.multiply(photo.shape[1::-1], zoom)).astype(int).tolist())[
        : size[1], : size[0]
    ].astype(np.float32)


def generate_wall(
    size: Size, seed: int, cracks: int | Sequence[TrueCrack] = 6, photo: Image | None = None, depth: float | None = None
) -> Wall:
    """Of generated concrete, or of a photograph, enlarged if need be. `depth` is each crack's darkness."""
    rng = np.random.default_rng(seed)
    image = concrete(rng, size) if photo is None else _covered(photo, size)
    chosen = scattered_cracks(rng, size, cracks) if isinstance(cracks, int) else list(cracks)
    for crack in chosen:
        _carve(rng, image, crack, depth)
    return Wall(cv2.convertScaleAbs(image), chosen)


def with_spall(wall: Wall, centre: tuple[int, int], radius_px: int, seed: int, *, bar: bool = True) -> Wall:
    rng, image, area = np.random.default_rng(seed), wall.image.copy(), np.zeros(wall.image.shape[:2], bool)
    origin = np.maximum(np.subtract(centre, 3 * radius_px), 0)
    window = np.s_[origin[1] : centre[1] + 3 * radius_px, origin[0] : centre[0] + 3 * radius_px]
    part, heading = image[window].astype(np.float32), rng.normal(0, 0.2)
    shape = part.shape[0], part.shape[1]
    area[window] = spalls.ragged_area(rng, shape, centre - origin, (1.3 * radius_px, radius_px / 1.3), heading)
    spalls.hollow_out(rng, part, area[window], spalls.broken_face(rng, shape, 11, 0.8 * _CEMENT_BGR), radius_px / 10)
    if bar:
        spalls.lay_bar(rng, part, area[window], centre - origin, heading, radius_px / 5)
    image[window] = part.clip(0, 255)
    return Wall(image, wall.cracks, [*wall.spalls, area])


def sample_wall(side_px: int) -> Wall:
    """A small wall with one plain crack, the same each time, to check networks against."""
    path = crack_path(
        np.random.default_rng(0), side_px * np.array([0.15, 0.3]), 0.5, 0.7 * side_px, grain_px=3.5, roughness=0.08
    )
    return generate_wall((side_px, side_px), 41, [TrueCrack(path, 3.0)])
