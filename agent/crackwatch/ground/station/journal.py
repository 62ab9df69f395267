"""What the station has heard, on disk, so that it shows the same after a restart."""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from crackwatch.errors import CrackwatchError

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS heard (
    device TEXT, survey TEXT, topic TEXT, key TEXT, payload BLOB, at REAL, UNIQUE (device, survey, topic, key)
);
PRAGMA user_version = {FORMAT}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
"""


class Journal:
    """A copy only: the survey on the device is the record. For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        try:
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise CrackwatchError(f"{path} is from a newer crackwatch; upgrade, or choose another --state")
            self._db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise CrackwatchError(f"{path} cannot be opened: {error}; delete it, or choose another --state") from error

    def note(self, device: str, survey: str, topic: str, key: str, payload: bytes) -> None:
        """A later message with the same key replaces this one."""
        self._db.execute(
            "REPLACE INTO heard VALUES (?, ?, ?, ?, ?, ?)", [device, survey, topic, key, payload, time.time()]
        )

    def forget(self, device: str, survey: str) -> None:
        self._db.execute("DELETE FROM heard WHERE device = ? AND survey = ?", [device, survey])

    def messages(self) -> Iterator[tuple[str, str, bytes]]:
        """Device, topic and payload, in the order heard."""
        return iter(self._db.execute("SELECT device, topic, payload FROM heard ORDER BY rowid").fetchall())

    def close(self) -> None:
        self._db.close()
