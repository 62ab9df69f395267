"""Circles a camera round a cylindrical pier, wrapped in a picture."""

from collections.abc import Iterator

import cv2
import numpy as np

from crackwatch.arrays import Image
from crackwatch.model.geometry import centre
from crackwatch.simulate.flight import Camera
from crackwatch.simulate.strokes import smooth_field, smooth_series


def pier_views(surface: Image, camera: Camera, turns: float, speed_px: float, seed: int) -> Iterator[Image]:
    """The picture's width is the circumference. A distant, cluttered background sweeps past behind the pier."""
    rng = np.random.default_rng(seed)
    (height, circumference), focal = surface.shape[:2], camera.focal_px
    radius, count = circumference / (2 * np.pi), round(turns * circumference / speed_px)
    scenery = cv2.merge(
        [cv2.convertScaleAbs(tone + 22 * smooth_field(rng, (camera.size[1], 4096), 18, 18)) for tone in (80, 120, 95)]
    )
    x, y = ((np.arange(side) - middle) / focal for side, middle in zip(camera.size, centre(camera.size), strict=True))
    for index, (sideways, up, away) in enumerate(
        np.column_stack([smooth_series(rng, count, 40) for _ in range(3)]) * camera.sway
    ):
        distance, slope = radius + focal * (1 + 0.006 * away), x + 0.004 * sideways
        # Where each column's ray meets the circle.
        root = distance**2 - (1 + slope**2) * (distance**2 - radius**2)
        depth = (distance - np.sqrt(np.maximum(root, 0))) / (1 + slope**2)
        along = (index * speed_px + radius * np.arcsin(np.clip(slope * depth / radius, -1, 1))) % circumference
        map_x, map_y = np.tile(along, (len(y), 1)), height / 2 + 5 * up + np.outer(y, depth)
        view = cv2.remap(
            surface, map_x.astype(np.float32), map_y.astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
        )
        behind = np.flatnonzero(root <= 0)
        view[:, behind] = scenery[:, (behind - round(index * speed_px / radius * focal)) % scenery.shape[1]]
        yield view
