"""Cuts, joins and masks centrelines, as an engineer corrects a crack."""

from collections.abc import Sequence

import numpy as np
import scipy

from crackwatch.arrays import Array, Points
from crackwatch.findings.branches import trees
from crackwatch.findings.linking import Centrelines
from crackwatch.model.geometry import lengths
from crackwatch.model.patch import Face

_LEAST_POINTS = 4


def _edges(lines: Centrelines) -> Array:
    return np.vstack([np.column_stack([path[:-1], path[1:]]) for path in lines.paths])


def _of_paths(face: int, points: Array, paths: Sequence[Array]) -> Centrelines:
    members = np.unique(np.concatenate(paths))
    own = points[members]
    # What is left of a crack that ran round an edge may lie wholly on the other face.
    if not (own["face"] == face).any():
        face = int(np.bincount(own["face"]).argmax())
        return _of_paths(face, _on_own_face(points, face), paths)
    return Centrelines(face, own, [np.searchsorted(members, path) for path in paths])


def _on_own_face(points: Array, face: int) -> Array:
    own, points = np.flatnonzero(points["face"] == face), points.copy()
    (start, end), (new_start, new_end) = (points[key][own[[0, -1]]] @ (1, 1j) for key in ("xy", "place"))
    turn = (new_end - new_start) / (end - start) if end != start else 1
    moved = (points["xy"] @ (1, 1j) - start) * turn + new_start
    points["xy"], points["scale"] = np.column_stack([moved.real, moved.imag]), points["scale"] * abs(turn)
    return points


def distances(lines: Centrelines, face: Face, place: Points) -> Array:
    """From each point to a place on a face, in camera pixels."""
    apart = lengths(face.shape.shortest(lines.points["place"] - place)) / lines.points["scale"]
    return np.where(lines.points["face"] == face.id, apart, np.inf)


def cut(lines: Centrelines, face: Face, place: Points) -> list[Centrelines]:
    """The two pieces, the longer first; or just one, if the place is at a tip."""
    edges = _edges(lines)
    kept = np.delete(edges, distances(lines, face, place)[edges].sum(axis=1).argmin(), axis=0)
    pieces = [paths for paths in trees(lines.points["xy"], kept) if len(paths[0]) >= _LEAST_POINTS]
    return sorted((_of_paths(lines.face, lines.points, paths) for paths in pieces), key=lambda each: -len(each.points))


def without(lines: Centrelines, dropped: Array) -> Centrelines | None:
    runs = [
        run[~dropped[run]] for path in lines.paths for run in np.split(path, np.flatnonzero(np.diff(dropped[path])) + 1)
    ]
    paths = sorted((run for run in runs if len(run) >= _LEAST_POINTS), key=len, reverse=True)
    return _of_paths(lines.face, lines.points, paths) if paths else None


def united(pieces: Sequence[Centrelines], face: Face) -> Centrelines:
    """All on one face. Each is tied to the rest where it comes nearest."""
    points = np.concatenate([piece.points for piece in pieces])
    firsts = np.cumsum([0, *(len(piece.points) for piece in pieces)])
    edges = np.vstack([_edges(piece) + first for piece, first in zip(pieces, firsts, strict=False)])
    in_space = face.shape.in_space(points["xy"])
    while len(parts := [paths for paths in trees(in_space, edges) if len(paths[0]) > 1]) > 1:
        own, rest = np.concatenate(parts[0]), np.concatenate([path for paths in parts[1:] for path in paths])
        apart, nearest = scipy.spatial.KDTree(in_space[rest]).query(in_space[own])
        edges = np.vstack([edges, [own[apart.argmin()], rest[nearest[apart.argmin()]]]])
    for path in parts[0]:
        points["xy"][path] = face.shape.unbroken(points["xy"][path])
    return _of_paths(face.id, points, parts[0])
