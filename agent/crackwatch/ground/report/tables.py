"""The findings as CSV, DXF and GeoJSON."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ezdxf import units as dxf_units
from ezdxf import zoom
from ezdxf.filemanagement import new as new_drawing

from crackwatch.config import GradingSettings
from crackwatch.files import write_json
from crackwatch.findings.grading import width_class
from crackwatch.ground.report.quantities import totals
from crackwatch.ground.report.subjects import Element, Entry, Subjects
from crackwatch.ground.report.units import Units
from crackwatch.model.findings import Crack
from crackwatch.survey.document import file_suffix

_MEASURES = (
    "orientation", "angle_deg", "slope", "length_mm", "width_mm", "width_is_upper_bound", "max_width_mm",
    "width_uncertainty_mm", "spacing_mm", "condition_state", "length_px", "width_px", "confidence", "seen_at",
)  # fmt: skip
_PLACE = ("id", "bridge", "element", "face", "segment")
_POSITION, _IDENTITY = ("latitude", "longitude", "altitude_m"), ("name", "survey", "origin")
_COLUMNS = (
    *_PLACE, *_MEASURES, *_POSITION, "verdict", "gauge_mm", "note", "graded_width_mm", "state_reason", "runs_off",
    "graded_width_is_upper_bound", "gauge_readings", *_IDENTITY,
)  # fmt: skip
_DEFECT_COLUMNS = (
    *_PLACE, "kind", "area_m2", "across_mm", "area_px", "condition_state", "state_reason", "confidence", "seen_at",
    *_POSITION, "verdict", "note", *_IDENTITY,
)  # fmt: skip
_QUANTITY_COLUMNS = ("bridge", "element", "face", "defect", "state", "quantity", "unit")


def _row(entry: Entry, columns: Sequence[str]) -> dict[str, Any]:
    finding, review = entry.finding, entry.reviewed.review
    known = vars(finding) | vars(entry.subject) | (vars(finding.position) if finding.position else {})
    known |= review.model_dump(include={"verdict", "gauge_mm", "note"}) | {
        "gauge_readings": " and ".join(review.readings)
    }
    known |= {"name": entry.name, "survey": entry.survey.store.survey_id, "origin": entry.reviewed.origin}
    known |= {"angle_deg": None, "slope": None} if entry.reviewed.angle_deg is None else {}
    return {column: known.get(column) for column in columns}


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel reads UTF-8 only after the mark
        # Where ; separates cells, a bare ;= would start a formula.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows(map(_inert, row) for row in rows)


def _quantity_rows(entries: Sequence[Entry], units: Units) -> Iterator[list[Any]]:
    by_subject = defaultdict(list)
    for entry in entries:
        by_subject[entry.subject].append(entry)
    for subject, own in by_subject.items():
        for (defect, unit), states in totals(own, units).items():
            for state in sorted(states, key=lambda state: state or 9):
                yield [
                    subject.bridge,
                    subject.element,
                    subject.face,
                    defect,
                    state,
                    round(states[state], 5),
                    unit.replace("²", "2"),
                ]


def write_tables(subjects: Subjects, units: Units, folder: Path) -> None:
    entries = [entry for element in subjects.elements for entry in element.entries]
    entries.sort(key=lambda entry: (len(entry.prefix), entry.prefix, entry.finding.id))
    cracks, areas = ([each for each in entries if each.is_crack == wanted] for wanted in (True, False))
    _write_csv(folder / "cracks.csv", _COLUMNS, (_row(each, _COLUMNS).values() for each in cracks))
    _write_csv(folder / "quantities.csv", _QUANTITY_COLUMNS, _quantity_rows(entries, units))
    if areas:
        _write_csv(folder / "defects.csv", _DEFECT_COLUMNS, (_row(each, _DEFECT_COLUMNS).values() for each in areas))
    features = [
        {
            "type": "Feature",
            "id": each.name if each.prefix else each.finding.id,
            "geometry": {"type": "Point", "coordinates": [position.longitude, position.latitude]},
            "properties": _row(each, _COLUMNS),
        }
        for each in cracks
        if (position := each.finding.position)
    ]
    if features:
        write_json(folder / "cracks.geojson", {"type": "FeatureCollection", "features": features})


def _layer(crack: Crack, grading: GradingSettings) -> tuple[str, int]:
    """Its name and AutoCAD colour."""
    narrow, wide = grading.width_limits_mm
    return {
        0: ("CRACK_WIDTH_UNRESOLVED", 8),
        1: (f"CRACK_UNDER_{narrow:.2f}MM", 5),
        2: (f"CRACK_{narrow:.2f}_TO_{wide:.2f}MM", 30),
        3: (f"CRACK_OVER_{wide:.2f}MM", 1),
    }[width_class(crack, grading)]


def write_dxf(element: Element, segment: dict[str, Any], folder: Path) -> None:
    """In millimetres, with y up. Without a scale it is in pixels, and its name says so."""
    mm_per_px = segment["mm_per_px"]
    drawing = new_drawing(units=dxf_units.MM if mm_per_px else 0)
    space, scale = drawing.modelspace(), np.array([1, -1]) * (mm_per_px or 1)

    def on(layer: str, colour: int) -> dict[str, str]:
        if layer not in drawing.layers:
            drawing.layers.add(layer, color=colour)
        return {"layer": layer}

    def write(text: str, place: Any) -> None:
        space.add_text(
            text,
            height=30 * scale[0],
            dxfattribs=on("LABELS", 7) | {"insert": (np.add(place, (15, -15)) * scale).tolist()},
        )

    survey = element.survey
    for each in survey.cracks_on(segment["id"]):
        for path in (crack := each.finding.on(segment["id"])).paths:
            space.add_lwpolyline((path * scale).tolist(), dxfattribs=on(*_layer(crack, survey.grading)))
        write(element.prefix + each.name, crack.paths[0][len(crack.paths[0]) // 2])
    excluded = [each.outline for each in survey.corrected.exclusions if each.segment == segment["id"]]
    for rings, layer in ((segment["coverage"]["gaps"], ("NOT_SEEN", 2)), (excluded, ("EXCLUDED", 8))):
        for ring in rings:
            space.add_lwpolyline((ring * scale).tolist(), close=True, dxfattribs=on(*layer))
    for area in survey.defects_on(segment["id"]):
        space.add_lwpolyline((area.finding.outline * scale).tolist(), close=True, dxfattribs=on("DEFECTS", 6))
        # DXF reads % and ^ as the start of a code.
        write(f"{element.prefix}{area.name} " + re.sub(r"[%^\\]", " ", area.finding.words), area.finding.outline[0])
    zoom.extents(space, 1.1)
    name = f"{element.prefix}cracks{file_suffix(survey.map, segment['id'])}{'' if mm_per_px else '-px'}.dxf"
    drawing.saveas(folder / name)
