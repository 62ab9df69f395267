"""Warps and blends a face's patches into one picture, from the sharpest view of each place."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import scipy

from crackwatch.arrays import Array, Homography, Image
from crackwatch.model.cells import CELL_PX, cell_centres, grown
from crackwatch.model.geometry import Size, bounds, project, resizing, similarity
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Link, Patch
from crackwatch.stitch.coverage import view_quality

_MAX_PIXELS, _MAX_SIDE_PX = 64e6, 32_000
_SEAM_CELL_PX = 16
_READ_AHEAD = 4

PictureReader = Callable[[Keyframe, float], Image | None]
"""Reads a keyframe's picture at no less than the given share of its size."""


@dataclass(frozen=True)
class Canvas:
    size: Size
    mosaic_from_surface: Homography

    @classmethod
    def round(
        cls, patches: Sequence[Patch], max_pixels: float = _MAX_PIXELS, max_side_px: float = _MAX_SIDE_PX
    ) -> "Canvas":
        drawn = [patch for patch in patches if patch.usable.any()] or patches
        box = bounds(np.vstack([patch.usable_outline for patch in drawn])) + 0.5
        extent = box[2:] - box[:2]
        zoom = min(1.0, (max_pixels / extent.prod()) ** 0.5, max_side_px / extent.max())
        width, height = np.maximum(np.round(extent * zoom), 1).astype(int).tolist()
        return cls((width, height), resizing(zoom) @ similarity(shift=-box[:2]))

    def pieces(self, size: Size) -> dict[tuple[int, int], "Canvas"]:
        """By their top left corners."""
        return {
            (left, top): Canvas(
                (min(size[0], self.size[0] - left), min(size[1], self.size[1] - top)),
                similarity(shift=(-left, -top)) @ self.mosaic_from_surface,
            )
            for top in range(0, self.size[1], size[1])
            for left in range(0, self.size[0], size[0])
        }


def _gains(patches: Sequence[Patch], links: Sequence[Link]) -> Array:
    """The factors that even out exposure. A slight pull towards 1 keeps vignetting from adding up along a lane."""
    if not links:
        return np.ones(len(patches))
    place = {patch.id: index for index, patch in enumerate(patches)}
    steps = scipy.sparse.lil_matrix((len(links), len(patches)))
    for row, link in enumerate(links):
        steps[row, place[link.older]], steps[row, place[link.newer]] = 1, -1
    normal = (steps.T @ steps + 0.01 * scipy.sparse.identity(len(patches))).tocsc()
    return np.asarray(
        np.exp(
            np.atleast_1d(scipy.sparse.linalg.spsolve(normal, steps.T @ np.array([link.log_gain for link in links])))
        )
    )


def _merit(patch: Patch) -> Array:
    """For each of its cells. It falls off towards the frame's edge and beside what hides the face."""
    points, merit = cell_centres(patch.keyframe.size)[patch.usable], np.zeros(patch.usable.shape, np.float32)
    x, y = (2 * points / patch.keyframe.size - 1).T
    merit[patch.usable] = view_quality(patch, points) * (1.02 - x * x) * (1.02 - y * y)
    merit[grown(~patch.usable, 2)] *= 0.02
    return merit


