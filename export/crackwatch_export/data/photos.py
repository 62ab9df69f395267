"""Labelled photographs as training sees them, and the sets that the shipped models were trained on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask
from crackwatch.errors import CrackwatchError
from crackwatch.simulate.strokes import smooth_field
from crackwatch.simulate.wall import generate_wall
from crackwatch_export.data.formats import Colour, files_in, read_labels
from crackwatch_export.data.labels import Labels

TILE_PX = 128
MAX_CLASSES = 16
_DECK_RIM_PX = 20
MDMCS_COLOURS: dict[Colour, str] = {
    (255, 0, 0): "crack",
    (0, 255, 0): "rebar",
    (0, 255, 255): "corrosion",
    (128, 128, 128): "spalling",
}

Labeller = Callable[[Image], Grey]
"""Gives each pixel's crack probability, 0 to 255."""


@dataclass(frozen=True)
class LabelledPhoto:
    image: Image
    crack: Grey  # 255 on a crack
    trust: Grey  # 255 where the label is sure, 0 where it is unknown
    regions: Array | None = None  # a bit for each class; the crack's bit is for boxes without an outline
    doubtful: Array | None = None  # for the area model: the same bits, where that class's label may be wrong

    @classmethod
    def of_areas(cls, image: Image, regions: Array, doubtful: Array) -> "LabelledPhoto":
        """It says nothing of cracks."""
        nothing = np.zeros(regions.shape, np.uint8)
        return cls(image, nothing, nothing, regions, doubtful)

    def layers(self) -> list[Array]:
        return [each for each in (self.image, self.crack, self.trust, self.regions, self.doubtful) if each is not None]


def pictures(folder: Path) -> Iterator[Labels]:
    if not (paths := files_in(folder)):
        raise CrackwatchError(f"no pictures in {folder}; docs/training.md gives the data folder's layout")
    return map(Labels.of, paths)


def disc(radius_px: int) -> Grey:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)


def tightened(image: Image, fat: Mask, background_trust: int) -> LabelledPhoto:
    """Shrinks a generous outline to the dark line in it. What lies between the two is left unknown."""
    outline = cv2.dilate(fat.astype(np.uint8), disc(2))
    half_width = int(cv2.distanceTransform(outline, cv2.DIST_L2, 3).max())
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (0, 0), 0.8)
    darkness = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((2 * half_width + 5,) * 2, np.uint8)) * outline
    peak = cv2.blur(cv2.dilate(darkness, np.ones((half_width | 5,) * 2, np.uint8)), (3, 3))
    typical = np.percentile(darkness[fat], 85) if fat.any() else 0
    dark = (darkness > 0.55 * peak) & (darkness > 0.25 * typical)
    crack = cv2.morphologyEx(dark.astype(np.uint8), cv2.MORPH_CLOSE, disc(2))
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(crack)
    crack[stats[:, cv2.CC_STAT_AREA][pieces.astype(int)] < 15] = 0
    trust = np.full(fat.shape, background_trust, np.uint8)
    trust[outline > 0] = 60
    trust[(fat | (cv2.dilate(crack, disc(1)) > 0))] = 0
    trust[crack > 0] = 255
    return LabelledPhoto(image, crack * np.uint8(255), trust)


def _doubting(photo: LabelledPhoto, labeller: Labeller | None) -> LabelledPhoto:
    """Stops treating as sound what a model takes for a crack that the labellers left out."""
    if labeller:
        far_from_label = cv2.dilate(photo.crack, disc(6)) == 0
        photo.trust[(cv2.dilate(labeller(photo.image), disc(2)) > 128) & far_from_label] = 0
    return photo


def _is_straight(crack: Grey) -> bool:
    pixels = np.argwhere(crack)
    if len(pixels) < 100:
        return False
    along, across = np.linalg.svd(pixels - pixels.mean(axis=0), compute_uv=False) / len(pixels) ** 0.5
    thickness = len(pixels) / (along * 12)  # the spread that a straight bar of this area has
    return bool(across**2 - thickness**2 < 2.5**2)


def close_ups(root: Path, labeller: Labeller | None) -> Iterator[LabelledPhoto]:
    for labels in read_labels(root / "crack-seg" / "train"):
        # Faint cracks are often left unlabelled here, so the background counts for less.
        photo = tightened(labels.image, labels.crack(), background_trust=140)
        if not _is_straight(photo.crack):  # those are mostly joints, and would teach formwork lines
            yield _doubting(photo, labeller)


def tightly_labelled(folder: Path) -> Iterator[LabelledPhoto]:
    for labels in read_labels(folder):
        crack = labels.crack().astype(np.uint8) * 255
        yield LabelledPhoto(labels.image, crack, 255 - (cv2.dilate(crack, disc(1)) - crack))


