"""One survey of one device, as its messages have told it."""

import base64
import io
import itertools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import PIL.Image

from crackwatch.arrays import Homography, Image
from crackwatch.ground.station.shown import ShownCrack, ShownSurvey, shown_alert, shown_finding, shown_segment
from crackwatch.link.picture_queue import key_of
from crackwatch.model.cells import from_outlines
from crackwatch.model.findings import Crack, Defect
from crackwatch.model.geometry import bounds, project
from crackwatch.model.judgement import CONDITIONS, Judgement
from crackwatch.model.keyframe import Keyframe, Subject
from crackwatch.model.outlines import of_box
from crackwatch.model.patch import Face, Patch
from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.survey import payloads
from crackwatch.survey.pictures import jpeg

_MOSAIC_PIXELS = 3e6
_MAX_PICTURE_PX = 1024
_SHOWN_ALERTS, _NAMED_ELEMENTS = 200, 4
_MAX_FRAME_PIXELS, _MAX_ZOOM = 2e8, 50
_MAX_SPAN_FRAMES = 20_000  # the map's area, in frames; no flight covers more
_revisions = itertools.count(1)


class CrackChange(payloads.Change):
    crack: ShownCrack


def _picture(text: str) -> bytes:
    content = base64.b64decode(text, validate=True)
    with PIL.Image.open(io.BytesIO(content), formats=["JPEG"]) as picture:
        if max(picture.size) > _MAX_PICTURE_PX:
            raise ValueError("the picture is too large")
    return content


def _possible(pose: Homography, patch: Patch) -> bool:
    """Whether a camera could stand there."""
    posed = replace(patch, surface_from_frame=pose)
    return bool(np.linalg.det(pose) > 0 and 1 / _MAX_ZOOM < posed.pixel < _MAX_ZOOM and np.abs(posed.box).max() < 1e7)


def _as_described(whole: Patch, part: payloads.PatchPlacement) -> Patch:
    usable, unreadable, burnt_out, foreign = (
        from_outlines([np.array(ring) for ring in rings], whole.keyframe.size)
        for rings in (part.outlines, part.unreadable, part.burnt_out, part.foreign)
    )
    conditions = np.zeros(usable.shape, np.uint8)
    conditions[unreadable] = CONDITIONS.index("blurred")  # the cause makes no difference to the map
    conditions[burnt_out] = CONDITIONS.index("glare")
    keyframe = replace(whole.keyframe, by_cell=Judgement(~foreign | usable, conditions))
    return replace(whole, keyframe=keyframe, shown=usable | unreadable, inspected=usable)


def _patches(placement: payloads.Placement) -> list[Patch]:
    if placement.size[0] * placement.size[1] > _MAX_FRAME_PIXELS:
        raise ValueError("no camera has so many pixels")
    keyframe, subject, patches = (
        Keyframe(placement.id, 0, 0, placement.size),
        Subject(None, placement.element, placement.face),
        [],
    )
    for part in [placement] if placement.patches is None else placement.patches:
        patch = Patch.whole(keyframe, Face(part.segment, subject), np.array(part.surface_from_frame))
        if isinstance(part, payloads.PatchPlacement):
            patch = _as_described(patch, part)
        if patch.shown.any():
            if not _possible(patch.surface_from_frame, patch):
                raise ValueError("no camera could stand there")
            patches.append(patch)
    return patches


def _span_frames(patches: list[Patch]) -> float:
    """The area that a footprint of them takes."""
    side = min(min(patch.keyframe.size) * patch.units_per_px for patch in patches)
    extent = np.ptp(bounds(np.vstack([patch.outline for patch in patches])).reshape(2, 2), axis=0)
    return float((extent / side).clip(1).prod())


