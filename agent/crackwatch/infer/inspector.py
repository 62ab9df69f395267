"""Looks for cracks in the wanted part of a frame, at the camera's resolution."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask, Points
from crackwatch.config import Settings
from crackwatch.infer.networks import Detector, Segmenter
from crackwatch.infer.tiling import Tile, Tiler, grown, joined_to, without_slivers, without_specks
from crackwatch.stitch.coverage import CELL_PX, cell_counts

_DETECTOR_HALO_CELLS = 2
_SEGMENTER_HALO_CELLS = 4  # with less, the tip of a crack that just enters a tile is missed
_ROUND_BOX_CELLS, _FOLLOWED_CELLS = 4, 12
_ROUND_KNOWN_CELLS = 4


@dataclass(frozen=True)
class Inspection:
    cells: Mask  # the coverage cells that were inspected
    probability: Grey  # of a crack, 0 to 255, for each pixel of the frame
    defects: Array  # (n, 6): left, top, right, bottom, score and class of each box that is not a crack's
    # Where a crack runs back into ground that earlier keyframes inspected, and they missed it.
    taken_over: Mask = field(default_factory=lambda: np.zeros((0, 0), bool))


@dataclass(frozen=True)
class Earlier:
    """What earlier keyframes know of a frame. It is needed because a crack's short end gets no box."""

    cracks: Points
    as_good: Mask  # the cells that they inspected, and this frame shows about as well


def _pixels(cells: range, origin: int = 0) -> slice:
    return slice((cells.start - origin) * CELL_PX, (cells.stop - origin) * CELL_PX)


class Inspector:
    def __init__(self, settings: Settings, before_build: Callable[[], None] = lambda: None) -> None:
        self.detector = Detector(settings.detector, settings.backend, before_build)
        self.segmenter = Segmenter(settings.segmenter, settings.backend, before_build)
        self.backend = " and ".join(dict.fromkeys([self.detector.engine.backend, self.segmenter.engine.backend]))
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
        # A model that does not fit fails now, not in the air.
        blank, cell = np.zeros((CELL_PX, CELL_PX, 3), np.uint8), np.ones((1, 1), bool)
        self._detect(blank, cell)
        self._segment(blank, cell, cell, ~cell)

    def inspect(
        self, image: Image, wanted: Mask | None = None, earlier: Earlier | None = None, *, last_look: bool = False
    ) -> Inspection:
        height, width = image.shape[:2]
        wanted = np.ones(cell_counts((width, height))[::-1], bool) if wanted is None else wanted
        # One cell more than was wanted, so that the cells of two keyframes leave no slit between them.
        covered, boxes = self._detect(image, grown(without_slivers(wanted, last_look=last_look), 1))
        cells = covered & grown(wanted, 1)
        cracks = np.isin(boxes[:, 5], self.detector.crack_classes)
        boxed, known, spare = np.full_like(cells, not self.gate), np.zeros_like(cells), np.zeros_like(cells)
        for left, top, right, bottom in (boxes[cracks & (boxes[:, 4] >= self.gate), :4] // CELL_PX).astype(int):
            boxed[top : bottom + 1, left : right + 1] = True
        if earlier:
            known[tuple(((earlier.cracks + 0.5) // CELL_PX).astype(int).T[::-1])] = True
            spare = earlier.as_good & ~grown(known, _ROUND_KNOWN_CELLS)
        probability, cracked = self._segment(image, cells | spare, grown(boxed, _ROUND_BOX_CELLS) & cells, known)
        taken = spare & grown(joined_to(grown(cracked, 1), cracked & cells), 1)
        defects = boxes[~cracks & (boxes[:, 4] >= self.settings.defect_confidence)]
        return Inspection(cells | grown(taken, 1), probability[:height, :width], defects, taken)

    def _detect(self, image: Image, wanted: Mask) -> tuple[Mask, Array]:
        """The cells that were looked at, and the boxes in the frame's pixels."""
        tiles, covered, found = self._detector_tiles.cover(wanted), np.zeros_like(wanted), [np.empty((0, 6))]
        least_score = min(self.gate or 1, self.settings.defect_confidence)
        for tile, boxes in zip(
            tiles, self.detector((self._cut(image, tile) for tile in tiles), least_score), strict=True
        ):
            covered[tile.core] = True
            down, across = _pixels(tile.rows.whole), _pixels(tile.columns.whole)
            origin, end = (across.start, down.start), np.minimum((across.stop, down.stop), image.shape[1::-1])
            boxes[:, :4] = np.clip(boxes[:, :4] + origin * 2, origin * 2, np.tile(end, 2))
            found.append(boxes[(boxes[:, 2:4] > boxes[:, :2]).all(axis=1)])
        return covered, np.vstack(found)

    def _segment(self, image: Image, cells: Mask, suspect: Mask, known: Mask) -> tuple[Grey, Mask]:
        """Looks at the suspect ones among `cells`, and follows each crack, known or found, to its end.

        Gives the probabilities, and the cells in which it found a crack.
        """
        probability = np.zeros(np.multiply(cells.shape, CELL_PX), np.uint8)
        left, cracked = cells.copy(), np.zeros_like(cells)
        while tiles := self._segmenter_tiles.cover(
            left & (suspect | grown(grown(without_specks(known | cracked), 2) & left, _FOLLOWED_CELLS))
        ):
            for tile, whole in zip(tiles, self.segmenter(self._cut(image, tile) for tile in tiles), strict=True):
                core = whole[tuple(_pixels(span.core, span.whole.start) for span in (tile.rows, tile.columns))]
                place = probability[_pixels(tile.rows.core), _pixels(tile.columns.core)]
                np.maximum(place, core, out=place)
                strongest = (
                    core.reshape(-1, CELL_PX, core.shape[1])
                    .max(axis=1)
                    .reshape(len(tile.rows.core), -1, CELL_PX)
                    .max(axis=2)
                )
                cracked[tile.core] |= strongest > 255 * self.threshold
                left[tile.core] = False
        return probability, cracked

    @staticmethod
    def _cut(image: Image, tile: Tile) -> Image:
        spans = _pixels(tile.rows.whole), _pixels(tile.columns.whole)
        cut = image[spans]
        below, beside = (span.stop - span.start - side for span, side in zip(spans, cut.shape, strict=False))
        return cv2.copyMakeBorder(cut, 0, below, 0, beside, cv2.BORDER_REFLECT) if below or beside else cut
