"""Files as they come off a drone."""

import shutil
from fractions import Fraction
from itertools import pairwise

import av
import cv2
import numpy as np
import PIL.Image
import pillow_heif
import pytest
from PIL import ExifTags, TiffImagePlugin
from support import command, crack, read_survey, survey_of

from crackwatch import CrackwatchError, Settings
from crackwatch.capture import photos
from crackwatch.capture.dji_subtitles import parse_cue
from crackwatch.capture.frame import Frame
from crackwatch.capture.lens import Lens
from crackwatch.capture.photos import find_photos, read_telemetry
from crackwatch.capture.video import VideoFile
from crackwatch.link.embedded_broker import free_port
from crackwatch.model.geometry import resampled
from crackwatch.model.keyframe import Telemetry
from crackwatch.simulate.flight import Camera, poses, views, write_video
from crackwatch.simulate.wall import generate_wall

CAMERA = Camera(size=(800, 450))


@pytest.fixture(scope="module")
def wall():
    return generate_wall((2000, 700), 81, [crack((300, 250), 35, 300), crack((1500, 250), 80, 230, 3, 1)])


@pytest.fixture(scope="module")
def pictures(wall):
    """Two seconds."""
    return list(views(wall.image, poses(resampled(np.array([(440.0, 350), (1560, 350)]), 19), CAMERA, 1), CAMERA, 1))


def encode(path, pictures, codec="libx264", aspect=None, **options):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 30, options, height=len(pictures[0]), width=pictures[0].shape[1])
        stream.codec_context.bit_rate, stream.codec_context.sample_aspect_ratio = 8_000_000, aspect or Fraction(1)
        for picture in [*(av.VideoFrame.from_ndarray(each, "bgr24") for each in pictures), None]:
            container.mux(stream.encode(picture))
    return path


def frames_of(path):
    return list(VideoFile(path).frames(None, lambda: False))


def test_one_command_takes_a_card_and_names_what_it_leaves(wall, pictures, tmp_path):
    for folder in ("100MEDIA", "101MEDIA"):
        (tmp_path / "DCIM" / folder).mkdir(parents=True)
    first, second = sorted((tmp_path / "DCIM").iterdir())
    write_video(first / "DJI_0001.MP4", pictures[:15])
    shutil.copy(first / "DJI_0001.MP4", first / "DJI_0001.LRF")
    for letter, photo in {"W": wall.image[:, 700:], "Z": wall.image[100:600, 1200:1800], "T": wall.image}.items():
        cv2.imwrite(str(second / f"DJI_0002_{letter}.JPG"), photo)
    for name in ("DJI_0003.MP4", "IMG_1.CR3", "notes.txt"):
        (second / name).write_text("nothing to see")
    result = command("run", tmp_path / "DCIM", "--out", tmp_path / "DCIM/survey")
    survey = read_survey(tmp_path / "DCIM/survey")
    assert sorted(source["name"] for source in survey["sources"]) == ["DCIM (W)", "DCIM (Z)", "DJI_0001.MP4"]
    assert len(survey["cracks"]) == 2
    for words in (
        "0001.LRF is not used: it is a low",
        "_T.JPG is not used: it is thermal",
        "CR3 is not",
        "0003.MP4 is",
    ):
        assert words in result.stderr
    assert "notes.txt" not in result.stderr
    again = survey_of(tmp_path / "DCIM", tmp_path / "DCIM/survey")  # its own keyframes are no new photos
    assert (again["sources"], again["cracks"]) == (survey["sources"], survey["cracks"])


def test_several_sources_and_a_stretch_of_each(pictures, tmp_path):
    write_video(tmp_path / "on.mp4", pictures)
    write_video(tmp_path / "back.mp4", pictures[::-1])
    survey = survey_of([tmp_path / "on.mp4", tmp_path / "back.mp4"], tmp_path / "out", from_s=1.5, to_s=1.9)
    assert {keyframe["frame"] for keyframe in survey["keyframes"]} <= set(range(45, 58))
    assert [found["orientation"] for found in survey["cracks"]] == ["vertical", "diagonal"]
    with pytest.raises(CrackwatchError, match="before --from"):
        survey_of(tmp_path / "on.mp4", tmp_path / "late", from_s=5)


def save_dng(path, grey):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    for tag, kind, value in [
        (ExifTags.Base.DNGVersion, 1, b"\1\4\0\0"),
        (ExifTags.Base.CFARepeatPatternDim, 3, (2, 2)),
        (33422, 1, b"\0\1\1\2"),  # the order of the colour filters
    ]:
        tags.tagtype[tag], tags[tag] = kind, value
    PIL.Image.fromarray((65535 * (grey / 255) ** 2.2).astype(np.uint16)).save(path, "TIFF", tiffinfo=tags)
    photometric = b"\x06\x01\x03\x00\x01\x00\x00\x00"  # Pillow insists on grey here
    path.write_bytes(path.read_bytes().replace(photometric + b"\1\0", photometric + (32803).to_bytes(2, "little"), 1))


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "DJI_1.DNG"])
def test_heic_and_dng_are_read_or_the_extra_is_named(wall, tmp_path, monkeypatch, name):
    photo = np.ascontiguousarray(wall.image[:, :800])
    if name.endswith("DNG"):
        save_dng(tmp_path / name, photo[:, :, 1])
    else:
        pillow_heif.from_bytes("BGR", (800, 700), photo.tobytes()).save(tmp_path / name, quality=90)
    (found,) = survey_of(tmp_path / name, tmp_path / "out")["cracks"]
    assert found["angle_deg"] == pytest.approx(wall.cracks[0].angle_deg, abs=2)
    read = find_photos(tmp_path / name)[0].read()[0]
    assert np.corrcoef(read[:, :, 1].ravel(), photo[:, :, 1].ravel())[0, 1] > 0.95
    monkeypatch.setattr(photos, "find_spec", lambda name: None)
    with pytest.raises(CrackwatchError, match=r"\[photos\]"):
        find_photos(tmp_path / name)[0].read()


