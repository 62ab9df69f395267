"""The work on each keyframe: map it, inspect what is new in it, commit."""

import numpy as np

from crackwatch.arrays import Array
from crackwatch.capture.frame import Source
from crackwatch.capture.lens import Lens
from crackwatch.findings.tracing import trace
from crackwatch.flight.preparation import PreparedView
from crackwatch.flight.recorder import Recorder
from crackwatch.flight.watch import Alert, MapWatch
from crackwatch.infer.inspector import Inspector, Request
from crackwatch.model.keyframe import Keyframe, Subject
from crackwatch.stitch.coverage import hand_over, worth_inspecting
from crackwatch.stitch.reference import level, scale_reading
from crackwatch.stitch.sharpness import BLURRED_BELOW
from crackwatch.stitch.stitcher import Stitcher
from crackwatch.survey.disk import DiskGuard
from crackwatch.survey.store import Store

_GLIMPSE_PATCHES, _OUT_OF_VIEW_KEYFRAMES = 3, 4


class Surveyor:
    """Adds one source to a survey."""

    def __init__(self, store: Store, disk: DiskGuard, source: Source, inspector: Inspector, lens: Lens) -> None:
        self._inspector, self._lens = inspector, lens
        self._settings = settings = inspector.settings
        self.subject = Subject(settings.bridge, settings.element, settings.face)
        setup = {
            "subject": vars(self.subject),
            "detector": inspector.detector.identity(),
            "segmenter": inspector.segmenter.identity(),
            **settings.model_dump(mode="json", include={"cracks", "grading"}),
        }
        self.recorder = Recorder(store, disk, source, settings, setup)
        self.map, self.record = self.recorder.map, self.recorder.source
        keyframes = list(self.map.keyframes.values())
        if keyframes and store.sources()[keyframes[-1].source].setup["subject"] == setup["subject"]:
            self.subject = keyframes[-1].subject  # a `next_element` command outlasts a restart
        self._previous = next((each for each in reversed(keyframes) if each.source == self.record.id), None)
        self._last_seen = {patch.face.id: patch.keyframe.id for patch in self.map.patches.values()}  # by face
        self._stitcher, self._watch = Stitcher(self.map, store.features, live=source.live), MapWatch(self.map)

    def take(self, item: PreparedView | Alert | Subject | None) -> None:
        if isinstance(item, Alert):
            self.recorder.alert(item)
        elif isinstance(item, Subject):
            self.subject = item
        # The bookmarked frame is read again only so that tracking can go on from it.
        elif item and (not self.record.bookmark or item.view.frame.index > self.record.bookmark.index):
            self._add(item)

    def _add(self, prepared: PreparedView) -> None:
        keyframe, previous = self._keyframe(prepared), self._previous
        self._stitcher.place(keyframe, prepared.view, prepared.partition, prepared.features, previous)
        samples = self._inspect(keyframe, prepared)
        alerts = list(self._watch.step(keyframe, previous, tracked=prepared.view.keyframe_from_frame is not None))
        self._last_seen |= {patch.face.id: keyframe.id for patch in self.map.patches_of(keyframe.id)}
        self._forget_glimpses(keyframe.id - _OUT_OF_VIEW_KEYFRAMES)
        self.recorder.commit(keyframe, prepared, samples, alerts)
        self._previous = keyframe

    def finish(self, *, source_ended: bool, hurried: bool) -> None:
        self._stitcher.finish(hurried=hurried)
        if source_ended:
            self._forget_glimpses(self.map.next_keyframe)
        self.recorder.finish(source_ended=source_ended)

    def _keyframe(self, prepared: PreparedView) -> Keyframe:
        frame, settings = prepared.view.frame, self._settings
        focal_px = self._lens.focal_px(frame)
        level_rad, level_from = level(frame, settings)
        return Keyframe(
            id=self.map.next_keyframe,
            source=self.record.id,
            frame=frame.index,
            size=frame.size,
            sharpness=prepared.view.clarity.sharpness,
            photo=frame.name,
            subject=self.subject,
            telemetry=frame.telemetry,
            focal_px=focal_px,
            scale=scale_reading(frame, prepared.grey, focal_px, settings, first=self._previous is None),
            level_rad=level_rad,
            level_from=level_from,
        )

    def _inspect(self, keyframe: Keyframe, prepared: PreparedView) -> Array:
        """The networks look once for all of a keyframe's patches. Gives the crack samples."""
        view, patches = prepared.view, self.map.patches_of(keyframe.id)
        worth = [worth_inspecting(self.map, patch, last_look=view.last_look or not view.track) for patch in patches]
        request = Request(
            wanted=np.any([each.wanted for each in worth], axis=0) & (not view.approaching),
            usable=np.any([patch.usable for patch in patches], axis=0),
            as_good=np.any([each.as_good for each in worth], axis=0),
            known_cracks=np.vstack([self.recorder.cracks.seen_from(patch) for patch in patches]),
        )
        inspection = self._inspector.inspect(prepared.image, request)
        for patch in patches:
            self.map.mark_inspected(patch, inspection.cells & patch.usable)
            hand_over(self.map, patch, inspection.taken_over & patch.usable)
        self.recorder.defects.add(self.map.patches_of(keyframe.id), inspection.defects, self._inspector.detector.names)
        return trace(prepared.grey, inspection, self._inspector.threshold)

    def _forget_glimpses(self, since: int) -> None:
        """A face that no keyframe `since` that one shows is no segment if it was never measured, or only glimpsed and sound."""
        for face in [face for face, last in self._last_seen.items() if last < since]:
            del self._last_seen[face]
            members = self.map.members(face)
            keyframes = [patch.keyframe for patch in members]
            if (
                not members
                or len(self.map.faces) == 1
                or any(each.photo or each.source != self.record.id for each in keyframes)
            ):
                continue
            measured = any((patch.inspected & patch.usable).any() for patch in members)
            glimpsed = len(members) <= _GLIMPSE_PATCHES and all(patch.role != "pass" for patch in members)
            glimpsed |= all(each.sharpness < BLURRED_BELOW for each in keyframes)
            holds_scale = any(each.scale and each.scale.source == "setting" for each in keyframes)
            if not measured or (glimpsed and not holds_scale and face not in self.recorder.faces_with_findings()):
                self.map.remove(face)
