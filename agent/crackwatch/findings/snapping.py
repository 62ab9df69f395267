"""Turns a few clicks along a crack into measured samples on its dark line."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np
import scipy
import skimage

from crackwatch.arrays import Array, Grey, Points
from crackwatch.errors import CrackwatchError
from crackwatch.findings.tracing import SAMPLE
from crackwatch.findings.width import STEP_PX, stated, widths_near
from crackwatch.model.geometry import bounds, lengths, path_length, project, resampled, similarity
from crackwatch.model.patch import Patch
from crackwatch.stitch.coverage import best_views
from crackwatch.stitch.mosaic import Canvas, PictureReader, render
from crackwatch.stitch.surface_map import SurfaceMap

_CLICK_PX, _LEAST_PX = 12, 15
_CORRIDOR_PX, _CORRIDOR_SHARE = (30, 200), 0.25  # how far the crack may stray from a straight leg
_MOST_PIXELS = 3e6
_PULL = 5  # of the darkness on the line


def _darkness(grey: Grey) -> Array:
    """Of thin and of wide lines, against the concrete beside them."""
    levels = np.log(grey.astype(np.float32) + 10)
    return np.asarray(
        sum(
            cv2.morphologyEx(
                cv2.GaussianBlur(levels, (0, 0), blur), cv2.MORPH_BLACKHAT, np.ones((side, side), np.uint8)
            )
            for blur, side in ((1.0, 13), (3.0, 61))
        )
    )


def _leg(
    surface: SurfaceMap, face: int, ends: Points, pixel: float, read: PictureReader, *, free_start: bool
) -> Points:
    """The darkest way from one click to the next."""
    reach = float(np.clip(_CORRIDOR_SHARE * lengths(ends[1] - ends[0]) / pixel, *_CORRIDOR_PX)) * pixel
    box = bounds(ends) + np.array([-1, -1, 1, 1]) * reach
    zoom = min(1 / pixel, float(_MOST_PIXELS / (box[2:] - box[:2]).prod()) ** 0.5)
    width, height = np.ceil((box[2:] - box[:2]) * zoom).astype(int).tolist()
    canvas = Canvas((width, height), similarity(zoom) @ similarity(shift=-box[:2]))
    darkness = _darkness(cv2.cvtColor(render(surface.near(face, box), [], canvas, read, 128), cv2.COLOR_BGR2GRAY))
    clicks, (rows, columns) = project(canvas.mosaic_from_surface, ends).round().astype(int), np.indices(darkness.shape)
    stops = [
        np.unravel_index(
            np.where((away := np.hypot(columns - x, rows - y)) <= radius, darkness * (1 - away / 30), -1).argmax(),
            darkness.shape,
        )
        for (x, y), radius in zip(clicks, (_CLICK_PX * free_start, _CLICK_PX), strict=True)
    ]
    corridor = (
        cv2.polylines(
            np.zeros((height, width), np.uint8), [clicks.astype(np.int32)], False, (1,), round(2 * reach * zoom)
        )
        > 0
    )
    darkest = np.percentile(darkness[corridor], 100 - 100 / (reach * zoom)) + 1e-3
    cost = np.where(corridor, np.exp(-_PULL * np.minimum(darkness / darkest, 1.2)), -1)
    route = np.array(skimage.graph.route_through_array(cost, *stops)[0], float)[:, ::-1]
    return project(np.linalg.inv(canvas.mosaic_from_surface), route)


def snapped(surface: SurfaceMap, face: int, clicks: Points, read: PictureReader) -> Iterator[tuple[Patch, Array]]:
    """SAMPLE records, for one stretch after the other, each in the frame that shows it best."""
    views = best_views(surface.near(face, bounds(clicks)), clicks)
    if None in views:
        raise CrackwatchError("every point of a drawn crack must lie on a photo")
    pixel, legs = min(patch.units_per_px for patch in views if patch), [clicks[:1]]
    for index, (_, click) in enumerate(pairwise(clicks)):
        legs.append(_leg(surface, face, np.array([legs[-1][-1], click]), pixel, read, free_start=not index))
    if path_length(line := np.vstack(legs[1:])) < _LEAST_PX * pixel:
        raise CrackwatchError(f"a drawn crack must be at least {_LEAST_PX} px long")
    line = resampled(scipy.ndimage.gaussian_filter1d(line, 1.5, axis=0, mode="nearest"), STEP_PX * pixel)
    views = best_views(surface.near(face, bounds(line)), line)
    starts = [index for index in range(1, len(line)) if views[index] is not views[index - 1]]
    for run in (run for run in np.split(np.arange(len(line)), starts) if len(run) > 1):
        if not (patch := views[run[0]]) or (picture := read(patch.keyframe, 1)) is None:
            raise CrackwatchError("the line runs through a place of which there is no photo")
        samples = np.zeros(len(run), SAMPLE)
        samples["xy"], samples["probability"] = (points := patch.in_frame(line[run])), 1
        estimates, samples["width_error"], samples["radius"] = widths_near(
            cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), points
        )
        samples["width"], samples["resolved"] = stated(estimates, samples["width_error"])
        yield patch, samples
