"""Live sources: RTSP and USB cameras, and what they share with pipelines. They reconnect, and never build a backlog."""

import itertools
import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import av
from av.container import InputContainer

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

Opener = Callable[[], AbstractContextManager[InputContainer]]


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
            try:
                for frame in self._source.frames(resume, stopped):
                    with arrived:
                        self.dropped += len(held) == _HELD_FRAMES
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
        reader.join(1.5)  # a silent camera must not hold up a stop
        if ending and ending[0]:
            raise ending[0]


class Camera(Source):
    def __init__(self, name: str, opener: Opener, *, wait: bool, ends: bool = False) -> None:
        """`ends` says that a clean end of the stream is the end of the source, not a fault."""
        super().__init__()
        self.name, self._opener, self._wait, self._ends = without_secrets(name), opener, wait, ends

    def frames(self, resume: Bookmark | None, stopped: Callable[[], bool]) -> Iterator[Frame]:
        indices, began_at, seen, last_reason = itertools.count(), time.monotonic(), False, None
        while not stopped():
            reason = "the stream ended"
            try:
                with self._opener() as container:
                    for picture in decoded(container, lambda: None) if container.streams.video else ():
                        if stopped():
                            return
                        seen, last_reason = True, None
                        frame = as_frame(picture, next(indices), time.monotonic() - began_at)
                        yield replace(frame, telemetry=Telemetry(time=utc_now()))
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


def rtsp_camera(url: str, settings: CameraSettings) -> Camera:
    # Over UDP a lost packet smears the picture into lines that resemble cracks.
    options = {"rtsp_transport": "tcp", "analyzeduration": "500000"}
    return Camera(url, partial(av.open, url, "r", options=options, timeout=TIMEOUTS_S), wait=settings.wait)


def usb_camera(device: str, settings: CameraSettings) -> Camera:
    asked = {"video_size": settings.size, "input_format": settings.format}
    options = {key: value for key, value in asked.items() if value}
    return Camera(device, partial(av.open, device, "r", "v4l2", options, timeout=TIMEOUTS_S), wait=settings.wait)
