"""The keyframes of a survey, grouped in segments, and the links between them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from crackwatch.arrays import Array, Homography, Points
from crackwatch.model.geometry import bounds, lengths, local_scale, similarity, touching
from crackwatch.stitch.adjustment import adjusted, anchoring
from crackwatch.stitch.curvature import Strip
from crackwatch.stitch.keyframe import Keyframe, Link, ScaleSource
from crackwatch.stitch.registration import plausible

_SCALE_TRUST: tuple[ScaleSource, ...] = ("setting", "marker", "distance")


@dataclass
class MapChanges:
    placed: set[int] = field(default_factory=set)  # added or moved
    removed: set[int] = field(default_factory=set)
    links: list[Link] = field(default_factory=list)


class SurfaceMap:
    def __init__(self, keyframes: Iterable[Keyframe] = (), links: Iterable[Link] = ()) -> None:
        self.keyframes: dict[int, Keyframe] = {}
        self.segments: dict[int, list[Keyframe]] = {}
        self._links: defaultdict[int, list[Link]] = defaultdict(list)
        self._boxes = np.empty((0, 4))  # row = keyframe id
        self.next_segment = 0  # numbers are not given out twice
        self._changes = MapChanges()
        for keyframe in keyframes:
            self.add(keyframe)
        for link in links:
            self.link(link)
        self._changes = MapChanges()

    @property
    def next_id(self) -> int:
        return len(self._boxes)

    def take_changes(self) -> MapChanges:
        changes, self._changes = self._changes, MapChanges()
        return changes

    def add(self, keyframe: Keyframe) -> None:
        self.keyframes[keyframe.id] = keyframe
        self.next_segment = max(self.next_segment, keyframe.segment + 1)
        self.segments.setdefault(keyframe.segment, []).append(keyframe)
        self._boxes = np.vstack([self._boxes, np.full((keyframe.id + 1 - len(self._boxes), 4), np.nan)])
        self._put(keyframe, keyframe.surface_from_frame)

    def link(self, link: Link) -> None:
        self._links[link.older].append(link)
        self._links[link.newer].append(link)
        self._changes.links.append(link)

    def links_of(self, keyframes: Iterable[Keyframe]) -> list[Link]:
        return list(dict.fromkeys(link for keyframe in keyframes for link in self._links[keyframe.id]))

    def near(self, segment: int, box: Array, margin: float = 0) -> list[Keyframe]:
        hits = touching(self._boxes, box, margin, self.segments[segment][0].girth)
        found = (self.keyframes[index] for index in np.flatnonzero(hits).tolist())
        return [keyframe for keyframe in found if keyframe.segment == segment]

    def overlapping(self, keyframe: Keyframe) -> list[Keyframe]:
        return [other for other in self.near(keyframe.segment, self._boxes[keyframe.id]) if other is not keyframe]

    def join(self, kept: int, moved: int, kept_from_moved: Homography) -> None:
        for keyframe in self.segments[moved]:
            keyframe.segment, keyframe.girth = kept, self.segments[kept][0].girth
            self._put(keyframe, kept_from_moved @ keyframe.surface_from_frame)
        self.segments[kept] = sorted(self.segments[kept] + self.segments.pop(moved), key=lambda keyframe: keyframe.id)

    def close_round(self, segment: int, turn: Points) -> None:
        """Notes that the segment comes back to itself after `turn`, and lays that along x."""
        level = similarity(turn_rad=-np.arctan(turn[1] / turn[0]))
        for keyframe in self.segments[segment]:
            keyframe.girth = float(np.hypot(*turn))
            self._put(keyframe, level @ keyframe.surface_from_frame)

    def narrow(self, keyframe: Keyframe, strip: Strip) -> None:
        keyframe.strip = strip
        self._changes.placed.add(keyframe.id)

    def remove(self, segment: int) -> None:
        for keyframe in self.segments.pop(segment):
            del self.keyframes[keyframe.id]
            self._links.pop(keyframe.id, None)
            self._boxes[keyframe.id] = np.nan
            self._changes.placed.discard(keyframe.id)
            self._changes.removed.add(keyframe.id)

    def adjust(self, free: list[Keyframe], least_move_px: float) -> None:
        """Adjusts keyframes of one segment. A smaller move than `least_move_px` is not worth retracing cracks for."""
        before = [keyframe.surface_from_frame for keyframe in free]
        outlines = np.array([keyframe.outline for keyframe in free])
        if links := self.links_of(free):
            for keyframe_id, pose in adjusted(self.keyframes, links, [keyframe.id for keyframe in free]).items():
                self.keyframes[keyframe_id].surface_from_frame = pose
        anchor = anchoring(free) if len(free) == len(self.segments[free[0].segment]) else np.eye(3)
        for keyframe in free:
            keyframe.surface_from_frame = anchor @ keyframe.surface_from_frame
        sound = all(plausible(keyframe.surface_from_frame, keyframe.size) for keyframe in free)
        worthwhile = (
            sound and lengths(np.array([keyframe.outline for keyframe in free]) - outlines).max() > least_move_px
        )
        for keyframe, pose in zip(free, before, strict=True):
            if worthwhile:
                keyframe.girth = keyframe.girth and keyframe.girth * float(anchor[0, 0])
                self._put(keyframe, keyframe.surface_from_frame)
            else:
                keyframe.surface_from_frame = pose

    def scale(self, segment: int) -> tuple[float, ScaleSource] | None:
        """Millimetres to a unit of the segment, from the most trusted kind of reading that it has."""
        readings = [(keyframe, keyframe.scale) for keyframe in self.segments[segment] if keyframe.scale]
        for source in _SCALE_TRUST:
            if chosen := [pair for pair in readings if pair[1].source == source]:
                # Markers and distances repeat and scatter. A setting is exact, and the first one holds.
                chosen = chosen[:1] if source == "setting" else chosen[:: len(chosen) // 25 + 1]
                values = [
                    reading.mm_per_px / local_scale(keyframe.surface_from_frame, np.array([reading.x, reading.y]))
                    for keyframe, reading in chosen
                ]
                return float(f"{np.median(values):.5g}"), source
        return None

    def _put(self, keyframe: Keyframe, surface_from_frame: Homography) -> None:
        keyframe.surface_from_frame = surface_from_frame / surface_from_frame[2, 2]
        self._boxes[keyframe.id] = bounds(keyframe.outline)
        self._changes.placed.add(keyframe.id)

    def is_rectified(self, segment: int) -> bool:
        """It takes a known focal length, and views from places well apart, to tell how the surface lies."""
        known = [keyframe for keyframe in self.segments[segment] if keyframe.focal_px]
        return len(known) > 1 and bool(
            np.ptp([keyframe.middle for keyframe in known], axis=0).max() > 0.15 * min(known[0].size)
        )
