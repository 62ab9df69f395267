"""What spoils part of a picture is looked at again or becomes a gap, and the pilot is told what to do."""

import av
import cv2
import numpy as np
import pytest
from support import crack, events, live_gaps, read_survey, survey_of

import crackwatch
from crackwatch.model.geometry import resampled
from crackwatch.simulate.flight import Camera, poses, views, write_video
from crackwatch.simulate.wall import generate_wall

CAMERA = Camera(size=(800, 450), sway=0.3)
CRACKS = [crack((500, 190), 80, 300, 3), crack((1150, 200), 65, 310, 3, 1), crack((1620, 380), -8, 300, 3, 2)]
PASS = resampled(np.array([(440.0, 350), (2060, 350)]), 25)
LENGTHS = sorted(each.length_px for each in CRACKS)
DOWN, ACROSS = np.indices((450, 800), np.float32)


@pytest.fixture(scope="module")
def wall():
    return generate_wall((2500, 700), 81, CRACKS)


def filmed(image):
    return list(views(image, poses(PASS, CAMERA, 1), CAMERA, 1))


@pytest.fixture(scope="module")
def pictures(wall):
    return filmed(wall.image)


def surveyed_from(pictures, tmp_path):
    write_video(tmp_path / "flight.mp4", pictures)
    return survey_of(tmp_path / "flight.mp4", tmp_path / "out", mm_per_px=0.4)


def told(out):
    """The picture's faults, each by its cause if it has one."""
    alerts = [each for each in events(out, "alerts") if each["kind"] not in {"crack", "no_scale"}]
    assert all(". " in each["text"] for each in alerts)  # a second sentence says what to do
    return {each.get("cause") or each["kind"] for each in alerts}


def gaps(survey):
    return [np.array(gap) for segment in survey["segments"] for gap in segment["coverage"]["gaps"]]


def lengths(survey):
    return sorted(each["length_px"] for each in survey["cracks"])


def blurred_where(cover, picture):
    return np.where(cover[..., None], cv2.GaussianBlur(picture, (0, 0), 6), picture)


def test_the_blurred_half_of_a_picture_is_a_gap_also_on_the_live_map(pictures, tmp_path):
    survey = surveyed_from((blurred_where(DOWN > 225, each) for each in pictures), tmp_path)
    (gap,), (live,) = gaps(survey), live_gaps(tmp_path / "out")
    assert [np.ptp(each, axis=0) for each in (gap, live)] == [pytest.approx([2420, 250], abs=50)] * 2
    assert survey["segments"][0]["coverage"]["area_px"] == pytest.approx(2420 * 210, rel=0.12)
    assert told(tmp_path / "out") == {"blurred"}


def test_cracks_come_out_whole_from_behind_drops_on_the_lens(pictures, tmp_path):
    drops = (np.hypot(ACROSS - 280, DOWN - 190) < 75) | (np.hypot(ACROSS - 520, DOWN - 270) < 75)
    survey = surveyed_from((blurred_where(drops, each) for each in pictures), tmp_path)
    assert lengths(survey) == pytest.approx(LENGTHS, rel=0.05)
    assert (gaps(survey), told(tmp_path / "out")) == ([], {"dirty_lens"})


def test_a_burnt_out_band_between_inspected_concrete_is_a_gap(wall, tmp_path):
    sunlit = wall.image.copy()
    sunlit[:, 1050:1450] = 255
    survey = surveyed_from((cv2.convertScaleAbs(each, alpha=1.1) for each in filmed(sunlit)), tmp_path)
    (gap,), (live,) = gaps(survey), live_gaps(tmp_path / "out")
    assert [np.ptp(each, axis=0) for each in (gap, live)] == [pytest.approx([430, 450], abs=60)] * 2
    assert (len(survey["cracks"]), told(tmp_path / "out")) == (2, {"glare"})


def test_a_white_sky_beside_the_concrete_is_no_gap(wall, tmp_path):
    skyline = wall.image.copy()
    skyline[:230] = 255
    survey = surveyed_from((cv2.convertScaleAbs(each, alpha=1.1) for each in filmed(skyline)), tmp_path)
    assert (gaps(survey), told(tmp_path / "out")) == ([], set())


