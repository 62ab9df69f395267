"""Keyframes and their findings as a COCO data set, which CVAT imports and crackwatch-export trains on."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Array
from crackwatch.model.findings import Crack, Defect
from crackwatch.model.geometry import bounds
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import touching
from crackwatch.survey.pictures import jpeg, paths_in_frame
from crackwatch.survey.reviewed import Reviewed, ReviewedSurvey

_MARGIN_PX = 3  # to each side, for the error of registration


def _outlines(crack: Crack, patch: Patch, window: Array) -> Iterator[Array]:
    """In the pixels of `window`, a box of the frame. One for each branch, since a COCO polygon has no holes."""
    thickness = round(crack.width_px / patch.units_per_px) + 2 * _MARGIN_PX
    for line in paths_in_frame(crack, patch):
        origin, end = (
            (bounds(line) + np.array([-1, -1, 1, 1]) * thickness).reshape(2, 2).clip(window[:2], window[2:]).astype(int)
        )
        if (end > origin).all():
            band = np.zeros((end - origin)[::-1], np.uint8)
            cv2.polylines(band, [(line - origin).round().astype(np.int32)], False, (1,), thickness)
            for ring in cv2.findContours(band, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                if len(outline := cv2.approxPolyDP(ring, 1, True).reshape(-1, 2)) >= 3:
                    yield outline + origin - window[:2] + 0.5


def _area_outline(defect: Defect, patch: Patch, window: Array) -> Iterator[Array]:
    (ring,) = paths_in_frame(defect, patch)
    inside = cv2.fillPoly(
        np.zeros((window[2:] - window[:2])[::-1], np.uint8),
        [(ring - window[:2]).clip(-1e6, 1e6).astype(np.int32)],
        (1,),
    )
    for found in cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if len(outline := cv2.approxPolyDP(found, 1, True).reshape(-1, 2)) >= 3:
            yield outline + 0.5


def _near(defects: Iterable[Defect], patch: Patch) -> Iterator[Defect]:
    return (
        each
        for each in defects
        if each.segment == patch.face.id and touching(patch.face.shape, np.array(each.box), patch.box)
    )


def _annotations(
    survey: ReviewedSurvey, patch: Patch, window: Array, categories: dict[str, int]
) -> Iterator[dict[str, Any]]:
    drawn: list[tuple[Reviewed[Any], str, list[Array]]] = [
        (each, "crack", list(_outlines(each.finding, patch, window))) for each in survey.standing_near(patch)
    ]
    for each in survey.defects_on(patch.face.id):
        drawn += [(each, near.kind, list(_area_outline(near, patch, window))) for near in _near([each.finding], patch)]
    for each, kind, outlines in (one for one in drawn if one[2]):
        left, top, right, bottom = bounds(np.vstack(outlines)).tolist()
        yield {
            "category_id": categories.setdefault(kind, len(categories) + 1),
            "segmentation": [outline.ravel().tolist() for outline in outlines],
            "area": sum(cv2.contourArea(outline.astype(np.float32)) for outline in outlines),
            "bbox": [left, top, right - left, bottom - top],
            "iscrowd": 0,
            "attributes": {
                each.key.partition("-")[0]: each.finding.id,
                "review": each.review.verdict or "unreviewed",
                "origin": each.origin,
            },
        }


def _picture(survey: ReviewedSurvey, patches: list[Patch], window: Array) -> bytes | None:
    """Without a pier's flanks, where the labels would be out of place, and grey where a region is excluded."""
    keyframe, exclusions = patches[0].keyframe, survey.corrected.exclusions
    blanked = [
        ring for patch in patches for each in _near(exclusions, patch) for ring in _area_outline(each, patch, window)
    ]
    if not blanked and not patches[0].strip:
        return path.read_bytes() if (path := survey.store.picture_path(keyframe.id)).is_file() else None
    if (picture := survey.store.picture(keyframe)) is None:
        return None
    return jpeg(
        cv2.fillPoly(
            picture[:, window[0] : window[2]].copy(), [ring.astype(np.int32) for ring in blanked], (128, 128, 128)
        )
    )


def write_labels(surveys: Sequence[ReviewedSurvey], path: Path) -> None:
    images, annotations, categories = list[dict[str, Any]](), list[dict[str, Any]](), {"crack": 1}
    with zipfile.ZipFile(path, "w") as archive:
        for survey, keyframe in ((one, each) for one in surveys for each in one.map.keyframes.values()):
            patches, window = survey.map.patches_of(keyframe.id), np.array([0, 0, *keyframe.size])
            if strip := patches[0].strip:
                window[::2] = np.clip(strip.centre_x + np.array([-1, 1]) * strip.half_width, 0, keyframe.size[0])
            if not any(patch.covered.any() for patch in patches) or not (picture := _picture(survey, patches, window)):
                continue
            name = f"{survey.store.survey_id}-{survey.store.picture_path(keyframe.id).name}"
            archive.writestr(f"images/default/{name}", picture)
            images.append(
                {
                    "id": len(images) + 1,
                    "file_name": name,
                    "width": int(window[2] - window[0]),
                    "height": keyframe.size[1],
                }
            )
            annotations += [
                {"image_id": len(images)} | each
                for patch in patches
                for each in _annotations(survey, patch, window, categories)
            ]
        document = {
            "info": {"description": "Model-labelled findings, as corrected in review and without those rejected"},
            "licenses": [],
            "categories": [{"id": key, "name": name, "supercategory": ""} for name, key in categories.items()],
            "images": images,
            "annotations": [{"id": number} | each for number, each in enumerate(annotations, 1)],
        }
        archive.writestr("annotations/instances_default.json", json.dumps(document), zipfile.ZIP_DEFLATED)
