"""Looks for cracks and area defects in the wanted part of a frame, at the camera's resolution."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask, Points
from crackwatch.config import Settings
from crackwatch.infer.networks import Detector, Segmenter
from crackwatch.infer.scene import Scene, SceneReader
from crackwatch.infer.tiling import Tile, Tiler
from crackwatch.model.cells import CELL_PX, all_cells, cell_shape, grown, joined_to, larger_than
from crackwatch.model.findings import Sighting, kind_of

_Result = TypeVar("_Result")
_DETECTOR_HALO_CELLS = 2
_SEGMENTER_HALO_CELLS = 4  # with less, the tip of a crack that just enters a tile is missed
_ROUND_BOX_CELLS, _FOLLOWED_CELLS = 4, 12
_ROUND_KNOWN_CELLS = 4
_SPECK_CELLS = 3
COARSE = 4
_DARK_BAND, _ROUND_BAND_PX = 0.8, 81  # its brightness against that of a square of the small copy
_WIDER_HINT, _FAINT = 0.4, 0.04  # a band this likely gets a still coarser look, which counts where it is not ruled out
_COARSE_HINT = 0.6  # the probability from which the coarse look sends the segmenter to a place


@dataclass(frozen=True)
class Inspection:
    cells: Mask  # the coverage cells that were inspected
    probability: Grey  # of a crack, 0 to 255, for each pixel of the frame
    defects: list[Sighting]  # the detector's
    # Where a crack runs back into ground that earlier keyframes inspected, and they missed it.
    taken_over: Mask = field(default_factory=lambda: np.zeros((0, 0), bool))
    coarse: Grey | None = None  # the same probability, from a picture COARSE times smaller

    def coarse_at(self, pixels: Array) -> Array:
        """From 0 to 1, at (x, y) pixels of the frame, or a little beside them."""
        if self.coarse is None:
            return np.zeros(len(pixels))
        x, y = np.minimum(pixels // COARSE, np.subtract(self.coarse.shape[::-1], 1)).T
        return np.asarray(cv2.dilate(self.coarse, np.ones((3, 3), np.uint8))[y, x] / 255)


@dataclass(frozen=True)
class Request:
    """Where a survey wants a frame inspected, and what it knows of it. A crack's short end gets no box."""

    wanted: Mask
    usable: Mask  # the cells that show a face
    as_good: Mask  # those that earlier keyframes inspected, and this frame shows about as well
    known_cracks: Points

    @classmethod
    def everywhere(cls, image: Image) -> "Request":
        cells = all_cells((image.shape[1], image.shape[0]))
        return cls(cells, cells, ~cells, np.empty((0, 2)))


@dataclass(frozen=True)
class _Trail:
    """Where cracks are followed beyond the suspect cells."""

    new: Mask
    old: Mask  # inspected before: it gets another look only where a crack runs into it
    known: Mask  # the cracks that other keyframes found

    def ahead(self, cracked: Mask, unseen: Mask) -> Mask:
        tips = grown(larger_than(self.known | cracked, _SPECK_CELLS), 2) & unseen
        onward = grown(tips & self.new, _FOLLOWED_CELLS) & self.new
        return onward | (grown(tips & self.old, _FOLLOWED_CELLS) & (self.new | self.old))


def _pixels(cells: range, origin: int = 0) -> slice:
    return slice((cells.start - origin) * CELL_PX, (cells.stop - origin) * CELL_PX)


def _strongest(values: Array, side: int) -> Array:
    """The greatest in each square block."""
    return np.asarray(
        values.reshape(-1, side, values.shape[1]).max(axis=1).reshape(len(values) // side, -1, side).max(axis=2)
    )


def _enlarged(coarse: Grey, like: Grey) -> Grey:
    return cv2.resize(coarse, None, fx=COARSE, fy=COARSE)[: len(like), : like.shape[1]]


def _dark_bands(image: Image, probability: Grey, side: int) -> Grey:
    """What is at least so wide, and dark. Round a hairline that it barely sees, the segmenter gives a wide haze."""
    grey, disc = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    dark = cv2.medianBlur(grey, 3) < _DARK_BAND * cv2.blur(grey, (_ROUND_BAND_PX, _ROUND_BAND_PX))
    dark = np.pad(dark, [(0, more) for more in np.subtract(probability.shape, dark.shape)])
    band = cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))  # over debris in it
    return cv2.morphologyEx(probability * band, cv2.MORPH_OPEN, disc)


