"""What has changed between two surveys of one structure."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Points
from crackwatch.errors import CrackwatchError
from crackwatch.ground.compare import areas
from crackwatch.ground.compare.alignment import Carrier, ties
from crackwatch.ground.compare.cracks import CrackLayer, Found, Overlay
from crackwatch.ground.compare.evidence import Evidence, Showing
from crackwatch.model import outlines
from crackwatch.model.findings import Crack, lines_on
from crackwatch.model.geometry import project, simplified
from crackwatch.survey.comparison import Change, Comparison, PlacedChange
from crackwatch.survey.flown import flown_text
from crackwatch.survey.pictures import jpeg
from crackwatch.survey.reviewed import Reviewed, ReviewedSurvey
from crackwatch.survey.store import Store

_PICTURE_SIZE, _MOST_PICTURES, _TICK_BGR = (400, 300), 200, (66, 228, 240)
_UNLISTED_BEFORE: dict[Showing, Found] = {
    "absent": Found("new", "the earlier picture shows sound concrete there"),
    "unclear": Found("cannot_tell", "the earlier picture could not have shown it"),
    "unseen": Found("outside_old_survey", "the earlier survey did not see the place"),
}
_UNLISTED_NOW: dict[Showing, Found] = {
    "absent": Found("not_found", "the new picture shows sound concrete there"),
    "there": Found("cannot_tell", "it still shows in the new picture, but the new survey does not list it"),
    "unclear": Found("cannot_tell", "the new picture could not have shown it"),
    "unseen": Found("not_covered", "the new survey did not see the place"),
}


class _Comparer:
    def __init__(self, old: ReviewedSurvey, new: ReviewedSurvey) -> None:
        self.ties, self._old, self._new = ties(new, old), old, new
        self._into_old, self._into_new = Carrier(self.ties), Carrier([tie.reversed() for tie in self.ties])
        self._back, self._forward = Evidence(new, old, self._into_old), Evidence(old, new, self._into_new)
        self._matches: dict[str, list[Reviewed[Any]]] = {}  # by the new finding's key
        self._pictures = 0

    def comparison(self) -> Comparison:
        layers = CrackLayer(self._old), CrackLayer(self._new)
        found = [*self._new_cracks(*layers), *self._new_areas()]
        draft = Comparison(
            old_survey=self._old.store.survey_id, old_flown=flown_text(self._old), changes=[], **self._names()
        )
        changes = [self._of_new(each, what, draft) for each, what in sorted(found, key=lambda pair: pair[0].found.id)]
        matched = {each.key for own in self._matches.values() for each in own}
        for each in (each for each in self._old.all_standing if each.key not in matched):
            if isinstance(each.found, Crack):
                showing = Overlay(each, *layers, self._into_new, self._forward).showing()
            else:
                showing = self._forward.within(each.found.segment, np.array(each.found.outline), [])
            changes.append(self._of_old(each, _UNLISTED_NOW[showing]))
        return draft.model_copy(update={"changes": changes})

    def _new_cracks(self, old: CrackLayer, new: CrackLayer) -> Iterator[tuple[Reviewed[Any], Found]]:
        for each in sorted(self._new.standing, key=lambda each: each.found.keyframe):  # so that each photo is read once
            overlay = Overlay(each, new, old, self._into_old, self._back)
            self._matches[each.key] = list(overlay.matches)
            if overlay.matches:
                yield from ((each, what) for what in (*overlay.growth(), *overlay.widening()))
            elif (showing := overlay.showing()) != "there":
                yield each, _UNLISTED_BEFORE[showing]
            else:  # the models missed it last time, but it may have grown all the same
                yield from ((each, what) for what in overlay.growth())

    def _new_areas(self) -> Iterator[tuple[Reviewed[Any], Found]]:
        for each in self._new.standing_defects:
            earlier = areas.beneath(each.found, self._old, self._into_old, self._into_new)
            self._matches[each.key], rings = [old for old, _ in earlier], [ring for _, ring in earlier]
            if (each.found.area_px or 0) < areas.GROWN * sum(map(outlines.area, rings)):
                continue
            showing = self._back.within(each.found.segment, np.array(each.found.outline), rings)
            if earlier and showing == "absent":
                yield each, Found("larger", "the earlier picture shows sound concrete where it has spread")
            elif showing != "there" and not (earlier and showing == "unseen"):
                yield each, _UNLISTED_BEFORE[showing]

    def _names(self) -> dict[str, Any]:
        """A finding keeps the name of the largest one that lay in its place. Others get numbers never used before."""
        names: dict[str, dict[int, str]] = {"crack": {}, "defect": {}}
        offsets = {kind: self._old.highest_number(kind) for kind in names}
        given, heirs = (
            Counter[str](),
            [(self._new.by_key[key], own[0].name) for key, own in self._matches.items() if own],
        )
        for each, name in sorted(heirs, key=lambda pair: -getattr(pair[0].found, "length_px", 0)):
            stem = re.sub(r"[a-z]+$", "", name)
            free = (stem + letter * repeats for repeats in range(1, len(heirs) + 1) for letter in ascii_lowercase[1:])
            name = next(other for other in free if not given[other]) if given[name] else name
            given[name] += 1
            names[each.key.partition("-")[0]][each.found.id] = name
        return {"names": names, "offsets": offsets}

    def _of_new(self, each: Reviewed[Any], what: Found, draft: Comparison) -> PlacedChange:
        earlier, finding = self._matches[each.key], each.finding
        name = draft.name_of(each.key.partition("-")[0], finding.id)
        was = f"; it takes in {', '.join(old.name for old in earlier[1:])}" * (len(earlier) > 1)
        text = f"{each.title.removesuffix(each.name)}{name}, {finding.size_text()}: {what.why}{was}"
        change = Change(
            kind=what.kind, text=text, name=name, **_ids(finding, [old.found.id for old in earlier], finding.id)
        )
        lines = what.lines or [np.array(line) for line in lines_on(finding, finding.segment)]
        after, before = self._pictured(self._back, finding.segment, lines, change)
        return self._placed(change, finding.segment, lines, before, after)

    def _of_old(self, each: Reviewed[Any], what: Found) -> PlacedChange:
        finding, text = each.finding, f"{each.title}, {each.finding.size_text()}: {what.why}"
        change = Change(kind=what.kind, text=text, name=each.name, **_ids(finding, [finding.id], None))
        lines = [np.array(line) for line in lines_on(finding, finding.segment)]
        carried = [
            moved for line in lines if what.kind != "not_covered" and (moved := self._into_new(finding.segment, line))
        ]
        there = [line for segment, line, _ in carried if segment == carried[0][0]]
        return self._placed(
            change,
            carried[0][0] if carried else None,
            there,
            *self._pictured(self._forward, finding.segment, lines, change),
        )

    def _placed(
        self, change: Change, segment: int | None, lines: list[Points], before: str | None, after: str | None
    ) -> PlacedChange:
        paths = [simplified(line, 1.5) for line in lines]
        return PlacedChange(
            change=change.identified(self._old.store.survey_id),
            segment=segment,
            paths=paths,
            before=before,
            after=after,
        )

    def _pictured(
        self, evidence: Evidence, segment: int, lines: list[Points], change: Change
    ) -> tuple[str | None, str | None]:
        """In the finding's own survey, and in the other. Rings mark the ends of what has changed."""
        self._pictures += change.kind != "cannot_tell"
        if self._pictures > _MOST_PICTURES or not (
            found := evidence.pictures(segment, np.vstack(lines), _PICTURE_SIZE)
        ):
            return None, None
        for picture in found[:2]:
            for end in project(found[2], np.array([lines[0][0], lines[-1][-1]])).round().astype(int).tolist():
                cv2.circle(picture, end, 11, _TICK_BGR, 1, cv2.LINE_AA)
        own, other = (base64.b64encode(jpeg(picture, 70)).decode() for picture in found[:2])
        return own, other


