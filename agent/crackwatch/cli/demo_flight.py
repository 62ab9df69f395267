"""A simulated flight through the real pipeline, a broker and the station."""

import itertools
import os
import sys
import tempfile
import threading
import time
import webbrowser
from pathlib import Path
from typing import Any

from crackwatch.config import LinkSettings, Settings
from crackwatch.errors import CrackwatchError
from crackwatch.flight.loop import run
from crackwatch.flight.results import SurveyResult
from crackwatch.ground.station.server import station
from crackwatch.link.subscriber import subscribed
from crackwatch.model.findings import Crack
from crackwatch.simulate.filming import film
from crackwatch.simulate.flight import Camera
from crackwatch.simulate.wall import generate_wall, with_spall

_DEMO_SEED = 7
_LAST_LOOK_S = 2  # for the page to fetch the finished mosaic
_DEMO_MM_PER_PX = 0.4
_SPALL_CENTRE = (1400, 1300)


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
            with_spall(generate_wall((3600, 1800), _DEMO_SEED, 7), _SPALL_CENTRE, 170, _DEMO_SEED),
            Camera(size=(1280, 720)),
            f"mqtt://{ground.broker}",
        )
        film(wall, video := Path(scratch, "demo-flight.mp4"), camera, _DEMO_SEED, 20)
        print(
            f"Flying. The wall has {len(wall.cracks)} cracks and a spall. A subscriber to {url} receives:", flush=True
        )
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
