"""Recognises a round pier from how the picture moves, and finds the strip of it that is as good as flat.

Circling a pier, the concrete facing the camera moves fastest and its flanks lag. No homography fits that,
so each keyframe contributes only its central strip, and the strips are laid side by side.
"""

from dataclasses import dataclass

import numpy as np

from crackwatch.arrays import Array, Points

_MEMORY, _LEAST_TRAVEL = 0.15, 0.02  # shares of the frame's width
_LEAST_COLUMNS = 4
_CENTRAL = 0.2  # of the width, to each side
_ROUND_FROM, _FLAT_BELOW = 0.16, 0.10  # how much slower the frame's edge would be than the fastest column
_LAG_IN_STRIP = 0.07
_MISFIT = 0.12  # of the range of speeds; an edge before a distant background is a step, not a curve


@dataclass(frozen=True)
class Strip:
    """In frame pixels."""

    centre_x: float
    half_width: float

    def holds(self, points: Points, margin: float = 1.0) -> Array:
        return np.asarray(np.abs(points[..., 0] - self.centre_x) <= margin * self.half_width)


class CurvatureGauge:
    def __init__(self) -> None:
        self.strip: Strip | None = None
        self._speeds = self._weights = np.zeros(0)

    def step(self, columns_x: Array, flow: Array, width: float) -> None:
        """`flow` is (rows, columns, 2) in frame pixels, NaN where a point was lost."""
        if len(self._weights) != len(columns_x):
            self._speeds = self._weights = np.zeros(len(columns_x))
        counts = np.isfinite(flow[..., 0]).sum(axis=0)
        across, down = np.sort(flow, axis=0)[
            np.maximum(counts - 1, 0) // 2, np.arange(len(counts))
        ].T  # medians; NaN sorts last
        known = counts >= 3
        # Behind a slender pier the background may sweep past faster still, so the pace is set near the middle.
        if not (central := known & (np.abs(columns_x / width - 0.5) < _CENTRAL)).any():
            return
        fastest = np.where(central, np.abs(across), -1).argmax()
        travel = abs(across[fastest]) / width
        if travel < 5e-4 or abs(down[fastest]) > abs(across[fastest]):
            return  # a hover or a climb says nothing
        kept = np.exp(-travel / _MEMORY)
        self._speeds = self._speeds * kept + travel * np.where(known, across / across[fastest], 0)
        self._weights = self._weights * kept + travel * known
        if self._weights.max() >= _LEAST_TRAVEL:
            speeds = self._speeds / (self._weights + 1e-12)
            usable = (self._weights > 0.3 * self._weights.max()) & (speeds > 0.55)
            run = np.cumsum(~usable)
            usable &= run == run[fastest]
            if usable.sum() >= _LEAST_COLUMNS:
                self.strip = self._fitted(2 * columns_x[usable] / width - 1, speeds[usable], width)

    def _fitted(self, x: Array, speeds: Array, width: float) -> Strip | None:
        curve = np.polyfit(x, speeds, 2)
        lag = -curve[0]
        if lag < (_FLAT_BELOW if self.strip else _ROUND_FROM) or abs(middle := curve[1] / (2 * lag)) > 0.6:
            return None
        if not self.strip and np.std(np.polyval(curve, x) - speeds) > _MISFIT * np.ptp(speeds):
            return None
        return Strip(float((middle + 1) * width / 2), float((_LAG_IN_STRIP / lag) ** 0.5 * width / 2))
