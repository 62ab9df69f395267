"""Compares cracks that were found with the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from skimage.morphology import skeletonize
from skimage.transform import estimate_transform

from crackwatch.arrays import Array, Homography, Mask, Points
from crackwatch.model.geometry import centre, corners, grid, lengths, local_scale, project, resampled
from crackwatch.simulate.wall import TrueCrack

Survey = dict[str, Any]  # survey.json


@dataclass(frozen=True)
class Tally:
    """Counts that add up over a set of pictures."""

    right: int = 0
    predicted: int = 0
    found: int = 0
    true: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def precision(self) -> float:
        return self.right / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)

    def __str__(self) -> str:
        return f"{self.f1:.3f} ({self.precision:.3f} / {self.recall:.3f})"


def centreline(mask: Mask) -> Points:
    return np.argwhere(skeletonize(mask))[:, ::-1]


def within(points: Points, others: Points, tolerance_px: float) -> Array:
    return np.asarray(KDTree(others).query(points, distance_upper_bound=tolerance_px + 1e-6)[0] < np.inf)


def centreline_tally(predicted: Points, true: Points, tolerance_px: float = 4) -> Tally:
    return Tally(
        int(within(predicted, true, tolerance_px).sum()),
        len(predicted),
        int(within(true, predicted, tolerance_px).sum()),
        len(true),
    )


def _true_from_segment(survey: Survey, flight: Sequence[Homography], segment: int) -> Homography:
    """One homography for the whole segment, so that a bent map counts against the score."""
    ours, theirs = [], []
    for keyframe in survey["keyframes"]:
        if keyframe["segment"] == segment:
            points = grid(keyframe["size"], 3, 3)
            ours.append(project(np.array(keyframe["surface_from_frame"]), points))
            theirs.append(project(flight[keyframe["frame"]], points))
    return np.asarray(cv2.findHomography(np.vstack(ours), np.vstack(theirs))[0])


def true_paths(survey: Survey, flight: Sequence[Homography]) -> list[list[Points]]:
    """Each crack's paths on the surface that was filmed."""
    transforms = {segment["id"]: _true_from_segment(survey, flight, segment["id"]) for segment in survey["segments"]}
    return [
        [project(transforms[crack["segment"]], np.array(path)) for path in crack["paths"]] for crack in survey["cracks"]
    ]


def flight_tally(survey: Survey, flight: Sequence[Homography], truth: Mask) -> Tally:
    drawn = np.zeros(truth.shape, np.uint8)
    cv2.polylines(
        drawn, [path.round().astype(np.int32) for paths in true_paths(survey, flight) for path in paths], False, (1,)
    )
    return centreline_tally(centreline(drawn > 0), centreline(truth), 8)


def paired(
    survey: Survey, flight: Sequence[Homography], cracks: Sequence[TrueCrack]
) -> list[tuple[TrueCrack, list[dict[str, Any]]]]:
    """Each true crack with the reported cracks that lie on it: one, if all is well."""
    points = [np.vstack([resampled(path, 4) for path in paths]) for paths in true_paths(survey, flight)]
    return [
        (
            true,
            [
                crack
                for crack, own in zip(survey["cracks"], points, strict=True)
                if within(own, true.path, 8).mean() > 0.5
            ],
        )
        for true in cracks
    ]


def matched_by_shape(survey: Survey, cracks: Sequence[TrueCrack]) -> list[tuple[TrueCrack, dict[str, Any]]]:
    """Pairs by angle and length, where faces have no common map. A millimetre is one of the truth's pixels."""
    unlike = [
        [
            abs(found["angle_deg"] - true.angle_deg) / 90 + abs(found["length_mm"] / true.length_px - 1)
            for found in survey["cracks"]
        ]
        for true in cracks
    ]
    return [(cracks[row], survey["cracks"][column]) for row, column in zip(*linear_sum_assignment(unlike), strict=True)]


def worst_corner_px(survey: Survey, flight: Sequence[Homography]) -> float:
    """How far the worst keyframe corner is from its true place, after the best similarity."""
    ours = np.vstack(
        [
            project(np.array(keyframe["surface_from_frame"]), corners(keyframe["size"]))
            for keyframe in survey["keyframes"]
        ]
    )
    theirs = np.vstack(
        [project(flight[keyframe["frame"]], corners(keyframe["size"])) for keyframe in survey["keyframes"]]
    )
    return float(lengths(estimate_transform("similarity", ours, theirs)(ours) - theirs).max())


def true_units_per_px(survey: Survey, flight: Sequence[Homography]) -> float:
    """The scale at the centre of the first keyframe: what a user would give as `--mm-per-px`."""
    first = survey["keyframes"][0]
    return float(local_scale(flight[first["frame"]], centre(first["size"])))
