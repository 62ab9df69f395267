"""Covers the wanted cells of a frame with few tiles."""

from dataclasses import dataclass

import numpy as np

from crackwatch.arrays import Array, Mask
from crackwatch.infer.engine import SIDE_STEP_PX, TILE_PX
from crackwatch.model.cells import CELL_PX

_TILE_CELLS = TILE_PX // CELL_PX
_SIDE_STEP_CELLS, _LEAST_SIDE_CELLS = SIDE_STEP_PX // CELL_PX, 12
_LONGEST_SIDE_CELLS = 56  # of a fitted tile; larger ones would leave a core idle
_START_CELLS = 60  # what starting a tile costs


@dataclass(frozen=True)
class Span:
    """A tile along one axis, in cells. The core is the whole less its halo, which the frame's edge does not need."""

    whole: range
    core: range


@dataclass(frozen=True)
class Tile:
    rows: Span
    columns: Span

    @property
    def core(self) -> tuple[slice, slice]:
        return slice(self.rows.core.start, self.rows.core.stop), slice(self.columns.core.start, self.columns.core.stop)

    @property
    def area(self) -> int:
        return len(self.rows.whole) * len(self.columns.whole)


@dataclass(frozen=True)
class Tiler:
    halo: int  # cells of context only: results there are left to a neighbouring tile
    any_size: bool  # if so, a tile is no larger than what it is wanted for

    def cover(self, wanted: Mask) -> list[Tile]:
        if self.any_size:
            return sorted(self._fitted(wanted.shape, np.argwhere(wanted)), key=lambda tile: -tile.area)
        by_rows = [Tile(tile.columns, tile.rows) for tile in self._by_columns(wanted.T)]
        return min(self._by_columns(wanted), by_rows, key=len)

    def _by_columns(self, wanted: Mask) -> list[Tile]:
        left, tiles = wanted.copy(), []
        height, width = wanted.shape
        while left.any():
            columns = self._span(int(left.any(axis=0).argmax()), width)
            rows = self._span(int(left[:, columns.core.start : columns.core.stop].any(axis=1).argmax()), height)
            tiles.append(tile := Tile(rows, columns))
            left[tile.core] = False
        return tiles

    def _span(self, first_wanted: int, cells: int, side: int = _TILE_CELLS) -> Span:
        start = max(min(first_wanted - self.halo, cells - side), 0)
        end = start + side
        return Span(
            range(start, end), range(start + self.halo if start else 0, end - self.halo if end < cells else cells)
        )

    def _fitted(self, shape: tuple[int, ...], cells: Array) -> list[Tile]:
        """One tile round these (row, column) cells, or else those of the two parts that are cheapest to cover."""
        if not len(cells):
            return []
        first, last = cells.min(axis=0), cells.max(axis=0)
        sides, (cost, before) = self._sides(shape, first, last), self._cheapest_cut(shape, cells)
        if sides.max() <= _LONGEST_SIDE_CELLS and self._cost(sides) <= cost:
            return [Tile(*map(self._span, first.tolist(), shape, sides.tolist()))]
        return self._fitted(shape, cells[before]) + self._fitted(shape, cells[~before])

    def _cheapest_cut(self, shape: tuple[int, ...], cells: Array) -> tuple[float, Mask]:
        """Its cost, and the cells before it. Of equal cuts, the one nearest the middle shares the work out best."""
        best = np.inf, np.zeros(len(cells), bool)
        for axis in (0, 1):
            ordered = cells[np.argsort(cells[:, axis], kind="stable")]
            if len(ends := np.flatnonzero(np.diff(ordered[:, axis]))):
                costs = sum(
                    self._cost(self._sides(shape, np.minimum.accumulate(run)[at], np.maximum.accumulate(run)[at]))
                    for run, at in ((ordered, ends), (ordered[::-1], len(cells) - 2 - ends))
                ) + np.abs(ends / len(cells) - 0.5)
                if costs.min() < best[0]:
                    best = costs.min(), cells[:, axis] <= ordered[ends[costs.argmin()], axis]
        return best

    def _sides(self, shape: tuple[int, ...], first: Array, last: Array) -> Array:
        extent = np.minimum(last + 1 + self.halo, shape) - np.maximum(first - self.halo, 0)
        return np.asarray(np.maximum(extent + -extent % _SIDE_STEP_CELLS, _LEAST_SIDE_CELLS))

    def _cost(self, sides: Array) -> Array:
        """In cells, with the halos of the further cuts that too long a side needs."""
        pieces = -((2 * self.halo - sides) // (_LONGEST_SIDE_CELLS - 2 * self.halo))
        return np.asarray((sides + (pieces - 1) * 2 * self.halo).prod(axis=-1) + _START_CELLS * pieces.prod(axis=-1))
