"""The work on each keyframe: register, detect, segment, trace, measure, store, announce."""

import errno

from crackwatch.arrays import Grey
from crackwatch.capture.frame import Bookmark, Source
from crackwatch.capture.lens import Lens
from crackwatch.findings.census import Census, CrackChanges
from crackwatch.findings.defects import DefectCensus
from crackwatch.findings.tracing import trace
from crackwatch.flight.preparation import PreparedView
from crackwatch.flight.watch import Alert, MapWatch
from crackwatch.infer.inspector import Earlier, Inspector
from crackwatch.stitch.coverage import hand_over, worth_inspecting
from crackwatch.stitch.keyframe import Keyframe, Subject
from crackwatch.stitch.reference import level, scale_reading
from crackwatch.stitch.selection import View
from crackwatch.stitch.stitcher import Stitcher
from crackwatch.survey.disk import DiskGuard
from crackwatch.survey.events import Announcer, News
from crackwatch.survey.store import Store

_STUB_KEYFRAMES = 3


class Surveyor:
    """Adds one source to a survey."""

    def __init__(self, store: Store, disk: DiskGuard, source: Source, inspector: Inspector, lens: Lens) -> None:
        self._store, self._disk, self._source, self._inspector, self._lens = store, disk, source, inspector, lens
        self._settings = settings = inspector.settings
        self.subject = Subject(settings.bridge, settings.element, settings.face)
        setup = {
            "subject": vars(self.subject),
            "detector": inspector.detector.identity(),
            "segmenter": inspector.segmenter.identity(),
            **settings.model_dump(mode="json", include={"cracks", "grading"}),
        }
        self.record = store.enrol(source, setup)
        self.map = store.surface_map()
        last = next(reversed(self.map.keyframes.values()), None)
        if last and store.sources()[last.source].setup["subject"] == setup["subject"]:
            self.subject = last.subject  # a `next_element` command outlasts a restart
        self._stitcher = Stitcher(self.map, store.features)
        next_crack, next_defect = store.next_ids()
        self.census = Census(self.map, store.samples, settings, store.cracks(), next_crack)
        self._defects = DefectCensus(self.map, store.defects(), next_defect)
        self._announcer = Announcer(store, self.map, settings.alerts)
        self._disk_was_low = False
        self._watch = MapWatch(self.map)
        self._previous = next(
            (keyframe for keyframe in reversed(self.map.keyframes.values()) if keyframe.source == self.record.id), None
        )
        with store.transaction():
            self._record(self.census.update(self.map.keyframes))

    def take(self, item: PreparedView | Alert | Subject | None) -> None:
        if isinstance(item, PreparedView):
            self._add(item)
        elif isinstance(item, Alert):
            self._alert(item)
        elif item:
            self.subject = item

    def _add(self, prepared: PreparedView) -> None:
        view, grey, features = prepared.view, prepared.grey, prepared.features
        frame, previous = view.frame, self._previous
        if self.record.bookmark and frame.index <= self.record.bookmark.index:
            return  # read again only so that tracking can go on from it
        keyframe = self._keyframe(view, grey)
        self._stitcher.place(keyframe, features, previous, view.keyframe_from_frame)
        last_look = view.last_look or self._source.stills
        wanted, as_good = worth_inspecting(self.map, keyframe, last_look=last_look)
        earlier = Earlier(self.census.seen_from(keyframe), as_good) if wanted.any() else None
        inspection = self._inspector.inspect(prepared.image, wanted, earlier, last_look=last_look)
        keyframe.inspected = inspection.cells
        outdone = hand_over(self.map, keyframe, inspection.taken_over)
        samples = trace(grey, inspection, self._inspector.threshold)
        self._defects.add(keyframe, inspection.defects, self._inspector.detector.names)
        alerts = list(self._watch.step(keyframe, previous if previous and previous.subject == self.subject else None))
        lean = not self._saved_picture(keyframe.id, prepared.jpeg)
        if lean and not self._disk_was_low:
            alerts.append(Alert("disk", "The disk is nearly full. Cracks are still recorded, but photos are not."))
        self._disk_was_low = lean
        self._announcer.news.added.append(keyframe.id)
        dropped = self._drop_stub(previous) if previous and previous.segment != keyframe.segment else []
        with self._store.transaction():
            self._store.add_keyframe(keyframe, samples, features, lean=lean)
            self._store.save_inspected(outdone)
            self._store.bookmark(self.record.id, Bookmark(frame.index, frame.timestamp))
            self._store.note_source(self.record.id, self._source.problems, finished=False)
            for alert in alerts:
                self._announcer.alert(alert.kind, alert.text, **alert.details)
            self._follow_map()
        self._delete_pictures(dropped)
        self._previous = keyframe

    def _alert(self, alert: Alert) -> None:
        self._disk.is_low()
        with self._store.transaction():
            self._announcer.alert(alert.kind, alert.text, **alert.details)
            self._announcer.summary()

    def take_news(self) -> News:
        news, self._announcer.news = self._announcer.news, News()
        return news

    def finish(self, *, source_ended: bool, hurried: bool) -> None:
        self._disk.release()
        dropped = (
            self._drop_stub(self._previous) if source_ended and self._previous and len(self.map.segments) > 1 else []
        )
        self._stitcher.finish(hurried=hurried)
        with self._store.transaction():
            self._store.note_source(self.record.id, self._source.problems, finished=source_ended)
            self._follow_map()
            self._record(self.census.finish())
        self._delete_pictures(dropped)

    def _saved_picture(self, keyframe_id: int, picture: bytes) -> bool:
        try:
            if not self._disk.is_low():
                self._store.save_picture(keyframe_id, picture)
                return True
        except OSError as error:
            if error.errno not in {errno.ENOSPC, errno.EDQUOT}:
                raise
            self._disk.release()
        self._delete_pictures([keyframe_id])  # part of one, or one that an interrupted run left under this id
        return False

    def _keyframe(self, view: View, grey: Grey) -> Keyframe:
        frame, settings = view.frame, self._settings
        focal_px = self._lens.focal_px(frame)
        level_rad, level_from = level(frame, settings)
        return Keyframe(
            id=self.map.next_id,
            source=self.record.id,
            frame=frame.index,
            size=frame.size,
            sharpness=view.clarity.sharpness,
            name=frame.name,
            subject=self.subject,
            telemetry=frame.telemetry,
            focal_px=focal_px,
            scale=scale_reading(frame, grey, focal_px, settings, first=self._previous is None),
            level_rad=level_rad,
            level_from=level_from,
            strip=view.strip,
        )

    def _drop_stub(self, left: Keyframe) -> list[int]:
        """Sky, a blank wall or a glimpse in transit was inspected, held no crack, and is not worth a segment."""
        members = self.map.segments[left.segment]
        precious = any(
            each.name or each.source != self.record.id or (each.scale and each.scale.source == "setting")
            for each in members
        )
        if (
            precious
            or len(members) > _STUB_KEYFRAMES
            or any(each.crack.segment == left.segment for each in self.census.counted.values())
            or any(each.defect.segment == left.segment for each in self._defects.sighted.values())
        ):
            return []
        self.map.remove(left.segment)
        return [each.id for each in members]

    def _delete_pictures(self, keyframe_ids: list[int]) -> None:
        for keyframe_id in keyframe_ids:
            self._store.picture_path(keyframe_id).unlink(missing_ok=True)

    def _follow_map(self) -> None:
        changes = self.map.take_changes()
        self._store.save_map(self.map, changes)
        self._announcer.news.moved += sorted(changes.placed | changes.removed)
        defects = self._defects.update(changes.placed)
        self._store.save_defects(defects, self._defects.next_id)
        self._announcer.defects(defects)
        self._record(self.census.update(sorted(changes.placed)))

    def _record(self, changes: CrackChanges) -> None:
        self._store.save_cracks(changes, self.census.next_id)
        self._announcer.cracks(changes)
        self._announcer.summary()
