"""Judges centrelines, and measures those that are a crack."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from crackwatch.arrays import Array, Points
from crackwatch.config import ORIENTATIONS, CrackSettings, Orientation, Settings
from crackwatch.findings.grading import graded, length_by_state, width_classes
from crackwatch.findings.limits import USUAL_LENGTH_PX, Limits
from crackwatch.findings.linking import Centrelines
from crackwatch.findings.orientation import classify, main_heading_deg
from crackwatch.findings.pattern import cell_size
from crackwatch.findings.width import STEP_PX
from crackwatch.model.findings import Crack, Part
from crackwatch.model.geometry import lengths, path_length, resampled, simplified

_PATH_TOLERANCE_PX = 0.8
_CHORD_PX = 80
_FAINT_SHARE = 0.15
_STRETCH_SAMPLES = 41  # some 120 px
_SHORT_PENALTY = 0.8
_WIDEST_PERCENTILE = 97  # a pore on the line is not the crack's width


def confidence(centrelines: Centrelines) -> float:
    """Without the faintest stretches, which a crack may have and be no less sure."""
    probability = np.sort(centrelines.points["seen"]["probability"])
    return float(probability[int(_FAINT_SHARE * len(probability)) :].mean())


def is_crack(centrelines: Centrelines, limits: Limits) -> bool:
    """Judges them as a whole: the shorter they are, the surer the segmenter must be.

    Bridged gaps do not count towards the length, so a row of pores does not make a crack.
    """
    length_px, least = len(centrelines.points) * STEP_PX, limits.min_confidence
    if length_px < limits.min_length_px(float(centrelines.points["scale"][0])):
        return False
    short_px = limits.settings.min_length_px or USUAL_LENGTH_PX
    return confidence(centrelines) >= least + (1 - least) * _SHORT_PENALTY * short_px / length_px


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


@dataclass(frozen=True)
class _Widths:
    """One for each point, in the face's units."""

    values: Array
    are_bounds: Array

    @classmethod
    def read(cls, points: Array) -> "_Widths":
        seen, across = points["seen"], points["scale"] * points["widening"]
        if not np.isfinite(seen["width"]).any():  # with no dark line at all, it is at any rate narrower than its mask
            return cls(2 * seen["radius"] * across, np.ones(len(points), bool))
        return cls(seen["width"] * across, ~seen["resolved"])

    def typical(self) -> tuple[float, bool]:
        read = np.isfinite(self.values)
        return float(np.median(self.values[read])), bool(self.are_bounds[read].mean() > 0.5)

    def sustained(self, paths: list[Array]) -> "_Widths":
        """Each point's median over a stretch, so that a pore on the line does not count. A spur is as the rest."""
        width, is_bound = self.typical()
        known = np.where(np.isfinite(self.values), self.values, width)
        values, are_bounds = np.full(len(known), width), np.full(len(known), is_bound)
        if long := [path for path in paths if len(path) >= _STRETCH_SAMPLES]:
            # All paths in one row, since a map pattern has thousands. Each point takes the nearest whole stretch.
            row, counts, half = np.concatenate(long), np.array(list(map(len, long))), _STRETCH_SAMPLES // 2
            ends = np.repeat(np.cumsum(counts), counts)
            middles = np.clip(np.arange(len(row)), ends - np.repeat(counts, counts) + half, ends - half - 1)
            values[row] = scipy.ndimage.median_filter(known[row], _STRETCH_SAMPLES)[middles]
            are_bounds[row] = (
                scipy.ndimage.uniform_filter1d(self.are_bounds[row] * 1.0, _STRETCH_SAMPLES)[middles] > 0.5
            )
        return _Widths(values, are_bounds)

    def widest(self) -> tuple[float, bool]:
        """A bound counts only if nothing was resolved."""
        is_bound = bool(self.are_bounds.all())
        return float(np.median(self.values) if is_bound else self.values[~self.are_bounds].max()), is_bound


def measure(centrelines: Centrelines, crack_id: int, mm_per_px: float | None, settings: Settings) -> Crack:
    widths = _Widths.read(centrelines.points)
    sustained = widths.sustained(centrelines.paths)
    crack = _in_pixels(centrelines, crack_id, widths, sustained, settings.cracks)
    if mm_per_px is None:
        return graded(crack, settings.grading)
    points = centrelines.points
    spacing = cell_size(centrelines.lines, float(np.median(points["scale"])))
    spacing_mm, length_mm = spacing and float(round(spacing * mm_per_px)), crack.length_px * mm_per_px
    steps, classes = (
        points["scale"] / points["widening"],
        width_classes(sustained.values * mm_per_px, sustained.are_bounds, settings.grading),
    )
    scaled = replace(
        crack,
        length_mm=round(length_mm, 1),
        length_by_orientation_mm={
            key: round(length * mm_per_px, 1) for key, length in crack.length_by_orientation_px.items()
        },
        length_by_state_mm=length_by_state(length_mm * steps / steps.sum(), classes, spacing_mm, settings.grading),
        width_mm=round(crack.width_px * mm_per_px, 3),
        graded_width_mm=round(sustained.widest()[0] * mm_per_px, 3),
        max_width_mm=round(crack.max_width_px * mm_per_px, 3),
        width_uncertainty_mm=round(crack.width_uncertainty_px * mm_per_px, 3),
        spacing_mm=spacing_mm,
    )
    return graded(scaled, settings.grading)


def _in_pixels(
    centrelines: Centrelines, crack_id: int, widths: _Widths, sustained: _Widths, settings: CrackSettings
) -> Crack:
    points, lines = centrelines.points, centrelines.lines
    heading = main_heading_deg(points["xy"], points["seen"]["radius"])
    angle, length = round(abs(heading), 1), sum(map(path_length, lines))
    (width, is_bound), (widest, widest_is_bound) = widths.typical(), sustained.widest()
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
        width_px=round(width, 2),
        max_width_px=round(max(float(np.nanpercentile(widths.values, _WIDEST_PERCENTILE)), widest), 2),
        width_uncertainty_px=round(
            float(np.median(points["seen"]["width_error"] * points["scale"] * points["widening"])), 2
        ),
        width_is_upper_bound=is_bound,
        keyframe=int(np.bincount(points["keyframe"][points["face"] == centrelines.face]).argmax()),
        parts=_parts(centrelines),
        graded_width_px=round(widest, 2),
        graded_width_is_upper_bound=widest_is_bound,
    )


def width_profile(centrelines: Centrelines) -> tuple[Array, Array, Array]:
    """Along the trunk, or along the branch that is widest: the points, their widths as graded, and which are bounds."""
    widths = _Widths.read(centrelines.points).sustained(centrelines.paths)
    path = max(
        centrelines.paths, key=lambda path: np.where(widths.are_bounds[path], 0, widths.values[path])[1:].max(initial=0)
    )
    return centrelines.points[path], widths.values[path], widths.are_bounds[path]
