"""Corners, flanges, the approach, and what is in the picture but not on the bridge."""

import functools
import json
import zipfile

import cv2
import numpy as np
import pytest
from support import Film, assert_each_crack_once, assert_replay_gives, crack, events, known_fault, survey_of

import crackwatch
from crackwatch.ground.station.live_survey import CrackChange, LiveSurvey
from crackwatch.link.picture_queue import PictureQueue
from crackwatch.model.geometry import path_length, resampled
from crackwatch.simulate.flight import Camera, flight_over, hover, poses, views, write_video
from crackwatch.simulate.scenes import SCENES
from crackwatch.simulate.scoring import matched_by_shape
from crackwatch.simulate.spoiling import through_wide_lens, with_bars, with_rig
from crackwatch.simulate.wall import generate_wall
from crackwatch.survey.store import Store

CAMERA = Camera(size=(800, 450))
SCALED = {"focal_px": CAMERA.focal_px, "standoff_m": CAMERA.focal_px / 1000}  # a millimetre to a pixel
CRACKS = [crack((400, 230), 80, 230, 2), crack((800, 250), 35, 300, 4, 1), crack((1300, 380), -8, 350, 3, 2)]
PASS = resampled(np.array([(440.0, 350), (1560, 350)]), 20)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    @functools.cache
    def film(name, seed):
        scene = SCENES[name](CAMERA, seed, None)
        write_video(video := tmp_path_factory.mktemp("scene") / f"{name}.mp4", scene.views())
        return scene, video

    return film


def assert_measures(survey, scene):
    assert len(survey["cracks"]) == len(scene.cracks)
    for true, found in matched_by_shape(survey, scene.cracks):
        assert found["angle_deg"] == pytest.approx(true.angle_deg, abs=4)
        assert found["length_mm"] == pytest.approx(true.length_px, rel=0.08)


@pytest.fixture(scope="module")
def pier(filmed, tmp_path_factory):
    scene, video = filmed("square-pier", 11)
    return scene, survey_of(video, out := tmp_path_factory.mktemp("pier"), **SCALED), out


@pytest.mark.lengthy
def test_one_and_a_quarter_turns_round_a_square_pier_close_the_loop(pier):
    scene, survey, out = pier
    assert_measures(survey, scene)
    assert [len(segment["neighbours"]) for segment in survey["segments"]] == [2] * 4
    assert_replay_gives(events(out, "cracks"), survey)
    assert not events(out, "summary")[-1]["may_count_twice"]
    assert {alert["kind"] for alert in events(out, "alerts")} == {"crack", "not_inspected"}  # each swing is blurred


@pytest.mark.lengthy
@known_fault("a strip of background at the frame's very edge is too thin for the model, and stays beside one face")
def test_sky_and_landscape_are_not_drawn(pier):
    _, survey, out = pier
    for segment in survey["segments"]:
        mosaic = cv2.imread(str(out / segment["mosaic"]))
        assert (np.ptp(mosaic, axis=2) > 35).mean() < 0.02  # they alone are coloured


@pytest.mark.parametrize(("name", "seed"), [("girder", 12), ("abutment", 12), ("abutment", 13), ("approach", 12)])
def test_counts_angles_and_lengths_are_true(filmed, tmp_path, name, seed):
    scene, video = filmed(name, seed)
    survey = survey_of(video, tmp_path / "file", **SCALED)
    assert_measures(survey, scene)
    assert len(survey["segments"]) == (1 if name == "approach" else 2)
    assert all(segment["mm_per_px"] < 1.3 for segment in survey["segments"])  # that of the close pass
    assert_replay_gives(events(tmp_path / "file", "cracks"), survey)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["girder", "abutment", "approach"])
def test_live_and_without_a_focal_length_the_count_is_right(filmed, tmp_path, name):
    scene, video = filmed(name, 12)
    assert len(survey_of(video, tmp_path, realtime=True)["cracks"]) == len(scene.cracks)


