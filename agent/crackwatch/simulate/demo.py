"""The `demo` and `simulate` commands."""

import itertools
import os
import sys
import tempfile
import threading
import time
import webbrowser
from pathlib import Path
from typing import Any

from crackwatch.capture.photos import find_photos
from crackwatch.config import LinkSettings, Settings
from crackwatch.cracks.crack import Crack
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json
from crackwatch.link.subscriber import subscribed
from crackwatch.pipeline import SurveyResult, run
from crackwatch.simulate.flight import Camera, flight_over, views, write_video
from crackwatch.simulate.wall import Wall, generate_wall
from crackwatch.station.server import station

_DEMO_SEED = 7
_LAST_LOOK_S = 2  # for the page to fetch the finished mosaic
_DEMO_MM_PER_PX = 0.4


def _film(wall: Wall, video: Path, camera: Camera, seed: int, speed_px: float) -> dict[str, Any]:
    flight = flight_over((wall.image.shape[1], wall.image.shape[0]), camera, seed, speed_px)
    write_video(video, views(wall.image, flight, camera, seed))
    return {
        "format": 1,
        "focal_px": camera.focal_px,
        "surface_from_frame": [pose.tolist() for pose in flight],
        "cracks": [
            {
                "path": crack.path.round(2).tolist(),
                "angle_deg": crack.angle_deg,
                "length_px": crack.length_px,
                "width_px": crack.width_px,
            }
            for crack in wall.cracks
        ],
    }


def simulate(video: Path, photo: Path | None, seed: int) -> None:
    truth = video.with_suffix(".truth.json")
    if video.suffix.lower() != ".mp4" or seed < 0:
        raise CrackwatchError("give a video name that ends in .mp4, and a seed of 0 or more")
    if taken := [path for path in (video, truth) if path.exists()]:
        raise CrackwatchError(f"{taken[0]} exists; choose another name")
    wall = Wall(find_photos(photo)[0].read()[0], []) if photo else generate_wall((6600, 2600), seed, 12)
    write_json(truth, _film(wall, video, Camera(), seed, 30))
    print(f"Wrote {video} and {truth}.")


def demo(out: Path | None) -> SurveyResult:
    names = (Path("demo-survey" + (f"-{number}" if number > 1 else "")) for number in itertools.count(1))
    out = out or next(name for name in names if not name.exists())
    if (out / "survey.db").exists():
        raise CrackwatchError(f"{out} already holds a survey; choose another --out")
    stopped = threading.Event()

    def show(topic: str, payload: dict[str, Any]) -> None:
        if topic == "cracks":
            crack = Crack.from_json(payload["crack"])
            print(
                f"  cracks  {payload['event']:9} {crack.title()}, {crack.size_text()}",
                flush=True,
            )
        elif topic in {"alerts", "status"}:
            print(f"  {topic}  {payload.get('text') or payload['state']}", flush=True)
        if payload.get("state") == "stopped":
            stopped.set()

    with tempfile.TemporaryDirectory() as scratch, station(Path(scratch)) as ground:
        assert ground.broker
        print(f"Watch the flight at {ground.url}", flush=True)
        if watched := sys.stdout.isatty() and bool(
            os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY") or sys.platform == "darwin"
        ):
            webbrowser.open(ground.url)
        print("Generating a concrete wall and filming a simulated flight over it...", flush=True)
        wall, camera, url = (
            generate_wall((3600, 1800), _DEMO_SEED, 7),
            Camera(size=(1280, 720)),
            f"mqtt://{ground.broker}",
        )
        _film(wall, video := Path(scratch, "demo-flight.mp4"), camera, _DEMO_SEED, 20)
        print(f"Flying. The wall has {len(wall.cracks)} cracks. A subscriber to {url} receives:", flush=True)
        settings = Settings(
            mqtt=url,
            link=LinkSettings(commands=True),
            device="demo",
            realtime=True,
            mm_per_px=_DEMO_MM_PER_PX,
            focal_px=camera.focal_px,
            bridge="Demo bridge",
            element="abutment 1",
        )
        with subscribed(ground.broker, show):
            result = run(video, out, settings)
            stopped.wait(5)
        time.sleep(_LAST_LOOK_S if watched else 0)
    return result
