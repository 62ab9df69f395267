"""A labelled data set, whatever format it came in."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from crackwatch.arrays import Array, Image, Mask, Points
from crackwatch.capture.photos import Photo
from crackwatch.errors import CrackwatchError
from crackwatch.model.geometry import Size
from crackwatch.model.keyframe import Telemetry

_LINE_PX = 3
_OUTSIDE_SHARE = 0.02  # tools let a vertex stray a little beyond the picture


def is_crack(name: str) -> bool:
    return "crack" in name.lower()


def outer_boxes(mask: Mask) -> Array:
    """One (left, top, right, bottom) box for each connected piece."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxes: Array = np.array([cv2.boundingRect(outline) for outline in outlines], np.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


@dataclass
class Labels:
    """One upright photo's labels, by class name. Coordinates count pixel edges, as in CVAT and COCO."""

    path: Path
    image: Image
    masks: dict[str, Array] = field(default_factory=dict)  # uint8, 1 on the class
    bare_boxes: dict[str, Array] = field(default_factory=dict)  # the same for boxes that came without an outline

    @classmethod
    def of(cls, path: Path) -> "Labels":
        return cls(path, Photo(path, Telemetry()).read()[0])

    @property
    def size(self) -> Size:
        return self.image.shape[1], self.image.shape[0]

    def crack(self) -> Mask:
        return self.union(self.masks)

    def union(self, layers: dict[str, Array]) -> Mask:
        """Of the crack classes."""
        return np.asarray(
            np.any([np.zeros(self.size[::-1]), *(layer for name, layer in layers.items() if is_crack(name))], axis=0)
        )

    def region(self, name: str) -> Mask:
        blank = np.zeros(self.size[::-1], np.uint8)
        return np.asarray((self.masks.get(name, blank) | self.bare_boxes.get(name, blank)) > 0)

    def add_mask(self, name: str, mask: Mask, where: str) -> None:
        if mask.shape != self.size[::-1]:
            raise CrackwatchError(
                "{}: the mask is {}×{}, but the upright photo is {}×{}".format(where, *mask.shape[::-1], *self.size)
            )
        if mask.any():
            self._layer(self.masks, name)[mask] = 1

    def add_polygon(self, name: str, points: Points, where: str) -> None:
        cv2.fillPoly(self._layer(self.masks, name), [self._pixels(points, 3, where)], (1,))

    def add_line(self, name: str, points: Points, where: str) -> None:
        cv2.polylines(self._layer(self.masks, name), [self._pixels(points, 2, where)], False, (1,), _LINE_PX)

    def add_box(self, name: str, corners: Points, where: str) -> None:
        self._pixels(corners, 2, where)
        (left, top), (right, bottom) = corners.round().clip(0).astype(int)
        if right <= left or bottom <= top:
            raise CrackwatchError(f"{where}: the box has no area")
        self._layer(self.bare_boxes, name)[top:bottom, left:right] = 1

    def _layer(self, layers: dict[str, Array], name: str) -> Array:
        return layers.setdefault(name, np.zeros(self.size[::-1], np.uint8))

    def _pixels(self, points: Points, least: int, where: str) -> Array:
        if len(points) < least:
            raise CrackwatchError(f"{where}: the shape has {len(points)} points, and needs {least}")
        if not (np.abs(points / self.size - 0.5) <= 0.5 + _OUTSIDE_SHARE).all():
            raise CrackwatchError(f"{where}: the shape lies outside the photo")
        return np.floor(points.round(2)).astype(np.int32)  # formats keep different numbers of digits
