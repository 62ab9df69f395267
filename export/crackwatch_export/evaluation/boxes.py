"""The detector's precision, recall and mAP, on the tiles that it sees in use."""

from collections import Counter, defaultdict

import numpy as np
import torch

from crackwatch.arrays import Array, Image
from crackwatch.infer.engine import TILE_PX
from crackwatch.infer.networks import Detector
from crackwatch_export.data.labels import Labels, is_crack, outer_boxes
from crackwatch_export.networks.yolo import crack_boxes  # first, since it takes Ultralytics offline

# isort: split
from ultralytics.utils.metrics import ap_per_class, box_iou

_IOUS = np.linspace(0.5, 0.95, 10)
_LEAST_SCORE = 0.001


class BoxScore:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._hits: defaultdict[str, list[Array]] = defaultdict(list)  # by class, as are the next two
        self._scores: defaultdict[str, list[Array]] = defaultdict(list)
        self._true_counts: Counter[str] = Counter()

    def add(self, labels: Labels) -> None:
        image, names = labels.image, self._detector.names
        others = {name for name in (*labels.masks, *labels.bare_boxes, *names.values()) if not is_crack(name)}
        cracks = (labels.crack() | labels.union(labels.bare_boxes)).astype(np.uint8)
        for top in range(0, max(len(image) - TILE_PX, 0) + 1, TILE_PX):
            for left in range(0, max(image.shape[1] - TILE_PX, 0) + 1, TILE_PX):
                found = self._found(image[window := np.s_[top : top + TILE_PX, left : left + TILE_PX]])
                self._match(
                    "crack", found[np.isin(found[:, 5], self._detector.crack_classes)], crack_boxes(cracks[window])
                )
                for name in others:
                    own = np.isin(found[:, 5], [index for index, each in names.items() if each == name])
                    self._match(name, found[own], outer_boxes(labels.region(name)[window]))

    def _found(self, tile: Image) -> Array:
        height, width = tile.shape[:2]
        (detections,) = self._detector(
            [np.pad(tile, ((0, TILE_PX - height), (0, TILE_PX - width), (0, 0)), "edge")], _LEAST_SCORE
        )
        found = detections.boxes
        found[:, :4] = found[:, :4].clip(0, (width, height) * 2)
        return found

    def _match(self, name: str, found: Array, true: Array) -> None:
        overlaps = box_iou(torch.from_numpy(found[:, :4]), torch.from_numpy(true)).numpy()
        hits = np.zeros((len(found), len(_IOUS)), bool)
        for level, least in enumerate(_IOUS):
            free = np.ones(len(true), bool)
            for index in np.flatnonzero((overlaps >= least).any(axis=1)):  # the detector gives its best boxes first
                best = (overlaps[index] * free).argmax()
                if free[best] and overlaps[index, best] >= least:
                    hits[index, level], free[best] = True, False
        self._hits[name].append(hits)
        self._scores[name].append(found[:, 4])
        self._true_counts[name] += len(true)

    def by_class(self) -> dict[str, dict[str, float]]:
        return {name: self.figures(name) for name in sorted(self._true_counts)}

    def figures(self, name: str = "crack") -> dict[str, float]:
        """Precision and recall are at the score with the best F1. Empty if nothing is labelled or found."""
        scores, count = np.concatenate(self._scores[name]), self._true_counts[name]
        if not len(scores) or not count:
            return {}
        _, _, precision, recall, _, average, *_ = ap_per_class(
            np.vstack(self._hits[name]), scores, np.zeros(len(scores)), np.zeros(count)
        )
        return {
            "precision": float(precision[0]),
            "recall": float(recall[0]),
            "mAP50": float(average[0, 0]),
            "mAP50-95": float(average.mean()),
        }
