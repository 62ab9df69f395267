"""Preprocessing. It is exported with each network, which therefore takes (n, height, width, 3) uint8 BGR."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _local_mean(planes: Tensor, cell_px: int) -> Tensor:
    coarse = functional.avg_pool2d(planes, cell_px)
    coarse = functional.avg_pool2d(coarse, 5, 1, 2, count_include_pad=False)
    return functional.interpolate(coarse, scale_factor=cell_px, mode="bilinear")


def _contrast(planes: Tensor, cell_px: int) -> tuple[Tensor, Tensor]:
    """The planes less the local mean, scaled by local texture and brightness; and that mean."""
    grey = planes.mean(1, keepdim=True)
    mean = _local_mean(grey, cell_px)
    texture = _local_mean((grey - mean).abs(), cell_px)
    return ((planes - mean) / (1.2 * texture + 0.04 * mean + 1.5)).clamp(-6, 6), mean


class ColourContrast(nn.Module):
    """Three colour planes at full size."""

    def forward(self, pictures: Tensor) -> Tensor:
        return _contrast(pictures.float().permute(0, 3, 1, 2), 16)[0]


class FoldedContrast(nn.Module):
    """Six planes at half size: the four grey pixels of each 2×2 block, and two colour differences.

    Every grey pixel survives, so hairlines do, while the layers behind cover a quarter of the area.
    """

    channels = 6
    fold: Tensor

    def __init__(self) -> None:
        super().__init__()
        fold = torch.zeros(6, 3, 2, 2)
        for phase in range(4):
            fold[phase, :, phase // 2, phase % 2] = torch.tensor([0.114, 0.587, 0.299])
        fold[4:] = torch.tensor([[1.0, -1, 0], [0, -1, 1]])[:, :, None, None] / 4
        self.register_buffer("fold", fold, persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        folded = functional.conv2d(pictures.float().permute(0, 3, 1, 2), self.fold, stride=2)
        grey, mean = _contrast(folded[:, :4], 8)
        return torch.cat([grey, folded[:, 4:] * (4 / (mean + 20))], 1)
