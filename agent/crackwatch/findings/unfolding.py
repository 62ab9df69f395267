"""Connects centrelines across the edges between faces, by laying the faces flat beside each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from crackwatch.arrays import Array, Homography
from crackwatch.findings.limits import Limits
from crackwatch.findings.linking import LONGEST_GAP, Centrelines, connect, gap_between_long
from crackwatch.findings.width import STEP_PX
from crackwatch.model.geometry import local_scale, project
from crackwatch.model.patch import Face
from crackwatch.stitch.edges import Fold

Folds = Mapping[int, Mapping[int, Fold]]  # by face, then by its neighbour


@dataclass(frozen=True)
class _Meeting:
    other: Centrelines
    own_from_other: Homography
    tips: Array  # the two PLACED points


def _carried(points: Array, transform: Homography) -> Array:
    carried = points.copy()
    carried["xy"] = project(transform, points["xy"])
    carried["scale"] *= local_scale(transform, np.zeros(2))
    return carried


def _tips(piece: Centrelines) -> Array:
    return np.asarray(piece.points[np.unique([piece.paths[0][0], *(path[-1] for path in piece.paths)])])


def _meetings(
    pieces: Sequence[Centrelines], folds: Folds, limits: Mapping[int, Limits]
) -> dict[Centrelines, list[_Meeting]]:
    """Where a tip, carried over an edge, comes near a tip on the other side. A crack may turn there."""
    by_face = defaultdict(list)
    for piece in pieces:
        by_face[piece.face].append(piece)
    meetings = defaultdict(list)
    for face, targets in by_face.items():
        if not (sources := [piece for other in folds[face] for piece in by_face.get(other, ())]):
            continue
        owners, ends = zip(*((target, end) for target in targets for end in _tips(target)), strict=True)
        tree = scipy.spatial.KDTree([end["xy"] for end in ends])
        for piece, tip in [(each, tip) for each in sources for tip in _tips(each)]:
            over = folds[piece.face][face].other_from_one(tip["xy"])
            distance, nearest = tree.query(project(over, tip["xy"]))
            end, zoom = ends[nearest], local_scale(over, np.zeros(2))
            pixel = np.maximum(tip["scale"] * zoom, end["scale"])
            shorter = STEP_PX * np.minimum(zoom * piece.points["scale"].sum(), owners[nearest].points["scale"].sum())
            gap = limits[face].max_gap(pixel)
            from_edge = max(
                zoom * folds[piece.face][face].distance_from(tip["xy"]),
                folds[face][piece.face].distance_from(end["xy"]),
            )
            # Two tips on the edge may be parted by the unfolding's own error alone.
            reach = np.minimum(shorter, LONGEST_GAP * gap) if from_edge < gap else gap_between_long(shorter, gap)
            if distance < np.maximum(gap, reach) + (tip["slack"] + end["slack"]) * pixel:
                meetings[owners[nearest]].append(_Meeting(piece, over, np.array([tip, end])))
                meetings[piece].append(_Meeting(owners[nearest], np.linalg.inv(over), np.array([end, tip])))
    return meetings


def across_edges(
    pieces: Sequence[Centrelines], faces: Mapping[int, Face], folds: Folds, limits: Mapping[int, Limits]
) -> Iterator[Centrelines]:
    """Takes those of single faces."""
    meetings, done = _meetings(pieces, folds, limits), set[Centrelines]()
    for first in (piece for piece in pieces if piece not in done):
        if first not in meetings:
            yield first
            continue
        group, flat_from = [first], {first.face: np.eye(3)}
        for piece in group:
            for meeting in meetings[piece]:
                flat_from.setdefault(meeting.other.face, flat_from[piece.face] @ meeting.own_from_other)
                group += [meeting.other] * (meeting.other not in group)
        done.update(group)
        flat = np.concatenate([_carried(piece.points, flat_from[piece.face]) for piece in group])
        tips = [meeting.tips for piece in group for meeting in meetings[piece]]
        for whole in connect(flat, limits[first.face], faces[first.face], tips):
            home = int(np.bincount(whole.points["face"]).argmax())
            yield replace(whole, face=home, points=_carried(whole.points, np.linalg.inv(flat_from[home])))
