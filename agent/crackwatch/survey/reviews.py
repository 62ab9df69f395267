"""An expert's reviews. They are stored beside what the models said, and never replace it."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from crackwatch.clock import utc_now
from crackwatch.config import GradingSettings, Orientation
from crackwatch.findings.grading import graded, length_by_state, width_class
from crackwatch.model.findings import Crack
from crackwatch.survey.setup import grading_of
from crackwatch.survey.store import Store

_GROWN = 1.25  # a verdict does not cover a crack that later flights have made this much longer


class Review(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    verdict: Literal["accepted", "rejected"] | None = None
    orientation: Orientation | None = None
    gauge_mm: Annotated[float, Field(gt=0, le=500)] | None = None
    note: Annotated[str, Field(max_length=2000)] = ""
    time: str | None = None
    length_px: float | None = None  # of the crack when it was reviewed


def save_review(store: Store, crack: Crack, review: Review) -> None:
    with store.transaction():
        store.add_edit(
            "review",
            "crack",
            crack.id,
            review.model_copy(update={"time": utc_now(), "length_px": crack.length_px}).model_dump_json(),
        )


@dataclass(frozen=True)
class Reviewed:
    found: Crack  # as the models said
    review: Review
    crack: Crack  # with the review's corrections

    @property
    def rejected(self) -> bool:
        return self.review.verdict == "rejected"


def _gauged(crack: Crack, gauge_mm: float, grading: GradingSettings) -> Crack:
    """A gauge reading stands for the whole crack."""
    crack = replace(crack, width_mm=gauge_mm, width_is_upper_bound=False, width_uncertainty_mm=None)
    crack = replace(crack, graded_width_px=crack.width_px, graded_width_mm=gauge_mm, graded_width_is_upper_bound=False)
    if crack.length_mm is None:
        return crack
    lengths_mm, classes = np.array([crack.length_mm]), np.array([width_class(crack, grading)])
    return replace(crack, length_by_state_mm=length_by_state(lengths_mm, classes, crack.spacing_mm, grading))


def reviewed_cracks(store: Store) -> list[Reviewed]:
    """The one view of them that page, report and comparison share. A crack's latest review holds."""
    reviews, grading, result = dict(store.edits("review", "crack")), grading_of(store), []
    for found in (each.finding for each in store.cracks()):
        review = Review.model_validate_json(reviews.get(found.id, "{}"))
        if review.length_px and found.length_px > _GROWN * review.length_px:
            review = review.model_copy(update={"verdict": None})
        crack = replace(found, orientation=review.orientation or found.orientation)
        if review.gauge_mm:
            crack = _gauged(crack, review.gauge_mm, grading)
        result.append(Reviewed(found, review, graded(crack, grading)))
    return result
