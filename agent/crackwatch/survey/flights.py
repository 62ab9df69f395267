"""Gives each flight a survey of its own, unless it follows the last one as closely as a battery swap."""

import re
import time
from pathlib import Path

from crackwatch.config import Settings
from crackwatch.survey import database


def flight_folder(parent: Path, settings: Settings) -> Path:
    """Folders are numbered, not dated: a Jetson's clock may be wrong after a boot."""
    numbers = [
        int(found[1]) for path in parent.glob("flight-*") if (found := re.fullmatch(r"flight-(\d{4,})", path.name))
    ]
    last = max(numbers, default=0)
    folder = parent / f"flight-{last:04}"
    # A keyframe is stored whenever new surface comes into view, so the last one dates the end of a flight.
    written = [path.stat().st_mtime for path in (*folder.glob("keyframes"), *folder.glob(f"{database.FILE_NAME}*"))]
    if written and 0 <= time.time() - max(written) < 60 * settings.battery_swap_min:
        return folder
    return parent / f"flight-{last + 1:04}"