class Inspector:
    def __init__(self, settings: Settings, before_build: Callable[[], None] = lambda: None) -> None:
        self.detector = Detector(settings.detector, settings.backend, before_build)
        self.segmenter = Segmenter(settings.segmenter, settings.backend, before_build)
        self._scenes = SceneReader(settings, before_build)
        self.areas, self.materials = self._scenes.areas, self._scenes.materials
        networks = (self.detector, self.segmenter, *self._scenes.networks)
        self.backend = " and ".join(dict.fromkeys(network.engine.backend for network in networks))
        self._detector_kinds, self.outlined_kinds = self._share_out_kinds(settings)
        self.boxed_kinds = list(self._detector_kinds.values())
        stated = {
            "gate": self.detector.threshold,
            "threshold": self.segmenter.threshold,
            "min_confidence": self.segmenter.min_confidence,
        }
        cracks = settings.cracks.model_copy(update=stated | settings.cracks.model_dump(exclude_none=True))
        self.settings = settings.model_copy(update={"cracks": cracks})  # with the models' own defaults filled in
        self.gate, self.threshold = float(cracks.gate or 0), float(cracks.threshold or 0)
        if not self.detector.crack_classes:  # it cannot say where cracks are, so the segmenter looks everywhere
            self.gate = 0
        self._detector_tiles = Tiler(_DETECTOR_HALO_CELLS, self.detector.any_size)
        self._segmenter_tiles = Tiler(_SEGMENTER_HALO_CELLS, self.segmenter.any_size)
        self._helper = ThreadPoolExecutor(1, "look")
        # A model that does not fit fails now, not in the air.
        blank, cell = np.zeros((CELL_PX, CELL_PX, 3), np.uint8), np.ones((1, 1), bool)
        self._detect(blank, cell)
        self._segment(blank, cell)
        self.scene(blank)

    def scene(self, image: Image) -> Scene:
        scene = self._scenes(image)
        return replace(scene, defects=[each for each in scene.defects if each.kind in self.outlined_kinds])

    def inspect(self, image: Image, request: Request | None = None) -> Inspection:
        request = request or Request.everywhere(image)
        # One cell more than was wanted, so that the cells of two keyframes leave no slit between them.
        cells = grown(request.wanted, 1) & request.usable
        coarse_look = self._beside(lambda: self._coarse_look(image, cells))
        boxes, defects = self._detect(image, cells)
        coarse, wide = coarse_look()
        hinted = larger_than(
            _strongest(coarse, CELL_PX // COARSE)[: len(cells), : cells.shape[1]] > 255 * _COARSE_HINT, _SPECK_CELLS
        )
        suspect = grown(self._boxed(boxes, cells) | hinted, _ROUND_BOX_CELLS) & cells
        known = np.zeros_like(cells)
        known[tuple(((request.known_cracks + 0.5) // CELL_PX).astype(int).T[::-1])] = True
        # A crack may be followed back into inspected ground, except where it is already known.
        may_follow = request.as_good & ~grown(known, _ROUND_KNOWN_CELLS)
        probability, cracked = self._segment(image, suspect, _Trail(cells, may_follow, known))
        followed_back = may_follow & grown(joined_to(grown(cracked, 1), cracked & cells), 1)
        return Inspection(
            cells | (grown(followed_back, 1) & request.usable),
            self._with_wide_cracks(probability, wide)[: image.shape[0], : image.shape[1]],
            defects,
            followed_back,
            coarse,
        )

    def _beside(self, work: Callable[[], _Result]) -> Callable[[], _Result]:
        """On the CPU it starts now, since one small picture would leave the other cores idle. A GPU takes turns."""
        return self._helper.submit(work).result if self.segmenter.any_size else work

    def _coarse_look(self, image: Image, cells: Mask, *, again: bool = True) -> tuple[Grey, Grey]:
        """The segmenter on a small copy, in which the widest cracks look like ordinary ones. It costs a sixteenth.

        Gives all that it finds, and what of that is too wide to be found at full size.
        """
        small, wanted = image, _strongest(np.pad(cells, [(0, -side % COARSE) for side in cells.shape]), COARSE)
        for _ in range(2):  # halving is OpenCV's fast case
            small = cv2.resize(
                small, np.maximum(np.array(small.shape[1::-1]) // 2, 1).tolist(), interpolation=cv2.INTER_AREA
            )
        wanted = wanted[tuple(map(slice, cell_shape((small.shape[1], len(small)))))]
        found = np.pad(self._segment(small, wanted)[0], (0, CELL_PX))
        side = round(self.segmenter.widest_px / COARSE) | 1
        wide = _dark_bands(small, found, side)
        if again and wide.max() > 255 * _WIDER_HINT:
            wider = _enlarged(self._coarse_look(small, wanted, again=False)[0], found)
            near = cv2.dilate(wide, np.ones((2 * side + 1,) * 2, np.uint8)) > 255 * _FAINT
            wide = _dark_bands(small, cv2.max(found, wider * near), side)
        return found, wide

    def _with_wide_cracks(self, probability: Grey, wide: Grey) -> Grey:
        if wide.max() < 255 * self.threshold:
            return probability
        return cv2.max(probability, _enlarged(wide, probability))

    def _boxed(self, boxes: Array, like: Mask) -> Mask:
        """The cells that the gate lets through."""
        boxed = np.full_like(like, not self.gate)
        for left, top, right, bottom in (boxes[boxes[:, 4] >= self.gate, :4] // CELL_PX).astype(int):
            boxed[top : bottom + 1, left : right + 1] = True
        return boxed

    def _detect(self, image: Image, wanted: Mask) -> tuple[Array, list[Sighting]]:
        """The boxes of cracks, and the detector's other classes, in the frame's pixels."""
        tiles, cracks, others = self._detector_tiles.cover(wanted), [np.empty((0, 6))], list[Sighting]()
        least_score = min(self.gate or 1, self.settings.defect_confidence)
        for tile, found in zip(
            tiles, self.detector((self._cut(image, tile) for tile in tiles), least_score), strict=True
        ):
            down, across = _pixels(tile.rows.whole), _pixels(tile.columns.whole)
            origin, end = (across.start, down.start), np.minimum((across.stop, down.stop), image.shape[1::-1])
            boxes = found.boxes.copy()
            boxes[:, :4] = np.clip(boxes[:, :4] + origin * 2, origin * 2, np.tile(end, 2))
            real = (boxes[:, 2:4] > boxes[:, :2]).all(axis=1)
            cracks.append(boxes[real & np.isin(boxes[:, 5], self.detector.crack_classes)])
            for index in np.flatnonzero(real & (boxes[:, 4] >= self.settings.defect_confidence)).tolist():
                if kind := self._detector_kinds.get(int(boxes[index, 5])):
                    outline = np.clip(found.outline(index) + origin, origin, end)
                    others.append(Sighting(kind, outline, round(float(boxes[index, 4]), 3)))
        return np.vstack(cracks), others

    def _share_out_kinds(self, settings: Settings) -> tuple[dict[int, str], list[str]]:
        """Each kind of area is one model's: the user's own area model's, or else the detector's if it knows it."""
        outlined = self.areas.kinds if self.areas else []
        claimed = set(map(kind_of, outlined)) if settings.areas != Settings.model_fields["areas"].default else set()
        boxed = {
            index: name
            for index, name in self.detector.names.items()
            if index not in self.detector.crack_classes and kind_of(name) not in claimed
        }
        return boxed, [kind for kind in outlined if kind_of(kind) not in map(kind_of, boxed.values())]

    def _segment(self, image: Image, suspect: Mask, trail: _Trail | None = None) -> tuple[Grey, Mask]:
        """Looks at the suspect cells, and follows each crack on the trail to its end.

        Gives the probabilities, and the cells in which it found a crack.
        """
        probability = np.zeros(np.multiply(suspect.shape, CELL_PX), np.uint8)
        left, cracked = np.ones_like(suspect), np.zeros_like(suspect)
        while tiles := self._segmenter_tiles.cover(left & (suspect | trail.ahead(cracked, left) if trail else suspect)):
            for tile, whole in zip(tiles, self.segmenter(self._cut(image, tile) for tile in tiles), strict=True):
                core = whole[tuple(_pixels(span.core, span.whole.start) for span in (tile.rows, tile.columns))]
                place = probability[_pixels(tile.rows.core), _pixels(tile.columns.core)]
                np.maximum(place, core, out=place)
                cracked[tile.core] |= _strongest(core, CELL_PX) > 255 * self.threshold
                left[tile.core] = False
        return probability, cracked

    @staticmethod
    def _cut(image: Image, tile: Tile) -> Image:
        spans = _pixels(tile.rows.whole), _pixels(tile.columns.whole)
        cut = image[spans]
        below, beside = (span.stop - span.start - side for span, side in zip(spans, cut.shape, strict=False))
        return cv2.copyMakeBorder(cut, 0, below, 0, beside, cv2.BORDER_REFLECT) if below or beside else cut
