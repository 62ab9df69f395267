"""A stored survey as its reviews leave it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from crackwatch.arrays import Array
from crackwatch.config import GradingSettings
from crackwatch.errors import CrackwatchError
from crackwatch.model.findings import Crack
from crackwatch.model.geometry import bounds
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import touching
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.document import survey_document
from crackwatch.survey.reviews import Reviewed, reviewed_cracks
from crackwatch.survey.setup import grading_of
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
        standing = [each for each in reviewed_cracks(store) if not each.rejected]
        return cls(store, surface, survey_document(store, surface), standing, grading_of(store))

    def cracks_in(self, segment: int) -> list[Crack]:
        return [each.crack.on(segment) for each in self.standing if segment in each.crack.segments]

    def standing_near(self, patch: Patch) -> list[Reviewed]:
        cracks, boxes = self._boxes[patch.face.id]
        return [cracks[index] for index in np.flatnonzero(touching(patch.face.shape, boxes, patch.box))]

    @cached_property
    def _boxes(self) -> dict[int, tuple[list[Reviewed], Array]]:
        by_face = {face: [each for each in self.standing if face in each.crack.segments] for face in self.map.faces}
        return {
            face: (own, np.reshape([bounds(np.vstack(each.crack.on(face).paths)) for each in own], (-1, 4)))
            for face, own in by_face.items()
        }
