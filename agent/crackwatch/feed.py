"""The work on every frame, on a thread of its own: read, track, watch the picture, choose keyframes."""

import queue
import threading
import time
from collections.abc import Generator
from contextlib import suppress

from crackwatch.capture.frame import Bookmark, Source
from crackwatch.link.health import Health
from crackwatch.link.publisher import State
from crackwatch.stitch.selection import KeyframeSelector, View
from crackwatch.stitch.sharpness import clarity
from crackwatch.watch import Alert, PictureWatch

_BLIND_AFTER_S = 2.0
_POLL_S = 0.05


class Feed:
    def __init__(self, source: Source, resume: Bookmark | None, health: Health, stop: threading.Event) -> None:
        self._source, self._resume, self._health, self._stop = source, resume, health, stop
        # A full queue holds the reader back: a file waits, a live source drops frames.
        self._queue: queue.Queue[View | Alert] = queue.Queue(1 if source.stills else 2)
        self._watch = PictureWatch()
        self._abandoned = False
        self._error: Exception | None = None
        self._frame_at = time.monotonic()
        self.frame_index = resume.index if resume else 0

    @property
    def state(self) -> State:
        silent = self._source.live and self._queue.empty() and time.monotonic() - self._frame_at > _BLIND_AFTER_S
        return "blind" if silent or self._watch.fault == "dark" else "running" if self._health.frames else "starting"

    def __iter__(self) -> Generator[View | Alert | None, None, None]:
        """Gives None when nothing came for a moment, so that the caller can look after other things."""
        thread = threading.Thread(target=self._read, name="feed", daemon=True)
        thread.start()
        try:
            while thread.is_alive() or not self._queue.empty():
                try:
                    yield self._queue.get(timeout=_POLL_S)
                except queue.Empty:
                    yield None
        finally:
            self._abandoned = True
            thread.join()
        if self._error:
            raise self._error

    def _read(self) -> None:
        selector = KeyframeSelector(live=self._source.live)
        try:
            for frame in self._source.frames(self._resume, lambda: self._abandoned or self._stop.is_set()):
                self._health.frames += 1
                self._frame_at, self.frame_index = time.monotonic(), frame.index
                seen = clarity(frame.grey)
                self._put(
                    [View(frame, seen)]
                    if self._source.stills
                    else [*self._watch.step(frame.position_s, seen), *selector.step(frame, seen)]
                )
            self._put(list(selector.finish()))
        except Exception as error:
            self._error = error

    def _put(self, items: list[View | Alert]) -> None:
        while items and not self._abandoned:
            with suppress(queue.Full):
                self._queue.put(items[0], timeout=_POLL_S)
                del items[0]
