"""Real parts that tests set up: films, a broker, a subscriber, the command."""

import csv
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

import crackwatch
from crackwatch.config import LinkSettings
from crackwatch.ground.station.live_survey import LiveSurvey
from crackwatch.link.client import Broker
from crackwatch.link.embedded_broker import free_port
from crackwatch.link.picture_queue import PictureQueue
from crackwatch.link.subscriber import subscribed
from crackwatch.model.geometry import resampled
from crackwatch.model.judgement import STEEL, SURROUNDINGS
from crackwatch.simulate import scoring
from crackwatch.simulate.flight import Camera, poses, views, write_video
from crackwatch.simulate.strokes import crack_path
from crackwatch.simulate.wall import TrueCrack, Wall, generate_wall
from crackwatch.survey.events import TOLERANCES
from crackwatch.survey.reviewed import ReviewedSurvey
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


def known_fault(reason, when=True):
    return pytest.mark.xfail(when, reason=reason, strict=True, raises=AssertionError)


def read_survey(folder):
    return json.loads(Path(folder, "survey.json").read_text())


def survey_of(source, out, **settings):
    crackwatch.run(source, out, crackwatch.load_settings(None, **settings))
    return read_survey(out)


def events(folder, topic):
    with Store.open(folder) as store:
        return list(store.events(topic))


def reviewed(folder):
    """Its findings as page and report have them, by key."""
    with Store.open(Path(folder)) as store:
        return ReviewedSurvey(store).by_key


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def assert_each_crack_once(survey, shot):
    assert [len(found) for _, found in scoring.paired(survey, shot.poses, shot.wall.cracks)] == [1] * len(
        shot.wall.cracks
    )
    assert len(survey["cracks"]) == len(shot.wall.cracks)


def assert_replay_gives(messages, survey):
    """Does what the docs tell a subscriber to do."""
    by_seq = {message["seq"]: message for message in messages if message["survey"] == survey["survey"]}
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
def inbox(url, **link):
    received = Inbox()
    with subscribed(
        Broker(url, LinkSettings(**link)), lambda topic, payload: received.append((topic, payload))
    ) as client:
        received.client = client
        yield received


