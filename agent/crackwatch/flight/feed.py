"""The work on every frame, on a thread of its own: read, track, watch the picture, choose keyframes."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from crackwatch.capture.frame import Bookmark, Frame, Source
from crackwatch.capture.lens import Lens
from crackwatch.flight.health import Gauges
from crackwatch.flight.preparation import PreparedView, Preparer
from crackwatch.flight.watch import Alert, LensWatch, PictureWatch
from crackwatch.link.controls import Controls
from crackwatch.model.keyframe import Subject
from crackwatch.stitch.legibility import Detail
from crackwatch.stitch.selection import KeyframeSelector
from crackwatch.stitch.sharpness import Clarity, clarity
from crackwatch.stitch.view import View
from crackwatch.survey.payloads import State

Item = PreparedView | Alert | Subject  # a subject holds for the views after it

_BLIND_AFTER_S = 1.5
_FIRST_PICTURE_S = 10  # opening a camera takes a while, which is no cause for an alert
_STUCK_AFTER_S = 20
_POLL_S = 0.05


class Feed:
    def __init__(
        self,
        source: Source,
        lens: Lens,
        resume: Bookmark | None,
        gauges: Gauges,
        controls: Controls,
        stop: threading.Event,
        with_telemetry: Callable[[Frame], Frame] | None = None,
    ) -> None:
        self._source, self._resume, self._gauges, self._controls = source, resume, gauges, controls
        self._prepare, self._stop, self._with_telemetry = Preparer(lens), stop, with_telemetry
        self._preparer = ThreadPoolExecutor(1, "prepare")
        # A full queue holds the reader back: a file waits, a live source drops frames. It rides out a loop closure.
        self._queue: queue.Queue[Future[PreparedView | None] | Alert | Subject] = queue.Queue(
            1 if source.stills else 6 if source.live else 3
        )
        self._watch = PictureWatch(live=source.live)
        self._lens_watch = LensWatch()
        self._abandoned = False
        self._error: Exception | None = None
        self._waiting_since: float | None = None  # for the source; None while a frame is being worked on
        self._alive_at = time.monotonic()
        self.frame_index = resume.index if resume else 0

    @property
    def state(self) -> State:
        if self._controls.paused:
            return "paused"
        if self._silent_s() > _BLIND_AFTER_S or self._watch.fault in {"dark", "frozen"}:
            return "blind"
        return "running" if self._gauges.frames else "starting"

    @property
    def stuck(self) -> bool:
        """Waiting for a camera is not being stuck."""
        return not self._silent_s() and time.monotonic() - self._alive_at > _STUCK_AFTER_S

    def __iter__(self) -> Generator[Item | None, None, None]:
        """Gives None when nothing came for a moment, so that the caller can look after other things."""
        thread, warned = threading.Thread(target=self._read, name="feed", daemon=True), False
        thread.start()
        try:
            while thread.is_alive() or not self._queue.empty():
                silent = self._silent_s() > (_BLIND_AFTER_S if self._gauges.frames else _FIRST_PICTURE_S)
                if silent and not warned:
                    yield Alert("no_picture", "The camera gives no picture. Hold still until it is back.")
                warned = silent
                try:
                    item = self._queue.get(timeout=_POLL_S)
                except queue.Empty:
                    item = None
                yield item.result() if isinstance(item, Future) else item
        finally:
            self._abandoned = True
            thread.join()
            self._preparer.shutdown(cancel_futures=True)
        if self._error:
            raise self._error

    def _silent_s(self) -> float:
        since = self._waiting_since
        return time.monotonic() - since if since and self._source.live else 0

    def _stopped(self) -> bool:
        return self._abandoned or self._stop.is_set()

    def _frames(self) -> Iterator[Frame]:
        self._waiting_since = time.monotonic()
        for frame in self._source.frames(self._resume, self._stopped):
            self._waiting_since, self._alive_at, self.frame_index = None, time.monotonic(), frame.index
            self._gauges.frames += 1 + frame.spared
            yield frame
            self._waiting_since = time.monotonic()
        self._waiting_since = None

    def _read(self) -> None:
        controls, live = self._controls, self._source.live
        selector, subject = KeyframeSelector(live=live), controls.subject
        try:
            for frame in self._frames():
                while controls.paused and not live and not self._stop.wait(_POLL_S) and not self._abandoned:
                    self._alive_at = time.monotonic()  # a file waits, and skips nothing
                if (paused := controls.paused and live) or subject != controls.subject:
                    self._finish(selector)
                    selector = KeyframeSelector(live=live)
                if subject != controls.subject:
                    self._put([subject := controls.subject])
                if self._source.stills:
                    self._put([View(frame, clarity(frame.grey))])
                elif not paused:
                    seen = clarity(frame.grey, selector.on_surface)
                    self._put(self._watch.step(frame, seen, shaken=selector.shaken))
                    # Any whole frame makes a better keyframe than a damaged one.
                    for view in list(selector.step(frame, Clarity(0, seen.brightness) if frame.damaged else seen)):
                        self._put_keyframe(view, selector)
                    self._source.spare = selector.spare_frames
            self._finish(selector)
        except Exception as error:
            self._error = error

    def _finish(self, selector: KeyframeSelector) -> None:
        for view in list(selector.finish()):
            self._put_keyframe(view, selector)
        self._put([None])

    def _put_keyframe(self, view: View, selector: KeyframeSelector) -> None:
        """Blur is judged here, on the reader's thread, since drops on the lens change which frames are chosen."""
        detail = Detail(view.frame.grey)
        drops = self._lens_watch.step(detail.dull_spots())
        selector.spotted = bool(drops.any())
        self._put([replace(view, blurred=detail.blurred() | drops), *self._lens_watch.alerts(view.frame)])

    def _put(self, items: Iterable[View | Alert | Subject | None]) -> None:
        """None lets a photo go that the preparer holds back."""
        for each in items:
            if isinstance(each, View) and self._with_telemetry:  # by now, readings from after its frame have come too
                each = replace(each, frame=self._with_telemetry(each.frame))
            item = each if isinstance(each, Alert | Subject) else self._preparer.submit(self._prepare.take, each)
            while not self._abandoned:
                self._alive_at = time.monotonic()
                with suppress(queue.Full):
                    self._queue.put(item, timeout=_POLL_S)
                    break
