import json
import shutil
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest
from support import (
    assert_each_crack_once,
    assert_replay_gives,
    command,
    events,
    eventually,
    inbox,
    read_survey,
    survey_of,
)

import crackwatch
from crackwatch.model.geometry import project
from crackwatch.simulate import scoring


def test_each_crack_is_counted_once_and_measured(flight, surveyed):
    survey = read_survey(surveyed)
    assert_each_crack_once(survey, flight)
    (segment,) = survey["segments"]
    assert (segment["mm_per_px"], segment["element"], segment["angles_from"], segment["rectified"]) == (
        0.4,
        "pier 2",
        "camera",
        False,
    )
    assert segment["coverage"]["gaps"] == []
    assert segment["coverage"]["area_px"] == pytest.approx(2120 * 1220, rel=0.05)
    assert survey["keyframes"][0]["frame"] == 0
    for true, (found,) in scoring.paired(survey, flight.poses, flight.wall.cracks):
        assert found["angle_deg"] == pytest.approx(true.angle_deg, abs=3)
        assert found["length_px"] == pytest.approx(true.length_px, rel=0.08)
        assert found["width_px"] == pytest.approx(true.width_px, abs=0.6)
        assert found["length_mm"] == pytest.approx(0.4 * found["length_px"], abs=0.1)
        assert sum(found["length_by_orientation_px"].values()) == pytest.approx(found["length_px"], abs=0.3)
    assert [alert for alert in events(surveyed, "alerts") if alert["kind"] != "crack"] == []


def test_each_place_is_inspected_about_once(surveyed):
    assert events(surveyed, "summary")[-1]["inspected_mpx"] < 1.6 * 2200 * 1300 / 1e6


def test_the_mosaic_shows_the_cracks_where_the_survey_says(surveyed):
    survey = read_survey(surveyed)
    mosaic, drawn = (cv2.imread(str(surveyed / name)).astype(int) for name in ("mosaic.jpg", "cracks.jpg"))
    for crack in survey["cracks"]:
        x, y = (
            project(np.array(survey["segments"][0]["mosaic_from_surface"]), np.array(crack["paths"][0]))
            .round()
            .astype(int)
            .T
        )
        assert np.median(mosaic[y, x]) < np.median(mosaic[y + 12, x + 12]) - 15
        assert np.median(np.ptp(drawn[y, x], axis=1)) > 80


def test_a_subscriber_hears_what_the_survey_holds(flight, broker_url, tmp_path):
    with inbox(broker_url) as heard:
        result = command(
            "run", flight.video, "--out", tmp_path / "out", "--mqtt", broker_url, "--device", "drone 1", "--realtime"
        )
        assert (result.returncode, result.stderr) == (0, "")
        eventually(lambda: "stopped" in heard.states)
    survey = read_survey(tmp_path / "out")
    assert_replay_gives(heard.on("cracks"), survey)
    summary = heard.on("summary")[-1]
    assert (summary["survey"], summary["seq"], summary["total"]) == (survey["survey"], heard.on("cracks")[-1]["seq"], 4)
    assert Counter(summary["by_orientation"]) == Counter(crack["orientation"] for crack in survey["cracks"])
    assert heard.states[-2:] == ["running", "stopped"]
    assert heard.on("health")[-1]["backend"].startswith(("onnxruntime-", "tensorrt-"))
    for _, payload in heard:
        assert payload["format"] == 1
        assert datetime.fromisoformat(payload["time"].replace("Z", "+00:00")).utcoffset() == timedelta(0)
    # Frames were still being read after the first crack had arrived.
    first_crack = next(index for index, (topic, _) in enumerate(heard) if topic == "cracks")
    assert len({payload["frames"] for topic, payload in heard[first_crack:] if topic == "health"}) > 1
    with inbox(broker_url) as late:
        eventually(lambda: late.states and late.on("summary"))
    assert set(late.states) == {"stopped"}  # amqtt sends what it retains twice
    assert all(retained == summary for retained in late.on("summary"))


def test_a_stopped_survey_continues_where_it_was(flight, tmp_path):
    stop = threading.Event()
    first = crackwatch.run(flight.video, tmp_path, stop=stop, progress=lambda progress: progress.cracks and stop.set())
    assert 0 < first.frames < len(flight.poses)
    renamed = shutil.copy(flight.video, tmp_path / "renamed.MP4")
    second = crackwatch.run(renamed, tmp_path)
    assert first.frames + second.frames <= len(flight.poses) + 3
    survey = read_survey(tmp_path)
    assert_each_crack_once(survey, flight)
    assert first.cracks[0].id in {crack.id for crack in second.cracks}
    assert (len(survey["sources"]), len(survey["segments"])) == (1, 1)
    assert scoring.worst_corner_px(survey, flight.poses) < 8
    assert_replay_gives(events(tmp_path, "cracks"), survey)


def test_a_finished_file_is_not_read_again(flight, surveyed, tmp_path):
    out = shutil.copytree(surveyed, tmp_path / "out")
    assert crackwatch.run(flight.video, out).frames == 0
    assert read_survey(out) == read_survey(surveyed)
    assert events(out, "cracks") == events(surveyed, "cracks")


@pytest.mark.lengthy
def test_the_papers_segmenter_is_one_setting_away(flight, tmp_path):
    survey = survey_of(flight.video, tmp_path, segmenter="doc-cracknet")
    assert survey["sources"][0]["setup"]["segmenter"].startswith("doc-cracknet")
    assert_each_crack_once(survey, flight)


def test_the_agent_runs_without_pytorch(flight, tmp_path):
    script = "import sys, crackwatch; crackwatch.run(*sys.argv[1:]); print(__import__('json').dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script, flight.video, tmp_path]))
    assert "onnxruntime" in modules
    assert not {"torch", "ultralytics", "crackwatch_export"} & set(modules)


def test_the_runtimes_telemetry_is_off(tmp_path):
    """When it is on, it keeps a device id and a queue of events under the home folder."""
    subprocess.run([sys.executable, "-m", "crackwatch", "build-engines"], env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*nnxruntime*"))


@pytest.mark.lengthy
@pytest.mark.exhaustive
def test_the_demo_prints_each_crack_that_its_subscriber_gets(tmp_path):
    result = command("demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    survey = read_survey(tmp_path / "demo-survey")
    assert f"The wall has {len(survey['cracks'])} cracks" in result.stdout
    for crack in survey["cracks"]:
        assert f"new       #{crack['id']} " in result.stdout