class LiveSurvey(ShownSurvey):
    def __init__(self, device: str, survey: str) -> None:
        self.device, self.survey = device, survey
        self._lock = threading.RLock()
        self._summary: payloads.Summary | None = None
        self._applied: Counter[str] = Counter()  # the last `seq` of each topic, up to which nothing is missing
        self._early: defaultdict[str, dict[int, payloads.Numbered]] = defaultdict(dict)
        self._findings: dict[str, tuple[payloads.Change, Crack | Defect]] = {}  # by key, each with its last event
        self._heirs: dict[str, str] = {}
        self._began: str | None = None
        self._elements: dict[str, None] = {}
        self._alerts: list[payloads.AlertEvent] = []
        self._patches: dict[int, list[Patch]] = {}  # by keyframe
        self._thumbnails: dict[tuple[str, bool], tuple[int, bytes]] = {}
        self._previews: dict[int, bytes] = {}
        self._sharp: set[int] = set()  # those of them that are not coarse
        self._changed: dict[str, int] = {}  # each finding's revision, gone ones included
        self._revision = self._map_revision = next(_revisions)
        self._segments: tuple[int, list[dict[str, Any]]] = 0, []
        self._mosaics: dict[int, tuple[int, bytes]] = {}
        self._drawing = threading.Lock()
        self.advanced_at = time.monotonic()

    def take(self, topic: str, message: payloads.OfSurvey) -> None:
        with self._lock:
            self._revision, self._began = next(_revisions), min(self._began or message.time, message.time)
            if isinstance(message, payloads.Numbered):
                self._elements |= {message.element: None} if message.element else {}
                self._take_numbered(topic, message)
            elif isinstance(message, payloads.Summary):
                if not self._summary or message.seq >= self._summary.seq:
                    self._summary = message
            elif isinstance(message, payloads.Thumbnail) and (named := key_of(message)):
                self._thumbnails[key := "{}-{}".format(*named), message.large] = self._revision, _picture(message.jpeg)
                self._changed[key] = self._revision
            elif isinstance(message, payloads.Preview) and not (message.coarse and message.keyframe in self._sharp):
                self._sharp |= set() if message.coarse else {message.keyframe}
                self._previews[message.keyframe], self._map_revision = _picture(message.jpeg), self._revision
            elif isinstance(message, payloads.MapUpdate):
                self._take_map(message)

    def _take_numbered(self, topic: str, message: payloads.Numbered) -> None:
        early = self._early[topic]
        if message.seq > self._applied[topic]:
            early[message.seq] = message
            self._apply(message)  # at once, since a gap may never be filled
        if self._applied[topic] + 1 in early:
            while self._applied[topic] + 1 in early:
                self._applied[topic] += 1
                self._apply(early.pop(self._applied[topic]))
            self.advanced_at = time.monotonic()

    def _apply(self, event: payloads.Numbered) -> None:
        """Events are applied again, in order, once those before them have come."""
        if isinstance(event, CrackChange):
            self._apply_change("crack", event, event.crack.as_crack())
        elif isinstance(event, payloads.DefectEvent):
            outline = event.defect.outline or of_box(event.defect.box).tolist()
            self._apply_change("defect", event, replace(event.defect, outline=np.reshape(outline, (-1, 2)).tolist()))
        elif isinstance(event, payloads.AlertEvent) and all(event.seq != known.seq for known in self._alerts):
            self._alerts = sorted([*self._alerts, event], key=lambda alert: alert.seq)[-_SHOWN_ALERTS:]

    def _apply_change(self, kind: str, event: payloads.Change, finding: Crack | Defect) -> None:
        key, merged = f"{kind}-{finding.id}", [f"{kind}-{other}" for other in event.merged_ids]
        self._findings[key] = event, finding
        for gone in [key] if event.event == "retracted" else merged:
            self._findings.pop(gone, None)
        self._heirs |= dict.fromkeys(merged, key)
        self._changed |= dict.fromkeys([key, *merged], self._revision)

    def _take_map(self, update: payloads.MapUpdate) -> None:
        self._patches |= {each.id: _patches(each) for each in update.keyframes}
        for keyframe_id in update.removed:
            self._patches.pop(keyframe_id, None)
        moved = {each.id for each in update.keyframes}
        self._changed |= {key: self._revision for key, (_, each) in self._findings.items() if each.keyframe in moved}
        self._elements |= {each.element: None for each in update.keyframes if each.element}
        self._map_revision = self._revision

    def missing(self) -> Iterator[payloads.ReplayRequest]:
        with self._lock:
            summary = self._summary
            announced: dict[payloads.NumberedTopic, int] = {
                "cracks": summary.seq if summary else 0,
                "defects": summary.defects_seq if summary else 0,
                "alerts": summary.alerts_seq if summary else 0,
            }
            gaps = {
                topic: (self._applied[topic] + 1, max([last, *self._early[topic]])) for topic, last in announced.items()
            }
        for topic, (first, last) in gaps.items():
            if first <= last:
                yield payloads.ReplayRequest(survey=self.survey, topic=topic, from_seq=first, to_seq=last)

    def heading(self) -> dict[str, Any]:
        with self._lock:
            behind = self._summary if self._summary and self._summary.seq > self._applied["cracks"] else None
            counts = (
                behind.by_orientation
                if behind
                else Counter(each.orientation for _, each in self._findings.values() if isinstance(each, Crack))
            )
            return {
                "name": self.device,
                "survey": self.survey,
                "counts": dict(counts),
                "incomplete": any(self.missing()),
                "may_count_twice": bool(self._summary and self._summary.may_count_twice),
                "began": self._began,
                "elements": list(self._elements)[:_NAMED_ELEMENTS],
                "last_alert": shown_alert(vars(self._alerts[-1]), self._heirs) if self._alerts else None,
            }

    def _followed(self, event: payloads.Change, keyframe_id: int | None, segment: int) -> Homography:
        """How far the map has been adjusted since the event."""
        patches = () if keyframe_id is None else self._patches.get(keyframe_id, ())
        patch = next((each for each in patches if each.face.id == segment), None)
        then = np.array(event.surface_from_keyframe or np.zeros((3, 3)))
        if not patch or not _possible(then, patch):
            return np.eye(3)
        return np.asarray(patch.surface_from_frame @ np.linalg.inv(then))

    def _shown(self, key: str) -> dict[str, Any]:
        event, finding = self._findings[key]
        on_map = [
            patch.face.subject for patch in self._patches.get(finding.keyframe, ())
        ]  # older agents name only those
        subject = on_map[0] if on_map and not event.element else Subject(None, event.element, event.face)
        shown, now_from_then = shown_finding(finding, subject), self._followed(event, finding.keyframe, finding.segment)
        lines = [
            project(now_from_then, np.array(line)).round(1).tolist() for line in shown["lines"].get(finding.segment, ())
        ]
        versions = (self._thumbnails.get((key, large), [0])[0] for large in (False, True))
        return shown | {"lines": shown["lines"] | {finding.segment: lines}, "thumbnail": max(versions)}

    def wants_close_up(self, key: str) -> payloads.ReplayRequest | None:
        """Unless the one that it has is newer than the finding's small picture."""
        small, large = (self._thumbnails.get((key, each), [0])[0] for each in (False, True))
        if key not in self._findings or large > small:
            return None
        fields: dict[str, Any] = {f"{key.partition('-')[0]}_id": self._findings[key][1].id}
        return payloads.ReplayRequest(survey=self.survey, topic="close_up", **fields)

    def _by_segment(self) -> dict[int, list[Patch]]:
        segments = defaultdict(list)
        for _, patches in sorted(self._patches.items()):
            for patch in patches:
                segments[patch.face.id].append(patch)
        return {segment: members for segment, members in segments.items() if _span_frames(members) < _MAX_SPAN_FRAMES}

    def changes(self, since: int) -> dict[str, Any]:
        with self._lock:
            if since >= self._revision:
                return {"revision": self._revision}
            changed = [key for key, revision in self._changed.items() if revision > since]
            result = {
                "revision": self._revision,
                "findings": [self._shown(key) for key in changed if key in self._findings],
                "gone": [key for key in changed if key not in self._findings],
                "alerts": [shown_alert(vars(alert), self._heirs) for alert in self._alerts],
            }
            version, segments = self._map_revision, self._by_segment()
        if self._segments[0] != version:
            self._segments = (
                version,
                [
                    shown_segment(members, Canvas.round(members, _MOSAIC_PIXELS), version)
                    for members in segments.values()
                ],
            )
        return result | {"segments": self._segments[1]}

    def mosaic(self, segment: int) -> bytes | None:
        def read(keyframe: Keyframe, _zoom: float) -> Image | None:
            return cv2.imdecode(np.frombuffer(self._previews[keyframe.id], np.uint8), cv2.IMREAD_COLOR)

        with self._drawing:
            with self._lock:
                version, members = self._map_revision, self._by_segment().get(segment, [])
            if not (pictured := [patch for patch in members if patch.keyframe.id in self._previews]):
                return None
            if self._mosaics.get(segment, [None])[0] != version:
                self._mosaics[segment] = (
                    version,
                    jpeg(render(pictured, [], Canvas.round(members, _MOSAIC_PIXELS), read), 80),
                )
            return self._mosaics[segment][1]

    def thumbnail(self, key: str, *, large: bool = False) -> bytes | None:
        return (self._thumbnails.get((key, large)) or self._thumbnails.get((key, not large)) or (0, None))[1]
