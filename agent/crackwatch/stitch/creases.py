"""Shares a photo out among faces, from its feature matches with another.

Photos lie too far apart for dense flow, and a painted face may have only a handful of matches. But a plane that meets
a known one along a known line has just three unknowns. So each likely line is tried as an edge.
"""

import itertools
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Homography, Mask, Points
from crackwatch.model.cells import cell_centres
from crackwatch.model.geometry import Size, centre, inside, lengths, project, resizing
from crackwatch.stitch.partition import Partition, Region
from crackwatch.stitch.planes import Matches, meeting_line, planar_groups

_TOLERANCE = 0.004  # of the long side
_LEAST_MAIN, _LEAST_BEYOND, _MOST_TRIED = 15, 4, 24  # matches
_LEAST_SHARE = 0.35  # of the matches beyond a line, those that one plane must explain
_LEAST_BEND = 0.08  # how fast the two planes' motions part, away from the edge
_ONE_SIDED = 0.93
_LEAST_FACE = 0.04  # of the frame
_NEW = 0.9  # of what lies beyond a line, the share that must not lie beyond an earlier one
_MOST_LINES = 6


def line_through(ends: Points) -> Array:
    """(a, b, c), so that ax + by + c is the distance from it."""
    line = np.cross([*ends[0], 1], [*ends[1], 1])
    return np.asarray(line / np.hypot(*line[:2]))


def _distances(line: Array, points: Points) -> Array:
    return np.asarray(points @ line[:2] + line[2])


def hinged_motion(matches: Matches, motion: Homography, line: Array, size: Size) -> tuple[Homography, Array] | None:
    """That of the plane which meets the one with `motion` along `line`; and which matches it explains."""
    tolerance_px, across = _TOLERANCE * max(size), _distances(line, matches.here)
    if len(others := np.flatnonzero(matches.errors(motion) > 2 * tolerance_px)) < _LEAST_BEYOND:
        return None
    moved = np.column_stack([matches.here, np.ones(len(across))]) @ motion.T
    # Each match gives two equations that are linear in the three unknowns.
    slopes = (
        np.concatenate([np.broadcast_to(np.eye(2), (len(across), 2, 2)), -matches.there[:, :, None]], axis=2)
        * across[:, None, None]
    )
    wanted = matches.there * moved[:, 2:] - moved[:, :2]

    def fitted(chosen: Array) -> Homography:
        pull = np.linalg.lstsq(slopes[chosen].reshape(-1, 3), wanted[chosen].ravel(), rcond=None)[0]
        return np.asarray(motion + np.outer(pull, line))

    pairs = itertools.combinations(others[:: len(others) // _MOST_TRIED + 1], 2)
    kept = max(
        (matches.errors(fitted(np.array(pair))) < tolerance_px for pair in pairs), key=lambda each: each[others].sum()
    )
    hinged = fitted(kept) if kept[others].sum() >= _LEAST_BEYOND and kept.mean() >= _LEAST_SHARE else None
    return None if hinged is None or np.linalg.det(hinged) * np.linalg.det(motion) <= 0 else (hinged, kept)


def _bold_lines(thumbnail: Grey, size: Size) -> Iterator[Array]:
    """Long, straight steps in tone."""
    steps = cv2.Canny(cv2.GaussianBlur(thumbnail, (0, 0), 2), 10, 30)
    found = cv2.HoughLines(steps, 1, np.radians(0.5), min(thumbnail.shape) // 3)
    for distance, angle in [] if found is None else found.reshape(-1, 2)[:_MOST_LINES]:
        yield np.array([np.cos(angle), np.sin(angle), -distance]) @ resizing(thumbnail.shape[1] / size[0])


def _away_from(line: Array, own: Points, size: Size) -> Array | None:
    """The line with these points on its negative side; None if it runs through them."""
    line = line * -np.sign(np.median(_distances(line, own)))
    return line if (_distances(line, own) < 4 * _TOLERANCE * max(size)).mean() > _ONE_SIDED else None


def _support(matches: Matches, motion: Homography, line: Array, size: Size) -> int:
    """How many matches another plane explains on the line's positive side."""
    beyond = matches.only(_distances(line, matches.here) > _TOLERANCE * max(size))
    if not (found := hinged_motion(beyond, motion, line, size)):
        return 0
    explained = beyond.only(found[1])
    bend = lengths(project(np.linalg.inv(motion), explained.there) - explained.here) / _distances(line, explained.here)
    return len(bend) if np.median(bend) > _LEAST_BEND else 0


def _ends(line: Array, size: Size) -> Points:
    foot = centre(size) - line[:2] * _distances(line, centre(size))
    along = foot + np.linspace(-1, 1, 400)[:, None] * max(size) * np.array([-line[1], line[0]])
    return np.asarray(along[inside(along, size)][[0, -1]])


def by_matches(matches: Matches, thumbnail: Grey, shown: Mask, size: Size, known: Iterable[Points]) -> Partition | None:
    """None if no edge shows. `known` are the ends of those that the other photo is already known to show."""
    if not (groups := planar_groups(matches, _TOLERANCE * max(size), _LEAST_MAIN)):
        return None
    (motion, own), parts, edges = groups[0], [shown], list[Points]()

    def sided(lines: Iterable[Array]) -> list[Array]:
        return [
            found for line in lines if (found := _away_from(line / np.hypot(*line[:2]), own.here, size)) is not None
        ]

    likely = sided([*(meeting_line(motion, other, size) for other, _ in groups[1:]), *_bold_lines(thumbnail, size)])
    supported = sorted(((_support(matches, motion, line, size), line) for line in likely), key=lambda each: -each[0])
    for line in [*sided(line_through(ends) @ motion for ends in known), *(line for count, line in supported if count)]:
        beyond = shown & (_distances(line, cell_centres(size)) > 0)
        if (
            min(beyond.mean(), (parts[0] & ~beyond).mean()) > _LEAST_FACE
            and (parts[0] & beyond).sum() > _NEW * beyond.sum()
        ):
            parts = [parts[0] & ~beyond, *parts[1:], parts[0] & beyond]
            edges.append(_ends(line, size))
    order = sorted(range(len(parts)), key=lambda index: -parts[index].sum())
    ends = {(order.index(0), order.index(index)): each for index, each in enumerate(edges, 1)}
    return Partition([Region(parts[index]) for index in order], ends) if edges else None
