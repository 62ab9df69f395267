"""Array types. NumPy's stubs cannot state shapes, so each alias documents its own."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = Array  # (height, width, 3) uint8, BGR
Grey: TypeAlias = Array  # (height, width) uint8
Mask: TypeAlias = Array  # (height, width) bool
Points: TypeAlias = Array  # (n, 2) float, x then y
Homography: TypeAlias = Array  # (3, 3) float64
