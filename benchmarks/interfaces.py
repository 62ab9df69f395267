"""Each interface on small and large inputs. Run: python benchmarks/interfaces.py [CASE ...]"""

import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from measuring import CRACKWATCH, KEPT, WALL, film, flight, machine, timed

from crackwatch.capture.frame import MOST_SPARED
from crackwatch.capture.gstreamer import gstreamer_camera
from crackwatch.config import CameraSettings
from crackwatch.ground.station.server import station
from crackwatch.link.client import Broker
from crackwatch.link.embedded_broker import embedded_broker
from crackwatch.link.subscriber import subscribed
from crackwatch.model.geometry import inside, project, resampled
from crackwatch.simulate import scoring
from crackwatch.simulate.flight import FPS, Camera, flight_over, poses, views
from crackwatch.simulate.pier import pier_views
from crackwatch.simulate.scenes import SCENES
from crackwatch.simulate.strokes import crack_path
from crackwatch.simulate.wall import TrueCrack, generate_wall

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import Relay, eventually

Heard = list[tuple[float, str, dict[str, Any]]]


@contextmanager
def listening() -> Iterator[tuple[Broker, Heard]]:
    heard: Heard = []
    with embedded_broker() as url, subscribed(Broker(url), lambda *message: heard.append((time.time(), *message))):
        yield Broker(url), heard


def happened_at(payload: dict[str, Any]) -> float:
    return np.datetime64(payload["time"].rstrip("Z"), "ms").astype(int) / 1000


