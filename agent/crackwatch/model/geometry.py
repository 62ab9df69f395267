"""Plane geometry. A transform named `a_from_b` maps points of b into a."""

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


def local_direction(transform: Homography, point: Points, direction: Points) -> float:
    """The heading, in radians clockwise from x, that a direction at `point` takes."""
    start, end = project(transform, np.array([point, point + direction]))
    return float(np.arctan2(end[1] - start[1], end[0] - start[0]))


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
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1).reshape(-1, 2)
    return np.asarray((cells + 0.5) / (columns, rows) * size - 0.5)


def inside(points: Points, size: Size) -> Array:
    x, y = points[..., 0], points[..., 1]
    return np.asarray((x >= -0.5) & (y >= -0.5) & (x < size[0] - 0.5) & (y < size[1] - 0.5))


def bounds(points: Points) -> Array:
    """Left, top, right, bottom."""
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def wrapped(vectors: Points, girth: float | None) -> Points:
    """The shortest way round, on a surface that repeats in x after `girth`."""
    return np.asarray(vectors - np.round(vectors / girth) * (girth, 0)) if girth else vectors


def rolled(points: Points, girth: float | None) -> Array:
    """Points in space, on a cylinder if the surface repeats, so that near ones are near in a search tree."""
    if not girth:
        return np.column_stack([points, np.zeros(len(points))])
    radius = girth / (2 * np.pi)
    return np.column_stack(
        [radius * np.sin(points[:, 0] / radius), points[:, 1], radius * np.cos(points[:, 0] / radius)]
    )


def touching(boxes: Array, box: Array, margin: float = 0, girth: float | None = None) -> Array:
    apart = wrapped((boxes[..., :2] + boxes[..., 2:] - box[:2] - box[2:]) / 2, girth)
    return np.asarray(
        (np.abs(apart) <= (boxes[..., 2:] - boxes[..., :2] + box[2:] - box[:2]) / 2 + margin).all(axis=-1)
    )


def lengths(vectors: Points) -> Array:
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))


def path_length(path: Points) -> float:
    return float(lengths(np.diff(path, axis=0)).sum())


def resampled(path: Points, step: float) -> Points:
    """Evenly spaced points along a path, both ends included."""
    along = np.concatenate([[0], np.cumsum(lengths(np.diff(path, axis=0)))])
    stops = np.linspace(0, along[-1], max(round(along[-1] / step), 1) + 1)
    return np.column_stack([np.interp(stops, along, path[:, 0]), np.interp(stops, along, path[:, 1])])
