"""The main job: a source in, a survey and its messages out."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from crackwatch.capture.frame import Source
from crackwatch.capture.lens import Lens
from crackwatch.capture.sources import open_source
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.flight.feed import Feed
from crackwatch.flight.health import Gauges
from crackwatch.flight.preparation import PreparedView
from crackwatch.flight.results import Progress, SurveyResult
from crackwatch.flight.service import Watchdog, allow_engine_build, notify
from crackwatch.flight.surveyor import Surveyor
from crackwatch.infer.inspector import Inspector
from crackwatch.link.client import Broker
from crackwatch.link.controls import Controls
from crackwatch.link.publisher import Agent, Publisher
from crackwatch.survey.disk import DiskGuard
from crackwatch.survey.flights import flight_folder
from crackwatch.survey.outputs import write_outputs
from crackwatch.survey.store import Store

if TYPE_CHECKING:
    from crackwatch.link.autopilot import Autopilot

_log = logging.getLogger(__name__)
_HURRIED_S = 1.5  # for the mosaic and the last messages, after a stop signal
# These load on first use, by when a file is already being decoded. A camera would drop frames meanwhile.
_LOADED_BEFORE_A_CAMERA = (
    "scipy.ndimage",
    "scipy.optimize",
    "scipy.sparse.csgraph",
    "scipy.spatial",
    "skimage.morphology",
)


def run(
    source: str | Path,
    out: str | Path,
    settings: Settings | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> SurveyResult:
    """Surveys `source` into the folder `out`, or continues the survey there, until it ends or `stop` is set."""
    settings, stop = settings or Settings(), stop or threading.Event()
    folder = flight_folder(Path(out), settings) if settings.separate_flights else Path(out)
    frames = open_source(str(source), settings)
    if frames.stills and Path(source).resolve() in {folder.resolve(), folder.resolve() / "keyframes"}:
        raise CrackwatchError(f"{folder} holds the photos themselves; choose another --out")
    with ExitStack() as stack:
        flight = _Flight(stack, frames, folder, settings, stop)
        flight.fly(progress)
        return flight.land()


class _Flight:
    """`stack` closes its parts."""

    def __init__(
        self, stack: ExitStack, frames: Source, folder: Path, settings: Settings, stop: threading.Event
    ) -> None:
        self._frames, self._stop = frames, stop
        broker = Broker(settings.mqtt, settings.link) if settings.mqtt else None
        lens, inspector = Lens(settings), Inspector(settings, allow_engine_build)
        for module in _LOADED_BEFORE_A_CAMERA if frames.live else ():
            import_module(module)
        self._gauges = Gauges(frames, folder, inspector.backend, commands=settings.link.commands)
        self._autopilot = stack.enter_context(closing(_autopilot(settings, frames))) if settings.mavlink else None
        self._store = stack.enter_context(Store.open(folder, create=True))
        disk = stack.enter_context(closing(DiskGuard(folder, settings.min_free_mb)))
        self._surveyor = Surveyor(self._store, disk, frames, inspector, lens)
        self._controls = Controls(self._surveyor.subject, enabled=settings.link.commands)
        self._publisher = broker and Publisher(folder, broker, settings, Agent(self._gauges.read, self._controls))
        if self._publisher:
            stack.callback(_close, self._publisher, folder)
        with_telemetry, bookmark = self._autopilot.added_to if self._autopilot else None, self._surveyor.record.bookmark
        self._feed = Feed(frames, lens, bookmark, self._gauges, self._controls, stop, with_telemetry)

    def fly(self, progress: Callable[[Progress], None] | None) -> None:
        """The feed tracks; the surveyor maps, inspects and commits; the links are told."""
        watchdog, feed, surveyor = Watchdog(), self._feed, self._surveyor
        with closing(iter(feed)) as items:
            for item in () if surveyor.record.finished else items:
                if self._publisher:
                    self._publisher.set_status(feed.state, self._controls.subject.element)
                surveyor.take(item)
                if isinstance(item, PreparedView):
                    self._gauges.latency_s = time.monotonic() - item.view.frame.read_at
                self._spread_news()
                if not feed.stuck:
                    watchdog.feed()
                if progress:
                    progress(
                        Progress(feed.frame_index + 1, self._frames.frame_count, len(surveyor.recorder.cracks.counted))
                    )

    def land(self) -> SurveyResult:
        notify("STOPPING=1")
        frames, record = self._frames, self._surveyor.record
        hurried, deadline = self._stop.is_set(), time.monotonic() + _HURRIED_S
        self._surveyor.finish(
            source_ended=record.finished or not hurried or frames.fingerprint is None, hurried=hurried
        )
        self._spread_news()
        if self._publisher:
            self._publisher.finish(_HURRIED_S if hurried else math.inf)
        document, cracks = write_outputs(
            self._store, self._surveyor.map, lambda: self._stop.is_set() and time.monotonic() > deadline
        )
        return SurveyResult(
            folder=self._store.folder,
            cracks=cracks,
            segments=len(document["segments"]),
            frames=self._gauges.frames,
            dropped_frames=frames.dropped,
            unjoined_photos=document["unjoined_photos"],
            problems=document["sources"][record.id]["problems"],
        )

    def _spread_news(self) -> None:
        news = self._surveyor.recorder.take_news()
        if self._publisher:
            if not self._publisher.alive:
                raise CrackwatchError("the MQTT thread has died; the survey is safe, and the same command continues it")
            self._publisher.tell(news)
        if self._autopilot:
            for alert in news.alerts:
                self._autopilot.tell(alert)


def _autopilot(settings: Settings, frames: Source) -> "Autopilot":
    if not frames.live:
        raise CrackwatchError(
            "mavlink needs a live source: the vehicle's position now says nothing about a stored file"
        )
    try:
        from crackwatch.link.autopilot import Autopilot
    except ImportError as error:
        raise CrackwatchError('pymavlink is not installed; in the checkout, run: pip install ".[mavlink]"') from error
    return Autopilot(str(settings.mavlink), settings.camera)


def _close(publisher: Publisher, folder: Path) -> None:
    if waiting := publisher.close():
        _log.warning(
            "%d messages are safe on disk but not yet delivered; send them with: crackwatch publish %s --mqtt URL",
            waiting,
            folder,
        )
