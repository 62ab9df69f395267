"""The stored form of each record. The names here are part of the format, so a renamed field changes only this file."""

import base64
import io
import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from crackwatch.arrays import Array, Grey, Mask
from crackwatch.model.cells import all_cells, cell_shape
from crackwatch.model.findings import Anchored, Crack, Defect, Position
from crackwatch.model.geometry import Size
from crackwatch.model.judgement import Judgement
from crackwatch.model.keyframe import Keyframe, ScaleReading, Subject, Telemetry
from crackwatch.model.outlines import of_box
from crackwatch.model.patch import Edge, Face, Link, Patch
from crackwatch.model.shapes import Strip, shape_of

Row = Sequence[Any]

_SUBJECT = ("bridge", "element", "face")
_SCALE = ("source", "mm_per_px", "x", "y")
_TELEMETRY = (
    "time", "latitude", "longitude", "altitude_m", "roll_deg", "pitch_deg", "yaw_deg", "distance_m", "focal_35mm",
    "height_m",
)  # fmt: skip
_KEYFRAME = ("source", "frame", "sharpness", "focal_px", "level_rad", "level_from", "condition")
_CRACK = (
    "id", "segment", "paths", "orientation", "angle_deg", "slope", "confidence", "length_px",
    "length_by_orientation_px", "width_px", "max_width_px", "width_uncertainty_px", "width_is_upper_bound", "keyframe",
    "length_mm", "length_by_orientation_mm", "width_mm", "max_width_mm", "width_uncertainty_mm", "spacing_mm",
    "condition_state", "seen_at", "position", "parts", "graded_width_px", "graded_width_mm",
    "graded_width_is_upper_bound", "length_by_state_mm", "state_reason", "runs_off",
)  # fmt: skip
_DEFECT = (
    "id",
    "segment",
    "kind",
    "confidence",
    "box",
    "keyframe",
    "outline",
    "area_px",
    "area_m2",
    "across_mm",
    "condition_state",
    "state_reason",
    "seen_at",
    "position",
)


class DamagedError(Exception):
    pass


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError) as error:
        raise DamagedError("a record cannot be read") from error


def _fields(record: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def packed(**arrays: Any) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def unpacked(blob: bytes) -> Any:
    return np.load(io.BytesIO(blob))


def bits(cells: Mask) -> bytes:
    return np.packbits(cells).tobytes()


def _cells(blob: bytes, size: Size) -> Mask:
    rows, columns = cell_shape(size)
    return np.unpackbits(np.frombuffer(blob, np.uint8), count=rows * columns).reshape(rows, columns) > 0


def _as_text(cells: Array) -> str:
    """A byte for each cell. They come in long runs, so this is short."""
    return base64.b64encode(zlib.compress(cells.astype(np.uint8).tobytes())).decode()


def _from_text(text: str, size: Size) -> Grey:
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(cell_shape(size))
    except (ValueError, zlib.error) as error:
        raise DamagedError("a picture's cells cannot be read") from error


def taken_in_detail(cells: Mask) -> str:
    return json.dumps(_as_text(cells))


def keyframe_facts(keyframe: Keyframe) -> str:
    nested = {
        "size": keyframe.size,
        "name": keyframe.photo,
        "subject": _fields(keyframe.subject, _SUBJECT),
        "telemetry": _fields(keyframe.telemetry, _TELEMETRY),
        "scale": keyframe.scale and _fields(keyframe.scale, _SCALE),
        "cells": [_as_text(keyframe.judgement.structure), _as_text(keyframe.judgement.conditions)],
    }
    return json.dumps(_fields(keyframe, _KEYFRAME) | nested)


def keyframe_from(keyframe_id: int, text: str) -> Keyframe:
    facts = _parsed(text)
    # A keyframe that was stored without its cells is all structure, and all in its `condition`.
    cells = [_from_text(each, facts["size"]) for each in facts.get("cells", ())]
    return Keyframe(
        keyframe_id,
        size=tuple(facts["size"]),
        photo=facts["name"],
        subject=Subject(**facts["subject"]),
        telemetry=Telemetry(**facts["telemetry"]),
        scale=facts["scale"] and ScaleReading(**facts["scale"]),
        by_cell=Judgement(cells[0] > 0, cells[1]) if cells else None,
        **{name: facts[name] for name in _KEYFRAME},
    )


def patch_row(patch: Patch) -> Row:
    strip = (patch.strip.centre_x, patch.strip.half_width) if patch.strip else (None, None)
    pose, shown = json.dumps(patch.surface_from_frame.tolist()), None if patch.shown.all() else bits(patch.shown)
    face = patch.face
    return [
        patch.id,
        patch.keyframe.id,
        face.id,
        face.shape.girth,
        pose,
        patch.role,
        *strip,
        shown,
        bits(patch.inspected),
    ]


def patch_from(
    row: Row, keyframe: Keyframe, edited_name: str | None, edited_scale: str | None, taken_in: str | None
) -> Patch:
    patch_id, _, face, girth, pose, role, strip_x, strip_half_width, shown, inspected = row
    return Patch(
        patch_id,
        keyframe,
        Face(face, Subject(**_parsed(edited_name)) if edited_name else keyframe.subject, shape_of(girth)),
        np.array(_parsed(pose)),
        all_cells(keyframe.size) if shown is None else _cells(shown, keyframe.size),
        _cells(inspected, keyframe.size),
        role,
        strip_half_width and Strip(strip_x, strip_half_width),
        _parsed(edited_scale or "null"),
        _from_text(_parsed(taken_in), keyframe.size) > 0 if taken_in else None,
    )


def link_row(link: Link) -> Row:
    points = json.dumps([link.older_points.tolist(), link.newer_points.tolist()])
    return [link.older, link.newer, points, link.error_px, link.log_gain]


def link_from(row: Row) -> Link:
    older, newer, points, error_px, log_gain = row
    older_points, newer_points = np.array(_parsed(points))
    return Link(older, newer, older_points, newer_points, error_px, log_gain)


def edge_row(edge: Edge) -> Row:
    return [edge.one, edge.other, json.dumps(edge.ends.tolist())]


def edge_from(row: Row) -> Edge:
    return Edge(row[0], row[1], np.array(_parsed(row[2])))


def finding_row(each: Anchored[Crack] | Anchored[Defect]) -> Row:
    record = _fields(each.finding, _CRACK if isinstance(each.finding, Crack) else _DEFECT)
    return [each.finding.id, json.dumps(record, default=vars), json.dumps(each.anchors.astype(float).round(3).tolist())]


def crack_from(record: str, anchors: str) -> Anchored[Crack]:
    return Anchored(Crack.from_json(_parsed(record)), np.array(_parsed(anchors)))


def defect_from(record: str, anchors: str) -> Anchored[Defect]:
    fields = _parsed(record)
    rows, box = np.array(_parsed(anchors)), tuple(fields["box"])
    if "outline" not in fields:  # it was stored as boxes, of four corners each
        fields["outline"], rows = of_box(box).tolist(), np.column_stack([rows, np.arange(len(rows)) // 4])
    position = fields.get("position") and Position(**fields["position"])
    return Anchored(Defect(**fields | {"box": box, "position": position}), rows)
