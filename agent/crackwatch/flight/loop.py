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
from crackwatch.files import write_json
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
from crackwatch.survey.document import FILE_NAME, survey_document
from crackwatch.survey.events import News
from crackwatch.survey.flights import flight_folder
from crackwatch.survey.pictures import write_pictures
from crackwatch.survey.store import Store

if TYPE_CHECKING:
    from crackwatch.link.autopilot import Autopilot

_log = logging.getLogger(__name__)
_HURRIED_S = 1.5  # for the mosaic and the last messages, after a stop signal
# These load on first use, by when a file is already being decoded. A camera would drop frames meanwhile.
_LOADED_BEFORE_A_CAMERA = ("scipy.ndimage", "scipy.sparse.csgraph", "scipy.spatial", "skimage.morphology")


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
    broker = Broker(settings.mqtt, settings.link) if settings.mqtt else None
    lens, inspector = Lens(settings), Inspector(settings, allow_engine_build)
    for module in _LOADED_BEFORE_A_CAMERA if frames.live else ():
        import_module(module)
    gauges = Gauges(frames, folder, inspector.backend, commands=settings.link.commands)
    with ExitStack() as stack:
        autopilot = stack.enter_context(closing(_autopilot(settings, frames))) if settings.mavlink else None
        store = stack.enter_context(Store.open(folder, create=True))
        disk = stack.enter_context(closing(DiskGuard(folder, settings.min_free_mb)))
        surveyor = Surveyor(store, disk, frames, inspector, lens)
        controls = Controls(surveyor.subject, enabled=settings.link.commands)
        publisher = Publisher(folder, broker, settings, Agent(gauges.read, controls)) if broker else None
        if publisher:
            stack.callback(_close, publisher, folder)
        feed = Feed(
            frames, lens, surveyor.record.bookmark, gauges, controls, stop, autopilot.added_to if autopilot else None
        )
        watchdog = Watchdog()
        for item in () if surveyor.record.finished else stack.enter_context(closing(iter(feed))):
            if publisher:
                publisher.set_status(feed.state, controls.subject.element)
            surveyor.take(item)
            if isinstance(item, PreparedView):
                gauges.latency_s = time.monotonic() - item.view.frame.read_at
            _spread(surveyor.take_news(), publisher, autopilot)
            if not feed.stuck:
                watchdog.feed()
            if progress:
                progress(Progress(feed.frame_index + 1, frames.frame_count, len(surveyor.census.counted)))
        notify("STOPPING=1")
        hurried, deadline = stop.is_set(), time.monotonic() + _HURRIED_S
        surveyor.finish(
            source_ended=surveyor.record.finished or not hurried or frames.fingerprint is None, hurried=hurried
        )
        _spread(surveyor.take_news(), publisher, autopilot)
        if publisher:
            publisher.finish(_HURRIED_S if hurried else math.inf)
        document, cracks = survey_document(store, surveyor.map), [each.crack for each in store.cracks()]
        try:
            write_json(folder / FILE_NAME, document)
        except OSError as error:
            raise CrackwatchError(
                f"cannot write {folder / FILE_NAME}: {error.strerror}; the findings are stored, and "
                f"`crackwatch report {folder}` reads them"
            ) from error
        try:
            write_pictures(store, surveyor.map, cracks, lambda: stop.is_set() and time.monotonic() > deadline)
        except OSError as error:
            _log.warning(
                "the mosaic was not drawn: %s; draw it with: crackwatch report %s", error.strerror or error, folder
            )
    problems = document["sources"][surveyor.record.id]["problems"]
    return SurveyResult(
        folder, cracks, len(document["segments"]), gauges.frames, frames.dropped, document["unjoined_photos"], problems
    )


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


def _spread(news: News, publisher: Publisher | None, autopilot: "Autopilot | None") -> None:
    if publisher:
        if not publisher.alive:
            raise CrackwatchError("the MQTT thread has died; the survey is safe, and the same command continues it")
        publisher.tell(news)
    if autopilot:
        for alert in news.alerts:
            autopilot.tell(alert)


def _close(publisher: Publisher, folder: Path) -> None:
    if waiting := publisher.close():
        _log.warning(
            "%d messages are safe on disk but not yet delivered; send them with: crackwatch publish %s --mqtt URL",
            waiting,
            folder,
        )
