"""Harris corners with SIFT descriptors, found at several scales on contrast-normalised pictures.

Plain concrete has almost no stock SIFT features. Evening out the local contrast brings its grain up.
"""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Mask, Points
from crackwatch.model.cells import marked
from crackwatch.model.patch import Patch
from crackwatch.stitch.texture import normalised, shrunk

_KEYPOINT_SIZE = 4.0
_BORDER_PX = 8
_SQUEEZE = 0.65  # copies squeezed like this match a photo that shows the same face more obliquely


@dataclass(frozen=True)
class Features:
    points: Points  # in full-size pixels
    descriptors: Array  # (n, 128) uint8
    thumbnail: Grey
    pixel_px: float  # how many full-size pixels one pixel of the finest level spans

    def within(self, patch: Patch) -> "Features":
        own = marked(patch.shown, patch.keyframe.size, self.points)
        return replace(self, points=self.points[own], descriptors=self.descriptors[own])


def unit(descriptors: Array) -> Array:
    """RootSIFT, whose dot product measures likeness."""
    values = descriptors.astype(np.float32)
    return np.asarray(np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1)))


def _describe(level: Grey, cells: Mask, count: int) -> tuple[Points, Array]:
    texture = normalised(level)
    allowed = np.zeros_like(texture)
    allowed[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX] = 1
    allowed &= cv2.resize(cells.view(np.uint8), texture.shape[::-1], interpolation=cv2.INTER_NEAREST)
    spacing = 0.5 * (texture.size / count) ** 0.5
    found = cv2.goodFeaturesToTrack(texture, count, 0.01, spacing, mask=allowed, blockSize=3, useHarrisDetector=True)
    if found is None:
        return np.empty((0, 2)), np.empty((0, 128), np.uint8)
    points = found.reshape(-1, 2)
    x, y = points.astype(int).T
    # The slope of a blurred copy turns with the picture, and so does a descriptor set along it.
    soft = cv2.GaussianBlur(texture.astype(np.float32), (15, 15), 3.5)
    angles = np.degrees(np.arctan2(soft[y + 2, x] - soft[y - 2, x], soft[y, x + 2] - soft[y, x - 2])) % 360
    keypoints = [
        cv2.KeyPoint(x, y, _KEYPOINT_SIZE, angle) for x, y, angle in np.column_stack([points, angles]).tolist()
    ]
    _, descriptors = cv2.SIFT.create(nOctaveLayers=1, sigma=0.8).compute(texture, keypoints)
    return points, descriptors.astype(np.uint8)


def find_features(grey: Grey, cells: Mask, *, thorough: bool) -> Features:
    """In the marked cells. Photos need `thorough`: they overlap little, differ in distance and are not tracked."""
    pixels, count, levels = (1.2e6, 2400, 5) if thorough else (2.6e5, 420, 3)
    pyramid = [shrunk(grey, pixels)]
    for _ in range(levels - 1):
        pyramid.append(shrunk(pyramid[-1], pyramid[-1].size / 2))
    counts = [int(count * 0.55**depth) for depth in range(levels)]
    for depth, (x, y) in itertools.product((1, 3), ((_SQUEEZE, 1), (1, _SQUEEZE))) if thorough else ():
        pyramid.append(
            cv2.resize(
                pyramid[depth],
                np.ceil(np.multiply(pyramid[depth].shape[::-1], (x, y))).astype(int).tolist(),
                interpolation=cv2.INTER_AREA,
            )
        )
        counts.append(int(counts[depth] * _SQUEEZE))
    described = [_describe(level, cells, count) for level, count in zip(pyramid, counts, strict=True)]
    spans = [np.divide(grey.shape, level.shape)[::-1] for level in pyramid]
    return Features(
        np.vstack([(points + 0.5) * span - 0.5 for (points, _), span in zip(described, spans, strict=True)]).astype(
            np.float32
        ),
        np.vstack([descriptors for _, descriptors in described]),
        shrunk(pyramid[0]),
        float(spans[0][0]),
    )
