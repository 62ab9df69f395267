"""Keeps room on the disk for findings."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from crackwatch.files import partial_path
from crackwatch.survey import database, document

_RESERVE_BYTES, _LOG_BYTES, _DOCUMENT_BYTES = 64_000_000, 16_000_000, 16_000_000
_FEATURES_FLOOR_BYTES = 20_000_000


class DiskGuard:
    """Findings go on even if another program fills the disk.

    A reserve file is given up when the disk runs low. The other program may take that too, so SQLite's log (which
    ignores trailing zeros) and the survey's document own their room from the start.
    """

    def __init__(self, folder: Path, min_free_mb: float) -> None:
        self._folder, self._reserve = folder, folder / ".reserve"
        self._document = partial_path(folder / document.FILE_NAME)
        self._floor = min_free_mb * 1e6
        self.close()
        if not self.is_low() and hasattr(os, "posix_fallocate"):
            log = folder / f"{database.FILE_NAME}-wal"
            for path, size in ((log, _LOG_BYTES), (self._document, _DOCUMENT_BYTES), (self._reserve, _RESERVE_BYTES)):
                with suppress(OSError), path.open("ab") as file:
                    os.posix_fallocate(file.fileno(), 0, min(size, int(self._floor / 3) + 1))

    def is_low(self) -> bool:
        if low := shutil.disk_usage(self._folder).free < self._floor:
            self.release()
        return low

    def has_room_for_features(self) -> bool:
        """They are a small part of a picture's size, and `compare` needs them."""
        return shutil.disk_usage(self._folder).free > _FEATURES_FLOOR_BYTES

    def release(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def close(self) -> None:
        self.release()
        self._document.unlink(missing_ok=True)
