"""How sharp and how bright a frame is, from a sample of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Mask
from crackwatch.model.judgement import Condition

DARK_BELOW, BLURRED_BELOW = 28, 0.12
_SOFT_BELOW, _SUDDEN = 0.2, 0.5  # a soft picture is blurred if it is this much less sharp than those before it
_NEAR_PX, _FAR_PX = 2, 8
_ROWS = 56
_NOISE = 1.2  # in grey levels: a picture with no more detail than this is not sharp
_BLOCKS = (7, 14)
_BOLDEST = 3  # times the usual contrast: no block counts for more


@dataclass(frozen=True)
class Clarity:
    sharpness: float  # 0 (only smooth slopes) to 1 (all detail is at the pixel's scale)
    brightness: float  # mean grey level


def clarity(grey: Grey, on_surface: Mask | None = None) -> Clarity:
    """Compares differences over a short and a long step, which takes the surface's own contrast out.

    `on_surface` says which blocks of the frame count.
    """
    counted = np.ones(_BLOCKS, bool) if on_surface is None else on_surface
    rows, columns = counted.shape
    if min(grey.shape) <= 2 * _FAR_PX + max(rows, columns):
        return Clarity(0.0, float(grey.mean()))
    height, width = len(grey) - _FAR_PX, (grey.shape[1] - _FAR_PX) // columns * columns
    step = max(height // _ROWS, 1)
    height = height // step // rows * rows * step

    def energy(down: int, right: int) -> Array:
        change = cv2.absdiff(grey[:height:step, :width], grey[down : height + down : step, right : width + right])
        blocks = change.astype(np.float32).reshape(rows, -1, columns, width // columns)
        return np.asarray(np.einsum("aibj,aibj->ab", blocks, blocks)[counted])

    def kept_share(near: Array, far: Array) -> float:
        weights = np.minimum(_BOLDEST**2 * np.median(far) / (far + 1), 1)
        return float(
            (
                near
                @ weights
                / (far @ weights + _NOISE**2 * counted.sum() * (height // step // rows) * (width // columns))
            )
            ** 0.5
        )

    # Motion blurs one direction only, so the worse one counts.
    ratio = min(
        kept_share(energy(0, _NEAR_PX), energy(0, _FAR_PX)), kept_share(energy(_NEAR_PX, 0), energy(_FAR_PX, 0))
    )
    smooth = _NEAR_PX / _FAR_PX
    return Clarity(min(max((ratio - smooth) / (1 - smooth), 0.0), 1.0), cv2.mean(grey[::step])[0])


def condition_of(seen: Clarity, earlier: Sequence[float]) -> Condition:
    """`earlier` is the sharpness of the last legible keyframes. Smooth concrete is soft throughout, yet legible."""
    if seen.brightness < DARK_BELOW:
        return "dark"
    limit = np.clip(_SUDDEN * np.median(earlier), BLURRED_BELOW, _SOFT_BELOW) if earlier else BLURRED_BELOW
    return "blurred" if seen.sharpness < limit else "legible"


def blur_factor(sharpness: float) -> float:
    """How much wider than in a sharp picture a crack must be to show."""
    return float(np.interp(sharpness, (BLURRED_BELOW, _SOFT_BELOW + 0.05), (2.5, 1)))
