"""A crack's main direction, by erosion and RANSAC."""

import numpy as np

from crackwatch.arrays import Array, Points
from crackwatch.config import CrackSettings, Orientation

_EROSION_PX = 1.5
_TRIALS, _MAX_POINTS = 96, 400
_TOLERANCE_SHARE, _LEAST_TOLERANCE_PX = 0.1, 3.0  # of the crack's extent: a crack wanders about its trend


def main_heading_deg(points: Points, radii: Array) -> float:
    """Clockwise from x, from -90 to 90, for centreline points and the mask's radius at each."""
    # A centreline point survives erosion if the mask is thicker than that. A hairline would not, and is left whole.
    survivors = points[radii > _EROSION_PX]
    points = survivors if len(survivors) > 0.7 * len(points) else points
    points = points[:: len(points) // _MAX_POINTS + 1].astype(float)
    tolerance = max(_TOLERANCE_SHARE * float(np.hypot(*np.ptp(points, axis=0))), _LEAST_TOLERANCE_PX)
    first, second = points[(np.random.default_rng(0).random((2, _TRIALS)) * len(points)).astype(int)]
    headings = np.arctan2(*(second - first).T[::-1])
    # Distances are perpendicular to the line, so a vertical crack is no special case.
    distances = np.abs(
        (points[:, 1] - first[:, 1:]) * np.cos(headings)[:, None]
        - (points[:, 0] - first[:, :1]) * np.sin(headings)[:, None]
    )
    inliers = points[distances[np.minimum(distances, tolerance).sum(axis=1).argmin()] <= tolerance]
    x, y = (inliers - inliers.mean(axis=0)).T
    return float(np.degrees(np.arctan2(2 * x @ y, x @ x - y @ y) / 2))


def classify(angle_deg: float, limits: CrackSettings) -> Orientation:
    if angle_deg < limits.diagonal_from_deg:
        return "horizontal"
    return "diagonal" if angle_deg < limits.vertical_from_deg else "vertical"
