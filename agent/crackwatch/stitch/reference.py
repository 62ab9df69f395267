"""Ties a keyframe to the world: its scale in millimetres and its level."""

import cv2
import numpy as np

from crackwatch.arrays import Grey
from crackwatch.capture.frame import Frame
from crackwatch.config import Settings
from crackwatch.model.geometry import centre
from crackwatch.model.keyframe import LevelSource, ScaleReading

_STEEP_DEG = 60  # a camera pitched further than this faces a deck or a soffit
_LEAST_MARKER_PX = 30


def _from_marker(grey: Grey, settings: Settings, side_mm: float) -> ScaleReading | None:
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{settings.marker_dictionary.upper()}_250"))
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    parameters.minMarkerPerimeterRate = 4 * _LEAST_MARKER_PX / max(grey.shape)
    outlines, _, _ = cv2.aruco.ArucoDetector(dictionary, parameters).detectMarkers(grey)
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    return ScaleReading(
        "marker", side_mm / cv2.contourArea(outline) ** 0.5, *outline.reshape(4, 2).mean(axis=0).tolist()
    )


def scale_reading(
    frame: Frame, grey: Grey, focal_px: float | None, settings: Settings, *, first: bool
) -> ScaleReading | None:
    x, y = centre(frame.size).tolist()
    if settings.mm_per_px and first:
        return ScaleReading("setting", settings.mm_per_px, x, y)
    if settings.marker_mm and (reading := _from_marker(grey, settings, settings.marker_mm)):
        return reading
    if focal_px and (distance_m := frame.telemetry.distance_m or settings.standoff_m):
        return ScaleReading("distance", 1000 * distance_m / focal_px, x, y)
    # Where tracking is lost, the camera is likely to be as far off as before. Of a photo, nothing says so.
    return ScaleReading("assumed", settings.mm_per_px, x, y) if settings.mm_per_px and not frame.name else None


def level(frame: Frame, settings: Settings) -> tuple[float | None, LevelSource]:
    """The heading in the frame, clockwise from x, that angles are measured from; and what gives it."""
    telemetry = frame.telemetry
    roll_deg = settings.camera.roll_deg if telemetry.roll_deg is None else telemetry.roll_deg
    if telemetry.pitch_deg is not None and abs(telemetry.pitch_deg) > _STEEP_DEG:
        if settings.axis_deg is None or telemetry.yaw_deg is None:
            return None, "camera"
        # The frame's x points to the camera's right. Seen from below, compass bearings run the other way.
        from_right_deg = settings.axis_deg - telemetry.yaw_deg - 90
        return float(np.radians(from_right_deg * -np.sign(telemetry.pitch_deg) - (roll_deg or 0))), "axis"
    return (None, "camera") if roll_deg is None else (float(np.radians(-roll_deg)), "gravity")
