"""An engineer's reviews. They are stored beside what the models said, and never replace it."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from crackwatch.config import ORIENTATIONS, GradingSettings, Orientation
from crackwatch.errors import CrackwatchError
from crackwatch.findings.grading import graded, length_by_state, width_class
from crackwatch.model.findings import Crack, Defect
from crackwatch.survey.store import Store

Verdict = Literal["accepted", "rejected"]
State = Annotated[int, Field(ge=1, le=4)]
_GROWN = 1.25  # a verdict does not cover a finding that later flights have made this much larger
_MM_PER_UNIT = {"": 1, "mm": 1, "cm": 10, "um": 0.001, "μm": 0.001, "in": 25.4, '"': 25.4}
_WIDEST_MM = 500
_SET_IN_REVIEW = "set in review"


class Review(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    verdict: Verdict | None = None
    orientation: Orientation | None = None
    gauge_mm: float | None = None
    gauge_is_bound: bool = False
    state: State | None = None
    note: str = ""
    time: str | None = None
    length_px: float | None = None  # of a crack when it got its verdict
    area_px: float | None = None  # likewise of an area
    readings: tuple[str, ...] = ()  # all gauge readings, where cracks that had one each have become one

    @property
    def gauge_text(self) -> str:
        return f"{'under ' * self.gauge_is_bound}{self.gauge_mm:g} mm" if self.gauge_mm else ""


def read_gauge(text: str) -> dict[str, Any]:
    """A review's fields from what an inspector writes: `0.4 mm`, `0,4`, `<0.1` or `0.016 in`."""
    if not (plain := "".join(text.casefold().split())):
        return {"gauge_mm": None, "gauge_is_bound": False}
    found = re.fullmatch(r"(<=?|≤|under)?(\d*[.,]?\d+)(.*?)\.?", plain)
    if not found or not 0 < (mm := float(found[2].replace(",", ".")) * _MM_PER_UNIT.get(found[3], 0)) <= _WIDEST_MM:
        raise CrackwatchError(f"the gauge reading {text!r} is not a width; write it like 0.4 mm, <0.1 or 0.016 in")
    return {"gauge_mm": round(mm, 4), "gauge_is_bound": bool(found[1])}


def stored_reviews(store: Store, kind: str) -> dict[int, dict[str, Any]]:
    """The fields of each. A later row overrides those that it states."""
    reviews: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for target, detail in store.edits("review", kind):
        reviews[target] |= json.loads(detail)
    return dict(reviews)


def verdicts(store: Store, kind: str) -> dict[int, str | None]:
    """Of each finding that was reviewed, under its own id or one that it has taken in."""
    reviews, heirs = stored_reviews(store, kind), store.heirs(kind)
    return {heirs[key]: None for key in reviews if key in heirs} | {
        key: own.get("verdict") for key, own in reviews.items()
    }


def combined(stored: Sequence[dict[str, Any]], finding: Crack | Defect) -> Review:
    """Of all the findings that have become this one. The widest reading and the worst state hold."""
    reviews = [Review(**fields) for fields in stored]
    judged, gauged = [each for each in reviews if each.verdict], [each for each in reviews if each.gauge_mm]
    size = finding.length_px if isinstance(finding, Crack) else finding.area_px or 0
    covered = sum(each.length_px or each.area_px or size for each in judged)
    agreed = len({each.verdict for each in judged}) == 1 and size <= _GROWN * covered
    widest = max(gauged, key=lambda each: (not each.gauge_is_bound, each.gauge_mm), default=Review())
    orientations = {each.orientation for each in reviews} - {None}
    return Review(
        verdict=judged[0].verdict if agreed else None,
        orientation=orientations.pop() if len(orientations) == 1 else None,
        gauge_mm=widest.gauge_mm,
        gauge_is_bound=widest.gauge_is_bound,
        state=max((each.state for each in reviews if each.state), default=None),
        note=" / ".join(dict.fromkeys(each.note for each in reviews if each.note)),
        time=max((each.time for each in reviews if each.time), default=None),
        readings=tuple(dict.fromkeys(each.gauge_text for each in gauged)),
    )


def _gauged(crack: Crack, mm: float, is_bound: bool, grading: GradingSettings) -> Crack:
    """A gauge reading stands for the whole crack, in each of its widths."""
    px = round(mm * crack.length_px / crack.length_mm, 2) if crack.length_mm else crack.width_px
    crack = replace(crack, width_mm=mm, max_width_mm=mm, graded_width_mm=mm, width_uncertainty_mm=None)
    crack = replace(crack, width_px=px, max_width_px=px, graded_width_px=px)
    crack = replace(crack, width_is_upper_bound=is_bound, graded_width_is_upper_bound=is_bound)
    if crack.length_mm is None:
        return crack
    lengths_mm, classes = np.array([crack.length_mm]), np.array([width_class(crack, grading)])
    return replace(crack, length_by_state_mm=length_by_state(lengths_mm, classes, crack.spacing_mm, grading))


def _turned(crack: Crack, orientation: Orientation) -> Crack:
    def all_of(length: float) -> dict[Orientation, float]:
        return {each: length * (each == orientation) for each in ORIENTATIONS}

    in_mm = all_of(crack.length_mm) if crack.length_mm else None
    return replace(
        crack, orientation=orientation, length_by_orientation_px=all_of(crack.length_px), length_by_orientation_mm=in_mm
    )


def corrected_crack(crack: Crack, review: Review, grading: GradingSettings) -> Crack:
    if review.orientation and review.orientation != crack.orientation:
        crack = _turned(crack, review.orientation)
    crack = graded(
        _gauged(crack, review.gauge_mm, review.gauge_is_bound, grading) if review.gauge_mm else crack, grading
    )
    if review.state:
        shares = {str(review.state): crack.length_mm} if crack.length_mm else None
        crack = replace(crack, condition_state=review.state, state_reason=_SET_IN_REVIEW, length_by_state_mm=shares)
    return crack


def corrected_defect(defect: Defect, review: Review) -> Defect:
    return replace(defect, condition_state=review.state, state_reason=_SET_IN_REVIEW) if review.state else defect
