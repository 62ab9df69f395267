"""Completes surveys that were stopped or killed: on request, and by itself for earlier flights."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from crackwatch.flight.glimpses import Glimpses
from crackwatch.flight.results import SurveyResult
from crackwatch.stitch.adjuster import Adjuster
from crackwatch.survey import database, document
from crackwatch.survey.ledger import Ledger
from crackwatch.survey.outputs import write_outputs
from crackwatch.survey.store import Store

_log = logging.getLogger(__name__)
_MARKER = ".unfinished"
IDLE_S = 10.0


def mark_unfinished(folder: Path, *, unfinished: bool = True) -> None:
    with suppress(OSError):  # a full disk must not stop the flight
        (folder / _MARKER).touch() if unfinished else (folder / _MARKER).unlink(missing_ok=True)


def is_unfinished(folder: Path) -> bool:
    return (folder / _MARKER).exists() or not (folder / document.FILE_NAME).exists()


def finish(folder: str | Path) -> SurveyResult:
    """The last adjustment, survey.json and the mosaics. The survey can still be continued."""
    with threadpool_limits(1, "blas"), Store.open(Path(folder), write=True) as store:
        ledger = Ledger.resumed(store)
        with ledger.transaction(final=True):
            Adjuster(ledger.map, live=False).adjust_whole(sorted(ledger.map.faces))
            for source in store.sources():
                if source.is_camera:  # a file may still go on from its last keyframe
                    Glimpses(ledger, source.id).finish()
                    store.note_source(source.id, (), finished=True)
        written, cracks = write_outputs(store, ledger.map, lambda: False)
        mark_unfinished(store.folder, unfinished=False)
        return SurveyResult.of(store.folder, written, cracks, range(len(written["sources"])))


class EarlierFlights:
    """Finishes them one by one while nothing new is in view, in a process that yields to the flight."""

    def __init__(self, current: Path, on_finished: Callable[[], None]) -> None:
        folders = (path.parent for path in current.parent.glob(f"flight-*/{database.FILE_NAME}"))
        self._due = sorted(folder for folder in folders if folder != current and is_unfinished(folder))
        self._on_finished, self._busy_at = on_finished, time.monotonic()
        self._process: subprocess.Popen[bytes] | None = None

    def step(self, *, busy: bool) -> None:
        if self._process and self._process.poll() is not None:
            folder = self._due.pop()
            _log.info("%s %s", "could not finish" if self._process.returncode else "finished", folder)
            self._process = None
            self._on_finished()
        if busy:
            self._busy_at = time.monotonic()
            self.close()
        elif self._due and not self._process and time.monotonic() - self._busy_at > IDLE_S:
            command = [sys.executable, "-m", "crackwatch", "finish", str(self._due[-1].resolve())]
            self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            with suppress(OSError):  # it may have ended already
                os.setpriority(os.PRIO_PROCESS, self._process.pid, 19)

    def close(self) -> None:
        """Finishing loses nothing when it is killed."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
