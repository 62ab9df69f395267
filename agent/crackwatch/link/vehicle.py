"""What an autopilot has said of its position, attitude and range, and what that means for a frame."""

import bisect
import math
import threading
from collections import defaultdict, deque
from dataclasses import replace
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from crackwatch.arrays import Array
from crackwatch.config import CameraSettings
from crackwatch.model.keyframe import Telemetry

POSITION, ATTITUDE, RANGE, GIMBAL = (
    "GLOBAL_POSITION_INT", "ATTITUDE", "DISTANCE_SENSOR", "GIMBAL_DEVICE_ATTITUDE_STATUS"
)  # fmt: skip
_FRESH_S = 2.0
_KEPT = 6000  # of each kind: a keyframe may be chosen minutes after its frame, at the end of a hover
_MOUNT_PITCH_DEG = {"forward": 0, "down": -90, "up": 90}
_ALIGNED_DEG = 15
_JUMP = 0.2  # between two ranges this far apart lies an edge, not a slope
_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64
_AHEAD = np.array([1.0, 0, 0])
_SENSOR_AXES = {way: (math.cos(way * math.pi / 4), math.sin(way * math.pi / 4), 0) for way in range(8)} | {
    mavlink.MAV_SENSOR_ROTATION_PITCH_90: (0, 0, -1),
    mavlink.MAV_SENSOR_ROTATION_PITCH_270: (0, 0, 1),
}


class _Series:
    """Readings by the time at which they came."""

    def __init__(self) -> None:
        self.times, self.values = deque[float](maxlen=_KEPT), deque[tuple[float, ...]](maxlen=_KEPT)

    def around(self, time: float) -> tuple[Array, Array, float] | None:
        """The readings before and after, and how far `time` lies between them. With only one, that holds."""
        after = bisect.bisect(self.times, time)
        near = [each for each in (after - 1, after) if 0 <= each < len(self.times)]
        if not (near := [each for each in near if abs(self.times[each] - time) < _FRESH_S]):
            return None
        start, end = self.times[near[0]], self.times[near[-1]]
        return np.array(self.values[near[0]]), np.array(self.values[near[-1]]), (time - start) / (end - start or np.inf)


def _turned(before: Array, after: Array, share: float) -> Rotation:
    start, end = Rotation.from_quat(before[:4]), Rotation.from_quat(after[:4])
    return start * Rotation.from_rotvec((start.inv() * end).as_rotvec() * share)


def _quaternion(sent: list[float]) -> tuple[float, ...] | None:
    return (*sent[1:], sent[0]) if 0.5 < math.hypot(*sent) < 2 else None


def _reading(message: Any) -> tuple[float, ...] | None:
    if (kind := message.get_type()) == POSITION and (message.lat or message.lon):  # both are 0 without a fix
        return message.lat / 1e7, message.lon / 1e7, message.alt / 1e3
    if kind == ATTITUDE and math.isfinite(message.yaw + message.pitch + message.roll):
        return tuple(Rotation.from_euler("ZYX", [message.yaw, message.pitch, message.roll]).as_quat())
    if kind == GIMBAL and (turn := _quaternion(message.q)):
        stated = message.flags & (_YAW_IN_VEHICLE_FRAME | _YAW_IN_EARTH_FRAME)
        return *turn, bool(stated & _YAW_IN_EARTH_FRAME if stated else message.flags & _YAW_LOCK)
    if kind == RANGE:
        custom = message.orientation == mavlink.MAV_SENSOR_ROTATION_CUSTOM and _quaternion(message.quaternion)
        axis = Rotation.from_quat(custom).apply(_AHEAD) if custom else _SENSOR_AXES.get(message.orientation, (0, 0, 0))
        valid = message.signal_quality != 1 and message.min_distance < message.current_distance < message.max_distance
        return message.current_distance / 100 if valid else math.nan, *axis
    return None


def _angles(camera: Rotation) -> tuple[float, float, float]:
    """Yaw, pitch and roll in degrees. Looking nearly straight up or down, yaw and roll are one turn, given as yaw."""
    ahead, right, below = camera.as_matrix().T
    pitch = -math.degrees(math.asin(max(min(ahead[2], 1), -1)))
    if abs(pitch) > 80:
        return math.degrees(math.atan2(-right[0], right[1])), pitch, 0.0
    return math.degrees(math.atan2(ahead[1], ahead[0])), pitch, math.degrees(math.atan2(right[2], below[2]))


class VehicleState:
    def __init__(self, camera: CameraSettings) -> None:
        self._camera, self._lock = camera, threading.Lock()
        self._series: defaultdict[tuple[str, int], _Series] = defaultdict(_Series)  # by kind, and sensor orientation
        self._heard_at: dict[str, float] = {}

    def hear(self, message: Any, now: float) -> None:
        self._heard_at[kind := message.get_type()] = now
        if reading := _reading(message):
            with self._lock:
                series = self._series[kind, getattr(message, "orientation", 0)]
                series.times.append(now)
                series.values.append(reading)

    def is_coming(self, kind: str, now: float) -> bool:
        return now - self._heard_at.get(kind, -math.inf) < _FRESH_S

    def added_to(self, telemetry: Telemetry, time: float) -> Telemetry:
        """As things stood at that time. What the autopilot was not saying then stays unknown."""
        with self._lock:
            near = {key: found for key, series in self._series.items() if (found := series.around(time))}
        if place := near.get((POSITION, 0)):
            latitude, longitude, altitude_m = (place[0] + (place[1] - place[0]) * place[2]).tolist()
            telemetry = replace(telemetry, latitude=latitude, longitude=longitude, altitude_m=altitude_m)
        attitude, gimbal = near.get((ATTITUDE, 0)), near.get((GIMBAL, 0))
        # Without its attitude, the vehicle is taken to be level, and yaw to be from its nose.
        body, camera = _turned(*attitude) if attitude else Rotation.identity(), None
        if self._camera.mount != "gimbal":
            camera = body * Rotation.from_euler("Y", _MOUNT_PITCH_DEG[self._camera.mount], degrees=True)
            if attitude:
                yaw, pitch, roll = _angles(camera)
                telemetry = replace(telemetry, yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll)
        elif gimbal:
            from_north = bool(gimbal[0][4])
            camera = Rotation.from_euler("Z", 0 if from_north else _angles(body)[0], degrees=True) * _turned(*gimbal)
            yaw, pitch, roll = _angles(camera)
            telemetry = replace(
                telemetry, yaw_deg=yaw if from_north or attitude else None, pitch_deg=pitch, roll_deg=roll
            )
            if from_north and not attitude and abs(pitch) < 90 - _ALIGNED_DEG:
                camera = None  # nothing says where the nose points
        axis = None if camera is None else (body.inv() * camera).apply(_AHEAD)
        distance_m = self._distance_m([each for (kind, _), each in near.items() if kind == RANGE], axis)
        return replace(telemetry, distance_m=distance_m) if distance_m else telemetry

    def _distance_m(self, ranges: list[tuple[Array, Array, float]], camera_axis: Array | None) -> float | None:
        """From a rangefinder that is known to point where the camera does."""
        for before, after, share in ranges:
            aligned = camera_axis is not None and before[1:] @ camera_axis > math.cos(math.radians(_ALIGNED_DEG))
            if (aligned or (self._camera.rangefinder_on_gimbal and len(ranges) == 1)) and (
                abs(after[0] - before[0]) < _JUMP * before[0]
            ):
                return float(before[0] + (after[0] - before[0]) * share)
        return None
