"""A stored survey as its reviews leave it."""

from dataclasses import dataclass
from typing import Any

from crackwatch.config import GradingSettings
from crackwatch.errors import CrackwatchError
from crackwatch.findings.crack import Crack
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.document import survey_document
from crackwatch.survey.reviews import Reviewed, grading_of, standing_cracks
from crackwatch.survey.store import Store


@dataclass(frozen=True)
class ReviewedSurvey:
    store: Store
    map: SurfaceMap
    document: dict[str, Any]  # survey.json
    standing: list[Reviewed]  # the cracks that were not rejected
    grading: GradingSettings

    @classmethod
    def of(cls, store: Store) -> "ReviewedSurvey":
        store.hold_still()
        if not (surface := store.surface_map()).keyframes:
            raise CrackwatchError(f"the survey in {store.folder} has no pictures yet")
        return cls(store, surface, survey_document(store, surface), standing_cracks(store, surface), grading_of(store))

    def cracks_in(self, segment: int) -> list[Crack]:
        return [each.crack for each in self.standing if each.crack.segment == segment]
