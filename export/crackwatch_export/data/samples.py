"""Training samples: crops of real surfaces with added cracks and look-alikes, seen through a poor camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crackwatch.arrays import Array, Image
from crackwatch.simulate.strokes import smooth_field
from crackwatch_export.data import drawn_cracks, photos
from crackwatch_export.data.labels import Labels
from crackwatch_export.data.lookalikes import LOOKALIKES, log_uniform, seam, shade
from crackwatch_export.data.photos import LabelledPhoto, Labeller


@dataclass(frozen=True)
class Source:
    photos: list[LabelledPhoto]
    share: float
    zoom: tuple[float, float]
    added_crack_chance: float
    lookalikes: float  # mean number a sample


def is_project_data(root: Path) -> bool:
    return (root / "sdnet-walls").is_dir()


def project_sources(root: Path, labeller: Labeller | None = None) -> list[Source]:
    close_ups = list(photos.close_ups(root, labeller))
    return [
        Source(close_ups, 0.16, (0.4, 2.2), 0.1, 0.5),
        Source(close_ups, 0.09, (2.2, 5), 0, 0.3),  # wide cracks
        Source(list(photos.tightly_labelled(root / "uav75" / "train")), 0.13, (0.6, 2.4), 0.2, 0.5),
        Source(list(photos.damaged_concrete(root)), 0.08, (0.4, 1.8), 0.4, 0.6),
        Source(list(photos.walls(root, labeller)), 0.24, (0.4, 2.2), 0.5, 1.3),
        Source(list(photos.decks(root, labeller)), 0.07, (0.9, 2), 0.15, 0.2),
        Source(list(photos.tightly_labelled(root / "masonry")), 0.03, (0.8, 2.5), 0.1, 0.1),
        Source(list(photos.textures(root)), 0.13, (0.5, 2.2), 0.55, 1.0),
        Source(list(photos.rough_renders()), 0.03, (0.6, 1.6), 0.7, 0.2),
        Source(list(photos.generated_walls()), 0.04, (0.6, 1.8), 0.6, 0.3),
    ]


def own_sources(labelled: Sequence[Labels], classes: Sequence[str]) -> list[Source]:
    """Generated cracks and look-alikes keep a model from forgetting them. Painted stains would belie other classes."""
    lookalikes = 0.6 if len(classes) == 1 else 0
    return [
        Source([photos.own_photo(labels, classes) for labels in labelled], 0.85, (0.6, 1.5), 0.2, lookalikes),
        Source(list(photos.generated_walls()), 0.15, (0.6, 1.8), 0.6, 2 * lookalikes),
    ]


class SampleMaker:
    """Draws an endless, seeded stream of square samples. The first source also lends its cracks to the others."""

    def __init__(self, sources: list[Source], seed: int) -> None:
        self._rng, self._sources = np.random.default_rng(seed), sources
        self._camera = Camera(self._rng)

    def sample(self, size: int) -> LabelledPhoto:
        rng = self._rng
        source = self._sources[rng.choice(len(self._sources), p=[source.share for source in self._sources])]
        crop = self._crop(source, size)
        image: Array = crop.image.astype(np.float32)
        crack, trust = crop.crack, crop.trust
        if rng.random() < 0.4:  # smoother, paler concrete
            image = cv2.addWeighted(image, kept := rng.uniform(0.3, 0.9), image, 0, (1 - kept) * rng.uniform(100, 190))
        before = image[:, :, 1].copy()
        for _ in range(rng.poisson(source.lookalikes)):
            LOOKALIKES[rng.integers(len(LOOKALIKES))](rng, image)
        trust[(np.abs(image[:, :, 1] - before) > 0.25 * before + 8) & (crack > 0)] = 0  # may be painted over
        if rng.random() < source.added_crack_chance:
            if rng.random() < 0.6:
                if rng.random() < 0.3:
                    seam(rng, image)
                added = drawn_cracks.generated(rng, image)
            else:
                added = drawn_cracks.transplanted(rng, image, self._crop(self._sources[0], size))
            crack[added] = trust[added] = 255
        return LabelledPhoto(self._camera.photograph(image), crack, trust, crop.regions)

    def _crop(self, source: Source, size: int) -> LabelledPhoto:
        rng = self._rng
        photo = source.photos[rng.integers(len(source.photos))]
        zoom = log_uniform(rng, *source.zoom)
        extent = np.array(photo.crack.shape[::-1])
        margin = np.minimum(size / zoom / 2, extent / 2)
        centre = rng.uniform(margin, extent - margin)
        if rng.random() < 0.6 and (on_crack := cv2.findNonZero(photo.crack[::4, ::4])) is not None:
            aim = rng.choice(on_crack.reshape(-1, 2)) * 4 + rng.normal(0, size / zoom / 4, 2)
            centre = np.clip(aim, margin, extent - margin)
        # Mirrored borders would turn slanted formwork lines into zigzags, so wide views stay square-on. So do boxes.
        turn = (
            rng.uniform(0, 360)
            if size / zoom * 1.3 < extent.min() and photo.regions is None and rng.random() < 0.6
            else 0
        )
        crop_from_photo = cv2.getRotationMatrix2D(tuple(centre), turn, zoom)
        crop_from_photo[:, 2] += size / 2 - centre
        image, crack, trust = (
            cv2.warpAffine(layer, crop_from_photo, (size, size), borderMode=cv2.BORDER_REFLECT)
            for layer in (photo.image, photo.crack, photo.trust)
        )
        cracked = crack > (100 if zoom > 1 else 60)
        trust[cracked] = 255
        regions = (
            None
            if photo.regions is None
            else cv2.warpAffine(
                photo.regions, crop_from_photo, (size, size), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT
            )
        )
        return LabelledPhoto(image, cracked.astype(np.uint8) * 255, trust, regions)


class Camera:
    """Lighting, focus, shake, sensor noise and compression."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._grain: Array = rng.standard_normal((1024, 1024, 1), dtype=np.float32).repeat(3, axis=2)

    def photograph(self, image: Array) -> Image:
        rng, size = self._rng, len(image)
        if rng.random() < 0.3:
            shade(image, smooth_field(rng, (size, size), 150, 150) * rng.uniform(0, 0.15))
        saturation = rng.uniform(0.4, 1.4)
        colour = (saturation * np.eye(3) + (1 - saturation) / 3) * np.exp(rng.normal(0, 0.055, (3, 1)))
        image = cv2.transform(
            image, colour * min(log_uniform(rng, 0.5, 1.4), 225 / (float(image[::8, ::8].mean()) + 1))
        )
        lens = rng.random()
        if lens < 0.25:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3))
        elif lens < 0.45:
            image = cv2.blur(image, (int(rng.choice([3, 3, 5])), 1))
        elif lens < 0.6:
            image = cv2.addWeighted(image, 1 + (amount := rng.uniform(0.3, 1.3)), cv2.blur(image, (3, 3)), -amount, 0)
        top, left = rng.integers(0, len(self._grain) - size + 1, 2)
        image = image + self._grain[top : top + size, left : left + size] * log_uniform(rng, 0.3, 3.5)
        picture = cv2.convertScaleAbs(np.maximum(image, 0))
        if rng.random() < 0.65:
            _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])
            return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        return picture
