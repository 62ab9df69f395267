"""Recognises a round pier from how the picture moves, and finds the strip of it that is as good as flat.

Circling a pier, the concrete facing the camera moves fastest and its flanks lag. No homography fits that,
so each keyframe contributes only its central strip, and the strips are laid side by side.

A wide lens, a camera that turns and a square corner all make the flanks lag too. The first two also bend the flow
across the picture in ways that a pier does not, which is taken out; a corner gives a kink instead of a curve.
"""

import numpy as np

from crackwatch.arrays import Array, Points
from crackwatch.model.shapes import Strip

_MEMORY, _LEAST_TRAVEL = 0.1, 0.02  # shares of the frame's width
_LEAST_COLUMNS = 5
_CENTRAL = 0.2  # of the width, to each side
_ROUND_FROM, _FLAT_BELOW = 0.16, 0.10  # how much slower the frame's edge would be than the fastest column
_OWN_LAG = 0.4  # of that, what neither lens nor turning explains
_LAG_IN_STRIP = 0.07
_MISFIT = 0.12  # of the range of speeds; an edge before a distant background is a step, not a curve


def _fit(terms: list[Array], values: Array) -> tuple[Array, float]:
    """The coefficients, and the scatter that is left."""
    design = np.column_stack([*terms, np.ones(len(values))])
    coefficients = np.linalg.lstsq(design, values, rcond=None)[0]
    return coefficients, float(np.std(design @ coefficients - values))


def _lag_of_a_plane(points: Points, flow: Array) -> float:
    """The lag that a flat wall would show, going by the flow's other terms."""
    x, y = points.T
    across, _ = _fit([y * y, x * x, x * y, x, y], flow[:, 0])
    down, _ = _fit([x * y, x * x, y * y, x, y], flow[:, 1])
    return -float(across[0] + down[0])


class CurvatureGauge:
    def __init__(self) -> None:
        self.strip: Strip | None = None
        self._flow: Array = np.zeros(0)  # summed over the last stretch, in shares of the pace
        self._weights: Array = np.zeros(0)

    def step(self, points: Points, flow: Array, size: tuple[float, float]) -> None:
        """Both are (rows, columns, 2) in frame pixels. `flow` is NaN where a point was lost."""
        if self._weights.shape != flow.shape[:2]:
            self._flow, self._weights = np.zeros(flow.shape), np.zeros(flow.shape[:2])
        known, width = np.isfinite(flow[..., 0]), size[0]
        counts = known.sum(axis=0)
        medians = np.sort(flow, axis=0)[np.maximum(counts - 1, 0) // 2, np.arange(len(counts))]  # NaN sorts last
        # Behind a slender pier the background may sweep past faster still, so the pace is set near the middle.
        if not (central := (counts >= 3) & (np.abs(points[0, :, 0] / width - 0.5) < _CENTRAL)).any():
            return
        fastest = int(np.where(central, np.abs(medians[:, 0]), -1).argmax())
        across, down = medians[fastest]
        travel = abs(across) / width
        if travel < 5e-4 or abs(down) > abs(across):
            return  # a hover or a climb says nothing
        known &= np.abs(flow - medians).max(axis=2) < 0.25 * abs(across)
        kept = np.exp(-travel / _MEMORY)
        self._flow = self._flow * kept + travel * np.where(known[..., None], flow / across, 0)
        self._weights = self._weights * kept + travel * known
        if self._weights.max() >= _LEAST_TRAVEL:
            # A point has its speed midway along its step.
            self._judge((2 * points + (across, 0) - size) / width, fastest, width)

    def _judge(self, points: Points, fastest: int, width: float) -> None:
        weights = self._weights.sum(axis=0)
        speeds = self._flow[..., 0].sum(axis=0) / (weights + 1e-12)
        usable = (weights > 0.3 * weights.max()) & (speeds > 0.55)
        run = np.cumsum(~usable)
        usable &= run == run[fastest]
        if usable.sum() < _LEAST_COLUMNS:
            return
        x, speeds = points[0, usable, 0], speeds[usable]
        (bend, slope, _), scatter = _fit([x * x, x], speeds)
        lag, seen = -bend, usable & (self._weights > 0.3 * self._weights.max())
        if lag < (_FLAT_BELOW if self.strip else _ROUND_FROM) or abs(middle := slope / (2 * lag)) > 0.6:
            self.strip = None
        elif self.strip or (
            scatter < _MISFIT * np.ptp(speeds)
            and scatter < min(_fit([np.abs(x - kink), x], speeds)[1] for kink in np.linspace(x[1], x[-2], 2 * len(x)))
            and lag - _lag_of_a_plane(points[seen], self._flow[seen] / self._weights[seen, None]) > _OWN_LAG * lag
        ):
            self.strip = Strip(float((middle + 1) * width / 2), float((_LAG_IN_STRIP / lag) ** 0.5 * width / 2))
