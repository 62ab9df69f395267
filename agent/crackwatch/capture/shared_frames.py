"""Takes frames from another process through shared memory, so that only the pixels that are used get read.

That process writes each Y4M frame to a file in memory, and then rings: it writes more to a pipe than the pipe holds.
While it waits there, the file's position, which both share, is moved to a slot that no frame in use lies in.
"""

import fcntl
import mmap
import os
import re
import select
import time
import weakref
from collections import deque
from collections.abc import Callable
from fractions import Fraction

import av
import numpy as np

from crackwatch.capture.cameras import Picture, Pictures
from crackwatch.capture.frame import MAX_PIXELS
from crackwatch.capture.video import plain

_SLOT_BYTES = 1 << 28  # room for the largest frame. Only what is written takes memory.
_HEADER_BYTES = 256
_LEAST_FPS = 15  # none of a slower camera's frames is spared


class SharedFrames:
    """The writer inherits `memory` and `bell`. `ring_bytes` must be more than a page, which may be 64 KiB."""

    def __init__(self, ring_bytes: int) -> None:
        self._ring_bytes = ring_bytes
        self.memory = os.memfd_create("crackwatch-frames")
        self._heard, self.bell = os.pipe()
        fcntl.fcntl(self.bell, fcntl.F_SETPIPE_SZ, mmap.PAGESIZE)
        self._slots: dict[int, mmap.mmap] = {}
        self._free = deque[int]()

    def close(self) -> None:
        """Frames that are still in use keep their memory."""
        os.close(self.memory)
        os.close(self._heard)

    def pictures(self, first_s: float, next_s: float, spare: Callable[[], int]) -> Pictures:
        """Until the writer ends. Raises TimeoutError if it keeps silent for so long.

        To spare frames, it is kept waiting while they go by.
        """
        slot, header, spared, missed = 0, None, 0, 0
        while self._listen(1, next_s if header else first_s):
            rung_at, length = time.monotonic(), os.lseek(self.memory, 0, os.SEEK_CUR) - slot * _SLOT_BYTES
            header = header or _Header(os.pread(self.memory, _HEADER_BYTES, 0))
            content = plain(self._stored(slot, length, header), header.aspect, interlaced=header.interlaced)
            yield Picture(content, spared, missed)
            if spared := spare() if header.fps >= _LEAST_FPS else 0:
                time.sleep(max(rung_at + (spared + 1) / header.fps - time.monotonic(), 0))
            missed = max(int((time.monotonic() - rung_at) * header.fps) - spared - 1, 0)
            slot = self._free.pop() if self._free else len(self._slots)
            os.lseek(self.memory, slot * _SLOT_BYTES, os.SEEK_SET)
            self._listen(self._ring_bytes - 1, next_s)

    def discard(self, seconds: float) -> None:
        """Lets the writer go on, well clear of the frames in use. It cannot stop while it waits to ring."""
        os.lseek(self.memory, len(self._slots) * _SLOT_BYTES, os.SEEK_SET)
        if select.select([self._heard], [], [], seconds)[0]:
            os.read(self._heard, self._ring_bytes)

    def _listen(self, count: int, seconds: float) -> int:
        """Gives how many bytes came, which is fewer only if the writer has ended."""
        heard = 0
        while heard < count:
            if not select.select([self._heard], [], [], seconds)[0]:
                raise TimeoutError("no answer")
            if not (more := len(os.read(self._heard, count - heard))):
                break
            heard += more
        return heard

    def _stored(self, slot: int, length: int, header: "_Header") -> av.VideoFrame:
        rows, width = header.height * 3 // 2, header.width
        if not 0 < length - rows * width < _HEADER_BYTES:
            raise OSError("the frames changed their size")
        if slot not in self._slots:  # the first frame, which follows the header, is the longest
            self._slots[slot] = mmap.mmap(self.memory, length, offset=slot * _SLOT_BYTES)
        planes = np.frombuffer(self._slots[slot], np.uint8, rows * width, length - rows * width)
        weakref.finalize(planes, self._free.append, slot)
        return av.VideoFrame.from_numpy_buffer(planes.reshape(rows, width), "yuv420p")


class _Header:
    def __init__(self, start: bytes) -> None:
        fields = dict(re.findall(r" (\w)(\S+)", start.partition(b"\n")[0].decode()))
        self.width, self.height, self.interlaced = int(fields["W"]), int(fields["H"]), fields["I"] in "tb"
        self.aspect, self.fps = (float(Fraction(fields[key].replace(":", "/"))) for key in "AF")
        if self.width * self.height > MAX_PIXELS:
            raise OSError(f"frames of {self.width}×{self.height} are too large")
