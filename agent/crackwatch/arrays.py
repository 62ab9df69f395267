"""Array types. NumPy's stubs cannot state shapes, so each alias documents its own."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crackwatch.errors import CrackwatchError

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = Array  # (height, width, 3) uint8, BGR
Grey: TypeAlias = Array  # (height, width) uint8
Mask: TypeAlias = Array  # (height, width) bool
Points: TypeAlias = Array  # (n, 2) float, x then y
Homography: TypeAlias = Array  # (3, 3) float64


def checked_image(image: object) -> Image:
    """For pictures that come from a user's program."""
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise CrackwatchError("expected a (height, width, 3) uint8 BGR picture")
    return image