def _owners(patches: Sequence[Patch], canvas: Canvas) -> Array:
    """For each seam cell, the index of the patch that shows it best, or -1."""
    shape = -(-canvas.size[1] // _SEAM_CELL_PX), -(-canvas.size[0] // _SEAM_CELL_PX)
    owners, best = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    cells_from_surface = resizing(1 / _SEAM_CELL_PX) @ canvas.mosaic_from_surface
    for index, patch in enumerate(patches):
        box = bounds(project(cells_from_surface, patch.outline))
        left, top = np.maximum(box[:2], 0).astype(int)
        window = np.s_[top : int(box[3]) + 2, left : int(box[2]) + 2]
        if min(box[2:]) < 0 or not best[window].size or not patch.usable.any():
            continue
        window_from_frame = similarity(shift=(-left, -top)) @ cells_from_surface @ patch.surface_from_frame
        warped = cv2.warpPerspective(_merit(patch), window_from_frame @ resizing(CELL_PX), best[window].shape[::-1])
        owners[window][warped > best[window]] = index
        np.maximum(best[window], warped, out=best[window])
    return owners


def render(
    patches: Sequence[Patch], links: Sequence[Link], canvas: Canvas, read: PictureReader, background: int = 24
) -> Image:
    if not any(patch.usable.any() for patch in patches):  # a picture of what was seen is better than none
        patches = [patch.with_all_taken_in() for patch in patches]
    owners, gains = _owners(patches, canvas), _gains(patches, links)
    (mosaic := np.empty((*canvas.size[::-1], 3), np.uint8)).fill(background)

    def warped(index: int) -> tuple[tuple[slice, slice], Image, Array] | None:
        patch = patches[index]
        # Painted in order: over its own cells, and under the edge of later ones, so that they can fade in.
        own = cv2.dilate((owners == index).astype(np.uint8), np.ones((3, 3), np.uint8))
        left, top, columns, rows = cv2.boundingRect(own)
        mosaic_from_frame = canvas.mosaic_from_surface @ patch.surface_from_frame
        if (
            not columns
            or (picture := read(patch.keyframe, patch.units_per_px * canvas.mosaic_from_surface[0, 0])) is None
        ):
            return None
        cells = np.s_[top : top + rows, left : left + columns]
        share: Array = (
            cv2.blur(((owners[cells] >= index) | (owners[cells] < 0)).astype(np.uint8) * 255, (3, 3)) * own[cells]
        )
        left, top = left * _SEAM_CELL_PX, top * _SEAM_CELL_PX
        share = cv2.resize(share, None, fx=_SEAM_CELL_PX, fy=_SEAM_CELL_PX)[
            : canvas.size[1] - top, : canvas.size[0] - left
        ]
        window_from_frame = similarity(shift=(-left, -top)) @ mosaic_from_frame
        seen = np.zeros_like(share)
        window_from_surface = similarity(shift=(-left, -top)) @ canvas.mosaic_from_surface
        cv2.fillPoly(
            seen,
            [project(window_from_surface, ring).round().astype(np.int32) for ring in patch.on_surface(patch.usable)],
            (1,),
        )
        piece = cv2.warpPerspective(
            picture,
            window_from_frame @ resizing(patch.keyframe.size[0] / picture.shape[1]),
            share.shape[::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        return (
            np.s_[top : top + len(share), left : left + share.shape[1]],
            cv2.convertScaleAbs(piece, alpha=gains[index]),
            share * seen,
        )

    painted = np.zeros(mosaic.shape[:2], np.uint8)
    for window, piece, share in _in_order(warped, len(patches)):
        shown = cv2.compare(share, np.zeros_like(share), cv2.CMP_GT)
        share = cv2.max(share, shown & ~painted[window])
        cv2.copyTo(piece, cv2.inRange(share, np.array(255), np.array(255)), mosaic[window])
        if (seam := cv2.findNonZero(cv2.inRange(share, np.array(1), np.array(254)))) is not None:
            x, y = seam.reshape(-1, 2).T.astype(int)
            weight = share[y, x, None].astype(np.uint16)
            mosaic[window][y, x] = (piece[y, x] * weight + mosaic[window][y, x] * (255 - weight) + 127) // 255
        painted[window] |= shown
    return mosaic


_Piece = tuple[tuple[slice, slice], Image, Array]


def _in_order(make: Callable[[int], _Piece | None], count: int) -> Iterator[_Piece]:
    with ThreadPoolExecutor(2) as pool:
        ahead = deque[Future[_Piece | None]]()
        for index in range(count + _READ_AHEAD):
            if index >= _READ_AHEAD and (piece := ahead.popleft().result()):
                yield piece
            if index < count:
                ahead.append(pool.submit(make, index))
