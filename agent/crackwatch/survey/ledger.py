"""A survey's map and findings in memory, kept in step with each other, the store and the event log."""

from collections.abc import Iterator
from contextlib import contextmanager

from crackwatch.config import CrackSettings, GradingSettings, Settings
from crackwatch.errors import CrackwatchError
from crackwatch.findings.census import Census
from crackwatch.findings.defects import DefectCensus
from crackwatch.survey.events import Announcer
from crackwatch.survey.setup import grading_of
from crackwatch.survey.store import Store


class Ledger:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self.map = store, store.surface_map()
        (next_crack, next_defect), reviewed = store.next_ids(), dict(store.edits("review", "crack"))
        self.cracks = Census(self.map, store.samples, settings, store.cracks(), next_crack, reviewed)
        self.defects = DefectCensus(self.map, store.defects(), next_defect)
        self.announcer = Announcer(store, self.map, settings.alerts)

    @classmethod
    def resumed(cls, store: Store, grading: GradingSettings | None = None) -> "Ledger":
        """With the survey's own limits, and no alert rules: nobody is in the air."""
        if not (sources := store.sources()):
            raise CrackwatchError(f"the survey in {store.folder} has no pictures yet")
        limits = CrackSettings(**sources[-1].setup["cracks"])
        return cls(store, Settings(cracks=limits, grading=grading or grading_of(store), alerts=()))

    @contextmanager
    def transaction(self, *, final: bool = False) -> Iterator[None]:
        """One that ends by storing the map's changes, and what they do to the findings."""
        with self._store.transaction():
            yield
            changes = self.map.take_changes()
            moved = sorted(changes.moved | {patch.id for patch in changes.removed})
            self._store.save_map(self.map, changes)
            defects, cracks = self.defects.update(moved), self.cracks.update(moved, final=final)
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
        cracked = {face for each in self.cracks.counted.values() for face in each.finding.segments}
        return cracked | {each.finding.segment for each in self.defects.counted.values()}
