"""What the page shows of a survey, whether that comes over MQTT or from a folder."""

from abc import ABC, abstractmethod
from typing import Annotated, Any

from pydantic import Field

from crackwatch.config import Orientation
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
    confidence: float | None = None
    length_px: float
    width_px: float
    length_mm: float | None = None
    width_mm: float | None = None
    width_is_upper_bound: bool = False
    condition_state: int | None = None
    keyframe: Count | None = None
    parts: list[ShownPart] = Field(default_factory=list)


def shown_segment(patches: list[Patch], canvas: Canvas, version: int) -> dict[str, Any]:
    (zoom, _, left), (_, _, top), _ = canvas.mosaic_from_surface.tolist()
    return {
        "id": patches[0].face.id,
        "element": patches[0].face.subject.element,
        "version": version,
        "box": [-left / zoom, -top / zoom, (canvas.size[0] - left) / zoom, (canvas.size[1] - top) / zoom],
        "camera": patches[-1].outline.round().tolist(),
        "last_keyframe": patches[-1].keyframe.id,
        "gaps": [gap.round().tolist() for gap in Footprint.inspected(patches).gaps()],
    }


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
    def thumbnail(self, crack_id: int) -> bytes | None: ...
