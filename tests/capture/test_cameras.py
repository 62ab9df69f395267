"""Cameras that are missing, stall, freeze or change size, and files that are damaged."""

import itertools
import os
import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import av
import numpy as np
import pytest
from support import (
    ROOT,
    assert_each_crack_once,
    command,
    events,
    eventually,
    inbox,
    read_survey,
    running,
    started,
    survey_of,
)

from crackwatch.capture.cameras import without_secrets
from crackwatch.capture.gstreamer import gstreamer_camera, keeping_newest
from crackwatch.capture.sources import open_sources
from crackwatch.config import CameraSettings, Settings, load_settings
from crackwatch.link.embedded_broker import free_port
from crackwatch.simulate.flight import Camera, flight_over, views, write_video


@pytest.fixture
def rtsp(need):
    """Serves a video file on one port, as often as it is entered."""
    python, port = need("/usr/bin/python3"), free_port()
    if subprocess.run(
        [python, "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"], capture_output=True
    ).returncode:
        need("GStreamer's RTSP server (gir1.2-gst-rtsp-server-1.0)")

    @contextmanager
    def serve(video):
        process = subprocess.Popen(
            [python, ROOT / "tests/rtsp_server.py", str(port), f"filesrc location={video} ! qtdemux"]
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    serve.url = f"rtsp://me:hunter2@127.0.0.1:{port}/live"
    return serve


@pytest.mark.lengthy
def test_a_network_camera_that_is_late_stalls_and_changes_size(long_flight, rtsp, mosquitto, tmp_path):
    smaller = Camera(size=(800, 448))
    write_video(
        tmp_path / "smaller.mp4",
        views(long_flight.wall.image, flight_over((2200, 1300), smaller, 1, 8)[:200], smaller, 1),
    )

    def becomes(state):
        eventually(lambda: heard.states[-1:] == [state])

    with (
        inbox(mosquitto.start().url) as heard,
        started("run", rtsp.url, "--out", tmp_path / "out", "--mqtt", mosquitto.url) as agent,
    ):
        becomes("blind")
        with rtsp(long_flight.video) as camera:
            becomes("running")
            eventually(lambda: heard.on("cracks"))
            camera.send_signal(signal.SIGSTOP)
            becomes("blind")
        with rtsp(tmp_path / "smaller.mp4"):
            becomes("running")
            eventually(
                lambda: any(each["size"] == [800, 448] for update in heard.on("map") for each in update["keyframes"])
            )
            agent.terminate()
            said = agent.stdout.read()
        assert agent.wait() == 0
    assert "no_picture" in {alert["kind"] for alert in heard.on("alerts")}
    assert "no picture from rtsp://127.0.0.1" in said and "hunter2" not in said + repr(heard)
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


@pytest.mark.lengthy
def test_a_frozen_picture_is_blindness(long_flight, rtsp, mosquitto, tmp_path):
    moving = list(itertools.islice(views(long_flight.wall.image, long_flight.poses, long_flight.camera, 1), 180))
    write_video(tmp_path / "frozen.mp4", moving[:60] + [moving[60]] * 100 + moving[60:])
    with (
        inbox(mosquitto.start().url) as heard,
        rtsp(tmp_path / "frozen.mp4"),
        running(rtsp.url, tmp_path / "out", mqtt=mosquitto.url),
    ):
        eventually(lambda: "frozen" in {alert["kind"] for alert in heard.on("alerts")} and heard.states[-1] == "blind")
        eventually(lambda: heard.states[-1] == "running")


def test_a_gstreamer_pipeline_is_a_camera_that_is_restarted_when_it_stalls(need, tmp_path):
    need("gst-launch-1.0")
    (source,), _ = open_sources(
        ["videotestsrc is-live=true name=stalling pattern=snow ! video/x-raw,width=322,height=240 ! appsink"],
        Settings(),
    )
    stop = threading.Event()
    frames = source.frames(None, stop.is_set)
    assert next(frames).colour().shape == (240, 322, 3)
    (pid,) = subprocess.check_output(["pgrep", "-P", str(os.getpid()), "-f", "name=stalling"]).split()
    os.kill(int(pid), signal.SIGSTOP)
    assert len(list(itertools.islice(frames, 30))) == 30
    stop.set()
    wrong = command("run", "nosuchsrc ! videoconvert", "--out", tmp_path / "out")
    assert wrong.returncode == 1 and 'no element "nosuchsrc"' in wrong.stderr


def piped(pipeline):
    return gstreamer_camera(pipeline, CameraSettings(wait=False)).frames(None, lambda: False)


def test_a_pipelines_frames_outlast_it_while_they_are_held_and_free_their_memory_when_not(need):
    need("gst-launch-1.0")
    held, places = [], set()
    for frame in piped("videotestsrc num-buffers=60 pattern=snow ! video/x-raw,width=640,height=480"):
        places.add(frame.grey.ctypes.data)
        if len(held) < 3:
            held.append((frame.grey, frame.grey.copy()))
    assert frame.index > 30 and frame.size == (640, 480) and len(places) <= len(held) + 3
    assert all(np.array_equal(*pair) for pair in held) and not np.array_equal(held[0][0], held[1][0])


def test_a_pipeline_passes_over_what_can_be_spared_and_counts_what_its_reader_misses(need):
    need("gst-launch-1.0")
    pipeline = "videotestsrc is-live=true ! video/x-raw,width=64,height=48,framerate=30/1 ! videoconvert"
    source = gstreamer_camera(pipeline, CameraSettings(wait=False))
    source.spare = 3
    with closing(source.frames(None, lambda: False)) as frames:
        first, *_, last = taken = list(itertools.islice(frames, 10))
        assert [frame.spared for frame in taken] == [0] + [3] * 9
        assert last.position_s - first.position_s >= 35 / 30 and last.index - source.dropped == 36
        source.spare = 0
        time.sleep(0.5)
        assert next(frames).index - last.index >= 15 and source.dropped >= 14


@pytest.mark.parametrize("camera", ["csi", "usb", "rtsp"])
def test_a_jetson_passes_over_frames_before_they_leave_its_hardware(camera):
    elements = keeping_newest(load_settings(ROOT / f"deploy/jetson/{camera}.yaml").source).split("!")
    assert [each.split()[0] for each in elements[-3:]] == ["queue", "nvvidconv", "video/x-raw,format=I420"]


def test_a_pipelines_picture_is_in_colour_progressive_and_with_square_pixels(need):
    need("gst-launch-1.0")
    caps = "video/x-raw,format=I420,width=480,height=360,pixel-aspect-ratio=4/3"
    (frame,) = piped(f"videotestsrc num-buffers=1 pattern=red ! {caps}")
    assert frame.size == (640, 360) and frame.colour()[100, 100].tolist() == pytest.approx([0, 0, 255], abs=8)
    (woven,) = piped(f"videotestsrc num-buffers=1 pattern=snow ! {caps},interlace-mode=interleaved")
    assert np.corrcoef(woven.grey[100], woven.grey[101])[0, 1] > 0.5  # two rows of snow would have nothing in common


def test_gstreamer_is_stopped_gently_keeps_its_registry_and_passes_on_arguss_own_error(need, tmp_path, monkeypatch):
    real, log = need("gst-launch-1.0"), tmp_path / "ended"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (wrapper := tmp_path / "gst-launch-1.0").touch(0o755)
    wrapper.write_text(f'#!/bin/sh\nshift; exec {real} "$@" >{log}')  # without -q it says how it ends
    (source,), _ = open_sources(["videotestsrc is-live=true ! video/x-raw,width=1280,height=720"], Settings())
    stop = threading.Event()
    next(source.frames(None, stop.is_set))
    stop.set()
    eventually(lambda: "Interrupt" in log.read_text() and "Freeing pipeline" in log.read_text(), 10)
    assert (tmp_path / "crackwatch/gstreamer-registry.bin").exists()
    wrapper.write_text(
        "#!/bin/sh\necho 'Error generated. /dvs/gstnvarguscamerasrc.cpp, execute:751 Failed to create CaptureSession'"
    )
    assert (
        "nvarguscamerasrc ! nvvidconv: Failed to create CaptureSession"
        in command("doctor", "nvarguscamerasrc ! nvvidconv").stdout
    )


def test_a_live_source_drops_and_counts_what_its_reader_misses(flight):
    (source,), _ = open_sources([str(flight.video)], Settings(realtime=True))
    frames = source.frames(None, lambda: False)
    read = [next(frames).index]
    eventually(lambda: source.dropped > 20)
    read += [frame.index for frame in frames]
    assert read[1] > 20 and len(read) + source.dropped == len(flight.poses)


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://me:hunter2@cam/a",
        "rtsp://me:hun@ter2@cam/a",
        "rtsp://cam/a?token=hunter2",
        "rtspsrc user-pw=hunter2 ! x",
        "rtsp://cam/user=admin&password=hunter2&channel=1",
    ],
)
def test_a_cameras_password_is_taken_out(text):
    assert "ter2" not in without_secrets(text)


