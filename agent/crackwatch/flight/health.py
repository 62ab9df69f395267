"""The figures of the `health` topic."""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from crackwatch.capture.frame import Source
from crackwatch.survey.payloads import Health


def temperature_c() -> float | None:
    """Of the hottest zone."""
    readings = []
    for zone in Path("/sys/class/thermal").glob("thermal_zone*/temp"):
        with suppress(OSError, ValueError, TypeError):  # a Jetson's powered-down zones fail in several ways
            readings.append(int(zone.read_text()) / 1000)
    return max(readings, default=None)


class Gauges:
    """The loop's threads set the counters."""

    def __init__(self, sources: Sequence[Source], folder: Path, backend: str, *, commands: bool) -> None:
        self._sources, self._folder, self._backend, self._commands = sources, folder, backend, commands
        self.frames = 0
        self.latency_s: float | None = None
        self._last = time.monotonic(), 0

    @property
    def dropped_frames(self) -> int:
        return sum(source.dropped for source in self._sources)

    def read(self, outbox: int) -> Health:
        (then, frames_then), (now, frames) = self._last, (time.monotonic(), self.frames)
        self._last = now, frames
        return Health(
            fps=round((frames - frames_then) / max(now - then, 1e-3), 1),
            frames=frames,
            dropped_frames=self.dropped_frames,
            latency_s=self.latency_s and round(self.latency_s, 3),
            backend=self._backend,
            disk_free_mb=shutil.disk_usage(self._folder).free // 10**6,
            temperature_c=temperature_c(),
            outbox=outbox,
            commands=self._commands,
        )
