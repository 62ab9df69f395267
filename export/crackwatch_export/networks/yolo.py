"""YOLO11 from the Ultralytics library, with attention after the backbone's stages or the neck's concatenations."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar
from unittest.mock import patch

import cv2
import numpy as np
import PIL.Image
import torch
from torch import Tensor, nn

from crackwatch.arrays import Array, Grey
from crackwatch_export.data.labels import outer_boxes
from crackwatch_export.data.photos import LabelledPhoto
from crackwatch_export.networks.attention import GAM, SimAM
from crackwatch_export.networks.base import Network
from crackwatch_export.networks.front import FoldedContrast

# Ultralytics reads these on import. Offline, it sends no telemetry and fetches nothing.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

# It also replaces Pillow's `open` with one that answers a corrupt photo with an ImportError. This puts it back.
with patch.object(PIL.Image, "open", PIL.Image.open):
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.modules.conv import CBAM, Concat
    from ultralytics.nn.tasks import DetectionModel

_BACKBONE_STAGES = (4, 6, 8)  # the layers that end its three coarsest stages
_FOLD = 2
_BOX_MARGIN_PX = 8
_LEAST_BOX_PX = 48


def crack_boxes(crack: Grey) -> Array:
    """One (left, top, right, bottom) box for each connected crack of a mask."""
    grown = cv2.dilate(crack, np.ones((2 * _BOX_MARGIN_PX + 1,) * 2, np.uint8))
    boxes = outer_boxes(grown)
    return np.asarray(boxes[(boxes[:, 2:] - boxes[:, :2]).max(axis=1) >= _LEAST_BOX_PX])


def _class_boxes(sample: LabelledPhoto, class_count: int) -> Array:
    """(n, 5): a box and its class."""
    regions = np.zeros_like(sample.crack) if sample.regions is None else sample.regions
    found = [crack_boxes(sample.crack | (regions & 1).astype(np.uint8))]
    found += [outer_boxes(regions >> kind & 1) for kind in range(1, class_count)]
    boxes = np.vstack([np.column_stack([own, np.full(len(own), kind)]) for kind, own in enumerate(found)])
    return np.asarray(boxes[(boxes[:, 2:4] - boxes[:, :2]).min(axis=1) >= _BOX_MARGIN_PX], np.float32)


class Yolo(Network):
    """Gives (n, 4 + classes, anchors): centre x, centre y, width and height in picture pixels, then the scores."""

    task = "detect"
    sample_px, batch_size, fresh_share, learning_rate = 320, 16, 0.4, 2e-3
    defaults: ClassVar = {"threshold": 0.08}

    def __init__(self, size: str, in_backbone: str | None, in_neck: str | None, class_count: int = 1) -> None:
        super().__init__()
        self.front, self._class_count = FoldedContrast(), class_count
        yolo: Any = DetectionModel(f"yolo11{size}.yaml", ch=FoldedContrast.channels, nc=class_count, verbose=False)
        yolo.args, channels = get_cfg(), {}
        hooks = [
            layer.register_forward_hook(lambda layer, _, out: channels.update({layer: out.shape[1]}))
            for layer in yolo.model[:-1]
        ]
        with torch.no_grad():
            yolo.eval()(torch.zeros(1, FoldedContrast.channels, 64, 64))
        for hook in hooks:
            hook.remove()
        for index, layer in enumerate(yolo.model):
            if block := in_neck if isinstance(layer, Concat) else in_backbone if index in _BACKBONE_STAGES else None:
                attended = nn.Sequential(
                    layer, SimAM() if block == "simam" else (GAM if block == "gam" else CBAM)(channels[layer])
                )
                attended.f, attended.i = layer.f, layer.i  # how Ultralytics routes a layer's inputs
                yolo.model[index] = attended
        yolo.model[-1].dynamic = True  # its anchors follow the picture's size, in an export too
        self.yolo = yolo.train()

    def forward(self, pictures: Tensor) -> Tensor:
        found: Tensor = self.yolo(self.front(pictures))[0]
        return torch.cat([found[:, :4] * _FOLD, found[:, 4:]], 1)

    def accepts(self, sample: LabelledPhoto) -> bool:
        """A box loss cannot ignore a region, so a sample must be labelled nearly throughout."""
        return bool(
            np.count_nonzero(sample.trust if sample.regions is None else sample.trust | sample.regions)
            > 0.9 * sample.trust.size
        )

    def loss(self, batch: Sequence[LabelledPhoto]) -> tuple[Tensor, Tensor]:
        planes = self.prepared(batch)
        boxes = [torch.from_numpy(_class_boxes(sample, self._class_count)) for sample in batch]
        corners = torch.cat(boxes)[:, :4] / self.sample_px
        targets = {
            "img": planes,
            "batch_idx": torch.cat([torch.full((len(own),), float(index)) for index, own in enumerate(boxes)]),
            "cls": torch.cat(boxes)[:, 4:],
            "bboxes": torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1),
        }
        raw = self.yolo(planes)
        raw = {**raw, "boxes": raw["boxes"].float(), "scores": raw["scores"].float()}
        with torch.autocast(planes.device.type, enabled=False):
            parts, _ = self.yolo.loss(targets, raw)
        best = raw["scores"].detach().flatten(1).amax(1).sigmoid().cpu()
        cracked = torch.tensor([float(len(own) > 0) for own in boxes])
        return parts.sum() / len(batch), (best - cracked).abs() + 0.1
