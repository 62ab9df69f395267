"""The attention blocks that the paper compares, besides CBAM, which Ultralytics has."""

from torch import Tensor, nn

_LAMBDA = 1e-4
_REDUCTION = 4


class SimAM(nn.Module):
    """Weights each activation by how far it stands out in its channel. Means only: sums overflow FP16."""

    def forward(self, features: Tensor) -> Tensor:
        deviation = (features - features.mean((2, 3), keepdim=True)).square()
        return features * (deviation * (0.25 / (deviation.mean((2, 3), keepdim=True) + _LAMBDA)) + 0.5).sigmoid()


class GAM(nn.Module):
    """Global attention: an MLP across each position's channels, then two 7×7 convolutions across positions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // _REDUCTION
        self.across_channels = nn.Sequential(nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels))
        self.across_positions = nn.Sequential(
            nn.Conv2d(channels, narrow, 7, padding=3),
            nn.BatchNorm2d(narrow),
            nn.ReLU(),
            nn.Conv2d(narrow, channels, 7, padding=3),
            nn.BatchNorm2d(channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        features = features.mul(self.across_channels(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2).sigmoid())
        return features.mul(self.across_positions(features).sigmoid())
