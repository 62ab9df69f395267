"""The cracks as CSV, DXF and GeoJSON."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from ezdxf import units, zoom
from ezdxf.filemanagement import new as new_drawing

from crackwatch.config import GradingSettings
from crackwatch.files import write_json
from crackwatch.findings.grading import width_class
from crackwatch.model.findings import Crack
from crackwatch.survey.document import file_suffix
from crackwatch.survey.reviewed import ReviewedSurvey
from crackwatch.survey.reviews import Reviewed

_MEASURES = (
    "orientation", "angle_deg", "slope", "length_mm", "width_mm", "width_is_upper_bound", "max_width_mm",
    "width_uncertainty_mm", "spacing_mm", "condition_state", "length_px", "width_px", "confidence", "seen_at",
)  # fmt: skip
_COLUMNS = (
    "id",
    "bridge",
    "element",
    "face",
    "segment",
    *_MEASURES,
    "latitude",
    "longitude",
    "altitude_m",
    "verdict",
    "gauge_mm",
    "note",
    "graded_width_mm",
    "state_reason",
    "runs_off",
)


def _row(survey: ReviewedSurvey, each: Reviewed) -> dict[str, Any]:
    crack = each.crack
    known = (
        vars(crack) | vars(survey.map.faces[crack.segment].subject) | (vars(crack.position) if crack.position else {})
    )
    known |= each.review.model_dump(include={"verdict", "gauge_mm", "note"})
    return {column: known.get(column) for column in _COLUMNS}


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_csv(survey: ReviewedSurvey, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel reads UTF-8 only after the mark
        writer = csv.writer(
            file, quoting=csv.QUOTE_NONNUMERIC
        )  # where ; separates cells, a bare ;= would start a formula
        writer.writerow(_COLUMNS)
        writer.writerows(map(_inert, _row(survey, each).values()) for each in survey.standing)


def write_geojson(survey: ReviewedSurvey, path: Path) -> None:
    features = [
        {
            "type": "Feature",
            "id": each.crack.id,
            "geometry": {"type": "Point", "coordinates": [position.longitude, position.latitude]},
            "properties": _row(survey, each),
        }
        for each in survey.standing
        if (position := each.crack.position)
    ]
    if features:
        write_json(path, {"type": "FeatureCollection", "features": features})


def _layer(crack: Crack, grading: GradingSettings) -> tuple[str, int]:
    """Its name and AutoCAD colour."""
    narrow, wide = grading.width_limits_mm
    return {
        0: ("CRACK_WIDTH_UNRESOLVED", 8),
        1: (f"CRACK_UNDER_{narrow:.2f}MM", 5),
        2: (f"CRACK_{narrow:.2f}_TO_{wide:.2f}MM", 30),
        3: (f"CRACK_OVER_{wide:.2f}MM", 1),
    }[width_class(crack, grading)]


def write_dxf(survey: ReviewedSurvey, segment: dict[str, Any], folder: Path) -> None:
    """In millimetres, with y up. Without a scale it is in pixels, and its name says so."""
    mm_per_px = segment["mm_per_px"]
    drawing = new_drawing(units=units.MM if mm_per_px else 0)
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

    for crack in survey.cracks_in(segment["id"]):
        for path in crack.paths:
            space.add_lwpolyline((path * scale).tolist(), dxfattribs=on(*_layer(crack, survey.grading)))
        write(str(crack.id), crack.paths[0][len(crack.paths[0]) // 2])
    for gap in segment["coverage"]["gaps"]:
        space.add_lwpolyline((gap * scale).tolist(), close=True, dxfattribs=on("NOT_SEEN", 2))
    for defect in (each for each in survey.document["defects"] if each["segment"] == segment["id"]):
        left, top, right, bottom = defect["box"]
        space.add_lwpolyline(
            (scale * [(left, top), (right, top), (right, bottom), (left, bottom)]).tolist(),
            close=True,
            dxfattribs=on("DEFECTS", 6),
        )
        write(f"D{defect['id']}", (left, top))
    zoom.extents(space, 1.1)
    drawing.saveas(folder / f"cracks{file_suffix(survey.map, segment['id'])}{'' if mm_per_px else '-px'}.dxf")
