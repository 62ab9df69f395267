"""The count must not depend on how the pilot flew."""

import itertools
import shutil

import cv2
import numpy as np
import pytest
from support import Film, assert_each_crack_once, assert_replay_gives, crack, events, film, read_survey, survey_of

from crackwatch.infer.networks import Detector
from crackwatch.model.geometry import resampled
from crackwatch.simulate import scoring
from crackwatch.simulate.flight import Camera, flight_over, hover, poses, views, write_video
from crackwatch.simulate.pier import pier_views
from crackwatch.simulate.strokes import smooth_field
from crackwatch.simulate.wall import generate_wall

CAMERA = Camera(size=(960, 540))
CRACKS = [crack((450, 280), 80, 250, 2), crack((900, 300), 35, 350, 5, 1), crack((1500, 420), -8, 400, 3, 2)]


@pytest.fixture(scope="module")
def wall():
    return generate_wall((2400, 800), 11, CRACKS)


def route(*points, speed=25):
    return resampled(np.array(points, float), speed)


PASS = route((520, 400), (1880, 400))


def fly(tmp_path, wall, path, camera=CAMERA, **settings):
    shot = film(tmp_path / "flight.mp4", wall, poses(path, camera, 5), camera)
    return survey_of(shot.video, tmp_path / "out", **settings), shot


def alert_kinds(tmp_path):
    return [alert["kind"] for alert in events(tmp_path / "out", "alerts")]


def sky(frames):
    return [np.full((540, 960, 3), (235, 215, 200), np.uint8)] * frames


def test_hovering_and_returning_add_no_crack(wall, tmp_path):
    survey, shot = fly(tmp_path, wall, np.vstack([PASS, hover(PASS[-1], 90), PASS[::-1] + np.array([0, 30])]))
    assert_each_crack_once(survey, shot)
    assert len(survey["segments"]) == 1
    assert (
        len([keyframe for keyframe in survey["keyframes"] if len(PASS) + 10 < keyframe["frame"] < len(PASS) + 80]) <= 1
    )


def test_a_sound_wall_gives_no_crack_but_shows_that_it_was_inspected(tmp_path):
    survey, _ = fly(tmp_path, generate_wall((2400, 800), 12, 0), PASS)
    assert survey["cracks"] == []
    assert events(tmp_path / "out", "summary")[-1]["inspected_mpx"] > 1.1


def test_parallel_cracks_30_px_apart_stay_two(tmp_path):
    first = crack((700, 300), 20, 700)
    second = type(first)(first.path + 30 * np.array([-np.sin(np.radians(20)), np.cos(np.radians(20))]), 3)
    assert_each_crack_once(*fly(tmp_path, generate_wall((2400, 800), 13, [first, second]), PASS))


def test_pieces_that_turn_out_to_be_one_crack_are_merged(tmp_path):
    upper, lower = crack((500, 300), 5, 1300), crack((500, 520), -5, 1300, seed=1)
    lower = type(lower)(lower.path + (upper.path[-1] - lower.path[-1]), 3)
    survey, _ = fly(tmp_path, generate_wall((2400, 800), 14, [upper, lower]), PASS)
    assert [found["id"] for found in survey["cracks"]] == [1]
    assert [event["merged_ids"] for event in events(tmp_path / "out", "cracks") if event["event"] == "merged"] == [[2]]


@pytest.mark.parametrize("blind_call", [1, 2])
def test_a_crack_is_whole_though_one_keyframe_gives_it_no_box(tmp_path, monkeypatch, blind_call):
    calls, detect = itertools.count(), Detector.__call__  # the first call is the check at start-up

    def sometimes_blind(detector, tiles, least_score):
        return detect(detector, tiles, 2.0 if next(calls) == blind_call else least_score)

    monkeypatch.setattr(Detector, "__call__", sometimes_blind)
    wall = generate_wall((2400, 800), 14, [crack((780, 300), 20, 450)])
    survey, shot = fly(tmp_path, wall, PASS[:25])
    assert [found["length_px"] for found in survey["cracks"]] == [pytest.approx(wall.cracks[0].length_px, rel=0.05)]
    assert survey_of(shot.video, tmp_path / "out")["cracks"] == survey["cracks"]  # as stored, too


@pytest.mark.parametrize("tilt", [(20, 0), (0, 20)])
def test_a_camera_off_square_gives_true_angles_and_lengths(wall, tmp_path, tilt):
    camera = Camera(size=(960, 540), tilt_deg=tilt)
    survey, shot = fly(tmp_path, wall, PASS, camera, focal_px=camera.focal_px)
    assert survey["segments"][0]["rectified"]
    assert_each_crack_once(survey, shot)
    unit = scoring.true_units_per_px(survey, shot.poses)
    assert scoring.worst_corner_px(survey, shot.poses) < 12
    for true, (found,) in scoring.paired(survey, shot.poses, wall.cracks):
        assert found["angle_deg"] == pytest.approx(true.angle_deg, abs=2)
        assert found["length_px"] * unit == pytest.approx(true.length_px, rel=0.08)


