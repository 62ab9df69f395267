"""A frame that may become a keyframe, with what tracking knows of it."""

from dataclasses import dataclass

from crackwatch.arrays import Array, Grey, Homography, Mask
from crackwatch.capture.frame import Frame
from crackwatch.model.shapes import Strip
from crackwatch.stitch.sharpness import Clarity


@dataclass(frozen=True)
class Track:
    """How far the camera has come since tracking last began."""

    number: int
    start_from_frame: Homography
    flow: Array  # (rows, columns, 2): all that has passed each point of a coarse grid, in thumbnail pixels
    disparity_px: float = 0.0  # summed: by how much other parts of the picture moved otherwise


@dataclass(frozen=True)
class Partner:
    """A frame from a little farther on, whose parallax tells a keyframe's faces apart."""

    thumbnail: Grey
    flow: Array  # roughly where each point of that grid goes


@dataclass(frozen=True)
class View:
    frame: Frame
    clarity: Clarity
    track: Track | None = None  # a photo has none
    keyframe_from_frame: Homography | None = None  # tracked from the previous keyframe
    strip: Strip | None = None  # on a round pier
    partners: tuple[Partner, ...] = ()  # the best first
    shaken: bool = False  # vibration bends its rows
    blurred: Mask | None = None  # its cells that are out of focus, once it has been chosen
    last_look: bool = False  # what this view shows may not be seen again
    approaching: bool = False  # a closer view of the same is on its way
    replaces_previous: bool = False  # the previous keyframe had no parallax, and this one shows the same
