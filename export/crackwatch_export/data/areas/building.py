"""What is built onto a sample's concrete: more faces, beams, openings, railings and steelwork."""

import cv2
import numpy as np
from numpy.random import Generator

from crackwatch.arrays import Array, Points
from crackwatch.model.judgement import STEEL
from crackwatch.simulate.strokes import smooth_field, stroke
from crackwatch_export.data.areas.canvas import Canvas, Stock, pick
from crackwatch_export.data.lookalikes import blurred, log_uniform, shade


class Building:
    def __init__(self, rng: Generator, stock: Stock) -> None:
        self._rng, self._stock = rng, stock

    def add_face(self, canvas: Canvas) -> None:
        """Another piece of concrete: unlike the wall, as a spall is, but with straight edges."""
        cover = canvas.polygon(self._rectangle(canvas.size))
        self._cast_shadow(canvas, cover)
        canvas.overlay(cover, self._stock.surface() * np.float32(log_uniform(self._rng, 0.2, 1.3)))

    def add_beams(self, canvas: Canvas) -> None:
        """Girders, ledges or steps of concrete. Without them, all that has a girder's shape would be steel."""
        rng, size = self._rng, canvas.size
        turn = pick(rng, (0, np.pi / 2, rng.uniform(0, np.pi))) + rng.normal(0, 0.08)
        y, x = np.indices(canvas.shape, np.float32) - size / 2
        along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
        across = across / (1 + along / size * rng.uniform(-0.7, 0.7))  # they converge with distance
        spacing = log_uniform(rng, 6, 50)
        edges = np.cumsum(spacing * np.exp(rng.normal(0, 0.8, rng.integers(2, 14))))
        edges += rng.uniform(-0.4, 0.4) * size - edges.mean()
        lights = np.exp(rng.normal(-0.15, rng.uniform(0.15, 0.5), len(edges) + 1)).clip(0.15, 1.3)
        canvas.image *= blurred(lights[np.searchsorted(edges, across)].astype(np.float32), 0.7)[..., None]

    def add_carving(self, canvas: Canvas) -> None:
        """A statue, a capital or dressed stone: lumpy like a spall, but smooth, and it stands out of the wall."""
        rng, shape = self._rng, canvas.shape
        centre, sides = rng.uniform(0, canvas.size, 2), (log_uniform(rng, 12, 60), log_uniform(rng, 25, 130))
        cover = canvas.polygon(cv2.boxPoints((tuple(centre), sides, rng.normal(0, 4))))
        period = log_uniform(rng, 5, 16)
        height = np.abs(smooth_field(rng, shape, period, period * rng.uniform(1, 3))) + 3 * blurred(cover, 4)
        slope = height - np.roll(height, (2, pick(rng, (-2, 2))), (0, 1))
        light = (1 + rng.uniform(0.2, 0.6) * slope) * np.minimum(0.4 + (height - 2) * 0.5, 1)
        stone = blurred(canvas.image, 6) * np.exp(rng.normal(0, 0.08, 3)).astype(np.float32)
        self._cast_shadow(canvas, cover)
        canvas.overlay(cover, stone * np.clip(light, 0.15, 1.4)[..., None])

    def add_openings(self, canvas: Canvas) -> None:
        """A row of windows or doors, square or arched, in moulded surrounds."""
        rng, size = self._rng, canvas.size
        half = log_uniform(rng, 3, 45)
        height, arched = half * rng.uniform(1.5, 4), rng.random() < 0.5
        count, mouldings = rng.integers(1, 6), rng.integers(0, 5)
        first, step = rng.uniform(0, 0.8, 2) * size, np.array([1, rng.normal(0, 0.12)]) * half * rng.uniform(2.8, 5)
        arch = np.linspace(0, np.pi, 12)
        top = np.column_stack([np.cos(arch), -np.sin(arch) * arched])
        stone = self._stock.surface() * np.float32(rng.uniform(0.4, 1))
        glass = self._fitting(canvas) * np.float32(log_uniform(rng, 0.12, 0.8))

        def opening(reach: float) -> Array:
            outline = np.vstack([top * reach, [(-reach, height), (reach, height)]])
            return np.asarray(np.max([canvas.polygon(outline + first + step * each) for each in range(count)], axis=0))

        for ring in range(mouldings, 0, -1):
            canvas.overlay(opening(half * (1 + 0.18 * ring)), stone * np.float32(rng.uniform(0.45, 1.2)))
        bars = np.zeros(canvas.shape, np.float32)
        bars[:: max(int(half * rng.uniform(0.6, 2)), 3)] = bars[:, :: max(int(half * rng.uniform(0.5, 2)), 3)] = 1
        glass += blurred(bars, 0.6)[..., None] * np.float32(rng.uniform(-20, 120))
        canvas.overlay(opening(half), glass, STEEL)

    def add_pipes(self, canvas: Canvas) -> None:
        """Pipes, conduits or a railing, with shadows."""
        rng, size = self._rng, canvas.size
        width = log_uniform(rng, 2, 26)
        turn = pick(rng, (0, np.pi / 2, rng.uniform(0, np.pi))) + rng.normal(0, 0.05)
        along, across = np.array([np.cos(turn), np.sin(turn)]), np.array([-np.sin(turn), np.cos(turn)])
        first = rng.uniform(0.1, 0.9, 2) * size + np.array([[-1], [1]]) * along * size * rng.uniform(0.3, 1.5)
        spacing = width * rng.uniform(1.3, 5)
        pipes = [stroke(canvas.shape, first + across * spacing * each, width) for each in range(rng.integers(1, 7))]
        cover = np.max(pipes, axis=0)
        self._cast_shadow(canvas, cover)
        rounded = 0.35 + 0.75 * np.roll(blurred(cover, width / 4), round(width / 6), (0, 1))
        canvas.overlay(cover, self._fitting(canvas) * rounded[..., None], STEEL)
        if width < 8:  # too thin to be told at this size
            canvas.regions[cover > 0.5] = 0
            canvas.doubtful[cover > 0.5] = canvas.bit(STEEL)

    def add_steelwork(self, canvas: Canvas) -> None:
        """Real bearings and girders, in front of other concrete than their own."""
        if steelwork := self._stock.sources.steelwork:
            real = self._stock.crop(pick(self._rng, steelwork), log_uniform(self._rng, 0.7, 1.5), upright=True)
            cover = blurred(real.showing(STEEL).astype(np.float32), 0.7)
            self._cast_shadow(canvas, cover)
            canvas.overlay(cover, real.image, STEEL)

    def _fitting(self, canvas: Canvas) -> Array:
        rng, panels = self._rng, self._stock.sources.panels
        if panels and rng.random() < 0.5:
            return self._stock.cut(panels, log_uniform(rng, 0.5, 2)) * np.float32(rng.uniform(0.7, 1.4))
        return np.full_like(canvas.image, rng.uniform(40, 200) * np.exp(rng.normal(0, 0.15, 3)))

    def _rectangle(self, size: int) -> Points:
        rng = self._rng
        sides = size * log_uniform(rng, 0.04, 1.2), size * log_uniform(rng, 0.3, 3)
        turn = 90 * rng.integers(2) + rng.normal(0, 5) if rng.random() < 0.6 else rng.uniform(0, 180)
        return np.asarray(cv2.boxPoints((tuple(rng.uniform(-0.1, 1.1, 2) * size), sides, float(turn))))

    def _cast_shadow(self, canvas: Canvas, cover: Array) -> None:
        rng = self._rng
        shadow = blurred(np.roll(cover, rng.integers(-4, 5, 2), (0, 1)), rng.uniform(1, 6))
        shade(canvas.image, shadow * rng.uniform(0, 0.6))
