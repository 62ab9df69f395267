"""Power, disk and clock. Set CRACKWATCH_KILLS=100 for the long run of kills."""

import os
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from support import (
    COMMAND,
    assert_each_crack_once,
    assert_replay_gives,
    command,
    events,
    eventually,
    read_survey,
    running,
    started,
    stored,
    survey_of,
)

import crackwatch
from crackwatch import clock
from crackwatch.survey.flights import flight_folder


def run_and_kill(video, out, after_s):
    """Counts from the first new record, so that start-up does not use up the kills."""
    known = len(stored(out, "summary"))
    with started("run", video, "--out", out) as agent:
        eventually(lambda: len(stored(out, "summary")) > known or agent.poll() is not None)
        time.sleep(after_s)
    return agent


@pytest.mark.exhaustive
def test_kills_at_random_moments_lose_and_double_nothing(flight, tmp_path):
    chance, kills = random.Random(1), 0
    while kills < int(os.environ.get("CRACKWATCH_KILLS", 6)):
        out, history = Path(tempfile.mkdtemp(dir=tmp_path)), []
        while True:
            agent = run_and_kill(flight.video, out, chance.uniform(0, 0.3))
            assert stored(out, "cracks")[: len(history)] == history
            history = stored(out, "cracks")
            if agent.returncode == 0:
                break
            assert agent.returncode == -9
            kills += 1
        survey = read_survey(out)
        assert_each_crack_once(survey, flight)
        assert_replay_gives(history, survey)
        assert len(survey["segments"]) == 1


def test_the_service_reports_to_systemd_refuses_a_twin_and_stops_cleanly(long_flight, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0crackwatch-test-{os.getpid()}")
        systemd.settimeout(60)
        environment = os.environ | {"NOTIFY_SOCKET": f"@crackwatch-test-{os.getpid()}"}
        with started("run", long_flight.video, "--realtime", "--out", tmp_path, env=environment) as agent:
            assert systemd.recv(99).startswith(b"EXTEND_TIMEOUT_USEC=")  # before the survey is loaded
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            twin = command("run", long_flight.video, "--out", tmp_path)
            assert twin.returncode == 1 and "another crackwatch is writing" in twin.stderr
            agent.terminate()
            eventually(lambda: systemd.recv(99) == b"STOPPING=1")
            assert agent.wait() == 0
    assert read_survey(tmp_path)["sources"][0]["finished"] is False


def test_on_a_nearly_full_disk_pictures_stop_and_findings_go_on(flight, surveyed, tmp_path, caplog):
    survey = survey_of(flight.video, tmp_path, min_free_mb=1e12, mm_per_px=0.4, alerts=[])
    assert "but photos are not" in caplog.text
    assert crackwatch.compare(tmp_path, surveyed) == []
    assert_each_crack_once(survey, flight)
    assert [alert["kind"] for alert in events(tmp_path, "alerts")] == ["disk"]
    assert not list(tmp_path.glob("keyframes/*"))
    assert "nearly full" in (crackwatch.write_report(tmp_path) / "report.html").read_text("utf-8")


@pytest.fixture
def on_small_disk(need, tmp_path):
    """Runs a shell script that has 60 MB in ./disk, and copies disk/out to ./out."""
    if subprocess.run([need("unshare"), "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this computer does not let a test mount a small disk")

    def run(script, *arguments):
        script = f"mkdir disk && mount -t tmpfs -o size=60m tmpfs disk || exit\n{script} && cp -r disk/out out"
        subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", *arguments], cwd=tmp_path, check=True, timeout=200)

    return run


def test_a_commit_succeeds_when_the_disk_has_filled_since_the_last_look(on_small_disk, tmp_path):
    program = """if True:
        import json, os, pathlib
        from crackwatch.survey.disk import DiskGuard
        from crackwatch.survey.store import Store
        with Store.open(out := pathlib.Path("disk/out"), create=True) as store:
            assert not DiskGuard(out, 24).is_low()
            os.system("head -c 100M /dev/zero > disk/filler")
            with store.transaction():
                store.log("alerts", json.dumps({"text": "x" * 5_000_000}))
    """
    on_small_disk('"$@"', sys.executable, "-c", program)
    assert [len(alert["text"]) for alert in events(tmp_path / "out", "alerts")] == [5_000_000]


@pytest.mark.lengthy
def test_findings_go_on_when_another_program_takes_every_free_byte(long_flight, on_small_disk, tmp_path):
    (tmp_path / "small.yaml").write_text("min_free_mb: 24")
    script = """
        "$@" --config small.yaml --out disk/out & agent=$!
        until [ -e disk/out/keyframes/000002.jpg ]; do sleep 0.02; done
        while kill -0 $agent; do head -c 100M /dev/zero >> disk/filler; sleep 0.01; done 2>/dev/null &
        wait $agent"""
    on_small_disk(script, *COMMAND, "run", long_flight.video)
    survey = read_survey(tmp_path / "out")
    assert_each_crack_once(survey, long_flight)
    assert "disk" in {alert["kind"] for alert in events(tmp_path / "out", "alerts")}
    assert 2 <= len(list(tmp_path.glob("out/keyframes/*"))) < len(survey["keyframes"])
    assert not [*tmp_path.glob("out/.*.partial"), *tmp_path.glob("out/.reserve")]


def test_a_jumping_clock_breaks_nothing(flight, mosquitto, tmp_path, monkeypatch):
    chance, true_time = random.Random(0), time.time

    class Jumping(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=chance.randint(-20_000, 400))

    monkeypatch.setattr(clock, "datetime", Jumping)
    monkeypatch.setattr(time, "time", lambda: true_time() + chance.randint(-20_000, 400) * 86_400)
    with running(flight.video, tmp_path / "out", mqtt=mosquitto.start().url, realtime=True) as agent:
        agent.result()
    monkeypatch.undo()
    assert_each_crack_once(read_survey(tmp_path / "out"), flight)
    with closing(sqlite3.connect(tmp_path / "out/survey.db")) as store:
        assert store.execute("SELECT event = (SELECT max(id) FROM events) FROM deliveries").fetchall() == [(1,)]


@pytest.mark.parametrize(("minutes_ago", "folder"), [(5, "flight-0007"), (45, "flight-0008"), (-600, "flight-0008")])
def test_a_battery_swap_continues_a_survey_and_a_later_flight_does_not(surveyed, tmp_path, minutes_ago, folder):
    for path in shutil.copytree(surveyed, tmp_path / "flight-0007").iterdir():
        os.utime(path, (time.time() - 60 * minutes_ago,) * 2)
    assert flight_folder(tmp_path, crackwatch.Settings()) == tmp_path / folder


def test_a_survey_from_a_newer_release_is_left_alone(flight, surveyed, tmp_path):
    out = shutil.copytree(surveyed, tmp_path / "out")
    with closing(sqlite3.connect(out / "survey.db")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(crackwatch.CrackwatchError, match="newer crackwatch"):
        crackwatch.run(flight.video, out)
