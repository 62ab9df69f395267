"""The latest comparison with an earlier survey, as the later one keeps it: the names handed on, and the changes."""

import zlib
from typing import Literal

from pydantic import BaseModel, ConfigDict

from crackwatch.survey.reviews import stored_reviews
from crackwatch.survey.store import Store

Kind = Literal["new", "longer", "wider", "larger", "cannot_tell", "outside_old_survey", "not_found", "not_covered"]


class Change(BaseModel):
    """docs/report.md describes the fields that users get."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    old_ids: list[int] = []
    new_id: int | None = None
    text: str
    name: str
    defect: str | None = None
    old_defect_ids: list[int] = []
    new_defect_id: int | None = None
    verdict: Literal["accepted", "rejected"] | None = None
    note: str = ""
    id: int = 0

    def identified(self, old_survey: str) -> "Change":
        """The same change has the same id each time, so that its review stays with it."""
        what = old_survey, self.kind, self.old_ids, self.new_id, self.old_defect_ids, self.new_defect_id
        return self.model_copy(update={"id": zlib.crc32(repr(what).encode()) % 10**9})


class PlacedChange(BaseModel):
    change: Change
    segment: int | None = None  # of the later survey
    paths: list[list[list[float]]] = []  # what has changed
    before: str | None = None  # JPEG files of the same place, in base64
    after: str | None = None


class Comparison(BaseModel):
    old_survey: str
    old_flown: str
    names: dict[str, dict[int, str]]  # by kind and id
    offsets: dict[str, int]  # by kind: the highest number that earlier surveys have used
    changes: list[PlacedChange]

    def name_of(self, kind: str, finding_id: int) -> str:
        return self.names[kind].get(finding_id) or f"{'D' * (kind == 'defect')}{finding_id + self.offsets[kind]}"

    def reviewed(self, store: Store) -> list[PlacedChange]:
        """With the later survey's verdicts and notes, and without those that are rejected."""
        reviews, result = stored_reviews(store, "change"), []
        for each in self.changes:
            said = {key: value for key, value in reviews.get(each.change.id, {}).items() if key in {"verdict", "note"}}
            result.append(each.model_copy(update={"change": each.change.model_copy(update=said)}))
        return [each for each in result if each.change.verdict != "rejected"]


def stored_comparison(store: Store) -> Comparison | None:
    detail = store.latest_edit("comparison", "survey")
    return Comparison.model_validate_json(detail) if detail else None
