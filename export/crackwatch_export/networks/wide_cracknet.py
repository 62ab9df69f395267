"""Wide-CrackNet: a small encoder-decoder that sees some 400 px round each pixel."""

from itertools import pairwise
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from crackwatch_export.networks.base import Segmenter
from crackwatch_export.networks.front import FoldedContrast

_CHANNELS = (16, 32, 48, 64, 96)  # at 1/2 to 1/32 of the picture's size


def convolution(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = convolution(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features.add(self.body(features))


class WideCrackNet(Segmenter):
    sample_px, batch_size, fresh_share, learning_rate = 256, 12, 0.6, 3e-3
    defaults: ClassVar = {"threshold": 0.8, "min_confidence": 0.92}

    def __init__(self) -> None:
        super().__init__()
        self.front = FoldedContrast()
        steps = list(pairwise(_CHANNELS))
        self.stem = convolution(FoldedContrast.channels, _CHANNELS[0])
        self.down = nn.ModuleList(
            nn.Sequential(convolution(fine, coarse, 2), *(_Residual(coarse) for _ in range(depth)))
            for (fine, coarse), depth in zip(steps, (1, 2, 2, 1), strict=True)
        )
        self.narrow = nn.ModuleList(convolution(coarse, fine, kernel=1) for fine, coarse in reversed(steps))
        self.up = nn.ModuleList(convolution(fine, fine) for fine, _ in reversed(steps))
        self.head = nn.Conv2d(_CHANNELS[0], 4, 3, padding=1)
        nn.init.constant_(self.head.get_parameter("bias"), -4)

    def logits(self, planes: Tensor) -> Tensor:
        levels = [self.stem(planes)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for narrow, up in zip(self.narrow, self.up, strict=True):
            features = up(levels.pop() + functional.interpolate(narrow(features), scale_factor=2.0))
        return functional.pixel_shuffle(self.head(features), 2)
