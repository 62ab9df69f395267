"""Frame-to-frame motion from small grey pictures: cheap enough for every frame."""

from collections.abc import Iterable
from functools import reduce

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Homography, Mask, Points
from crackwatch.model.geometry import Size, grid, lengths, project, resizing
from crackwatch.stitch.curvature import CurvatureGauge
from crackwatch.stitch.wobble import WobbleGauge

_WINDOW = (15, 15)
_LEAST_POINTS = 10
_STRIDE_SHARE, _MAX_STRIDE = 0.05, 6  # of the long side, and frames: the most between two steps
_ALIKE, _RELATED = 0.6, 0.9  # times their contrast; unrelated patches differ by about 1.4
_BLANK, _BOLD = 2, 12  # of the texture, which is the detail times four
_LOST_SHARE = 0.25
_STRAY_SHARE, _STILL_PX = 0.2, 0.5
_OPPOSED = 0.9  # a cosine
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)


def _affine(before: Points, after: Points) -> tuple[Homography, Array] | None:
    if len(before) < _LEAST_POINTS:
        return None
    fit, inliers = cv2.estimateAffine2D(before, after, ransacReprojThreshold=0.8, maxIters=200, refineIters=3)
    if fit is None or inliers.sum() < _LEAST_POINTS or np.abs(fit[:, :2] - np.eye(2)).max() > 0.2:
        return None
    return np.vstack([fit, [0, 0, 1]]), inliers.ravel() > 0


def _nearest_surface_motion(before: Points, after: Points, middle: Points) -> Homography | None:
    """Of two motions in one picture the faster is the element; the slower is the background behind it.

    If they go opposite ways, the camera is circling the one that it looks at.
    """
    if not (first := _affine(before, after)):
        return None
    if not (second := _affine(before[rest := ~first[1]], after[rest])):
        return first[0]
    members = np.flatnonzero(first[1]), np.flatnonzero(rest)[second[1]]
    one, other = (np.median((after - before)[own], axis=0) for own in members)
    if one @ other < -_OPPOSED * lengths(one) * lengths(other) and min(lengths(one), lengths(other)) > _STILL_PX:
        off_middle = [np.median(lengths(before[own] - middle)) for own in members]
        return second[0] if off_middle[1] < off_middle[0] else first[0]
    slow, fast = (np.median(lengths(after - before)[own]) for own in members)
    return second[0] if fast > 1.6 * slow + 0.5 else first[0]