@pytest.mark.parametrize("band", [np.sin, lambda phase: np.sign(np.sin(phase))], ids=["smooth", "hard"])
def test_the_bands_of_a_flickering_lamp_are_no_cracks(pictures, tmp_path, band):
    lit = (each * (0.8 + 0.2 * band(DOWN / 13 + 1.9 * index))[..., None] for index, each in enumerate(pictures))
    survey = surveyed_from((each.astype(np.uint8) for each in lit), tmp_path)
    assert lengths(survey) == pytest.approx(LENGTHS, rel=0.05)
    assert (len(survey["segments"]), gaps(survey), told(tmp_path / "out")) == (1, [], {"flicker"})


def test_a_shaken_picture_is_one_face_and_no_inspection(pictures, tmp_path):
    wobbling = (
        cv2.remap(each, ACROSS + 4 * np.sin(DOWN / 30 + 2.3 * index), DOWN, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        for index, each in enumerate(pictures)
    )
    (segment,) = (survey := surveyed_from(wobbling, tmp_path))["segments"]
    assert (segment["coverage"]["area_px"], len(survey["cracks"])) == (0, 3)
    assert told(tmp_path / "out") == {"vibration", "shaken"}


def test_what_follows_a_lost_packet_is_a_gap_until_the_picture_is_whole_again(pictures, tmp_path):
    with av.open(str(video := tmp_path / "link.ts"), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "superfast", "g": "20", "bf": "0", "sc_threshold": "0"})
        stream.codec_context.width, stream.codec_context.height = CAMERA.size
        for picture in [*(av.VideoFrame.from_ndarray(each, "bgr24") for each in pictures[:60] + pictures[59:]), None]:
            container.mux(stream.encode(picture))
    with av.open(str(video)) as container:
        starts = [packet.pos for packet in container.demux() if packet.is_keyframe]
    whole, lost = video.read_bytes(), [start + 20 * 188 for start in starts[:2]]
    video.write_bytes(whole[: lost[0]] + whole[lost[0] + 10 * 188 : lost[1]] + whole[lost[1] + 10 * 188 :])
    survey = survey_of(video, tmp_path / "out", mm_per_px=0.4)
    assert survey["sources"][0]["problems"] == ["link.ts is damaged in 40 frames, first near frame 0"]
    assert {each["condition"] for each in survey["keyframes"] if each["frame"] < 40} == {"damaged"}
    assert {each["condition"] for each in survey["keyframes"] if each["frame"] >= 40} == {"legible"}
    assert gaps(survey) and "damaged" in told(tmp_path / "out")


def test_a_gust_that_breaks_tracking_leaves_a_gap(pictures, tmp_path):
    rng = np.random.default_rng(0)
    tossed = (
        cv2.blur(pictures[rng.integers(len(pictures))], (151, 41)) if 15 <= index < 55 else each
        for index, each in enumerate(pictures)
    )
    survey = surveyed_from(tossed, tmp_path)
    hidden = (np.array(survey["keyframes"][0]["surface_from_frame"]) @ [1260, 225, 1])[:2]
    first_gaps = survey["segments"][0]["coverage"]["gaps"]
    assert any(cv2.pointPolygonTest(np.float32(gap), hidden.tolist(), False) > 0 for gap in first_gaps)
    assert "blurred" in told(tmp_path / "out")


WHOLE = pytest.approx([620, 670, 675], rel=0.03)


@pytest.mark.exhaustive
@pytest.mark.parametrize("live", [False, True], ids=["file", "live"])
@pytest.mark.parametrize(
    ("name", "cracks", "has_gap", "cause"),
    [
        ("half-blurred.mp4", None, True, "blurred"),
        ("raindrops.mp4", WHOLE, False, "dirty_lens"),
        ("glare.mp4", pytest.approx([620, 675], rel=0.03), True, "glare"),
        ("packet-loss.ts", None, True, "damaged"),
        ("flicker.mp4", WHOLE, False, "flicker"),
        ("vibration.mp4", None, True, "vibration"),
    ],
)
def test_flights_from_another_simulator(data, tmp_path, name, cracks, has_gap, cause, live):
    result = crackwatch.run(data / "faults" / name, tmp_path, crackwatch.Settings(realtime=live))
    survey = read_survey(tmp_path)
    assert result.segments == 1
    # On a busy computer, the only frames that showed a place from behind a drop may be dropped. That is a true gap.
    assert bool(result.gaps) == has_gap or (cause == "dirty_lens" and result.dropped_frames)
    assert cracks is None or lengths(survey) == cracks
    assert cause in told(tmp_path)
    assert bool(survey["sources"][0]["problems"]) == (cause == "damaged")
