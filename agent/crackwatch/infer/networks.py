"""The detector and the segmenter: tiles in, boxes and probabilities out, on any engine."""

import ast
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image
from crackwatch.errors import CrackwatchError
from crackwatch.infer.engine import load_engine, model_path

TILE_PX = 576
MODEL_FORMAT = 1
_LETTERBOX_GREY = 114
_SAME_BOX_IOU = 0.6
_USUAL_GATE = 0.02


class _Network:
    role: str
    task: str

    def __init__(self, name_or_path: str) -> None:
        self.path: Path = model_path(name_or_path, self.role)
        self.engine = load_engine(self.path)
        if (task := self.engine.metadata.get("task")) != self.task:
            raise CrackwatchError(
                f"{self.path.name} is not a {self.role}: its task is {task or 'not stated'}, not {self.task}"
            )
        if self._stated("crackwatch_format", MODEL_FORMAT) > MODEL_FORMAT:
            raise CrackwatchError(f"{self.path.name} was exported by a newer crackwatch; upgrade to use it")

    def _stated(self, key: str, default: Any) -> Any:
        """Metadata values are Python literals, as Ultralytics writes them."""
        try:
            return (
                type(default)(ast.literal_eval(self.engine.metadata[key])) if key in self.engine.metadata else default
            )
        except (ValueError, SyntaxError, TypeError) as error:
            raise CrackwatchError(f"{self.path.name} has unreadable {key} metadata") from error


class Segmenter(_Network):
    role, task = "segmenter", "crack-mask"

    def __init__(self, name_or_path: str) -> None:
        super().__init__(name_or_path)
        self.threshold: float = self._stated("threshold", 0.5)
        self.min_confidence: float = self._stated("min_confidence", 0.7)

    def __call__(self, tile: Image) -> Grey:
        """Each pixel's crack probability, 0 to 255."""
        probability = self.engine.run(tile[None])
        if probability.shape != (1, 1, *tile.shape[:2]):
            raise CrackwatchError(f"{self.path.name} gives {probability.shape}, not one probability for each pixel")
        return cv2.convertScaleAbs(probability[0, 0], alpha=255)


class Detector(_Network):
    """Runs the shipped detector, or a plain Ultralytics export that has a crack class."""

    role, task = "detector", "detect"

    def __init__(self, name_or_path: str) -> None:
        super().__init__(name_or_path)
        self.threshold: float = self._stated("threshold", _USUAL_GATE)
        names: dict[int, str] = self._stated("names", {})
        self._class_count = len(names)
        self._crack_rows = [4 + index for index, name in names.items() if "crack" in name.lower()]
        if not self._crack_rows:
            raise CrackwatchError(
                f"{self.path.name} has no crack class; it has {', '.join(list(names.values())[:8]) or 'no class names'}"
            )

    def __call__(self, tile: Image, least_score: float) -> Array:
        """(n, 5): left, top, right, bottom and score of each crack box."""
        batch, zoom = self._prepared(tile)
        output = self.engine.run(batch)
        if output.ndim != 3 or output.shape[1] != 4 + self._class_count:
            raise CrackwatchError(f"{self.path.name} gives {output.shape}, not plain YOLO boxes; export it without NMS")
        scores = output[0, self._crack_rows].max(axis=0).astype(np.float32)
        likely = scores >= least_score
        boxes, scores = output[0][:4, likely].T.astype(np.float32) / zoom, scores[likely]
        boxes[:, :2] -= boxes[:, 2:] / 2
        kept = np.array(cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0.0, _SAME_BOX_IOU), int).ravel()
        return np.column_stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:], scores])[kept]

    def _prepared(self, tile: Image) -> tuple[Array, float]:
        spec = self.engine.input
        if spec.dtype == "uint8":  # the graph does its own preprocessing
            return tile[None], 1.0
        height, width = spec.shape[2] or tile.shape[0], spec.shape[3] or tile.shape[1]
        zoom = min(height / tile.shape[0], width / tile.shape[1], 1.0)
        tile = cv2.resize(tile, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        batch = np.full((spec.shape[0] or 1, height, width, 3), _LETTERBOX_GREY, np.uint8)
        batch[0, : tile.shape[0], : tile.shape[1]] = tile[:, :, ::-1]
        return (batch.transpose(0, 3, 1, 2) / np.float32(255)).astype(spec.dtype, order="C"), zoom
