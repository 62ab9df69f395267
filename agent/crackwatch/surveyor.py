"""The work on each keyframe: register, detect, segment, trace, measure, store, announce."""

import cv2

from crackwatch.arrays import Grey
from crackwatch.capture.frame import Bookmark, Source
from crackwatch.capture.lens import Lens
from crackwatch.cracks.census import Census, CrackChanges
from crackwatch.cracks.tracing import trace
from crackwatch.infer.inspector import Inspector
from crackwatch.link.messages import Announcer
from crackwatch.stitch.coverage import worth_inspecting
from crackwatch.stitch.features import find_features
from crackwatch.stitch.keyframe import Keyframe, Subject
from crackwatch.stitch.reference import level, scale_reading
from crackwatch.stitch.selection import View
from crackwatch.stitch.stitcher import Stitcher
from crackwatch.survey.pictures import jpeg
from crackwatch.survey.store import Store
from crackwatch.watch import Alert, MapWatch

_STUB_KEYFRAMES = 3


class Surveyor:
    """Adds one source to a survey."""

    def __init__(self, store: Store, source: Source, inspector: Inspector, lens: Lens) -> None:
        settings = inspector.settings
        self._store, self._source, self._inspector, self._lens, self._settings = (
            store,
            source,
            inspector,
            lens,
            settings,
        )
        self.record = store.enrol(source)
        self.map = store.surface_map()
        self._stitcher = Stitcher(self.map, store.features)
        self.census = Census(self.map, store.samples, settings, store.cracks(), store.next_crack_id())
        self._announcer = Announcer(store, settings.alerts)
        self._watch = MapWatch(self.map)
        self._previous = next(
            (keyframe for keyframe in reversed(self.map.keyframes.values()) if keyframe.source == self.record.id), None
        )
        with store.transaction():
            self._record(self.census.update(self.map.keyframes))

    def add(self, view: View) -> None:
        frame, previous = view.frame, self._previous
        if self.record.bookmark and frame.index <= self.record.bookmark.index:
            return  # read again only so that tracking can go on from it
        image, original = self._lens.picture(frame)
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        features = find_features(grey, thorough=self._source.stills)
        keyframe = self._keyframe(view, grey)
        self._stitcher.place(keyframe, features, previous, view.keyframe_from_frame)
        last_look = view.last_look or self._source.stills
        wanted = worth_inspecting(self.map, keyframe, last_look=last_look)
        inspection = self._inspector.inspect(image, wanted, last_look=last_look)
        keyframe.inspected = inspection.cells
        samples = trace(grey, inspection, self._inspector.threshold)
        self._store.save_picture(keyframe.id, original or jpeg(image))
        alerts = list(self._watch.step(keyframe, previous))
        dropped = self._drop_stub(previous) if previous and previous.segment != keyframe.segment else []
        with self._store.transaction():
            self._store.add_keyframe(keyframe, samples, features)
            self._store.bookmark(self.record.id, Bookmark(frame.index, frame.timestamp))
            self._store.note_source(self.record.id, self._source.problems, finished=False)
            self._follow_map()
            for alert in alerts:
                self._announcer.alert(alert.kind, alert.text, **alert.details)
        self._delete_pictures(dropped)
        self._previous = keyframe

    def alert(self, alert: Alert) -> None:
        with self._store.transaction():
            self._announcer.alert(alert.kind, alert.text, **alert.details)

    def finish(self, *, source_ended: bool) -> None:
        dropped = (
            self._drop_stub(self._previous) if source_ended and self._previous and len(self.map.segments) > 1 else []
        )
        self._stitcher.finish()
        with self._store.transaction():
            self._store.note_source(self.record.id, self._source.problems, finished=source_ended)
            self._follow_map()
            self._record(self.census.finish())
        self._delete_pictures(dropped)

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
            subject=Subject(settings.bridge, settings.element, settings.face),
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
        self._record(self.census.update(sorted(changes.placed)))

    def _record(self, changes: CrackChanges) -> None:
        self._store.save_cracks(changes, self.census.next_id)
        self._announcer.cracks(changes)
        self._announcer.summary(self.map)
