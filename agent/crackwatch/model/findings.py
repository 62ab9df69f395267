"""Findings as users see them, in the Python API, survey.json and MQTT payloads."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

from crackwatch.arrays import Array, Points
from crackwatch.config import Orientation
from crackwatch.model.keyframe import Telemetry

SPALLING, REBAR = "spalling", "exposed_rebar"
_CLEARLY_WIDER = 1.3


def _width_text(width_px: float, width_mm: float | None, *, is_bound: bool) -> str:
    return "under " * is_bound + (f"{width_px:.1f} px" if width_mm is None else f"{width_mm:.2f} mm")


@dataclass(frozen=True)
class Position:
    """Of the camera when it saw the finding."""

    latitude: float
    longitude: float
    altitude_m: float | None

    @classmethod
    def of(cls, telemetry: Telemetry) -> "Position | None":
        if telemetry.latitude is None or telemetry.longitude is None:
            return None
        return cls(telemetry.latitude, telemetry.longitude, telemetry.altitude_m)


@dataclass(frozen=True)
class Part:
    """What lies on one face of a crack that runs round an edge, in that segment's own units."""

    segment: int
    paths: list[list[list[float]]]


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
    parts: list[Part] = field(default_factory=list)
    graded_width_px: float | None = None
    graded_width_mm: float | None = None
    graded_width_is_upper_bound: bool = False
    length_by_state_mm: dict[str, float] | None = None
    state_reason: str | None = None
    runs_off: bool = False

    @property
    def segments(self) -> list[int]:
        return [part.segment for part in self.parts] or [self.segment]

    def on(self, segment: int) -> "Crack":
        """With only the paths that lie on one of its faces."""
        paths = next((part.paths for part in self.parts if part.segment == segment), self.paths)
        return replace(self, segment=segment, paths=paths, parts=[])

    def title(self) -> str:
        return f"#{self.id} {self.orientation} {self.angle_deg:.0f}°"

    def length_text(self) -> str:
        return "at least " * self.runs_off + (
            f"{self.length_px:.0f} px" if self.length_mm is None else f"{self.length_mm:.0f} mm"
        )

    def width_text(self) -> str:
        return _width_text(self.width_px, self.width_mm, is_bound=self.width_is_upper_bound)

    def graded_width_text(self) -> str:
        return _width_text(self.graded_width_px or 0, self.graded_width_mm, is_bound=self.graded_width_is_upper_bound)

    def size_text(self) -> str:
        """With its widest stretch, where that is clearly wider."""
        widens = (self.graded_width_px or 0) > _CLEARLY_WIDER * self.width_px
        return (
            f"{self.length_text()} long, {self.width_text()} wide"
            + f", {self.graded_width_text()} at its widest" * widens
        )

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"position": self.position and vars(self.position), "parts": list(map(vars, self.parts))}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Crack":
        return replace(
            cls(**fields),
            position=fields["position"] and Position(**fields["position"]),
            parts=[Part(**part) for part in fields.get("parts", ())],
        )


def kind_of(name: str) -> str:
    """A class's name, however a user spells it."""
    return "_".join(name.casefold().replace("-", " ").split())


@dataclass(frozen=True, eq=False)
class Sighting:
    """An area defect as one picture shows it."""

    kind: str
    outline: Points
    score: float


@dataclass(frozen=True)
class Defect:
    """A finding that is an area. docs/survey.md describes each field."""

    id: int
    segment: int
    kind: str
    confidence: float
    box: tuple[float, float, float, float]  # left, top, right and bottom in the segment
    keyframe: int
    outline: list[list[float]] = field(default_factory=list)
    area_px: float | None = None
    area_m2: float | None = None
    across_mm: float | None = None
    condition_state: int | None = None
    state_reason: str | None = None
    seen_at: str | None = None
    position: Position | None = None

    @property
    def segments(self) -> list[int]:
        return [self.segment]

    @property
    def words(self) -> str:
        return self.kind.replace("_", " ")

    def title(self) -> str:
        return f"D{self.id} {self.words}"

    def size_text(self) -> str:
        if self.area_m2 is None:
            return f"{self.area_px or 0:.0f} px²"
        return f"{self.area_m2:.3g} m², {self.across_mm:.0f} mm across"

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"box": list(self.box), "position": self.position and vars(self.position)}


def lines_on(finding: Crack | Defect, segment: int) -> list[list[list[float]]]:
    """A crack's paths on one of its faces, or an area's closed outline."""
    return finding.on(segment).paths if isinstance(finding, Crack) else [[*finding.outline, finding.outline[0]]]


Finding = TypeVar("Finding", Crack, Defect)


@dataclass(frozen=True)
class Anchored(Generic[Finding]):
    """A finding, with points that tie it to the pictures and so move with the map."""

    finding: Finding
    anchors: Array  # rows begin with a patch's id, and x and y in its frame


@dataclass(frozen=True)
class Changes(Generic[Finding]):
    changed: dict[int, Anchored[Finding]] = field(default_factory=dict)
    merged: dict[int, list[int]] = field(default_factory=dict)  # kept id: the others
    retracted: list[int] = field(default_factory=list)

    @property
    def gone(self) -> list[int]:
        return [*self.retracted, *(other for others in self.merged.values() for other in others)]
