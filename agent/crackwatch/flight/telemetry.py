"""Connects to the autopilot, whose library is an extra."""

from typing import TYPE_CHECKING

from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError

if TYPE_CHECKING:
    from crackwatch.link.autopilot import Autopilot


def needs_range(settings: Settings) -> bool:
    """Whether the scale hangs on a rangefinder."""
    has_focal = settings.focal_px or settings.focal_35mm or settings.calibration
    return bool(has_focal) and not (settings.mm_per_px or settings.marker_mm or settings.standoff_m)


def connect_autopilot(settings: Settings) -> "Autopilot":
    try:
        from crackwatch.link.autopilot import Autopilot
    except ImportError as error:
        raise CrackwatchError('pymavlink is not installed; in the checkout, run: pip install ".[mavlink]"') from error
    return Autopilot(str(settings.mavlink), settings.camera, needs_range=needs_range(settings))
