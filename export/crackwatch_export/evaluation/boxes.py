"""The detector's precision, recall and mAP, on the tiles that it sees in use."""

import numpy as np
import torch

from crackwatch.arrays import Array, Image, Mask
from crackwatch.infer.engine import TILE_PX
from crackwatch.infer.networks import Detector
from crackwatch_export.networks.yolo import crack_boxes  # first, since it takes Ultralytics offline

# isort: split
from ultralytics.utils.metrics import ap_per_class, box_iou

_IOUS = np.linspace(0.5, 0.95, 10)
_LEAST_SCORE = 0.001


class BoxScore:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._hits: list[Array] = []
        self._scores: list[Array] = []
        self._true_count = 0

    def add(self, image: Image, truth: Mask) -> None:
        for top in range(0, max(len(image) - TILE_PX, 0) + 1, TILE_PX):
            for left in range(0, max(image.shape[1] - TILE_PX, 0) + 1, TILE_PX):
                window = np.s_[top : top + TILE_PX, left : left + TILE_PX]
                self._add_tile(image[window], crack_boxes(truth[window].astype(np.uint8)))

    def _add_tile(self, tile: Image, true: Array) -> None:
        height, width = tile.shape[:2]
        (found,) = self._detector(
            [np.pad(tile, ((0, TILE_PX - height), (0, TILE_PX - width), (0, 0)), "edge")], _LEAST_SCORE
        )
        found = found[np.isin(found[:, 5], self._detector.crack_classes)]
        overlaps = box_iou(torch.from_numpy(found[:, :4].clip(0, (width, height) * 2)), torch.from_numpy(true)).numpy()
        hits = np.zeros((len(found), len(_IOUS)), bool)
        for level, least in enumerate(_IOUS):
            free = np.ones(len(true), bool)
            for index in np.flatnonzero((overlaps >= least).any(axis=1)):  # the detector gives its best boxes first
                best = (overlaps[index] * free).argmax()
                if free[best] and overlaps[index, best] >= least:
                    hits[index, level], free[best] = True, False
        self._hits.append(hits)
        self._scores.append(found[:, 4])
        self._true_count += len(true)

    def figures(self) -> dict[str, float]:
        """Precision and recall are at the score with the best F1."""
        scores = np.concatenate(self._scores)
        if not len(scores) or not self._true_count:
            return {}
        _, _, precision, recall, _, average, *_ = ap_per_class(
            np.vstack(self._hits), scores, np.zeros(len(scores)), np.zeros(self._true_count)
        )
        return {
            "precision": float(precision[0]),
            "recall": float(recall[0]),
            "mAP50": float(average[0, 0]),
            "mAP50-95": float(average.mean()),
        }
