"""Kills the agent and cuts its link at random, and checks that nothing is lost or doubled.

Run: python benchmarks/faults.py [FAULTS]
"""

import logging
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from measuring import machine

import crackwatch
from crackwatch.link.client import Broker
from crackwatch.link.embedded_broker import embedded_broker
from crackwatch.simulate.flight import Camera, flight_over
from crackwatch.simulate.wall import generate_wall

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import support

logging.disable(logging.WARNING)  # each cut would be announced
_WALL = (2200, 1300)
_PRELOADED = [
    "crackwatch.flight.loop",
    "onnxruntime",
    "scipy.ndimage",
    "scipy.optimize",
    "skimage.morphology",
    "support",
]


def fly_once(shot: support.Film, url: str, chance: random.Random, faults: Counter[str]) -> None:
    processes = multiprocessing.get_context("forkserver")  # so that a start takes no time for imports
    processes.set_forkserver_preload(_PRELOADED)
    with (
        tempfile.TemporaryDirectory() as scratch,
        support.inbox(url) as heard,
        closing(support.Relay(Broker(url).port)) as radio,
    ):
        out, settings = Path(scratch), crackwatch.load_settings(mqtt=radio.url, mm_per_px=0.4)
        while not (
            (out / "survey.json").exists() and heard.states[-1:] == ["stopped"] and not (out / ".unfinished").exists()
        ):
            heard.append(("status", {"state": "launched"}))
            (agent := processes.Process(target=crackwatch.run, args=(shot.video, out, settings))).start()
            support.eventually(lambda: heard.states[-1] != "launched" or not agent.is_alive())
            while agent.is_alive():
                agent.join(chance.expovariate(3))
                kind = chance.choice(["kills", "cuts", "cuts"])
                if agent.is_alive() and (kind == "kills" or radio.sockets):  # a link that is down cannot be cut
                    faults[kind] += 1
                    radio.silent = chance.random() < 0.5  # what is on its way is then lost, in both directions
                    time.sleep(chance.uniform(0, 0.1) * radio.silent)
                    if kind == "kills":
                        agent.kill()
                        agent.join()
                    radio.cut()
                    radio.sockets, radio.silent = [], False
            assert agent.exitcode in {0, -9}
            time.sleep(0.05)
        survey = support.read_survey(out)
        support.assert_each_crack_once(survey, shot)
        support.assert_replay_gives(heard.on("cracks"), survey)
        for topic in ("cracks", "alerts"):
            stored = support.events(out, topic)
            assert all(message == stored[message["seq"] - 1] for message in heard.on(topic))
            assert support.first_arrivals(heard.on(topic)) == [event["seq"] for event in stored]
        rules = [(alert["crack_id"], alert["rule"]) for alert in stored if alert["kind"] == "crack"]
        assert len(rules) == len(set(rules))


def main(wanted: int) -> None:
    camera, chance, faults = Camera(size=(960, 540)), random.Random(301), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch, embedded_broker() as url:
        shot = support.film(
            Path(scratch, "wall.mp4"), generate_wall(_WALL, 3, 4), flight_over(_WALL, camera, 3), camera
        )
        flights = 0
        while faults.total() < wanted:
            fly_once(shot, url, chance, faults)
            flights += 1
            print(
                f"{flights} flights, {faults['kills']} kills, {faults['cuts']} link cuts: none lost or doubled",
                flush=True,
            )


if __name__ == "__main__":
    print(machine())
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
