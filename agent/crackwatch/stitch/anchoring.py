"""Chooses what the links leave free: a face's resolution, its level and its origin."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography, Points
from crackwatch.model.geometry import lengths, local_scale, project, similarity
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch

_SAME_DISTANCE, _DISTANT = 1.25, 2.0  # ratios of pixel sizes
_SAME_ROLL_RAD = np.radians(15)
_LEAST_TRAVEL = 0.02  # of the frame's long side
_ZOOM_IN_PASS = 0.5  # the most, as a logarithm, while the picture moves on by its long side


def square_on(keyframe: Keyframe, normal: Array | None) -> Homography:
    """A first pose: the picture as a camera would see it that faced the plane."""
    if normal is None:
        return np.eye(3)
    axis = np.cross(normal, (0, 0, 1))
    rotation = cv2.Rodrigues(axis * np.arccos(normal[2].clip(-1, 1)) / (np.linalg.norm(axis) + 1e-12))[0]
    return np.asarray(keyframe.frame_from_rays @ rotation @ np.linalg.inv(keyframe.frame_from_rays))


def is_pass(before_from_after: Homography, point: Points, long_side_px: float) -> bool | None:
    """Whether a camera goes along the surface, and not towards or away from it. None if it hardly moves."""
    travel = float(lengths(project(before_from_after, point) - point)) / long_side_px
    zoom = abs(float(np.log(local_scale(before_from_after, point))))
    return None if max(travel, zoom) < _LEAST_TRAVEL else bool(zoom < _ZOOM_IN_PASS * travel)


def _working_pixel(members: Sequence[Patch]) -> float:
    """That of the better views among those that go along the face."""
    if passing := [patch.pixel for patch in members if patch.role == "pass"]:
        return sorted(passing)[len(passing) // 4]
    return min(patch.pixel for patch in members)


def close_pass(members: Sequence[Patch]) -> list[Patch]:
    pixel = _working_pixel(members)
    return [patch for patch in members if pixel / _SAME_DISTANCE <= patch.pixel <= pixel * _SAME_DISTANCE]


def distant(members: Sequence[Patch]) -> list[Patch]:
    """The views from the way in or out that are far coarser than the rest. A pass counts at any distance."""
    pixel = _working_pixel(members)
    return [patch for patch in members if patch.role == "transit" and patch.pixel > _DISTANT * pixel]


def _level_heading(patch: Patch) -> float:
    """Where the camera's level direction falls on the surface."""
    level_rad = patch.keyframe.level_rad or 0
    x, y = np.array([np.cos(level_rad), np.sin(level_rad), 0]) @ patch.camera_axes[:, :2]
    return float(np.arctan2(y, x))


def anchoring(members: Sequence[Patch], heading: float | None = None) -> Homography:
    """The similarity that levels a face, and keeps the first patch of its close pass in place at unit scale.

    `heading` is the direction that counts as horizontal, where a neighbour has given it.
    """
    close = close_pass(members)
    if members[0].face.shape.girth:  # its x runs round it
        heading = 0.0
    elif heading is None:
        levelled = [patch for patch in members if patch.keyframe.level_rad is not None] or close
        headings = np.array([_level_heading(patch) for patch in levelled])
        # Averaging takes the sway out. Frames turned far from the first, as on a deck's return lane, have no say.
        offsets = np.angle(np.exp(1j * (headings - headings[0])))
        heading = headings[0] + offsets[np.abs(offsets) < _SAME_ROLL_RAD].mean()
    turned = similarity(1 / close[0].units_per_px, -heading)
    return np.asarray(similarity(shift=close[0].focus - project(turned, close[0].middle)) @ turned)
