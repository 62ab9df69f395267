"""Decides what subscribers must be told, and writes it to the survey's event log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from crackwatch.config import ORIENTATIONS, AlertRule
from crackwatch.findings.grading import defect_meets, meets
from crackwatch.model.cells import CELL_PX
from crackwatch.model.findings import Changes, Crack, Defect
from crackwatch.model.geometry import simplified
from crackwatch.model.keyframe import Subject
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.payloads import AlertEvent, CrackEvent, DefectEvent, Matrix, Summary, rounded
from crackwatch.survey.reduction import within
from crackwatch.survey.store import Store

_DEFECT_TOLERANCE_PX, _AREA_TOLERANCE = 16, 0.05
_PATH_TOLERANCE_PX = 3.0
_EXACT = ("segment", "segments", "orientation", "condition_state", "width_is_upper_bound", "runs_off")
# Each measure, and by how much it may change unannounced: an amount and a share, whichever is more.
TOLERANCES = {
    "angle_deg": (1.0, 0.0),
    "length_px": (0.0, 0.02),
    "length_mm": (0.0, 0.02),
    "width_px": (0.1, 0.05),
    "width_mm": (0.02, 0.05),
    "graded_width_px": (0.1, 0.05),
    "graded_width_mm": (0.02, 0.05),
    "confidence": (0.05, 0.0),
}


@dataclass
class News:
    """What has been stored since the links were last told."""

    added: list[int] = field(default_factory=list)  # keyframes
    moved: list[int] = field(default_factory=list)  # keyframes that were added, moved or removed
    findings: list[tuple[str, int]] = field(default_factory=list)  # by kind and id
    alerts: list[AlertEvent] = field(default_factory=list)


def differs(told: Crack, now: Crack) -> bool:
    for key, (amount, share) in TOLERANCES.items():
        before, after = getattr(told, key), getattr(now, key)
        if (before is None) != (after is None) or (
            after is not None and abs(after - before) > max(amount, share * after)
        ):
            return True
    return any(getattr(told, key) != getattr(now, key) for key in _EXACT) or (
        told.slope != now.slope and 1 < now.angle_deg < 89
    )


def _defect_differs(told: Defect, now: Defect) -> bool:
    areas = [(told.area_px or 0, now.area_px or 0), (told.area_m2 or 0, now.area_m2 or 0)]
    return (
        (told.segment, told.condition_state) != (now.segment, now.condition_state)
        or np.abs(np.subtract(told.box, now.box)).max() > _DEFECT_TOLERANCE_PX
        or any(abs(after - before) > _AREA_TOLERANCE * after for before, after in areas)
    )


def _coarse(paths: list[list[list[float]]]) -> list[list[list[float]]]:
    return [simplified(np.array(path), _PATH_TOLERANCE_PX) for path in paths]


class Announcer:
    """Call it within the transaction that stores the change, so that neither can outlive the other."""

    def __init__(self, store: Store, surface: SurfaceMap, rules: Sequence[AlertRule]) -> None:
        self._store, self._map, self._rules = store, surface, rules
        self.news = News()
        self.subject = Subject()  # what is being flown, for alerts that have no place
        self._names: dict[tuple[str, int], Subject] = {}  # as last told of each finding
        self._seq: Counter[str] = Counter()
        self._announced: dict[int, Crack] = {}
        self._announced_defects: dict[int, Defect] = {}
        self._alerted: set[tuple[str, int | None, str | None]] = set()
        self._alert_kinds: set[str] = set()
        self._summary: dict[str, Any] = {}
        for topic, kind in (("cracks", CrackEvent), ("defects", DefectEvent), ("alerts", AlertEvent)):
            for payload in store.events(topic):
                self._remember(topic, kind.model_validate(payload))
        for payload in store.events("summary"):
            self._summary = payload | {"time": None}

    def cracks(self, changes: Changes[Crack]) -> None:
        for crack_id in changes.retracted:
            self._tell("retracted", self._announced[crack_id])
        for crack_id, counted in sorted(changes.changed.items()):
            crack, others = counted.finding, changes.merged.get(crack_id, [])
            renamed = self._names.get(("cracks", crack_id)) != self._subject(crack.segment)
            if others or renamed or crack_id not in self._announced or differs(self._announced[crack_id], crack):
                self._tell("merged" if others else "updated" if crack_id in self._announced else "new", crack, others)
            for rule in (rule for rule in self._rules if meets(crack, rule)):
                if self._is_first("crack", [crack_id, *others], rule):
                    text = f"Crack {crack_id} is {rule.name}: {crack.size_text()}"
                    self.alert("crack", text, crack_id=crack_id, rule=rule.name, segment=crack.segment)

    def defects(self, changes: Changes[Defect]) -> None:
        for told in filter(None, map(self._announced_defects.get, changes.retracted)):
            self._log("defects", DefectEvent, event="retracted", defect=told)
        for defect_id, each in sorted(changes.changed.items()):
            before, defect = self._announced_defects.get(defect_id), each.finding
            others = [other for other in changes.merged.get(defect_id, []) if other in self._announced_defects]
            renamed = self._names.get(("defects", defect_id)) != self._subject(defect.segment)
            if others or renamed or not before or _defect_differs(before, defect):
                event, pose = "merged" if others else "updated" if before else "new", self._pose(defect)
                told = replace(defect, outline=_coarse([defect.outline])[0])
                self._log(
                    "defects", DefectEvent, event=event, defect=told, merged_ids=others, surface_from_keyframe=pose
                )
                self.news.findings.append(("defect", defect_id))
            for rule in (rule for rule in self._rules if defect_meets(defect, rule)):
                if self._is_first("defect", [defect_id, *others], rule):
                    text = f"{defect.words.capitalize()} D{defect_id}: {defect.size_text()}"
                    self.alert("defect", text, defect_id=defect_id, rule=rule.name, segment=defect.segment)

    def _is_first(self, kind: str, ids: list[int], rule: AlertRule) -> bool:
        """Whether a finding, under its id or one that it has taken in, meets this rule for the first time."""
        first = not any((kind, known, rule.name) in self._alerted for known in ids)
        self._alerted.add((kind, ids[0], rule.name))
        return first

    def alert(self, kind: str, text: str, **details: Any) -> None:
        self._log("alerts", AlertEvent, kind=kind, text=text, **details)

    def has_alerted(self, kind: str) -> bool:
        return kind in self._alert_kinds

    def summary(self) -> None:
        surface, orientations = self._map, Counter(crack.orientation for crack in self._announced.values())
        summary = Summary(
            survey=self._store.survey_id,
            seq=self._seq["cracks"],
            total=len(self._announced),
            by_orientation={orientation: orientations[orientation] for orientation in ORIENTATIONS},
            defects_seq=self._seq["defects"],
            alerts_seq=self._seq["alerts"],
            segments=len(surface.concrete_faces()),
            may_count_twice=surface.may_count_twice(crack.segment for crack in self._announced.values()),
            inspected_mpx=round(
                sum(np.count_nonzero(patch.covered) for patch in surface.patches.values()) * CELL_PX**2 / 1e6,
                1,
            ),
        )
        if (content := summary.model_dump() | {"time": None}) != self._summary:
            self._summary = content
            self._store.log("summary", summary.model_dump_json())

    def _subject(self, segment: int | None) -> Subject:
        return self._map.faces[segment].subject if segment in self._map.faces else self.subject

    def _pose(self, finding: Crack | Defect) -> Matrix | None:
        patch = self._map.patch_at(finding.keyframe, finding.segment)
        return rounded(patch.surface_from_frame) if patch else None

    def _tell(self, event: str, crack: Crack, merged_ids: Sequence[int] = ()) -> None:
        parts = [replace(part, paths=_coarse(part.paths)) for part in crack.parts]
        crack = replace(crack, paths=_coarse(crack.paths), parts=parts)
        self._log(
            "cracks",
            CrackEvent,
            event=event,
            crack=crack,
            merged_ids=merged_ids,
            surface_from_keyframe=self._pose(crack),
        )
        self.news.findings.append(("crack", crack.id))

    def _log(self, topic: str, model: type[CrackEvent | DefectEvent | AlertEvent], /, **fields: Any) -> None:
        finding = fields.get("crack") or fields.get("defect")
        subject = self._subject(finding.segment if finding else fields.get("segment"))
        event = model(survey=self._store.survey_id, seq=self._seq[topic] + 1, **vars(subject), **fields)
        self._store.log(topic, within(event.model_dump_json()))
        self._remember(topic, event)
        if isinstance(event, AlertEvent):
            self.news.alerts.append(event)

    def _remember(self, topic: str, event: CrackEvent | DefectEvent | AlertEvent) -> None:
        self._seq[topic] = event.seq
        if isinstance(event, AlertEvent):
            self._alerted.add((event.kind, event.crack_id or event.defect_id, event.rule))
            self._alert_kinds.add(event.kind)
        elif isinstance(event, CrackEvent):
            event.apply(self._announced, event.crack.id, event.crack)
            self._names[topic, event.crack.id] = Subject(event.bridge, event.element, event.face)
        else:
            event.apply(self._announced_defects, event.defect.id, event.defect)
            self._names[topic, event.defect.id] = Subject(event.bridge, event.element, event.face)
