"""The records that the map is made of."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from crackwatch.arrays import Array, Homography, Points
from crackwatch.capture.frame import Telemetry
from crackwatch.model.geometry import Size, centre, corners, local_scale, project, similarity
from crackwatch.stitch.curvature import Strip

ScaleSource = Literal["setting", "marker", "distance"]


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


@dataclass(eq=False)
class Keyframe:
    id: int
    source: int
    frame: int
    size: Size
    sharpness: float = 1.0
    name: str | None = None  # a photo's file name
    subject: Subject = field(default_factory=Subject)
    telemetry: Telemetry = field(default_factory=Telemetry)
    focal_px: float | None = None
    scale: ScaleReading | None = None
    level_rad: float | None = None  # the heading in this frame of the direction that counts as horizontal
    level_from: Literal["camera", "gravity", "axis"] = "camera"
    strip: Strip | None = None  # on a round pier, the part that is as good as flat
    segment: int = -1
    girth: float | None = None  # once a pier has been circled, its segment repeats in x after this distance
    surface_from_frame: Homography = field(default_factory=lambda: np.eye(3))
    inspected: Array = field(default_factory=lambda: np.zeros((0, 0), bool))  # one value for each coverage cell

    @property
    def outline(self) -> Points:
        return project(self.surface_from_frame, corners(self.size))

    @property
    def middle(self) -> Points:
        return project(self.surface_from_frame, centre(self.size))

    @property
    def units_per_px(self) -> float:
        return float(local_scale(self.surface_from_frame, centre(self.size)))

    def from_frame_of(self, other: "Keyframe") -> Homography:
        return np.asarray(np.linalg.inv(self.surface_from_frame) @ self.same_turn(other) @ other.surface_from_frame)

    def same_turn(self, other: "Keyframe") -> Homography:
        """The shift that brings another keyframe to this one's turn of a pier."""
        turns = round((self.middle[0] - other.middle[0]) / self.girth) if self.girth else 0
        return similarity(shift=(turns * (self.girth or 0), 0))


LINK_POINTS = 12


@dataclass(frozen=True, eq=False)
class Link:
    """The same LINK_POINTS places as two keyframes see them."""

    older: int
    newer: int
    older_points: Points
    newer_points: Points
    error_px: float
    log_gain: float  # how much brighter the newer one is
