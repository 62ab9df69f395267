"""The shapes that a face can have. Both are mapped flat; a cylinder's map repeats."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from crackwatch.arrays import Array, Points


@dataclass(frozen=True)
class Plane:
    """Also a round pier, unrolled, until the camera has been all the way round it."""

    @property
    def girth(self) -> None:
        return None

    def scaled(self, factor: float) -> "Plane":
        return self

    def shortest(self, vectors: Points) -> Points:
        return vectors

    def in_space(self, points: Points) -> Array:
        return np.column_stack([points, np.zeros(len(points))])

    def unbroken(self, path: Points) -> Points:
        return path

    def repeats(self, box: Array, window: Array) -> Points:
        return np.zeros((1, 2))


@dataclass(frozen=True)
class Cylinder:
    girth: float  # x comes back to the same place after this

    def scaled(self, factor: float) -> "Cylinder":
        return Cylinder(self.girth * factor)

    def shortest(self, vectors: Points) -> Points:
        """The shortest way round."""
        return np.asarray(vectors - np.round(vectors / self.girth) * (self.girth, 0))

    def in_space(self, points: Points) -> Array:
        """(n, 3), so that points near each other on the pier are near in a search tree."""
        radius = self.girth / (2 * np.pi)
        return np.column_stack([radius * np.sin(turn := points[:, 0] / radius), points[:, 1], radius * np.cos(turn)])

    def unbroken(self, path: Points) -> Points:
        """A path in one piece, though it crosses the place where the pier was cut open."""
        return np.column_stack([np.unwrap(path[:, 0], period=self.girth), path[:, 1]])

    def repeats(self, box: Array, window: Array) -> Points:
        """The shifts that bring `box` onto each turn on which it meets `window`."""
        turns = np.arange(np.ceil((window[0] - box[2]) / self.girth), (window[2] - box[0]) / self.girth)
        return np.outer(turns, (self.girth, 0))


Shape: TypeAlias = Plane | Cylinder


def shape_of(girth: float | None) -> Shape:
    return Cylinder(girth) if girth else Plane()


def touching(shape: Shape, boxes: Array, box: Array, margin: float = 0) -> Array:
    apart = shape.shortest((boxes[..., :2] + boxes[..., 2:] - box[:2] - box[2:]) / 2)
    reach = (boxes[..., 2:] - boxes[..., :2] + box[2:] - box[:2]) / 2 + margin
    return np.asarray((np.abs(apart) <= reach).all(axis=-1))


@dataclass(frozen=True)
class Strip:
    """The part of a frame in which a round pier is as good as flat, in frame pixels."""

    centre_x: float
    half_width: float

    def offsets(self, points: Points) -> Array:
        """From its centre, in half widths."""
        return np.asarray(np.abs(points[..., 0] - self.centre_x) / self.half_width)
