"""A GStreamer pipeline as a camera. It runs in a process of its own, so it works whatever OpenCV was built with."""

import os
import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import av
import platformdirs
from av.container import InputContainer

from crackwatch.capture.cameras import TIMEOUTS_S, Camera, without_secrets
from crackwatch.config import CameraSettings
from crackwatch.errors import CrackwatchError

_LAUNCH_S = 15.0  # a CSI camera takes seconds to give its first frame
_STOP_S = 2.0
# GStreamer pads rows to whole words, which Y4M cannot state, so an odd width is stretched by up to 4 px.
_PLAIN_FRAMES = "! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,32768,8],height=[2,32768,2]"
# Argus writes its own faults to standard output, and GStreamer then says nothing, or only that the stream stopped.
_FAULTS = (r"Error generated\. \S+ \S+ (.*)", r"\(Argus\) Error (.*?)(?: \(in .*)?$", r"^ERROR: (.*)")


def gstreamer_camera(pipeline: str, settings: CameraSettings) -> Camera:
    if not shutil.which("gst-launch-1.0"):
        raise CrackwatchError("a GStreamer pipeline needs gst-launch-1.0; install gstreamer1.0-tools")
    try:
        # Quotes stay in place for GStreamer's own parser.
        words = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", pipeline), posix=False)
    except ValueError as error:
        raise CrackwatchError(f"the GStreamer pipeline cannot be read: {error}") from error
    return Camera(pipeline, partial(_launched, words), wait=settings.wait, ends=True)


def _environment() -> dict[str, str]:
    """Where it cannot store its registry, as under the service, GStreamer loads every plug-in at each start."""
    return {"GST_REGISTRY": str(platformdirs.user_cache_path("crackwatch") / "gstreamer-registry.bin"), **os.environ}


def _stop(process: subprocess.Popen[bytes], frames: socket.socket) -> None:
    """An Argus client that is killed can leave the camera's daemon stuck."""
    process.send_signal(signal.SIGINT)
    deadline = time.monotonic() + _STOP_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(BlockingIOError):  # it cannot stop while it waits to write
            if not frames.recv(1 << 20):
                time.sleep(0.01)
    process.kill()
    process.wait()


def _raise_its_fault(said: str) -> None:
    if mistake := re.search(r"^WARNING: erroneous pipeline: (.*)", said, re.MULTILINE):
        advice = "; install nvidia-l4t-gstreamer" if 'no element "nv' in mistake[1] else ""
        raise CrackwatchError(f"the GStreamer pipeline is wrong: {without_secrets(mistake[1])}{advice}")
    for pattern in _FAULTS:
        if fault := re.search(pattern, said, re.MULTILINE):
            raise OSError(fault[1].strip())


@contextmanager
def _launched(words: list[str]) -> Iterator[InputContainer]:
    # A channel of its own, since camera plug-ins write to standard output. A socket, so that a read can time out.
    reading, writing = socket.socketpair()
    reading.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 100_000))
    sink = f"{_PLAIN_FRAMES} ! y4menc ! fdsink sync=false fd={writing.fileno()}".split()
    with tempfile.TemporaryFile("w+", errors="replace") as messages, reading:
        with writing:
            process = subprocess.Popen(
                ["gst-launch-1.0", "-q", *words, *sink],
                pass_fds=[writing.fileno()],
                stdout=messages,
                stderr=messages,
                env=_environment(),
                restore_signals=False,  # if the agent dies, it gets an error and shuts down, rather than SIGPIPE
            )
        try:
            with av.open(
                f"pipe:{reading.fileno()}", format="yuv4mpegpipe", timeout=(_LAUNCH_S, TIMEOUTS_S[1])
            ) as container:
                yield container
        finally:
            _stop(process, reading)
            messages.seek(0)
            _raise_its_fault(messages.read())
