"""MAVLink: position, attitude and range in, alerts out. It sends heartbeats and status texts, and nothing else."""

import logging
import math
import threading
import time
import unicodedata
from collections import deque
from contextlib import closing
from dataclasses import replace
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from crackwatch.config import CameraSettings
from crackwatch.model.keyframe import Telemetry
from crackwatch.survey.payloads import AlertEvent

_log = logging.getLogger(__name__)
_FRESH_S = 2.0
_ALERT_EVERY_S, _WAITING_ALERTS = 3.0, 4
_TEXT_BYTES = 50
_MOUNT_PITCH_DEG = {"forward": 0, "down": -90, "up": 90}
_RANGEFINDERS = {
    0: mavlink.MAV_SENSOR_ROTATION_NONE,
    -90: mavlink.MAV_SENSOR_ROTATION_PITCH_270,
    90: mavlink.MAV_SENSOR_ROTATION_PITCH_90,
}
_ALIGNED_DEG = 20
_YAW_IN_EARTH_FRAME = 64 | 16  # the flag itself, or yaw lock in older gimbals


class VehicleState:
    """The latest that the autopilot has said. What it has stopped saying is forgotten."""

    def __init__(self, camera: CameraSettings) -> None:
        self._camera = camera
        self._latest: dict[tuple[str, int], tuple[float, Any]] = {}

    def hear(self, message: Any, now: float) -> None:
        self._latest[message.get_type(), getattr(message, "orientation", 0)] = now, message

    def _fresh(self, kind: str, now: float, orientation: int = 0) -> Any:
        heard_at, message = self._latest.get((kind, orientation), (-math.inf, None))
        return message if now - heard_at < _FRESH_S else None

    def added_to(self, telemetry: Telemetry, now: float) -> Telemetry:
        place = self._fresh("GLOBAL_POSITION_INT", now)
        if place and (place.lat or place.lon):  # both are 0 without a fix
            telemetry = replace(
                telemetry, latitude=place.lat / 1e7, longitude=place.lon / 1e7, altitude_m=place.alt / 1e3
            )
        if (angles := self._camera_angles(now)) is not None:
            telemetry = replace(telemetry, yaw_deg=angles[0], pitch_deg=angles[1], roll_deg=angles[2])
        # A rangefinder counts only if it points where the camera does.
        pitch_deg = _MOUNT_PITCH_DEG.get(self._camera.mount, telemetry.pitch_deg or 0)
        for axis_deg, orientation in _RANGEFINDERS.items():
            reading = self._fresh("DISTANCE_SENSOR", now, orientation)
            if reading and abs(pitch_deg - axis_deg) < _ALIGNED_DEG and reading.signal_quality != 1:
                in_range = reading.min_distance < reading.current_distance < reading.max_distance
                telemetry = replace(telemetry, distance_m=reading.current_distance / 100) if in_range else telemetry
        return telemetry

    def _camera_angles(self, now: float) -> tuple[float | None, float, float] | None:
        """Yaw, pitch and roll in degrees."""
        body = self._fresh("ATTITUDE", now)
        if body and not math.isfinite(body.yaw + body.pitch + body.roll):
            body = None
        if self._camera.mount != "gimbal":
            if not body:
                return None
            mount = Rotation.from_euler("Y", _MOUNT_PITCH_DEG[self._camera.mount], degrees=True)
            return _angles(Rotation.from_euler("ZYX", [body.yaw, body.pitch, body.roll]) * mount)
        gimbal = self._fresh("GIMBAL_DEVICE_ATTITUDE_STATUS", now)
        if not gimbal or not 0.5 < math.hypot(*gimbal.q) < 2:
            return None
        yaw, pitch, roll = _angles(Rotation.from_quat([*gimbal.q[1:], gimbal.q[0]]))
        if gimbal.flags & _YAW_IN_EARTH_FRAME:
            return yaw, pitch, roll
        return (yaw + math.degrees(body.yaw) if body else None), pitch, roll


def _angles(camera: Rotation) -> tuple[float, float, float]:
    """Looking nearly straight up or down, yaw and roll are one turn, which is given as yaw."""
    ahead, right, below = camera.as_matrix().T
    pitch = -math.degrees(math.asin(max(min(ahead[2], 1), -1)))
    if abs(pitch) > 80:
        return math.degrees(math.atan2(-right[0], right[1])), pitch, 0.0
    return math.degrees(math.atan2(ahead[1], ahead[0])), pitch, math.degrees(math.atan2(right[2], below[2]))


def _status_text(text: str, others: int) -> bytes:
    """The first sentence, in ASCII, within STATUSTEXT's size."""
    tail = f" (+{others})" if others else ""
    plain = unicodedata.normalize("NFKD", text.split(". ")[0]).encode("ascii", "ignore")
    return plain[: _TEXT_BYTES - len(tail)] + tail.encode()


class Autopilot:
    def __init__(self, address: str, camera: CameraSettings) -> None:
        self._address, self._vehicle = address, VehicleState(camera)
        self._alerts: deque[str] = deque()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mavlink", daemon=True)
        self._thread.start()

    def added_to(self, telemetry: Telemetry) -> Telemetry:
        return self._vehicle.added_to(telemetry, time.monotonic())

    def tell(self, alert: AlertEvent) -> None:
        self._alerts.append(alert.text)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(0.3)

    def _run(self) -> None:
        warned = False
        while not self._closed.is_set():
            try:
                with closing(mavutil.mavlink_connection(self._address, retries=0)) as port:
                    self._serve(port)
            except (OSError, ValueError, OverflowError) as error:
                if not warned:
                    _log.warning("no autopilot at %s: %s; trying again", self._address, error)
                warned = True
                self._closed.wait(1)

    def _serve(self, port: Any) -> None:
        """Uses the port for its bytes alone: its own parser would default to MAVLink 1, which has no gimbal."""
        link = mavlink.MAVLink(port, 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        link.robust_parsing = True
        system, beat_at, alert_at, heard_at = None, 0.0, 0.0, time.monotonic()
        while not self._closed.is_set():
            now = time.monotonic()
            if not (port.select(0.05) and (data := port.recv(4096))):
                if now - heard_at > 5:
                    raise OSError("it is silent")
                data = b""
                self._closed.wait(0.01)
            for message in link.parse_buffer(data) or ():
                heard_at = now
                if (
                    system is None
                    and message.get_type() == "HEARTBEAT"
                    and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
                ):
                    system = link.srcSystem = message.get_srcSystem()  # ground controls show only the vehicle's texts
                if message.get_srcSystem() == system:
                    self._vehicle.hear(message, now)
            if now >= beat_at:
                beat_at = now + 1
                link.heartbeat_send(
                    mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE
                )
            if self._alerts and system is not None and now >= alert_at:
                alert_at = now + _ALERT_EVERY_S
                # An old alert is of no use to a pilot who has flown on, so a long queue is cut short and counted.
                skipped = [self._alerts.popleft() for _ in range(len(self._alerts) - _WAITING_ALERTS)]
                link.statustext_send(mavlink.MAV_SEVERITY_WARNING, _status_text(self._alerts.popleft(), len(skipped)))
