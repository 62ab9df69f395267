"""Covers the wanted cells of a frame with few tiles of one shape."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackwatch.arrays import Mask
from crackwatch.infer.engine import TILE_PX
from crackwatch.stitch.coverage import CELL_PX

_TILE_CELLS = TILE_PX // CELL_PX
_HALO_CELLS = 2  # context only: results there are left to a neighbouring tile
_SLIVER_CELLS, _LAST_SLIVER_CELLS = 5, 3


@dataclass(frozen=True)
class Tile:
    """In cells. The core is the tile less its halo, which it does not need at the frame's edge."""

    row: int
    column: int
    core_rows: slice
    core_columns: slice

    @property
    def core(self) -> tuple[slice, slice]:
        return self.core_rows, self.core_columns


def _span(first_wanted: int, cells: int) -> tuple[int, slice]:
    start = max(min(first_wanted - _HALO_CELLS, cells - _TILE_CELLS), 0)
    end = start + _TILE_CELLS
    return start, slice(start + _HALO_CELLS if start else 0, end - _HALO_CELLS if end < cells else cells)


def _by_columns(wanted: Mask) -> list[Tile]:
    left, tiles = wanted.copy(), []
    while left.any():
        column, columns = _span(int(left.any(axis=0).argmax()), left.shape[1])
        row, rows = _span(int(left[:, columns].any(axis=1).argmax()), left.shape[0])
        tiles.append(Tile(row, column, rows, columns))
        left[rows, columns] = False
    return tiles


def cover(wanted: Mask, *, last_look: bool) -> list[Tile]:
    """Slivers, such as sway uncovers along an edge, get no tile of their own: a later frame will show more."""
    side = min(_LAST_SLIVER_CELLS if last_look else _SLIVER_CELLS, *wanted.shape)
    solid = (
        cv2.morphologyEx(wanted.astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8), borderValue=(0,)) > 0
    )
    solid = wanted if wanted.all() else solid
    by_rows = [Tile(tile.column, tile.row, tile.core_columns, tile.core_rows) for tile in _by_columns(solid.T)]
    return min(_by_columns(solid), by_rows, key=len)
