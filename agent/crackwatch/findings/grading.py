"""Width classes, the suggested condition state and the alert rules."""

from dataclasses import replace

from crackwatch.config import AlertRule, GradingSettings
from crackwatch.model.findings import Crack


def width_class(crack: Crack, settings: GradingSettings) -> int | None:
    """1 to 3. None without a scale, or where a bound leaves it open."""
    if crack.width_mm is None:
        return None
    narrow, wide = settings.width_limits_mm
    found = 1 + (crack.width_mm >= narrow) + (crack.width_mm > wide)
    return None if crack.width_is_upper_bound and found > 1 else found


def graded(crack: Crack, settings: GradingSettings) -> Crack:
    """With its state, 1 to 3, by width or spacing, whichever is worse. State 4 takes an engineer."""
    close, far = (1000 * limit for limit in settings.spacing_m)
    by_spacing = 1 if crack.spacing_mm is None else 1 + (crack.spacing_mm <= far) + (crack.spacing_mm < close)
    at_worst = width_class(replace(crack, width_is_upper_bound=False), settings)
    known = at_worst and (width_class(crack, settings) or at_worst <= by_spacing)
    return replace(crack, condition_state=max(at_worst or 1, by_spacing) if known else None)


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
