"""A GStreamer pipeline as a camera. It runs in a process of its own, so it works whatever OpenCV was built with."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import platformdirs

from crackwatch.capture.cameras import TIMEOUTS_S, Camera, Pictures, without_secrets
from crackwatch.capture.shared_frames import SharedFrames
from crackwatch.config import CameraSettings
from crackwatch.errors import CrackwatchError

_LAUNCH_S = 15.0  # a CSI camera takes seconds to give its first frame
_STOP_S = 2.0
# While the agent keeps it waiting, the pipeline holds only its newest frame. A file plays at its own pace.
_NEWEST = "! identity sync=true ! queue leaky=downstream max-size-buffers=1 max-size-bytes=0 max-size-time=0"
# GStreamer pads rows to whole words, which Y4M cannot state, so an odd width is stretched by up to 4 px.
_PLAIN_FRAMES = "! videoconvert ! videoscale ! video/x-raw,format=I420,width=[8,32768,8],height=[2,32768,2]"
# GStreamer offers a branch's size to the camera too. This width is one that plain frames cannot have.
_RING = "! videoscale method=nearest-neighbour add-borders=false ! video/x-raw,width=324,height=240"
_RING_BYTES = (324 + 164) * 240  # a row of luma, and one of chroma with its padding
# Argus writes its own faults to standard output, and GStreamer then says nothing, or only that the stream stopped.
_FAULTS = (r"Error generated\. \S+ \S+ (.*)", r"\(Argus\) Error (.*?)(?: \(in .*)?$", r"^ERROR: (.*)")


def gstreamer_camera(pipeline: str, settings: CameraSettings) -> Camera:
    if not shutil.which("gst-launch-1.0"):
        raise CrackwatchError("a GStreamer pipeline needs gst-launch-1.0; install gstreamer1.0-tools")
    try:
        # Quotes stay in place for GStreamer's own parser.
        words = shlex.split(keeping_newest(re.sub(r"!\s*appsink\b[^!]*$", "", pipeline)), posix=False)
    except ValueError as error:
        raise CrackwatchError(f"the GStreamer pipeline cannot be read: {error}") from error
    return Camera(pipeline, partial(_launched, words), wait=settings.wait, ends=True)


def keeping_newest(pipeline: str) -> str:
    """Frames are passed over before the last converters, so that those stay in the hardware's memory."""
    converters = re.search(r"!\s*(nvvidconv|videoconvert)\b[^!]*(!\s*(videoconvert|video/x-raw)\b[^!]*)*$", pipeline)
    place = converters.start() if converters else len(pipeline)
    return f"{pipeline[:place]} {_NEWEST} {pipeline[place:]}"


def _environment() -> dict[str, str]:
    """Where it cannot store its registry, as under the service, GStreamer loads every plug-in at each start."""
    return {"GST_REGISTRY": str(platformdirs.user_cache_path("crackwatch") / "gstreamer-registry.bin"), **os.environ}


def _stop(process: subprocess.Popen[bytes], frames: SharedFrames) -> None:
    """An Argus client that is killed can leave the camera's daemon stuck."""
    process.send_signal(signal.SIGINT)
    deadline = time.monotonic() + _STOP_S
    while process.poll() is None and time.monotonic() < deadline:
        frames.discard(0.01)
    process.kill()
    process.wait()


def _raise_its_fault(said: str) -> None:
    if mistake := re.search(r"^WARNING: erroneous pipeline: (.*)", said, re.MULTILINE):
        advice = "; install nvidia-l4t-gstreamer" if 'no element "nv' in mistake[1] else ""
        raise CrackwatchError(f"the GStreamer pipeline is wrong: {without_secrets(mistake[1])}{advice}")
    for pattern in _FAULTS:
        if fault := re.search(pattern, said, re.MULTILINE):
            raise OSError(fault[1].strip())


def _sinks(frames: SharedFrames) -> list[str]:
    """With no queue, the two take turns. Standard output is no channel, since camera plug-ins write to it."""
    sink = "fdsink sync=false async=false"
    return (
        f"{_PLAIN_FRAMES} ! tee name=crackwatch ! y4menc ! {sink} fd={frames.memory} "
        f"crackwatch. {_RING} ! {sink} fd={frames.bell}"
    ).split()


@contextmanager
def _launched(words: list[str], spare: Callable[[], int]) -> Iterator[Pictures]:
    with tempfile.TemporaryFile("w+", errors="replace") as messages, closing(SharedFrames(_RING_BYTES)) as frames:
        try:
            process = subprocess.Popen(
                ["gst-launch-1.0", "-q", *words, *_sinks(frames)],
                pass_fds=[frames.memory, frames.bell],
                stdout=messages,
                stderr=messages,
                env=_environment(),
                restore_signals=False,  # if the agent dies, it gets an error and shuts down, rather than SIGPIPE
            )
        finally:
            os.close(frames.bell)
        try:
            yield frames.pictures(_LAUNCH_S, TIMEOUTS_S[1], spare)
        finally:
            _stop(process, frames)
            messages.seek(0)
            _raise_its_fault(messages.read())
