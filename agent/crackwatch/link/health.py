"""The figures of the `health` topic."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from crackwatch.capture.frame import Source


def _temperatures_c() -> Iterator[float]:
    for zone in Path("/sys/class/thermal").glob("thermal_zone*/temp"):
        with suppress(OSError, ValueError, TypeError):  # a Jetson's powered-down zones fail in several ways
            yield int(zone.read_text()) / 1000


class Health:
    """The loop's threads set the counters; calling it reads them."""

    def __init__(self, source: Source, folder: Path, backend: str) -> None:
        self._source, self._folder, self._backend = source, folder, backend
        self.frames = 0
        self.latency_s: float | None = None
        self._last = time.monotonic(), 0

    def __call__(self) -> dict[str, Any]:
        (then, frames_then), (now, frames) = self._last, (time.monotonic(), self.frames)
        self._last = now, frames
        return {
            "fps": round((frames - frames_then) / max(now - then, 1e-3), 1),
            "frames": frames,
            "dropped_frames": self._source.dropped,
            "latency_s": self.latency_s and round(self.latency_s, 3),
            "backend": self._backend,
            "disk_free_mb": shutil.disk_usage(self._folder).free // 10**6,
            "temperature_c": max(_temperatures_c(), default=None),
        }
