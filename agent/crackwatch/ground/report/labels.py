"""Keyframes and their cracks as a COCO data set, which CVAT imports and crackwatch-export trains on."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Array
from crackwatch.model.findings import Crack
from crackwatch.model.geometry import bounds
from crackwatch.model.patch import Patch
from crackwatch.survey.pictures import jpeg, paths_in_frame
from crackwatch.survey.reviewed import ReviewedSurvey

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


def _annotations(survey: ReviewedSurvey, patch: Patch, window: Array) -> Iterator[dict[str, Any]]:
    for each in survey.standing_near(patch):
        if outlines := list(_outlines(each.crack, patch, window)):
            left, top, right, bottom = bounds(np.vstack(outlines)).tolist()
            yield {
                "image_id": patch.keyframe.id + 1,
                "category_id": 1,
                "segmentation": [outline.ravel().tolist() for outline in outlines],
                "area": sum(cv2.contourArea(outline.astype(np.float32)) for outline in outlines),
                "bbox": [left, top, right - left, bottom - top],
                "iscrowd": 0,
                "attributes": {"crack": each.crack.id, "review": each.review.verdict or "unreviewed"},
            }


def write_labels(survey: ReviewedSurvey, path: Path) -> None:
    images, annotations = [], list[dict[str, Any]]()
    with zipfile.ZipFile(path, "w") as archive:
        for keyframe in survey.map.keyframes.values():
            patches, file = survey.map.patches_of(keyframe.id), survey.store.picture_path(keyframe.id)
            if not any(patch.inspected.any() for patch in patches) or not file.is_file():
                continue
            name, window = f"{survey.store.survey_id}-{file.name}", np.array([0, 0, *keyframe.size])
            if (strip := patches[0].strip) and (picture := survey.store.picture(keyframe)) is not None:
                # On a pier's flanks the labels would be out of place.
                window[::2] = np.clip(strip.centre_x + np.array([-1, 1]) * strip.half_width, 0, keyframe.size[0])
                archive.writestr(f"images/default/{name}", jpeg(picture[:, window[0] : window[2]]))
            else:
                archive.write(file, f"images/default/{name}")
            size = {"width": int(window[2] - window[0]), "height": keyframe.size[1]}
            images.append({"id": keyframe.id + 1, "file_name": name, **size})
            annotations += [each for patch in patches for each in _annotations(survey, patch, window)]
        document = {
            "info": {
                "description": f"Model-labelled cracks of {survey.store.survey_id}, less those rejected in review"
            },
            "licenses": [],
            "categories": [{"id": 1, "name": "crack", "supercategory": ""}],
            "images": images,
            "annotations": [{"id": number} | each for number, each in enumerate(annotations, 1)],
        }
        archive.writestr("annotations/instances_default.json", json.dumps(document), zipfile.ZIP_DEFLATED)
