"""Holds each keyframe back until the camera has moved enough to give it a partner."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from crackwatch.arrays import Grey, Homography
from crackwatch.model.geometry import centre, corners, lengths, local_stretch, project
from crackwatch.model.shapes import Strip
from crackwatch.stitch.anchoring import way_of
from crackwatch.stitch.view import Partner, Track, View

_BASELINE, _STILL = 0.035, 0.007  # shares of the frame's long side
_WAIT_LIVE_S, _WAIT_FILE_S = 0.25, 3.0
_REMEMBERED = 64
_APPROACH_WITHIN_S = 2.5  # to grow by the baseline; anything slower is the drift of a hover


@dataclass(frozen=True)
class _Glimpse:
    index: int
    position_s: float
    track: Track
    thumbnail: Grey
    strip: Strip | None


def _motion(track: Track | None, view: View) -> Homography | None:
    """The frame that has `track` from the view's, if the two were tracked without a break."""
    if not track or not view.track or track.number != view.track.number:
        return None
    return np.asarray(np.linalg.inv(track.start_from_frame) @ view.track.start_from_frame)


def _moved(track: Track | None, view: View) -> float:
    if (motion := _motion(track, view)) is None:
        return np.nan
    outline = corners(view.frame.size)
    return float(lengths(project(motion, outline) - outline).max()) / max(view.frame.size)


def _parallax(track: Track | None, view: View) -> float:
    """Where parts of the picture move differently, the tracker follows the fastest, and the rest need longer."""
    disparity = abs(track.disparity_px - view.track.disparity_px) / max(view.frame.size) if track and view.track else 0
    return (moved := _moved(track, view)) - min(disparity, moved / 2)


def _apart_s(one: View, other: View) -> float:
    return abs(one.frame.position_s - other.frame.position_s)


def _closing_in(far_from_near: Homography, view: View) -> bool:
    zoomed = local_stretch(far_from_near, centre(view.frame.size))[0] < 1 - _STILL
    return bool(zoomed) and way_of(far_from_near, view.frame.size) == "closer"


class Pairing:
    """A later frame is best: only that shows the strip that has just come into view.

    In a hover there may be none at all. The keyframe then goes out as it is, and is replaced once the camera moves.
    """

    def __init__(self, *, live: bool) -> None:
        self._wait_s = _WAIT_LIVE_S if live else _WAIT_FILE_S
        self._recent: deque[_Glimpse] = deque(maxlen=_REMEMBERED)
        self._waiting: deque[View] = deque()
        self._given: View | None = None
        self._still: View | None = None  # the last frame that showed the same as a keyframe without a partner
        self._closest: View | None = None  # so far, during an approach

    def offer(self, view: View) -> None:
        self._waiting.append(view)

    def step(self, latest: View, thumbnail: Grey, *, hold: bool) -> Iterator[View]:
        """With `hold`, no keyframe goes out yet."""
        assert latest.track
        if not self._recent or not _moved(self._recent[-1].track, latest) < _STILL:
            self._recent.append(
                _Glimpse(latest.frame.index, latest.frame.position_s, latest.track, thumbnail, latest.strip)
            )
        if self._given and self._still and not self._waiting:
            if _moved(self._given.track, latest) < _STILL:
                self._still = latest
            elif self._partners(self._still):
                self.offer(self._still)
        if self._closest and not self._waiting:
            self._follow_approach(self._closest, latest)
        while self._waiting and not hold and self._is_ready(self._waiting[0], latest):
            yield self._paired(replace(self._waiting.popleft(), shaken=latest.shaken))

    def _follow_approach(self, closest: View, latest: View) -> None:
        """Its keyframes are not inspected, so the frame at its end must be one."""
        motion = _motion(closest.track, latest)
        if motion is not None and _closing_in(motion, latest):
            self._closest = latest
        elif not _moved(closest.track, latest) < _BASELINE or _apart_s(closest, latest) > _APPROACH_WITHIN_S / 2:
            self.offer(replace(closest, last_look=True))

    def finish(self) -> Iterator[View]:
        while self._waiting:
            yield self._paired(self._waiting.popleft())

    def _partners(self, view: View) -> list[_Glimpse]:
        """The best first: the next one on, or else the last one back."""
        later = (each for each in self._recent if each.index > view.frame.index)
        earlier = (each for each in reversed(self._recent) if each.index < view.frame.index)
        found = (
            next((each for each in way if _parallax(each.track, view) >= _BASELINE), None) for way in (later, earlier)
        )
        return list(filter(None, found))

    def _is_ready(self, view: View, latest: View) -> bool:
        waited = _apart_s(view, latest) >= self._wait_s
        return waited or not _parallax(latest.track, view) < _BASELINE

    def _paired(self, view: View) -> View:
        given = self._given
        tracked = _motion(given.track if given else None, view)
        unpaired = given and not given.partners and _moved(given.track, view) < _BASELINE
        view = replace(view, keyframe_from_frame=tracked, replaces_previous=bool(unpaired) and not view.last_look)
        if partners := self._partners(view):
            motion = _motion(partners[0].track, view)
            assert motion is not None and view.track
            came_closer = tracked is None or unpaired or _closing_in(tracked, view)
            soon = 0 < partners[0].position_s - view.frame.position_s < _APPROACH_WITHIN_S
            view = replace(
                view,
                strip=view.strip or partners[0].strip,  # a pier shows that it is round only once the camera moves
                partners=tuple(Partner(each.thumbnail, each.track.flow - view.track.flow) for each in partners),
                approaching=bool(
                    came_closer and soon and _closing_in(np.linalg.inv(motion), view) and not view.last_look
                ),
            )
        self._given, self._still = view, None if view.partners else view
        self._closest = view if view.approaching else None
        return view
