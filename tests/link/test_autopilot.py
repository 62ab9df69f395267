import math
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation
from support import command, events, eventually, read_survey, running

from crackwatch.config import CameraSettings
from crackwatch.link.vehicle import VehicleState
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


@pytest.mark.parametrize(("flags", "yaw"), [(60, 90), (32, 90), (0, 90), (64, 0), (16, 0), (92, 0)])
def test_gimbal_yaw_is_read_in_the_frame_that_its_flags_state(flags, yaw):
    link = mavlink.MAVLink(None)
    east = link.attitude_encode(0, 0, 0, math.radians(90), 0, 0, 0)
    assert heard("gimbal", east, gimbal(link, 0, 0, 0, flags)).yaw_deg == pytest.approx(yaw, abs=1e-4)


@pytest.mark.parametrize(("pan", "nose_up", "distance"), [(0, 0, 12), (90, 0, 2), (45, 0, None), (0, 25, None)])
def test_a_rangefinder_counts_only_where_the_camera_points(pan, nose_up, distance):
    link = mavlink.MAVLink(None)
    body = link.attitude_encode(0, 0, math.radians(nose_up), 1, 0, 0, 0)
    ahead, right = (link.distance_sensor_encode(0, 20, 4000, cm, 0, 0, way, 0) for cm, way in ((1200, 0), (200, 2)))
    assert heard("gimbal", body, gimbal(link, pan, 0, 0, 32), ahead, right).distance_m == distance
    assert heard("gimbal", body, ahead).distance_m is None


def test_telemetry_is_interpolated_but_a_range_not_across_an_edge():
    link, vehicle = mavlink.MAVLink(None), VehicleState(CameraSettings(mount="forward"))
    for time, yaw, cm in ((0, 170, 100), (1, -170, 110), (2, -170, 700)):
        vehicle.hear(link.attitude_encode(0, 0, 0, math.radians(yaw), 0, 0, 0), time)
        vehicle.hear(link.global_position_int_encode(0, 450_000_000 + 1000 * time, 1, 0, 0, 0, 0, 0, 0), time)
        vehicle.hear(link.distance_sensor_encode(0, 20, 900, cm, 0, 0, 0, 0), time)
    then = vehicle.added_to(Telemetry(), 0.25)
    assert (then.yaw_deg, then.latitude, then.distance_m) == pytest.approx((175, 45.000025, 1.025), abs=1e-6)
    assert vehicle.added_to(Telemetry(), 1.5).distance_m is None


@contextmanager
def copter(*, with_rangefinder=True):
    """Like ArduCopter, it sends only heartbeats until it is asked. Gives its address, and all that it receives."""
    link, received, stop = mavlink.MAVLink(None, 7, 1), [], threading.Event()
    streams = [
        link.global_position_int_encode(0, 450_000_000, 90_000_000, 120_000, 0, 0, 0, 0, 0),
        link.attitude_encode(0, 0, 0, 0, 0, 0, 0),
        gimbal(link, 0, 0, 0),
        *[link.distance_sensor_encode(0, 20, 900, 200, 0, 0, 0, 0)] * with_rangefinder,
    ]

    def serve():
        address = None
        while not stop.is_set():
            with suppress(TimeoutError):
                data, address = radio.recvfrom(999)
                received.extend(link.parse_buffer(data))
            asked = {each.param1 for each in received if getattr(each, "command", 0) == 511 and each.target_system == 7}
            beat = link.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 4)
            for message in [beat, *(each for each in streams if each.get_msgId() in asked)] if address else ():
                radio.sendto(message.pack(link), address)

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as radio:
        radio.bind(("127.0.0.1", 0))
        radio.settimeout(0.05)
        (thread := threading.Thread(target=serve)).start()
        try:
            yield f"udpout:127.0.0.1:{radio.getsockname()[1]}", received
        finally:
            stop.set()
            thread.join()


def test_a_flight_asks_for_telemetry_and_sends_no_flight_command(flight, tmp_path):
    with copter() as (address, received):
        settings = {"mavlink": address, "focal_px": 864, "alerts": [{"name": "anything"}]}
        with running(flight.video, tmp_path, realtime=True, **settings) as agent:
            agent.result()
    survey = read_survey(tmp_path)
    assert survey["segments"][0]["angles_from"] == "gravity"
    assert survey["segments"][0]["mm_per_px"] == pytest.approx(2000 / 864, rel=0.03)
    assert survey["cracks"][-1]["position"] == {"latitude": 45, "longitude": 9, "altitude_m": 120}
    assert {message.get_type() for message in received} == {"HEARTBEAT", "STATUSTEXT", "COMMAND_LONG"}
    assert {each.command for each in received if each.get_type() == "COMMAND_LONG"} == {
        mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
    }
    texts = [message for message in received if message.get_type() == "STATUSTEXT"]
    assert any(text.text.startswith("Crack 1 is anything") for text in texts) and len(texts) < len(survey["cracks"])
    assert {(text.get_srcSystem(), text.get_srcComponent(), text.severity) for text in texts} == {(7, 191, 4)}
    assert "no_telemetry" not in {alert["kind"] for alert in events(tmp_path, "alerts")}


@pytest.mark.exhaustive
def test_the_pilot_and_the_doctor_name_telemetry_that_does_not_come(tmp_path):
    with copter(with_rangefinder=False) as (address, received):
        with running("/dev/video97", tmp_path, mavlink=address, focal_px=864):
            eventually(lambda: any("sends no range" in getattr(each, "text", "") for each in received))
        assert "autopilot    it sends no range" in command("doctor", "--mavlink", address, "--focal-px", 864).stdout
    with copter() as (address, _):
        assert "the range is 2.00 m" in command("doctor", "--mavlink", address, "--focal-px", 864).stdout
