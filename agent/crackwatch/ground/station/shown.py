"""What the page shows of a survey, whether that comes over MQTT or from a folder."""

from abc import ABC, abstractmethod
from dataclasses import fields, replace
from typing import Annotated, Any

from pydantic import Field

from crackwatch.config import Orientation
from crackwatch.model.findings import Crack, Defect, Part, lines_on
from crackwatch.model.keyframe import Subject
from crackwatch.model.patch import Patch
from crackwatch.stitch.footprint import Footprint
from crackwatch.stitch.mosaic import Canvas
from crackwatch.survey.payloads import Count, Line, Record


class ShownPart(Record):
    segment: Count
    paths: Annotated[list[Line], Field(min_length=1)]


class ShownCrack(Record):
    """The fields of a crack that the page needs. A message may hold more."""

    id: Count
    segment: Count = 0
    paths: Annotated[list[Line], Field(min_length=1)]
    orientation: Orientation
    angle_deg: float
    length_px: float
    width_px: float
    length_mm: float | None = None
    width_mm: float | None = None
    width_is_upper_bound: bool = False
    graded_width_px: float | None = None
    graded_width_mm: float | None = None
    graded_width_is_upper_bound: bool = False
    runs_off: bool = False
    condition_state: int | None = None
    state_reason: str | None = None
    keyframe: Count | None = None
    parts: list[ShownPart] = Field(default_factory=list)

    def as_crack(self) -> Crack:
        """With None for what the page does not need."""
        known: dict[str, Any] = dict.fromkeys(each.name for each in fields(Crack)) | self.model_dump()
        return replace(Crack(**known), parts=[Part(**part.model_dump()) for part in self.parts])


def order_of(name: str) -> int:
    return int("".join(filter(str.isdigit, name)))


def shown_finding(finding: Crack | Defect, subject: Subject, name: str | None = None) -> dict[str, Any]:
    if isinstance(finding, Crack):
        name = name or str(finding.id)
        own = {
            "key": f"crack-{finding.id}",
            "kind": "crack",
            "title": f"Crack {name}",
            "orientation": finding.orientation,
            "width_mm": finding.graded_width_mm or finding.width_mm,
            "length": finding.length_mm or finding.length_px,
        }
    else:
        name = name or f"D{finding.id}"
        own = {
            "key": f"defect-{finding.id}",
            "kind": "area",
            "what": finding.words,
            "title": f"{finding.words.capitalize()} {name}",
        }
    return own | {
        "name": name,
        "order": order_of(name),
        "size": finding.size_text(),
        "state": finding.condition_state,
        "reason": finding.state_reason,
        "segment": finding.segment,
        "keyframe": finding.keyframe,
        "lines": {segment: lines_on(finding, segment) for segment in finding.segments},
        "element": subject.element,
        "face": subject.face,
    }


def shown_segment(patches: list[Patch], canvas: Canvas, version: int) -> dict[str, Any]:
    footprint = Footprint.inspected(patches)
    (zoom, _, left), (_, _, top), _ = canvas.mosaic_from_surface.tolist()
    return vars(patches[0].face.subject) | {
        "id": patches[0].face.id,
        "version": version,
        "box": [-left / zoom, -top / zoom, (canvas.size[0] - left) / zoom, (canvas.size[1] - top) / zoom],
        "camera": patches[-1].outline.round().tolist(),
        "last_keyframe": patches[-1].keyframe.id,
        "gaps": [gap.round().tolist() for gap in footprint.gaps()],
        "left_out": [ring.round().tolist() for ring in footprint.left_out()[0]],
    }


def shown_alert(alert: dict[str, Any], heirs: dict[str, str]) -> dict[str, Any]:
    """With the key that its finding has now."""
    key = next((f"{kind}-{alert[f'{kind}_id']}" for kind in ("crack", "defect") if alert.get(f"{kind}_id")), None)
    for _ in heirs:  # a stranger's messages could make a circle of them
        if key not in heirs:
            break
        key = heirs[key]
    return {name: alert.get(name) for name in ("seq", "time", "text", "element", "segment", "box")} | {"finding": key}


class ShownSurvey(ABC):
    """Revisions only ever grow, so that the page can ask for what has changed since the one it has."""

    @abstractmethod
    def heading(self) -> dict[str, Any]:
        """Its entry in the list of devices."""

    @abstractmethod
    def changes(self, since: int) -> dict[str, Any]: ...

    @abstractmethod
    def mosaic(self, segment: int) -> bytes | None: ...

    @abstractmethod
    def thumbnail(self, key: str, *, large: bool = False) -> bytes | None: ...
