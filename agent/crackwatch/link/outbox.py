"""A survey's event log as one broker sees it: what it has acknowledged, and what comes next."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from crackwatch.errors import CrackwatchError
from crackwatch.link.picture_queue import PictureQueue
from crackwatch.survey import database
from crackwatch.survey.payloads import ReplayRequest
from crackwatch.survey.store import Store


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
        store = Store(folder, self._db)
        self.survey_id, self.pictures = store.survey_id, PictureQueue(store)
        row = self._db.execute("SELECT event FROM deliveries WHERE destination = ?", [destination]).fetchone()
        self.addressed = row is not None  # whether the survey was ever meant for this broker and device
        self.acknowledged: int = row[0] if row else 0
        self.sent = self.acknowledged
        self.denied = False  # an event was refused, so later acknowledgements do not count

    def rewind(self) -> None:
        self.sent, self.denied = self.acknowledged, False

    def unsent(self, count: int) -> list[Event]:
        """A summary that a later one replaces is left out."""
        query = """SELECT id, topic, payload FROM events WHERE id > ?
            AND (topic != 'summary' OR id = (SELECT max(id) FROM events WHERE topic = 'summary')) ORDER BY id LIMIT ?"""
        return [Event(*row) for row in self._db.execute(query, [self.sent, count])]

    def replayed(self, request: ReplayRequest) -> Iterator[Event]:
        """Row by row, since an open cursor would hold this connection to an old state of the survey."""
        query = "SELECT id, topic, payload FROM events WHERE topic = ? AND id > ? ORDER BY id LIMIT 1 OFFSET ?"
        after, skip = 0, request.from_seq - 1
        for _ in range(request.from_seq, request.to_seq + 1):
            if not (row := self._db.execute(query, [request.topic, after, skip]).fetchone()):
                return
            after, skip = row[0], 0
            yield Event(*row)

    def depth(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0]) - self.acknowledged

    def acknowledged_summary(self) -> str | None:
        query = "SELECT id, payload FROM events WHERE topic = 'summary' ORDER BY id DESC LIMIT 1"
        row = self._db.execute(query).fetchone()
        return row[1] if row and row[0] <= self.acknowledged else None

    def acknowledge(self, event_id: int) -> None:
        self.acknowledged = event_id
        with suppress(sqlite3.OperationalError), self._db:  # on a full or read-only disk, messages only repeat later
            self._db.execute("REPLACE INTO deliveries VALUES (?, ?)", [self._destination, event_id])

    def close(self) -> None:
        self._db.close()


def neighbours(folder: Path, destination: str) -> Iterator[Outbox]:
    """The surveys beside this one that were meant for the same broker and device. The caller closes them."""
    for path in folder.resolve().parent.glob(f"*/{database.FILE_NAME}"):
        if path.parent != folder.resolve():
            try:
                outbox = Outbox(path.parent, destination)
            except (CrackwatchError, sqlite3.Error):
                continue  # someone else's, or damaged: no reason to stop this flight
            if outbox.addressed:
                yield outbox
            else:
                outbox.close()


def device_of(folder: Path) -> str | None:
    """The name under which a survey was flown."""
    with closing(database.connect(folder)) as connection:
        named = [source.setup.get("device") for source in Store(folder, connection).sources()]
        # Format 1 recorded it only in the address of a broker.
        addressed = [
            row[0].rsplit("/", 1)[1] for row in connection.execute("SELECT destination FROM deliveries ORDER BY rowid")
        ]
    return next(filter(None, [*named[::-1], *addressed]), None)
