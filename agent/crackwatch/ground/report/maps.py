"""Each segment's full-size mosaic, and its crack map with a scale bar."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Image
from crackwatch.model.geometry import project, resizing
from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.survey.document import file_suffix
from crackwatch.survey.pictures import draw_cracks, jpeg, label, text_size_px
from crackwatch.survey.reviewed import ReviewedSurvey

_SHEET_PIXELS, _SHEET_SIDE_PX = 64e6, 32_000
_MAP_SHORT_SIDE_PX, _MAP_ASPECT, _MAX_MAPS = 1500, 3, 40
_GAP_BGR, _DEFECT_BGR = (66, 228, 240), (167, 121, 204)


def _rendered(survey: ReviewedSurvey, segment: int, canvas: Canvas) -> Image:
    patches = survey.map.members(segment)
    return render(patches, survey.map.links_of(patches), canvas, survey.store.picture, background=255)


def write_mosaics(survey: ReviewedSurvey, segment: int, folder: Path) -> None:
    """One file; or, past what picture viewers open, sheets named by their top left corner in the whole."""
    whole = Canvas.round(survey.map.members(segment), math.inf, math.inf)
    height = min(
        whole.size[1], _SHEET_SIDE_PX if whole.size[0] * whole.size[1] <= _SHEET_PIXELS else int(_SHEET_PIXELS**0.5)
    )
    sheets = whole.pieces((min(int(_SHEET_PIXELS // height), _SHEET_SIDE_PX), height))
    for (left, top), sheet in sheets.items():
        name = f"mosaic{file_suffix(survey.map, segment)}{f'-x{left}-y{top}' if len(sheets) > 1 else ''}.jpg"
        (folder / name).write_bytes(jpeg(_rendered(survey, segment, sheet)))


def _with_scale_bar(image: Image, px_per_unit: float, mm_per_unit: float | None) -> Image:
    text_px, px_per_step = text_size_px(image), px_per_unit / (mm_per_unit or 1)
    most = image.shape[1] / 4 / px_per_step
    steps = max(
        digit * 10 ** math.floor(math.log10(most))
        for digit in (1, 2, 5)
        if digit * 10 ** math.floor(math.log10(most)) <= most
    )
    text = (
        f"{steps:g} px (no scale is known)"
        if not mm_per_unit
        else f"{steps / 1000:g} m"
        if steps >= 1000
        else f"{steps:g} mm"
    )
    footer, bar_px = np.full((2 * text_px, image.shape[1], 3), 255, np.uint8), round(steps * px_per_step)
    footer[text_px - text_px // 6 : text_px + text_px // 6, :bar_px] = 0
    tag = label(text, (255, 255, 255), text_px, "black")[: len(footer), : max(footer.shape[1] - bar_px - 4, 0)]
    footer[(top := (len(footer) - len(tag)) // 2) : top + len(tag), bar_px + 4 : bar_px + 4 + tag.shape[1]] = tag
    return np.vstack([image, footer])


def crack_maps(survey: ReviewedSurvey, segment: dict[str, Any]) -> Iterator[Image]:
    """A long girder is cut into lengths that suit a page."""
    patches, cracks = survey.map.members(segment["id"]), survey.cracks_in(segment["id"])
    full = Canvas.round(patches, math.inf, math.inf)
    count = min(math.ceil(max(full.size) / min(full.size) / _MAP_ASPECT), _MAX_MAPS)
    zoom = min(_MAP_SHORT_SIDE_PX / min(full.size), _MAP_ASPECT * _MAP_SHORT_SIDE_PX * count / max(full.size), 1)
    width, height = (max(round(side * zoom), 1) for side in full.size)
    whole = Canvas((width, height), resizing(zoom) @ full.mosaic_from_surface)
    for canvas in whole.pieces(
        (math.ceil(width / count), height) if width > height else (width, math.ceil(height / count))
    ).values():
        image, place = _rendered(survey, segment["id"], canvas), canvas.mosaic_from_surface
        gaps = [project(place, np.array(gap)).round().astype(np.int32) for gap in segment["coverage"]["gaps"]]
        cv2.fillPoly(image, gaps, _GAP_BGR)
        for defect in (each for each in survey.document["defects"] if each["segment"] == segment["id"]):
            (left, top), (right, bottom) = (
                project(place, np.reshape(defect["box"], (2, 2))).round().astype(int).tolist()
            )
            cv2.rectangle(image, (left, top), (right, bottom), _DEFECT_BGR, 3)
            cv2.putText(
                image,
                f"D{defect['id']}",
                (left + 6, top + text_size_px(image)),
                cv2.FONT_HERSHEY_SIMPLEX,
                text_size_px(image) / 32,
                _DEFECT_BGR,
                2,
            )
        draw_cracks(image, cracks, place, patches[0].face.shape)
        yield _with_scale_bar(image, zoom, segment["mm_per_px"])
