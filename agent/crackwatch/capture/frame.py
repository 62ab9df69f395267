"""What every source gives."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from crackwatch.arrays import Grey, Image
from crackwatch.model.geometry import Size
from crackwatch.model.keyframe import Telemetry

MAX_PIXELS = 160_000_000
MOST_SPARED = 3  # frames in a row
_SAMPLE_BYTES = 1 << 18


@dataclass(frozen=True)
class Frame:
    index: int
    position_s: float  # since the source began
    grey: Grey
    colour: Callable[[], Image]  # converting costs time, and most frames never need it
    telemetry: Telemetry = field(default_factory=Telemetry)
    name: str | None = None  # a photo's file name
    jpeg: bytes | None = None  # a photo's own file, where it is one
    timestamp: int | None = None  # the container's, to seek back to this frame
    spared: int = 0  # frames just before it that the source passed over
    damaged: bool = False  # data was lost on its way, so the decoder has guessed parts of it
    flickers: bool = False  # a lamp's bands have been evened out
    read_at: float = field(default_factory=time.monotonic)

    @property
    def size(self) -> Size:
        return self.grey.shape[1], self.grey.shape[0]


@dataclass(frozen=True)
class Bookmark:
    """The last frame of a source that is in the survey."""

    index: int
    timestamp: int | None


class Source(ABC):
    name: str  # safe to show and store
    fingerprint: str | None = None  # of its content; a camera has none
    frame_count: int | None = None
    began: str | None = None  # ISO 8601
    live = False
    stills = False  # unrelated in time, so each frame is a keyframe
    dropped = 0
    spare = 0  # its reader says that so many frames in a row may be passed over

    def __init__(self) -> None:
        self.problems: list[str] = []

    @abstractmethod
    def frames(self, resume: Bookmark | None, stopped: Callable[[], bool]) -> Iterator[Frame]:
        """The frames from `resume` on, that one included."""


def fingerprint(path: Path) -> str:
    """Hashes the size and evenly spread samples, so that a 4 GB video is known at once."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(size // 16, _SAMPLE_BYTES)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
