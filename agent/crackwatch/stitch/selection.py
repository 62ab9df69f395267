"""Chooses keyframes: the sharpest frame each time the camera has moved on."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crackwatch.arrays import Grey, Mask, Points
from crackwatch.capture.frame import MOST_SPARED, Frame
from crackwatch.model.geometry import centre, corners, local_stretch, project
from crackwatch.stitch.pairing import Pairing
from crackwatch.stitch.sharpness import Clarity
from crackwatch.stitch.texture import shrunk
from crackwatch.stitch.tracking import Tracker
from crackwatch.stitch.view import Track, View

_STEP_PX = 490  # with the last keyframe's provisional border, this fills one column of tiles
_STEP_SHARE = 0.35  # of the frame's side, where that is less
_LONG_STEP_PX, _LONG_STEP_SHARE = 1000, 0.53  # two columns, in a frame that then still overlaps by about half
_LONG_STEP_DRIFT_PX = 80  # sideways: more would leave corners between two keyframes that neither shows
_STEP_STRETCH = 0.25  # as a logarithm: features match only between views that are this much alike
_STEP_DISPARITY = 0.16  # of the long side: faces that the tracker does not follow must overlap too
_SPOTTED_STEP = 0.25  # of a step
_CHOICE_FROM = 0.7  # of a step
_WORTH_A_LOOK = 0.04  # of a step
_LIVE_WAIT_S, _LIVE_STEP = 0.6, 0.2
_TURN_STEP, _TURN_COSINE = 0.1, 0.75
_UNTRACKED_WAIT_S = 0.5
_CLEARLY_SHARPER = 2.0
_LEISURELY_STRIDE, _STEADY_FRAMES, _STEADY = 3, 8, 0.7
_FLAT = 0.0005  # of the long side: the most disparity in a step


def _step_px(view: View) -> Points:
    width, height = view.frame.size
    across = min(width * _STEP_SHARE, view.strip.half_width if view.strip else width)
    return np.array([across, height * _STEP_SHARE]).clip(max=_STEP_PX)


def _offset(view: View) -> Points:
    """How far the frame's centre has moved since the last keyframe, in steps."""
    assert view.keyframe_from_frame is not None
    middle = centre(view.frame.size)
    return np.asarray((project(view.keyframe_from_frame, middle) - middle) / _step_px(view))


def _progress(view: View, *, long_steps: bool = False) -> float:
    """The largest movement of a corner, or change of shape, since the last keyframe, in steps."""
    if view.keyframe_from_frame is None:
        return 0.0
    outline, steps = corners(view.frame.size), [_step_px(view)]
    if long_steps and not view.strip:
        straight = np.array([[_LONG_STEP_PX, _LONG_STEP_DRIFT_PX], [_LONG_STEP_DRIFT_PX, _LONG_STEP_PX]])
        steps += list(straight[np.multiply(view.frame.size, _LONG_STEP_SHARE) >= _LONG_STEP_PX])
    moved = np.abs(project(view.keyframe_from_frame, outline) - outline)
    stretch = np.abs(np.log(local_stretch(view.keyframe_from_frame, centre(view.frame.size)))).max()
    return max(min(float((moved / step).max()) for step in steps), stretch / _STEP_STRETCH)


