"""Sky, plants, ground and water, drawn behind, below and over a sample's concrete."""

import cv2
import numpy as np
from numpy.random import Generator

from crackwatch.arrays import Array, Points
from crackwatch.model.judgement import SURROUNDINGS
from crackwatch.simulate import spalls
from crackwatch.simulate.strokes import crack_path, smooth_field, smooth_series
from crackwatch_export.data.areas.canvas import Canvas, Stock, mean_colour, pick
from crackwatch_export.data.lookalikes import blurred, log_uniform, shade

_FINE = 2  # leaves and stems are drawn this much larger, and then reduced
_GREENS = ((45, 105, 65), (50, 70, 50), (50, 150, 120), (60, 115, 75), (55, 65, 50))  # BGR
_BROWNS = ((60, 100, 140), (45, 60, 80), (105, 140, 160))


class _Layer:
    """A clear sheet to draw plants on."""

    def __init__(self, size: int) -> None:
        self._size, self._drawn = size, np.zeros((size * _FINE, size * _FINE, 4), np.uint8)

    def line(self, path: Points, width_px: float, colour: Array) -> None:
        thickness = max(round(width_px * _FINE), 1)
        cv2.polylines(self._drawn, [(path * _FINE).astype(np.int32)], False, (*colour.tolist(), 255), thickness)

    def blobs(self, rng: Generator, places: Points, radius_px: float, colour: Array, contrast: float = 0.35) -> None:
        """Leaves or stones, each in its own light."""
        count = len(places)
        radii = radius_px * _FINE * rng.uniform(0.6, 1.3, (count, 1)) * (1, rng.uniform(0.4, 0.8))
        colours = colour * np.exp(rng.normal(0, contrast, (count, 1)) + rng.normal(0, contrast / 7, (count, 3)))
        rows = np.column_stack([places * _FINE, radii, rng.uniform(0, 180, count), colours]).astype(int).tolist()
        for x, y, long, short, turn, *own in rows:
            cv2.ellipse(self._drawn, (x, y), (long, short), turn, 0, 360, (*own, 255), -1)

    def reduced(self) -> tuple[Array, Array]:
        """The share of each pixel that is covered, and its colour."""
        small = cv2.resize(self._drawn, (self._size,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
        cover = small[..., 3] / 255
        return cover, small[..., :3] / np.maximum(cover, 0.01)[..., None]


class Surroundings:
    def __init__(self, rng: Generator, stock: Stock) -> None:
        self._rng, self._stock = rng, stock

    def add_background(self, canvas: Canvas) -> None:
        """A landscape beside or above the concrete, or all round it."""
        rng, size = self._rng, canvas.size
        if rng.random() < 0.14:
            cover = np.ones(canvas.shape, np.float32)
        else:
            outward = pick(rng, (0, np.pi, -np.pi / 2, rng.uniform(0, 7))) + rng.normal(0, 0.08)
            y, x = np.indices(canvas.shape, np.float32) - size / 2
            across = x * np.float32(np.cos(outward)) + y * np.float32(np.sin(outward))
            cover = np.clip(across - rng.uniform(-0.3, 0.42) * size, 0, 1)
            if rng.random() < 0.35:  # a pier has two edges
                cover = np.maximum(cover, np.clip(-across - rng.uniform(0.2, 0.45) * size, 0, 1))
        landscape = self._landscape(canvas)
        if rng.random() < 0.35:  # the lens is focused on the concrete
            landscape = blurred(landscape, rng.uniform(0.6, 2.5))
        canvas.overlay(blurred(cover, 0.6), landscape, SURROUNDINGS)

    def add_ground(self, canvas: Canvas) -> None:
        """Paving, soil, rubble or water, which runs from the wall's foot towards the camera."""
        rng, size = self._rng, canvas.size
        slope = rng.normal(0, 0.12)
        foot = rng.uniform(0.5, 0.95) * size + slope * (np.arange(size) - size / 2)
        foot += pick(rng, (0, 0, 2, 5)) * smooth_series(rng, size, rng.uniform(6, 40))
        cover = np.clip(np.arange(size)[:, None] - foot, 0, 1).astype(np.float32)
        shade(canvas.image, blurred(cover, rng.uniform(1, 6)) * rng.uniform(0, 0.7))
        ground = self._ground(canvas, float(foot.min()))
        if rng.random() < 0.5:  # the same light, and much the same stone
            ground *= (mean_colour(canvas.image) / mean_colour(ground)) ** 0.7
        canvas.overlay(cover, ground * np.float32(rng.uniform(0.6, 1.15)), SURROUNDINGS)

    def add_plants(self, canvas: Canvas) -> None:
        """A creeper, weeds or a bush in front of the concrete."""
        rng, layer = self._rng, _Layer(canvas.size)
        grow, colour = pick(rng, (self._creeper, self._creeper, self._creeper, self._weeds, self._bush)), self._green()
        leaf_px = log_uniform(rng, 1.1, 6)
        for _ in range(rng.integers(1, 4)):
            grow(layer, canvas.size, leaf_px, colour)
        cover, fill = layer.reduced()
        shade(canvas.image, blurred(np.roll(cover, rng.integers(-2, 3, 2), (0, 1)), 1) * rng.uniform(0, 0.6))
        canvas.blend(cover, fill)
        # The concrete that shows between the leaves cannot be inspected either.
        canvas.label(blurred(cv2.dilate(cover, np.ones((5, 5), np.uint8)), 1.2) > 0.35, SURROUNDINGS)

    def _green(self) -> Array:
        rng = self._rng
        colour = pick(rng, _GREENS if rng.random() < 0.8 else _BROWNS)
        return np.asarray(colour * np.exp(rng.normal(0, 0.22) + rng.normal(0, 0.07, 3)))

    def _creeper(self, layer: _Layer, size: int, leaf_px: float, colour: Array) -> None:
        rng = self._rng
        heading = pick(rng, (-np.pi / 2, -np.pi / 2, np.pi / 2, rng.uniform(0, 7))) + rng.normal(0, 0.25)
        length = rng.uniform(0.5, 1.5) * size
        start = rng.uniform(0.1, 0.9, 2) * size - length / 2 * np.array([np.cos(heading), np.sin(heading)])
        stem = crack_path(rng, start, heading, length, grain_px=4, roughness=0.03)
        bark = np.array([45, 50, 62]) * rng.uniform(0.6, 1.6)
        layer.line(stem, leaf_px * rng.uniform(0.3, 0.7), bark)
        shoots = [stem]
        for fork in stem[rng.integers(len(stem), size=int(length / leaf_px * rng.uniform(0.03, 0.25)))]:
            way = heading + pick(rng, (-1, 1)) * rng.uniform(0.6, 1.4)
            shoots.append(crack_path(rng, fork, way, leaf_px * log_uniform(rng, 5, 30), grain_px=4, roughness=0.04))
            layer.line(shoots[-1], leaf_px * 0.2, bark)
        points = np.vstack(shoots)
        leaves = points[rng.integers(len(points), size=int(len(points) * rng.uniform(1, 5) / leaf_px))]
        layer.blobs(rng, leaves + rng.normal(0, leaf_px, leaves.shape), leaf_px, colour)

    def _weeds(self, layer: _Layer, size: int, leaf_px: float, colour: Array) -> None:
        rng = self._rng
        root, height = np.array([rng.uniform(0, size), rng.uniform(0.7, 1.1) * size]), rng.uniform(0.15, 0.6) * size
        up = np.linspace(0, 1, 6)[:, None]
        for _ in range(rng.integers(15, 90)):
            bend = np.array([rng.normal(0, 0.35), 0.2]) * up**2 + np.array([rng.normal(0, 0.2), -1]) * up
            blade = root + (rng.normal(0, height / 4), 0) + bend * height * rng.uniform(0.4, 1)
            layer.line(blade, leaf_px * rng.uniform(0.2, 0.5), colour * log_uniform(rng, 0.5, 1.6))

    def _bush(self, layer: _Layer, size: int, leaf_px: float, colour: Array) -> None:
        rng = self._rng
        centre, radius = rng.uniform(0, size, 2), log_uniform(rng, 8, 45)
        count = min(int(3 * (radius / leaf_px) ** 2) + 5, 500)
        layer.blobs(rng, centre + rng.normal(0, radius / 2, (count, 2)), leaf_px, colour)

    def _foliage(self, canvas: Canvas) -> Array:
        rng, real = self._rng, self._stock.sources.landscapes
        if real and rng.random() < 0.6:
            return self._stock.cut(real, log_uniform(rng, 0.9, 3.5)) * np.float32(log_uniform(rng, 0.45, 1.1))
        periods = log_uniform(rng, 1.5, 5) * np.array([1, 3, 11])
        light = sum(smooth_field(rng, canvas.shape, period, period) * rng.uniform(0.08, 0.35) for period in periods)
        mixed = np.clip(0.5 + smooth_field(rng, canvas.shape, 50, 50), 0, 1)[..., None] * pick(rng, (0, 1))
        return np.asarray(np.exp(light)[..., None] * (self._green() * mixed + self._green() * (1 - mixed)), np.float32)

    def _sky(self, canvas: Canvas) -> Array:
        rng = self._rng
        blue = np.array([rng.uniform(200, 255), 0, 0]) + np.array([0, 1, 0.8]) * rng.uniform(130, 215)
        blue[2] -= rng.uniform(0, 40)
        haze = np.linspace(0, rng.uniform(0, 0.7), canvas.size)[:, None]
        clouds = sum(smooth_field(rng, canvas.shape, 2 * period, period) * period / 90 for period in (5, 15, 45))
        white = np.clip(haze + pick(rng, (0, 1)) * np.maximum(clouds + rng.normal(0, 0.4), 0), 0, 1)[..., None]
        return np.asarray(blue + white * (rng.uniform(215, 270) - blue), np.float32)

    def _landscape(self, canvas: Canvas) -> Array:
        rng, size = self._rng, canvas.size
        view = self._stock.blank(self._sky(canvas))
        if rng.random() < 0.2:  # overcast or burnt out
            view.image[:] = rng.uniform(235, 290)
        treetops = rng.uniform(-0.5, 1) * size + log_uniform(rng, 3, 30) * smooth_series(rng, size, 40)
        ragged = rng.uniform(1, 12) * smooth_field(rng, canvas.shape, 4, 4)
        view.blend(
            np.clip(np.arange(size)[:, None] - treetops + ragged, 0, 1).astype(np.float32), self._foliage(canvas)
        )
        if rng.random() < 0.25:  # bare trees
            layer = _Layer(size)
            for _ in range(rng.integers(10, 60)):
                bough = crack_path(rng, rng.uniform(0, size, 2), rng.normal(-1.6, 0.6), 90, grain_px=6, roughness=0.05)
                layer.line(bough, log_uniform(rng, 0.4, 2.5), np.array([50, 55, 62]) * rng.uniform(0.5, 2))
            view.blend(*layer.reduced())
        if rng.random() < 0.4:
            self.add_ground(view)
        return view.image

    def _ground(self, canvas: Canvas, foot: float) -> Array:
        rng, sources, kind = self._rng, self._stock.sources, self._rng.random()
        if kind < 0.25:
            return self._rubble(canvas)
        if kind < 0.32:  # water
            ripples = smooth_field(rng, canvas.shape, log_uniform(rng, 8, 40), rng.uniform(1.5, 4))[..., None]
            colour = np.array(pick(rng, ((150, 115, 80), (80, 100, 90), (90, 115, 125))))
            return np.asarray(colour * (1 + rng.uniform(0.05, 0.25) * ripples), np.float32)
        if kind < 0.52 and sources.soil:
            plan = self._stock.cut(sources.soil, log_uniform(rng, 0.3, 1.5))
            grey = plan.mean(axis=2, keepdims=True) * np.array([0.75, 0.95, 1.15], np.float32)
            plan = (plan + pick(rng, (0, 0.6, 1)) * (grey - plan)) * np.float32(rng.uniform(0.9, 1.8))
        elif kind < 0.75 and sources.paving:
            plan = self._stock.cut(sources.paving, log_uniform(rng, 0.6, 2.5))
        else:
            plan = self._cobbles(canvas)
        return self._receding(plan, foot)

    def _rubble(self, canvas: Canvas) -> Array:
        rng, layer = self._rng, _Layer(canvas.size)
        colour = rng.uniform(80, 180) * np.exp(rng.uniform(0, 0.2) * np.array([-1, 0, 0.7]))
        heap = self._stock.blank(spalls.broken_face(rng, canvas.shape, log_uniform(rng, 2, 7), colour))
        layer.blobs(rng, rng.uniform(0, canvas.size, (300, 2)), log_uniform(rng, 2, 12), colour, 0.2)
        cover, fill = layer.reduced()
        shade(heap.image, blurred(np.roll(cover, 3, 0), 1.2) * rng.uniform(0.3, 0.8))
        heap.blend(cover, fill * (heap.image / heap.image.mean()) ** 0.4)
        return heap.image

    def _cobbles(self, canvas: Canvas) -> Array:
        rng, stone_px = self._rng, int(log_uniform(self._rng, 3, 12))
        y, x = np.indices(canvas.shape) + smooth_field(rng, canvas.shape, 12, 12) * rng.uniform(0.3, 1.5) + 20
        row = (y // stone_px).astype(int)
        x = x + rng.uniform(0, stone_px, row.max() + 1)[row]
        column = (x // stone_px).astype(int)
        tones = np.exp(rng.normal(0, rng.uniform(0.05, 0.2), (row.max() + 1, column.max() + 1)))[row, column]
        joints = (np.minimum(y % stone_px, x % stone_px) < 1.1) * rng.uniform(0.25, 0.6)
        colour = rng.uniform(80, 170) * np.exp(rng.normal(0, 0.07, 3))
        return np.asarray((tones * (1 - joints))[..., None] * colour, np.float32)

    def _receding(self, plan: Array, foot: float) -> Array:
        """Level ground as an upright camera sees it, from the row of the wall's foot down."""
        rng, size = self._rng, len(plan)
        horizon = foot - rng.uniform(0.15, 0.9) * size
        y, x = np.indices((_FINE * size,) * 2, np.float32) / _FINE
        distance = (size - horizon) / np.maximum(y - horizon, 0.1 * size)
        across, along = (x - size / 2) * distance, distance * (size - horizon) * rng.uniform(1, 2.5)
        map_x, map_y = (
            each.astype(np.float32) * np.float32(0.7) for each in (across + rng.normal(0, 0.4) * along, along)
        )
        seen = cv2.remap(plan, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        return cv2.resize(seen, (size, size), interpolation=cv2.INTER_AREA)
