"""A crack as users see it, and how it is measured from its centrelines."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np

from crackwatch.arrays import Points
from crackwatch.config import ORIENTATIONS, CrackSettings, Orientation
from crackwatch.findings.linking import Figure
from crackwatch.findings.orientation import classify, main_heading_deg
from crackwatch.findings.tracing import STEP_PX
from crackwatch.model.geometry import lengths, path_length, resampled

_PATH_TOLERANCE_PX = 0.8
_CHORD_PX = 80
_SHORT_PENALTY = 0.6
_WIDEST_PERCENTILE = 97  # a pore on the line is not the crack's width


@dataclass(frozen=True)
class Position:
    """Of the camera when it saw the crack."""

    latitude: float
    longitude: float
    altitude_m: float | None


@dataclass(frozen=True)
class Crack:
    """docs/survey.md describes each field."""

    id: int
    segment: int
    paths: list[list[list[float]]]
    orientation: Orientation
    angle_deg: float
    slope: Literal["rising", "falling"]
    confidence: float
    length_px: float
    length_by_orientation_px: dict[Orientation, float]
    width_px: float
    max_width_px: float
    width_uncertainty_px: float
    width_is_upper_bound: bool
    keyframe: int
    length_mm: float | None = None
    length_by_orientation_mm: dict[Orientation, float] | None = None
    width_mm: float | None = None
    max_width_mm: float | None = None
    width_uncertainty_mm: float | None = None
    spacing_mm: float | None = None
    condition_state: int | None = None
    seen_at: str | None = None
    position: Position | None = None

    def title(self) -> str:
        return f"#{self.id} {self.orientation} {self.angle_deg:.0f}°"

    def length_text(self) -> str:
        return f"{self.length_px:.0f} px" if self.length_mm is None else f"{self.length_mm:.0f} mm"

    def width_text(self) -> str:
        width = f"{self.width_px:.1f} px" if self.width_mm is None else f"{self.width_mm:.2f} mm"
        return f"under {width}" if self.width_is_upper_bound else width

    def size_text(self) -> str:
        return f"{self.length_text()} long, {self.width_text()} wide"

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"position": self.position and vars(self.position)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Crack":
        return replace(cls(**fields), position=fields["position"] and Position(**fields["position"]))


def confidence(figure: Figure) -> float:
    return float(figure.points["seen"]["probability"].mean())


def is_crack(figure: Figure, settings: CrackSettings) -> bool:
    """Judges the figure as a whole: the shorter it is, the surer the segmenter must be.

    Bridged gaps do not count towards its length, so a row of pores does not make a crack.
    """
    length_px, least = len(figure.points) * STEP_PX, settings.min_confidence or 0
    if length_px < settings.min_length_px:
        return False
    return confidence(figure) >= least + (1 - least) * _SHORT_PENALTY * settings.min_length_px / length_px


def simplified(line: Points, tolerance: float) -> list[list[float]]:
    origin = line[0]  # float32 is too coarse far along a girder
    kept = cv2.approxPolyDP((line - origin).astype(np.float32), tolerance, False).reshape(-1, 2)
    return list((kept + origin).round(1).tolist())


def _length_by_orientation(lines: list[Points], total: float, settings: CrackSettings) -> dict[Orientation, float]:
    chords = np.abs(np.vstack([np.diff(resampled(line, _CHORD_PX), axis=0) for line in lines]))
    classes = np.array([classify(angle, settings) for angle in np.degrees(np.arctan2(chords[:, 1], chords[:, 0]))])
    shares = lengths(chords) / (lengths(chords).sum() + 1e-9)
    return {orientation: round(float(total * shares[classes == orientation].sum()), 1) for orientation in ORIENTATIONS}


def measure(figure: Figure, crack_id: int, segment: int, settings: CrackSettings) -> Crack:
    """In the segment's units."""
    points, lines = figure.points, figure.lines
    seen = points["seen"]
    heading = main_heading_deg(points["xy"], seen["radius"])
    angle = round(abs(heading), 1)
    length = sum(map(path_length, lines))
    read = np.isfinite(seen["width"])
    # Where no dark line shows at all, the crack is at any rate narrower than its mask.
    widths = (seen["width"] * points["scale"])[read] if read.any() else 2 * seen["radius"] * points["scale"]
    return Crack(
        id=crack_id,
        segment=segment,
        paths=[simplified(line, _PATH_TOLERANCE_PX) for line in lines],
        orientation=classify(angle, settings),
        angle_deg=angle,
        slope="falling" if heading >= 0 else "rising",
        confidence=round(confidence(figure), 3),
        length_px=round(length, 1),
        length_by_orientation_px=_length_by_orientation(lines, length, settings),
        width_px=round(float(np.median(widths)), 2),
        max_width_px=round(float(np.percentile(widths, _WIDEST_PERCENTILE)), 2),
        width_uncertainty_px=round(float(np.median(seen["width_error"] * points["scale"])), 2),
        width_is_upper_bound=bool(not read.any() or seen["resolved"][read].mean() < 0.5),
        keyframe=figure.keyframes[int(np.unique(points["keyframe"], return_counts=True)[1].argmax())],
    )
