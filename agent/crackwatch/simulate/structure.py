"""Films a structure of flat faces, before a landscape and a sky.

The world's x runs right, y down and z away from the camera's start. Its unit is one pixel of the concrete's picture.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from crackwatch.arrays import Array, Homography, Image, Points
from crackwatch.model.geometry import centre, corners, lengths, local_scale, project, resizing, similarity
from crackwatch.simulate.flight import Camera, exposed
from crackwatch.simulate.strokes import smooth_field, smooth_series

_SKY_BGR = (232, 200, 165)
_PANORAMA = (4096, 1024)
_LEVELS = 4


@dataclass(frozen=True)
class Panel:
    image: Image
    world_from_image: Array  # (3, 3): the directions of its x and y, and its origin

    @cached_property
    def pyramid(self) -> list[Image]:
        """With the coverage as a fourth channel."""
        levels = [cv2.cvtColor(self.image, cv2.COLOR_BGR2BGRA)]
        for _ in range(_LEVELS - 1):
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return levels


def extruded(image: Image, profile: Points, *, upright: bool = True) -> list[Panel]:
    """The picture folded along a profile: (x, z) corners of a pier or wall, or else (y, z) corners of a girder."""
    stops, panels = np.cumsum([0, *lengths(np.diff(profile, axis=0))]).round().astype(int), []
    for (start, end), (first, last) in zip(itertools.pairwise(profile), itertools.pairwise(stops), strict=True):
        way = (end - start) / lengths(end - start)
        shade = 1 - 0.2 * abs(way[1])  # faces that turn away from the light
        if upright:
            piece, axes = image[:, first:last], [(way[0], 0, way[1]), (0, 1, 0), (start[0], 0, start[1])]
        else:
            piece, axes = image[first:last], [(1, 0, 0), (0, way[0], way[1]), (0, start[0], start[1])]
        panels.append(Panel(cv2.convertScaleAbs(piece, alpha=shade), np.array(axes, float).T))
    return panels


def _landscape(rng: np.random.Generator) -> Image:
    shape = _PANORAMA[::-1]
    leaves = sum(
        contrast * smooth_field(rng, shape, period, period) for period, contrast in ((60, 14), (14, 16), (5, 14))
    )
    picture = cv2.merge([cv2.convertScaleAbs(np.asarray(tone + leaves)) for tone in (60, 115, 75)])
    picture[np.arange(shape[0])[:, None] < 0.44 * shape[0] + 12 * smooth_series(rng, shape[1], 40)] = _SKY_BGR
    return picture


def _looking(eye: Array, aim: Array) -> Array:
    """World from camera, for a level camera."""
    forward = (aim - eye) / np.linalg.norm(aim - eye)
    right = np.cross((0, 1, 0), forward)
    right /= np.linalg.norm(right)
    return np.column_stack([right, np.cross(forward, right), forward])


def _draw(view: Image, nearest: Array, panel: Panel, frame_from_image: Homography) -> None:
    """`nearest` is each pixel's inverse distance so far."""
    height, width = nearest.shape
    if np.linalg.det(frame_from_image) <= 0:  # its back
        return
    image_from_frame = np.linalg.inv(frame_from_image)
    a, b, c = image_from_frame[2].astype(np.float32)
    nearness = a * np.arange(width, dtype=np.float32) + (b * np.arange(height, dtype=np.float32) + c)[:, None]
    best = corners((width, height))[(corners((width, height)) @ (a, b)).argmax()] / 2 + centre((width, height)) / 2
    level = int(np.clip(np.log2(local_scale(image_from_frame, best)) + 0.3, 0, _LEVELS - 1))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warp = resizing(0.5**level) @ image_from_frame
    layer = cv2.warpPerspective(panel.pyramid[level], warp, (width, height), flags=flags)
    shown = (layer[..., 3] > 250) & (nearness > nearest)
    cv2.copyTo(cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR), shown.view(np.uint8), view)
    np.copyto(nearest, nearness, where=shown)


def structure_views(panels: Sequence[Panel], eyes: Array, aims: Array, camera: Camera, seed: int) -> Iterator[Image]:
    """The camera stands at each of `eyes` in turn and looks at its aim, with some sway."""
    rng, (width, height) = np.random.default_rng(seed), camera.size
    landscape, lens = _landscape(rng), similarity(camera.focal_px, shift=centre(camera.size))
    sway = np.column_stack([gaussian_filter1d(smooth_series(rng, len(eyes), 35), 6) for _ in range(6)]) * camera.sway
    eyes, aims = (gaussian_filter1d(each, 2, axis=0, mode="nearest") for each in (eyes, aims))
    coarse = np.stack(np.meshgrid(np.arange(3.5, width, 8), np.arange(3.5, height, 8), 1.0), axis=-1)[:, :, 0]

    def scene(index: int) -> tuple[Image, Points]:
        eye = eyes[index] + sway[index, :3] * width / 240
        turn = _looking(eyes[index], aims[index]) @ cv2.Rodrigues(np.radians(sway[index, 3:]) * (0.25, 0.25, 0.5))[0]
        x, y, z = np.moveaxis(coarse @ (turn @ np.linalg.inv(lens)).T, -1, 0)
        angles = np.unwrap(np.arctan2(x, z)), np.arctan2(y, np.hypot(x, z)) + np.pi / 4
        across, down = (
            cv2.resize((each * _PANORAMA[0] / (2 * np.pi)).astype(np.float32), camera.size) for each in angles
        )
        view = cv2.remap(
            landscape, across, down.clip(0, _PANORAMA[1] - 1), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
        )
        nearest = np.zeros((height, width), np.float32)
        for panel in panels:
            _draw(view, nearest, panel, lens @ turn.T @ (panel.world_from_image - np.outer(eye, (0, 0, 1))))
        return view, project(
            lens, ((aims[max(index - 1, 0)] - eye) @ turn)[:2] / np.linalg.norm(aims[index] - eye)
        ) - centre(camera.size)

    return exposed(map(scene, range(len(eyes))), len(eyes), camera, seed)
