"""Compares `measure_width` with widths that were measured on site."""

import csv
from pathlib import Path

import numpy as np

from crackwatch import measure_width
from crackwatch.errors import CrackwatchError

_ROWS = 60


def score_widths(table: Path) -> dict[str, float]:
    """Each row has a `width_px`, and a `profile`: the grey levels across the crack, with spaces between them."""
    try:
        rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
        true = np.array([float(row["width_px"]) for row in rows])
        profiles = [np.array(row["profile"].split(), float).round().clip(0, 255).astype(np.uint8) for row in rows]
    except (KeyError, ValueError, TypeError, AttributeError, csv.Error) as error:
        raise CrackwatchError(
            f"{table} needs comma-separated width_px and profile columns of numbers: {error}"
        ) from error
    if not rows:
        raise CrackwatchError(f"{table} has no rows")
    widths = [
        measure_width(np.tile(profile[:, None], (_ROWS, 1, 3)), [((len(profile) - 1) / 2, y) for y in (0, _ROWS - 1)])
        for profile in profiles
    ]
    estimates, errors, are_bounds, stated = np.array([list(vars(width).values()) for width in widths]).T
    read, misses = np.isfinite(estimates), np.abs(estimates - true)
    return {
        "profiles": len(rows),
        "unread": int((~read).sum()),
        "mean_error_px": float(misses[read].mean()),
        "within_two_errors": float((misses <= 2 * errors)[read].mean()),
        "bounds_broken": float(((true > stated) & read)[are_bounds > 0].sum() / max(are_bounds.sum(), 1)),
    }