def remuxed(source, target, **options):
    with av.open(source) as old, av.open(target, "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = stream
            new.mux(packet)
    return target


def test_a_cut_off_video_gives_what_can_be_read_and_says_so(flight, tmp_path):
    whole = remuxed(str(flight.video), str(tmp_path / "cut.mp4"), movflags="faststart")
    os.truncate(whole, (tmp_path / "cut.mp4").stat().st_size * 2 // 3)
    result = command("run", whole, "--out", tmp_path / "out")
    assert result.returncode == 0 and "cut.mp4 is cut off after" in result.stderr
    survey = read_survey(tmp_path / "out")
    assert survey["cracks"] and survey["keyframes"][-1]["frame"] > len(flight.poses) / 2


def test_a_title_that_is_not_utf_8_does_not_matter(flight, tmp_path):
    with av.open(str(flight.video)) as old, av.open(str(video := tmp_path / "titled.mp4"), "w") as new:
        new.metadata["title"], stream = "Brucke 7", new.add_stream_from_template(old.streams.video[0])
        (packet := next(old.demux())).stream = stream
        new.mux(packet)
    before, after = video.read_bytes().split(b"Brucke")
    video.write_bytes(before + "Brücke".encode("latin-1") + after)
    (source,), _ = open_sources([str(video)], Settings())
    assert next(source.frames(None, lambda: False)).size == flight.camera.size


def test_a_video_stored_on_its_side_is_read_upright(flight, tmp_path):
    write_video(
        video := tmp_path / "side.mp4",
        (np.ascontiguousarray(np.rot90(view)) for view in views(flight.wall.image, flight.poses, flight.camera, 0)),
    )
    content = bytearray(video.read_bytes())
    matrix = content.index(b"tkhd") + 44  # the track's display matrix: a quarter turn clockwise
    content[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    video.write_bytes(content)
    assert_each_crack_once(survey_of(video, tmp_path / "out", mm_per_px=0.4), flight)
    assert not [alert for alert in events(tmp_path / "out", "alerts") if alert["kind"] != "crack"]
