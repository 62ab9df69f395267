"""The least length of a crack and the largest gap in it, in millimetres wherever there is a scale."""

from dataclasses import dataclass

import numpy as np

from crackwatch.arrays import Array
from crackwatch.config import CrackSettings

USUAL_LENGTH_PX, _USUAL_GAP_PX = 100, 60
_GAP_RANGE_PX = (
    45,
    300,
)  # the segmenter leaves shorter gaps anywhere; over a longer one, nothing says that it is one crack


@dataclass(frozen=True)
class Limits:
    """For one face. A limit that the settings give in pixels holds as it is."""

    settings: CrackSettings
    mm_per_unit: float | None = None

    @property
    def min_confidence(self) -> float:
        return self.settings.min_confidence or 0

    def min_length_px(self, units_per_px: float) -> float:
        if self.settings.min_length_px or not self.mm_per_unit:
            return self.settings.min_length_px or USUAL_LENGTH_PX
        return self.settings.min_length_mm / (self.mm_per_unit * units_per_px)

    def max_gap(self, units_per_px: Array) -> Array:
        """In the face's units."""
        if self.settings.max_gap_px is not None:
            return self.settings.max_gap_px * units_per_px
        if not self.mm_per_unit:
            return _USUAL_GAP_PX * units_per_px
        shortest, longest = (limit * units_per_px for limit in _GAP_RANGE_PX)
        return np.asarray(np.clip(self.settings.max_gap_mm / self.mm_per_unit, shortest, longest))
