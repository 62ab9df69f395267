"""AreaNet: outlines defects, steel and surroundings on a small picture, with a MobileNetV3 pretrained on ImageNet."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from crackwatch.errors import CrackwatchError
from crackwatch_export.data.photos import LabelledPhoto
from crackwatch_export.networks.base import Network
from crackwatch_export.networks.wide_cracknet import convolution

ENCODER = "mobilenetv3_large_100.ra_in1k"
_CHANNELS = (24, 40, 112, 160)  # of its stages, at 1/4 to 1/32 of the picture's size
_DECODED = (24, 32, 48, 64)
_STRIDE = 4
_FROZEN_STAGES = 2  # they know edges and textures already, and would take half of each step's time
_DOUBTFUL_WEIGHT = 0.12


class _ImageNetColours(nn.Module):
    def forward(self, pictures: Tensor) -> Tensor:
        blue, green, red = pictures.float().unbind(3)
        return torch.stack([(red - 123.7) / 58.4, (green - 116.3) / 57.1, (blue - 103.5) / 57.4], 1)


class AreaNet(Network):
    """Gives (n, classes, height / 4, width / 4) probabilities. Classes may overlap, as a bar and its spall do."""

    task, input_px = "areas", 320
    sample_px, batch_size, fresh_share, learning_rate = 224, 12, 0.5, 2e-3
    upright = True  # the ground is below
    defaults: ClassVar = {"threshold": 0.35, "min_confidence": 0.9}

    def __init__(self, class_count: int, *, pretrained: bool = False) -> None:
        super().__init__()
        try:
            encoder: Any = timm.create_model(ENCODER, pretrained=pretrained)
        except OSError as error:
            raise CrackwatchError(f"cannot fetch timm/{ENCODER} from Hugging Face; or use --start-from") from error
        self.front = _ImageNetColours()
        blocks = encoder.blocks
        stem = nn.Sequential(encoder.conv_stem, encoder.bn1, blocks[0], blocks[1])
        # Without its last block the file stays under 10 MB.
        self.stages = nn.ModuleList([stem, blocks[2], nn.Sequential(blocks[3], blocks[4]), blocks[5][:2]])
        self.narrow = nn.ModuleList(convolution(*pair, kernel=1) for pair in zip(_CHANNELS, _DECODED, strict=True))
        self.up = nn.ModuleList(convolution(width, _DECODED[max(level - 1, 0)]) for level, width in enumerate(_DECODED))
        self.head = nn.Conv2d(_DECODED[0], class_count, 1)
        nn.init.constant_(self.head.get_parameter("bias"), -3)
        self.stages[:_FROZEN_STAGES].requires_grad_(False)

    def train(self, mode: bool = True) -> "AreaNet":
        """The encoder keeps the statistics of real photographs, and does not take on those of drawn ones."""
        super().train(mode)
        self.stages.eval()
        return self

    def pace_of(self, parameter: str) -> float:
        """So little data would soon wear the pretrained features away. A new class needs a quick head."""
        return {"stages": 0.15, "head": 10}.get(parameter.partition(".")[0], 1)

    def logits(self, planes: Tensor) -> Tensor:
        levels = [planes := stage(planes) for stage in self.stages]
        features = self.up[-1](self.narrow[-1](levels[-1]))
        for level in reversed(range(len(levels) - 1)):
            finer = functional.interpolate(features, scale_factor=2.0, mode="bilinear")
            features = self.up[level](self.narrow[level](levels[level]) + finer)
        logits: Tensor = self.head(features)
        return logits

    def forward(self, pictures: Tensor) -> Tensor:
        return self.logits(self.front(pictures)).sigmoid()

    def loss(self, batch: Sequence[LabelledPhoto]) -> tuple[Tensor, Tensor]:
        logits = self.logits(self.prepared(batch)).float()
        bits = 1 << np.arange(logits.shape[1])[:, None, None]
        truth = self.stacked([each.layers()[3][::2, ::2] & bits > 0 for each in batch])
        truth = functional.avg_pool2d(truth.float(), _STRIDE // 2)
        doubtful = self.stacked([each.layers()[4][::_STRIDE, ::_STRIDE] & bits > 0 for each in batch])
        weight = torch.where(doubtful, _DOUBTFUL_WEIGHT, 1.0)
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, weight, reduction="none").mean((1, 2, 3))
        found, over = logits.sigmoid() * weight, (0, 2, 3)
        dice = 1 - (2 * (found * truth).sum(over) + 20) / (found.sum(over) + (truth * weight).sum(over) + 20)
        # Each sample's spalls also count alike, or the few large ones would drown the many small ones.
        spall, true_spall = found[:, 0], (truth * weight)[:, 0]
        own_dice = 1 - (2 * (spall * truth[:, 0]).sum((1, 2)) + 8) / ((spall + true_spall).sum((1, 2)) + 8)
        return 3 * entropy.mean() + dice.mean() + 0.4 * own_dice.mean(), entropy.detach()
