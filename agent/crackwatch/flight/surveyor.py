"""The work on each keyframe: map it, inspect what is new in it, commit."""

from collections import deque

import numpy as np

from crackwatch.arrays import Array
from crackwatch.capture.frame import Source
from crackwatch.capture.lens import Lens
from crackwatch.config import Settings
from crackwatch.findings.tracing import trace
from crackwatch.flight.glimpses import Glimpses
from crackwatch.flight.preparation import PreparedView
from crackwatch.flight.recorder import Recorder
from crackwatch.flight.watch import Alert, MapWatch
from crackwatch.infer.inspector import Inspector, Request
from crackwatch.infer.scene import Scene
from crackwatch.model.judgement import Condition
from crackwatch.model.keyframe import Keyframe, Subject
from crackwatch.stitch.coverage import hand_over, worth_inspecting
from crackwatch.stitch.edges import scales
from crackwatch.stitch.legibility import judged
from crackwatch.stitch.reference import level, scale_reading
from crackwatch.stitch.sharpness import condition_of
from crackwatch.stitch.stitcher import Stitcher
from crackwatch.survey.disk import DiskGuard
from crackwatch.survey.ledger import Ledger
from crackwatch.survey.setup import SCALE_KEYS, check_same_source
from crackwatch.survey.store import Store

_REMEMBERED = 8  # keyframes, for how sharp this concrete usually is
_NO_SCALE = Alert(
    "no_scale", "There is no scale. Cracks get no millimetres and no state, and rules in millimetres cannot alert."
)


class Surveyor:
    """Adds one source to a survey."""

    def __init__(
        self, store: Store, disk: DiskGuard, ledger: Ledger, source: Source, inspector: Inspector, settings: Settings
    ) -> None:
        self._ledger, self.map, self._inspector = ledger, ledger.map, inspector
        setup = {
            "subject": settings.model_dump(include={"bridge", "element", "face"}),
            "device": settings.device,
            "began": source.began,
            "scale": settings.model_dump(include=SCALE_KEYS),
            "detector": inspector.detector.identity(),
            "segmenter": inspector.segmenter.identity(),
            "areas": inspector.areas and inspector.areas.identity(),
            "materials": inspector.materials and inspector.materials.identity(),
            "outlined": inspector.outlined_kinds,
            "boxed": inspector.boxed_kinds,
            **settings.model_dump(mode="json", include={"cracks", "grading"}),
        }
        self.record = store.enrol(source, setup)
        check_same_source(store, self.record, setup)
        # What a second run leaves out is as it was in the first.
        self._settings = settings.model_copy(update=self.record.setup.get("scale", {}))
        self.lens, self.subject = Lens(self._settings), Subject(**self.record.setup["subject"])
        self.recorder = Recorder(store, disk, ledger, source, self.record)
        keyframes = list(self.map.keyframes.values())
        if keyframes and store.sources()[keyframes[-1].source].setup["subject"] == self.record.setup["subject"]:
            self.subject = keyframes[-1].subject  # a `next_element` command outlasts a restart
        ledger.announcer.subject = self.subject
        own = [each for each in keyframes if each.source == self.record.id]
        self._previous = own[-1] if own else None
        self._legible = deque((each.sharpness for each in own if each.condition == "legible"), _REMEMBERED)
        self._glimpses = Glimpses(ledger, self.record.id)
        self._stitcher, self._watch = Stitcher(self.map, store.features, live=source.live), MapWatch(self.map)

    def take(self, item: PreparedView | Alert | Subject | None) -> None:
        if isinstance(item, Alert):
            self.recorder.alert(item)
        elif isinstance(item, Subject):
            self.subject = self._ledger.announcer.subject = item
        # The bookmarked frame is read again only so that tracking can go on from it.
        elif item and (not self.record.bookmark or item.view.frame.index > self.record.bookmark.index):
            self._add(item)

    def _add(self, prepared: PreparedView) -> None:
        scene = self._inspector.scene(prepared.image)
        keyframe, previous = self._keyframe(prepared, scene), self._previous
        tracked = prepared.view.keyframe_from_frame is not None
        self._stitcher.place(keyframe, prepared.view, prepared.partition, prepared.features, previous)
        samples = self._inspect(keyframe, prepared, scene)
        alerts = list(self._watch.step(keyframe, previous, tracked=tracked))
        self._glimpses.step(keyframe, tracked=tracked)
        self.recorder.commit(keyframe, prepared, samples, alerts)
        self._previous = keyframe
        if keyframe.condition == "legible":
            self._legible.append(keyframe.sharpness)
            if not self._settings.marker_mm:  # a marker may still come into view
                patches = [] if keyframe.scale else self.map.patches_of(keyframe.id)
                self._warn_if_unscaled([patch.face.id for patch in patches if not self.map.is_left_out(patch.face.id)])

    def finish(self, *, source_ended: bool, hurried: bool) -> None:
        self._stitcher.finish(hurried=hurried)
        if source_ended:
            self._glimpses.finish()
        self.recorder.finish(source_ended=source_ended)
        self._warn_if_unscaled(self.map.concrete_faces())

    def _warn_if_unscaled(self, faces: list[int]) -> None:
        if not self._ledger.announcer.has_alerted(_NO_SCALE.kind) and not all(scales(self.map, faces).values()):
            self.recorder.alert(_NO_SCALE)

    def _condition(self, prepared: PreparedView) -> Condition:
        """Of the picture as a whole."""
        if prepared.view.frame.damaged:
            return "damaged"
        return "shaken" if prepared.view.shaken else condition_of(prepared.view.clarity, self._legible)

    def _keyframe(self, prepared: PreparedView, scene: Scene) -> Keyframe:
        frame, settings = prepared.view.frame, self._settings
        focal_px = self.lens.focal_px(frame)
        level_rad, level_from = level(frame, settings)
        condition = self._condition(prepared)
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
            scale=scale_reading(
                frame, prepared.grey, focal_px, settings, first=condition == "legible" and not self._legible
            ),
            level_rad=level_rad,
            level_from=level_from,
            condition=condition,
            by_cell=judged(prepared.conditions, condition, scene.steel, scene.surroundings),
        )

    def _inspect(self, keyframe: Keyframe, prepared: PreparedView, scene: Scene) -> Array:
        """The networks look once for all of a keyframe's patches. Gives the crack samples."""
        view, patches = prepared.view, self.map.patches_of(keyframe.id)
        worth = [worth_inspecting(self.map, patch, last_look=view.last_look or not view.track) for patch in patches]
        request = Request(
            wanted=np.any([each.wanted for each in worth], axis=0) & (not view.approaching),
            usable=np.any([patch.measurable for patch in patches], axis=0),
            as_good=np.any([each.as_good for each in worth], axis=0),
            known_cracks=np.vstack([self._ledger.cracks.seen_from(patch) for patch in patches]),
        )
        inspection = self._inspector.inspect(prepared.image, request)
        for patch in patches:
            self.map.mark_inspected(patch, inspection.cells & patch.measurable)
            hand_over(self.map, patch, inspection.taken_over & patch.measurable)
        if keyframe.condition == "legible":
            outlined = scene.defects if inspection.cells.any() else []
            self._ledger.defects.add(self.map.patches_of(keyframe.id), inspection.defects + outlined)
        return trace(prepared.grey, inspection, self._inspector.threshold)
