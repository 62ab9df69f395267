"""A square sample while it is being drawn, and the real pictures that it is drawn with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from crackwatch.arrays import Array, Image, Mask, Points
from crackwatch_export.data.areas.sources import AreaSources
from crackwatch_export.data.lookalikes import blurred, log_uniform
from crackwatch_export.data.photos import LabelledPhoto

_Choice = TypeVar("_Choice")


def pick(rng: Generator, choices: Sequence[_Choice]) -> _Choice:
    return choices[int(rng.integers(len(choices)))]


def mean_colour(image: Array) -> Array:
    """Never quite zero, so that it can be divided by."""
    return np.array(cv2.mean(image)[:3], np.float32) + 1


@dataclass
class Canvas:
    classes: Sequence[str]
    image: Array  # float32 BGR
    regions: Array  # a bit for each class
    doubtful: Array  # the same, where that class's label may be wrong

    @property
    def size(self) -> int:
        return len(self.image)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def bit(self, kind: str | None) -> int:
        """0 for a class that this model does not learn."""
        return 1 << self.classes.index(kind) if kind in self.classes else 0

    def showing(self, kind: str) -> Mask:
        return np.asarray(self.regions & self.bit(kind) > 0)

    def blend(self, cover: Array, fill: Array) -> None:
        self.image += cover[..., None] * (fill - self.image)

    def overlay(self, cover: Array, fill: Array, kind: str | None = None) -> None:
        """Puts something in front of all that is there. Without a kind it is sound concrete."""
        self.blend(cover, fill)
        self.label(cover > 0.5, kind)

    def label(self, area: Mask, kind: str | None) -> None:
        self.regions[area] = self.bit(kind)
        self.doubtful[area] = 0

    def polygon(self, corners: Points) -> Array:
        """The share of each pixel that it covers."""
        return blurred(cv2.fillPoly(np.zeros(self.shape, np.float32), [corners.astype(np.int32)], (1,)), 0.7)


class Stock:
    """Cuts turned and scaled squares from the sources."""

    def __init__(self, rng: Generator, sources: AreaSources, size: int) -> None:
        self._rng, self.sources, self._size = rng, sources, size

    def window(self, layers: Sequence[Array], view: float, aim: Array | None, turn_deg: float) -> list[Array]:
        """A square that is `view` times as wide as the picture's shorter side. The first layer is the picture."""
        extent = np.array(layers[0].shape[1::-1])
        zoom = self._size / (view * extent.min())
        margin = np.minimum(self._size / zoom / 2, extent / 2)
        centre = self._rng.uniform(margin, extent - margin) if aim is None else aim
        if zoom < 0.6:  # warping alone would alias
            layers = [cv2.blur(layers[0], (round(1 / zoom),) * 2), *layers[1:]]
        mapping = cv2.getRotationMatrix2D(tuple(centre.tolist()), turn_deg, zoom)
        mapping[:, 2] = mapping[:, 2] + self._size / 2 - centre
        return [
            cv2.warpAffine(layer, mapping, (self._size,) * 2, flags=int(index == 0), borderMode=cv2.BORDER_REFLECT)
            for index, layer in enumerate(layers)
        ]

    def _any_turn(self) -> float:
        rng = self._rng
        return float(rng.uniform(0, 360) if rng.random() < 0.4 else 90 * rng.integers(4) + rng.normal(0, 4))

    def crop(self, photo: LabelledPhoto, view: float, aim: Array | None = None, *, upright: bool = False) -> Canvas:
        turn_deg = self._rng.normal(0, 8) if upright else self._any_turn()
        image, regions, doubtful = self.window([photo.image, *photo.layers()[3:]], view, aim, turn_deg)
        return Canvas(self.sources.classes, image.astype(np.float32), regions, doubtful)

    def blank(self, image: Array) -> Canvas:
        regions, doubtful = np.zeros((2, self._size, self._size), np.int32)
        return Canvas(self.sources.classes, image, regions, doubtful)

    def cut(self, pictures: Sequence[Image], view: float) -> Array:
        return self.window([pick(self._rng, pictures)], view, None, self._any_turn())[0].astype(np.float32)

    def sound(self) -> Array:
        """Concrete, render or masonry with no spall."""
        shares, sets = zip(*((share, pictures) for share, pictures in self.sources.sound if pictures), strict=True)
        chosen = self._rng.choice(len(sets), p=np.divide(shares, sum(shares)))
        return self.cut(sets[chosen], log_uniform(self._rng, 0.35, 1.6))

    def painted(self, image: Array) -> Array:
        rng, mean = self._rng, mean_colour(image)
        hue = np.exp(rng.normal(0, pick(rng, (0.04, 0.1, 0.35)), 3)).clip(0.3, 1.2)
        colour = (rng.uniform(110, 230) * hue).astype(np.float32)
        return np.asarray((1 + (image / mean - 1) * log_uniform(rng, 0.06, 1)) * colour, np.float32)

    def surface(self) -> Array:
        return self.painted(self.sound()) if self._rng.random() < 0.4 else self.sound()
