"""Connects centrelines across the edges between faces, by laying the faces flat beside each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from crackwatch.arrays import Array, Homography
from crackwatch.config import CrackSettings
from crackwatch.findings.linking import Centrelines, connect
from crackwatch.model.geometry import local_scale, project
from crackwatch.model.patch import Face
from crackwatch.stitch.edges import Fold

Folds = Mapping[int, Mapping[int, Fold]]  # by face, then by its neighbour
_Meetings = dict[Centrelines, dict[Centrelines, Homography]]  # what each meets, and its own face from the other's


def _carried(points: Array, transform: Homography) -> Array:
    carried = points.copy()
    carried["xy"] = project(transform, points["xy"])
    carried["scale"] *= local_scale(transform, np.zeros(2))
    return carried


def _meetings(pieces: Sequence[Centrelines], folds: Folds, settings: CrackSettings) -> _Meetings:
    """Where a tip, carried over an edge, comes near a line on the other side."""
    by_face = defaultdict(list)
    for piece in pieces:
        by_face[piece.face].append(piece)
    meetings: _Meetings = defaultdict(dict)
    for face, targets in by_face.items():
        sources = [piece for other in folds[face] for piece in by_face.get(other, ())]
        if not sources:
            continue
        tree = scipy.spatial.KDTree(np.vstack([target.points["xy"] for target in targets]))
        owners = np.repeat(np.arange(len(targets)), [len(target.points) for target in targets])
        for piece in sources:
            for tip in piece.points[np.unique([path[[0, -1]] for path in piece.paths])]:
                over = folds[piece.face][face].other_from_one(tip["xy"])
                distance, nearest = tree.query(project(over, tip["xy"]))
                if distance < (settings.max_gap_px + tip["slack"]) * tip["scale"] * local_scale(over, np.zeros(2)):
                    target = targets[owners[nearest]]
                    meetings[target][piece], meetings[piece][target] = over, np.linalg.inv(over)
    return meetings


def across_edges(
    pieces: Sequence[Centrelines], faces: Mapping[int, Face], folds: Folds, settings: CrackSettings
) -> Iterator[Centrelines]:
    """Takes those of single faces. What meets over an edge is connected by the same rules as on one face."""
    meetings, done = _meetings(pieces, folds, settings), set[Centrelines]()
    for first in (piece for piece in pieces if piece not in done):
        if first not in meetings:
            yield first
            continue
        group, flat_from = [first], {first.face: np.eye(3)}
        for piece in group:
            for other, over in meetings[piece].items():
                flat_from.setdefault(other.face, flat_from[piece.face] @ over)
                group += [other] * (other not in group)
        done.update(group)
        flat = np.concatenate([_carried(piece.points, flat_from[piece.face]) for piece in group])
        for whole in connect(flat, settings, faces[first.face]):
            home = int(np.bincount(whole.points["face"]).argmax())
            yield replace(whole, face=home, points=_carried(whole.points, np.linalg.inv(flat_from[home])))