def test_a_crack_round_a_corner_is_on_both_faces_everywhere(filmed, tmp_path):
    survey = survey_of(filmed("abutment", 12)[1], tmp_path, **SCALED)
    scales = {segment["id"]: segment["mm_per_px"] for segment in survey["segments"]}
    (found,) = [each for each in survey["cracks"] if each["parts"]]
    on_each = [
        scales[part["segment"]] * sum(path_length(np.array(path)) for path in part["paths"]) for part in found["parts"]
    ]
    assert on_each == pytest.approx([found["length_mm"] / 2] * 2, rel=0.2)

    report = crackwatch.write_report(tmp_path)
    assert "2 faces, which share edges" in (report / "report.html").read_text("utf-8")
    with zipfile.ZipFile(report / "labels.zip") as archive:
        labels = json.loads(archive.read("annotations/instances_default.json"))["annotations"]
    assert {each["attributes"]["crack"] for each in labels} == {each["id"] for each in survey["cracks"]}
    assert crackwatch.compare(tmp_path, tmp_path) == []

    live = LiveSurvey("drone", survey["survey"])
    with Store.open(tmp_path) as store:
        (pictures := PictureQueue(store)).add_all()
        while pictures:
            live.take(*pictures.take(1e9))
    for event in events(tmp_path, "cracks"):
        live.take("cracks", CrackChange.model_validate(event))
    shown = live.changes(0)
    assert {segment["id"] for segment in shown["segments"]} == scales.keys()
    assert all(live.mosaic(segment) for segment in scales)
    assert sorted(len(each["lines"]) for each in shown["findings"]) == [1, 1, 2]


@pytest.fixture(scope="module")
def wall():
    return generate_wall((2000, 700), 61, CRACKS)


@pytest.mark.parametrize("hover_frames", [0, 110])
def test_the_rig_is_neither_counted_nor_drawn(wall, tmp_path, hover_frames):
    """In a long hover nothing tells the wire from a crack. That is put right once the camera moves."""
    flight = poses(np.vstack([hover(PASS[0], hover_frames), PASS]), Camera(CAMERA.size, sway=0.3), 1)
    write_video(tmp_path / "rig.mp4", with_rig(views(wall.image, flight, CAMERA, 1), 3))
    survey = survey_of(tmp_path / "rig.mp4", tmp_path / "out")
    assert_each_crack_once(survey, Film(None, wall, flight, CAMERA))
    assert ("retracted" in {event["event"] for event in events(tmp_path / "out", "cracks")}) == bool(hover_frames)
    mosaic = cv2.imread(str(tmp_path / "out/mosaic.jpg"), cv2.IMREAD_GRAYSCALE)
    assert (mosaic[40:-40, 250:-300] < 40).mean() < 0.002  # the leg alone is 1% of each frame


def test_black_bars_are_not_concrete(wall, tmp_path):
    flight = poses(PASS, CAMERA, 1)
    write_video(tmp_path / "bars.mp4", with_bars(views(wall.image, flight, CAMERA, 1)))
    survey = survey_of(tmp_path / "bars.mp4", tmp_path / "out")
    assert_each_crack_once(survey, Film(None, wall, flight, CAMERA))
    assert survey["segments"][0]["coverage"]["area_px"] == pytest.approx((1120 + 600) * 450, rel=0.05)


@pytest.mark.parametrize("barrel", [0.12, pytest.param(0.3, marks=pytest.mark.lengthy)])
def test_a_wide_lens_is_no_round_pier(tmp_path, barrel):
    wall = generate_wall((2500, 1200), 62, [crack((650, 420), 60, 330), crack((1300, 720), -10, 500, 4, 1)])
    unbent = Camera((1060, 600))
    write_video(
        tmp_path / "wide.mp4",
        through_wide_lens(views(wall.image, flight_over((2500, 1200), unbent, 1), unbent, 1), CAMERA.size, barrel),
    )
    survey = survey_of(tmp_path / "wide.mp4", tmp_path / "out")
    assert len(survey["segments"]) == 1
    assert sorted(each["length_px"] for each in survey["cracks"]) == pytest.approx(
        [each.length_px for each in wall.cracks], rel=0.08
    )
    with Store.open(tmp_path / "out") as store:
        assert not any(patch.strip for patch in store.surface_map().patches.values())