def start_up() -> None:
    print(f"--help: {timed(*CRACKWATCH, '--help', repeats=5).seconds:.2f} s")
    with listening() as (broker, heard), tempfile.TemporaryDirectory() as out:
        began, agent = (
            time.time(),
            subprocess.Popen(
                [*CRACKWATCH, "run", "/dev/video97", "--out", out, "--mqtt", f"mqtt://{broker}"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ),
        )
        blind_at = eventually(lambda: next((at for at, _, payload in heard if payload.get("state") == "blind"), None))
        agent.terminate()
        agent.wait()
    print(f"no camera at start: blind after {blind_at - began:.2f} s")


def latency() -> None:
    video, cracks, camera = flight("three-lanes"), generate_wall(WALL, 201, 12).cracks, Camera()
    poses = flight_over(WALL, camera, 201)
    for name, bytes_s in (("a fast link", None), ("64 kbit/s", 8000)):
        with (
            listening() as (broker, heard),
            closing(Relay(broker.port, bytes_s)) as radio,
            tempfile.TemporaryDirectory() as out,
        ):
            began = time.time()
            said = timed(
                *CRACKWATCH, "run", video, "--realtime", "--out", out, "--mqtt", radio.url
            ).output.splitlines()[0]
            survey = json.loads(Path(out, "survey.json").read_text())
        first_frame_at = next(happened_at(payload) for _, _, payload in heard if payload.get("state") == "running")
        events, delays = [(at, payload) for at, topic, payload in heard if topic == "cracks"], []
        for true, (found,) in scoring.paired(survey, poses, cracks):
            middle = true.path[len(true.path) // 2]
            entered = next(
                index for index, pose in enumerate(poses) if inside(project(np.linalg.inv(pose), middle), camera.size)
            )
            delays.append(
                next(at for at, event in events if event["crack"]["id"] == found["id"]) - first_frame_at - entered / FPS
            )
        print(
            f"{name}: first frame after {first_frame_at - began:.2f} s; "
            f"midpoint to subscriber {np.percentile(delays, 95):.2f} s "
            f"(95th percentile of {len(delays)}); "
            f"slowest event on the link {max(at - happened_at(event) for at, event in events):.2f} s. {said}"
        )


def turns() -> None:
    """Live in 1080p, round corners and back to where the flight began."""
    camera = Camera()
    square = film("square-pier-1080p", lambda: SCENES["square-pier"](camera, 207, None).views())
    drum = film("round-pier", lambda: pier_views(generate_wall((7000, 1200), 207, 6).image, camera, 1.25, 20, 207))
    for video in (square, drum):
        said = timed(*CRACKWATCH, "run", video, "--realtime", "--out", "OUT").output.splitlines()
        print(f"{video.stem}: {said[0]} {said[1]}")


def pipeline() -> None:
    """What it costs to take 4K frames from GStreamer, which here only repeats one picture."""
    caps, seconds = "video/x-raw,format=I420,width=3840,height=2160,framerate=30/1", 10
    text = f"videotestsrc num-buffers=1 ! {caps} ! imagefreeze is-live=true num-buffers={seconds * FPS}"
    for spare in (0, MOST_SPARED):
        source, before = gstreamer_camera(text, CameraSettings(wait=False)), sum(os.times()[:4])
        source.spare = spare
        taken = sum(1 for _ in source.frames(None, lambda: False))
        print(
            f"sparing {spare} in a row: {taken * 3840 * 2160 * 1.5 / seconds / 1e6:.0f} MB/s, "
            f"and {(sum(os.times()[:4]) - before) / seconds:.2f} of a core in both processes"
        )


def length() -> None:
    short, long = (
        timed(*CRACKWATCH, "run", flight(f"girder-{px}", (px + 2000, 1160), cracks=px // 1200), "--out", "OUT")
        for px in (4000, 40_000)
    )
    print(
        f"4,000 px: {short.seconds:.1f} s. 40,000 px: {long.seconds:.1f} s, "
        f"{long.seconds / short.seconds:.1f} times as long, {long.peak_mb:.0f} MB"
    )


def photos() -> None:
    for name, (width, height), count in (("20-mpx", (5472, 3648), 12), ("48-mpx", (8000, 6000), 2)):
        if not (folder := KEPT / f"{count}-of-{name}").exists():
            folder.mkdir(parents=True)
            step = int(0.35 * width)  # the wall is drawn at half size, a piece at a time; photos overlap by 30%
            wall = generate_wall((step, height // 2), 1000, 1).image
            for index in range(count):
                wall = np.hstack([wall, generate_wall((step, height // 2), 1001 + index, 1).image])[:, -width // 2 :]
                cv2.imwrite(str(folder / f"{index:03}.jpg"), cv2.resize(wall, (width, height)))
        for command in ("run", "segment"):
            timing = timed(*CRACKWATCH, command, folder, "--out", "OUT")
            print(
                f"{command}, {count} photos of {name}: {timing.seconds / count:.1f} s each, "
                f"{timing.peak_mb:.0f} MB. {timing.output.splitlines()[0][:45]}"
            )
    with tempfile.TemporaryDirectory() as small:
        cv2.imwrite(f"{small}/a.jpg", generate_wall((1000, 750), 204, 1).image)
        print(f"segment, one small photo: {timed(*CRACKWATCH, 'segment', small, '--out', 'OUT').seconds:.2f} s")


def _scattered(size: tuple[int, int], pitch: int, length_px: float) -> list[TrueCrack]:
    rng = np.random.default_rng(205)
    starts = [(x, y) for x in range(200, size[0] - 200, pitch) for y in range(150, size[1] - 100, pitch)]
    paths = (crack_path(rng, np.zeros(2), rng.uniform(0, 7), length_px, grain_px=3.5, roughness=0.09) for _ in starts)
    return [TrueCrack(path - path.mean(axis=0) + start, 3) for path, start in zip(paths, starts, strict=True)]


def _flown_over(name: str, size: tuple[int, int], cracks: list[TrueCrack], speed_px: float) -> Path:
    return film(
        name,
        lambda: views(
            generate_wall(size, 205, cracks).image, flight_over(size, Camera(), 205, speed_px), Camera(), 205
        ),
    )


def tenfold() -> None:
    """One connected map pattern, and photos that have nothing in common, each at two sizes."""
    patterns = [
        _flown_over(f"pattern-{size[0]}", size, _scattered(size, 130, 280), 60)
        for size in ((1900, 1160), (19_000, 1160))
    ]
    for count in (10, 100):
        if not (folder := KEPT / f"unrelated-{count}").exists():
            folder.mkdir()
            for seed in range(count):
                cv2.imwrite(str(folder / f"{seed:03}.jpg"), generate_wall((1200, 900), 3000 + seed, 1).image)
    for name, sources in (
        ("map pattern", patterns),
        ("unrelated photos", [KEPT / "unrelated-10", KEPT / "unrelated-100"]),
    ):
        small, large = (timed(*CRACKWATCH, "run", each, "--out", "OUT", "--mm-per-px", 0.4) for each in sources)
        print(
            f"{name}: {small.seconds:.1f} s, and {large.seconds:.1f} s for ten times as much. "
            f"{large.output.splitlines()[0]}"
        )


def _crowded(folder: Path, copy: Path, count: int = 5000) -> Path:
    """With its cracks repeated under new ids."""
    with closing(sqlite3.connect(shutil.copytree(folder, copy) / "survey.db")) as database, database:
        rows = database.execute("SELECT record, anchors FROM findings WHERE kind = 'crack'").fetchall()
        database.execute("DELETE FROM findings")
        for key, (record, anchors) in zip(range(1, count + 1), itertools.cycle(rows)):
            row = key, json.dumps(json.loads(record) | {"id": key}), anchors
            database.execute("INSERT INTO findings (kind, id, record, anchors) VALUES ('crack', ?, ?, ?)", row)
    return copy


def _review(folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as state, sync_playwright() as playwright:
        page, began = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            time.perf_counter(),
        )
        with station(Path(state), folder=folder) as ground:
            page.goto(ground.url)
            page.wait_for_selector("#photo", state="attached", timeout=0)
            opened_s, steps_s = time.perf_counter() - began, []
            for _ in range(10):
                time.sleep(0.5)
                title, began = page.inner_text("#title"), time.perf_counter()
                page.keyboard.press("a")
                page.wait_for_function(
                    "(was) => title.innerText !== was && document.getElementById('photo')", arg=title
                )
                steps_s.append(time.perf_counter() - began)
    print(
        f"review: opens in {opened_s:.1f} s; "
        f"from a verdict to the next photo {np.median(steps_s):.2f} s, at worst {max(steps_s):.2f}"
    )


def _commands_on(video: Path, scratch: Path) -> None:
    out, live = scratch / "out", flight("three-lanes")
    survey = timed(*CRACKWATCH, "run", video, "--out", out)
    print(f"run: {survey.seconds:.1f} s, {survey.peak_mb:.0f} MB. {survey.output.splitlines()[1]}")
    with embedded_broker() as url:
        for name, *words in (
            ("report", out),
            ("compare", out, shutil.copytree(out, scratch / "copy")),
            ("edit", out, "--finding", 1, "--verdict", "rejected"),
            ("finish", out),
            ("publish", out, "--mqtt", url),
        ):
            print(f"  {name}: {timed(*CRACKWATCH, name, *words).seconds:.1f} s")
    known, began = len(list(out.glob("keyframes/*"))), time.perf_counter()
    agent = subprocess.Popen([*CRACKWATCH, "run", live, "--realtime", "--out", out], stdout=subprocess.DEVNULL)
    eventually(lambda: len(list(out.glob("keyframes/*"))) > known)
    print(f"  resuming {known} keyframes: the first new one after {time.perf_counter() - began:.1f} s")
    began = time.perf_counter()
    agent.terminate()
    print(f"  SIGTERM: exit {agent.wait()} after {time.perf_counter() - began:.1f} s")


def few_and_many_cracks() -> None:
    """Each command, on a wall of short cracks and on one with ten times as many."""
    for name, size in (("hundred", (7000, 1160)), ("thousand", (17_000, 4100))):
        print(f"{len(cracks := _scattered(size, 250, 170))} cracks")
        with tempfile.TemporaryDirectory() as scratch:
            _commands_on(_flown_over(name, size, cracks, 100), Path(scratch))


def review() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        video = flight("girder-40000", (42_000, 1160), cracks=33)
        timed(*CRACKWATCH, "run", video, "--mm-per-px", 0.4, "--out", out := Path(scratch, "out"))
        _review(_crowded(out, Path(scratch, "crowded")))


def fleet() -> None:
    from playwright.sync_api import sync_playwright

    rng = np.random.default_rng(206)
    with (
        tempfile.TemporaryDirectory() as state,
        station(Path(state)) as ground,
        subscribed(ground.broker, lambda *_: None) as client,
    ):
        client.unsubscribe("crackwatch/+/+")
        for device, count in enumerate([5000] + [20] * 19):
            for seq in range(1, count + 1):
                path = crack_path(
                    rng, rng.uniform(0, (30_000, 9000)), rng.uniform(0, 7), 500, grain_px=25, roughness=0.2
                ).round(1)
                crack = {
                    "id": seq,
                    "paths": [path.tolist()],
                    "orientation": "diagonal",
                    "angle_deg": 40,
                    "length_px": 500,
                    "width_px": 2,
                }
                sent = client.publish(
                    f"crackwatch/d{device:02}/cracks",
                    json.dumps({"survey": "s", "seq": seq, "event": "new", "crack": crack}),
                    qos=1,
                )
        sent.wait_for_publish()
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            began = time.perf_counter()
            page.goto(ground.url)
            page.wait_for_selector('#total:text-is("5000")')
            loaded_s, frames_ms = (
                time.perf_counter() - began,
                page.evaluate("""async () => {
                const times = [];
                for (let step = 0; step < 30; step++) {
                    const began = performance.now();
                    document.getElementById(step % 2 ? "zoom-out" : "zoom-in").click();
                    document.getElementById("findings").scrollTop += 5000;
                    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
                    times.push(performance.now() - began);
                }
                return times;
            }"""),
            )
    print(
        f"20 devices, one with 5,000 cracks: loaded in {loaded_s:.1f} s; "
        f"zoom and scroll take {np.median(frames_ms):.0f} ms, at worst {max(frames_ms):.0f}"
    )


def hour() -> None:
    """At 480×270 and 10 frames a second, so that it can be filmed in minutes. All its surface is new."""
    camera, lengths, length_px = Camera((480, 270)), 60, 3000

    def pictures() -> Iterator[Any]:
        wall = generate_wall((length_px, 340), 0, 0).image
        for seed in range(1, lengths + 1):
            wall = np.hstack(
                [wall[:, -600:], generate_wall((length_px, 340), seed, _scattered((length_px, 340), 1500, 200)).image]
            )
            yield from views(
                wall,
                poses(resampled(np.array([(300, 170), (300 + length_px, 170)]), 5)[:-1], camera, seed),
                camera,
                seed,
            )

    video, sizes_mb = film("hour", pictures, 10), []
    with tempfile.TemporaryDirectory() as out:
        agent = subprocess.Popen([*CRACKWATCH, "run", video, "--out", out], stderr=subprocess.DEVNULL)
        while agent.poll() is None and not Path(out, "survey.json").exists():
            sizes_mb.append(int(Path(f"/proc/{agent.pid}/statm").read_text().split()[1]) * 4096 / 1e6)
            time.sleep(1)
        agent.wait()
    print("an hour: MB in each sixth:", *(f"{np.median(part):.0f}" for part in np.array_split(sizes_mb, 6)))


if __name__ == "__main__":
    print(machine())
    cases = (start_up, latency, turns, pipeline, length, photos, tenfold, few_and_many_cracks, review, fleet, hour)
    for case in cases:
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            case()
