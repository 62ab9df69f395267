"""Connects traced pieces, from any tiles and keyframes, into whole cracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from crackwatch.arrays import Array, Points
from crackwatch.findings.branches import trees
from crackwatch.findings.limits import Limits
from crackwatch.findings.tracing import SAMPLE
from crackwatch.findings.width import STEP_PX
from crackwatch.model.geometry import bounds, lengths, local_scale, project
from crackwatch.model.patch import Face, Patch
from crackwatch.model.shapes import Shape

PLACED = np.dtype(
    [
        ("seen", SAMPLE),
        ("keyframe", "i4"),
        ("patch", "i4"),
        ("face", "i4"),
        ("index", "i4"),  # among that keyframe's samples
        ("place", "f8", 2),  # on its own face
        ("xy", "f8", 2),  # on the face of its centrelines, which is unfolded if it runs round an edge
        ("scale", "f4"),  # units of that face to a camera pixel
        ("widening", "f4"),  # how much longer than that a pixel is across the crack, in an oblique view
        ("slack", "f4"),  # how far registration may be out, in camera pixels
    ]
)
_TOUCH_PX = 13
SLACK_SHARE = 0.003  # of the frame's long side
_SIDESTEP_PX = 18
_LEAST_COSINE = 0.6
_END_SAMPLES, _BEYOND_PX = 10, 24
LONGEST_GAP, _GAP_SHARE = 3, 0.3  # times the usual limit; of the shorter piece
_WANDER = 0.15  # sideways, as a share of a gap between long pieces
_FRAGMENT_PX = 30


def placed(patch: Patch, samples: Array, chosen: Array) -> Array:
    """The chosen samples of a keyframe, on the patch's face."""
    points, pose, seen = np.zeros(len(chosen), PLACED), patch.surface_from_frame, samples["xy"][chosen].astype(float)
    points["seen"], points["index"] = samples[chosen], chosen
    points["keyframe"], points["patch"], points["face"] = patch.keyframe.id, patch.id, patch.face.id
    points["place"] = points["xy"] = project(pose, seen)
    points["scale"], points["slack"] = local_scale(pose, seen), SLACK_SHARE * max(patch.keyframe.size)
    ahead = samples["xy"][np.minimum(chosen + 1, len(samples) - 1)] - samples["xy"][np.maximum(chosen - 1, 0)] + 1e-3
    points["widening"] = points["scale"] / lengths(project(pose, seen + ahead / lengths(ahead)[:, None]) - points["xy"])
    return points


@dataclass(frozen=True, eq=False)
class Centrelines:
    """Connected centrelines: a crack, or as yet too little of one."""

    face: int  # the one that most of them lie on
    points: Array  # PLACED
    paths: list[Array]  # indices into points

    @cached_property
    def boxes(self) -> dict[int, Array]:
        """By face."""
        faces = self.points["face"]
        return {face: bounds(self.points["place"][faces == face]) for face in np.unique(faces).tolist()}

    @cached_property
    def patches(self) -> list[int]:
        return list(np.unique(self.points["patch"]).tolist())

    @cached_property
    def beyond_tips(self) -> list[tuple[int, Points]]:
        """For each free end, its face and the place on it to which the line would run on."""
        ends = [self.paths[0][:_END_SAMPLES], *(path[: -_END_SAMPLES - 1 : -1] for path in self.paths)]
        runs = (run[run["face"] == run["face"][0]] for run in map(self.points.__getitem__, ends))
        return [
            (int(run["face"][0]), run["place"][0] + _BEYOND_PX * run["scale"][0] * way / (lengths(way) + 1e-9))
            for run in runs
            for way in [run["place"][0] - run["place"][-1]]
        ]

    @property
    def lines(self) -> list[Points]:
        return [self.points["xy"][path] for path in self.paths]


def gap_between_long(shorter_length: Array, max_gap: Array) -> Array:
    return np.asarray(np.minimum(_GAP_SHARE * shorter_length, LONGEST_GAP * max_gap))


