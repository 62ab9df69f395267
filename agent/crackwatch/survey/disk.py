"""Keeps room on the disk for findings."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_RESERVE_BYTES = 64_000_000


class DiskGuard:
    """Holds a reserve file, and gives it up when the disk runs low: findings go on even if another program fills it."""

    def __init__(self, folder: Path, min_free_mb: float) -> None:
        self._folder, self._reserve = folder, folder / ".reserve"
        self._floor = min_free_mb * 1e6
        self.close()
        if not self.is_low() and hasattr(os, "posix_fallocate"):
            with suppress(OSError), self._reserve.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, min(_RESERVE_BYTES, int(self._floor / 2) + 1))

    def is_low(self) -> bool:
        if low := shutil.disk_usage(self._folder).free < self._floor:
            self.close()
        return low

    def close(self) -> None:
        self._reserve.unlink(missing_ok=True)
