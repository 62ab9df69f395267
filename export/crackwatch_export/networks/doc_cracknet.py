"""DOC-CrackNet, which classifies a pixel from the patch round it.

The paper's figure is ambiguous. The reading here: three unpadded 3×3 convolutions of 64, 32 and 16 channels,
each followed by ReLU and a 2×2 max pool, leave 6×6×16 = 576 features of a 64 px patch for one sigmoid unit.
"""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crackwatch_export.data.photos import LabelledPhoto
from crackwatch_export.networks.base import Segmenter
from crackwatch_export.networks.front import ColourContrast

_CONTEXT_PX = 32  # round a training patch, for the preprocessing's local means


class DocCrackNet(Segmenter):
    sample_px, batch_size, fresh_share, learning_rate = 128, 8, 0.6, 3e-3
    row_picker: Tensor
    defaults: ClassVar = {"threshold": 0.5, "min_confidence": 0.65, "widest_px": 8}

    def __init__(self, patch_px: int = 64) -> None:
        super().__init__()
        self.patch_px, self.sample_px, self.context_px = patch_px, patch_px + 64, patch_px + 2 * _CONTEXT_PX + 1
        self.centre_px = patch_px // 2 - 1  # the pools round down, so a patch's last two rows and columns go unused
        self._cells = patch_px // 8 - 2
        self.front = ColourContrast()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3) for inputs, outputs in ((3, 64), (64, 32), (32, 16))
        )
        self.classifier = nn.Linear(16 * self._cells**2, 1)
        self.register_buffer("row_picker", torch.eye(self._cells)[None, :, :, None], persistent=False)
        nn.init.constant_(self.classifier.bias, -3)

    def patch_logits(self, patches: Tensor) -> Tensor:
        """The paper's form: (n, 3, patch_px, patch_px) patches to (n,) logits."""
        for convolution in self.convolutions:
            patches = functional.max_pool2d(convolution(patches), 2).relu()
        logits: Tensor = self.classifier(patches.flatten(1))
        return logits[:, 0]

    def centre_logits(self, batch: Sequence[LabelledPhoto]) -> Tensor:
        """Of the middle pixel of each `context_px` sample."""
        patch = slice(first := self.context_px // 2 - self.centre_px, first + self.patch_px)
        cropped = [LabelledPhoto(sample.image[:-1, :-1], sample.crack, sample.trust) for sample in batch]
        return self.patch_logits(self.prepared(cropped)[:, :, patch, patch]).float()

    def patch_loss(self, batch: Sequence[LabelledPhoto]) -> tuple[Tensor, Tensor]:
        truth = self.stacked([sample.crack.any() for sample in batch]).float()
        entropy = functional.binary_cross_entropy_with_logits(self.centre_logits(batch), truth, reduction="none")
        return entropy.mean(), entropy.detach()

    def logits(self, planes: Tensor) -> Tensor:
        """The same weights for all pixels at once: pools keep stride 1 and later layers are dilated instead."""
        features = functional.pad(planes, (self.centre_px, self.centre_px - 1) * 2)
        for level, convolution in enumerate(self.convolutions):
            weight, bias = convolution.get_parameter("weight"), convolution.get_parameter("bias")
            features = functional.conv2d(features, weight, bias, dilation=2**level).relu()
            features = functional.max_pool2d(features, 2, 1, dilation=2**level)
        # Along the rows, then down them: runtimes pad a lone output channel to 16, so one square kernel costs far more.
        rows = self.classifier.weight.view(16, self._cells, 1, self._cells).permute(1, 0, 2, 3)
        features = torch.conv2d(features, rows, dilation=(1, 8))
        return torch.conv2d(features, self.row_picker, self.classifier.bias, dilation=(8, 1))
