"""The event log as one broker sees it: what it has acknowledged, and what comes next."""

from dataclasses import dataclass
from pathlib import Path

from crackwatch.survey import database


@dataclass(frozen=True)
class Event:
    id: int
    topic: str
    payload: str


class Outbox:
    """For one thread at a time."""

    def __init__(self, folder: Path, destination: str) -> None:
        self._db, self._destination = database.connect(folder), destination
        self._db.execute("PRAGMA synchronous = NORMAL")  # a forgotten acknowledgement only repeats a message
        row = self._db.execute("SELECT event FROM deliveries WHERE destination = ?", [destination]).fetchone()
        self.acknowledged: int = row[0] if row else 0

    def after(self, event_id: int, count: int) -> list[Event]:
        """A summary that a later one replaces is left out."""
        query = """SELECT id, topic, payload FROM events WHERE id > ?
            AND (topic != 'summary' OR id = (SELECT max(id) FROM events WHERE topic = 'summary')) ORDER BY id LIMIT ?"""
        return [Event(*row) for row in self._db.execute(query, [event_id, count])]

    def depth(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0]) - self.acknowledged

    def acknowledged_summary(self) -> str | None:
        row = self._db.execute("SELECT id, payload FROM events WHERE topic = 'summary' ORDER BY id DESC").fetchone()
        return row[1] if row and row[0] <= self.acknowledged else None

    def acknowledge(self, event_id: int) -> None:
        self.acknowledged = event_id
        with self._db:
            self._db.execute("REPLACE INTO deliveries VALUES (?, ?)", [self._destination, event_id])

    def close(self) -> None:
        self._db.close()