def _bridges(points: Array, firsts: Array, lasts: Array, limits: Limits, shape: Shape) -> Array:
    """Edges from the ends of strands: to what they touch, and to the facing end that continues them."""
    ends, strand = np.concatenate([firsts, lasts]), np.repeat(np.arange(len(firsts)), lasts - firsts + 1)
    behind = np.concatenate([np.minimum(firsts + _END_SAMPLES, lasts), np.maximum(lasts - _END_SAMPLES, firsts)])
    xy, scale, slack = points["xy"], points["scale"][ends], points["slack"][ends]
    max_gap, in_space = limits.max_gap(scale), shape.in_space(xy)
    end_tree = scipy.spatial.KDTree(in_space[ends])

    near = end_tree.sparse_distance_matrix(
        scipy.spatial.KDTree(in_space), float(((_TOUCH_PX + slack) * scale).max()), output_type="ndarray"
    )
    end, other = near["i"], near["j"]
    between_patches = points["patch"][ends[end]] != points["patch"][other]
    reach = np.minimum(_TOUCH_PX * scale, max_gap + STEP_PX * scale)[end] + (slack * scale)[end] * between_patches
    touches = np.column_stack([ends[end], other])[(strand[ends[end]] != strand[other]) & (near["v"] <= reach)]

    outward = xy[ends] - xy[behind]
    outward /= lengths(outward)[:, None] + 1e-9
    one, two = end_tree.query_pairs(float(LONGEST_GAP * max_gap.max()), output_type="ndarray").T
    gap = shape.shortest(xy[ends[two]] - xy[ends[one]])
    span, trend = lengths(gap), outward[one] - outward[two]
    trend /= lengths(trend)[:, None] + 1e-9
    facing = np.minimum((gap * outward[one]).sum(axis=1), -(gap * outward[two]).sum(axis=1)) > _LEAST_COSINE * span
    # The sideways limit keeps two parallel cracks apart where one ends and the other begins.
    aside = np.abs(gap[:, 0] * trend[:, 1] - gap[:, 1] * trend[:, 0]) - _SIDESTEP_PX * scale[one]
    short = _without_loose_fragments(
        np.column_stack([one, two])[facing & (aside <= 0) & (span <= max_gap[one])],
        points,
        firsts,
        limits.min_confidence,
    )
    edges = np.vstack([touches, ends[short]])

    # Two long pieces that point at each other are one crack across a longer gap, such as a stain leaves.
    graph = scipy.sparse.coo_matrix((np.ones(len(edges)), strand[edges].T), shape=(len(firsts),) * 2)
    piece = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][strand]
    extent = np.bincount(piece, STEP_PX * points["scale"])[piece[ends]]
    allowed = gap_between_long(np.minimum(extent[one], extent[two]), max_gap[one])
    is_tip = ~np.isin(ends, edges)
    in_line = facing & (aside <= _WANDER * span)
    long = in_line & is_tip[one] & is_tip[two] & (span <= allowed) & (piece[ends[one]] != piece[ends[two]])
    return np.vstack([edges, ends[np.column_stack([one, two])[long]]])


def _without_loose_fragments(pairs: Array, points: Array, firsts: Array, min_confidence: float) -> Array:
    """A doubtful fragment may be a stepping stone between two pieces, but must not draw a tip on into the grain.

    `pairs` index the strands' first ends, followed by their last ends.
    """
    counts = np.diff(firsts, append=len(points))
    sure = np.add.reduceat(points["seen"]["probability"], firsts) >= counts * min_confidence
    solid = np.tile(sure | (counts * STEP_PX > _FRAGMENT_PX), 2)
    anchored = np.isin(np.arange(len(solid)), pairs[solid[pairs[:, ::-1]]])
    solid |= np.tile(anchored.reshape(2, -1).all(axis=0), 2)
    return np.asarray(pairs[solid[pairs].all(axis=1)])


def _keys(points: Array) -> Array:
    return np.asarray(points["patch"].astype(np.int64) << 32 | points["index"])


def connect(points: Array, limits: Limits, face: Face, tied: Sequence[Array] = ()) -> Iterator[Centrelines]:
    """`tied` are pairs of the points that are connected whatever lies between them."""
    if not len(points):
        return
    points = points[np.argsort(_keys(points))]
    follows = (np.diff(points["patch"]) == 0) & (np.diff(points["index"]) == 1) & (np.diff(points["seen"]["path"]) == 0)
    starts = np.concatenate([[True], ~follows])
    firsts = np.flatnonzero(starts)
    lasts = np.append(firsts[1:], len(points)) - 1
    along = np.flatnonzero(follows)[:, None] + (0, 1)
    ties = [np.searchsorted(_keys(points), _keys(pair)) for pair in tied]
    edges = np.vstack([along, *ties, _bridges(points, firsts, lasts, limits, face.shape)])
    for paths in trees(face.shape.in_space(points["xy"]), edges):
        for path in paths:
            points["xy"][path] = face.shape.unbroken(points["xy"][path])
        members = np.unique(np.concatenate(paths))
        # Where two pieces overlap a little, the spare ends are not branches.
        yield Centrelines(
            face.id,
            points[members],
            [np.searchsorted(members, path) for rank, path in enumerate(paths) if not rank or len(path) > 5],
        )
