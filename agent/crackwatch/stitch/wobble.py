"""Notices vibration. A rolling shutter reads each row at another moment, so a shaken picture wobbles like jelly.

Faces at different distances also move their rows differently, but in the same pattern from one step to the next.
"""

from collections import deque

import numpy as np

from crackwatch.arrays import Array, Mask

_STEPS, _LEAST_STEPS = 9, 3  # remembered; needed for a verdict
_SHAKEN_PX = 0.5  # in the thumbnail: from here on, a wobble is taken for the edge between two faces


def _size_px(bend: Array) -> float:
    """The root mean square over its rows, each of which has an x and a y."""
    return float(np.sqrt(2 * np.mean(bend**2)))


class WobbleGauge:
    def __init__(self) -> None:
        self._last_bend: Array | None = None
        self._wobbles_px: deque[float] = deque(maxlen=_STEPS)

    @property
    def shaken(self) -> bool:
        return len(self._wobbles_px) >= _LEAST_STEPS and bool(np.median(self._wobbles_px) > _SHAKEN_PX)

    @property
    def in_doubt(self) -> bool:
        """The rows are bent, and it is too early to say whether by vibration or by a second face."""
        if self._last_bend is None or len(self._wobbles_px) >= _LEAST_STEPS:
            return False
        return _size_px(self._last_bend) > _SHAKEN_PX

    def step(self, flow: Array, found: Mask) -> None:
        """Takes the (rows, columns, 2) movements of the tracker's grid, and which of its points were found."""
        last, self._last_bend = self._last_bend, None
        if found.mean(axis=1).min() < 0.5:  # a row of sky or blank concrete says nothing
            return
        # A steady camera's flow changes evenly from row to row, so its second difference is nil.
        bend = self._last_bend = np.median(np.diff(flow, 2, axis=0), axis=1).ravel() / 4
        if last is not None and last.shape == bend.shape:
            repeated = last * max(float(bend @ last), 0) / (float(last @ last) + 1e-9)
            self._wobbles_px.append(_size_px(bend - repeated))
