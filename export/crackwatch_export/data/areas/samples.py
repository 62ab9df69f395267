"""Composes the area model's samples. Few real ones exist, so most are pasted or drawn onto sound surfaces."""

import cv2
import numpy as np

from crackwatch.arrays import Array
from crackwatch.model.judgement import STEEL, SURROUNDINGS
from crackwatch.simulate.strokes import smooth_field
from crackwatch_export.data import lookalikes
from crackwatch_export.data.areas.building import Building
from crackwatch_export.data.areas.canvas import Canvas, Stock, pick
from crackwatch_export.data.areas.damage import Damage
from crackwatch_export.data.areas.sources import AreaSources
from crackwatch_export.data.areas.surroundings import Surroundings
from crackwatch_export.data.lookalikes import blurred, log_uniform
from crackwatch_export.data.photos import LabelledPhoto
from crackwatch_export.data.samples import Camera

_STEELWORK_SHARE = 0.2
_MARKS = [lookalikes.graffiti] * 3 + [lookalikes.joint, lookalikes.runs, lookalikes.hardware] * 2
_MARKS += [lookalikes.cable, lookalikes.handwriting, lookalikes.scratches]


class AreaSampleMaker:
    """Draws an endless, seeded stream of square samples."""

    def __init__(self, sources: AreaSources, seed: int, size: int) -> None:
        self._rng, self._sources = np.random.default_rng(seed), sources
        self._camera, self._stock = Camera(self._rng), Stock(self._rng, sources, size)
        self._damage = Damage(self._rng, self._stock)
        self._building = Building(self._rng, self._stock)
        self._surroundings = Surroundings(self._rng, self._stock)

    def sample(self) -> LabelledPhoto:
        kind = self._rng.random()
        if kind < self._sources.damaged_share:
            canvas = self._real_damage()
        elif kind > 1 - _STEELWORK_SHARE and self._sources.steelwork:
            canvas = self._real_steelwork()
        else:
            canvas = self._drawn()
        return LabelledPhoto.of_areas(
            self._camera.photograph(self._spoiled(canvas.image)), canvas.regions, canvas.doubtful
        )

    def _real_damage(self) -> Canvas:
        rng = self._rng
        canvas = self._stock.crop(pick(rng, self._sources.damaged), log_uniform(rng, 0.2, 2))
        if rng.random() < 0.4:
            canvas.blend(blurred((canvas.regions == 0).astype(np.float32), 1), self._stock.painted(canvas.image))
        if rng.random() < 0.4:
            self._set_in_scene(canvas)
        return canvas

    def _real_steelwork(self) -> Canvas:
        rng = self._rng
        canvas = self._stock.crop(pick(rng, self._sources.steelwork), log_uniform(rng, 0.45, 1.3), upright=True)
        if rng.random() < 0.25:  # so that not all is steel that has steel round it
            self._building.add_face(canvas)
        if rng.random() < 0.2:  # so that concrete beside steel may be spalled too
            other = canvas.showing(STEEL) | canvas.showing(SURROUNDINGS)
            front, labels = canvas.image.copy(), canvas.regions.copy()
            self._damage.add_spall(canvas)
            canvas.blend(blurred(other.astype(np.float32), 0.7), front)
            canvas.regions[other] = labels[other]
        return canvas

    def _drawn(self) -> Canvas:
        rng, damage = self._rng, self._damage
        canvas = self._stock.blank(self._stock.surface())
        for _ in range(rng.poisson(0.55)):
            self._building.add_face(canvas)
        if rng.random() < 0.25:
            self._building.add_beams(canvas)
        for _ in range(rng.poisson(0.9)):
            pick(rng, _MARKS)(rng, canvas.image)
        if rng.random() < 0.35:
            damage.add_stain(canvas)
        if rng.random() < 0.12:
            damage.add_paint(canvas)
        if rng.random() < 0.35:
            damage.add_deposit(canvas)
        if rng.random() < 0.22:
            damage.add_leak(canvas)
        for _ in range(rng.poisson(0.5)):
            damage.add_crack(canvas, rng.uniform(0, canvas.size, 2))
        for _ in range(rng.choice([0, 1, 2, 3], p=[0.38, 0.42, 0.14, 0.06])):
            damage.add_spall(canvas)
        if rng.random() < 0.65:
            self._set_in_scene(canvas)
        return canvas

    def _set_in_scene(self, canvas: Canvas) -> None:
        building, surroundings = self._building, self._surroundings
        for add, chance in (
            (building.add_carving, 0.15),
            (building.add_openings, 0.25),
            (building.add_pipes, 0.2),
            (surroundings.add_background, 0.35),
            (surroundings.add_ground, 0.42),
            (building.add_steelwork, 0.1),
            (surroundings.add_plants, 0.3),
        ):
            if self._rng.random() < chance:
                add(canvas)

    def _spoiled(self, image: Array) -> Array:
        """Concrete stays concrete when it is blurred, dazzling, dim or oddly lit. Otherwise it would be no gap."""
        rng, shape = self._rng, (len(image), len(image))
        if rng.random() < 0.2:
            image = image * np.exp(rng.normal(0, 0.13, 3)).astype(np.float32)
        if rng.random() < 0.3:
            image = 128 * (np.maximum(image, 0) / 128) ** np.float32(log_uniform(rng, 0.6, 1.7))
        fault = rng.random()
        if fault < 0.1:  # out of focus, wholly or in part
            part = np.clip(smooth_field(rng, shape, 90, 90) * 3 + rng.normal(1, 2), 0, 1)[..., None]
            return np.asarray(image + part * (blurred(image, log_uniform(rng, 1, 4)) - image))
        if fault < 0.15:  # glare has no sharp edge, as the sky has
            spot = cv2.circle(
                np.zeros(shape, np.float32), rng.integers(0, shape).tolist(), int(rng.integers(15, 90)), 1, -1
            )
            return np.asarray(image + blurred(spot, rng.uniform(6, 30))[..., None] * rng.uniform(80, 300))
        if fault < 0.18:
            return np.asarray(image * log_uniform(rng, 0.08, 0.4))
        return image
