"""Evens out the bands that a flickering lamp leaves in the picture of a rolling shutter.

They run exactly along the sensor's rows, and repeat at a steady pitch. Concrete hardly ever does both.
"""

from functools import lru_cache

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey

_GLANCE = (128, 16)  # rows and columns that are sampled of every frame
_LEAST_BANDS = 2.5
_LEAST_DEPTH = 0.035  # the bands' standard deviation, as a share of the brightness
_ALONG_ROWS, _REPEATING = 0.75, 0.7  # correlations
_THINNEST_BAND_PX = 5  # a thinner dark row is a joint or a crack, and stays


@lru_cache(4)
def _shading_basis(rows: int) -> Array:
    """Orthonormal columns that span the parabolas."""
    return np.linalg.qr(np.polynomial.polynomial.polyvander(np.linspace(-1, 1, rows), 2))[0].astype(np.float32)


def _without_shading(profiles: Array) -> Array:
    basis = _shading_basis(len(profiles))
    return np.asarray(profiles - basis @ (basis.T @ profiles))


def _is_banded(luma: Grey) -> bool:
    rows, columns = _GLANCE
    if min(luma.shape) < rows:
        return False
    sample = cv2.resize(luma, (columns, rows), interpolation=cv2.INTER_NEAREST) + np.float32(1)
    quarters = _without_shading(np.log(cv2.resize(sample, (4, rows), interpolation=cv2.INTER_AREA)))
    if quarters.std(axis=0).min() < _LEAST_DEPTH:  # most frames end here
        return False
    slopes = cv2.blur(np.gradient(quarters, axis=0), (1, 3))  # in these, the concrete's own stains count for less
    if np.corrcoef(slopes.T).min() < _ALONG_ROWS:
        return False
    profile = slopes.mean(axis=1)
    lags = np.arange(1, round(rows / _LEAST_BANDS))
    likeness = np.correlate(profile, profile, "full")[rows - 1 + lags] / (rows - lags) / profile.var()
    return bool(likeness.min() < 0 and likeness[(likeness < 0).argmax() :].max() > _REPEATING)


def row_gains(luma: Grey, black: int) -> Array | None:
    """The factor for each row that evens the bands out, or None if there are none."""
    if not _is_banded(luma):
        return None
    # Each row is compared with the one above, column by column, so that the concrete's own shading cancels.
    levels = np.log(np.maximum(luma[:, :: max(luma.shape[1] // 128, 1)].astype(np.float32) - black, 4))
    steps = np.sort(np.diff(levels, axis=0), axis=1)
    quarter = steps.shape[1] // 4
    profile = np.concatenate([[0], steps[:, quarter:-quarter].mean(axis=1).cumsum()]).astype(np.float32)
    bands = _without_shading(cv2.medianBlur(profile[:, None], _THINNEST_BAND_PX))
    return np.asarray(np.exp(-bands), np.float32)


def evened(picture: Array, gains: Array | None, black: int = 0) -> Array:
    """`black` is the level that stands for no light."""
    if gains is None:
        return picture
    rows = (picture.reshape(len(picture), -1) - np.float32(black)) * gains + black
    return np.asarray(cv2.convertScaleAbs(np.maximum(rows, 0)).reshape(picture.shape))
