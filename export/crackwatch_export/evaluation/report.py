"""Runs the agent's own crack finder over labelled sets and writes the figures and the worst cases."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Image, Points
from crackwatch.config import Settings
from crackwatch.findings.finder import CrackFinder
from crackwatch.infer.inspector import Inspection
from crackwatch.infer.networks import Detector
from crackwatch.simulate.scoring import centreline, within
from crackwatch_export.data.formats import read_labels
from crackwatch_export.data.labels import Labels
from crackwatch_export.data.photos import disc
from crackwatch_export.evaluation.areas import score_areas
from crackwatch_export.evaluation.boxes import BoxScore
from crackwatch_export.evaluation.masks import TOLERANCE_PX, MaskScore, Truth, ridge_probability
from crackwatch_export.evaluation.materials import has_elements, score_materials
from crackwatch_export.evaluation.widths import score_widths

_log = logging.getLogger(__name__)
RIDGE = "ridge"
_SHEET_COLUMNS, _SHEET_ROWS, _CASE_SIZE = 4, 3, (640, 480)
_RIGHT, _FALSE, _MISSED = (115, 158, 0), (0, 94, 213), (233, 180, 86)


def _case(name: str, image: Image, found: Points, true: Points, tolerance_px: float) -> tuple[int, Image]:
    """How many centreline pixels are wrong, and a picture of them."""
    right, hit = within(found, true, tolerance_px), within(true, found, tolerance_px)
    picture = cv2.resize(image, _CASE_SIZE, interpolation=cv2.INTER_AREA)
    for points, colour in ((found[right], _RIGHT), (true[~hit], _MISSED), (found[~right], _FALSE)):
        marks = np.zeros(picture.shape[:2], np.uint8)
        x, y = (points * np.divide(_CASE_SIZE, image.shape[1::-1])).astype(int).T
        marks[y, x] = 1
        picture[cv2.dilate(marks, disc(1)) > 0] = colour
    cv2.putText(
        picture,
        f"{name}: {(~right).sum()} false, {(~hit).sum()} missed",
        (8, 26),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.7,
        (0, 255, 255),
        2,
    )
    return int((~right).sum() + (~hit).sum()), picture


def _sheet(cases: list[tuple[int, Image]]) -> Image:
    pictures = [picture for _, picture in cases] + [np.zeros_like(cases[0][1])] * (-len(cases) % _SHEET_COLUMNS)
    return np.vstack(
        [np.hstack(pictures[first : first + _SHEET_COLUMNS]) for first in range(0, len(pictures), _SHEET_COLUMNS)]
    )


def _score_segmenter(
    photos: Iterable[Labels], segmenter: str, settings: Settings, sheet: Path, tolerance_px: float
) -> dict[str, Any]:
    settings = settings if segmenter == RIDGE else settings.model_copy(update={"segmenter": segmenter})
    finder = CrackFinder(settings)
    alone = CrackFinder(settings.model_copy(update={"cracks": settings.cracks.model_copy(update={"gate": 0})}))
    score, alone_length, lost_length = MaskScore(tolerance_px), 0, 0
    cases: list[tuple[int, Image]] = []
    left_out: list[float] = []
    for labels in photos:
        path, image, truth = labels.path, labels.image, Truth.of(labels.crack())
        if segmenter == RIDGE:
            gated = whole = Inspection(np.empty(0), ridge_probability(image), [])
        else:
            gated, whole = finder.inspector.inspect(image), alone.inspector.inspect(image)
        findings = finder.judge(image, gated)
        left_out.append(findings.left_out.mean())
        line = score.add(findings, whole.probability, truth)
        same = np.array_equal(gated.probability, whole.probability)
        ungated = (
            line if same else centreline(finder.judge(image, replace(gated, probability=whole.probability)).mask > 0)
        )
        alone_length += len(ungated)
        lost_length += int((~within(ungated, line, TOLERANCE_PX)).sum())
        cases = sorted([*cases, _case(path.stem, image, line, truth.line, tolerance_px)], key=lambda case: -case[0])[
            : _SHEET_COLUMNS * _SHEET_ROWS
        ]
    cv2.imencode(".jpg", _sheet(cases))[1].tofile(sheet)
    return score.figures() | {
        "length_lost_to_gate": lost_length / max(alone_length, 1),
        "left_out": float(np.mean(left_out)),
    }


def _score_areas(
    name: str, photos: Iterable[Labels], settings: Settings, masks_show: str | None = None
) -> dict[str, Any]:
    if settings.areas.lower() == "none":
        return {}
    figures = score_areas(photos, CrackFinder(settings), masks_show)
    for kind, own in figures.items():
        _log.info(
            "%s: %s IoU %.3f; of %d large ones, %d found; of %d photos without, %d flagged", name, kind, *own.values()
        )
    return figures


def score_set(
    name: str,
    photos: Callable[[], Iterable[Labels]],
    segmenters: list[str],
    settings: Settings,
    out: Path,
    tolerance_px: float = TOLERANCE_PX,
) -> dict[str, Any]:
    boxes = BoxScore(Detector(settings.detector, settings.backend))
    for labels in photos():
        boxes.add(labels)
    report: dict[str, Any] = {"detector": boxes.figures(), "classes": boxes.by_class(), "segmenters": {}}
    _log.info("%s: detector %s", name, ", ".join(f"{key} {value:.3f}" for key, value in report["detector"].items()))
    report["areas"] = _score_areas(name, photos(), settings)
    for segmenter in segmenters:
        figures = _score_segmenter(
            photos(), segmenter, settings, out / f"worst-{name}-{Path(segmenter).stem}.jpg", tolerance_px
        )
        report["segmenters"][segmenter] = figures
        _log.info(
            "%s: %s centreline F1 %.3f (precision %.3f, recall %.3f), pixel F1 %.3f, "
            "best balanced-patch F1 %.4f, %.2f false cracks/Mpx, gate loses %.1f%%, %.1f%% left out",
            name, Path(segmenter).stem, *figures["centreline"].values(), figures["pixel_f1"],
            max(each["f1"] for each in figures["balanced_patches"].values()),
            figures["false_cracks_per_mpx"], 100 * figures["length_lost_to_gate"], 100 * figures["left_out"],
        )  # fmt: skip
    return report


def _enlarged(folder: Path, zoom: float) -> Iterator[Labels]:
    for labels in read_labels(folder):
        image = cv2.resize(labels.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        masks, boxes = (
            {
                name: (cv2.resize(layer * 255, image.shape[1::-1]) > 127).astype(np.uint8)
                for name, layer in layers.items()
            }
            for layers in (labels.masks, labels.bare_boxes)
        )
        yield Labels(labels.path, image, masks, boxes)


def evaluate(sets: list[Path], segmenters: list[str], settings: Settings, out: Path) -> None:
    """A set's name may end in `@8` to allow 8 px, and in `@x4` to enlarge its photos, and the allowance, four times.

    One that ends in `@spalling` has grey masks of that kind.
    """
    out.mkdir(parents=True, exist_ok=True)
    report: dict[str, Any] = {"format": 1, "sets": {}}
    for given in sets:
        if given.suffix.lower() == ".csv":
            report["widths"] = figures = score_widths(given)
            _log.info("widths: %s", ", ".join(f"{key} {value:.3g}" for key, value in figures.items()))
            continue
        if has_elements(given):
            report["materials"] = figures = score_materials(given, CrackFinder(settings))
            _log.info("materials: %s", ", ".join(f"{key} {value:.3g}" for key, value in figures.items()))
            continue
        if not given.exists() and (named := re.fullmatch(r"(.+)@([a-z_]{3,})", str(given))):
            name = Path(named[1]).name
            report["sets"][name] = {"areas": _score_areas(name, read_labels(Path(named[1])), settings, named[2])}
            continue
        parts = None if given.exists() else re.fullmatch(r"(.+?)(?:@([1-9]\d?))?(?:@x([1-8]))?", str(given))
        folder, tolerance_px, zoom = (
            (Path(parts[1]), int(parts[2] or TOLERANCE_PX), int(parts[3] or 1)) if parts else (given, TOLERANCE_PX, 1)
        )
        name = "-".join(folder.resolve().parts[-2:]) + f"-x{zoom}" * (zoom > 1)
        photos = partial(_enlarged, folder, zoom) if zoom > 1 else partial(read_labels, folder)
        report["sets"][name] = score_set(name, photos, segmenters, settings, out, tolerance_px * zoom)
    (out / "figures.json").write_text(json.dumps(report, indent=1), "utf-8")
