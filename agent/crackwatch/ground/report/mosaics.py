"""Each segment's full-size mosaic."""

import math
from pathlib import Path

from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.survey.document import file_suffix
from crackwatch.survey.pictures import jpeg
from crackwatch.survey.reviewed import ReviewedSurvey

_SHEET_PIXELS, _SHEET_SIDE_PX = 64e6, 32_000


def write_mosaics(survey: ReviewedSurvey, segment: int, folder: Path, prefix: str) -> None:
    """One file; or, past what picture viewers open, sheets named by their top left corner in the whole."""
    whole = Canvas.round(patches := survey.map.members(segment), math.inf, math.inf)
    height = min(
        whole.size[1], _SHEET_SIDE_PX if whole.size[0] * whole.size[1] <= _SHEET_PIXELS else int(_SHEET_PIXELS**0.5)
    )
    sheets = whole.pieces((min(int(_SHEET_PIXELS // height), _SHEET_SIDE_PX), height))
    for (left, top), sheet in sheets.items():
        name = f"{prefix}mosaic{file_suffix(survey.map, segment)}{f'-x{left}-y{top}' if len(sheets) > 1 else ''}.jpg"
        (folder / name).write_bytes(
            jpeg(render(patches, survey.map.links_of(patches), sheet, survey.store.picture, background=255))
        )
