"""Live sources: RTSP, USB cameras and GStreamer pipelines. They reconnect, and never build a backlog."""

import itertools
import logging
import re
import shlex
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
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
_TIMEOUTS_S = (5.0, 2.0)  # to open, to read
_LAUNCH_S = 15.0  # a CSI camera takes seconds to give its first frame
# GStreamer pads rows to whole words, which Y4M cannot state, so an odd width is stretched by up to 4 px.
_PLAIN_FRAMES = "! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,32768,8],height=[2,32768,2]"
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
        reader.join(1)  # a silent camera must not hold up a stop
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
    return Camera(url, partial(av.open, url, "r", options=options, timeout=_TIMEOUTS_S), wait=settings.wait)


def usb_camera(device: str, settings: CameraSettings) -> Camera:
    asked = {"video_size": settings.size, "input_format": settings.format}
    options = {key: value for key, value in asked.items() if value}
    return Camera(device, partial(av.open, device, "r", "v4l2", options, timeout=_TIMEOUTS_S), wait=settings.wait)


def gstreamer_camera(pipeline: str, settings: CameraSettings) -> Camera:
    """Runs the system's GStreamer in a process of its own, so it works whatever OpenCV was built with."""
    if not shutil.which("gst-launch-1.0"):
        raise CrackwatchError("a GStreamer pipeline needs gst-launch-1.0; install gstreamer1.0-tools")
    try:
        # Quotes stay in place for GStreamer's own parser.
        words = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", pipeline), posix=False)
    except ValueError as error:
        raise CrackwatchError(f"the GStreamer pipeline cannot be read: {error}") from error
    return Camera(pipeline, partial(_launched, words), wait=settings.wait, ends=True)


@contextmanager
def _launched(words: list[str]) -> Iterator[InputContainer]:
    # A channel of its own, since camera plug-ins write to standard output. A socket, so that a read can time out.
    reading, writing = socket.socketpair()
    reading.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 100_000))
    sink = f"{_PLAIN_FRAMES} ! y4menc ! fdsink sync=false fd={writing.fileno()}".split()
    with tempfile.TemporaryFile("w+") as messages, reading:
        with writing:
            process = subprocess.Popen(
                ["gst-launch-1.0", "-q", *words, *sink],
                pass_fds=[writing.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=messages,
            )
        try:
            with av.open(
                f"pipe:{reading.fileno()}", format="yuv4mpegpipe", timeout=(_LAUNCH_S, _TIMEOUTS_S[1])
            ) as container:
                yield container
        finally:
            process.kill()
            process.wait()
            messages.seek(0)
            said = messages.read()
            if mistake := re.search(r"^WARNING: erroneous pipeline: (.*)", said, re.MULTILINE):
                raise CrackwatchError(f"the GStreamer pipeline is wrong: {without_secrets(mistake[1])}")
            if fault := re.search(r"^ERROR: (.*)", said, re.MULTILINE):
                raise OSError(fault[1].strip())
