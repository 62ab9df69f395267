"""Keeps events small enough for any broker and a slow radio."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from crackwatch.model.geometry import simplified

MAX_EVENT_BYTES = 24_000
_BYTES_A_POINT = 16


def _shortened(lines: list[Any], most_points: int, tolerance_px: float) -> list[Any]:
    """The first lines are the longest."""
    kept: list[Any] = []
    for line in lines:
        line = simplified(np.array(line), tolerance_px)
        if (most_points := most_points - len(line)) < 0:
            return kept or [[line[0], line[-1]]]
        kept.append(line)
    return kept


def _reduced(finding: dict[str, Any], shorten: Callable[[list[Any]], list[Any]]) -> dict[str, Any]:
    if "paths" not in finding:
        return finding | {"outline": shorten([finding["outline"]])[0]} if finding.get("outline") else finding
    parts = [part | {"paths": shorten(part["paths"])} for part in finding.get("parts", ())]
    return finding | {"paths": shorten(finding["paths"]), "parts": parts}


def within(payload: str, limit_bytes: int = MAX_EVENT_BYTES) -> str:
    """A finding's lines get coarser, and then its shortest branches go. All its measures stay."""
    if len(payload) <= limit_bytes:
        return payload
    event = json.loads(payload)
    most_points, tolerance_px = limit_bytes // _BYTES_A_POINT, 8.0
    for kind in {"crack", "defect"} & event.keys():
        while len(payload) > limit_bytes and most_points > 1:
            finding = _reduced(event[kind], lambda lines: _shortened(lines, most_points, tolerance_px))  # noqa: B023
            payload = json.dumps(event | {kind: finding, "reduced": True}, separators=(",", ":"))
            most_points, tolerance_px = int(0.7 * most_points), 1.3 * tolerance_px
    return payload
