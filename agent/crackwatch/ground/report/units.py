"""Metric or US units. All is worked out in metric, and turned into inches and feet only as it is written."""

import re
from dataclasses import dataclass

_US = {"mm": ("in", 1 / 25.4), "m": ("ft", 1 / 0.3048), "m²": ("ft²", 1 / 0.3048**2)}
_NUMBER = r"\d+(?:\.\d+)?(?:e-?\d+)?"
_MEASURE = re.compile(rf"((?:{_NUMBER}(?: to | × | ± ))*{_NUMBER}) (mm|m²|m)(?!\w)")


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:.0f}" if value >= 100 else f"{float(f'{value:.3g}'):f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Units:
    us: bool

    def of(self, value: float, unit: str) -> tuple[float, str]:
        name, factor = _US[unit] if self.us and unit in _US else (unit, 1)
        return value * factor, name

    def __call__(self, text: str) -> str:
        """For the program's own words, never for a user's."""

        def turned(measure: re.Match[str]) -> str:
            name, factor = _US[measure[2]]
            return f"{re.sub(_NUMBER, lambda number: figure(float(number[0]) * factor), measure[1])} {name}"

        return _MEASURE.sub(turned, text) if self.us else text
