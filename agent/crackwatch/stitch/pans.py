"""Finds the corner that a camera panned across.

A camera that turns on the spot has no parallax, so all that it sweeps is put on the face where it began. Once it moves
again, the plane before it shows. If that is another one, the edge is the boldest line that both planes could share.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Homography, Points
from crackwatch.model.cells import cell_centres, grown
from crackwatch.model.geometry import grid, lengths, project
from crackwatch.model.patch import Edge, Face, Link, Patch
from crackwatch.stitch.anchoring import square_on
from crackwatch.stitch.planes import LEAST_FOLD_DEG, parallax_of
from crackwatch.stitch.registration import Registration
from crackwatch.stitch.surface_map import SurfaceMap

_LEAST_TRAVEL, _PAN_BELOW = 0.03, 0.3  # of the frame's long side; the parallax of a pan, as a share of that travel
_LEAST_PART = 0.04  # of a frame
_SHARPEST_FOLD_DEG = 125  # a camera that turns farther has left one element for another
_BIN_RAD = np.radians(0.25)
_MOST_VIEWS = 40
_FACING_COSINE = 0.45
_LEAST_PAN_COSINE = np.cos(np.radians(18))


@dataclass(frozen=True)
class _Swept:
    patch: int
    first_from_frame: Homography
    link: Link | None  # from the one before


def _normal(patch: Patch) -> Array:
    normal = np.cross(*patch.camera_axes.T[:2])
    return np.asarray(normal / np.linalg.norm(normal))


def _rays(patch: Patch, points: Points) -> Array:
    return np.concatenate([project(np.linalg.inv(patch.keyframe.frame_from_rays), points), points[..., :1] * 0 + 1], -1)


class Pans:
    def __init__(self, surface: SurfaceMap, thumbnail_of: Callable[[int], Grey]) -> None:
        self._map, self._thumbnail_of = surface, thumbnail_of
        self._swept: list[_Swept] = []  # since the camera last moved; the first one's pose can be trusted

    @property
    def under_way(self) -> bool:
        return len(self._swept) > 2

    def is_pan(self, patch: Patch, followed: Registration) -> bool | None:
        """None if the picture hardly moved."""
        motion, size = followed.older_from_newer, patch.keyframe.size
        points = followed.link.newer_points
        travel = float(lengths(project(motion, points) - points).mean()) / max(size)
        return (
            None if travel < _LEAST_TRAVEL else parallax_of(motion, size, patch.keyframe.focal_px) < _PAN_BELOW * travel
        )

    def follow(self, patch: Patch, followed: Registration | None) -> bool:
        """Takes each keyframe's largest patch once it is on the map. Returns whether that has a new face."""
        swept = self._swept
        continues = followed and swept and swept[-1].patch == followed.link.older and len(swept) < _MOST_VIEWS
        if not followed or not followed.matches or len(self._map.patches_of(patch.keyframe.id)) > 1 or patch.strip:
            self._swept = []
            return False
        if self.is_pan(patch, followed) is not False:
            onward = swept[-1].first_from_frame @ followed.older_from_newer if continues else np.eye(3)
            self._swept = [*swept, _Swept(patch.id, onward, followed.link)] if continues else []
            return False
        self._swept = [_Swept(patch.id, np.eye(3), None)]
        present = all(each.patch in self._map.patches for each in swept)
        return bool(continues and len(swept) > 1 and present and self._split(swept, patch, followed))

    def _split(self, swept: list[_Swept], patch: Patch, followed: Registration) -> bool:
        first, last = (self._map.patches[swept[index].patch] for index in (0, -1))
        lens = first.keyframe.frame_from_rays
        normals = cv2.decomposeHomographyMat(np.linalg.inv(followed.older_from_newer), lens)[3]
        turn, old = np.linalg.inv(lens) @ swept[-1].first_from_frame @ lens, _normal(first)
        # A homography allows two planes. There is a corner only if none that faces the camera is the old one.
        options = [normal.ravel() for normal in normals if normal[2, 0] > _FACING_COSINE]
        turned = [normal / np.linalg.norm(normal) for normal in (np.linalg.inv(turn).T @ option for option in options)]
        nearest_cosine = max((old @ each for each in turned), default=1)
        if turn[2, 2] / np.cbrt(np.linalg.det(turn)) > _LEAST_PAN_COSINE or nearest_cosine > np.cos(
            np.radians(LEAST_FOLD_DEG)
        ):
            return False
        ahead, new = max(zip(options, turned, strict=True), key=lambda pair: pair[0][2])
        fold_rad = float(np.arccos(old @ new))
        aside = new - old * (old @ new)
        aside /= np.linalg.norm(aside)

        def bearing(each: _Swept, points: Points) -> Array:
            """About the edge's direction, from straight at the old face."""
            rays = _rays(first, points) @ (np.linalg.inv(lens) @ each.first_from_frame @ lens).T
            return np.asarray(np.arctan2(rays @ aside, rays @ old))

        edge_rad = self._boldest_line(swept, bearing, fold_rad)
        face = last.face if last.face.id != first.face.id else Face(self._map.next_face, first.face.subject)
        onto_new = square_on(last.keyframe, ahead) @ np.linalg.inv(swept[-1].first_from_frame)
        sides = (first.face, first.surface_from_frame), (face, onto_new)
        for link in self._map.links_of([*(self._map.patches[each.patch] for each in swept[1:]), patch]):
            self._map.unlink(link)
        parts = [
            self._share_out(each, swept, sides, bearing(each, cell_centres(first.keyframe.size)) > edge_rad, fold_rad)
            for each in swept
        ]
        for (before, after), each in zip(itertools.pairwise(parts), swept[1:], strict=True):
            assert each.link
            for side in before.keys() & after.keys():
                self._map.link(replace(each.link, older=before[side], newer=after[side]))
        pose = onto_new @ swept[-1].first_from_frame @ followed.older_from_newer
        self._map.put(replace(self._map.patches[patch.id], face=face, surface_from_frame=pose))
        self._map.link(followed.link)
        return True

    def _boldest_line(self, swept: list[_Swept], bearing: Callable[[_Swept, Points], Array], fold_rad: float) -> float:
        """Its bearing. Pilots keep their distance, so it is expected midway, and is put there if no line shows."""
        bins = round(fold_rad / _BIN_RAD)
        steps, views = np.zeros(bins - 1), np.zeros(bins - 1)
        for each in swept:
            keyframe = self._map.patches[each.patch].keyframe
            thumbnail = self._thumbnail_of(keyframe.id)
            index = np.floor(bearing(each, grid(keyframe.size, *thumbnail.shape[::-1])) / _BIN_RAD).astype(int)
            between = (index >= 0) & (index < bins)
            counts = np.bincount(index[between], minlength=bins)
            tone = np.bincount(index[between], np.log(thumbnail.ravel()[between] + 8.0), bins) / np.maximum(counts, 1)
            seen = np.minimum(counts[1:], counts[:-1]) > min(thumbnail.shape) / 2
            steps, views = steps + np.diff(tone) * seen, views + seen
        # A step in tone outlasts this smoothing; a formwork line, which is dark and then light again, does not.
        contrast = np.abs(np.convolve(steps / np.maximum(views, 1), np.bartlett(9), "same")) + 0.01
        bearings = np.arange(1, bins) * _BIN_RAD
        return float(bearings[(contrast * np.sin(np.pi * bearings / fold_rad)).argmax()])

    def _share_out(
        self,
        each: _Swept,
        swept: list[_Swept],
        sides: tuple[tuple[Face, Homography], ...],
        beyond: Array,
        fold_rad: float,
    ) -> dict[int, int]:
        """Gives the ids of its patches by side: 0 for the old face, and 1 for the new."""
        whole = self._map.patches[each.patch]
        kept = (
            0
            if each is swept[0]
            else 1
            if each is swept[-1]
            else int((whole.shown & beyond).sum() > whole.shown.sum() / 2)
        )
        ids = {}
        for side in (kept, 1 - kept):
            (face, pose), cells = sides[side], whole.shown & (beyond == side)
            if side == kept or cells.mean() > _LEAST_PART:
                ids[side], cells = (
                    whole.id if side == kept else self._map.next_patch,
                    cells if cells.any() else whole.shown,
                )
                pose = pose @ each.first_from_frame
                self._map.put(
                    replace(
                        whole,
                        id=ids[side],
                        role="pass",
                        face=face,
                        surface_from_frame=pose,
                        shown=cells,
                        inspected=whole.inspected & cells,
                    )
                )
        if len(ids) > 1 and fold_rad < np.radians(_SHARPEST_FOLD_DEG):
            along = cell_centres(whole.keyframe.size)[grown(beyond, 1) & grown(~beyond, 1)]
            direction = np.linalg.svd(along - (middle := along.mean(axis=0)), full_matrices=False)[2][0]
            reach = (along - middle) @ direction
            self._map.add_edge(Edge(ids[0], ids[1], middle + np.outer([reach.min(), reach.max()], direction)))
        return ids
