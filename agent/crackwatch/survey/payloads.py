"""What travels on each topic. The AsyncAPI description is generated from this file."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar, cast

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from crackwatch.arrays import Homography
from crackwatch.clock import utc_now
from crackwatch.config import Orientation
from crackwatch.model.findings import Crack, Defect

Finding = TypeVar("Finding")
State = Literal["starting", "running", "paused", "blind", "stopped", "lost"]
NumberedTopic = Literal["cracks", "defects", "alerts"]
Order = Literal["pause", "resume", "next_element"]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Seq = Annotated[int, Field(ge=1, lt=2**31)]
Name = Annotated[str, Field(max_length=200)]
Row = tuple[float, float, float]
Matrix = tuple[Row, Row, Row]
Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
Line = Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1)]
Jpeg = Annotated[str, Field(description="A JPEG file in base64")]


def rounded(matrix: Homography) -> Matrix:
    return cast(Matrix, tuple(tuple(float(f"{value:.7g}") for value in row) for row in matrix))


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True, json_schema_serialization_defaults_required=True)


class Message(Record):
    format: Literal[1] = 1
    time: str = Field(default_factory=utc_now, description="When it happened, in UTC (ISO 8601)")


class Status(Message):
    state: State
    survey: Name | None = None
    element: str | None = None
    face: str | None = None


class Health(Message):
    fps: float
    frames: Count
    dropped_frames: Count
    latency_s: float | None = Field(description="From reading the last keyframe to storing its cracks")
    backend: str
    disk_free_mb: Count
    temperature_c: float | None
    outbox: Count = Field(description="Events that the broker has not acknowledged")
    commands: bool = Field(description="Whether the device accepts commands")
    answers: dict[str, str] | None = Field(
        default=None, description="For the id of each recent command: `obeyed`, or why it was not"
    )
    instance: Name | None = Field(default=None, description="Differs between two agents that share a device name")


class OfSurvey(Message):
    survey: Name


class Summary(OfSurvey):
    seq: Count = Field(description="Of the last `cracks` event that it includes")
    total: Count
    by_orientation: dict[Orientation, Count]
    defects_seq: Count = 0
    alerts_seq: Count = 0
    segments: Count = 0
    may_count_twice: bool = Field(default=False, description="Unjoined segments of one element both hold cracks")
    inspected_mpx: float = 0


class Numbered(OfSurvey):
    seq: Seq = Field(description="1, 2, 3, ... for each topic of a survey, with no gaps")
    bridge: str | None = None
    element: str | None = None
    face: str | None = None


class Change(Numbered):
    event: Literal["new", "updated", "merged", "retracted"]
    reduced: bool = Field(default=False, description="Its lines were too many to send; the survey has them all")
    merged_ids: list[int] = Field(default_factory=list, description="The ids that end with this event")
    surface_from_keyframe: Matrix | None = Field(
        default=None, description="The pose of the finding's keyframe when its place was worked out"
    )

    def apply(self, findings: dict[int, Finding], finding_id: int, finding: Finding) -> None:
        """What every subscriber does with an event."""
        findings[finding_id] = finding
        for gone in [finding_id] if self.event == "retracted" else self.merged_ids:
            findings.pop(gone, None)


class CrackEvent(Change):
    crack: Crack


class DefectEvent(Change):
    defect: Defect


class AlertEvent(Numbered):
    kind: str
    text: str
    crack_id: int | None = None
    defect_id: int | None = None
    rule: str | None = None
    segment: int | None = None
    box: tuple[float, float, float, float] | None = None
    position_s: float | None = None
    cause: str | None = Field(default=None, description="Why a place is `not_inspected`")


class Thumbnail(OfSurvey):
    crack_id: Count = Field(description="0 for an area defect")
    defect_id: Count | None = None
    large: bool = Field(default=False, description="Larger and outlined, as for an alert")
    jpeg: Jpeg


class Preview(OfSurvey):
    keyframe: Count
    coarse: bool = Field(default=False, description="On a slow link, a tiny one comes first")
    jpeg: Jpeg


class PatchPlacement(Record):
    segment: Count
    surface_from_frame: Matrix
    outlines: list[Line] = Field(description="Of what the frame shows of that segment, and of the holes in it")
    unreadable: list[Line] = Field(default_factory=list, description="Likewise of its concrete that is illegible")
    burnt_out: list[Line] = Field(default_factory=list, description="Of glare, which may be concrete or sky")
    foreign: list[Line] = Field(default_factory=list, description="Of steel and surroundings, which are no gap")


class Placement(Record):
    id: Count
    segment: Count
    element: str | None
    face: str | None = None
    size: tuple[Annotated[int, Field(ge=1, le=100_000)], Annotated[int, Field(ge=1, le=100_000)]]
    surface_from_frame: Matrix
    patches: list[PatchPlacement] | None = Field(
        default=None, description="The parts of the frame to draw; null if that is all of it, on `segment`"
    )


class MapUpdate(OfSurvey):
    keyframes: list[Placement] = Field(description="Added or moved")
    removed: list[int]


class Command(Record):
    format: Literal[1] = 1
    time: AwareDatetime = Field(description="Now, by the device's clock, which `health` shows")
    command: Order
    element: Name | None = Field(default=None, description="The next element's name; by default the number goes up")
    face: Name | None = Field(default=None, description="By default it stays; empty text clears it")
    id: Name | None = Field(default=None, description="Under which `health` answers it")
    valid_s: Annotated[float, Field(gt=0, le=10)] = Field(default=10, description="How late it may still be obeyed")


class ReplayRequest(OfSurvey):
    topic: Literal[NumberedTopic, "pictures", "close_up"] = "cracks"
    from_seq: Seq = 1
    to_seq: Seq = 2**31 - 1
    crack_id: Count | None = Field(default=None, description="For a close-up")
    defect_id: Count | None = None


@dataclass(frozen=True)
class Topic:
    payload: type[Record]
    summary: str
    qos: int = 1
    retained: bool = False
    to_device: bool = False


TOPICS = {
    "status": Topic(Status, "What the agent is doing. Also its will.", retained=True),
    "summary": Topic(Summary, "The counts so far.", retained=True),
    "cracks": Topic(CrackEvent, "Each change to the list of cracks. Durable."),
    "defects": Topic(DefectEvent, "Each change to the list of area defects. Durable."),
    "alerts": Topic(AlertEvent, "What a pilot must hear. Durable."),
    "health": Topic(Health, "Sent each second.", qos=0),
    "thumbnails": Topic(Thumbnail, "A small picture of a finding."),
    "previews": Topic(Preview, "A small copy of a keyframe. Placed by `map`, these make the live mosaic."),
    "map": Topic(MapUpdate, "Where keyframes lie on the surface."),
    "commands": Topic(Command, "Pause, resume or next element, where link.commands is on.", to_device=True),
    "replay": Topic(ReplayRequest, "Asks for events or pictures again.", to_device=True),
}