class KeyframeSelector:
    def __init__(self, *, live: bool) -> None:
        self._live = live
        self._tracker, self._pairing = Tracker(), Pairing(live=live)
        self._waiting: list[tuple[Frame, Clarity]] = []
        self._skipped: list[Frame] = []  # since the last tracked one
        self._sharpness: deque[float] = deque(maxlen=_STEADY_FRAMES)
        self._keyframe: View | None = None
        self._latest: View | None = None
        self._best: tuple[float, View] | None = None
        self._farthest: View | None = None
        self.spotted = False  # drops on the lens hide parts of each frame, so keyframes must overlap more

    @property
    def on_surface(self) -> Mask | None:
        return self._tracker.on_surface

    @property
    def shaken(self) -> bool:
        return self._tracker.wobble.shaken

    @property
    def spare_frames(self) -> int:
        """How many in a row it can do without, while the camera is slow over one flat face and all are as sharp."""
        steady = len(self._sharpness) == _STEADY_FRAMES and min(self._sharpness) > _STEADY * max(self._sharpness)
        return min(self._tracker.stride - 1, MOST_SPARED) if steady and self._tracker.stride >= _LEISURELY_STRIDE else 0

    def step(self, frame: Frame, clarity: Clarity) -> Iterator[View]:
        """Only the sharpest of each few frames is tracked; the slower the camera, the more may pass."""
        self._waiting.append((frame, clarity))
        self._skipped.append(frame)
        self._sharpness.append(clarity.sharpness)
        if self._tracker.disparity_px > _FLAT * max(frame.size):
            self._sharpness.clear()
        if sum(1 + each.spared for each, _ in self._waiting) >= self._tracker.stride:
            yield from self._paired(*max(self._waiting, key=lambda pair: pair[1].sharpness))

    def finish(self) -> Iterator[View]:
        """The view of whatever came into sight since the last keyframe."""
        if self._waiting:
            yield from self._paired(*self._waiting[-1])
        for view in self._last_look():
            self._pairing.offer(view)
        yield from self._pairing.finish()

    def _paired(self, frame: Frame, clarity: Clarity) -> Iterator[View]:
        self._waiting, thumbnail = [], shrunk(frame.grey)
        for view in self._track(frame, clarity, thumbnail):
            self._pairing.offer(view)
        assert self._latest
        yield from self._pairing.step(self._latest, thumbnail, hold=self._tracker.wobble.in_doubt)

    def _track(self, frame: Frame, clarity: Clarity, thumbnail: Grey) -> Iterator[View]:
        last = self._latest
        place = next(place for place, each in enumerate(self._skipped) if each is frame)
        skipped, self._skipped = (shrunk(each.grey) for each in self._skipped[:place]), self._skipped[place + 1 :]
        frames = max(frame.index - last.frame.index, 1) if last else 1
        motion = self._tracker.step(thumbnail, frame.size, frames, skipped)
        if last and last.track and motion is not None:
            disparity_px = last.track.disparity_px + self._tracker.disparity_px
            track = Track(
                last.track.number,
                last.track.start_from_frame @ motion,
                last.track.flow + self._tracker.flow,
                disparity_px,
            )
        else:
            track = Track(frame.index, np.eye(3), np.zeros((1, 1, 2), np.float32))
        view = View(frame, clarity, track, strip=self._tracker.curvature.strip, shaken=self.shaken)
        if self._latest is None or self._keyframe is None:
            self._latest = view
            yield self._choose(view)
            return
        if motion is None:
            yield from self._last_look()
            self._farthest = None
        elif self._latest.keyframe_from_frame is None and self._since_keyframe_s(self._latest) >= self._regain_wait_s():
            yield self._choose(self._latest)
        if motion is not None and self._latest.keyframe_from_frame is not None:
            view = replace(view, keyframe_from_frame=self._latest.keyframe_from_frame @ motion)
        before, self._latest = self._latest, view
        if view.keyframe_from_frame is None:
            self._consider(view, clarity.sharpness)
            if self._best and self._since_keyframe_s(view) >= _UNTRACKED_WAIT_S:
                yield self._choose(self._best[1])
        else:
            yield from self._tracked(view, before)

    def _last_look(self) -> Iterator[View]:
        if self._latest and _progress(self._latest) > _WORTH_A_LOOK:
            yield replace(self._choose(self._latest), last_look=True)

    def _tracked(self, view: View, before: View) -> Iterator[View]:
        assert self._keyframe
        # In the air, short steps bring the alerts sooner.
        long_steps, step_share = not (self._live or self.spotted), _SPOTTED_STEP if self.spotted else 1
        progress, earlier = (
            max(_progress(each, long_steps=long_steps) / step_share, self._disparity(each)) for each in (view, before)
        )
        sharpness = view.clarity.sharpness
        if progress <= 1 or not self._best:
            self._consider(view, progress if progress < _CHOICE_FROM else 1 + (sharpness + 0.05) * progress**0.5)
        assert self._best
        overdue = self._live and progress > _LIVE_STEP
        refocused = sharpness > _CLEARLY_SHARPER * self._keyframe.clarity.sharpness + 0.05
        if turn := self._turning_point(view):
            yield replace(self._choose(turn), last_look=True)
        elif progress > 1 or (2 * progress - earlier > 1 and self._tracker.stride == 1):
            yield self._choose(self._best[1])
        elif (overdue or refocused) and self._since_keyframe_s(view) > _LIVE_WAIT_S:
            yield self._choose(view)

    def _disparity(self, view: View) -> float:
        """Since the last keyframe, in steps."""
        assert self._keyframe and self._keyframe.track and view.track
        since_px = view.track.disparity_px - self._keyframe.track.disparity_px
        return 0.0 if view.strip or view.shaken else since_px / (_STEP_DISPARITY * max(view.frame.size))

    def _turning_point(self, view: View) -> View | None:
        """The view at the end of a lane shows a corner of the surface that no other will."""
        if self._farthest is None:
            self._farthest = view if np.hypot(*_offset(view)) > _WORTH_A_LOOK else None
            return None
        out = _offset(self._farthest)
        onward = _offset(view) - out
        if np.hypot(*onward) < _TURN_STEP:
            return None
        if np.hypot(*out) > _TURN_STEP and out @ onward < _TURN_COSINE * np.hypot(*out) * np.hypot(*onward):
            return self._farthest
        self._farthest = view
        return None

    def _since_keyframe_s(self, view: View) -> float:
        assert self._keyframe
        return abs(view.frame.position_s - self._keyframe.frame.position_s)

    def _regain_wait_s(self) -> float:
        """Tracking that comes and goes must not make a keyframe of every other frame."""
        assert self._keyframe
        return _UNTRACKED_WAIT_S / 2 if self._keyframe.keyframe_from_frame is None else 0.0

    def _consider(self, view: View, merit: float) -> None:
        if (
            self._best is None
            or merit >= self._best[0]
            or (view.keyframe_from_frame is None) != (self._best[1].keyframe_from_frame is None)
        ):
            self._best = merit, view

    def _choose(self, view: View) -> View:
        assert self._latest
        motion = None
        if view is self._latest:
            motion = np.eye(3)
        elif view.keyframe_from_frame is not None and self._latest.keyframe_from_frame is not None:
            motion = np.linalg.inv(view.keyframe_from_frame) @ self._latest.keyframe_from_frame
        self._keyframe, self._latest = view, replace(self._latest, keyframe_from_frame=motion)
        self._best = self._farthest = None
        return view
