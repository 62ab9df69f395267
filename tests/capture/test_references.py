"""Scale, level, lens and telemetry."""

import cv2
import numpy as np
import pytest
from support import crack, film, survey_of

from crackwatch import CrackwatchError, Settings
from crackwatch.capture.dji_subtitles import Subtitles, parse_cue
from crackwatch.capture.frame import Frame
from crackwatch.capture.lens import Lens
from crackwatch.capture.photos import read_telemetry
from crackwatch.model.geometry import grid, resampled
from crackwatch.model.keyframe import Telemetry
from crackwatch.simulate import scoring
from crackwatch.simulate.flight import Camera, poses, views, write_video
from crackwatch.simulate.wall import generate_wall
from crackwatch.stitch.reference import level

ROUTE = resampled(np.array([[650.0, 500], [1550, 500]]), 25)


@pytest.fixture(scope="module")
def wall():
    return generate_wall((2200, 1000), 21, [crack((900, 400), 35, 400)])


def test_a_marker_gives_the_scale(wall, tmp_path):
    image = wall.image.copy()
    marker = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), 7, 120)
    image[400:560, 1400:1560] = np.pad(marker, 20, constant_values=255)[:, :, None]
    cv2.imwrite(str(tmp_path / "marked.png"), image)
    (segment,) = survey_of(tmp_path / "marked.png", tmp_path / "out", marker_mm=60)["segments"]
    assert (segment["scale_from"], segment["mm_per_px"]) == ("marker", pytest.approx(0.5, rel=0.01))


def test_subtitles_give_gravity_time_and_position_and_the_standoff_gives_scale(wall, tmp_path):
    camera = Camera(size=(960, 540), roll_deg=14)
    shot = film(tmp_path / "DJI_0001.MP4", wall, poses(ROUTE, camera, 1), camera)
    cue = "2026-05-04 10:20:30.123\n[latitude: 41.1171] [longitude: 16.8719] [rel_alt: 3.1 abs_alt: 52.5]"
    cue += " [gb_yaw: 10.0 gb_pitch: 0.0 gb_roll: 14.0]"
    (tmp_path / "dji_0001.srt").write_text(f"\ufeff1\n00:00:00,000 --> 00:00:02,000\n{cue}\n", "utf-8", newline="\r\n")
    survey = survey_of(shot.video, tmp_path / "out", standoff_m=0.432, focal_px=camera.focal_px)
    (segment,), (found,) = survey["segments"], survey["cracks"]
    assert (segment["angles_from"], segment["scale_from"], segment["mm_per_px"]) == (
        "gravity",
        "distance",
        pytest.approx(0.5, rel=0.02),
    )
    assert (found["angle_deg"], found["slope"]) == (pytest.approx(wall.cracks[0].angle_deg, abs=2), "falling")
    assert (found["seen_at"], found["position"]) == (
        "2026-05-04T10:20:30.123",
        {"latitude": 41.1171, "longitude": 16.8719, "altitude_m": 52.5},
    )


@pytest.mark.parametrize(
    ("pitch", "yaw", "axis", "heading"), [(-90, 0, 90, 0), (-90, 0, 0, -90), (-90, 30, 150, 30), (85, 30, 150, -30)]
)
def test_angles_on_decks_and_soffits_refer_to_the_axis(pitch, yaw, axis, heading):
    frame = Frame(0, 0, np.zeros((2, 2)), None, Telemetry(pitch_deg=pitch, yaw_deg=yaw, roll_deg=0))
    assert level(frame, Settings(axis_deg=axis)) == (pytest.approx(np.radians(heading)), "axis")
    assert level(frame, Settings()) == (None, "camera")


def write_calibration(path, matrix, distortion, size):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in {
        "image_width": size[0],
        "image_height": size[1],
        "camera_matrix": matrix,
        "distortion_coefficients": distortion,
    }.items():
        storage.write(key, value)
    storage.release()
    return path


