"""survey.json: the store as one document."""

from typing import Any

import numpy as np

from crackwatch.findings.crack import simplified
from crackwatch.findings.width import FINEST_PX
from crackwatch.stitch.coverage import Footprint
from crackwatch.stitch.keyframe import Keyframe
from crackwatch.stitch.mosaic import Canvas
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.store import Store

FORMAT = 1
FILE_NAME = "survey.json"


def file_suffix(surface: SurfaceMap, segment: int) -> str:
    """The first segment's files have no number."""
    return "" if segment == next(iter(surface.segments)) else f"-{segment}"


def picture_names(surface: SurfaceMap, segment: int) -> tuple[str, str]:
    """The mosaic's file and the drawn one's."""
    return f"mosaic{file_suffix(surface, segment)}.jpg", f"cracks{file_suffix(surface, segment)}.jpg"


def _coverage(keyframes: list[Keyframe], mm_per_px: float | None) -> dict[str, Any]:
    footprint = Footprint(keyframes)
    looks = [keyframe for keyframe in keyframes if keyframe.inspected.any()] or keyframes
    pixel = np.percentile([keyframe.units_per_px for keyframe in looks], [50, 100])
    return {
        "area_px": round(footprint.area),
        "area_m2": mm_per_px and round(footprint.area * (mm_per_px / 1000) ** 2, 3),
        "typical_pixel_px": round(pixel[0], 3),
        "coarsest_pixel_px": round(pixel[1], 3),
        "finest_width_mm": mm_per_px and round(FINEST_PX * pixel[0] * mm_per_px, 3),
        "gaps": [simplified(gap, 1.0) for gap in footprint.gaps()],
    }


def _segment(surface: SurfaceMap, segment: int) -> dict[str, Any]:
    keyframes = surface.segments[segment]
    mm_per_px, scale_from = surface.scale(segment) or (None, None)
    mosaic, drawn = picture_names(surface, segment)
    return {
        "id": segment,
        **vars(keyframes[0].subject),
        "mm_per_px": mm_per_px,
        "scale_from": scale_from,
        "angles_from": next(
            (keyframe.level_from for keyframe in keyframes if keyframe.level_rad is not None), "camera"
        ),
        "rectified": surface.is_rectified(segment),
        "girth_px": keyframes[0].girth,
        "coverage": _coverage(keyframes, mm_per_px),
        "mosaic": mosaic,
        "mosaic_with_cracks": drawn,
        "mosaic_from_surface": Canvas.round(keyframes).mosaic_from_surface.tolist(),
    }


def unjoined_photos(surface: SurfaceMap) -> list[str]:
    """Photos outside the largest segment of their element."""
    largest: dict[object, int] = {}
    for segment, keyframes in sorted(surface.segments.items(), key=lambda pair: -len(pair[1])):
        largest.setdefault(keyframes[0].subject, segment)
    return [
        keyframe.name
        for keyframe in surface.keyframes.values()
        if keyframe.name and keyframe.segment not in largest.values()
    ]


def survey_document(store: Store, surface: SurfaceMap) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "survey": store.survey_id,
        "sources": [
            {
                "id": source.id,
                "name": source.name,
                "finished": source.finished,
                "problems": source.problems,
                "setup": source.setup,
            }
            for source in store.sources()
        ],
        "segments": [_segment(surface, segment) for segment in surface.segments],
        "keyframes": [
            {
                "id": keyframe.id,
                "source": keyframe.source,
                "frame": keyframe.frame,
                "photo": keyframe.name,
                "segment": keyframe.segment,
                "size": list(keyframe.size),
                "surface_from_frame": keyframe.surface_from_frame.tolist(),
                "picture": store.picture_path(keyframe.id).relative_to(store.folder).as_posix(),
                "telemetry": {key: value for key, value in vars(keyframe.telemetry).items() if value is not None},
            }
            for keyframe in surface.keyframes.values()
        ],
        "unjoined_photos": unjoined_photos(surface),
        "cracks": [each.crack.as_json() for each in store.cracks()],
        "defects": [vars(each.defect) for each in store.defects()],
    }
