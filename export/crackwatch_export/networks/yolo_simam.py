"""YOLO11n from the Ultralytics library, with SimAM after each of the neck's concatenations."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from crackwatch.arrays import Array, Grey
from crackwatch_export.data.photos import LabelledPhoto
from crackwatch_export.networks.base import Network
from crackwatch_export.networks.front import FoldedContrast

# Ultralytics reads these on import. Offline, it sends no telemetry and fetches nothing.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

from ultralytics.cfg import get_cfg
from ultralytics.nn.modules.conv import Concat
from ultralytics.nn.tasks import DetectionModel

_LAMBDA = 1e-4
_FOLD = 2
_BOX_MARGIN_PX = 8
_LEAST_BOX_PX = 48


class SimAM(nn.Module):
    """Weights each activation by how far it stands out in its channel. Means only: sums overflow FP16."""

    def forward(self, features: Tensor) -> Tensor:
        deviation = (features - features.mean((2, 3), keepdim=True)).square()
        return features * (deviation * (0.25 / (deviation.mean((2, 3), keepdim=True) + _LAMBDA)) + 0.5).sigmoid()


def crack_boxes(crack: Grey) -> Array:
    """One (left, top, right, bottom) box for each connected crack of a mask."""
    grown = cv2.dilate(crack, np.ones((2 * _BOX_MARGIN_PX + 1,) * 2, np.uint8))
    boxes = np.array(
        [
            cv2.boundingRect(outline)
            for outline in cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        ],
        np.float32,
    ).reshape(-1, 4)
    boxes = boxes[boxes[:, 2:].max(axis=1) >= _LEAST_BOX_PX]
    boxes[:, 2:] += boxes[:, :2]
    return boxes


class YoloSimAM(Network):
    """Gives (n, 5, anchors): centre x, centre y, width and height in picture pixels, then the crack score."""

    sample_px, batch_size, fresh_share, learning_rate = 320, 16, 0.4, 2e-3
    defaults: ClassVar = {"threshold": 0.02}

    def __init__(self) -> None:
        super().__init__()
        self.front = FoldedContrast()
        self.yolo: Any = DetectionModel("yolo11n.yaml", ch=FoldedContrast.channels, nc=1, verbose=False)
        self.yolo.args = get_cfg()
        for index, layer in enumerate(self.yolo.model):
            if isinstance(layer, Concat):
                attended = nn.Sequential(layer, SimAM())
                attended.f, attended.i = layer.f, layer.i  # how Ultralytics routes a layer's inputs
                self.yolo.model[index] = attended

    def forward(self, pictures: Tensor) -> Tensor:
        found: Tensor = self.yolo(self.front(pictures))[0]
        return torch.cat([found[:, :4] * _FOLD, found[:, 4:]], 1)

    def accepts(self, sample: LabelledPhoto) -> bool:
        """A box loss cannot ignore a region, so a sample must be labelled nearly throughout."""
        return cv2.countNonZero(sample.trust) > 0.9 * sample.trust.size

    def loss(self, batch: Sequence[LabelledPhoto]) -> tuple[Tensor, Tensor]:
        planes = self.prepared(batch)
        boxes = [torch.from_numpy(crack_boxes(sample.crack)) / self.sample_px for sample in batch]
        corners = torch.cat(boxes)
        targets = {
            "img": planes,
            "batch_idx": torch.cat([torch.full((len(own),), float(index)) for index, own in enumerate(boxes)]),
            "cls": torch.zeros(len(corners), 1),
            "bboxes": torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1),
        }
        raw = self.yolo(planes)
        raw = {**raw, "boxes": raw["boxes"].float(), "scores": raw["scores"].float()}
        with torch.autocast(planes.device.type, enabled=False):
            parts, _ = self.yolo.loss(targets, raw)
        best = raw["scores"].detach().flatten(1).amax(1).sigmoid().cpu()
        cracked = torch.tensor([float(len(own) > 0) for own in boxes])
        return parts.sum() / len(batch), (best - cracked).abs() + 0.1
