"""Judges centrelines, and measures those that are a crack."""

from dataclasses import replace

import numpy as np

from crackwatch.arrays import Points
from crackwatch.config import ORIENTATIONS, CrackSettings, Orientation, Settings
from crackwatch.findings.grading import graded
from crackwatch.findings.linking import Centrelines
from crackwatch.findings.orientation import classify, main_heading_deg
from crackwatch.findings.pattern import cell_size
from crackwatch.findings.tracing import STEP_PX
from crackwatch.model.findings import Crack, Part
from crackwatch.model.geometry import lengths, path_length, resampled, simplified

_PATH_TOLERANCE_PX = 0.8
_CHORD_PX = 80
_SHORT_PENALTY = 0.6
_WIDEST_PERCENTILE = 97  # a pore on the line is not the crack's width


def confidence(centrelines: Centrelines) -> float:
    return float(centrelines.points["seen"]["probability"].mean())


def is_crack(centrelines: Centrelines, settings: CrackSettings) -> bool:
    """Judges them as a whole: the shorter they are, the surer the segmenter must be.

    Bridged gaps do not count towards the length, so a row of pores does not make a crack.
    """
    length_px, least = len(centrelines.points) * STEP_PX, settings.min_confidence or 0
    if length_px < settings.min_length_px:
        return False
    return confidence(centrelines) >= least + (1 - least) * _SHORT_PENALTY * settings.min_length_px / length_px


def _length_by_orientation(lines: list[Points], total: float, settings: CrackSettings) -> dict[Orientation, float]:
    chords = np.abs(np.vstack([np.diff(resampled(line, _CHORD_PX), axis=0) for line in lines]))
    classes = np.array([classify(angle, settings) for angle in np.degrees(np.arctan2(chords[:, 1], chords[:, 0]))])
    shares = lengths(chords) / (lengths(chords).sum() + 1e-9)
    return {orientation: round(float(total * shares[classes == orientation].sum()), 1) for orientation in ORIENTATIONS}


def _parts(centrelines: Centrelines) -> list[Part]:
    if len(centrelines.boxes) < 2:
        return []
    faces, paths = centrelines.points["face"], {face: list[Points]() for face in centrelines.boxes}
    for path in centrelines.paths:
        for run in np.split(path, np.flatnonzero(np.diff(faces[path])) + 1):
            paths[faces[run[0]]].append(centrelines.points["place"][run])
    return [
        Part(face, [simplified(line, _PATH_TOLERANCE_PX) for line in lines]) for face, lines in paths.items() if lines
    ]


def measure(centrelines: Centrelines, crack_id: int, mm_per_px: float | None, settings: Settings) -> Crack:
    crack = _in_pixels(centrelines, crack_id, settings.cracks)
    if mm_per_px is None:
        return crack
    spacing = cell_size(centrelines.lines, float(np.median(centrelines.points["scale"])))
    scaled = replace(
        crack,
        length_mm=round(crack.length_px * mm_per_px, 1),
        length_by_orientation_mm={
            key: round(length * mm_per_px, 1) for key, length in crack.length_by_orientation_px.items()
        },
        width_mm=round(crack.width_px * mm_per_px, 3),
        max_width_mm=round(crack.max_width_px * mm_per_px, 3),
        width_uncertainty_mm=round(crack.width_uncertainty_px * mm_per_px, 3),
        spacing_mm=spacing and float(round(spacing * mm_per_px)),
    )
    return graded(scaled, settings.grading)


def _in_pixels(centrelines: Centrelines, crack_id: int, settings: CrackSettings) -> Crack:
    points, lines = centrelines.points, centrelines.lines
    seen, across = points["seen"], points["scale"] * points["widening"]
    heading = main_heading_deg(points["xy"], seen["radius"])
    angle = round(abs(heading), 1)
    length = sum(map(path_length, lines))
    read = np.isfinite(seen["width"])
    # Where no dark line shows at all, the crack is at any rate narrower than its mask.
    widths = (seen["width"] * across)[read] if read.any() else 2 * seen["radius"] * across
    return Crack(
        id=crack_id,
        segment=centrelines.face,
        paths=[simplified(line, _PATH_TOLERANCE_PX) for line in lines],
        orientation=classify(angle, settings),
        angle_deg=angle,
        slope="falling" if heading >= 0 else "rising",
        confidence=round(confidence(centrelines), 3),
        length_px=round(length, 1),
        length_by_orientation_px=_length_by_orientation(lines, length, settings),
        width_px=round(float(np.median(widths)), 2),
        max_width_px=round(float(np.percentile(widths, _WIDEST_PERCENTILE)), 2),
        width_uncertainty_px=round(float(np.median(seen["width_error"] * across)), 2),
        width_is_upper_bound=bool(not read.any() or seen["resolved"][read].mean() < 0.5),
        keyframe=int(np.bincount(points["keyframe"][points["face"] == centrelines.face]).argmax()),
        parts=_parts(centrelines),
    )
