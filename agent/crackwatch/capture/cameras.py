"""Live sources: RTSP and USB cameras, and what they share with pipelines. They reconnect, and never build a backlog."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import av

from crackwatch.capture.frame import Bookmark, Frame, Source
from crackwatch.capture.video import as_frame, decoded
from crackwatch.clock import utc_now
from crackwatch.config import CameraSettings
from crackwatch.errors import CrackwatchError
from crackwatch.model.keyframe import Telemetry

_log = logging.getLogger(__name__)
TIMEOUTS_S = (5.0, 2.0)  # to open, to read
_RETRY_S = 0.5
_HELD_FRAMES = 6  # rides out a scheduling hiccup; older frames are dropped
_DECODERS = 2  # each works on a frame, and so adds a frame's delay


class Picture(NamedTuple):
    content: av.VideoFrame
    spared: int = 0  # how many were passed over just before it
    missed: int = 0  # and how many were lost
    damaged: bool = False


Pictures = Iterable[Picture]
Opener = Callable[[Callable[[], int]], AbstractContextManager[Pictures]]  # it is told how many it may spare


def without_secrets(text: str) -> str:
    """A password may hold any character, and the scheme before it may be mistyped."""
    text = re.sub(r"(?s)^(.*?://|\w*:?/+)?.*@", r"\1", text)
    text = re.sub(r"(:/+[^\s/:\[]*):(?!\d+(?:[/?\s]|$))\S*", r"\1", text)  # one that a shell cut off at a space
    text = re.sub(r"(://[^\s?]*)\?\S*", r"\1", text)
    return re.sub(r"""(?i)([\w-]*(?:pw|pass\w*|pwd|token)\s*=\s*)("[^"]*"|'[^']*'|\S+)""", r"\1***", text)


class Latest(Source):
    """Reads a source on a thread of its own, and drops the oldest frames when the reader falls behind."""

    live = True

    def __init__(self, source: Source) -> None:
        self._source, self.problems = source, source.problems
        self.began = source.began
        self.name, self.fingerprint, self.frame_count = source.name, source.fingerprint, source.frame_count

    def frames(self, resume: Bookmark | None, stopped: Callable[[], bool]) -> Iterator[Frame]:
        held: deque[Frame] = deque(maxlen=_HELD_FRAMES)
        ending: list[Exception | None] = []
        arrived = threading.Condition()

        def read() -> None:
            overrun = 0
            try:
                for frame in self._source.frames(resume, stopped):
                    with arrived:
                        overrun += len(held) == _HELD_FRAMES
                        self.dropped = overrun + self._source.dropped
                        held.append(frame)
                        arrived.notify()
                ending.append(None)
            except Exception as error:
                ending.append(error)

        reader = threading.Thread(target=read, name="camera", daemon=True)
        reader.start()
        while not stopped() and (not ending or held):
            with arrived:
                frame = held.popleft() if arrived.wait_for(lambda: held, 0.1) else None
            if frame:
                yield frame
                self._source.spare = self.spare
        reader.join(1.5)  # a silent camera must not hold up a stop
        if ending and ending[0]:
            raise ending[0]


class Camera(Source):
    def __init__(self, name: str, opener: Opener, *, wait: bool, ends: bool = False) -> None:
        """`ends` says that a clean end of the stream is the end of the source, not a fault."""
        super().__init__()
        self.name, self._opener, self._wait, self._ends = without_secrets(name), opener, wait, ends

    def frames(self, resume: Bookmark | None, stopped: Callable[[], bool]) -> Iterator[Frame]:
        index, began_at, seen, last_reason = -1, time.monotonic(), False, None
        while not stopped():
            reason = "the stream ended"
            try:
                with self._opener(lambda: self.spare) as pictures:
                    for picture, spared, missed, damaged in pictures:
                        if stopped():
                            return
                        index, seen, last_reason = index + 1 + spared + missed, True, None
                        self.dropped += missed
                        frame = as_frame(picture, index, time.monotonic() - began_at)
                        if damaged and (problem := f"{self.name} sent damaged pictures") not in self.problems:
                            self.problems.append(problem)
                        yield replace(frame, telemetry=Telemetry(time=utc_now()), spared=spared, damaged=damaged)
                if self._ends and seen:
                    return
            except (av.FFmpegError, OSError) as error:
                reason = (
                    "no answer" if isinstance(error, av.ExitError) else without_secrets(error.strerror or str(error))
                )
            if not seen and not self._wait:
                raise CrackwatchError(f"no picture from {self.name}: {reason}")
            if reason != last_reason:
                _log.warning("no picture from %s: %s; trying again", self.name, reason)
            last_reason = reason
            time.sleep(_RETRY_S)


@contextmanager
def _opened(name: str, kind: str | None, options: dict[str, str], _spare: Callable[[], int]) -> Iterator[Pictures]:
    with av.open(name, "r", kind, options, timeout=TIMEOUTS_S) as container:
        for stream in container.streams.video:
            stream.codec_context.thread_type, stream.codec_context.thread_count = "FRAME", _DECODERS
        pictures = decoded(container) if container.streams.video else ()
        yield (Picture(picture, damaged=damaged) for picture, damaged in pictures)


def rtsp_camera(url: str, settings: CameraSettings) -> Camera:
    # Over UDP a lost packet smears the picture into lines that resemble cracks.
    options = {"rtsp_transport": "tcp", "analyzeduration": "500000"}
    return Camera(url, partial(_opened, url, None, options), wait=settings.wait)


def usb_camera(device: str, settings: CameraSettings) -> Camera:
    asked = {"video_size": settings.size, "input_format": settings.format}
    options = {key: value for key, value in asked.items() if value}
    return Camera(device, partial(_opened, device, "v4l2", options), wait=settings.wait)
