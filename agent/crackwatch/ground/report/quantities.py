"""How much of each defect there is in each state. The report's table and quantities.csv both come from here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from crackwatch.config import ORIENTATIONS
from crackwatch.ground.report import blocks
from crackwatch.ground.report.subjects import STATE_WORDS, Element, Entry, Subjects
from crackwatch.ground.report.units import Units
from crackwatch.model.findings import REBAR, SPALLING, kind_of

_AASHTO = {SPALLING: 1080, "delamination": 1080, REBAR: 1090, "efflorescence": 1120}
_AASHTO_CRACKING = {"prestressed": 1110, "reinforced": 1130}
_DIGITS = {"m": 2, "ft": 1, "m²": 3, "ft²": 2}


def _shares(entry: Entry) -> Iterator[tuple[str, int | None, str, float]]:
    """Its defect, and each state's unit and quantity. A crack's length is shared out by its local width."""
    finding = entry.finding
    if not entry.is_crack:
        unit, area = ("px²", finding.area_px) if finding.area_m2 is None else ("m²", finding.area_m2)
        yield finding.kind, finding.condition_state, unit, area
    elif finding.length_mm is None:
        yield "crack", finding.condition_state, "px", finding.length_px
    else:
        for state, mm in (finding.length_by_state_mm or {str(finding.condition_state): finding.length_mm}).items():
            if mm:
                yield "crack", int(state) if state.isdigit() else None, "m", mm / 1000


def totals(entries: Iterable[Entry], units: Units) -> dict[tuple[str, str], dict[int | None, float]]:
    """By defect and unit, and then by state."""
    sums = defaultdict[tuple[str, str], dict[int | None, float]](lambda: defaultdict(float))
    for defect, state, unit, quantity in (share for entry in entries for share in _shares(entry)):
        quantity, unit = units.of(quantity, unit)
        sums[defect, unit][state] += quantity
    return dict(sorted(sums.items(), key=lambda item: (item[0][0] != "crack", item[0])))


def _figure(quantity: float | None, unit: str) -> str:
    return f"{quantity:.{_DIGITS.get(unit, 0)}f}" if quantity else ""


def _defect_name(defect: str, element: Element) -> str:
    number = _AASHTO_CRACKING[element.survey.grading.concrete] if defect == "crack" else _AASHTO.get(kind_of(defect))
    return ("Cracking" if defect == "crack" else defect.replace("_", " ").capitalize()) + f" ({number})" * bool(number)


def by_state(subjects: Subjects, units: Units) -> blocks.Block:
    rows: list[list[str]] = []
    for element in subjects.elements:
        own = totals(element.entries, units)
        rows += [
            [
                element.name,
                _defect_name(defect, element),
                unit,
                *(_figure(each, unit) for each in (*map(states.get, STATE_WORDS), sum(states.values()))),
            ]
            for (defect, unit), states in own.items()
        ] or [[element.name, "None found", *[""] * 7]]
    states = [f"{state or ''} {word}".strip().capitalize() for state, word in STATE_WORDS.items()]
    return blocks.table(
        "quantities", ["Element", "Defect (AASHTO)", "Unit", *states, "Total"], rows, numbers=range(3, 9)
    )


def by_orientation(subjects: Subjects, units: Units) -> blocks.Block:
    def text(entries: list[Entry]) -> str:
        known = [each.finding.length_mm for each in entries if each.finding.length_mm]
        length, unit = units.of(sum(known) / 1000, "m")
        return str(len(entries)) + f" ({'over ' * (len(known) < len(entries))}{_figure(length, unit)} {unit})" * bool(
            known
        )

    rows = []
    for element in subjects.elements:
        cracks = [each for each in element.entries if each.is_crack]
        rows.append(
            [
                element.name,
                *(text([each for each in cracks if each.finding.orientation == name]) for name in ORIENTATIONS),
                text(cracks),
            ]
        )
    return blocks.table(
        "orientations", ["Element", *map(str.capitalize, ORIENTATIONS), "All cracks"], rows, numbers=range(1, 5)
    )
