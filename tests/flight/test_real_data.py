"""Other people's photographs. These tests need CRACKWATCH_DATA."""

import shutil

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree
from support import assert_replay_gives, events, film, known_fault, survey_of

from crackwatch import CrackFinder
from crackwatch.model.geometry import resampled
from crackwatch.simulate import scoring
from crackwatch.simulate.flight import Camera, flight_over
from crackwatch.simulate.wall import Wall


def bridge_survey(data, tmp_path, *names):
    (photos := tmp_path / "photos").mkdir()
    for name in names:
        shutil.copy(data / f"check/bridge/images/{name}.jpg", photos)
    survey = survey_of(photos, tmp_path / "out")
    groups = {}
    for keyframe in survey["keyframes"]:
        groups.setdefault(keyframe["segment"], []).append(int(keyframe["photo"][:3]))
    return survey, list(groups.values())


def test_overlapping_views_of_a_bridge_join_and_count_each_crack_once(data, tmp_path):
    survey, groups = bridge_survey(data, tmp_path, 417, 446, 447, 499, 501, 632, 653)
    assert groups == [[417, 446, 501], [447, 499], [632, 653]]
    lines = [
        np.vstack([resampled(np.array(path), 3) for path in crack["paths"]])
        for crack in survey["cracks"]
        if crack["segment"] == 0
    ]
    assert len(lines) >= 5
    for index, line in enumerate(lines):
        others = KDTree(np.vstack(lines[:index] + lines[index + 1 :]))
        assert (others.query(line)[0] < 20).mean() < 0.5


def test_another_part_of_the_same_wall_stays_apart(data, tmp_path):
    survey, groups = bridge_survey(data, tmp_path, 446, 501, 502)
    assert (groups, survey["unjoined_photos"]) == ([[446, 501], [502]], ["502.jpg"])


def test_a_closer_photo_joins_by_a_corner(data, tmp_path):
    """The top right of 502 shows the crack, the scratch and the pores at the left edge of 417."""
    assert bridge_survey(data, tmp_path, 417, 502)[1] == [[417, 502]]


def test_a_blurry_pan_along_a_blank_wall_stays_in_one_segment(data, tmp_path):
    survey = survey_of(data / "check/video/blurry-wall.mp4", tmp_path)
    assert len(survey["segments"]) == 1
    assert survey["keyframes"][-1]["frame"] > 300


def test_dji_photos_join_and_are_rectified(data, tmp_path):
    survey = survey_of(data / "check/dji-photos", tmp_path)
    assert [(segment["rectified"], segment["angles_from"]) for segment in survey["segments"]] == [(True, "camera")]


@pytest.mark.parametrize(
    "name", ["501", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("408", "502"))]
)
def test_a_flight_over_a_real_surface(data, tmp_path, name):
    image, camera = cv2.imread(str(data / f"check/surfaces/images/{name}.jpg")), Camera(shutter=0.02)
    shot = film(
        tmp_path / "flight.mp4", Wall(image, []), flight_over(image.shape[1::-1], camera, 1, speed_px=100), camera
    )
    survey = survey_of(shot.video, tmp_path / "out")
    assert len(survey["segments"]) == 1
    truth = cv2.imread(str(data / f"check/surfaces/masks/{name}.png"), cv2.IMREAD_GRAYSCALE) > 127
    assert scoring.flight_tally(survey, shot.poses, truth).f1 > 0.6
    assert_replay_gives(events(tmp_path / "out", "cracks"), survey)


def test_hairlines_among_formwork_lines(data):
    finder, tally = CrackFinder(), scoring.Tally()
    for path in (data / "train/uav75/val/images").iterdir():
        truth = cv2.imread(str(path.parent.parent / "masks" / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE) > 127
        tally += scoring.centreline_tally(
            scoring.centreline(finder(cv2.imread(str(path))).mask > 0), scoring.centreline(truth)
        )
    assert tally.f1 > 0.85


@pytest.mark.exhaustive
def test_a_long_crack_is_followed_through_stains(data, tmp_path):
    lengths = [found["length_px"] for found in survey_of(data / "check/video/wall-walk.mp4", tmp_path)["cracks"]]
    assert len(lengths) <= 2 and sum(lengths) > 4000


@known_fault("the finer of the two is traced, but is not sure enough to count")
def test_both_cracks_in_coarse_render_are_found(data, tmp_path):
    assert len(survey_of(data / "check/video/rough-render.mp4", tmp_path)["cracks"]) == 2


def test_a_gaping_crack_and_a_tapering_one(data, tmp_path):
    (wide,) = survey_of(data / "faults/wide.jpg", tmp_path / "wide")["cracks"]
    (taper,) = survey_of(data / "faults/taper.jpg", tmp_path / "taper", mm_per_px=0.2)["cracks"]
    assert (wide["width_px"], taper["condition_state"]) == (pytest.approx(45, rel=0.1), 3)
