"""Plane geometry. A transform named `a_from_b` maps points of b into a."""

import cv2
import numpy as np

from crackwatch.arrays import Array, Homography, Points

Size = tuple[int, int]  # width, height


def project(transform: Homography, points: Points) -> Points:
    """Points behind the horizon come out far away, never mirrored into view."""
    mapped = transform[:, :2] @ points.reshape(-1, 2).T + transform[:, 2:]  # NumPy is slow along rows of two
    return np.asarray((mapped[:2] / np.maximum(mapped[2], 1e-9)).T.reshape(points.shape))


def local_scale(transform: Homography, points: Points) -> Array:
    """How long one unit at each point becomes, averaged over directions."""
    depth = np.maximum(points @ transform[2, :2] + transform[2, 2], 1e-9)
    return np.asarray(np.sqrt(abs(np.linalg.det(transform)) / depth**3))


def local_stretch(transform: Homography, points: Points) -> tuple[Array, Array]:
    """The longest and the shortest that one unit at each point becomes. They differ where a view is oblique."""
    depth = np.maximum(points @ transform[2, :2] + transform[2, 2], 1e-9)
    x, y = np.moveaxis(project(transform, points), -1, 0)
    (a, b), (c, d) = (
        [transform[row, column] - mapped * transform[2, column] for column in (0, 1)]
        for row, mapped in enumerate((x, y))
    )
    kept, sheared = np.hypot(a + d, b - c) / (2 * depth), np.hypot(a - d, b + c) / (2 * depth)
    return kept + sheared, np.abs(kept - sheared)


def facing(transform: Homography, point: Points) -> Homography:
    """The same mapping, scaled so that `point` lies before the horizon. A frame's corner may lie beyond it."""
    depth = transform[2, :2] @ point + transform[2, 2]
    return transform if abs(depth - 1) < 1e-9 else np.asarray(transform / depth)


def similarity_between(before: Points, after: Points) -> Homography:
    """The one that takes two points onto two others."""
    (start, end), (new_start, new_end) = before @ (1, 1j), after @ (1, 1j)
    turn = (new_end - new_start) / (end - start)
    shift = new_start - turn * start
    return similarity(abs(turn), float(np.angle(turn)), (shift.real, shift.imag))


def similarity(scale: float = 1.0, turn_rad: float = 0.0, shift: Points | tuple[float, float] = (0, 0)) -> Homography:
    cos, sin = scale * np.cos(turn_rad), scale * np.sin(turn_rad)
    return np.array([[cos, -sin, shift[0]], [sin, cos, shift[1]], [0, 0, 1]])


def resizing(scale: float) -> Homography:
    """Pixel centres of a picture to those of a copy `scale` times its size."""
    return similarity(scale, shift=(scale / 2 - 0.5,) * 2)


def corners(size: Size) -> Points:
    return np.multiply([[0, 0], [1, 0], [1, 1], [0, 1]], size, dtype=float) - 0.5


def centre(size: Size) -> Points:
    return np.array([size[0] / 2 - 0.5, size[1] / 2 - 0.5])


def grid(size: Size, columns: int, rows: int) -> Points:
    """The centres of columns × rows equal cells, row by row."""
    points = np.empty((rows, columns, 2))
    points[..., 0] = (np.arange(columns) + 0.5) / columns * size[0] - 0.5
    points[..., 1] = (np.arange(rows)[:, None] + 0.5) / rows * size[1] - 0.5
    return points.reshape(-1, 2)


def inside(points: Points, size: Size) -> Array:
    x, y = points[..., 0], points[..., 1]
    return np.asarray((x >= -0.5) & (y >= -0.5) & (x < size[0] - 0.5) & (y < size[1] - 0.5))


def bounds(points: Points) -> Array:
    """Left, top, right, bottom."""
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def lengths(vectors: Points) -> Array:
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))


def path_length(path: Points) -> float:
    return float(lengths(np.diff(path, axis=0)).sum())


def resampled(path: Points, step: float) -> Points:
    """Evenly spaced points along a path, both ends included."""
    along = np.concatenate([[0], np.cumsum(lengths(np.diff(path, axis=0)))])
    stops = np.linspace(0, along[-1], max(round(along[-1] / step), 1) + 1)
    return np.column_stack([np.interp(stops, along, path[:, 0]), np.interp(stops, along, path[:, 1])])


def simplified(line: Points, tolerance: float) -> list[list[float]]:
    origin = line[0]  # float32 is too coarse far along a girder
    kept = cv2.approxPolyDP((line - origin).astype(np.float32), tolerance, False).reshape(-1, 2)
    return list((kept + origin).round(1).tolist())


def without_barrel(points: Points, size: Size, barrel: float) -> Points:
    """Where a lens without distortion would show these points. A wide one's `barrel` is negative."""
    offsets = points - centre(size)
    return np.asarray(centre(size) + offsets / (1 + barrel * (2 * lengths(offsets) / np.hypot(*size)) ** 2)[..., None])


def with_barrel(points: Points, size: Size, barrel: float) -> Points:
    offsets = points - centre(size)
    root = np.sqrt(1 - 4 * barrel * (2 * lengths(offsets) / np.hypot(*size)) ** 2)
    return np.asarray(centre(size) + offsets * (2 / (1 + root))[..., None])