def test_a_segment_after_lost_tracking_is_joined_once_it_overlaps(wall, tmp_path):
    before, after = poses(route((520, 400), (800, 400)), CAMERA, 1), poses(PASS[::-1], CAMERA, 2)
    write_video(
        tmp_path / "cut.mp4",
        itertools.chain(views(wall.image, before, CAMERA, 1), sky(70), views(wall.image, after, CAMERA, 2)),
    )
    survey = survey_of(tmp_path / "cut.mp4", tmp_path / "out")
    assert len(survey["segments"]) == 1
    assert_each_crack_once(survey, Film(None, wall, before + [None] * 70 + after, CAMERA))
    assert alert_kinds(tmp_path).count("lost_tracking") == 1
    doubts = [summary["may_count_twice"] for summary in events(tmp_path / "out", "summary")]
    assert True in doubts and not doubts[-1]
    assert_replay_gives(events(tmp_path / "out", "cracks"), survey)
    assert sorted(path.name for path in (tmp_path / "out/keyframes").iterdir()) == [
        f"{each['id']:06}.jpg" for each in survey["keyframes"]
    ]


def test_a_flight_that_starts_on_the_ground_gives_the_exact_count(wall, tmp_path):
    rng = np.random.default_rng(0)
    gravel = cv2.merge(
        [cv2.convertScaleAbs(tone + 25 * smooth_field(rng, (1200, 2000), 7, 7)) for tone in (70, 120, 90)]
    )
    climb = [
        cv2.resize(gravel[600 - 9 * step : 600 + 9 * step, 1000 - 16 * step : 1000 + 16 * step], (960, 540))
        for step in [20] * 30 + list(range(20, 60))
    ]
    flight = poses(PASS, CAMERA, 1)
    write_video(tmp_path / "whole.mp4", itertools.chain(climb, sky(90), views(wall.image, flight, CAMERA, 1)))
    survey = survey_of(tmp_path / "whole.mp4", tmp_path / "out")
    assert len(survey["cracks"]) == 3
    assert len(survey["segments"]) <= 2


def test_a_distant_background_does_not_pull_the_map(wall, tmp_path):
    flight = poses(PASS, CAMERA, 1)
    scenery = cv2.cvtColor(
        cv2.convertScaleAbs(110 + 35 * smooth_field(np.random.default_rng(0), (310, 1400), 12, 12)), cv2.COLOR_GRAY2BGR
    )
    pictures = (
        np.vstack([scenery[:, 3 * index : 3 * index + 960], view[310:]])
        for index, view in enumerate(views(wall.image, flight, CAMERA, 1))
    )
    write_video(tmp_path / "edge.mp4", pictures)
    survey = survey_of(tmp_path / "edge.mp4", tmp_path / "out")
    assert len(survey["segments"]) == 1
    assert scoring.worst_corner_px(survey, flight) < 25


@pytest.mark.parametrize(
    ("girth", "seed"), [(2600, 16), (3200, 15), pytest.param(5000, 15, marks=pytest.mark.exhaustive)]
)
def test_one_and_a_half_turns_round_a_pier_count_each_crack_once(tmp_path, girth, seed):
    """Behind the slenderest, the landscape fills nearly half the picture and sweeps past faster than the concrete."""
    cracks = [
        crack((300, 250), 60, 300),
        crack((900, 400), -10, 500, 4, 1),
        crack((1750, 250), 30, 400, 2.5, 2),
        crack((2500, 560), -80, 300, 3, 3),
    ]
    # The second crack lies across the place where the flight begins.
    surface = np.roll(generate_wall((girth, 800), seed, cracks).image, -1150, axis=1)
    write_video(tmp_path / "pier.mp4", pier_views(surface, CAMERA, 1.5, 18, 1))
    survey = survey_of(tmp_path / "pier.mp4", tmp_path / "out")
    assert [segment["girth_px"] for segment in survey["segments"]] == [pytest.approx(girth, rel=0.025)]
    assert sorted(found["length_px"] for found in survey["cracks"]) == pytest.approx(
        sorted(true.length_px for true in cracks), rel=0.1
    )
    assert_replay_gives(events(tmp_path / "out", "cracks"), survey)
    assert survey["segments"][0]["coverage"]["area_px"] == pytest.approx(girth * CAMERA.size[1], rel=0.08)


