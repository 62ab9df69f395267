"""`segment`: a mask, a list of findings and a picture of them for each of some unrelated photos."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Image
from crackwatch.capture.photos import Photo, find_photos
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json, write_whole
from crackwatch.findings.finder import CrackFinder, Findings
from crackwatch.flight.results import Progress
from crackwatch.model.cells import outlines
from crackwatch.model.shapes import Plane
from crackwatch.survey.pictures import draw_cracks, draw_defects, draw_left_out, jpeg

FORMAT = 1
_DRAWN = "drawn"  # a folder of its own, so that the output folder's pictures are still all masks
_OF_A_SURVEY = {"segment", "keyframe", "parts"}


def _drawn_name(photo: Photo) -> str:
    return f"{_DRAWN}/{photo.path.stem}.jpg"


def _with_findings(image: Image, findings: Findings) -> Image:
    drawn = image.copy()
    draw_left_out(drawn, findings.left_out)
    draw_cracks(drawn, findings.cracks, np.eye(3), Plane())
    draw_defects(drawn, findings.defects, np.eye(3))
    return drawn


def _earlier_results(photos: list[Photo], folder: Path) -> dict[str, Any]:
    """Checks that no file will be lost. Only files that cracks.json lists for the same photo are written again."""
    stems = Counter(photo.path.stem.casefold() for photo in photos)
    if clashing := [photo.path.name for photo in photos if stems[photo.path.stem.casefold()] > 1]:
        raise CrackwatchError(f"these photos would share a mask's name: {', '.join(clashing)}")
    if folder.resolve() == photos[0].path.parent.resolve():
        raise CrackwatchError(f"{folder} holds the photos themselves; choose another --out")
    index = folder / "cracks.json"
    try:
        document: Any = json.loads(index.read_bytes()) if index.exists() else {"format": FORMAT, "photos": []}
        earlier = {entry["mask"]: entry for entry in document["photos"] if document["format"] == FORMAT}
    except (ValueError, KeyError, TypeError) as error:
        raise CrackwatchError(
            f"{index} would be overwritten, and crackwatch did not write it; choose another --out"
        ) from error
    for photo in photos:
        entry = earlier.get(mask := f"{photo.path.stem}.png", {})
        for key, what, name in (("mask", "mask", mask), ("drawn", "drawing", _drawn_name(photo))):
            if (folder / name).exists() and (entry.get("name"), entry.get(key)) != (photo.path.name, name):
                raise CrackwatchError(
                    f"{folder / name} would be overwritten, and is not an earlier {what} of {photo.path.name}; "
                    "choose another --out"
                )
    return earlier


def segment(
    photos: str | Path,
    out: str | Path,
    settings: Settings | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
) -> dict[str, Any]:
    """Writes a mask and a drawing for each photo, and cracks.json, whose content it returns."""
    found, folder = find_photos(Path(photos)), Path(out)
    entries = _earlier_results(found, folder)
    finder, problems, total = CrackFinder(settings), [], 0
    (folder / _DRAWN).mkdir(parents=True, exist_ok=True)
    try:
        for done, photo in enumerate(found, 1):
            try:
                image, _ = photo.read()
            except CrackwatchError as error:
                problems.append(str(error))
                continue
            findings, mask = finder(image), f"{photo.path.stem}.png"
            write_whole(folder / mask, cv2.imencode(".png", findings.mask)[1].tobytes())
            write_whole(folder / _drawn_name(photo), jpeg(_with_findings(image, findings)))
            cracks, defects = (
                [{key: value for key, value in each.as_json().items() if key not in _OF_A_SURVEY} for each in own]
                for own in (findings.cracks, findings.defects)
            )
            size = image.shape[1], image.shape[0]
            entries[mask] = {
                "name": photo.path.name,
                "mask": mask,
                "drawn": _drawn_name(photo),
                "size": list(size),
                "cracks": cracks,
                "defects": defects,
                "left_out": outlines(findings.left_out, size),
            }
            total += len(cracks)
            if progress:
                progress(Progress(done, len(found), total))
    finally:  # an interrupted run still lists the masks that it wrote
        document = {"format": FORMAT, "photos": list(entries.values()), "problems": problems}
        write_json(folder / "cracks.json", document)
    if len(problems) == len(found):
        raise CrackwatchError(f"no photo could be read; {problems[0]}")
    return document
