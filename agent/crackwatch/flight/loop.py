"""The main job: sources in, a survey and its messages out."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from crackwatch.capture.frame import Source
from crackwatch.capture.lens import Lens
from crackwatch.capture.sources import open_sources
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError, UnreadableError
from crackwatch.flight.feed import Feed
from crackwatch.flight.finishing import EarlierFlights, mark_unfinished
from crackwatch.flight.health import Gauges
from crackwatch.flight.preparation import PreparedView
from crackwatch.flight.results import Progress, SurveyResult
from crackwatch.flight.service import Watchdog, allow_slow_start, notify
from crackwatch.flight.surveyor import Surveyor
from crackwatch.flight.telemetry import connect_autopilot
from crackwatch.flight.watch import Alert
from crackwatch.infer.inspector import Inspector
from crackwatch.link.client import Broker
from crackwatch.link.controls import Controls
from crackwatch.link.publisher import Agent, Publisher
from crackwatch.survey.disk import DiskGuard
from crackwatch.survey.events import News
from crackwatch.survey.flights import flight_folder
from crackwatch.survey.ledger import Ledger
from crackwatch.survey.outputs import write_outputs
from crackwatch.survey.setup import continued
from crackwatch.survey.store import Store

_log = logging.getLogger(__name__)
_HURRIED_S = 1.5  # for the mosaic and the last messages, after a stop signal
# These load on first use, by when a file is already being decoded. A camera would drop frames meanwhile.
_LOADED_BEFORE_A_CAMERA = (
    "scipy.ndimage",
    "scipy.sparse.linalg",
    "scipy.sparse.csgraph",
    "scipy.spatial",
    "skimage.morphology",
)


def run(
    source: str | Path | Sequence[str | Path],
    out: str | Path,
    settings: Settings | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> SurveyResult:
    """Surveys the sources into the folder `out`, or continues the survey there, until they end or `stop` is set."""
    settings, stop = settings or Settings(), stop or threading.Event()
    folder = flight_folder(Path(out), settings) if settings.separate_flights else Path(out)
    texts = [str(source)] if isinstance(source, str | os.PathLike) else list(map(str, source))
    sources, unused = open_sources(texts, settings)
    own = {folder.resolve(), folder.resolve() / "keyframes"}
    if any(each.stills for each in sources) and own & {Path(text).resolve() for text in texts}:
        raise CrackwatchError(f"{folder} holds the photos themselves; choose another --out")
    # On busy cores, BLAS threads wait for each other and make the many small matrices fifty times slower.
    with threadpool_limits(1, "blas"), ExitStack() as stack:
        flight = _Flight(stack, sources, folder, settings, stop)
        for each in sources:
            if each is sources[0] or not stop.is_set():
                flight.fly(each, unused if each is sources[0] else [], progress)
        return flight.land()


class _Flight:
    """`stack` closes its parts."""

    def __init__(
        self, stack: ExitStack, sources: list[Source], folder: Path, asked: Settings, stop: threading.Event
    ) -> None:
        self._sources, self._stop, self._records = sources, stop, list[int]()
        self._deadline = math.inf
        broker = Broker(asked.mqtt, asked.link) if asked.mqtt else None
        Lens(asked)  # a faulty calibration fails before anything is written
        self._inspector = Inspector(asked, allow_slow_start)
        for module in _LOADED_BEFORE_A_CAMERA if sources[0].live else ():
            import_module(module)
        self._gauges = Gauges(sources, folder, self._inspector.backend, commands=asked.link.commands)
        if asked.mavlink and not sources[0].live:
            raise CrackwatchError(
                "mavlink needs a live source: the vehicle's position now says nothing about a stored file"
            )
        self._autopilot = stack.enter_context(closing(connect_autopilot(asked))) if asked.mavlink else None
        allow_slow_start()  # a long survey takes a while to convert and to load
        self._store = stack.enter_context(Store.open(folder, create=True))
        self._settings = continued(self._store, asked, self._inspector.settings, self._inspector.segmenter.identity())
        self._disk = stack.enter_context(closing(DiskGuard(folder, asked.min_free_mb)))
        mark_unfinished(folder)
        self._ledger = Ledger(self._store, self._settings)
        self._controls = Controls(enabled=asked.link.commands)
        self._publisher = broker and Publisher(folder, broker, asked, Agent(self._gauges.read, self._controls))
        if self._publisher:
            stack.callback(_close, self._publisher, folder)
        send = self._publisher.send_earlier_surveys if self._publisher else lambda: None
        self._earlier = stack.enter_context(closing(EarlierFlights(folder, send))) if asked.separate_flights else None

    def fly(self, source: Source, notes: list[str], progress: Callable[[Progress], None] | None) -> None:
        surveyor = Surveyor(self._store, self._disk, self._ledger, source, self._inspector, self._settings)
        if notes:
            with self._store.transaction():
                self._store.note_source(surveyor.record.id, notes, finished=surveyor.record.finished)
        self._records.append(surveyor.record.id)
        try:
            self._follow(source, surveyor, progress)
        except UnreadableError as error:
            if len(self._sources) == 1:
                raise
            source.problems.append(str(error))
        if (hurried := self._stop.is_set()) or source is self._sources[-1]:
            notify("STOPPING=1")
            self._deadline = time.monotonic() + _HURRIED_S
            self._disk.release()
        surveyor.finish(
            source_ended=surveyor.record.finished or not hurried or source.fingerprint is None, hurried=hurried
        )
        self._spread_news()

    def _follow(self, source: Source, surveyor: Surveyor, progress: Callable[[Progress], None] | None) -> None:
        """The feed tracks; the surveyor maps, inspects and commits; the links are told."""
        self._controls.begin(surveyor.subject)
        watchdog = Watchdog()
        with_telemetry = self._autopilot.with_telemetry if self._autopilot else None
        feed = Feed(
            source, surveyor.lens, surveyor.record.bookmark, self._gauges, self._controls, self._stop, with_telemetry
        )
        with closing(iter(feed)) as items:
            for item in () if surveyor.record.finished else items:
                if self._publisher:
                    self._publisher.set_status(feed.state, self._controls.subject)
                surveyor.take(item)
                if isinstance(item, PreparedView):
                    self._gauges.latency_s = time.monotonic() - item.view.frame.read_at
                self._look_after_the_rest(surveyor, busy=isinstance(item, PreparedView))
                self._spread_news()
                if not feed.stuck:
                    watchdog.feed()
                if progress:
                    progress(Progress(feed.frame_index + 1, source.frame_count, len(self._ledger.cracks.counted)))

    def land(self) -> SurveyResult:
        if self._publisher:
            self._publisher.finish(_HURRIED_S if self._stop.is_set() else math.inf)
        document, cracks = write_outputs(
            self._store, self._ledger.map, lambda: self._stop.is_set() and time.monotonic() > self._deadline
        )
        mark_unfinished(self._store.folder, unfinished=self._stop.is_set())
        result = SurveyResult.of(self._store.folder, document, cracks, dict.fromkeys(self._records))
        return replace(result, frames=self._gauges.frames, dropped_frames=self._gauges.dropped_frames)

    def _look_after_the_rest(self, surveyor: Surveyor, *, busy: bool) -> None:
        if self._autopilot and (warning := self._autopilot.warning()):
            _log.warning(warning)
            surveyor.take(Alert("no_telemetry", warning))
        if self._earlier:
            self._earlier.step(busy=busy)

    def _spread_news(self) -> None:
        news, self._ledger.announcer.news = self._ledger.announcer.news, News()
        if self._publisher:
            if not self._publisher.alive:
                raise CrackwatchError("the MQTT thread has died; the survey is safe, and the same command continues it")
            self._publisher.tell(news)
        if self._autopilot:
            for alert in news.alerts:
                self._autopilot.tell(alert)


def _close(publisher: Publisher, folder: Path) -> None:
    if waiting := publisher.close():
        _log.warning(
            "%d messages are safe on disk but not yet delivered; send them with: crackwatch publish %s --mqtt URL",
            waiting,
            folder,
        )
