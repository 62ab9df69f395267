"""Only what was legible counts as inspected, and millimetres do not stop unnoticed."""

import itertools
import re

import cv2
import numpy as np
import pytest
from support import command, crack, events, read_survey, survey_of

import crackwatch
from crackwatch.model.geometry import resampled
from crackwatch.simulate.flight import Camera, poses, views, write_video
from crackwatch.simulate.wall import generate_wall

CAMERA = Camera(size=(800, 450))
CRACKS = [crack((400, 230), 80, 230, 2), crack((1400, 250), 45, 230, 2, 1), crack((2300, 380), -8, 350, 3, 2)]
PASS = resampled(np.array([(440.0, 350), (2560, 350)]), 25)
MIDDLE = range(20, 62)  # every frame that shows the second crack
BLACK = np.zeros((450, 800, 3), np.uint8)
SPOILERS = {
    "out of focus": lambda view: cv2.GaussianBlur(view, (0, 0), 5),
    "gust": lambda view: cv2.blur(view, (45, 9)),
    "dark": lambda view: view // 25,
}


@pytest.fixture(scope="module")
def wall():
    return generate_wall((3000, 700), 71, CRACKS)


@pytest.fixture(scope="module")
def pictures(wall):
    return list(views(wall.image, poses(PASS, CAMERA, 1), CAMERA, 1))


def surveyed_from(pictures, tmp_path, **settings):
    write_video(tmp_path / "flight.mp4", pictures)
    return survey_of(tmp_path / "flight.mp4", tmp_path / "out", **settings)


def alerts(tmp_path):
    return [alert["kind"] for alert in events(tmp_path / "out", "alerts")]


def gaps(survey):
    return [np.array(gap) for segment in survey["segments"] for gap in segment["coverage"]["gaps"]]


def test_a_hole_wider_than_a_frame_is_a_gap(tmp_path):
    ring = resampled(np.array([(440.0, 270), (2240, 270), (2240, 1500), (440, 1500), (440, 400)]), 40)
    survey = surveyed_from(views(generate_wall((2700, 1800), 72, 0).image, poses(ring, CAMERA, 1), CAMERA, 1), tmp_path)
    assert [np.ptp(gap, axis=0) for gap in gaps(survey)] == [pytest.approx([1000, 780], abs=100)]
    assert "1 gap within them, drawn in yellow" in (
        crackwatch.write_report(tmp_path / "out") / "report.html"
    ).read_text("utf-8")


@pytest.mark.parametrize("fault", ["out of focus", "gust", "dark"])
def test_concrete_that_went_by_in_poor_pictures_is_a_gap_and_the_pilot_is_told(pictures, tmp_path, fault):
    spoilt = (SPOILERS[fault](view) if index in MIDDLE else view for index, view in enumerate(pictures))
    survey = surveyed_from(spoilt, tmp_path, mm_per_px=0.4)
    first_frame = np.array(survey["keyframes"][0]["surface_from_frame"])
    hidden = (first_frame @ [1450 - 40, 225, 1])[:2]
    assert any(cv2.pointPolygonTest(gap.astype(np.float32), hidden.tolist(), False) > 0 for gap in gaps(survey))
    assert "not_inspected" in alerts(tmp_path)
    assert len(survey["cracks"]) >= 2 and all(found["length_mm"] for found in survey["cracks"])


def test_a_blurred_photo_is_a_gap(wall, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number, left in enumerate(range(0, 2101, 700)):
        photo = wall.image[:, left : left + 1100]
        cv2.imwrite(str(photos / f"{number}.png"), cv2.GaussianBlur(photo, (0, 0), 3.5) if number == 2 else photo)
    survey = survey_of(photos, tmp_path / "out")
    assert [each["condition"] for each in survey["keyframes"]] == ["legible", "legible", "blurred", "legible"]
    assert gaps(survey) and "not_inspected" in alerts(tmp_path)


def test_the_finest_width_grows_with_blur(wall, tmp_path):
    finest = []
    for sigma in (0.3, 2):
        cv2.imwrite(str(photo := tmp_path / f"{sigma}.png"), cv2.GaussianBlur(wall.image[:, :900], (0, 0), sigma))
        finest.append(survey_of(photo, tmp_path / str(sigma))["segments"][0]["coverage"]["finest_width_px"])
    assert finest[1] > 1.3 * finest[0]


def test_a_crack_that_leaves_the_inspected_surface_is_at_least_that_long(wall, tmp_path):
    cv2.imwrite(str(tmp_path / "part.png"), wall.image[:, 1200:2500])
    survey = survey_of(tmp_path / "part.png", tmp_path / "out", mm_per_px=0.4)
    assert {found["orientation"]: found["runs_off"] for found in survey["cracks"]} == {
        "diagonal": False,
        "horizontal": True,
    }
    report = (crackwatch.write_report(tmp_path / "out") / "report.html").read_text("utf-8")
    assert len(set(re.findall(r"at least \d+ \w+", report))) == 1 and "at least 8" in report


def test_a_small_sound_face_is_kept(pictures, tmp_path):
    small = views(generate_wall((1100, 700), 73, 0).image, poses(np.tile([550.0, 350], (40, 1)), CAMERA, 2), CAMERA, 2)
    survey = surveyed_from(itertools.chain(pictures[:20], [BLACK] * 80, small, [BLACK] * 80, pictures[60:]), tmp_path)
    assert len(survey["segments"]) == 3


def test_a_given_scale_outlives_a_black_start_and_a_dropout(pictures, tmp_path):
    flight = itertools.chain([BLACK] * 10, pictures[:15], [BLACK] * 80, pictures[65:])
    survey = surveyed_from(flight, tmp_path, mm_per_px=0.4)
    assert [segment["scale_from"] for segment in survey["segments"]] == ["setting", "assumed"]
    assert [found["length_mm"] for found in survey["cracks"]] == pytest.approx(
        [0.4 * CRACKS[index].length_px for index in (0, 2)], rel=0.08
    )


def test_without_a_scale_an_alert_still_fires_and_the_lack_is_named_once(pictures, tmp_path):
    write_video(tmp_path / "flight.mp4", pictures)
    assert "There is no scale" in command("run", tmp_path / "flight.mp4", "--out", tmp_path / "out").stdout
    told = [(alert["kind"], alert.get("rule")) for alert in events(tmp_path / "out", "alerts")]
    assert told == [("no_scale", None), ("crack", "large")]
    assert read_survey(tmp_path / "out")["segments"][0]["mm_per_px"] is None


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "cracks", "has_gap"),
    [
        ("ring", None, True),
        ("gust", 2, True),
        ("out-of-focus", 2, True),
        ("dark", 3, None),
        ("fade-in", 4, False),
        ("interlaced", 4, False),
    ],
)
def test_flights_from_another_simulator(data, tmp_path, name, cracks, has_gap):
    survey = survey_of(data / f"faults/{name}.mp4", tmp_path, mm_per_px=0.4)
    assert cracks in {None, len(survey["cracks"])} and has_gap in {None, bool(gaps(survey))}
    assert all(found["length_mm"] for found in survey["cracks"])
