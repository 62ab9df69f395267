"""Keeps the findings in step with the map, and commits both with their events."""

import errno
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from crackwatch.arrays import Array
from crackwatch.capture.frame import Bookmark, Source
from crackwatch.config import Settings
from crackwatch.findings.census import Census
from crackwatch.findings.defects import DefectCensus
from crackwatch.flight.preparation import PreparedView
from crackwatch.flight.watch import Alert
from crackwatch.model.keyframe import Keyframe
from crackwatch.survey.disk import DiskGuard
from crackwatch.survey.events import Announcer, News
from crackwatch.survey.store import Store

_DISK_ALERT = Alert("disk", "The disk is nearly full. Cracks are still recorded, but photos are not.")


class Recorder:
    def __init__(
        self, store: Store, disk: DiskGuard, source: Source, settings: Settings, setup: dict[str, Any]
    ) -> None:
        self._store, self._disk, self._reader = store, disk, source
        self.source, self.map = store.enrol(source, setup), store.surface_map()
        next_crack, next_defect = store.next_ids()
        self.cracks = Census(self.map, store.samples, settings, store.cracks(), next_crack)
        self.defects = DefectCensus(self.map, store.defects(), next_defect)
        self._announcer = Announcer(store, self.map, settings.alerts)
        self._disk_was_low = False
        with store.transaction():
            self._count(self.map.patches, final=False)

    def commit(self, keyframe: Keyframe, prepared: PreparedView, samples: Array, alerts: list[Alert]) -> None:
        """The keyframe, and all that follows from it, in one transaction."""
        frame, low_disk = prepared.view.frame, not self._saved_picture(keyframe.id, prepared.jpeg)
        alerts, self._disk_was_low = alerts + [_DISK_ALERT] * (low_disk and not self._disk_was_low), low_disk
        self._announcer.news.added.append(keyframe.id)
        with self._following_map(final=False):
            self._store.add_keyframe(keyframe, samples, prepared.features, low_disk=low_disk)
            self._store.bookmark(self.source.id, Bookmark(frame.index, frame.timestamp))
            self._store.note_source(self.source.id, self._reader.problems, finished=False)
            for alert in alerts:
                self._announcer.alert(alert.kind, alert.text, **alert.details)

    def alert(self, alert: Alert) -> None:
        self._disk.is_low()
        with self._store.transaction():
            self._announcer.alert(alert.kind, alert.text, **alert.details)
            self._announcer.summary()

    def finish(self, *, source_ended: bool) -> None:
        self._disk.release()
        with self._following_map(final=True):
            self._store.note_source(self.source.id, self._reader.problems, finished=source_ended)

    def take_news(self) -> News:
        news, self._announcer.news = self._announcer.news, News()
        return news

    def faces_with_findings(self) -> set[int]:
        cracked = {face for each in self.cracks.counted.values() for face in each.finding.segments}
        return cracked | {each.finding.segment for each in self.defects.counted.values()}

    @contextmanager
    def _following_map(self, *, final: bool) -> Iterator[None]:
        """A transaction that ends by storing the map's changes, and what they do to the findings."""
        changes = self.map.take_changes()
        with self._store.transaction():
            yield
            self._store.save_map(self.map, changes)
            self._count(sorted(changes.moved | {patch.id for patch in changes.removed}), final=final)
        touched = [*filter(None, map(self.map.patches.get, changes.moved)), *changes.removed]
        self._announcer.news.moved += sorted({patch.keyframe.id for patch in touched})
        for keyframe_id in {patch.keyframe.id for patch in changes.removed} - self.map.keyframes.keys():
            self._store.picture_path(keyframe_id).unlink(missing_ok=True)

    def _count(self, moved: Collection[int], *, final: bool) -> None:
        defects, cracks = self.defects.update(moved), self.cracks.update(moved, final=final)
        self._store.save_findings("defect", defects, self.defects.next_id)
        self._store.save_findings("crack", cracks, self.cracks.next_id)
        self._announcer.defects(defects)
        self._announcer.cracks(cracks)
        self._announcer.summary()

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
