"""Closed outlines: (n, 2) points, of which the last joins the first."""

import cv2
import numpy as np

from crackwatch.arrays import Array, Mask, Points
from crackwatch.model.geometry import lengths, resampled


def of_box(box: Array | tuple[float, ...]) -> Points:
    return np.asarray(np.array(box, float)[[[0, 1], [2, 1], [2, 3], [0, 3]]])


def _local(outline: Points) -> Array:
    return np.asarray(outline - outline[0], np.float32)  # float32 is too coarse far along a girder


def area(outline: Points) -> float:
    return float(cv2.contourArea(_local(outline)))


def greatest_span(outline: Points) -> float:
    hull = cv2.convexHull(_local(outline)).reshape(-1, 2)
    return float(lengths(hull[:, None] - hull).max())


def depth(outline: Points, points: Points) -> Array:
    """How far inside each point lies; negative outside."""
    ring = _local(outline)
    return np.array([cv2.pointPolygonTest(ring, point, True) for point in (points - outline[0]).tolist()])


def contains(outline: Points, points: Points, margin: float = 0) -> Array:
    found = ((points >= outline.min(axis=0) - margin) & (points <= outline.max(axis=0) + margin)).all(axis=1)
    found[found] = depth(outline, points[found]) >= -margin
    return np.asarray(found)


def rim(outline: Points, step: float) -> Points:
    return resampled(np.vstack([outline, outline[:1]]), step)


def meet(one: Points, other: Points, margin: float) -> bool:
    return bool(contains(one, rim(other, margin), margin).any() or contains(other, one[:1]).any())


def traced(mask: Mask) -> Points:
    """One outline round all of a mask, along its pixels' edges. Threads with no area tie its pieces together."""
    corners = cv2.dilate(np.pad(mask, ((0, 1), (0, 1))).view(np.uint8), np.ones((2, 2), np.uint8))
    rings = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    outline, *others = (cv2.approxPolyDP(ring, 0.7, True).reshape(-1, 2) for ring in sorted(rings, key=len)[::-1])
    while others:
        apart = [lengths(outline[:, None] - other) for other in others]
        nearest = int(np.argmin([each.min() for each in apart]))
        here, there = np.unravel_index(apart[nearest].argmin(), apart[nearest].shape)
        loop = np.roll(others.pop(nearest), -there, axis=0)
        outline = np.vstack([outline[: here + 1], loop, loop[:1], outline[here:]])
    return outline - 0.5
