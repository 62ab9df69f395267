"""Chooses what the links leave free: a face's resolution, its level and its origin."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography
from crackwatch.model.geometry import Size, corners, lengths, project, similarity
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch

_SAME_DISTANCE, _DISTANT = 1.25, 2.0  # ratios of pixel sizes
_GRAZING = 2.5  # foreshortening
_SAME_ROLL_RAD = np.radians(15)
_LEAST_TRAVEL, _ONE_WAY = 0.012, 0.3


def square_on(keyframe: Keyframe, normal: Array | None) -> Homography:
    """A first pose: the picture as a camera would see it that faced the plane."""
    if normal is None:
        return np.eye(3)
    axis = np.cross(normal, (0, 0, 1))
    rotation = cv2.Rodrigues(axis * np.arccos(normal[2].clip(-1, 1)) / (np.linalg.norm(axis) + 1e-12))[0]
    return np.asarray(keyframe.frame_from_rays @ rotation @ np.linalg.inv(keyframe.frame_from_rays))


def is_within_sight(pose: Homography, patch: Patch) -> bool:
    """Whether the patch, in that pose, would see its face at less than a grazing angle."""
    return bool(pose[2] @ [*patch.focus, 1] > 0) and replace(patch, surface_from_frame=pose).foreshortening < _GRAZING


def beyond_frame(other_from_frame: Homography, size: Size) -> float:
    """How far the frame reaches out of the other, as a share of its long side."""
    outline = corners(size)
    sides = project(other_from_frame, (outline + np.roll(outline, 1, axis=0)) / 2)
    return min(float(lengths(sides - sides.clip(0, size)).max()) / max(size), 1)


def way_of(before_from_after: Homography, size: Size) -> Literal["still", "along", "closer", "farther"]:
    """A camera that goes along the surface gains ground at one side as it loses it at another."""
    gained, lost = beyond_frame(before_from_after, size), beyond_frame(np.linalg.inv(before_from_after), size)
    if max(gained, lost) < _LEAST_TRAVEL:
        return "still"
    return "closer" if gained < _ONE_WAY * lost else "farther" if lost < _ONE_WAY * gained else "along"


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
