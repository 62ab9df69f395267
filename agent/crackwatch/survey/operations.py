"""What an engineer can do to a survey, from the page, the command line or Python. docs/review.md describes each."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from crackwatch.config import GradingSettings, MmPerPx, Orientation
from crackwatch.survey.payloads import Coordinate, Count, Name
from crackwatch.survey.reviews import State, Verdict

Point = tuple[Coordinate, Coordinate]
_MOST_POINTS, _MOST_FINDINGS = 500, 100_000


class _Operation(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    key: Name | None = None  # an operation that comes again under the same key is done once


class Judge(_Operation):
    """Only the fields that are given change. None clears one."""

    op: Literal["review"]
    findings: Annotated[list[Name], Field(min_length=1, max_length=_MOST_FINDINGS)]
    verdict: Verdict | None = None
    orientation: Orientation | None = None
    gauge: Name = ""
    state: State | None = None
    note: Annotated[str, Field(max_length=2000)] = ""


class Draw(_Operation):
    op: Literal["draw"]
    segment: Count
    points: Annotated[list[Point], Field(min_length=2, max_length=_MOST_POINTS)]


class Outline(_Operation):
    op: Literal["outline"]
    segment: Count
    kind: Annotated[str, Field(pattern=r"\S", max_length=60)]
    points: Annotated[list[Point], Field(min_length=3, max_length=_MOST_POINTS)]


class TakeIn(_Operation):
    """Says that what was left out within an outline is concrete. Without one, all of the segment is."""

    op: Literal["take_in"]
    segment: Count
    points: Annotated[list[Point], Field(min_length=3, max_length=_MOST_POINTS)] | None = None


class Cut(_Operation):
    op: Literal["split", "trim"]
    finding: Name
    point: Point
    segment: Count | None = None  # by default the crack's own


class Join(_Operation):
    op: Literal["join"]
    findings: Annotated[list[Name], Field(min_length=2, max_length=_MOST_POINTS)]


class Describe(_Operation):
    """Without `segments`, names go to all."""

    op: Literal["describe"]
    segments: list[Count] = []
    mm_per_px: MmPerPx | None = None
    points: tuple[Point, Point] | None = None  # or two places, and how far apart they are
    length_mm: Annotated[float, Field(gt=0)] | None = None
    bridge: Name | None = None
    element: Name | None = None
    face: Name | None = None
    grading: GradingSettings | None = None


class Turn(_Operation):
    op: Literal["undo", "redo"]


Operation = Judge | Draw | Outline | TakeIn | Cut | Join | Describe | Turn
OPERATION: TypeAdapter[Operation] = TypeAdapter(Annotated[Operation, Field(discriminator="op")])