@pytest.mark.parametrize("blurred", [range(20, 34), range(20, 130)], ids=["a moment", "a long while"])
def test_panels_from_one_mould_are_not_taken_for_each_other(tmp_path, blurred):
    panels = np.tile(generate_wall((640, 700), 63, 0).image, (1, 8, 1))
    start = 700 + 20 * blurred.stop
    wall = generate_wall(
        (5120, 700), 63, [crack((330, 230), 70, 230), crack((start + 500, 260), 30, 280, 3, 1)], panels
    )
    flight = poses(resampled(np.array([(440.0, 350), (start + 900, 350)]), 20), CAMERA, 1)
    pictures = views(wall.image, flight, CAMERA, 1)
    write_video(
        tmp_path / "twins.mp4",
        (cv2.blur(each, (151, 151)) if index in blurred else each for index, each in enumerate(pictures)),
    )
    survey = survey_of(tmp_path / "twins.mp4", tmp_path / "out")
    assert_each_crack_once(survey, Film(None, wall, flight, CAMERA))
    assert len(survey["segments"]) == (1 if len(blurred) < 20 else 2)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "faces", "cracks"),
    [
        ("square-pier", 4, [("diagonal", 779), ("diagonal", 765), ("horizontal", 792), ("vertical", 639)]),
        ("approach-4m", 1, [("diagonal", 606), ("vertical", 528)]),
        ("approach-7m", 1, [("diagonal", 606), ("vertical", 528)]),
        *(
            (name, 1, [("diagonal", 185), ("vertical", 178), ("vertical", 176), ("horizontal", 206)])
            for name in ("rig-in-view", "twin-panels", "black-bars")
        ),
    ],
)
def test_flights_from_another_simulator(data, tmp_path, name, faces, cracks):
    scale = {"mm_per_px": 0.4} if cracks[0][1] < 200 else {"focal_px": 900, "standoff_m": 0.9}
    survey = survey_of(data / f"faults/{name}.mp4", tmp_path, **scale)
    assert len(survey["segments"]) == faces
    assert sorted((each["orientation"], each["length_mm"]) for each in survey["cracks"]) == [
        (orientation, pytest.approx(length, rel=0.08)) for orientation, length in sorted(cracks)
    ]


@pytest.fixture
def girder(data, tmp_path):
    """Whether a faint line in its web counts is so close a thing that the default limit would test mere chance."""
    return survey_of(
        data / "faults/girder.mp4", tmp_path, focal_px=900, standoff_m=0.85, cracks={"min_confidence": 0.91}
    )


@pytest.mark.exhaustive
def test_a_girders_cracks_are_true_and_none_is_joined_to_a_line_that_ends_short_of_the_edge(girder):
    longest = sorted(girder["cracks"], key=lambda each: -each["length_mm"])[:6]
    assert len(girder["segments"]) == 3 and not any(each["parts"] for each in girder["cracks"])
    assert [(each["orientation"], each["length_mm"]) for each in longest] == [
        (orientation, pytest.approx(length, rel=0.08))
        for orientation, length in [("diagonal", 495)] * 3 + [("vertical", 413)] * 3
    ]


@pytest.mark.exhaustive
@known_fault("it is within a thousandth of the default limit")
def test_the_faint_line_in_a_girders_web_is_clearly_no_crack(girder):
    assert len(girder["cracks"]) == 6


@pytest.mark.parametrize("name", ["fusion5", "fusion12"])
def test_a_real_crack_round_an_edge_is_one_crack_on_two_faces(data, tmp_path, name):
    survey = survey_of(data / "check/views" / name, tmp_path)
    assert ([segment["neighbours"] for segment in survey["segments"]], survey["unjoined_photos"]) == ([[1], [0]], [])
    assert [part["segment"] for part in max(survey["cracks"], key=lambda each: each["length_px"])["parts"]] == [0, 1]
