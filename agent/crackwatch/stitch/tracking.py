"""Frame-to-frame motion from small grey pictures: cheap enough for every frame."""

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Homography, Mask, Points
from crackwatch.model.geometry import Size, corners, grid, lengths, project, resizing, similarity
from crackwatch.stitch.curvature import CurvatureGauge

_WINDOW = (15, 15)
_LEAST_POINTS = 10
_STRIDE_SHARE, _MAX_STRIDE = 0.05, 6  # of the long side, and frames: the most between two steps
_STRAY_SHARE, _STILL_PX = 0.2, 0.5
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)


def _affine(before: Points, after: Points) -> tuple[Homography, Array] | None:
    if len(before) < _LEAST_POINTS:
        return None
    fit, inliers = cv2.estimateAffine2D(before, after, ransacReprojThreshold=0.8, maxIters=200, refineIters=3)
    if fit is None or inliers.sum() < _LEAST_POINTS or np.abs(fit[:, :2] - np.eye(2)).max() > 0.2:
        return None
    return np.vstack([fit, [0, 0, 1]]), inliers.ravel() > 0


def _nearest_surface_motion(before: Points, after: Points) -> Homography | None:
    """Of two motions in one picture the faster is the element; the slower is the background behind it."""
    if not (first := _affine(before, after)):
        return None
    speed, rest = lengths(after - before), ~first[1]
    second = _affine(before[rest], after[rest])
    if second and np.median(speed[rest][second[1]]) > 1.6 * np.median(speed[first[1]]) + 0.5:
        return second[0]
    return first[0]


class Tracker:
    def __init__(self) -> None:
        self._previous: Grey | None = None
        self._change = np.zeros((3, 3))  # for each frame
        self.stride = 1  # how many frames may pass before the next step
        self.curvature = CurvatureGauge()
        self.on_surface: Mask | None = None  # which of the grid's points last moved with the surface
        self.disparity_px = 0.0  # by how much others moved otherwise in that step

    def step(self, small: Grey, size: Size, frames: int = 1) -> Homography | None:
        """The picture of `frames` ago from this one, in full-size pixels; None where they cannot be related."""
        scale, self.on_surface = small.shape[1] / size[0], None
        texture = cv2.addWeighted(small, 4, cv2.blur(small, _WINDOW), -4, 128)
        previous, self._previous, self.stride = self._previous, texture, 1
        if previous is None or previous.shape != texture.shape or min(texture.shape) < 2 * _WINDOW[0]:
            return None
        motion = self._follow(previous, texture, np.eye(3) + frames * self._change, scale)
        if motion is None:  # too sudden for optical flow alone
            shift, _ = cv2.phaseCorrelate(previous.astype(np.float32) - 128, texture.astype(np.float32) - 128)
            motion = self._follow(previous, texture, similarity(shift=np.nan_to_num(shift)), scale)
        if motion is None:
            return None
        self._change = (motion - np.eye(3)) / frames
        outline = corners((texture.shape[1], texture.shape[0]))
        speed = float(lengths(project(motion, outline) - outline).max()) / frames / max(texture.shape)
        self.stride = max(int(_STRIDE_SHARE / max(speed, _STRIDE_SHARE / _MAX_STRIDE)), 1)
        return np.asarray(resizing(1 / scale) @ np.linalg.inv(motion) @ resizing(scale))

    def _follow(self, previous: Grey, current: Grey, guess: Homography, scale: float) -> Homography | None:
        height, width = current.shape
        columns, rows = (14, 7) if width > height else (9, 11)
        before = grid((width, height), columns, rows).astype(np.float32)
        expected = (before @ guess[:2, :2].T + guess[:2, 2]).astype(np.float32)
        after, found, error = cv2.calcOpticalFlowPyrLK(
            previous,
            current,
            before,
            expected,
            winSize=_WINDOW,
            maxLevel=2,
            criteria=_CRITERIA,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        contrast = cv2.blur(cv2.absdiff(previous, np.full_like(previous, 128)), _WINDOW)[
            before[:, 1].astype(int), before[:, 0].astype(int)
        ]
        # Unrelated patches differ by about 1.4 times their contrast.
        good = found.ravel() > 0  # for the others, OpenCV leaves `error` as whatever was in memory
        good[good] = error.ravel()[good] < 0.9 * contrast[good]
        flow = np.where(good[:, None], after - before, np.nan).reshape(rows, columns, 2)
        self.curvature.step(before.reshape(rows, columns, 2) / scale, flow / scale, (width / scale, height / scale))
        if strip := self.curvature.strip:
            good &= strip.offsets(before / scale) <= 1.3
        if (motion := _nearest_surface_motion(before[good], after[good])) is not None:
            stray, speed = lengths(project(motion, before) - after), lengths(after - before)
            self.on_surface = (good & (stray < 1 + _STRAY_SHARE * speed)).reshape(rows, columns)
            moving = good & (speed > _STILL_PX)  # the rig does not
            self.disparity_px = float(np.percentile(stray[moving], 80)) / scale if moving.any() else 0.0
        return motion
