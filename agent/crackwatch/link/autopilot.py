"""MAVLink: position, attitude and range in, alerts out. It asks for that telemetry, and sends no flight command."""

import logging
import threading
import time
import unicodedata
from collections import deque
from contextlib import closing
from dataclasses import replace
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from crackwatch.capture.frame import Frame
from crackwatch.config import CameraSettings
from crackwatch.link.vehicle import ATTITUDE, GIMBAL, POSITION, RANGE, VehicleState
from crackwatch.survey.payloads import AlertEvent

_log = logging.getLogger(__name__)
_ALERT_EVERY_S, _WAITING_ALERTS = 3.0, 4
_TEXT_BYTES = 50
_ASK_EVERY_S, PATIENCE_S = 2.5, 6.0
_RATES_HZ = {POSITION: 5, ATTITUDE: 10, GIMBAL: 10, RANGE: 10}
_NAMES = {"HEARTBEAT": "heartbeat", POSITION: "position", ATTITUDE: "attitude", GIMBAL: "gimbal angles", RANGE: "range"}


def _status_text(text: str, others: int) -> bytes:
    """The first sentence, in ASCII, within STATUSTEXT's size."""
    tail = f" (+{others})" if others else ""
    plain = unicodedata.normalize("NFKD", text.split(". ")[0]).encode("ascii", "ignore")
    return plain[: _TEXT_BYTES - len(tail)] + tail.encode()


class Autopilot:
    def __init__(self, address: str, camera: CameraSettings, *, needs_range: bool) -> None:
        self._address, self._vehicle, self._delay_s = address, VehicleState(camera), camera.delay_s
        self._needed = [POSITION, ATTITUDE, *[GIMBAL] * (camera.mount == "gimbal"), *[RANGE] * needs_range]
        self._complete_at, self._warned = time.monotonic(), False
        self._alerts: deque[str] = deque()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mavlink", daemon=True)
        self._thread.start()

    def with_telemetry(self, frame: Frame) -> Frame:
        return replace(frame, telemetry=self._vehicle.added_to(frame.telemetry, frame.read_at - self._delay_s))

    def missing(self) -> list[str]:
        """What the survey needs, and the autopilot is not sending."""
        now = time.monotonic()
        silent = [kind for kind in self._needed if not self._vehicle.is_coming(kind, now)]
        lost = silent == self._needed and not self._vehicle.is_coming("HEARTBEAT", now)
        return [_NAMES[kind] for kind in (["HEARTBEAT"] if lost else silent)]

    def warning(self) -> str | None:
        """Once for each lasting spell without something that is needed."""
        if not (missing := self.missing()):
            self._complete_at, self._warned = time.monotonic(), False
        elif not self._warned and time.monotonic() - self._complete_at > PATIENCE_S:
            self._warned = True
            return f"The autopilot sends no {', '.join(missing)}. Check it with crackwatch doctor."
        return None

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
        system, component = None, 0
        beat_at, ask_at, alert_at, heard_at = 0.0, 0.0, 0.0, time.monotonic()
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
                    component = message.get_srcComponent()
                if message.get_srcSystem() == system:
                    self._vehicle.hear(message, now)
            if now >= beat_at:
                beat_at = now + 1
                link.heartbeat_send(
                    mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE
                )
            if system is not None and now >= ask_at:
                ask_at = now + _ASK_EVERY_S
                self._ask_for_telemetry(link, system, component)
            if self._alerts and system is not None and now >= alert_at:
                alert_at = now + _ALERT_EVERY_S
                # An old alert is of no use to a pilot who has flown on, so a long queue is cut short and counted.
                skipped = [self._alerts.popleft() for _ in range(len(self._alerts) - _WAITING_ALERTS)]
                link.statustext_send(mavlink.MAV_SEVERITY_WARNING, _status_text(self._alerts.popleft(), len(skipped)))

    def _ask_for_telemetry(self, link: Any, system: int, component: int) -> None:
        """ArduCopter sends none unasked, and forgets the request when it restarts."""
        for kind, rate_hz in _RATES_HZ.items():
            if not self._vehicle.is_coming(kind, time.monotonic()):
                wanted = getattr(mavlink, f"MAVLINK_MSG_ID_{kind}"), 1e6 / rate_hz
                link.command_long_send(system, component, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 0, *wanted, *[0] * 5)
