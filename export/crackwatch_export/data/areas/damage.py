"""Spalls, bars, cracks and stains, drawn or pasted onto a sample's concrete."""

import cv2
import numpy as np
from numpy.random import Generator

from crackwatch.arrays import Array, Mask, Points
from crackwatch.model.findings import REBAR, SPALLING
from crackwatch.simulate import spalls
from crackwatch.simulate.strokes import crack_path, smooth_field, smooth_series, stroke
from crackwatch_export.data.areas.canvas import Canvas, Stock, pick
from crackwatch_export.data.areas.sources import LIME, RUST
from crackwatch_export.data.lookalikes import blurred, log_uniform, shade

_SPALL_BIT = 1  # spalling is the first class of every area model


class Damage:
    def __init__(self, rng: Generator, stock: Stock) -> None:
        self._rng, self._stock = rng, stock
        self._spalled = [each for each in stock.sources.damaged if np.mean(each.layers()[3] & _SPALL_BIT) > 0.01]

    def add_stain(self, canvas: Canvas) -> None:
        """Damp, soot, moss or a patch of paint: the surface's own grain still shows."""
        rng, shape = self._rng, canvas.shape
        period = log_uniform(rng, 12, 120)
        field = smooth_field(rng, shape, period, period * log_uniform(rng, 1, 6)) + 0.3 * smooth_field(rng, shape, 7, 7)
        cover = np.clip((field - rng.uniform(0.2, 1.3)) * log_uniform(rng, 0.5, 3), 0, 1)
        tint = np.array([1.3, 0.8, 1]) if rng.random() < 0.2 else 1 + rng.normal(0, 0.12, 3)
        shade(canvas.image, cover * rng.uniform(-0.25, 0.65), tint)

    def add_paint(self, canvas: Canvas) -> None:
        """Sprayed or rolled on, and as blue as the sky or as green as a tree. The pores show through."""
        rng, shape = self._rng, canvas.shape
        period = log_uniform(rng, 40, 200)
        field = smooth_field(rng, shape, period, period) + rng.uniform(0, 0.15) * smooth_field(rng, shape, 3, 3)
        cover = np.clip((field - rng.uniform(-0.3, 1)) * log_uniform(rng, 2, 20), 0, 1) * rng.uniform(0.7, 1)
        hue = pick(rng, ((230, 185, 125), (235, 210, 170), (240, 240, 240), (90, 160, 80), rng.uniform(20, 240, 3)))
        grain = canvas.image / (blurred(canvas.image, 8) + 1)
        canvas.blend(
            cover, np.maximum(grain, 0) ** rng.uniform(0.4, 1) * np.float32(hue * np.exp(rng.normal(0, 0.08, 3)))
        )

    def add_deposit(self, canvas: Canvas) -> None:
        """Rust or lime that has seeped out of a point or a crack, and run down."""
        rng, size, shape = self._rng, canvas.size, canvas.shape
        start = rng.uniform(0.1, 0.8, 2) * size
        path = crack_path(rng, start, rng.uniform(0, 7), log_uniform(rng, 8, size), roughness=0.1)
        source = blurred(stroke(shape, path, log_uniform(rng, 4, 22)), rng.uniform(0.8, 4))
        run = np.linspace(0, 1, int(log_uniform(rng, 15, 160)), dtype=np.float32)[:, None]
        below = cv2.filter2D(source, -1, run, anchor=(0, len(run) - 1), borderType=cv2.BORDER_CONSTANT)
        streaks = np.clip(0.6 + 0.5 * smooth_field(rng, shape, log_uniform(rng, 2, 10), 120), 0, 1)
        cover = np.maximum(source, streaks * np.maximum(below / (below.max() + 1e-6), 0) ** 0.7)
        cover = np.clip(cover * (1 + 0.25 * smooth_field(rng, shape, 4, 5)), 0, 1) * rng.uniform(0.6, 1)
        if rng.random() < 0.5:
            shade(canvas.image, cover, np.array([0.75, 0.48, 0.15]) + rng.uniform(0, 0.22))
            canvas.regions[cover > 0.25] |= canvas.bit(RUST)
        else:
            canvas.image *= min(1, 150 / canvas.image.mean())
            canvas.blend(cover, rng.uniform(200, 245) * np.array([rng.uniform(0.88, 1), 0.98, 1], np.float32))
            canvas.regions[cover > 0.25] |= canvas.bit(LIME)

    def add_crack(self, canvas: Canvas, start: Points) -> Points:
        rng = self._rng
        path = crack_path(rng, start, rng.uniform(0, 7), canvas.size * rng.uniform(0.3, 1.2), roughness=0.12)
        shade(canvas.image, stroke(canvas.shape, path, log_uniform(rng, 0.6, 4)) * rng.uniform(0.3, 0.85))
        return path

    def add_leak(self, canvas: Canvas) -> None:
        """A crack that gapes, or has damp and dirt along it. Taken for a spall, it would be hidden."""
        rng, shape = self._rng, canvas.shape
        path = self.add_crack(canvas, rng.uniform(0.1, 0.9, 2) * canvas.size)
        swelling = smooth_series(rng, len(path), rng.uniform(6, 30))
        if rng.random() < 0.3:
            widths = log_uniform(rng, 3, 10) * np.exp(0.3 * swelling)
            shade(canvas.image, blurred(stroke(shape, path, widths), 0.8) * rng.uniform(0.6, 0.92))
        else:
            widths = log_uniform(rng, 6, 36) * np.clip(swelling + rng.uniform(0, 1.2), 0.05, 2)
            damp = blurred(stroke(shape, path, widths), log_uniform(rng, 0.7, 4))
            damp *= 1 + rng.uniform(0, 0.15) * smooth_field(rng, shape, 9, 9)
            shade(canvas.image, damp * rng.uniform(0.2, 0.6), 1 + rng.normal(0, 0.05, 3))

    def add_spall(self, canvas: Canvas) -> None:
        if self._spalled and self._rng.random() < 0.3:
            self._paste_spall(canvas)
            return
        shapes = (self._hollow, self._along_crack, self._broken_off)
        area, radius = pick(self._rng, shapes)(canvas)
        if area.any():
            self._hollow_out(canvas, area, radius)

    def _paste_spall(self, canvas: Canvas) -> None:
        rng, photo = self._rng, pick(self._rng, self._spalled)
        view = log_uniform(rng, 0.4, 3)
        real = self._stock.crop(photo, view, np.flip(photo.trust.shape) * (0.5 + rng.normal(0, 0.2 * view, 2)))
        count, pieces = cv2.connectedComponents(real.showing(SPALLING).view(np.uint8))
        if count > 1:  # the mirrored border repeats it
            area = pieces == rng.integers(1, count)
            level = (canvas.image.mean() / real.image.mean()) ** rng.uniform(0.3, 1) * rng.uniform(0.5, 1.1)
            level *= rng.uniform(1, 1.5) if rng.random() < 0.3 else 1
            canvas.blend(blurred(area.astype(np.float32), 1), real.image * level)
            canvas.regions[area] = real.regions[area]

    # Each of the next three gives a spall's area, and about half of its width.

    def _hollow(self, canvas: Canvas) -> tuple[Mask, float]:
        rng = self._rng
        radius, stretch = log_uniform(rng, 6, 0.6 * canvas.size), log_uniform(rng, 1, 2.8)
        centre = rng.uniform(0.05, 0.95, 2) * canvas.size
        for _ in range(rng.poisson(0.8)):
            self.add_crack(canvas, centre)
        radii = radius * stretch, radius / stretch
        return spalls.ragged_area(rng, canvas.shape, centre, radii, rng.uniform(0, np.pi)), radii[1]

    def _along_crack(self, canvas: Canvas) -> tuple[Mask, float]:
        """A crack's lips break away here and there."""
        rng = self._rng
        path = self.add_crack(canvas, rng.uniform(0.1, 0.9, 2) * canvas.size)
        width = log_uniform(rng, 7, 36)
        widths = width * np.clip(smooth_series(rng, len(path), rng.uniform(10, 40)) + rng.uniform(-0.2, 1), 0.01, 2)
        cover = blurred(stroke(canvas.shape, path, widths), 1.5) + 0.15 * smooth_field(rng, canvas.shape, 7, 7)
        return cv2.morphologyEx((cover > 0.65).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0, width / 2

    def _broken_off(self, canvas: Canvas) -> tuple[Mask, float]:
        """Cover or render that has come off between straight fractures, joints and edges."""
        rng, size = self._rng, canvas.size
        radius, stretch = log_uniform(rng, 10, 0.7 * size), log_uniform(rng, 1, 2.2)
        turns = np.sort(rng.uniform(0, 1, count := rng.integers(3, 8)) + np.arange(count)) * 2 * np.pi / count
        corners = (np.cos(turns) * stretch + 1j * np.sin(turns) / stretch) * radius * rng.uniform(0.6, 1.3, count)
        corners = corners * np.exp(1j * rng.uniform(0, 7)) + complex(*rng.uniform(0.05, 0.95, 2) * size)
        sides = [
            crack_path(
                rng,
                np.array([start.real, start.imag]),
                float(np.angle(end - start)),
                abs(end - start),
                roughness=pick(rng, (0.01, 0.08, 0.12, 0.18)),
            )
            for start, end in zip(corners, np.roll(corners, -1), strict=True)
        ]
        for side in sides[: rng.poisson(1)]:
            self.add_crack(canvas, side[0])
        return canvas.polygon(np.vstack(sides)) > 0.5, radius / stretch

    def _hollow_out(self, canvas: Canvas, area: Mask, radius: float) -> None:
        rng = self._rng
        level = canvas.image.mean() * (rng.uniform(0.5, 1.1) if rng.random() < 0.7 else rng.uniform(0.15, 1.4))
        depth_px = 1 + min(radius, 70) * log_uniform(rng, 0.02, 0.3)
        spalls.hollow_out(rng, canvas.image, area, self._broken(canvas, float(level), radius), depth_px)
        canvas.label(area, SPALLING)
        if radius > 6 and rng.random() < (0.55 if radius > 30 else 0.25):
            self._add_bars(canvas, area, radius)

    def _add_bars(self, canvas: Canvas, area: Mask, radius: float) -> None:
        """One bar along the spall, or a cage of bars and links."""
        rng = self._rng
        centre, sides, turn_deg = cv2.minAreaRect(np.argwhere(area)[::7, ::-1].astype(np.float32))
        heading = np.radians(turn_deg + 90 * (sides[1] > sides[0]) + rng.normal(0, 6))
        width = float(np.clip(radius * log_uniform(rng, 0.05, 0.5), 2, 20))
        counts = (int(rng.integers(1, 6)), int(rng.integers(0, 4))) if width < radius / 4 else (1, 0)
        for crossing, count in enumerate(counts):
            way = heading + crossing * np.pi / 2
            spacing = rng.uniform(1.2, 2.2) * radius / max(count, 1) * np.array([-np.sin(way), np.cos(way)])
            for place in np.arange(count) - (count - 1) / 2:
                through, thickness = centre + place * spacing, max(width / (1 + crossing * 0.6), 2)
                bar = spalls.lay_bar(rng, canvas.image, area, through, way + rng.normal(0, 0.04), thickness)
                canvas.regions[bar] |= canvas.bit(REBAR)

    def _broken(self, canvas: Canvas, level: float, radius: float) -> Array:
        """What shows in a drawn spall: the inside of a real one, another material, or generated aggregate."""
        rng, kind = self._rng, self._rng.random()
        colour = level * np.exp(rng.normal(0.06, 0.09) * np.array([-1, 0, 1]))
        face = spalls.broken_face(rng, canvas.shape, log_uniform(rng, 1.5, max(6, radius / 6)), colour)
        if kind < 0.4 and self._spalled:
            photo = pick(rng, self._spalled)
            places = list(np.argwhere(photo.layers()[3][::16, ::16] == _SPALL_BIT)) or [np.zeros(2, int)]
            real = self._stock.crop(photo, log_uniform(rng, 0.2, 0.7), pick(rng, places)[::-1] * 16.0)
            if (own := real.regions == _SPALL_BIT).any():
                relit = real.image * (level / real.image[own].mean())
                face += blurred(own.astype(np.float32), 3)[..., None] * (relit - face)
        elif kind < 0.7:
            other = self._stock.sound()
            face = (face / colour) ** rng.uniform(0.15, 0.8) * other * (level / (other.mean() + 1))
        return np.asarray(face, np.float32)
