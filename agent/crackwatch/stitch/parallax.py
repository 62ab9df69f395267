"""Compares a picture with one from a little farther on, to tell how well a motion explains each pixel."""

from functools import cached_property

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Homography, Mask
from crackwatch.model.geometry import grid, inside, lengths
from crackwatch.stitch.planes import Layer, Matches
from crackwatch.stitch.texture import detail

BLOCK_PX = 2  # results are for blocks of this side
_WINDOW = (7, 7)  # blocks
_NOISE = 0.15  # in grey levels: weaker detail is not brought up
_MATCH_STEP, _LEAST_MATCH = 4, 0.7
_RELIEF = 0.1  # of the motion: this much off its plane, a pixel still belongs to the face
_LEAST_SLACK_PX = 1.0
_MOVED_PX = 3.0
_SOME_ENERGY = 100


def _blocks(values: Array) -> Array:
    return cv2.resize(values, (values.shape[1] // BLOCK_PX, len(values) // BLOCK_PX), interpolation=cv2.INTER_AREA)


def _windowed(values: Array) -> Array:
    return cv2.blur(_blocks(values), _WINDOW)


def _grain(fine: Array) -> Grey:
    """Detail of even contrast, so that a bold edge does not outvote the concrete beside it."""
    return np.asarray(cv2.convertScaleAbs(fine / (cv2.blur(np.abs(fine), (9, 9)) + _NOISE), alpha=20, beta=128))


def _lengths(vectors: Array) -> Array:
    """Several times faster than NumPy, for a whole picture of them."""
    x, y = cv2.split(vectors)
    return np.asarray(cv2.magnitude(x, y))


def _signed(grain: Grey) -> Array:
    return np.asarray(np.subtract(grain, 128, dtype=np.float32))


class Parallax:
    """Both pictures are thumbnails of one size. `guess` is roughly the flow at each pixel."""

    def __init__(self, here: Grey, there: Grey, guess: Array) -> None:
        height, width = len(here) // BLOCK_PX, here.shape[1] // BLOCK_PX
        self.size = width * BLOCK_PX, height * BLOCK_PX
        self._pictures = [np.ascontiguousarray(each[: self.size[1], : self.size[0]]) for each in (here, there)]
        fine, other_fine = map(detail, self._pictures)
        self._here, self._there, self._guess = _signed(_grain(fine)), _grain(other_fine), guess
        self._energy = _windowed(self._here**2)
        self.contrast = _windowed(np.abs(fine))  # in grey levels
        self.points = grid(self.size, width, height).reshape(height, width, 2).astype(np.float32)

    def _correlation(self, other: Grey) -> Array:
        moved = _signed(other)
        energy = np.sqrt(np.maximum(self._energy * _windowed(moved**2), 0))
        return np.asarray(_windowed(self._here * moved) / (energy + 20))

    def _moved_by(self, motion: Homography) -> Array:
        return cv2.warpPerspective(
            self._there, motion, self.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=(128,)
        )

    @cached_property
    def _flow(self) -> tuple[Array, Array]:
        """Where each block went, and how well it matches there."""
        here, there = (cv2.addWeighted(each, 3, cv2.blur(each, (41, 41)), -3, 128) for each in self._pictures)
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        search.setFinestScale(1)
        flow = search.calc(here, there, self._guess[: self.size[1], : self.size[0]].copy())
        x, y = (np.arange(side, dtype=np.float32) for side in self.size)
        moved = cv2.remap(
            self._there, flow[..., 0] + x, flow[..., 1] + y[:, None], cv2.INTER_LINEAR, borderValue=(128,)
        )
        return self.points + _blocks(flow), self._correlation(moved)

    @property
    def matched_share(self) -> float:
        """Of the blocks with any detail, those that the flow has followed."""
        detailed = self._energy > _SOME_ENERGY
        return float((self._flow[1][detailed] > _LEAST_MATCH).sum() / max(detailed.sum(), 1))

    def matches(self) -> tuple[Matches, int]:
        """Those of the flow that can be trusted and that move, and how many places were tried."""
        sample = np.s_[_MATCH_STEP // 2 :: _MATCH_STEP, _MATCH_STEP // 2 :: _MATCH_STEP]
        here, there, likeness = (layer[sample] for layer in (self.points, *self._flow))
        kept = (likeness > _LEAST_MATCH) & inside(there, self.size) & (lengths(there - here) > _LEAST_SLACK_PX)
        return Matches(here[kept].astype(float), there[kept].astype(float)), kept.size

    def support(self, layer: Layer) -> Array:
        """For each block, from 0 to 1, how well it moves with the layer."""
        support, (went, likeness) = np.zeros_like(self.contrast), self._flow
        for motion in layer.motions:
            expected = cv2.perspectiveTransform(self.points, motion)
            slack = _LEAST_SLACK_PX + _RELIEF * _lengths(expected - self.points)
            np.maximum(support, likeness * (1 - _lengths(went - expected) / (3 * slack)), out=support)
        np.maximum(support, self._correlation(self._moved_by(layer.motions[0])), out=support)
        return support

    def stays_in_view(self, layer: Layer) -> Mask:
        margin = _WINDOW[0]
        there = self._destinations(layer)
        return inside(there - margin, (self.size[0] - 2 * margin, self.size[1] - 2 * margin))

    @cached_property
    def stillness(self) -> Array:
        """How well each block stays where it is."""
        return self._correlation(self._there)

    def moves(self, layer: Layer) -> Mask:
        return np.asarray(_lengths(self._destinations(layer) - self.points) > _MOVED_PX)

    def _destinations(self, layer: Layer) -> Array:
        return cv2.perspectiveTransform(self.points, layer.motions[0])

    def fetched(self, mask: Mask, layer: Layer) -> Mask:
        """The mask's value at the block that the layer brings to each block."""
        source = cv2.perspectiveTransform(self.points, np.linalg.inv(layer.motions[0])) / BLOCK_PX
        return np.asarray(cv2.remap(mask.view(np.uint8), source[..., 0], source[..., 1], cv2.INTER_NEAREST) > 0)