class Mosquitto:
    def __init__(self, program, folder):
        self.program, self.folder, self.port, self.process = program, folder, free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, settings="allow_anonymous true", user="root"):
        config = self.folder / "mosquitto.conf"
        # As root it would otherwise change to a user who cannot read the test's files.
        config.write_text(f"user {user}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.process = subprocess.Popen([self.program, "-c", config], stderr=subprocess.DEVNULL)
        eventually(lambda: listening(self.port), 10)
        return self

    def start_as_deployed(self, mosquitto_passwd, users):
        (passwords := self.folder / "crackwatch.passwd").touch(0o600)
        for user in users.items():
            subprocess.run([mosquitto_passwd, "-b", passwords, *user], check=True)
        shutil.copy(ROOT / "deploy/jetson/mosquitto.acl", self.folder / "crackwatch.acl")
        deployed = (ROOT / "deploy/jetson/mosquitto.conf").read_text()
        return self.start(deployed.replace("\nlistener 1883", "").replace("/etc/mosquitto", str(self.folder)))

    def _listener(self, topic):
        """A subscriber with a lasting session. It returns what was queued for it, once `topic` has come."""
        received = []
        client = Client(CallbackAPIVersion.VERSION2, "listener", clean_session=False)
        client.on_message = lambda _client, _data, message: received.append(message)
        client.connect("127.0.0.1", self.port)
        client.subscribe([("crackwatch/+/cracks", 1), (topic, 1)])
        client.publish(topic, qos=1)
        while not any(message.topic == topic for message in received):
            client.loop()
        client.disconnect()
        return [json.loads(message.payload) for message in received if message.payload]

    def enrol_listener(self):
        self._listener("enrolled")

    def kept_for_listener(self):
        return self._listener("collected")

    def stop(self, gently=False):
        if self.process:
            (self.process.terminate if gently else self.process.kill)()
            self.process.wait()


def present_backends():
    found = {
        "cpu": True,
        "cuda": "CUDAExecutionProvider" in onnxruntime.get_available_providers(),
        "tensorrt": find_spec("tensorrt") and find_spec("pycuda"),
    }
    return [name for name, present in found.items() if present]


@contextmanager
def running(source, out, **settings):
    """The agent on a thread. Leaving the block stops it, and raises what it raised."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        agent = pool.submit(crackwatch.run, source, out, crackwatch.load_settings(None, **settings), stop=stop)
        try:
            yield agent
        finally:
            stop.set()
        agent.result()


def stored(folder, topic):
    """The events of a survey that may not have begun yet."""
    try:
        return events(folder, topic)
    except crackwatch.CrackwatchError:
        return []


def first_arrivals(messages):
    return list(dict.fromkeys(message["seq"] for message in messages))


class Relay:
    """A radio link on loopback: a TCP relay that can be slow, fall silent, or be cut."""

    def __init__(self, port, bytes_s=None):
        self.target, self.bytes_s, self.silent, self.sockets = port, bytes_s, False, []
        self.carried, self.refusing = bytearray(), False
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self.server.accept()[0], socket.create_connection(("127.0.0.1", self.target))
                self.sockets += [near, far]
                if self.refusing:
                    self.cut([near, far])
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        broken = False  # TCP delivers nothing past a hole
        with suppress(OSError):
            while data := source.recv(500):
                time.sleep(len(data) / self.bytes_s if self.bytes_s else 0)
                if not (broken := broken or self.silent):
                    self.carried += data
                    sink.sendall(data)
            if not broken:
                sink.shutdown(socket.SHUT_RDWR)

    def cut(self, sockets=None):
        for each in list(self.sockets if sockets is None else sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def close(self):
        self.cut([self.server, *self.sockets])


def live_gaps(folder):
    """Those that the ground station would draw from the survey's messages."""
    with Store.open(folder) as store:
        live, pictures = LiveSurvey("drone", store.survey_id), PictureQueue(store)
        pictures.add_all()
        while pictures:
            live.take(*pictures.take(1e9))
    return [np.array(gap) for segment in live.changes(0)["segments"] for gap in segment["gaps"]]


CRACK_UNDER_BLUE = crack((1080, 370), -8, 380, 3, 2)


def blue_wall_survey(folder):
    """A flight over a wall with a patch of blue paint, by a model that takes all that is blue for steel."""
    graph = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        blue (uint8[batch, height, width, 3] tiles) => (float[batch, 2, height, width] output)
            <float[2, 3, 1, 1] blueness = {1, 0, -1, 0, 0, 0}, float[2] least = {-25, -25}> {
            values = Cast <to = 1> (tiles)
            planes = Transpose <perm = [0, 3, 1, 2]> (values)
            logits = Conv (planes, blueness, least)
            output = Sigmoid (logits)
        }""")
    onnx.helper.set_model_props(graph, {"task": "areas", "names": str({0: STEEL, 1: SURROUNDINGS}), "imgsz": "[320]"})
    onnx.save(graph, folder / "blue.onnx")
    image = generate_wall((2200, 700), 94, [crack((450, 200), 75, 300, 4), CRACK_UNDER_BLUE]).image
    image[205:495, 1000:1560] = image[205:495, 1000:1560] * (1, 0.85, 0.6)
    camera, path = Camera(size=(800, 450), sway=0.3), resampled(np.array([(440.0, 350), (1760, 350)]), 30)
    write_video(folder / "blue.mp4", views(image, poses(path, camera, 1), camera, 1))
    survey_of(folder / "blue.mp4", folder / "out", mm_per_px=0.5, materials=str(folder / "blue.onnx"))
    return folder / "out"
