"""What all networks share, the detector and the segmenter: tiles in, boxes and probabilities out, on any engine."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Points
from crackwatch.config import Backend
from crackwatch.errors import CrackwatchError
from crackwatch.infer.engine import TILE_PX, load_engine, model_path, stated
from crackwatch.model import outlines

MODEL_FORMAT = 1
_LETTERBOX_GREY = 114
_SAME_BOX_IOU = 0.6
_USUAL_GATE = 0.02


def as_bytes(probability: Array) -> Grey:
    return probability if probability.dtype == np.uint8 else np.asarray(cv2.convertScaleAbs(probability, alpha=255))


class Network:
    role: str
    task: str
    other_task = ""

    def __init__(
        self, name_or_path: str, backend: Backend = "cpu", before_build: Callable[[], None] = lambda: None
    ) -> None:
        self.path: Path = model_path(name_or_path, self.role)
        self.engine = load_engine(self.path, backend, before_build)
        self.any_size = self.engine.any_size and self.engine.input.dtype == "uint8"
        if (task := self.engine.metadata.get("task")) not in {self.task, self.other_task}:
            raise CrackwatchError(
                f"{self.path.name} is not a {self.role}: its task is {task or 'not stated'}, not {self.task}"
            )
        if self._stated("crackwatch_format", MODEL_FORMAT) > MODEL_FORMAT:
            raise CrackwatchError(f"{self.path.name} was exported by a newer crackwatch; upgrade to use it")

    def identity(self) -> str:
        return f"{self.path.stem} (SHA-256 {hashlib.sha256(self.path.read_bytes()).hexdigest()[:12]})"

    def _stated(self, key: str, default: Any) -> Any:
        return stated(self.engine.metadata, key, default)

    def _outputs(self, tiles: Iterable[Image]) -> Iterator[tuple[Image, list[Array]]]:
        """Each tile with the network's outputs for it, run in batches as large as the engine likes."""
        remaining, waiting = iter(tiles), deque[list[Image]]()

        def batches() -> Iterator[Array]:
            while batch := list(islice(remaining, self.engine.max_batch)):
                waiting.append(batch)
                filler = batch[:1] * ((self.engine.input.shape[0] or 0) - len(batch))
                yield np.stack([self._prepared(tile) for tile in batch + filler])

        for outputs in self.engine.run_all(batches()):
            yield from ((tile, [each[index] for each in outputs]) for index, tile in enumerate(waiting.popleft()))

    def _prepared(self, tile: Image) -> Array:
        return tile


class Segmenter(Network):
    role, task = "segmenter", "crack-mask"

    def __init__(
        self, name_or_path: str, backend: Backend = "cpu", before_build: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(name_or_path, backend, before_build)
        self.threshold: float = self._stated("threshold", 0.5)
        self.min_confidence: float = self._stated("min_confidence", 0.7)
        self.widest_px: float = self._stated("widest_px", 24.0)  # the widest crack that it finds reliably

    def __call__(self, tiles: Iterable[Image]) -> Iterator[Grey]:
        """Each pixel's crack probability, 0 to 255."""
        return (self._probability(tile, outputs[0]) for tile, outputs in self._outputs(tiles))

    def _probability(self, tile: Image, output: Array) -> Grey:
        if output.shape != (1, *tile.shape[:2]):
            raise CrackwatchError(f"{self.path.name} gives {output.shape}, not one probability for each pixel")
        return as_bytes(output[0])


@dataclass(frozen=True)
class Detections:
    """Of one tile."""

    boxes: Array  # (n, 6): left, top, right, bottom, score and class, the best first
    weights: Array | None = None  # from a segmentation export: each box's mask is this mix of the prototypes
    prototypes: Array | None = None
    cell_px: float = 1

    def outline(self, index: int) -> Points:
        """Its mask's, or else its box's."""
        if self.weights is not None and self.prototypes is not None:
            left, top, right, bottom = np.maximum(self.boxes[index, :4] / self.cell_px, 0).round().astype(int)
            mask = np.tensordot(self.weights[index], self.prototypes[:, top:bottom, left:right], 1) > 0
            if mask.any():
                return (outlines.traced(mask) + 0.5 + (left, top)) * self.cell_px - 0.5
        return outlines.of_box(self.boxes[index, :4])


class Detector(Network):
    """Runs the shipped detector, or a plain Ultralytics export for detection or segmentation."""

    role, task, other_task = "detector", "detect", "segment"

    def __init__(
        self, name_or_path: str, backend: Backend = "cpu", before_build: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(name_or_path, backend, before_build)
        self.threshold: float = self._stated("threshold", _USUAL_GATE)
        self.names: dict[int, str] = self._stated("names", {})
        if not self.names:
            raise CrackwatchError(f"{self.path.name} does not name its classes; export it with Ultralytics")
        self.crack_classes = [index for index, name in self.names.items() if "crack" in name.lower()]

    def __call__(self, tiles: Iterable[Image], least_score: float) -> Iterator[Detections]:
        return (self._detections(least_score, *outputs) for _, outputs in self._outputs(tiles))

    def _detections(self, least_score: float, output: Array, prototypes: Array | None = None) -> Detections:
        end = 4 + len(self.names)
        if output.ndim != 2 or len(output) != end + (0 if prototypes is None else len(prototypes)):
            raise CrackwatchError(f"{self.path.name} gives {output.shape}, not plain YOLO boxes; export it without NMS")
        classes, anchors = np.nonzero(output[4:end] >= least_score)
        boxes, scores = output[:4, anchors].T.astype(np.float32) / self._zoom(), output[4 + classes, anchors]
        boxes[:, :2] -= boxes[:, 2:] / 2
        kept = cv2.dnn.NMSBoxesBatched(boxes.tolist(), scores.tolist(), classes.tolist(), 0.0, _SAME_BOX_IOU)
        order = np.array(kept, int).ravel()
        found = np.column_stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:], scores, classes])[order]
        if prototypes is None:
            return Detections(found)
        cell_px = self.engine.input.tile_shape()[1] / prototypes.shape[1] / self._zoom()
        return Detections(found, output[end:, anchors[order]].T, prototypes, cell_px)

    def _zoom(self) -> float:
        spec = self.engine.input
        return 1.0 if spec.dtype == "uint8" else min(*spec.tile_shape()[1:], TILE_PX) / TILE_PX

    def _prepared(self, tile: Image) -> Array:
        spec = self.engine.input
        if spec.dtype == "uint8":  # the graph does its own preprocessing
            return tile
        tile = cv2.resize(tile, None, fx=self._zoom(), fy=self._zoom(), interpolation=cv2.INTER_AREA)
        boxed = np.full((*spec.tile_shape()[1:], 3), _LETTERBOX_GREY, np.uint8)
        boxed[: tile.shape[0], : tile.shape[1]] = tile[:, :, ::-1]
        return np.asarray(boxed.transpose(2, 0, 1) / np.float32(255), spec.dtype)
