"""How sharp and how bright a frame is, from a sample of its rows."""

from dataclasses import dataclass

import cv2

from crackwatch.arrays import Grey

_NEAR_PX, _FAR_PX = 2, 8
_ROWS = 64


@dataclass(frozen=True)
class Clarity:
    sharpness: float  # 0 (only smooth slopes) to 1 (all detail is at the pixel's scale)
    brightness: float  # mean grey level


def clarity(grey: Grey) -> Clarity:
    """Compares differences over a short and a long step, which takes the surface's own contrast out."""
    if min(grey.shape) <= 2 * _FAR_PX:
        return Clarity(0.0, float(grey.mean()))
    step = max(len(grey) // _ROWS, 1)

    def difference(down: int, right: int) -> float:
        height, width = len(grey) - _FAR_PX, grey.shape[1] - _FAR_PX
        return cv2.norm(
            grey[:height:step, :width], grey[down : height + down : step, right : width + right], cv2.NORM_L2
        )

    # Motion blurs one direction only, so the worse one counts.
    ratio = min(
        difference(0, _NEAR_PX) / (difference(0, _FAR_PX) + 1), difference(_NEAR_PX, 0) / (difference(_FAR_PX, 0) + 1)
    )
    smooth = _NEAR_PX / _FAR_PX
    return Clarity(min(max((ratio - smooth) / (1 - smooth), 0.0), 1.0), cv2.mean(grey[::step])[0])
