"""survey.json: the store as one document."""

from collections import Counter
from typing import Any

import numpy as np

from crackwatch.findings.width import FINEST_PX
from crackwatch.model.cells import outlines
from crackwatch.model.geometry import simplified
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Face, Patch
from crackwatch.stitch.edges import Scale, level_source, scales
from crackwatch.stitch.footprint import Footprint
from crackwatch.stitch.mosaic import Canvas
from crackwatch.stitch.sharpness import blur_factor
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.store import Store

FORMAT = 1
FILE_NAME = "survey.json"


def file_suffix(surface: SurfaceMap, segment: int) -> str:
    """The first segment's files have no number."""
    return "" if segment == surface.concrete_faces()[0] else f"-{segment}"


def picture_names(surface: SurfaceMap, segment: int) -> tuple[str, str]:
    """The mosaic's file and the drawn one's."""
    return f"mosaic{file_suffix(surface, segment)}.jpg", f"cracks{file_suffix(surface, segment)}.jpg"


def _coverage(patches: list[Patch], mm_per_px: float | None) -> dict[str, Any]:
    footprint = Footprint.inspected(patches)
    left_out, left_out_px = footprint.left_out()
    looks = [patch for patch in patches if patch.covered.any()] or patches
    pixel = np.percentile([patch.pixel for patch in looks], [50, 100])
    finest = FINEST_PX * float(np.median([patch.pixel * blur_factor(patch.keyframe.sharpness) for patch in looks]))
    return {
        "area_px": round(footprint.area),
        "area_m2": mm_per_px and round(footprint.area * (mm_per_px / 1000) ** 2, 3),
        "typical_pixel_px": round(pixel[0], 3),
        "coarsest_pixel_px": round(pixel[1], 3),
        "finest_width_px": round(finest, 2),
        "finest_width_mm": mm_per_px and round(finest * mm_per_px, 3),
        "gaps": [simplified(gap, 1.0) for gap in footprint.gaps()],
        "left_out": [simplified(ring, 1.0) for ring in left_out],
        "left_out_px": round(left_out_px),
    }


def _segment(surface: SurfaceMap, face: Face, scale: Scale | None, listed: set[int]) -> dict[str, Any]:
    patches, mm_per_px = surface.members(face.id), scale.mm_per_px if scale else None
    mosaic, drawn = picture_names(surface, face.id)
    return {
        "id": face.id,
        **vars(face.subject),
        "neighbours": sorted(surface.neighbours(face.id).keys() & listed),
        "mm_per_px": mm_per_px,
        "scale_from": scale and scale.source,
        "angles_from": level_source(surface, face.id),
        "rectified": surface.is_rectified(face.id),
        "girth_px": face.shape.girth,
        "coverage": _coverage(patches, mm_per_px),
        "mosaic": mosaic,
        "mosaic_with_cracks": drawn,
        "mosaic_from_surface": Canvas.round(patches).mosaic_from_surface.tolist(),
    }


def _patch(patch: Patch) -> dict[str, Any]:
    return {
        "segment": patch.face.id,
        "surface_from_frame": patch.surface_from_frame.tolist(),
        "outlines": outlines(patch.shown, patch.keyframe.size),
        "measured": bool(patch.usable.any()),
    }


def _keyframe(store: Store, keyframe: Keyframe, patches: list[Patch]) -> dict[str, Any]:
    return {
        "id": keyframe.id,
        "source": keyframe.source,
        "frame": keyframe.frame,
        "photo": keyframe.photo,
        "segment": patches[0].face.id,
        "size": list(keyframe.size),
        "surface_from_frame": patches[0].surface_from_frame.tolist(),
        "condition": keyframe.condition,
        "patches": list(map(_patch, patches)),
        "picture": store.picture_path(keyframe.id).relative_to(store.folder).as_posix(),
        "telemetry": {key: value for key, value in vars(keyframe.telemetry).items() if value is not None},
    }


def unjoined_photos(surface: SurfaceMap) -> list[str]:
    """Photos outside the largest connected part of their element."""
    bodies, concrete = surface.bodies(), set(surface.concrete_faces())
    body_of = {
        patch.keyframe.id: bodies[patch.face.id] for patch in surface.patches.values() if patch.face.id in concrete
    }
    largest: dict[object, int] = {}
    for body, _ in Counter(body_of.values()).most_common():
        largest.setdefault(surface.faces[body].subject, body)
    return [
        each.photo
        for each in surface.keyframes.values()
        if each.photo and each.id in body_of and body_of[each.id] not in largest.values()
    ]


def _left_out_photos(surface: SurfaceMap) -> list[str]:
    """Those in which nothing looks like concrete."""
    return [
        each.photo
        for each in surface.keyframes.values()
        if each.photo and not any((patch.shown & patch.structure).any() for patch in surface.patches_of(each.id))
    ]


def survey_document(store: Store, surface: SurfaceMap) -> dict[str, Any]:
    listed = set(store.listed_faces(surface))
    patches = {key: [each for each in surface.patches_of(key) if each.face.id in listed] for key in surface.keyframes}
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
        "segments": [
            _segment(surface, surface.faces[face], scale, listed)
            for face, scale in sorted(scales(surface).items())
            if face in listed
        ],
        "left_out_segments": sorted(surface.faces.keys() - listed),
        "keyframes": [_keyframe(store, each, patches[key]) for key, each in surface.keyframes.items() if patches[key]],
        "unjoined_photos": unjoined_photos(surface),
        "left_out_photos": _left_out_photos(surface),
        "missing_pictures": sorted(store.missing_pictures(surface)),
        "cracks": [each.finding.as_json() for each in store.cracks()],
        "defects": [each.finding.as_json() for each in store.defects()],
    }
