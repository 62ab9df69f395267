"""A frame that was kept, and what is known of the camera that took it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from crackwatch.arrays import Homography
from crackwatch.model.cells import cell_shape
from crackwatch.model.geometry import Size, centre, similarity
from crackwatch.model.judgement import Condition, Judgement

ScaleSource = Literal["setting", "marker", "distance", "assumed"]
LevelSource = Literal["camera", "gravity", "axis"]
_USUAL_FOCAL = 0.8  # of the frame's long side


@dataclass(frozen=True)
class Telemetry:
    time: str | None = None  # ISO 8601; without an offset it is the camera's local clock
    latitude: float | None = None
    longitude: float | None = None
    altitude_m: float | None = None
    roll_deg: float | None = None  # of the camera, clockwise as seen from behind it
    pitch_deg: float | None = None  # -90 looks straight down
    yaw_deg: float | None = None  # clockwise from north
    distance_m: float | None = None
    focal_35mm: float | None = None
    height_m: float | None = None  # above the take-off point; `altitude_m` is above the sea


@dataclass(frozen=True)
class ScaleReading:
    """Millimetres to a frame pixel at one point of a keyframe."""

    source: ScaleSource
    mm_per_px: float
    x: float
    y: float


@dataclass(frozen=True)
class Subject:
    """What is being inspected. Keyframes of different subjects are never joined."""

    bridge: str | None = None
    element: str | None = None
    face: str | None = None


@dataclass(frozen=True)
class Keyframe:
    id: int
    source: int
    frame: int
    size: Size
    sharpness: float = 1.0
    photo: str | None = None  # its file's name, if it is one
    subject: Subject = field(default_factory=Subject)
    telemetry: Telemetry = field(default_factory=Telemetry)
    focal_px: float | None = None
    scale: ScaleReading | None = None
    level_rad: float | None = None  # the heading in this frame of the direction that counts as horizontal
    level_from: LevelSource = "camera"
    condition: Condition = "legible"  # of the picture as a whole
    by_cell: Judgement | None = field(default=None, compare=False)  # without it, all is structure in that condition

    @cached_property
    def judgement(self) -> Judgement:
        return self.by_cell or Judgement.uniform(cell_shape(self.size), self.condition)

    @property
    def frame_from_rays(self) -> Homography:
        """The camera's matrix, with a usual focal length where the true one is unknown."""
        return similarity(self.focal_px or _USUAL_FOCAL * max(self.size), shift=centre(self.size))
