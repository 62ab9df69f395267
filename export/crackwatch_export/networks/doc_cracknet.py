"""DOC-CrackNet-64, which classifies a pixel from the 64×64 patch round it.

The paper's figure is ambiguous. The reading here: three unpadded 3×3 convolutions of 64, 32 and 16 channels,
each followed by ReLU and a 2×2 max pool, leave 6×6×16 = 576 features for one sigmoid unit.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crackwatch_export.networks.base import Segmenter
from crackwatch_export.networks.front import ColourContrast

PATCH_PX = 64
CENTRE_PX = 31  # where the classified pixel lies in its patch
_SEEN_PX = 62  # the pools round down, so a patch's last two rows and columns go unused


class DocCrackNet(Segmenter):
    sample_px, batch_size, fresh_share, learning_rate = 128, 8, 0.6, 3e-3
    defaults: ClassVar = {"threshold": 0.5, "min_confidence": 0.65}

    def __init__(self) -> None:
        super().__init__()
        self.front = ColourContrast()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3) for inputs, outputs in ((3, 64), (64, 32), (32, 16))
        )
        self.classifier = nn.Linear(576, 1)
        nn.init.constant_(self.classifier.bias, -3)

    def patch_logits(self, patches: Tensor) -> Tensor:
        """The paper's form: (n, 3, 64, 64) patches to (n,) logits."""
        for convolution in self.convolutions:
            patches = functional.max_pool2d(convolution(patches), 2).relu()
        logits: Tensor = self.classifier(patches.flatten(1))
        return logits[:, 0]

    def logits(self, planes: Tensor) -> Tensor:
        """The same weights for all pixels at once: pools keep stride 1 and later layers are dilated instead."""
        features = functional.pad(planes, (CENTRE_PX, _SEEN_PX - 1 - CENTRE_PX) * 2)
        for level, convolution in enumerate(self.convolutions):
            weight, bias = convolution.get_parameter("weight"), convolution.get_parameter("bias")
            features = functional.conv2d(features, weight, bias, dilation=2**level).relu()
            features = functional.max_pool2d(features, 2, 1, dilation=2**level)
        return torch.conv2d(features, self.classifier.weight.view(1, 16, 6, 6), self.classifier.bias, dilation=8)
