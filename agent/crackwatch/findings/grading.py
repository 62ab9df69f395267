"""Width classes, the suggested condition state and the alert rules."""

from dataclasses import replace

import numpy as np

from crackwatch.arrays import Array
from crackwatch.config import AlertRule, GradingSettings
from crackwatch.model.findings import REBAR, SPALLING, Crack, Defect, kind_of


def width_classes(widths_mm: Array, are_bounds: Array, settings: GradingSettings) -> Array:
    """1 to 3; or 0 where a bound leaves it open."""
    narrow, wide = settings.width_limits_mm
    classes = 1 + (widths_mm >= narrow).astype(int) + (widths_mm > wide)
    return np.where(are_bounds & (classes > 1), 0, classes)


def width_class(crack: Crack, settings: GradingSettings) -> int:
    """That of its widest stretch; 0 also without a scale."""
    if crack.graded_width_mm is None:
        return 0
    return int(width_classes(np.array(crack.graded_width_mm), np.array(crack.graded_width_is_upper_bound), settings))


def _spacing_class(spacing_mm: float | None, settings: GradingSettings) -> int:
    close, far = (1000 * limit for limit in settings.spacing_m)
    return 1 if spacing_mm is None else 1 + (spacing_mm <= far) + (spacing_mm < close)


def length_by_state(
    lengths_mm: Array, classes: Array, spacing_mm: float | None, settings: GradingSettings
) -> dict[str, float]:
    """Shares a crack's length out by each stretch's width class. All of a network is as bad as its spacing."""
    least = _spacing_class(spacing_mm, settings)
    states = np.where((classes == 0) & (least < 3), 0, np.maximum(classes, least))
    totals = np.bincount(states, lengths_mm, 4).round(1).tolist()
    return dict(zip(("unknown", "1", "2", "3"), totals, strict=True))


def graded(crack: Crack, settings: GradingSettings) -> Crack:
    """With its state, 1 to 3, by width or spacing, whichever is worse; and why. State 4 takes an engineer."""
    by_width, by_spacing = width_class(crack, settings), _spacing_class(crack.spacing_mm, settings)
    at_worst = width_class(replace(crack, graded_width_is_upper_bound=False), settings)
    narrow, wide = settings.width_limits_mm
    state: int | None = None
    if not at_worst:
        reason = "no scale is known"
    elif by_spacing > 1 and by_spacing >= at_worst and by_spacing > by_width:
        state, reason = by_spacing, f"map cracking with cells of {crack.spacing_mm:.0f} mm"
    elif not by_width:
        reason = f"the camera cannot resolve its width, which is {crack.graded_width_text()}"
    else:
        limits = (f"under {narrow:g}", f"from {narrow:g} to {wide:g}", f"over {wide:g}")[by_width - 1]
        state, reason = by_width, f"its widest stretch is {crack.graded_width_text()}: {limits} mm"
    return replace(crack, condition_state=state, state_reason=reason)


def graded_defect(defect: Defect, settings: GradingSettings) -> Defect:
    """A camera sees neither a spall's depth nor a bar's loss of section, so the engineer may find it worse."""
    state, reason, kind = None, "there is no rule for this kind", kind_of(defect.kind)
    if kind == REBAR:
        state, reason = 2, "a bar is exposed; with loss of section it is poor"
    elif kind == SPALLING and defect.across_mm is None:
        reason = "no scale is known"
    elif kind == SPALLING and (defect.across_mm or 0) > settings.spall_mm:
        state, reason = 3, f"it is {defect.across_mm:.0f} mm across: over {settings.spall_mm:g} mm"
    elif kind == SPALLING:
        state, reason = (
            2,
            f"it is {defect.across_mm:.0f} mm across: up to {settings.spall_mm:g} mm; its depth is unknown",
        )
    return replace(defect, condition_state=state, state_reason=reason)


def defect_meets(defect: Defect, rule: AlertRule) -> bool:
    named = rule.defect is not None and kind_of(rule.defect) == kind_of(defect.kind)
    return named and (defect.area_m2 or 0) >= (rule.min_area_m2 or 0)


def meets(crack: Crack, rule: AlertRule) -> bool:
    known = not crack.graded_width_is_upper_bound
    pairs = (
        (rule.min_width_mm, crack.graded_width_mm if known else None),
        (rule.min_width_px, crack.graded_width_px if known else None),
        (rule.min_length_mm, crack.length_mm),
        (rule.min_length_px, crack.length_px),
    )
    if rule.defect or (rule.without_scale and crack.length_mm is not None):
        return False
    return rule.orientation in {None, crack.orientation} and all(
        limit is None or (value is not None and value >= limit) for limit, value in pairs
    )
