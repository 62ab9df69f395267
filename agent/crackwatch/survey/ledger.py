"""A survey's map and findings in memory, kept in step with each other, the store and the event log."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import NamedTuple

from crackwatch.config import CrackSettings, Settings
from crackwatch.errors import CrackwatchError
from crackwatch.findings.census import Census
from crackwatch.findings.defects import DefectCensus
from crackwatch.model.findings import SPALLING, kind_of
from crackwatch.survey.events import Announcer
from crackwatch.survey.reviews import verdicts
from crackwatch.survey.setup import grading_of
from crackwatch.survey.store import Store


class Basis(NamedTuple):
    """The edits that the models' findings themselves depend on."""

    scales: list[tuple[int, str]]
    names: list[tuple[int, str]]
    gradings: list[tuple[int, str]]
    taken_in: list[tuple[int, str]]
    rejected_spalls: set[int]  # the cracks in them count again


def basis(store: Store) -> Basis:
    rejected = {key for key, verdict in verdicts(store, "defect").items() if verdict == "rejected"}
    spalls = (
        {each.finding.id for each in store.defects() if kind_of(each.finding.kind) == SPALLING} if rejected else set()
    )
    return Basis(
        store.edits("scale", "patch"),
        store.edits("name", "segment"),
        store.edits("grading", "survey"),
        store.edits("take_in", "patch"),
        rejected & spalls,
    )


class Ledger:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self.map = store, store.surface_map()
        (next_crack, next_defect), reviewed = store.next_ids(), verdicts(store, "crack")
        outlined = cache(lambda source: store.sources()[source].setup.get("outlined", ()))
        self.defects = DefectCensus(
            self.map,
            store.defects(),
            next_defect,
            settings.grading,
            lambda keyframe: outlined(keyframe.source),
            verdicts(store, "defect"),
        )
        self.cracks = Census(
            self.map, store.samples, settings, store.cracks(), next_crack, reviewed, self.defects.hides
        )
        self._rules = settings.alerts

    @cached_property
    def announcer(self) -> Announcer:
        return Announcer(self._store, self.map, self._rules)

    @classmethod
    def resumed(cls, store: Store) -> "Ledger":
        """With the survey's own limits, and no alert rules: nobody is in the air."""
        if not (sources := store.sources()):
            raise CrackwatchError(f"the survey in {store.folder} has no pictures yet")
        limits = CrackSettings(**sources[-1].setup["cracks"])
        return cls(store, Settings(cracks=limits, grading=grading_of(store), alerts=()))

    @contextmanager
    def transaction(self, *, final: bool = False) -> Iterator[None]:
        """One that ends by storing the map's changes, and what they do to the findings."""
        with self._store.transaction():
            yield
            changes = self.map.take_changes()
            moved = sorted(changes.moved | {patch.id for patch in changes.removed})
            self._store.save_map(self.map, changes)
            defects, disturbed = self.defects.update(moved, final=final)
            cracks = self.cracks.update(moved, disturbed, final=final)
            self._store.save_findings("defect", defects, self.defects.next_id)
            self._store.save_findings("crack", cracks, self.cracks.next_id)
            self.announcer.defects(defects)
            self.announcer.cracks(cracks)
            self.announcer.summary()
        touched = [*filter(None, map(self.map.patches.get, changes.moved)), *changes.removed]
        self.announcer.news.moved += sorted({patch.keyframe.id for patch in touched})
        for keyframe_id in {patch.keyframe.id for patch in changes.removed} - self.map.keyframes.keys():
            self._store.picture_path(keyframe_id).unlink(missing_ok=True)

    def faces_with_findings(self) -> set[int]:
        return self._store.faces_with_findings(self.map)
