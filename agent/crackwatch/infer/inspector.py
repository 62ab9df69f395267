"""Looks for cracks in the wanted part of a frame, at the camera's resolution."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask
from crackwatch.config import Settings
from crackwatch.infer.engine import TILE_PX
from crackwatch.infer.networks import Detector, Segmenter
from crackwatch.infer.tiling import Tile, cover
from crackwatch.stitch.coverage import CELL_PX, cell_counts


@dataclass(frozen=True)
class Inspection:
    cells: Mask  # the coverage cells that were inspected
    probability: Grey  # of a crack, 0 to 255, for each pixel of the frame
    defects: Array  # (n, 6): left, top, right, bottom, score and class of each box that is not a crack's


def _pixels(cells: slice, origin: int = 0) -> slice:
    return slice((cells.start - origin) * CELL_PX, (cells.stop - origin) * CELL_PX)


class Inspector:
    def __init__(self, settings: Settings) -> None:
        self.detector = Detector(settings.detector, settings.backend)
        self.segmenter = Segmenter(settings.segmenter, settings.backend)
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
        blank = np.zeros((TILE_PX, TILE_PX, 3), np.uint8)  # a model that does not fit fails now, not in the air
        next(self.detector([blank], 1.0))
        next(self.segmenter([blank]))

    def inspect(self, image: Image, wanted: Mask | None = None, *, last_look: bool = False) -> Inspection:
        height, width = image.shape[:2]
        columns, rows = cell_counts((width, height))
        wanted = np.ones((rows, columns), bool) if wanted is None else wanted
        probability = np.zeros((rows * CELL_PX, columns * CELL_PX), np.uint8)
        covered = np.zeros_like(wanted)
        defects = [np.empty((0, 6))]
        passed: list[Tile] = []
        held: list[Tile] = []
        tiles, least_defect = cover(wanted, last_look=last_look), self.settings.defect_confidence
        found = self.detector((self._cut(image, tile) for tile in tiles), min(self.gate or 1, least_defect))
        for tile, boxes in zip(tiles, found, strict=True):
            covered[tile.core] = True
            cracks = np.isin(boxes[:, 5], self.detector.crack_classes)
            (passed if not self.gate or (boxes[cracks, 4] >= self.gate).any() else held).append(tile)
            boxes[:, :4] = boxes[:, :4].clip(0, TILE_PX) + np.array([tile.column, tile.row] * 2) * CELL_PX
            boxes[:, :4] = np.minimum(boxes[:, :4], (width, height) * 2)
            defects.append(boxes[~cracks & (boxes[:, 4] >= least_defect) & (boxes[:, 2:4] > boxes[:, :2]).all(axis=1)])
        while passed:
            for tile, whole in zip(passed, self.segmenter(self._cut(image, tile) for tile in passed), strict=True):
                core = whole[_pixels(tile.core_rows, tile.row), _pixels(tile.core_columns, tile.column)]
                probability[_pixels(tile.core_rows), _pixels(tile.core_columns)] = core
            # A crack is followed beyond its box, into tiles that the detector passed over.
            passed = [tile for tile in held if self._reached(probability, tile)]
            held = [tile for tile in held if tile not in passed]
        # One cell more than was wanted, so that the cells of two keyframes leave no slit between them.
        cells = covered & (cv2.dilate(wanted.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
        return Inspection(cells, probability[:height, :width], np.vstack(defects))

    def _reached(self, probability: Grey, tile: Tile) -> bool:
        rows, columns = (slice(max(span.start - CELL_PX, 0), span.stop + CELL_PX) for span in map(_pixels, tile.core))
        return bool(probability[rows, columns].max() > 255 * self.threshold)

    @staticmethod
    def _cut(image: Image, tile: Tile) -> Image:
        top, left = tile.row * CELL_PX, tile.column * CELL_PX
        cut = image[top : top + TILE_PX, left : left + TILE_PX]
        return cv2.copyMakeBorder(cut, 0, TILE_PX - cut.shape[0], 0, TILE_PX - cut.shape[1], cv2.BORDER_REFLECT)
