"""Commits a source's keyframes, also when the disk runs low."""

import errno
import logging

from crackwatch.arrays import Array
from crackwatch.capture.frame import Bookmark, Source
from crackwatch.flight.preparation import PreparedView
from crackwatch.flight.watch import Alert
from crackwatch.model.keyframe import Keyframe
from crackwatch.survey.disk import DiskGuard
from crackwatch.survey.ledger import Ledger
from crackwatch.survey.store import Store, StoredSource

_log = logging.getLogger(__name__)
_NO_COMPARISON = "The disk was full, so a later survey cannot be compared with part of this one"
_DISK_ALERT = Alert("disk", "The disk is nearly full. Cracks are still recorded, but photos are not.")


class Recorder:
    """For one source."""

    def __init__(self, store: Store, disk: DiskGuard, ledger: Ledger, reader: Source, source: StoredSource) -> None:
        self._store, self._disk, self._ledger, self._reader, self._source = store, disk, ledger, reader, source
        self._disk_was_low = False
        self._note_source(finished=source.finished)

    def commit(self, keyframe: Keyframe, prepared: PreparedView, samples: Array, alerts: list[Alert]) -> None:
        """The keyframe, and all that follows from it, in one transaction."""
        frame, low_disk = prepared.view.frame, not self._saved_picture(keyframe.id, prepared.jpeg)
        without_features = low_disk and not self._disk.has_room_for_features()
        if low_disk and not self._disk_was_low:
            _log.warning(_DISK_ALERT.text)
            alerts = [*alerts, _DISK_ALERT]
        if without_features and _NO_COMPARISON not in self._reader.problems:
            self._reader.problems.append(_NO_COMPARISON)
        self._disk_was_low = low_disk
        self._ledger.announcer.news.added.append(keyframe.id)
        with self._ledger.transaction():
            self._store.add_keyframe(keyframe, samples, prepared.features, without_features=without_features)
            self._store.bookmark(self._source.id, Bookmark(frame.index, frame.timestamp))
            self._store.note_source(self._source.id, self._reader.problems, finished=False)
            for alert in alerts:
                self._ledger.announcer.alert(alert.kind, alert.text, **alert.details)

    def alert(self, alert: Alert) -> None:
        self._disk.is_low()
        with self._ledger.transaction():
            self._ledger.announcer.alert(alert.kind, alert.text, **alert.details)

    def finish(self, *, source_ended: bool) -> None:
        self._note_source(finished=source_ended, final=True)

    def _note_source(self, *, finished: bool, final: bool = False) -> None:
        with self._ledger.transaction(final=final):
            self._store.note_source(self._source.id, self._reader.problems, finished=finished)

    def _saved_picture(self, keyframe_id: int, picture: bytes) -> bool:
        try:
            if not self._disk.is_low():
                self._store.save_picture(keyframe_id, picture)
                return True
        except OSError as error:
            if error.errno not in {errno.ENOSPC, errno.EDQUOT}:
                raise
            self._disk.release()
        # Part of one, or one that an interrupted run left under this id.
        self._store.picture_path(keyframe_id).unlink(missing_ok=True)
        return False
