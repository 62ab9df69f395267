"""Surveys that were stopped or killed."""

import shutil

from support import (
    assert_each_crack_once,
    assert_replay_gives,
    command,
    events,
    eventually,
    inbox,
    read_survey,
    running,
    started,
    stored,
    survey_of,
)

from crackwatch.flight import finishing


def killed(flight, out, *options):
    with started("run", flight.video, "--realtime", "--out", out, *options):
        eventually(lambda: len(stored(out, "cracks")) > 1)
    assert not (out / "survey.json").exists()
    return out


def test_a_copy_of_a_killed_survey_is_finished_and_can_go_on(flight, tmp_path):
    killed(flight, tmp_path / "out")
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "*-wal", "*-shm"))
    assert len(events(copy, "cracks")) >= max(len(events(tmp_path / "out", "cracks")) - 2, 1)  # less a commit under way
    result = command("finish", copy)
    assert result.returncode == 0 and "survey.json, mosaic.jpg, cracks.jpg" in result.stdout
    assert read_survey(copy)["cracks"] and not read_survey(copy)["sources"][0]["finished"]
    assert_each_crack_once(survey := survey_of(flight.video, copy), flight)
    assert_replay_gives(events(copy, "cracks"), survey)
    assert "holds no survey" in command("finish", tmp_path / "nothing").stderr


def test_an_idle_service_finishes_and_sends_an_earlier_flight(flight, mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(finishing, "IDLE_S", 0.5)
    earlier = killed(flight, tmp_path / "flights/flight-0001", "--mqtt", mosquitto.url, "--device", "d")
    service = {"separate_flights": True, "battery_swap_min": 0, "mqtt": mosquitto.url, "device": "d"}
    with inbox(mosquitto.start().url) as heard, running("/dev/video97", tmp_path / "flights", **service):
        eventually(lambda: not finishing.is_unfinished(earlier))
        eventually(lambda: heard.on("cracks")[-1:] == events(earlier, "cracks")[-1:])
    assert (earlier / "cracks.jpg").exists()
    assert_replay_gives(heard.on("cracks"), read_survey(earlier))
