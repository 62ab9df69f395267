"""What comes between the concrete and the file: the drone itself, burnt-in text, black bars and a wide lens."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from crackwatch.arrays import Image
from crackwatch.model.geometry import Size, centre, grid, lengths
from crackwatch.simulate.strokes import crack_path


def with_rig(pictures: Iterable[Image], seed: int) -> Iterator[Image]:
    """A trembling wire that is as crooked as a crack, a leg, and a line of text."""
    rng = np.random.default_rng(seed)
    wire = crack_path(rng, np.array([rng.uniform(150, 850), 0]), 1.4, 260, grain_px=3.5, roughness=0.1)
    for index, picture in enumerate(pictures):
        (height, width), zoom = picture.shape[:2], picture.shape[1] / 1000
        shaken = ((wire + rng.normal(0, 0.4, 2)) * zoom).round().astype(np.int32)
        cv2.polylines(picture, [shaken], False, (30, 30, 30), max(round(3 * zoom), 2), cv2.LINE_AA)
        cv2.line(picture, (width, round(0.6 * height)), (round(0.84 * width), height), (25, 25, 25), round(20 * zoom))
        place = round(20 * zoom), height - round(20 * zoom)
        cv2.putText(
            picture, f"H 6.1m  {index // 30:02}s", place, cv2.FONT_HERSHEY_SIMPLEX, 0.7 * zoom, (255, 255, 255), 2
        )
        yield picture


def with_bars(pictures: Iterable[Image], share: float = 0.125) -> Iterator[Image]:
    for picture in pictures:
        bar = round(share * picture.shape[1])
        picture[:, :bar] = picture[:, -bar:] = 0
        yield picture


def through_wide_lens(pictures: Iterable[Image], size: Size, barrel: float) -> Iterator[Image]:
    """The middle of larger pictures, bent so that the frame's corner shows what lies `barrel` farther out."""
    offsets = grid(size, *size).reshape(*size[::-1], 2) - centre(size)
    straight = offsets * (1 + barrel * (2 * lengths(offsets) / np.hypot(*size)) ** 2)[..., None]
    for picture in pictures:
        x, y = np.moveaxis((straight + centre((picture.shape[1], len(picture)))).astype(np.float32), -1, 0)
        yield cv2.remap(picture, np.ascontiguousarray(x), np.ascontiguousarray(y), cv2.INTER_LINEAR)
