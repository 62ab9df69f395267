"""Small pictures of a surface's grain, and how alike two of them are."""

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey

THUMBNAIL_PIXELS = 130_000


def shrunk(picture: Array, pixels: float = THUMBNAIL_PIXELS) -> Array:
    height, width = picture.shape[:2]
    scale = min((pixels / (width * height)) ** 0.5, 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    while picture.shape[1] >= 2 * size[0] and len(picture) >= 2 * size[1]:  # halving is OpenCV's fast case
        picture = cv2.resize(picture, (picture.shape[1] // 2, len(picture) // 2), interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)


def detail(grey: Grey) -> Array:
    """The picture less its shading, as float32."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 0.8)
    return np.asarray(smooth - cv2.blur(smooth, (15, 15)))


def normalised(grey: Grey) -> Grey:
    """Plain concrete has almost no contrast. Evening it out brings the grain up."""
    fine = detail(grey)
    contrast: Array = fine / (cv2.blur(np.abs(fine), (25, 25)) + 0.25)
    return np.asarray(cv2.convertScaleAbs(np.maximum(contrast, -4), alpha=32, beta=128))
