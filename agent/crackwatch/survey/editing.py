"""Checks an engineer's operation against the survey, and writes it to the edit log. No network runs again."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from crackwatch.clock import utc_now
from crackwatch.config import explain, load_settings
from crackwatch.errors import CrackwatchError
from crackwatch.findings import reshaping
from crackwatch.findings.snapping import snapped
from crackwatch.model import outlines
from crackwatch.model.cells import cell_centres
from crackwatch.model.findings import Crack, kind_of
from crackwatch.model.geometry import lengths, project
from crackwatch.stitch.anchoring import close_pass
from crackwatch.survey import operations, rows
from crackwatch.survey.corrections import REACH_PX, place_of, stored_samples
from crackwatch.survey.edit_log import EditLog, Step
from crackwatch.survey.ledger import Ledger, basis
from crackwatch.survey.outputs import write_document, write_outputs
from crackwatch.survey.reviewed import Reviewed, ReviewedSurvey
from crackwatch.survey.reviews import read_gauge
from crackwatch.survey.store import Store

_LEAST_AREA_PX, _LEAST_SCALE_PX = 16, 10


def edit(folder: str | Path, operation: Mapping[str, Any]) -> str:
    """Says what was done."""
    with Store.open(Path(folder)) as store:
        return perform(ReviewedSurvey(store), operation).text


def perform(survey: ReviewedSurvey, asked: Mapping[str, Any]) -> Step:
    """All of it is stored, or none."""
    try:
        operation = operations.OPERATION.validate_python(asked)
    except ValidationError as error:
        raise CrackwatchError(explain(error, "field")) from None
    store, ledger = survey.store, None
    with store.editing() as lock:
        log, before = EditLog(store), (basis(store), store.next_ids())
        if log.has(operation.key):
            return Step(0, text="That was already done")
        if isinstance(operation, operations.Turn):
            step = log.turn(operation.op, operation.key)
            step = Step(0, text=f"{operation.op.capitalize()}ne: {step.text}", finding=step.finding)
        else:
            with log.step(operation.key) as step:
                _Editor(survey, step).write(operation)
        if (basis(store), store.next_ids()) != before:
            lock()  # a running agent would know nothing of it
        if (now := basis(store)) != before[0]:
            with (ledger := Ledger.resumed(store)).transaction(final=True):
                ledger.cracks.measure_again()
    if ledger and (now.scales, now.taken_in) != (before[0].scales, before[0].taken_in):  # the mosaics show both
        write_outputs(store, ledger.map, lambda: False)
    elif ledger:
        write_document(store, ledger.map)
    return step


class _Editor:
    def __init__(self, survey: ReviewedSurvey, step: Step) -> None:
        self._survey, self._store, self._map, self._step = survey, survey.store, survey.map, step

    def write(self, operation: operations.Operation) -> None:
        for segment in {getattr(operation, "segment", None), *getattr(operation, "segments", ())} - {None}:
            if segment not in self._map.faces:
                raise CrackwatchError(
                    f"the survey has no segment {segment}; it has {', '.join(map(str, self._map.faces))}"
                )
        match operation:
            case operations.Judge():
                self._judge(operation)
            case operations.Draw():
                self._draw(operation)
            case operations.Outline():
                self._outline(operation)
            case operations.TakeIn():
                self._take_in(operation)
            case operations.Cut():
                self._cut(operation)
            case operations.Join():
                self._join(operation)
            case operations.Describe():
                self._describe(operation)

    def _finding(self, key: str) -> Reviewed[Any]:
        """Also one that has been taken into another since the page showed it."""
        kind, _, number = key.partition("-")
        heirs = (
            each
            for each in self._survey.by_key.values()
            if each.key.startswith(kind) and number in map(str, each.former_ids)
        )
        if not (each := self._survey.by_key.get(key) or next(heirs, None)):
            raise CrackwatchError(f"the survey has no {kind} {number}")
        return each

    def _crack(self, key: str) -> Reviewed[Crack]:
        if (
            not isinstance((each := self._finding(key)).finding, Crack)
            or each.finding.id not in self._survey.corrected.lines
        ):
            raise CrackwatchError(f"{each.title} has no line that could be changed")
        return each

    def _review(self, kind: str, target: int, fields: dict[str, Any]) -> None:
        self._store.add_edit("review", kind, target, json.dumps(fields | {"time": utc_now()}))

    def _correct(self, how: str, patches: list[int], **detail: Any) -> None:
        self._store.add_edit("correct", "survey", 0, json.dumps({"how": how, "patches": patches, **detail}))

    def _judge(self, operation: operations.Judge) -> None:
        fields = operation.model_dump(include={"verdict", "orientation", "state", "note"}, exclude_unset=True)
        fields |= read_gauge(operation.gauge) if "gauge" in operation.model_fields_set else {}
        if not fields:
            raise CrackwatchError("give what to change: the verdict, orientation, gauge reading, state or note")
        changes = (
            {f"change-{each.change.id}": each.change for each in self._survey.comparison.changes}
            if self._survey.comparison
            else {}
        )
        for key in operation.findings:
            if key in changes:
                self._review("change", changes[key].id, fields)
                title = f"The change of {changes[key].name}"
                continue
            title, is_crack = (each := self._finding(key)).title, isinstance(each.found, Crack)
            if not is_crack and (fields.get("orientation") or fields.get("gauge_mm")):
                raise CrackwatchError(f"{title} is an area, and has no orientation or width")
            size = {"length_px": each.found.length_px} if is_crack else {"area_px": each.found.area_px}
            self._review(
                kind := each.key.partition("-")[0], each.found.id, fields | (size if "verdict" in fields else {})
            )
            for former in each.former_ids:  # what it took over from those gives way
                self._review(kind, former, {name: {"note": "", "gauge_is_bound": False}.get(name) for name in fields})
        what = operation.verdict or "changed"
        self._step.text = f"{title if len(operation.findings) == 1 else f'{len(operation.findings)} findings'} {what}"
        self._step.finding = operation.findings[0]

    def _draw(self, operation: operations.Draw) -> None:
        stretches = [
            stored_samples(*each)
            for each in snapped(self._map, operation.segment, np.array(operation.points), self._store.picture)
        ]
        crack_id, rejected = (
            self._store.take_id("crack"),
            [each.found.id for each in self._survey.cracks if each.rejected],
        )
        self._correct("draw", [each["patch"] for each in stretches], id=crack_id, stretches=stretches, apart=rejected)
        self._review("crack", crack_id, {"verdict": "accepted"})
        self._step.text, self._step.finding = "A crack drawn", f"crack-{crack_id}"

    def _outline(self, operation: operations.Outline) -> None:
        if outlines.area(points := np.array(operation.points)) < _LEAST_AREA_PX:
            raise CrackwatchError("the outline encloses no area")
        places, kind = [place_of(self._map, operation.segment, point) for point in points], kind_of(operation.kind)
        defect_id = self._store.take_id("defect")
        self._correct("outline", [int(place[0]) for place in places], id=defect_id, kind=kind, places=places)
        self._review("defect", defect_id, {"verdict": "accepted"})
        self._step.text, self._step.finding = f"An area outlined as {operation.kind}", f"defect-{defect_id}"

    def _take_in(self, operation: operations.TakeIn) -> None:
        """The networks looked there in flight, so its cracks count at once. Each patch keeps all its taken-in cells."""
        for patch in self._map.members(operation.segment):
            cells = patch.left_out.copy()
            if operation.points and cells.any():
                outline = np.array(operation.points)
                middle = outline.mean(axis=0)
                places = project(patch.surface_from_frame, cell_centres(patch.keyframe.size)[cells])
                cells[cells] = outlines.contains(outline, middle + patch.face.shape.shortest(places - middle))
            if cells.any():
                cells |= False if patch.taken_in is None else patch.taken_in
                self._store.add_edit("take_in", "patch", patch.id, rows.taken_in_detail(cells))
                self._step.text = "An area taken in as concrete"
        if not self._step.text:
            raise CrackwatchError(f"nothing was left out there on segment {operation.segment}")

    def _cut(self, operation: operations.Cut) -> None:
        each, point = self._crack(operation.finding), np.array(operation.point)
        lines = self._survey.corrected.lines[each.found.id]
        face = self._map.faces[lines.face if operation.segment is None else operation.segment]
        if (apart := reshaping.distances(lines, face, point)).min() > REACH_PX:
            raise CrackwatchError(f"that point is not on {each.title.lower()}")
        if len(pieces := reshaping.cut(lines, face, point)) < 2:
            raise CrackwatchError(f"that point is at the very tip of {each.title.lower()}")
        at, side = (
            [int(one["patch"]), *one["seen"]["xy"].tolist()]
            for one in (
                lines.points[apart.argmin()],
                pieces[1].points[pieces[1].paths[0][len(pieces[1].paths[0]) // 2]],
            )
        )
        new_id = self._store.take_id("crack") if operation.op == "split" else None
        self._correct("cut", [at[0], side[0]], crack=each.found.id, at=at, side=side, id=new_id)
        self._step.text, self._step.finding = f"{each.title} {'split' if new_id else 'trimmed'}", each.key

    def _join(self, operation: operations.Join) -> None:
        cracks = {(each := self._crack(key)).found.id: each for key in operation.findings}
        if len(cracks) < 2 or len({each.found.segment for each in cracks.values()}) > 1:
            raise CrackwatchError("only different cracks of one segment can be joined")
        self._correct("join", [], cracks=list(cracks))
        self._step.text = f"Cracks {' and '.join(each.name for each in cracks.values())} joined"
        self._step.finding = f"crack-{min(cracks)}"

    def _describe(self, operation: operations.Describe) -> None:
        names, mm_per_px = (
            operation.model_dump(include={"bridge", "element", "face"}, exclude_unset=True),
            operation.mm_per_px,
        )
        if operation.points or operation.length_mm:
            if (
                not (operation.points and operation.length_mm)
                or (apart := float(lengths(np.subtract(*operation.points)))) < _LEAST_SCALE_PX
            ):
                raise CrackwatchError(f"a scale takes a length, and two points at least {_LEAST_SCALE_PX} px apart")
            mm_per_px = load_settings(mm_per_px=operation.length_mm / apart).mm_per_px
        if not (names or mm_per_px or operation.grading):
            raise CrackwatchError("give what to change: the scale, a name or the grading")
        if mm_per_px and not operation.segments and len(self._map.faces) > 1:
            raise CrackwatchError("each segment has units of its own, so give --segment with the scale")
        if operation.grading:
            self._store.add_edit("grading", "survey", 0, operation.grading.model_dump_json())
        for face in operation.segments or list(self._map.faces):
            if names:
                renamed = vars(self._map.faces[face].subject) | {key: name or None for key, name in names.items()}
                self._store.add_edit("name", "segment", face, json.dumps(renamed))
            if mm_per_px:  # it is kept with a patch, since the face's units change when its map is adjusted
                holder = close_pass(members := self._map.members(face))[0]
                for patch in (each for each in members if each is holder or each.given_mm_per_px):
                    given = mm_per_px * patch.units_per_px if patch is holder else None
                    self._store.add_edit("scale", "patch", patch.id, json.dumps(given))
        changed = (("scale", mm_per_px), ("names", names), ("grading", operation.grading))
        self._step.text = f"{' and '.join(name for name, given in changed if given).capitalize()} changed"
