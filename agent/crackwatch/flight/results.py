"""What the Python API tells its caller."""

from dataclasses import dataclass
from pathlib import Path

from crackwatch.model.findings import Crack


@dataclass(frozen=True)
class Progress:
    done: int  # frames or photos
    total: int | None  # unknown for a camera
    cracks: int


@dataclass(frozen=True)
class SurveyResult:
    folder: Path
    cracks: list[Crack]
    segments: int
    frames: int  # read in this run
    dropped_frames: int
    unjoined_photos: list[str]
    problems: list[str]  # what could not be read or stored, or was not used
    gaps: int
    unscaled_segments: list[int]
