"""Covers the wanted cells of a frame with few tiles."""

from dataclasses import dataclass

import numpy as np

from crackwatch.arrays import Mask
from crackwatch.infer.engine import SIDE_STEP_PX, TILE_PX
from crackwatch.model.cells import CELL_PX

_TILE_CELLS = TILE_PX // CELL_PX
_SIDE_STEP_CELLS, _LEAST_SIDE_CELLS = SIDE_STEP_PX // CELL_PX, 16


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
        by_rows = [Tile(tile.columns, tile.rows) for tile in self._by_columns(wanted.T)]
        return min(self._by_columns(wanted), by_rows, key=lambda tiles: sum(tile.area for tile in tiles))

    def _by_columns(self, wanted: Mask) -> list[Tile]:
        left, tiles = wanted.copy(), []
        height, width = wanted.shape
        while left.any():
            columns = self._span(int(left.any(axis=0).argmax()), width)
            rows = self._span(int(left[:, columns.core.start : columns.core.stop].any(axis=1).argmax()), height)
            if self.any_size:
                new = left[Tile(rows, columns).core]
                rows, columns = self._fitted(rows, new, height), self._fitted(columns, new.T, width)
            tiles.append(tile := Tile(rows, columns))
            left[tile.core] = False
        return tiles

    def _span(self, first_wanted: int, cells: int, side: int = _TILE_CELLS) -> Span:
        start = max(min(first_wanted - self.halo, cells - side), 0)
        end = start + side
        return Span(
            range(start, end), range(start + self.halo if start else 0, end - self.halo if end < cells else cells)
        )

    def _fitted(self, span: Span, wanted: Mask, cells: int) -> Span:
        """The shortest span whose core holds the wanted rows of this one's."""
        first, last = (np.flatnonzero(wanted.any(axis=1))[[0, -1]] + span.core.start).tolist()
        sides = range(_LEAST_SIDE_CELLS, _TILE_CELLS + 1, _SIDE_STEP_CELLS)
        return next(each for side in sides if last in (each := self._span(first, cells, side)).core)