@pytest.mark.lengthy
def test_a_crack_in_a_raw_photo_has_its_true_length(wall, tmp_path):
    save_dng(tmp_path / "1.dng", wall.image[:, :800, 1])
    (found,) = survey_of(tmp_path / "1.dng", tmp_path / "out")["cracks"]
    assert found["length_px"] == pytest.approx(wall.cracks[0].length_px, rel=0.08)


def test_a_float_tiff_is_refused(tmp_path):
    for number, shape in enumerate([(90, 90), (90, 90, 3)]):
        cv2.imwrite(str(path := tmp_path / f"{number}.tif"), np.full(shape, 0.5, np.float32))
        with pytest.raises(CrackwatchError, match="floating point"):
            find_photos(path)[0].read()


def test_interlaced_video_shows_each_crack_once(pictures, tmp_path):
    woven = [np.where(np.arange(450)[:, None, None] % 2, late, early)[:448] for early, late in pairwise(pictures)]
    survey = survey_of(encode(tmp_path / "woven.mp4", woven, flags="+ildct+ilme", preset="fast"), tmp_path / "out")
    assert [found["orientation"] for found in survey["cracks"]] == ["diagonal", "vertical"]


def test_wide_pixels_are_made_square(pictures, tmp_path):
    squeezed = [cv2.resize(each, (600, 450)) for each in pictures[:3]]
    assert frames_of(encode(tmp_path / "wide.mp4", squeezed, aspect=Fraction(4, 3)))[0].size == CAMERA.size


@pytest.mark.parametrize("suffix", ["mkv", "avi"])
def test_a_cut_off_file_is_named(pictures, tmp_path, suffix):
    whole = encode(tmp_path / f"whole.{suffix}", pictures, "mpeg4")
    (cut := tmp_path / f"cut.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    for path, named in ((whole, []), (cut, [True])):
        list((video := VideoFile(path)).frames(None, lambda: False))
        assert ["is cut off" in problem for problem in video.problems] == named


def test_subtitles_inside_the_video_give_telemetry(pictures, tmp_path):
    write_video(tmp_path / "plain.mp4", pictures[:10])
    (tmp_path / "cues.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\n[latitude: 41.5] [longitude: 16.5]\n")
    with (
        av.open(tmp_path / "both.mkv", "w") as both,
        av.open(tmp_path / "plain.mp4") as video,
        av.open(tmp_path / "cues.srt") as cues,
    ):
        copies = {each: both.add_stream_from_template(each.streams[0]) for each in (video, cues)}
        for each, copy in copies.items():
            for packet in each.demux():
                if packet.dts is not None:
                    packet.stream = copy
                    both.mux(packet)
    assert {frame.telemetry.latitude for frame in frames_of(tmp_path / "both.mkv")} == {41.5}


def test_subtitles_give_the_focal_length_and_keep_the_two_heights_apart():
    assert parse_cue("[focal_len : 240] [rel_alt: 3.1 abs_alt: 52.5] ") == Telemetry(
        altitude_m=52.5, height_m=3.1, focal_35mm=24
    )
    assert parse_cue("[focal_len: 24.00] [dzoom_ratio: 2.00] [rel_alt: 3.1] ") == Telemetry(height_m=3.1, focal_35mm=48)


@pytest.mark.parametrize(("status", "distance_m"), [("Normal", 4.2), ("TooFar", None)])
def test_a_laser_range_counts_only_when_it_is_normal(tmp_path, status, distance_m):
    xmp = f'drone-dji:LRFStatus="{status}" drone-dji:LRFTargetDistance="4.2"'
    PIL.Image.new("RGB", (64, 64)).save(tmp_path / "1.jpg", xmp=xmp.encode())
    assert read_telemetry(tmp_path / "1.jpg").distance_m == distance_m


def test_a_wide_crop_of_a_3_by_2_sensor_keeps_its_focal_length():
    frames = [
        Frame(0, 0, np.empty((height, 5472), np.uint8), None, Telemetry(focal_35mm=24)) for height in (3648, 3078)
    ]
    assert [Lens(Settings()).focal_px(frame) for frame in frames] == pytest.approx([3648, 3648], rel=0.002)


@pytest.mark.parametrize("scheme", ["rtsp://", "rtps://", "rtsp:/"])
@pytest.mark.parametrize("quoted", [True, False])
def test_a_password_reaches_neither_the_console_nor_the_survey(tmp_path, scheme, quoted):
    (config := tmp_path / "settings.yaml").write_text("camera: {wait: false}")
    url = f"{scheme}admin:my secret@127.0.0.1:{free_port()}/live"
    result = command("run", *([url] if quoted else url.split()), "--config", config, "--out", tmp_path / "out")
    assert result.returncode and result.stderr.strip()
    written = (
        b"".join(path.read_bytes() for path in tmp_path.glob("out/*.*")) + (result.stdout + result.stderr).encode()
    )
    assert b"secret" not in written and b"admin:my" not in written
