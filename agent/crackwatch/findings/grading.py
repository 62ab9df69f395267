"""Millimetres, the suggested condition state and the alert rules."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy

from crackwatch.config import AlertRule, GradingSettings
from crackwatch.findings.crack import Crack
from crackwatch.model.geometry import lengths, resampled

_SPACING_STEP_MM = 25
_BESIDE_COSINE = 0.25
_PROBES = 24


def condition_state(crack: Crack, settings: GradingSettings) -> int | None:
    """1 to 3, by width or spacing, whichever is worse. State 4 takes an engineer."""
    if crack.width_mm is None:
        return None
    narrow, wide = settings.width_limits_mm
    by_width = 1 + (crack.width_mm >= narrow) + (crack.width_mm > wide)
    close, far = (1000 * limit for limit in settings.spacing_m)
    by_spacing = 1 if crack.spacing_mm is None else 1 + (crack.spacing_mm <= far) + (crack.spacing_mm < close)
    if crack.width_is_upper_bound and by_width > by_spacing:
        return None  # the camera cannot tell which state it is
    return max(by_width, by_spacing)


def in_millimetres(crack: Crack, mm_per_px: float | None, settings: GradingSettings) -> Crack:
    if mm_per_px is None:
        return crack
    crack = replace(
        crack,
        length_mm=round(crack.length_px * mm_per_px, 1),
        length_by_orientation_mm={
            key: round(length * mm_per_px, 1) for key, length in crack.length_by_orientation_px.items()
        },
        width_mm=round(crack.width_px * mm_per_px, 3),
        max_width_mm=round(crack.max_width_px * mm_per_px, 3),
        width_uncertainty_mm=round(crack.width_uncertainty_px * mm_per_px, 3),
    )
    return replace(crack, condition_state=condition_state(crack, settings))


def spacings_mm(cracks: Sequence[Crack], mm_per_px: float, settings: GradingSettings) -> list[float | None]:
    """For each crack of one segment, the median distance across to the next crack or branch, if within the limits."""
    lines = [
        (index, resampled(np.array(path) * mm_per_px, _SPACING_STEP_MM))
        for index, crack in enumerate(cracks)
        for path in crack.paths
    ]
    points = np.vstack([line for _, line in lines])
    # Five steps even out the wander, which would otherwise point the probes askew.
    ahead = np.vstack(
        [
            line[np.minimum(np.arange(len(line)) + 5, len(line) - 1)] - line[np.maximum(np.arange(len(line)) - 5, 0)]
            for _, line in lines
        ]
    )
    ahead /= lengths(ahead)[:, None] + 1e-9
    line_of = np.repeat(np.arange(len(lines)), [len(line) for _, line in lines])
    first_of = np.searchsorted(np.array([index for index, _ in lines])[line_of], np.arange(len(cracks) + 1))
    tree, spacings = scipy.spatial.KDTree(points), []
    for first, end in pairwise(first_of):
        distances = []
        for probe in range(first, end, (end - first) // _PROBES + 1):
            others = np.array(tree.query_ball_point(points[probe], 1000 * settings.spacing_m[1]))
            offsets = points[others[line_of[others] != line_of[probe]]] - points[probe]
            beside = np.abs(offsets @ ahead[probe]) <= _BESIDE_COSINE * lengths(offsets) + _SPACING_STEP_MM / 2
            distances.append(lengths(offsets[beside]).min(initial=np.inf))
        median = float(np.median(distances))
        spacings.append(round(median) * 1.0 if np.isfinite(median) else None)
    return spacings


def meets(crack: Crack, rule: AlertRule) -> bool:
    known = not crack.width_is_upper_bound
    pairs = (
        (rule.min_width_mm, crack.width_mm if known else None),
        (rule.min_width_px, crack.width_px if known else None),
        (rule.min_length_mm, crack.length_mm),
        (rule.min_length_px, crack.length_px),
    )
    return rule.orientation in {None, crack.orientation} and all(
        limit is None or (value is not None and value >= limit) for limit, value in pairs
    )
