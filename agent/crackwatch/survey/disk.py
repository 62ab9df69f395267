"""Keeps room on the disk for findings."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from crackwatch.survey import database

_RESERVE_BYTES, _LOG_BYTES = 64_000_000, 16_000_000


class DiskGuard:
    """Holds a reserve file, and gives it up when the disk runs low: findings go on even if another program fills it."""

    def __init__(self, folder: Path, min_free_mb: float) -> None:
        self._folder, self._reserve = folder, folder / ".reserve"
        self._floor = min_free_mb * 1e6
        self.close()
        if not self.is_low() and hasattr(os, "posix_fallocate"):
            # The disk can also fill between a look at it and the next commit. SQLite's log, which ignores trailing
            # zeros, then already owns the room.
            log = folder / f"{database.FILE_NAME}-wal"
            for path, mode, size in ((log, "r+b", _LOG_BYTES), (self._reserve, "wb", _RESERVE_BYTES)):
                with suppress(OSError), path.open(mode) as file:
                    os.posix_fallocate(file.fileno(), 0, min(size, int(self._floor / 2) + 1))

    def is_low(self) -> bool:
        if low := shutil.disk_usage(self._folder).free < self._floor:
            self.close()
        return low

    def close(self) -> None:
        self._reserve.unlink(missing_ok=True)