def _ids(finding: Any, old_ids: list[int], new_id: int | None) -> dict[str, Any]:
    if isinstance(finding, Crack):
        return {"old_ids": old_ids, "new_id": new_id}
    return {"defect": finding.kind, "old_defect_ids": old_ids, "new_defect_id": new_id}


def compared(old: Path, new: Path) -> Comparison | None:
    """None if they have no surface in common. The new survey keeps it, unless that is read-only."""
    with Store.open(old) as old_store, Store.open(new) as new_store:
        if not (comparer := _Comparer(ReviewedSurvey.of(old_store), ReviewedSurvey.of(new_store))).ties:
            return None
        comparison = comparer.comparison()
    with Store.open(new) as store:
        detail, earlier = comparison.model_dump_json(), store.latest_edit("comparison", "survey")
        if detail != earlier and not store.is_read_only and store.survey_id != comparison.old_survey:
            with store.editing():
                store.add_edit("comparison", "survey", 0, detail)
    return comparison


def compare(old: str | Path, new: str | Path) -> list[Change]:
    """Findings and changes that were rejected in review are left out."""
    if not (comparison := compared(Path(old), Path(new))):
        raise CrackwatchError(f"{old} and {new} show no surface in common")
    with Store.open(Path(new)) as store:
        return [each.change for each in comparison.reviewed(store)]
