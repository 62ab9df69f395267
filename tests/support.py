"""Real parts that tests set up: films, a broker, a subscriber, the command."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import crackwatch
from crackwatch.link.embedded_broker import free_port
from crackwatch.link.messages import TOLERANCES
from crackwatch.link.subscriber import subscribed
from crackwatch.simulate import scoring
from crackwatch.simulate.flight import Camera, views, write_video
from crackwatch.simulate.strokes import crack_path
from crackwatch.simulate.wall import TrueCrack, Wall
from crackwatch.survey.store import Store

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "crackwatch"]


@dataclass
class Film:
    video: Path
    wall: Wall
    poses: list
    camera: Camera


def film(video, wall, poses, camera):
    write_video(video, views(wall.image, poses, camera, 0))
    return Film(video, wall, poses, camera)


def crack(start, heading_deg, length, width=3.0, seed=0):
    path = crack_path(
        np.random.default_rng(seed), np.array(start), np.radians(heading_deg), length, grain_px=3.5, roughness=0.08
    )
    return TrueCrack(path, width)


def read_survey(folder):
    return json.loads(Path(folder, "survey.json").read_text())


def survey_of(source, out, **settings):
    crackwatch.run(source, out, crackwatch.load_settings(None, **settings))
    return read_survey(out)


def events(folder, topic):
    with Store.open(folder) as store:
        return list(store.events(topic))


def assert_each_crack_once(survey, shot):
    assert [len(found) for _, found in scoring.paired(survey, shot.poses, shot.wall.cracks)] == [1] * len(
        shot.wall.cracks
    )
    assert len(survey["cracks"]) == len(shot.wall.cracks)


def assert_replay_gives(messages, survey):
    """Does what the docs tell a subscriber to do."""
    by_seq = {message["seq"]: message for message in messages}
    assert list(by_seq) == list(range(1, len(by_seq) + 1))
    cracks = {}
    for message in by_seq.values():
        assert (message["event"] == "new") == (message["crack"]["id"] not in cracks)
        cracks[message["crack"]["id"]] = message["crack"]
        for gone in [message["crack"]["id"]] if message["event"] == "retracted" else message.get("merged_ids", []):
            del cracks[gone]
    assert sorted(cracks) == [each["id"] for each in survey["cracks"]]
    for stored in survey["cracks"]:
        told = cracks[stored["id"]]
        assert (told["orientation"], told["segment"]) == (stored["orientation"], stored["segment"])
        for key, (amount, share) in TOLERANCES.items():
            assert told[key] == stored[key] or told[key] == pytest.approx(
                stored[key], abs=amount + 1e-9, rel=share + 1e-9
            )


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


@contextmanager
def started(*arguments, **options):
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Inbox(list):
    def on(self, topic):
        return [payload for name, payload in self if name == topic]

    @property
    def states(self):
        return [status["state"] for status in self.on("status")]


@contextmanager
def inbox(url):
    received = Inbox()
    with subscribed(url, lambda topic, payload: received.append((topic, payload))):
        yield received


class Mosquitto:
    def __init__(self, program, folder):
        self.program, self.folder, self.port, self.process = program, folder, free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, settings="allow_anonymous true"):
        config = self.folder / "mosquitto.conf"
        # As root it would otherwise change to a user who cannot read the test's files.
        config.write_text(f"user root\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.process = subprocess.Popen([self.program, "-c", config], stderr=subprocess.DEVNULL)
        eventually(lambda: listening(self.port), 10)
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
