"""A stored survey as the engineer's edits leave it: the one view that page, report, labels and comparison read."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

import numpy as np

from crackwatch.arrays import Array
from crackwatch.errors import CrackwatchError
from crackwatch.findings.defects import measured
from crackwatch.model.findings import Crack, Defect, Finding
from crackwatch.model.geometry import bounds
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import touching
from crackwatch.stitch.edges import scales
from crackwatch.survey.comparison import Comparison, stored_comparison
from crackwatch.survey.corrections import EXCLUDED, Corrected
from crackwatch.survey.document import survey_document
from crackwatch.survey.ledger import Ledger, basis
from crackwatch.survey.reviews import Review, combined, corrected_crack, corrected_defect, stored_reviews
from crackwatch.survey.setup import grading_of
from crackwatch.survey.store import Store


@dataclass(frozen=True)
class Reviewed(Generic[Finding]):
    found: Finding  # before its review
    review: Review
    finding: Finding  # with the review's corrections
    name: str  # its id, or the name that it had in an earlier survey
    origin: str = "models"  # or "drawn", or "reshaped"
    former_ids: list[int] = field(default_factory=list)
    stored: list[dict[str, Any]] = field(default_factory=list)  # the reviews that were combined

    @property
    def key(self) -> str:
        return f"{'crack' if isinstance(self.finding, Crack) else 'defect'}-{self.finding.id}"

    @property
    def title(self) -> str:
        return (
            f"Crack {self.name}"
            if isinstance(self.finding, Crack)
            else f"{self.finding.words.capitalize()} {self.name}"
        )

    @property
    def rejected(self) -> bool:
        return self.review.verdict == "rejected"

    @property
    def angle_deg(self) -> float | None:
        """None once it contradicts the orientation that the engineer has set."""
        same = isinstance(self.found, Crack) and self.review.orientation in {None, self.found.orientation}
        return self.found.angle_deg if isinstance(self.found, Crack) and same else None


class _ModelsWord:
    """All that stays the same from one review to the next."""

    def __init__(self, store: Store) -> None:
        self._store, self.version = store, (store.versions()[0], basis(store))
        self.map, self.grading = store.surface_map(), grading_of(store)
        self.scales = {face: scale.mm_per_px if scale else None for face, scale in scales(self.map).items()}
        self.cracks = {each.finding.id: each.finding for each in store.cracks()}
        self.defects = {each.finding.id: each.finding for each in store.defects()}
        self.heirs = {kind: store.heirs(kind) for kind in ("crack", "defect")}
        self._corrected: tuple[object, Corrected] | None = None

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.resumed(self._store)

    def corrected(self, stored: list[tuple[int, str]], withdrawn: set[int]) -> Corrected:
        if not self._corrected or self._corrected[0] != (stored, withdrawn):
            result = Corrected(self.map, self.cracks, self.defects, self.heirs["crack"], lambda: self.ledger.cracks)
            result.apply([json.loads(detail) for _, detail in stored], withdrawn)
            result.defects = {
                key: measured(each, self.scales[each.segment], self.grading) for key, each in result.defects.items()
            }
            self._corrected = (stored, withdrawn), result
        return self._corrected[1]


class ReviewedSurvey:
    def __init__(
        self, store: Store, earlier: "ReviewedSurvey | None" = None, comparison: Comparison | None = None
    ) -> None:
        """What has not changed since the `earlier` view of the same open store is taken from it."""
        reuse = earlier and earlier._models.version == (store.versions()[0], basis(store))
        self._models: _ModelsWord = earlier._models if earlier and reuse else _ModelsWord(store)
        self.store, self.map = store, self._models.map
        self.grading, self.scales = self._models.grading, self._models.scales
        self.comparison = comparison or stored_comparison(store)
        reviews = {kind: stored_reviews(store, kind) for kind in ("crack", "defect")}
        self.change_reviews = {key: Review(**fields) for key, fields in stored_reviews(store, "change").items()}
        withdrawn = {key for key, fields in reviews["defect"].items() if fields.get("verdict") == "rejected"}
        self.corrected = self._models.corrected(store.edits("correct", "survey"), withdrawn)
        taken_in = defaultdict(list)
        for ended, heir in self._models.heirs["defect"].items():
            taken_in[heir].append(ended)
        known = earlier.by_key if earlier else {}
        self.cracks: list[Reviewed[Crack]] = self._reviewed(
            "crack", self.corrected.cracks, reviews, self.corrected.former_ids(), known
        )
        self.defects: list[Reviewed[Defect]] = self._reviewed(
            "defect", self.corrected.defects, reviews, taken_in, known
        )
        self.by_key: dict[str, Reviewed[Any]] = {each.key: each for own in (self.cracks, self.defects) for each in own}
        self.standing = [each for each in self.cracks if not each.rejected]
        self.standing_defects = [each for each in self.defects if not each.rejected and each.finding.kind != EXCLUDED]

    @property
    def all_standing(self) -> list[Reviewed[Any]]:
        return [*self.standing, *self.standing_defects]

    @classmethod
    def of(cls, store: Store, comparison: Comparison | None = None) -> "ReviewedSurvey":
        """One state of a survey that has pictures, whatever an agent adds meanwhile.

        A `comparison` gives the names, where the survey is read-only and could not keep it.
        """
        store.hold_still()
        if not store.keyframe_ids():
            raise CrackwatchError(f"the survey in {store.folder} has no pictures yet")
        return cls(store, comparison=comparison)

    def _reviewed(
        self,
        kind: str,
        findings: dict[int, Any],
        reviews: dict[str, dict[int, dict[str, Any]]],
        former: dict[int, list[int]],
        known: dict[str, Reviewed[Any]],
    ) -> list[Reviewed[Any]]:
        result = []
        for key, found in sorted(findings.items()):
            stored = [reviews[kind][each] for each in (key, *former.get(key, ())) if each in reviews[kind]]
            name = self.comparison.name_of(kind, key) if self.comparison else f"{'D' * (kind == 'defect')}{key}"
            each = known.get(f"{kind}-{key}")
            if not each or each.found is not found or (each.stored, each.name) != (stored, name):
                review, origin = combined(stored, found), self.corrected.origins.get((kind, key), "models")
                finding = (
                    corrected_crack(found, review, self.grading) if kind == "crack" else corrected_defect(found, review)
                )
                each = Reviewed(found, review, finding, name, origin, former.get(key, []), stored)
            result.append(each)
        return result

    @cached_property
    def document(self) -> dict[str, Any]:
        """survey.json."""
        return survey_document(self.store, self.map)

    def highest_number(self, kind: str) -> int:
        """That any name of this survey, or of one before it, can have."""
        return self.store.next_ids()[kind == "defect"] - 1 + (self.comparison.offsets[kind] if self.comparison else 0)

    def standing_near(self, patch: Patch) -> list[Reviewed[Crack]]:
        cracks, boxes = self._boxes[patch.face.id]
        return [cracks[index] for index in np.flatnonzero(touching(patch.face.shape, boxes, patch.box))]

    def cracks_on(self, face: int) -> list[Reviewed[Crack]]:
        return self._boxes[face][0]

    def defects_on(self, face: int) -> list[Reviewed[Defect]]:
        return [each for each in self.standing_defects if each.finding.segment == face]

    @cached_property
    def _boxes(self) -> dict[int, tuple[list[Reviewed[Crack]], Array]]:
        by_face: dict[int, list[Reviewed[Crack]]] = {face: [] for face in self.map.faces}
        for each in self.standing:
            for face in each.finding.segments:
                by_face[face].append(each)
        return {
            face: (own, np.reshape([bounds(np.vstack(each.finding.on(face).paths)) for each in own], (-1, 4)))
            for face, own in by_face.items()
        }
