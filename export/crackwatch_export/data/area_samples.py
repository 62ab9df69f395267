"""Training samples for area defects. Few real ones exist, so most are pasted or drawn onto sound surfaces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from crackwatch.arrays import Array, Image, Mask
from crackwatch.model.findings import REBAR, SPALLING, kind_of
from crackwatch.simulate import spalls
from crackwatch.simulate.strokes import crack_path, smooth_field, stroke
from crackwatch_export.data import lookalikes, photos
from crackwatch_export.data.formats import files_in, read_labels
from crackwatch_export.data.labels import Labels
from crackwatch_export.data.lookalikes import blurred, log_uniform, shade
from crackwatch_export.data.photos import LabelledPhoto
from crackwatch_export.data.samples import Camera

CLASSES = (SPALLING, REBAR)
_SPALL, _REBAR = 1, 2  # their bits in `regions`
_Choice = TypeVar("_Choice")
_KEPT_PX = 900
_SOUND_SHARES = {"sdnet-walls/images": 0.3, "crack-seg/train": 0.22, "uav75/train/images": 0.1, "textures": 0.22}
_SOUND_SHARES |= {"decks/images": 0.04, "masonry/images": 0.04}
_MARKS = [lookalikes.graffiti] * 3 + [lookalikes.joint, lookalikes.runs, lookalikes.hardware] * 2
_MARKS += [lookalikes.cable, lookalikes.handwriting, lookalikes.scratches]


@dataclass(frozen=True)
class AreaSources:
    labelled: list[LabelledPhoto]
    labelled_share: float
    sound: list[tuple[float, list[Image]]]  # each set's share, and its pictures


def _small(layer: Array, interpolation: int = cv2.INTER_AREA) -> Array:
    zoom = min(_KEPT_PX / max(layer.shape[:2]), 1)
    return cv2.resize(layer, None, fx=zoom, fy=zoom, interpolation=interpolation)


def _labelled(image: Image, masks: Iterable[Mask], unknown: Mask) -> LabelledPhoto:
    regions = sum((mask.astype(np.uint16) << kind for kind, mask in enumerate(masks)), np.uint16(0))
    trust = _small(np.where(unknown, 40, 255).astype(np.uint8))
    return LabelledPhoto(_small(image), np.zeros_like(trust), trust, _small(np.asarray(regions), cv2.INTER_NEAREST))


def _generated() -> list[Image]:
    return [photo.image for photo in photos.generated_walls()]


def project_sources(root: Path) -> AreaSources:
    labelled = []
    for labels in read_labels(root / "mdmcs", photos.MDMCS_COLOURS):
        rebar, rust = labels.region("rebar"), labels.region("corrosion")
        spall = cv2.morphologyEx((labels.region("spalling") | rebar).view(np.uint8), cv2.MORPH_OPEN, photos.disc(2)) > 0
        # "Corrosion" is a bar in some photos and a stain in others.
        labelled.append(_labelled(labels.image, (spall | rust & spall.any(), rebar), rust))
    sound = [
        (share, [_small(Labels.of(path).image) for path in files_in(root / folder)])
        for folder, share in _SOUND_SHARES.items()
    ]
    return AreaSources(labelled, 0.22, [*sound, (0.08, _generated())])


def own_sources(labelled: Sequence[Labels], classes: Sequence[str]) -> AreaSources:
    """Drawn spalls keep the model from forgetting them. What lies in a bare box is only probably the defect."""
    own = []
    for each in labelled:
        names = {kind_of(name): name for name in (*each.masks, *each.bare_boxes)}
        boxed = np.any([each.region(""), *each.bare_boxes.values()], axis=0)
        own.append(_labelled(each.image, (each.region(names.get(kind, "")) for kind in classes), boxed))
    return AreaSources(own, 0.7, [(1, _generated())])


class AreaSampleMaker:
    """Draws an endless, seeded stream of square samples."""

    def __init__(self, sources: AreaSources, seed: int, size: int) -> None:
        self._rng, self._sources, self._size = np.random.default_rng(seed), sources, size
        self._camera = Camera(self._rng)
        self._spalled = [photo for photo in sources.labelled if np.mean(photo.layers()[3] & _SPALL) > 0.01]

    def sample(self) -> LabelledPhoto:
        rng, shape = self._rng, (self._size,) * 2
        trust: Array = np.full(shape, 255, np.uint8)
        regions: Array = np.zeros(shape, np.uint16)
        image: Array
        if rng.random() < self._sources.labelled_share:
            image, trust, regions = self._crop(self._pick(self._sources.labelled), log_uniform(rng, 0.2, 2))
            if rng.random() < 0.4:
                sound: Array = blurred((regions == 0).astype(np.float32), 1)[..., None]
                image += sound * (self._painted(image) - image)
        else:
            image = self._surface()
            for _ in range(rng.poisson(0.7)):
                self._add_panel(image)
            for _ in range(rng.poisson(1.1)):
                self._pick(_MARKS)(rng, image)
            if rng.random() < 0.35:
                self._add_stain(image)
            for _ in range(rng.poisson(0.4)):
                self._add_crack(image, rng.uniform(0, self._size, 2))
            for _ in range(rng.choice([0, 1, 2, 4], p=[0.42, 0.42, 0.12, 0.04])):
                (self._paste_spall if self._spalled and rng.random() < 0.3 else self._draw_spall)(image, regions)
        return LabelledPhoto(self._camera.photograph(image), np.zeros(shape, np.uint8), trust, regions)

    def _pick(self, choices: Sequence[_Choice]) -> _Choice:
        return choices[int(self._rng.integers(len(choices)))]

    def _window(self, layers: Sequence[Array], view: float, aim: Array | None = None) -> list[Array]:
        """A turned square, `view` times as wide as the picture's shorter side."""
        rng, extent = self._rng, np.array(layers[0].shape[1::-1])
        zoom = self._size / (view * extent.min())
        margin = np.minimum(self._size / zoom / 2, extent / 2)
        centre = rng.uniform(margin, extent - margin) if aim is None else aim
        turn = rng.uniform(0, 360) if view < 0.7 or aim is not None else rng.normal(0, 4)
        if zoom < 0.6:  # warping alone would alias
            layers = [cv2.blur(layers[0], (round(1 / zoom),) * 2), *layers[1:]]
        mapping = cv2.getRotationMatrix2D(tuple(centre.tolist()), turn, zoom)
        mapping[:, 2] = mapping[:, 2] + self._size / 2 - centre
        return [
            cv2.warpAffine(layer, mapping, (self._size,) * 2, flags=int(index == 0), borderMode=cv2.BORDER_REFLECT)
            for index, layer in enumerate(layers)
        ]

    def _crop(self, photo: LabelledPhoto, view: float, aim: Array | None = None) -> tuple[Array, Array, Array]:
        image, trust, regions = self._window([photo.image, *photo.layers()[2:]], view, aim)
        return image.astype(np.float32), trust, regions

    def _sound(self) -> Array:
        shares, sets = zip(*self._sources.sound, strict=True)
        picture = self._pick(sets[self._rng.choice(len(sets), p=shares)])
        return self._window([picture], log_uniform(self._rng, 0.35, 1.1))[0].astype(np.float32)

    def _painted(self, image: Array) -> Array:
        rng, mean = self._rng, np.float32(image.mean(axis=(0, 1)) + 1)
        colour = rng.uniform(120, 225) * np.exp(rng.normal(0, self._pick((0.04, 0.1, 0.3)), 3)).clip(0.3, 1.2)
        return np.asarray((1 + (image / mean - 1) * log_uniform(rng, 0.1, 1)) * colour, np.float32)

    def _surface(self) -> Array:
        return self._painted(self._sound()) if self._rng.random() < 0.45 else self._sound()

    def _add_panel(self, image: Array) -> None:
        """Another face, a door, a pipe, ground or trees: unlike the wall, as a spall is, but with straight edges."""
        rng, size, shape = self._rng, self._size, (self._size,) * 2
        sides = size * log_uniform(rng, 0.04, 1.2), size * log_uniform(rng, 0.3, 3)
        turn = rng.normal(0, 5) if rng.random() < 0.6 else rng.uniform(0, 180)
        corners = cv2.boxPoints((tuple(rng.uniform(-0.1, 1.1, 2) * size), sides, turn)).astype(np.int32)
        if (kind := rng.random()) < 0.12:
            fill = spalls.broken_face(rng, shape, rng.uniform(2, 6), rng.uniform((30, 80, 40), (70, 150, 120)))
            fill *= 1 + 0.3 * smooth_field(rng, shape, 9, 9).clip(-2, 3)[..., None]
        else:
            fill = (self._painted(self._sound()) if kind < 0.6 else self._sound()) * log_uniform(rng, 0.15, 1.3)
        cover = blurred(cv2.fillPoly(np.zeros(shape, np.float32), [corners], (1,)), 0.7)
        shade(image, blurred(np.roll(cover, rng.integers(-4, 5, 2), (0, 1)), rng.uniform(1, 6)) * rng.uniform(0, 0.6))
        image += cover[..., None] * (fill - image)

    def _add_stain(self, image: Array) -> None:
        """Damp, soot, lime or a patch of paint: the surface's own grain still shows."""
        rng, shape = self._rng, (self._size,) * 2
        period = log_uniform(rng, 15, 120)
        field = smooth_field(rng, shape, period, period * rng.uniform(1, 3)) + 0.3 * smooth_field(rng, shape, 7, 7)
        cover = np.clip((field - rng.uniform(0.2, 1.3)) * log_uniform(rng, 0.5, 3), 0, 1)
        shade(image, cover * rng.uniform(-0.35, 0.55), 1 + rng.normal(0, 0.2, 3))

    def _add_crack(self, image: Array, start: Array) -> None:
        rng = self._rng
        path = crack_path(rng, start, rng.uniform(0, 7), self._size * rng.uniform(0.3, 1.2), roughness=0.12)
        shade(image, stroke((self._size,) * 2, path, log_uniform(rng, 0.6, 4)) * rng.uniform(0.3, 0.85))

    def _paste_spall(self, image: Array, regions: Array) -> None:
        rng, photo = self._rng, self._pick(self._spalled)
        view = log_uniform(rng, 0.5, 3)
        face, _, theirs = self._crop(photo, view, np.flip(photo.trust.shape) * (0.5 + rng.normal(0, 0.2 * view, 2)))
        count, pieces = cv2.connectedComponents((theirs & _SPALL).astype(np.uint8))
        if count > 1:  # the mirrored border repeats it
            area = pieces == rng.integers(1, count)
            level = (image.mean() / face.mean()) ** rng.uniform(0.3, 1) * rng.uniform(0.6, 1.1)
            image += blurred(area.astype(np.float32), 1)[..., None] * (face * level - image)
            regions[area] = theirs[area]

    def _broken(self, level: float) -> Array:
        """What shows in a drawn spall: the inside of a real one, another material, or generated aggregate."""
        rng, kind = self._rng, self._rng.random()
        colour = level * np.exp(rng.normal(0.06, 0.09) * np.array([-1, 0, 1]))
        face = spalls.broken_face(rng, (self._size,) * 2, log_uniform(rng, 1.5, 9), colour)
        if kind < 0.35 and self._spalled:
            photo = self._pick(self._spalled)
            aim = self._pick(list(np.argwhere(photo.layers()[3][::16, ::16] == _SPALL)) or [np.zeros(2)])[::-1] * 16.0
            real, _, theirs = self._crop(photo, log_uniform(rng, 0.2, 0.7), aim)
            if (own := theirs == _SPALL).any():
                face += blurred(own.astype(np.float32), 3)[..., None] * (real * (level / real[own].mean()) - face)
        elif kind < 0.65:
            other = self._sound()
            face = (face / colour) ** rng.uniform(0.2, 0.8) * other * (level / (other.mean() + 1))
        return np.asarray(face, np.float32)

    def _draw_spall(self, image: Array, regions: Array) -> None:
        rng, size = self._rng, self._size
        radius, stretch, heading = log_uniform(rng, 7, 0.55 * size), log_uniform(rng, 1, 2.8), rng.uniform(0, np.pi)
        centre = rng.uniform(0.05, 0.95, 2) * size
        for _ in range(rng.poisson(0.8)):
            self._add_crack(image, centre)
        area = spalls.ragged_area(rng, (size, size), centre, (radius * stretch, radius / stretch), heading)
        level = float(image.mean()) * (rng.uniform(0.5, 1.1) if rng.random() < 0.8 else rng.uniform(0.2, 1.35))
        spalls.hollow_out(rng, image, area, self._broken(level), 1 + radius / stretch * log_uniform(rng, 0.02, 0.3))
        regions[area] = _SPALL
        if rng.random() < 0.35:
            width = max(radius / stretch * log_uniform(rng, 0.07, 0.6), 2)
            for bar in range(rng.choice([1, 1, 2, 4]) if width < radius / stretch / 4 else 1):
                through, across = centre + rng.normal(0, radius / 2, 2) * (bar > 0), np.pi / 2 * (bar > 2)
                regions[spalls.lay_bar(rng, image, area, through, heading + across, min(width, 22))] |= _REBAR
