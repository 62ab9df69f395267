"""Cracks in unrelated photos, with the models and rules of a survey but no stitching."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Grey, Image
from crackwatch.capture.photos import Photo, find_photos
from crackwatch.config import Settings
from crackwatch.cracks.crack import Crack, is_crack, measure
from crackwatch.cracks.grading import in_millimetres
from crackwatch.cracks.linking import Figure, link, placed
from crackwatch.cracks.tracing import crack_mask, trace
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json, write_whole
from crackwatch.infer.inspector import Inspection, Inspector
from crackwatch.pipeline import Progress
from crackwatch.stitch.keyframe import Keyframe

FORMAT = 1


@dataclass(frozen=True)
class Findings:
    cracks: list[Crack]
    mask: Grey  # 255 on a crack, 0 elsewhere


class CrackFinder:
    """Loads the models once. Call it with any number of (height, width, 3) uint8 BGR pictures."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.inspector = Inspector(settings or Settings())

    def __call__(self, image: Image) -> Findings:
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise CrackwatchError("expected a (height, width, 3) uint8 BGR picture")
        return self.judge(image, self.inspector.inspect(image))

    def judge(self, image: Image, inspection: Inspection) -> Findings:
        """The cracks that the networks' output amounts to."""
        settings, threshold = self.inspector.settings, self.inspector.threshold
        samples = trace(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), inspection, threshold)
        points = placed(Keyframe(0, 0, 0, (image.shape[1], image.shape[0])), samples, np.arange(len(samples)))
        figures = [figure for figure in link(points, settings.cracks) if is_crack(figure, settings.cracks)]
        cracks = [
            in_millimetres(measure(figure, number, 0, settings.cracks), settings.mm_per_px, settings.grading)
            for number, figure in enumerate(figures, 1)
        ]
        return Findings(cracks, _mask(figures, crack_mask(inspection.probability, threshold).astype(np.uint8)))


def _mask(figures: list[Figure], likely: Grey) -> Grey:
    """The pieces of `likely` that belong to a crack, joined across its gaps."""
    lines = [line.round().astype(np.int32) for figure in figures for line in figure.lines]
    cv2.polylines(likely, lines, False, (1,))
    for figure in figures:
        for x, y in figure.points["xy"].round().astype(int).tolist():
            if likely[y, x] == 1:
                cv2.floodFill(likely, None, (x, y), (255,), flags=8)
    return cv2.threshold(likely, 1, 255, cv2.THRESH_BINARY)[1]


def _earlier_results(photos: list[Photo], folder: Path) -> dict[str, Any]:
    """Checks that no file will be lost. Only masks that cracks.json lists for the same photo are written again."""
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
        mask = folder / f"{photo.path.stem}.png"
        if mask.exists() and earlier.get(mask.name, {}).get("name") != photo.path.name:
            raise CrackwatchError(
                f"{mask} would be overwritten, and is not an earlier mask of {photo.path.name}; choose another --out"
            )
    return earlier


def segment(
    photos: str | Path,
    out: str | Path,
    settings: Settings | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
) -> dict[str, Any]:
    """Writes a mask for each photo, and cracks.json, whose content it returns."""
    found, folder = find_photos(Path(photos)), Path(out)
    entries = _earlier_results(found, folder)
    finder, problems, total = CrackFinder(settings), [], 0
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for done, photo in enumerate(found, 1):
            try:
                image, _ = photo.read()
            except CrackwatchError as error:
                problems.append(str(error))
                continue
            findings, mask = finder(image), f"{photo.path.stem}.png"
            write_whole(folder / mask, cv2.imencode(".png", findings.mask)[1].tobytes())
            cracks = [
                {key: value for key, value in crack.as_json().items() if key not in {"segment", "keyframe"}}
                for crack in findings.cracks
            ]
            entries[mask] = {"name": photo.path.name, "mask": mask, "size": list(image.shape[1::-1]), "cracks": cracks}
            total += len(cracks)
            if progress:
                progress(Progress(done, len(found), total))
    finally:  # an interrupted run still lists the masks that it wrote
        document = {"format": FORMAT, "photos": list(entries.values()), "problems": problems}
        write_json(folder / "cracks.json", document)
    if len(problems) == len(found):
        raise CrackwatchError(f"no photo could be read; {problems[0]}")
    return document
