"""The main job: a source in, a survey and its messages out."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from crackwatch.capture.lens import Lens
from crackwatch.capture.sources import open_source
from crackwatch.config import Settings
from crackwatch.cracks.crack import Crack
from crackwatch.errors import CrackwatchError
from crackwatch.feed import Feed
from crackwatch.infer.inspector import Inspector
from crackwatch.link.health import Health
from crackwatch.link.publisher import Publisher
from crackwatch.stitch.selection import View
from crackwatch.survey.document import survey_document, write_json
from crackwatch.survey.pictures import write_pictures
from crackwatch.survey.store import Store
from crackwatch.surveyor import Surveyor

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    done: int  # frames or photos
    total: int | None  # unknown for a camera
    cracks: int


@dataclass(frozen=True)
class SurveyResult:
    folder: Path
    cracks: list[Crack]
    segments: int
    frames: int  # read in this run
    dropped_frames: int
    unjoined_photos: list[str]
    problems: list[str]  # what could not be read


def run(
    source: str | Path,
    out: str | Path,
    settings: Settings | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> SurveyResult:
    """Surveys `source` into the folder `out`, or continues the survey there, until it ends or `stop` is set."""
    settings, folder, stop = settings or Settings(), Path(out), stop or threading.Event()
    frames = open_source(str(source), settings)
    if frames.stills and Path(source).resolve() in {folder.resolve(), folder.resolve() / "keyframes"}:
        raise CrackwatchError(f"{folder} holds the photos themselves; choose another --out")
    lens, inspector = Lens(settings), Inspector(settings)
    health = Health(frames, folder, inspector.segmenter.engine.backend)
    with Store.open(folder, create=True) as store, ExitStack() as stack:
        surveyor = Surveyor(store, frames, inspector, lens)
        publisher = Publisher(folder, settings.mqtt, settings.device, health) if settings.mqtt else None
        if publisher:
            stack.callback(_close, publisher, folder)
        feed = Feed(frames, surveyor.record.bookmark, health, stop)
        for item in () if surveyor.record.finished else stack.enter_context(closing(iter(feed))):
            if publisher:
                publisher.set_state(feed.state)
            if isinstance(item, View):
                surveyor.add(item)
                health.latency_s = time.monotonic() - item.frame.read_at
            elif item:
                surveyor.alert(item)
            if publisher:
                publisher.wake()
            if progress:
                progress(Progress(feed.frame_index + 1, frames.frame_count, len(surveyor.census.counted)))
        surveyor.finish(source_ended=surveyor.record.finished or not stop.is_set() or frames.fingerprint is None)
        document, cracks = survey_document(store, surveyor.map), [each.crack for each in store.cracks()]
        write_json(folder / "survey.json", document)
        write_pictures(store, surveyor.map, cracks)
    problems = document["sources"][surveyor.record.id]["problems"]
    return SurveyResult(
        folder, cracks, len(document["segments"]), health.frames, frames.dropped, document["unjoined_photos"], problems
    )


def _close(publisher: Publisher, folder: Path) -> None:
    if waiting := publisher.close():
        _log.warning(
            "%d messages are safe on disk but not yet delivered; send them with: crackwatch publish %s --mqtt URL",
            waiting,
            folder,
        )
