"""What training and export need of every network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crackwatch.infer.engine import TILE_PX
from crackwatch_export.data.photos import LabelledPhoto


class Network(nn.Module, ABC):
    """Takes (n, height, width, 3) uint8 BGR pictures whose sides are multiples of 64."""

    task: ClassVar[str]
    input_px = TILE_PX  # the longest side that it is given in use
    sample_px: int
    batch_size: int
    fresh_share: float  # of each batch; the rest are mined hard examples
    learning_rate: float
    upright = False  # whether up and down mean something to it
    defaults: ClassVar[dict[str, float]]  # of the agent's settings, stated in the ONNX file
    front: nn.Module

    @abstractmethod
    def loss(self, batch: Sequence[LabelledPhoto]) -> tuple[Tensor, Tensor]:
        """The batch's loss, and how hard each sample was."""

    def pace_of(self, parameter: str) -> float:
        """The share of the learning rate at which it learns."""
        return 1

    def accepts(self, sample: LabelledPhoto) -> bool:
        return True

    def prepared(self, batch: Sequence[LabelledPhoto]) -> Tensor:
        pictures = self.stacked([sample.image for sample in batch])
        with torch.no_grad(), torch.autocast(pictures.device.type, enabled=False):  # faint cracks need float32 here
            planes: Tensor = self.front(pictures)
        return planes.contiguous(memory_format=torch.channels_last)

    def stacked(self, layers: Sequence[np.typing.ArrayLike]) -> Tensor:
        return torch.from_numpy(np.stack(layers)).to(next(self.parameters()).device)


class Segmenter(Network):
    """Gives (n, 1, height, width) crack probabilities."""

    task = "crack-mask"

    @abstractmethod
    def logits(self, planes: Tensor) -> Tensor: ...

    def forward(self, pictures: Tensor) -> Tensor:
        return self.logits(self.front(pictures)).sigmoid()

    def loss(self, batch: Sequence[LabelledPhoto]) -> tuple[Tensor, Tensor]:
        logits = self.logits(self.prepared(batch))[:, 0].float()
        truth = self.stacked([sample.crack > 0 for sample in batch]).float()
        weight = self.stacked([_pixel_weights(sample) for sample in batch])
        entropy = functional.binary_cross_entropy_with_logits(
            logits, truth, weight * (1 + truth), reduction="none"
        ).mean((1, 2))
        found = logits.sigmoid() * weight
        dice = 1 - (2 * (found * truth).sum() + 1) / (found.sum() + (truth * weight).sum() + 1)
        return 8 * entropy.mean() + dice, entropy.detach()


def _pixel_weights(sample: LabelledPhoto) -> np.typing.NDArray[np.float32]:
    """Trust, lowered on and beside wide cracks so that a metre of hairline counts about as much."""
    density = cv2.blur(sample.crack, (21, 21)).astype(np.float32)
    return np.asarray(sample.trust * np.clip(45 / (density + 1), 0.25, 1) / 255, np.float32)
