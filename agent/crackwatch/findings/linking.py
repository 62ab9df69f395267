"""Links traced pieces, from any tiles and keyframes, into whole cracks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from crackwatch.arrays import Array, Points
from crackwatch.config import CrackSettings
from crackwatch.findings.branches import trees
from crackwatch.findings.tracing import SAMPLE, STEP_PX
from crackwatch.model.geometry import bounds, lengths, local_scale, project, rolled, wrapped
from crackwatch.stitch.keyframe import Keyframe

PLACED = np.dtype(
    [
        ("seen", SAMPLE),
        ("keyframe", "i4"),
        ("index", "i4"),  # among that keyframe's samples
        ("xy", "f8", 2),  # on the surface
        ("scale", "f4"),  # surface units to a camera pixel
        ("slack", "f4"),  # how far registration may be out, in camera pixels
    ]
)
_TOUCH_PX = 13
_SLACK_SHARE = 0.003  # of the frame's long side
_SIDESTEP_PX = 18
_LEAST_COSINE = 0.6
_END_SAMPLES = 10
_CRUMB_PX = 30


def placed(keyframe: Keyframe, samples: Array, chosen: Array) -> Array:
    """The chosen samples of a keyframe, on the surface."""
    points = np.zeros(len(chosen), PLACED)
    points["seen"], points["keyframe"], points["index"] = samples[chosen], keyframe.id, chosen
    points["xy"] = project(keyframe.surface_from_frame, samples["xy"][chosen])
    points["scale"] = local_scale(keyframe.surface_from_frame, samples["xy"][chosen])
    points["slack"] = _SLACK_SHARE * max(keyframe.size)
    return points


@dataclass(frozen=True, eq=False)
class Figure:
    """Connected centrelines: a crack, or as yet too little of one."""

    points: Array  # PLACED
    paths: list[Array]  # indices into points

    @cached_property
    def box(self) -> Array:
        return bounds(self.points["xy"])

    @cached_property
    def keyframes(self) -> list[int]:
        return list(np.unique(self.points["keyframe"]).tolist())

    @property
    def lines(self) -> list[Points]:
        return [self.points["xy"][path] for path in self.paths]


def _bridges(
    points: Array, firsts: Array, lasts: Array, strand: Array, settings: CrackSettings, girth: float | None
) -> Array:
    """Edges from the ends of strands: to what they touch, and to the facing end that continues them."""
    ends, max_gap_px = np.concatenate([firsts, lasts]), settings.max_gap_px
    behind = np.concatenate([np.minimum(firsts + _END_SAMPLES, lasts), np.maximum(lasts - _END_SAMPLES, firsts)])
    xy, scale, slack = points["xy"], points["scale"][ends], points["slack"][ends]
    outward = xy[ends] - xy[behind]
    outward /= lengths(outward)[:, None] + 1e-9
    in_space = rolled(xy, girth)
    end_tree = scipy.spatial.KDTree(in_space[ends])

    near = end_tree.sparse_distance_matrix(
        scipy.spatial.KDTree(in_space), float(((_TOUCH_PX + slack) * scale).max()), output_type="ndarray"
    )
    end, other = near["i"], near["j"]
    reach = (
        min(_TOUCH_PX, max_gap_px + 3) + slack[end] * (points["keyframe"][ends[end]] != points["keyframe"][other])
    ) * scale[end]
    touches = np.column_stack([ends[end], other])[(strand[ends[end]] != strand[other]) & (near["v"] <= reach)]

    one, two = end_tree.query_pairs(float(max_gap_px * scale.max()), output_type="ndarray").T
    gap = wrapped(xy[ends[two]] - xy[ends[one]], girth)
    span, trend = lengths(gap), outward[one] - outward[two]
    trend /= lengths(trend)[:, None] + 1e-9
    facing = np.minimum((gap * outward[one]).sum(axis=1), -(gap * outward[two]).sum(axis=1)) > _LEAST_COSINE * span
    # The sideways limit keeps two parallel cracks apart where one ends and the other begins.
    in_line = np.abs(gap[:, 0] * trend[:, 1] - gap[:, 1] * trend[:, 0]) <= _SIDESTEP_PX * scale[one]
    pairs = np.column_stack([one, two])[facing & in_line & (span <= max_gap_px * scale[one])]
    return np.vstack([touches, ends[_without_loose_crumbs(pairs, points, firsts, settings.min_confidence or 0)]])


def _without_loose_crumbs(pairs: Array, points: Array, firsts: Array, min_confidence: float) -> Array:
    """A doubtful crumb may be a stepping stone between two pieces, but must not draw a tip on into the grain.

    `pairs` index the strands' first ends, followed by their last ends.
    """
    counts = np.diff(firsts, append=len(points))
    sure = np.add.reduceat(points["seen"]["probability"], firsts) >= counts * min_confidence
    solid = np.tile(sure | (counts * STEP_PX > _CRUMB_PX), 2)
    anchored = np.isin(np.arange(len(solid)), pairs[solid[pairs[:, ::-1]]])
    solid |= np.tile(anchored.reshape(2, -1).all(axis=0), 2)
    return np.asarray(pairs[solid[pairs].all(axis=1)])


def link(points: Array, settings: CrackSettings, girth: float | None = None) -> Iterator[Figure]:
    if not len(points):
        return
    points = points[np.lexsort((points["index"], points["keyframe"]))]
    follows = (
        (np.diff(points["keyframe"]) == 0) & (np.diff(points["index"]) == 1) & (np.diff(points["seen"]["path"]) == 0)
    )
    starts = np.concatenate([[True], ~follows])
    firsts = np.flatnonzero(starts)
    lasts = np.append(firsts[1:], len(points)) - 1
    along = np.flatnonzero(follows)[:, None] + (0, 1)
    edges = np.vstack([along, _bridges(points, firsts, lasts, np.cumsum(starts), settings, girth)])
    for paths in trees(rolled(points["xy"], girth), edges):
        if girth:  # a crack across the place where the pier was cut open stays in one piece
            for path in paths:
                points["xy"][path, 0] = np.unwrap(points["xy"][path, 0], period=girth)
        members = np.unique(np.concatenate(paths))
        # Where two pieces overlap a little, the spare ends are not branches.
        yield Figure(
            points[members],
            [np.searchsorted(members, path) for rank, path in enumerate(paths) if not rank or len(path) > 5],
        )
