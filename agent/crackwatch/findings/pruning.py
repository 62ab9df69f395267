"""Judges traced lines as wholes: keeps what is surely a crack, and the faint stretches that join it up."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from crackwatch.arrays import Array, Points

_LOCAL_PX, _STRETCH_PX, _RULED_OVER_PX = 9, 61, 181
_RULED_PX, _CROOKED_PX = 0.7, 2.5  # a line's scatter about a straight one
_RULED_DOUBT = 1.6  # in log-odds
_LONGEST_FAINT_PX = 240
_TIP_PX, _BOLD = 60, 20  # only a line that is so many grey levels darker has its tips cut back
_INVISIBLE = 0.22  # of its darkness: the grain, or a formwork line


def _log_odds(probability: Array | float) -> Array:
    return np.asarray(np.log((probability + 0.01) / (1.01 - probability)))


def _running_mean(values: Array, count: int) -> Array:
    return np.asarray(scipy.ndimage.uniform_filter1d(values, count, axis=0, mode="nearest"))


def _scatter_px(line: Points) -> Array:
    """Each point's stretch's distance from its own best straight line."""
    count = min(_RULED_OVER_PX, len(line))
    x, y = (line - line[0]).T
    sums = np.cumsum(np.vstack([np.zeros(5), np.column_stack([x, y, x * x, y * y, x * y])]), axis=0)
    x, y, xx, yy, xy = ((sums[count:] - sums[:-count]) / count).T
    along_x, along_y = xx - x * x, yy - y * y
    variance = (along_x + along_y) / 2 - np.hypot((along_x - along_y) / 2, xy - x * y)
    return np.pad(np.sqrt(np.maximum(variance, 0)), (count // 2, (count - 1) // 2), "edge")


def sure_points(line: Points, probability: Array, threshold: float) -> Array:
    """Formwork lines and joints are dead straight, so such a stretch must be surer. `line` has a point a pixel."""
    ruled = np.interp(_scatter_px(line.astype(float)), (_RULED_PX, _CROOKED_PX), (1, 0))
    ruled *= min(len(line) / _RULED_OVER_PX, 1)  # a short piece of any crack is straight
    evidence = _log_odds(_running_mean(probability, _STRETCH_PX)) - _RULED_DOUBT * ruled
    locally = _running_mean(probability, _LOCAL_PX) > threshold
    # The long mean sags towards a faint stretch, where the short one must decide.
    return np.asarray(locally & scipy.ndimage.maximum_filter1d(evidence > _log_odds(threshold), _STRETCH_PX // 2))


def invisible_tip(darkness: Array) -> int:
    """How many of a line's first points show next to nothing. The segmenter may draw a crack on past its end."""
    tip, rest = darkness[:_TIP_PX], darkness[_TIP_PX // 2 : 3 * _TIP_PX]
    if len(darkness) < 2 * _TIP_PX or (usual := np.median(rest)) < _BOLD:
        return 0
    return int(np.cumsum([0, *(_INVISIBLE * usual - tip)]).argmax())


def kept_runs(paths: Sequence[Array], sure: Sequence[Array]) -> Iterator[Array]:
    """The parts of a tree's paths that are sure, or lie a short way between sure ones. A branch begins at its fork."""
    sure = [each.copy() for each in sure]
    on_path = {
        node: (rank, place)
        for rank, path in reversed(list(enumerate(paths)))
        for place, node in enumerate(path.tolist())
    }
    for path, own in reversed(list(zip(paths[1:], sure[1:], strict=True))):
        rank, place = on_path[path[0]]
        if own.any() and sure[rank].any() and own.argmax() < _LONGEST_FAINT_PX:  # it reaches back to its fork
            own[0] = sure[rank][place] = True
    for path, own in zip(paths, sure, strict=True):
        places = np.flatnonzero(own)
        for run in np.split(places, np.flatnonzero(np.diff(places) > _LONGEST_FAINT_PX) + 1):
            if len(run) > 1:
                yield path[run[0] : run[-1] + 1]
