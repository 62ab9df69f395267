"""The paper's training samples: as many patches centred on a crack as off it, with its augmentations."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackwatch.arrays import Array, Image
from crackwatch_export.data.labels import Labels
from crackwatch_export.data.photos import LabelledPhoto, disc

_CENTRES_A_PHOTO = 400


class PatchMaker:
    def __init__(self, photos: Sequence[Labels], seed: int, *, augment: bool) -> None:
        self._rng, self._augment = np.random.default_rng(seed), augment
        self._images = [photo.image for photo in photos]
        kinds = zip(*(self._centres(index, photo) for index, photo in enumerate(photos)), strict=True)
        self._cracked, self._sound, self._hard = (np.vstack(kind) for kind in kinds)

    def _centres(self, index: int, photo: Labels) -> list[Array]:
        """On a crack; off it; and off it but dark, as stains, pores and joints are."""
        crack = photo.crack()
        sound = (cv2.dilate(crack.astype(np.uint8), disc(2)) == 0) & ~photo.union(photo.bare_boxes)
        darkness = cv2.morphologyEx(
            cv2.cvtColor(photo.image, cv2.COLOR_BGR2GRAY), cv2.MORPH_BLACKHAT, np.ones((15, 15))
        )
        centres = []
        for mask in (crack, sound, sound & (darkness >= np.percentile(darkness, 97))):
            found = np.flatnonzero(mask)
            y, x = np.unravel_index(self._rng.choice(found, min(len(found), _CENTRES_A_PHOTO)), mask.shape)
            centres.append(np.column_stack([np.full(len(x), index), x, y]))
        return centres

    def sample(self, size: int) -> LabelledPhoto:
        """`size` is odd, so that mirroring keeps the centre. The whole `crack` layer holds that pixel's label."""
        rng = self._rng
        centres = (self._cracked, self._cracked, self._sound, self._hard)[rng.integers(4)]
        index, x, y = centres[rng.integers(len(centres))].tolist()
        patch_from_photo = cv2.getRotationMatrix2D((x, y), rng.uniform(0, 360) if self._augment else 0, 1)
        patch_from_photo[:, 2] += (size // 2 - x, size // 2 - y)
        image = cv2.warpAffine(self._images[index], patch_from_photo, (size, size), borderMode=cv2.BORDER_REFLECT)
        label = np.full((1, 1), 255 * (centres is self._cracked), np.uint8)
        return LabelledPhoto(self._adjusted(image) if self._augment else image, label, np.full_like(label, 255))

    def _adjusted(self, image: Image) -> Image:
        """Sharpness, saturation and contrast. The mining pool does the flips."""
        sharpening, saturation, contrast = self._rng.uniform((-0.5, 0.6, 0.7), (1, 1.4, 1.3))
        image = cv2.addWeighted(image, 1 + sharpening, cv2.blur(image, (3, 3)), -sharpening, 0)
        colour = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
        return cv2.transform(image, np.column_stack([colour, np.full(3, (1 - contrast) * cv2.mean(image)[1])]))
