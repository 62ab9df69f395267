"""Turns a frame's crack probabilities into measured centrelines, in that frame's pixels."""

from collections.abc import Iterator

import cv2
import numpy as np
import scipy
import skimage

from crackwatch.arrays import Array, Grey, Mask, Points
from crackwatch.findings.branches import trees
from crackwatch.findings.pruning import invisible_tip, kept_runs, sure_points
from crackwatch.findings.width import STEP_PX, darkness_along, stated, widths_along
from crackwatch.infer.inspector import Inspection
from crackwatch.model.geometry import path_length, resampled

SAMPLE = np.dtype(
    [
        ("xy", "f4", 2),
        ("path", "i4"),
        ("probability", "f4"),
        ("radius", "f4"),  # of the mask, which is wider than the crack
        ("width", "f4"),  # NaN where the profile could not be read
        ("width_error", "f4"),
        ("resolved", "?"),  # if not, the width is an upper bound
    ]
)
_LEAST_PIECE_PX = 12
_LEAST_BRANCH_PX = 14
_PINHOLE_PX = 150
_COARSE_TRUST = 0.6
_FAINT_SHARE = 0.45  # of the threshold


def crack_mask(probability: Grey, threshold: float) -> Mask:
    return np.asarray(probability > int(255 * threshold))


def _pieces(mask: Mask) -> Iterator[tuple[Points, Grey]]:
    """Each connected piece of the mask, cut out with its offset. Pinholes are filled: they would become loops."""
    rings, hierarchy = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for ring, (_, _, hole, outer) in zip(rings, hierarchy[0] if rings else (), strict=True):
        left, top, width, height = cv2.boundingRect(ring)
        if outer >= 0 or max(width, height) < _LEAST_PIECE_PX:
            continue
        outlines = [ring]
        while hole >= 0:
            if cv2.contourArea(rings[hole]) > _PINHOLE_PX:
                outlines.append(rings[hole])
            hole = hierarchy[0, hole, 0]
        piece = np.zeros((height + 2, width + 2), np.uint8)
        cv2.drawContours(piece, outlines, -1, (1,), cv2.FILLED, offset=(1 - left, 1 - top))
        yield np.array([left - 1, top - 1]), piece


def _skeleton(mask: Mask) -> tuple[Array, Array]:
    """The skeleton's pixels as (x, y), and the mask's radius at each."""
    pixels, radii = [np.empty((0, 2), int)], [np.empty(0, np.float32)]
    for offset, piece in _pieces(mask):
        found = cv2.findNonZero(skimage.morphology.skeletonize(piece.view(bool)).view(np.uint8))
        if found is not None:
            x, y = found.reshape(-1, 2).T
            pixels.append(found.reshape(-1, 2) + offset)
            radii.append(cv2.distanceTransform(piece, cv2.DIST_L2, 3)[y, x])
    return np.vstack(pixels), np.concatenate(radii)


def _neighbouring(pixels: Array, width: int) -> Array:
    stride = width + 2
    keys = pixels[:, 1] * stride + pixels[:, 0]
    order = np.argsort(keys)
    edges = []
    for step in (1, stride - 1, stride, stride + 1):
        partner = order[np.minimum(np.searchsorted(keys[order], keys + step), len(keys) - 1)]
        adjacent = np.flatnonzero(keys[partner] == keys + step)
        edges.append(np.column_stack([adjacent, partner[adjacent]]))
    return np.vstack(edges)


def _is_spur(line: Points, radius_px: float) -> bool:
    """A bump on the mask's edge grows one about as long as the mask is thick."""
    return path_length(line) < _LEAST_BRANCH_PX + 2 * radius_px


def _at_both_sizes(inspection: Inspection, pixels: Array) -> Array:
    """On rough concrete a crack is plainer from afar, so a sure coarse look takes away part of the doubt."""
    doubt = 1 - inspection.probability[pixels[:, 1], pixels[:, 0]] / 255
    return np.asarray(1 - doubt * (1 - _COARSE_TRUST * inspection.coarse_at(pixels) ** 4))


def _judged_paths(pixels: Array, radii: Array, probability: Array, width: int, threshold: float) -> Iterator[Array]:
    for trunk, *branches in trees(pixels, _neighbouring(pixels, width)):
        paths = [trunk, *(path for path in branches if not _is_spur(pixels[path], radii[path[0]]))]
        if probability[np.concatenate(paths)].max() > threshold:
            sure = [sure_points(pixels[path], probability[path], threshold) for path in paths]
            yield from (path for path in kept_runs(paths, sure) if len(path) > _LEAST_PIECE_PX / 2)


def trace(grey: Grey, inspection: Inspection, threshold: float) -> Array:
    """SAMPLE records about STEP_PX apart, path after path. A crack is followed on where it grows faint."""
    pixels, radii = _skeleton(crack_mask(inspection.probability, _FAINT_SHARE * threshold))
    traced = [np.empty(0, SAMPLE)]
    probability = _at_both_sizes(inspection, pixels)
    paths = list(_judged_paths(pixels, radii, probability, inspection.probability.shape[1], threshold))
    is_fork = np.bincount(np.concatenate([np.empty(0, int), *paths])) > 1
    for whole in paths:
        darkness = darkness_along(grey, pixels[whole].astype(float), float(np.median(radii[whole])))
        first, last = (0 if is_fork[whole[end]] else invisible_tip(darkness[::way]) for end, way in ((0, 1), (-1, -1)))
        line = pixels[path := whole[first : max(len(whole) - last, first + 2)]].astype(float)
        # Pixel steps would add a twelfth to the length, and the bumps on a wide mask more.
        smooth = scipy.ndimage.gaussian_filter1d(
            line, max(1.5, float(np.median(radii[path])) / 3), axis=0, mode="nearest"
        )
        smooth[[0, -1]] = line[[0, -1]]
        points = resampled(smooth, STEP_PX)
        nearest = path[np.linspace(0, len(path) - 1, len(points)).round().astype(int)]
        samples = np.zeros(len(points), SAMPLE)
        samples["xy"], samples["path"], samples["radius"] = points, len(traced), radii[nearest]
        samples["probability"] = probability[nearest]
        estimates, samples["width_error"] = widths_along(grey, points, samples["radius"])
        samples["width"], samples["resolved"] = stated(estimates, samples["width_error"])
        traced.append(samples)
    return np.concatenate(traced)