class _Flow:
    """Where the points of a grid go from one picture to the next. Each try looks for those that are still lost."""

    def __init__(self, previous: Grey, current: Grey) -> None:
        self._previous, self._current = previous, current
        height, width = current.shape
        self.shape = (7, 14) if width > height else (11, 9)
        self.before = grid((width, height), *self.shape[::-1]).astype(np.float32)
        x, y = self.before.astype(int).T
        self._contrast = cv2.blur(cv2.absdiff(previous, np.full_like(previous, 128)), _WINDOW)[y, x] + 1e-3
        self.textured = self._contrast > _BLANK
        self.after, self._unlike = self.before.copy(), np.full(len(x), np.inf)

    def found(self, unlike: float) -> Mask:
        return np.asarray(self._unlike < unlike)

    def lost(self) -> Mask:
        return np.asarray((self._unlike >= _ALIKE) & self.textured)

    def search(self, guess: Array) -> None:
        if not len(sought := np.flatnonzero(self._unlike >= _ALIKE)):
            return
        after, found, error = cv2.calcOpticalFlowPyrLK(
            self._previous,
            self._current,
            self.before[sought],
            (self.before + guess)[sought].astype(np.float32),
            winSize=_WINDOW,
            maxLevel=2,
            criteria=_CRITERIA,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        better = found.ravel() > 0  # for the others, OpenCV leaves `error` as whatever was in memory
        unlike = np.where(better, error.ravel(), np.inf) / self._contrast[sought]
        better &= unlike < self._unlike[sought]
        self.after[sought[better]], self._unlike[sought[better]] = after[better], unlike[better]

    def sudden_shift(self, lost: Mask) -> Points:
        """Of the lost part of the picture, however far it went."""
        weights = cv2.resize(lost.reshape(self.shape).astype(np.float32), self._current.shape[::-1])
        before, after = (np.clip(each - np.float32(128), -_BOLD, _BOLD) for each in (self._previous, self._current))
        return np.nan_to_num(cv2.phaseCorrelate(before * weights, after)[0])


class Tracker:
    def __init__(self) -> None:
        self._previous: Grey | None = None
        self._pace: Array = np.zeros(2)  # of each point, for each frame
        self.stride = 1  # how many frames may pass before the next step
        self.curvature = CurvatureGauge()
        self.wobble = WobbleGauge()
        self.on_surface: Mask | None = None  # which of the grid's points last moved with the surface
        self.flow: Array = np.zeros((1, 1, 2), np.float32)  # of those points in that step
        self.disparity_px = 0.0  # by how much others moved otherwise in that step

    def step(self, small: Grey, size: Size, frames: int = 1, skipped: Iterable[Grey] = ()) -> Homography | None:
        """The picture of `frames` ago from this one, in full-size pixels; None where they cannot be related.

        Where a long step fails, as after a sudden start, it goes through the `skipped` pictures one by one.
        """
        before = self._previous, self._pace
        if (motion := self._step(small, size, frames)) is not None or not (between := list(skipped)):
            return motion
        self._previous, self._pace = before
        parts, flows = zip(*((self._step(each, size, 1), self.flow) for each in [*between, small]), strict=True)
        if any(part is None for part in parts):
            return None
        self.flow = reduce(np.add, flows)
        return np.asarray(reduce(np.matmul, parts))

    def _step(self, small: Grey, size: Size, frames: int) -> Homography | None:
        scale, texture = small.shape[1] / size[0], cv2.addWeighted(small, 4, cv2.blur(small, _WINDOW), -4, 128)
        previous, self._previous, self.stride, self.on_surface = self._previous, texture, 1, None
        if previous is None or previous.shape != texture.shape or min(texture.shape) < 2 * _WINDOW[0]:
            self._pace = np.zeros(2)
            return None
        flow = _Flow(previous, texture)
        flow.search(frames * self._pace)
        if (lost := flow.lost()).sum() > _LOST_SHARE * flow.textured.sum():
            flow.search(flow.sudden_shift(lost))
            flow.search(np.median(frames * self._pace.reshape(-1, 2), axis=0))
        # Poor matches count only where the good ones are too few: they also let a wrong guess pass.
        fits = (self._surface_motion(flow, flow.found(unlike), scale, size) for unlike in (_ALIKE, _RELATED))
        if (motion := next((fit for fit in fits if fit is not None), None)) is None:
            return None
        self.wobble.step(self.flow, flow.found(_RELATED).reshape(flow.shape))
        self._pace = self.flow.reshape(-1, 2) / frames
        speed = float(np.percentile(lengths(self._pace), 90)) / max(texture.shape)
        self.stride = max(int(_STRIDE_SHARE / max(speed, _STRIDE_SHARE / _MAX_STRIDE)), 1)
        return np.asarray(resizing(1 / scale) @ np.linalg.inv(motion) @ resizing(scale))

    def _surface_motion(self, flow: _Flow, found: Mask, scale: float, size: Size) -> Homography | None:
        before, after, shape = flow.before, flow.after, (*flow.shape, 2)
        moves = after - before
        self.curvature.step(
            before.reshape(shape) / scale, np.where(found[:, None], moves / scale, np.nan).reshape(shape), size
        )
        followed = found & (strip.offsets(before / scale) <= 1.3) if (strip := self.curvature.strip) else found
        if (motion := _nearest_surface_motion(before[followed], after[followed], before.mean(axis=0))) is None:
            return None
        # A lost point is taken to move as the nearest one that was found.
        self.flow = moves[found][lengths(before[:, None] - before[found]).argmin(axis=1)].reshape(shape)
        stray, speed = lengths(project(motion, before) - after), lengths(moves)
        self.on_surface = (followed & (stray < 1 + _STRAY_SHARE * speed)).reshape(flow.shape)
        moving = followed & (speed > _STILL_PX)  # the rig does not
        self.disparity_px = float(np.percentile(stray[moving], 80)) / scale if moving.any() else 0.0
        return motion
