"""Decides what subscribers must be told, and writes it to the survey's event log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crackwatch.clock import utc_now
from crackwatch.config import ORIENTATIONS, AlertRule
from crackwatch.cracks.census import CrackChanges
from crackwatch.cracks.crack import Crack, simplified
from crackwatch.cracks.grading import meets
from crackwatch.stitch.coverage import CELL_PX
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.store import Store

FORMAT = 1
_PATH_TOLERANCE_PX = 3.0
_EXACT = ("segment", "orientation", "condition_state", "width_is_upper_bound")
# Each measure, and by how much it may change unannounced: an amount and a share, whichever is more.
TOLERANCES = {
    "angle_deg": (1.0, 0.0),
    "length_px": (0.0, 0.02),
    "length_mm": (0.0, 0.02),
    "width_px": (0.1, 0.05),
    "width_mm": (0.02, 0.05),
    "confidence": (0.05, 0.0),
}


def message(**fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, "time": utc_now(), **fields}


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


class Announcer:
    """Call it within the transaction that stores the change, so that neither can outlive the other."""

    def __init__(self, store: Store, rules: Sequence[AlertRule]) -> None:
        self._store, self._rules = store, rules
        self._told: dict[int, Crack] = {}
        self._seq = 0
        for event in store.events("cracks"):
            self._replay(event)
        alerts = list(store.events("alerts"))
        self._alert_seq = len(alerts)
        self._alerted = {(alert["crack_id"], alert["rule"]) for alert in alerts if alert["kind"] == "crack"}
        self._summary: dict[str, Any] = {}
        for summary in store.events("summary"):
            self._summary = {key: value for key, value in summary.items() if key not in {"format", "time"}}

    def cracks(self, changes: CrackChanges) -> None:
        for crack_id in changes.retracted:
            self._tell("retracted", self._told[crack_id])
        for crack_id, counted in sorted(changes.changed.items()):
            crack = counted.crack
            if others := changes.merged.get(crack_id):
                self._tell("merged", crack, merged_ids=others)
            elif crack_id not in self._told:
                self._tell("new", crack)
            elif differs(self._told[crack_id], crack):
                self._tell("updated", crack)
            for rule in self._rules:
                if meets(crack, rule) and not any(
                    (known, rule.name) in self._alerted for known in [crack_id, *(others or [])]
                ):
                    self.alert(
                        "crack",
                        f"{rule.name}: crack {crack_id}, {crack.orientation}, {crack.size_text()}",
                        crack_id=crack_id,
                        rule=rule.name,
                    )
                if meets(crack, rule):
                    self._alerted.add((crack_id, rule.name))

    def alert(self, kind: str, text: str, **details: Any) -> None:
        self._alert_seq += 1
        self._store.log(
            "alerts", message(survey=self._store.survey_id, seq=self._alert_seq, kind=kind, text=text, **details)
        )

    def summary(self, surface: SurfaceMap) -> None:
        orientations = Counter(crack.orientation for crack in self._told.values())
        cracked = {crack.segment for crack in self._told.values()}
        subjects = Counter(surface.segments[segment][0].subject for segment in cracked)
        summary = {
            "survey": self._store.survey_id,
            "seq": self._seq,
            "total": len(self._told),
            "by_orientation": {orientation: orientations[orientation] for orientation in ORIENTATIONS},
            "segments": len(surface.segments),
            "may_count_twice": any(count > 1 for count in subjects.values()),
            "inspected_mpx": round(
                sum(np.count_nonzero(keyframe.inspected) for keyframe in surface.keyframes.values()) * CELL_PX**2 / 1e6,
                1,
            ),
        }
        if summary != self._summary:
            self._summary = summary
            self._store.log("summary", message(**summary))

    def _tell(self, event: str, crack: Crack, **details: Any) -> None:
        crack = replace(crack, paths=[simplified(np.array(path), _PATH_TOLERANCE_PX) for path in crack.paths])
        payload = message(
            survey=self._store.survey_id, seq=self._seq + 1, event=event, crack=crack.as_json(), **details
        )
        self._store.log("cracks", payload)
        self._replay(payload)

    def _replay(self, event: dict[str, Any]) -> None:
        crack = Crack.from_json(event["crack"])
        self._seq, self._told[crack.id] = event["seq"], crack
        for gone in [crack.id] if event["event"] == "retracted" else event.get("merged_ids", []):
            del self._told[gone]