def test_a_missed_strip_raises_one_alert_and_is_in_the_survey(tmp_path):
    survey, _ = fly(
        tmp_path,
        generate_wall((2700, 1400), 16, 0),
        route((520, 320), (2180, 320), (2180, 1020), (520, 1020), speed=40),
        mm_per_px=0.4,
    )
    assert alert_kinds(tmp_path) == ["missed_strip"]
    (gap,) = survey["segments"][0]["coverage"]["gaps"]
    assert np.ptp(gap, axis=0) == pytest.approx([1660, 160], abs=90)


@pytest.mark.parametrize(
    ("kind", "spoil"), [("dark", lambda view: view // 12), ("blur", lambda view: cv2.GaussianBlur(view, (0, 0), 7))]
)
def test_a_lasting_bad_picture_raises_an_alert(wall, tmp_path, kind, spoil):
    pictures = views(wall.image, poses(route((520, 400), (1200, 400), speed=8), CAMERA, 1), CAMERA, 1)
    write_video(tmp_path / "bad.mp4", (spoil(view) if index > 10 else view for index, view in enumerate(pictures)))
    survey_of(tmp_path / "bad.mp4", tmp_path / "out")
    assert alert_kinds(tmp_path).count(kind) == 1


def test_a_closer_view_retracts_what_it_refutes(wall, tmp_path):
    sound = generate_wall((2400, 800), 11, 0)
    (photos := tmp_path / "photos").mkdir()
    cv2.imwrite(
        str(photos / "1.png"), cv2.resize(wall.image[:, 700:1400], None, fx=0.55, fy=0.55, interpolation=cv2.INTER_AREA)
    )
    cv2.imwrite(str(photos / "2.png"), sound.image[:, 700:1400])
    assert survey_of(photos, tmp_path / "out")["cracks"] == []
    assert [event["event"] for event in events(tmp_path / "out", "cracks")] == ["new", "retracted"]


def test_another_flight_over_the_same_wall_adds_no_crack(flight, surveyed, tmp_path):
    out, camera = shutil.copytree(surveyed, tmp_path / "out"), Camera(size=(1120, 630), roll_deg=4)
    again = film(tmp_path / flight.video.name, flight.wall, flight_over((2200, 1300), camera, 9, 40)[::-1], camera)
    survey = survey_of(again.video, out, bridge="Mill bridge", element="pier 2")
    assert (len(survey["sources"]), len(survey["segments"])) == (2, 1)
    assert [found["id"] for found in survey["cracks"]] == [found["id"] for found in read_survey(surveyed)["cracks"]]
    assert_replay_gives(events(out, "cracks"), survey)


def test_panels_that_look_alike_are_not_joined(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    marks = np.full((700, 900, 1), 255, np.uint8)
    for number, (x, y) in enumerate(itertools.product(range(100, 900, 170), range(100, 700, 170))):
        cv2.putText(marks, str(number), (x, y), cv2.FONT_HERSHEY_SIMPLEX, 1, (80,), 2)
    for seed in (1, 2):
        cv2.imwrite(
            str(photos / f"{seed}.png"), (generate_wall((900, 700), seed, 0).image * (marks / 255)).astype(np.uint8)
        )
    survey = survey_of(photos, tmp_path / "out")
    assert (len(survey["segments"]), survey["unjoined_photos"]) == (2, ["2.png"])


def test_photos_with_30_percent_overlap_and_changes_of_distance_join(tmp_path):
    wall = generate_wall((3700, 1700), 17, 6)
    (photos := tmp_path / "photos").mkdir()
    places = [(left, top) for top in (0, 700) for left in (0, 1050, 2100)]
    for number, (left, top) in enumerate(places):
        zoom = (1, 0.8, 1.3)[number % 3]
        cv2.imwrite(
            str(photos / f"{number}.jpg"),
            cv2.resize(wall.image[top : top + 1000, left : left + 1500], None, fx=zoom, fy=zoom),
        )
    survey = survey_of(photos, tmp_path / "out")
    assert len(survey["segments"]) == 1
    truth = [
        np.array([[1 / (1, 0.8, 1.3)[n % 3], 0, left], [0, 1 / (1, 0.8, 1.3)[n % 3], top], [0, 0, 1]])
        for n, (left, top) in enumerate(places)
    ]
    assert_each_crack_once(survey, Film(None, wall, truth, None))


@pytest.mark.exhaustive
def test_a_photo_finds_its_neighbour_among_many_unrelated_ones(tmp_path):
    wall, photos = generate_wall((1000, 450), 70, 0).image, tmp_path / "photos"
    photos.mkdir()
    unrelated = [generate_wall((600, 450), seed, 0).image for seed in range(71, 82)]
    for number, picture in enumerate([wall[:, :600], *unrelated, wall[:, 400:]]):
        cv2.imwrite(str(photos / f"{number:02}.png"), picture)
    segments = [each["segment"] for each in survey_of(photos, tmp_path / "out")["keyframes"]]
    assert segments[0] == segments[-1] and len(set(segments)) == 12