def decks(root: Path, labeller: Labeller | None) -> Iterator[LabelledPhoto]:
    """Their masks leave out some branches, and stop short of the tile's edge."""
    for labels in read_labels(root / "decks"):
        photo = tightened(labels.image, labels.crack(), background_trust=170)
        rim = np.ones(photo.crack.shape, bool)
        rim[_DECK_RIM_PX:-_DECK_RIM_PX, _DECK_RIM_PX:-_DECK_RIM_PX] = False
        photo.trust[rim & (photo.crack == 0)] = 30
        yield _doubting(photo, labeller)


def damaged_concrete(root: Path) -> Iterator[LabelledPhoto]:
    for labels in read_labels(root / "mdmcs", MDMCS_COLOURS):
        yield tightened(labels.image, labels.crack(), background_trust=200)


def own_photo(labels: Labels, classes: Sequence[str]) -> LabelledPhoto:
    """A user's photo. Within a crack's bare box the segmenter learns nothing, since the line's place is unknown."""
    photo, boxed = tightened(labels.image, labels.crack(), background_trust=255), labels.union(labels.bare_boxes)
    photo.trust[boxed & (photo.crack == 0)] = 0
    regions = boxed.astype(np.uint16)
    for kind, name in enumerate(classes[1:], 1):
        regions[labels.region(name)] |= 1 << kind
    return LabelledPhoto(photo.image, photo.crack, photo.trust, regions if regions.any() else None)


def walls(root: Path, labeller: Labeller | None) -> Iterator[LabelledPhoto]:
    """Sound tiles are negatives. Cracked tiles have no masks: they are model-labelled, or else unknown."""
    for picture in pictures(root / "sdnet-walls" / "images"):
        path, image = picture.path, picture.image
        rows = (root / "sdnet-walls" / "tiles" / f"{path.stem}.txt").read_text("utf-8-sig").split()
        tiles = np.array([[digit == "1" for digit in row] for row in rows], np.uint8)
        cracked, beside = (grid.repeat(TILE_PX, 0).repeat(TILE_PX, 1) > 0 for grid in (tiles, cv2.dilate(tiles, None)))  # type: ignore[call-overload]
        crack = np.zeros(cracked.shape, np.uint8)
        trust = np.where(cracked, 0, np.where(beside, 150, 255)).astype(np.uint8)
        if labeller:
            probability = labeller(image)
            _, pieces, stats, _ = cv2.connectedComponentsWithStats((probability > 90).astype(np.uint8))
            sure = np.unique(pieces[(probability > 190) & cracked]).astype(int)
            sure = sure[stats[sure, cv2.CC_STAT_AREA] > 100]
            crack[np.isin(pieces, sure) & beside] = 255
            trust[cracked] = 50
            trust[(cv2.dilate(probability, disc(3)) > 25) & cracked | (cv2.dilate(crack, disc(2)) > 0)] = 0
            trust[crack > 0] = 255
        yield LabelledPhoto(image, crack, trust)


def _sound(image: Image) -> LabelledPhoto:
    return LabelledPhoto(image, np.zeros(image.shape[:2], np.uint8), np.full(image.shape[:2], 255, np.uint8))


def textures(root: Path) -> Iterator[LabelledPhoto]:
    return (_sound(picture.image) for picture in pictures(root / "textures"))


def generated_walls() -> Iterator[LabelledPhoto]:
    """Their seeds are far from those of the tests and benchmarks."""
    return (_sound(generate_wall((1300, 700), 1_000_000 + seed, cracks=0).image) for seed in range(24))


def rough_renders() -> Iterator[LabelledPhoto]:
    """Grains under a low light, whose shadows are as dark as any crack."""
    rng, shape = np.random.default_rng(0), (640, 640)
    for _ in range(40):
        grain_px = rng.uniform(2.5, 9)
        height = smooth_field(rng, shape, grain_px, grain_px) + 0.5 * smooth_field(rng, shape, *[grain_px / 2] * 2)
        light = rng.integers(1, 3, 2) * rng.choice([-1, 1], 2)
        slope = height - np.roll(height, light, (0, 1))
        lit = 1 + rng.uniform(0.1, 0.35) * slope / slope.std() + rng.uniform(0, 0.12) * np.minimum(height, 0)
        colour = rng.uniform(110, 190) * np.exp(rng.uniform(0, 0.35) * np.array([-1, 0, 0.8]))
        yield _sound((cv2.GaussianBlur(lit, (0, 0), 0.6)[..., None] * colour).clip(8, 255).astype(np.uint8))