def test_a_calibration_file_takes_out_lens_distortion(wall, tmp_path):
    wide, size = Camera(size=(1120, 640)), (960, 540)
    matrix, distortion = (
        np.array([[wide.focal_px, 0, 479.5], [0, wide.focal_px, 269.5], [0, 0, 1]]),
        np.array([-0.25, 0.05, 0, 0, 0]),
    )
    ideal = cv2.undistortPoints(grid(size, *size)[:, None], matrix, distortion, P=matrix).reshape(
        540, 960, 2
    ) + np.array([80, 50])
    flight = poses(ROUTE, wide, 1)
    write_video(
        tmp_path / "barrel.mp4",
        (
            cv2.remap(view, ideal.astype(np.float32), None, cv2.INTER_LINEAR)
            for view in views(wall.image, flight, wide, 1)
        ),
    )
    survey = survey_of(
        tmp_path / "barrel.mp4",
        tmp_path / "out",
        calibration=write_calibration(tmp_path / "lens.yml", matrix, distortion, size),
    )
    truth = [pose @ np.array([[1, 0, 80], [0, 1, 50], [0, 0, 1]]) for pose in flight]
    assert survey["segments"][0]["rectified"]
    assert scoring.worst_corner_px(survey, truth) < 5
    assert len(survey["cracks"]) == 1


def test_a_calibration_must_fit_the_frames(tmp_path):
    lens = Lens(
        Settings(
            calibration=write_calibration(tmp_path / "lens.xml", np.diag([900.0, 900, 1]), np.zeros(5), (1920, 1080))
        )
    )
    assert lens.focal_px(Frame(0, 0, np.zeros((540, 960)), None)) == 450
    with pytest.raises(CrackwatchError, match="is for 1920×1080 frames, but these are 640×480"):
        lens.focal_px(Frame(0, 0, np.zeros((480, 640)), None))
    (quoted := tmp_path / "quoted.xml").write_text((tmp_path / "lens.xml").read_text().replace(">1920<", '>"1920"<'))
    with pytest.raises(CrackwatchError, match="plain numbers"):
        Lens(Settings(calibration=quoted))
    (tmp_path / "notes.yml").write_text("focal: 900")
    with pytest.raises(CrackwatchError, match="not an OpenCV calibration"):
        Lens(Settings(calibration=tmp_path / "notes.yml"))


@pytest.mark.parametrize(
    ("name", "latitude", "longitude"),
    [
        ("MAVIC3.srt", 3.4153, -3.3744),
        ("air2s.srt", 41.4247, 2.2342),
        ("broken_empty.SRT", None, None),
        ("broken_incomplete.SRT", -34.7383, -58.4563),
        ("broken_incomplete2.SRT", -34.87, -57.8234),
        ("m2zoom.SRT", 31.452, 74.3988),
        ("mavic_2_style.SRT", -20.2533, 149.0251),
        ("mavic_2pro_new.SRT", -35.0802, -60.2867),
        ("mavic_air.SRT", None, None),
        ("mavic_mini.SRT", 48.0771, -121.7458),
        ("mavic_pro.SRT", -20.2533, 149.0251),
        ("mavic_pro_buggy.SRT", 42.4668, -1.2218),
        ("old_format.SRT", -20.2533, 149.0251),
        ("p4_rtk.SRT", -34.2379, -58.8517),
        ("p4p_sample.SRT", 47.4692, 8.209),
    ],
)
def test_every_subtitle_dialect(data, name, latitude, longitude):
    subtitles = Subtitles.read(data / "check/dji-srt" / name)
    assert (subtitles.at(0).latitude, subtitles.at(0).longitude) == pytest.approx((latitude, longitude), abs=1e-4)
    for later in map(subtitles.at, subtitles.starts_s):
        assert later.latitude is None or (later.latitude, later.longitude) == pytest.approx(
            (latitude, longitude), abs=0.05
        )
    assert subtitles.at(10_000) == Telemetry()


def test_a_number_that_is_cut_short_is_not_a_position():
    assert parse_cue("[latitude : -34.869941] [longtitude : -5").longitude is None


def test_gimbal_angles_in_subtitles():
    telemetry = parse_cue(
        "GPS (10.5, 45.5, 15), H 8.80m, H.S 0.00m/s, F.PRY (2.7°, -7.0°, 110.1°), G.PRY (-24.4°, 1.5°, 110.4°)"
    )
    assert telemetry == Telemetry(None, 45.5, 10.5, height_m=8.8, roll_deg=1.5, pitch_deg=-24.4, yaw_deg=110.4)


def test_dji_photo_metadata(data):
    telemetry = read_telemetry(data / "check/dji-photos/DJI_0020.JPG")
    assert (telemetry.time, telemetry.focal_35mm, telemetry.pitch_deg, telemetry.yaw_deg) == (
        "2016-06-23T16:32:13",
        20,
        -89.9,
        44.2,
    )
    assert telemetry.latitude > 0 > telemetry.longitude
