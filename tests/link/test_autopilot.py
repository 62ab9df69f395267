import math
import socket
from contextlib import suppress

import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation
from support import eventually, read_survey, running

from crackwatch.config import CameraSettings
from crackwatch.link.autopilot import VehicleState
from crackwatch.model.keyframe import Telemetry


def gimbal(link, yaw, pitch, roll, flags=0):
    x, y, z, w = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_quat()
    return link.gimbal_device_attitude_status_encode(0, 0, 0, flags, [w, x, y, z], 0, 0, 0, 0)


def heard(mount, *messages, age_s=0):
    vehicle = VehicleState(CameraSettings(mount=mount))
    for message in messages:
        vehicle.hear(message, 0)
    return vehicle.added_to(Telemetry(), age_s)


def test_attitude_and_range_are_those_of_the_camera():
    link = mavlink.MAVLink(None)
    body = link.attitude_encode(0, math.radians(5), 0, math.radians(100), 0, 0, 0)
    ahead, below = (link.distance_sensor_encode(0, 20, 900, cm, 0, 0, way, 0) for cm, way in ((150, 0), (400, 25)))
    fixed = heard("forward", body, ahead, below)
    assert (fixed.yaw_deg, fixed.pitch_deg, fixed.roll_deg, fixed.distance_m) == pytest.approx((100, 0, 5, 1.5))
    down = heard("gimbal", body, gimbal(link, 10, -90, 0), ahead, below)
    assert (down.yaw_deg, down.pitch_deg, down.distance_m) == pytest.approx((110, -90, 4), abs=1e-4)
    assert heard("gimbal", body, gimbal(link, 10, -45, 0, flags=64), ahead, below).distance_m is None
    assert heard("gimbal", body).roll_deg is None
    assert heard("forward", link.distance_sensor_encode(0, 20, 900, 900, 0, 0, 0, 0)).distance_m is None
    assert heard("forward", body, ahead, age_s=5) == Telemetry()


def test_a_real_telemetry_log(data):
    log, vehicle = (
        mavutil.mavlink_connection(str(data / "check/mavlink/vtol.tlog")),
        VehicleState(CameraSettings(mount="forward")),
    )
    latest = {}
    while message := log.recv_msg():
        vehicle.hear(message, 0)
        latest[message.get_type()] = message
    telemetry = vehicle.added_to(Telemetry(), 0)
    assert (telemetry.latitude, telemetry.longitude) == pytest.approx((-35.36, 149.16), abs=0.02)
    assert telemetry.roll_deg == pytest.approx(math.degrees(latest["ATTITUDE"].roll), abs=1e-3)


def test_a_flight_takes_telemetry_in_and_sends_only_texts_and_heartbeats(flight, tmp_path):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as radio:
        radio.bind(("127.0.0.1", 0))
        radio.settimeout(30)
        link, received = mavlink.MAVLink(None, 7, 1), []
        settings = {
            "mavlink": f"udpout:127.0.0.1:{radio.getsockname()[1]}",
            "focal_px": 864,
            "alerts": [{"name": "anything"}],
        }
        with running(flight.video, tmp_path, realtime=True, **settings) as agent:
            _, address = radio.recvfrom(999)
            radio.settimeout(0.05)

            def exchange():
                for message in (
                    link.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 4),
                    link.global_position_int_encode(0, 450_000_000, 90_000_000, 120_000, 0, 0, 0, 0, 0),
                    link.distance_sensor_encode(0, 20, 900, 200, 0, 0, 0, 0),
                    gimbal(link, 0, 0, 0),
                ):
                    radio.sendto(message.pack(link), address)
                with suppress(TimeoutError):
                    received.extend(link.parse_buffer(radio.recv(999)))
                return agent.done()

            eventually(exchange)
    survey = read_survey(tmp_path)
    assert survey["segments"][0]["angles_from"] == "gravity"
    assert survey["segments"][0]["mm_per_px"] == pytest.approx(2000 / 864, rel=0.03)
    assert survey["cracks"][-1]["position"] == {"latitude": 45, "longitude": 9, "altitude_m": 120}
    assert {message.get_type() for message in received} == {"HEARTBEAT", "STATUSTEXT"}
    texts = [message for message in received if message.get_type() == "STATUSTEXT"]
    assert texts[0].text.startswith("Crack 1 is anything") and len(texts) < len(survey["cracks"])
    assert {(text.get_srcSystem(), text.get_srcComponent(), text.severity) for text in texts} == {(7, 191, 4)}
