"""The photographs that the area model's samples are cut from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from crackwatch.arrays import Array, Image, Mask
from crackwatch.model.findings import REBAR, SPALLING, kind_of
from crackwatch.model.judgement import MATERIAL, STEEL, SURROUNDINGS
from crackwatch_export.data import photos
from crackwatch_export.data.formats import files_in, read_labels
from crackwatch_export.data.labels import Labels
from crackwatch_export.data.photos import LabelledPhoto

DEFECTS = (SPALLING, REBAR)
# These are learned only so that they are not taken for spalls. They are not sure enough to be reported.
RUST, LIME = f"{MATERIAL}rust", f"{MATERIAL}lime"
CLASSES = (*DEFECTS, STEEL, SURROUNDINGS, RUST, LIME)
_KEPT_PX = 900
_SOUND_SHARES = {
    "sdnet-walls/images": 0.26,
    "crack-seg/train": 0.26,
    "uav75/train/images": 0.08,
    "decks/images": 0.04,
    "masonry/images": 0.04,
}
_TEXTURE_SHARE, _PIER_SHARE, _GENERATED_SHARE = 0.13, 0.14, 0.05

# The textures, model-labelled by what they show. Any other is concrete, render or masonry.
_SOIL = ("nobiax_104", "nobiax_105", "nobiax_216", "nobiax_91")
_PAVING = ("Paving", "pavers", "Asphalt", "asphalt", "gravel", "nobiax_178", "Bricks010", "Bricks032", "Bricks040")
_METAL = ("metal", "Metal", "Steel", "factory", "nobiax_179")
_WOOD = ("Planks", "plank", "Wood", "bark")

# The palette of steelwork/elements. Index 0 is everything that is no part of the bridge.
STEEL_ELEMENTS, _DECK, PIER = (1, 2, 4, 5), 3, 6
_NIGHT_BELOW = 45  # grey levels: nobody can say what so dark a place shows
# The photos there whose background shows plants, ground or water (model-labelled).
_LANDSCAPES = {
    *("9", "13", "14", "22", "123", "145", "147", "202", "205", "214", "215", "224", "229", "235"),
    *("240", "241", "246", "260", "279", "291", "352", "361", "t6", "t30"),
}
# Those whose deck is sheet steel, and not concrete (model-labelled).
_STEEL_DECKS = {
    *("5", "10", "17", "30", "38", "45", "46", "47", "61", "94", "98", "112", "127", "134", "136", "137"),
    *("183", "292", "296", "307", "t10", "t21"),
}
_LEAST_LANDSCAPE_PX, _LEAST_PIER_PX = 56, 190


@dataclass(frozen=True)
class AreaSources:
    classes: Sequence[str]  # each has the bit of its place in `regions` and `doubtful`
    damaged: list[LabelledPhoto]
    damaged_share: float
    sound: list[tuple[float, list[Image]]]  # each set's share, and its pictures
    steelwork: list[LabelledPhoto] = field(default_factory=list)
    landscapes: list[Image] = field(default_factory=list)
    soil: list[Image] = field(default_factory=list)
    paving: list[Image] = field(default_factory=list)
    panels: list[Image] = field(default_factory=list)  # metal and wood


def _small(layer: Array, interpolation: int = cv2.INTER_AREA) -> Array:
    zoom = min(_KEPT_PX / max(layer.shape[:2]), 1)
    return cv2.resize(layer, None, fx=zoom, fy=zoom, interpolation=interpolation)


def _labelled(
    image: Image, classes: Sequence[str], masks: Mapping[str, Mask], doubts: Mapping[str, Mask]
) -> LabelledPhoto:
    def packed(by_class: Mapping[str, Mask]) -> Array:
        bits = np.zeros(image.shape[:2], np.int32)
        for name, mask in by_class.items():
            bits[mask] |= 1 << classes.index(name)
        return _small(bits, cv2.INTER_NEAREST)

    return LabelledPhoto.of_areas(_small(image), packed(masks), packed(doubts))


def _damaged_concrete(root: Path) -> Iterator[LabelledPhoto]:
    for labels in read_labels(root / "mdmcs", photos.MDMCS_COLOURS):
        rebar, rust = labels.region("rebar"), labels.region("corrosion")
        spall = cv2.morphologyEx((labels.region("spalling") | rebar).view(np.uint8), cv2.MORPH_OPEN, photos.disc(2)) > 0
        # "Corrosion" is a bar in some photos and a stain in others.
        masks = {SPALLING: spall | rust & spall.any(), REBAR: rebar, RUST: rust & ~spall.any()}
        yield _labelled(labels.image, CLASSES, masks, dict.fromkeys((*DEFECTS, RUST), rust))


def elements_of(photo: Path) -> Array:
    """The palette index of each pixel of a photo in a steelwork set."""
    return np.asarray(PIL.Image.open(photo.parent.parent / "elements" / f"{photo.stem}.png"))


def _steelwork(root: Path) -> Iterator[tuple[str, LabelledPhoto]]:
    """Spalls on the piers are not labelled."""
    for picture in photos.pictures(root / "steelwork" / "images"):
        elements = elements_of(picture.path)
        night = cv2.blur(picture.image.max(axis=2), (15, 15)) < _NIGHT_BELOW
        steel = (*STEEL_ELEMENTS, _DECK) if picture.path.stem in _STEEL_DECKS else STEEL_ELEMENTS
        masks = {STEEL: np.isin(elements, steel), SURROUNDINGS: (elements == 0) & ~night}
        doubts = {
            **dict.fromkeys((*DEFECTS, RUST, LIME), np.isin(elements, (_DECK, PIER))),
            SURROUNDINGS: (elements == 0) & night,
        }
        yield picture.path.stem, _labelled(picture.image, CLASSES, masks, doubts)


def _squares(photo: LabelledPhoto, kind: str | None, least_px: int) -> Iterator[Image]:
    """The largest squares that surely show only that class; or, without one, only concrete."""
    *_, regions, doubtful = photo.layers()
    sure = doubtful & 1 << CLASSES.index(SURROUNDINGS) == 0
    left_over = np.pad(sure & (regions == (1 << CLASSES.index(kind) if kind else 0)), 1).astype(np.uint8)
    for _ in range(3):
        _, reach, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(left_over, cv2.DIST_C, 3))
        half = int(reach) - 1
        if 2 * half < least_px:
            return
        square = np.s_[y - half : y + half, x - half : x + half]
        left_over[square] = 0
        yield photo.image[square]


def _generated() -> list[Image]:
    return [photo.image for photo in photos.generated_walls()]


def project_sources(root: Path) -> AreaSources:
    textures = {each.path.stem: _small(each.image) for each in photos.pictures(root / "textures")}

    def named(*words: str) -> dict[str, Image]:
        return {name: image for name, image in textures.items() if any(word in name for word in words)}

    other_materials = named(*_SOIL, *_METAL, *_WOOD)
    sound = [
        (share, [_small(Labels.of(path).image) for path in files_in(root / folder)])
        for folder, share in _SOUND_SHARES.items()
    ]
    sound.append((_TEXTURE_SHARE, [image for name, image in textures.items() if name not in other_materials]))
    sound.append((_GENERATED_SHARE, _generated()))
    steelwork = dict(_steelwork(root))
    piers = [each for photo in steelwork.values() for each in _squares(photo, None, _LEAST_PIER_PX)]
    sound.append((_PIER_SHARE, piers))
    outdoors = [photo for name, photo in steelwork.items() if name in _LANDSCAPES]
    return AreaSources(
        CLASSES,
        damaged=list(_damaged_concrete(root)),
        damaged_share=0.15,
        sound=sound,
        steelwork=list(steelwork.values()),
        landscapes=[each for photo in outdoors for each in _squares(photo, SURROUNDINGS, _LEAST_LANDSCAPE_PX)],
        soil=list(named(*_SOIL).values()),
        paving=list(named(*_PAVING).values()),
        panels=list(named(*_METAL, *_WOOD).values()),
    )


def own_sources(labelled: Sequence[Labels], classes: Sequence[str]) -> AreaSources:
    """Drawn spalls keep the model from forgetting them. What lies in a bare box is only probably the defect."""
    own = []
    for each in labelled:
        names = {kind_of(name): name for name in (*each.masks, *each.bare_boxes)}
        boxed = np.asarray(np.any([each.region(""), *each.bare_boxes.values()], axis=0))
        masks = {kind: each.region(names.get(kind, "")) for kind in classes}
        own.append(_labelled(each.image, classes, masks, dict.fromkeys(classes, boxed)))
    return AreaSources(classes, own, 0.7, [(1, _generated())])
