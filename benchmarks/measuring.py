"""What the benchmarks share: films that are kept between runs, and whole processes under a stopwatch."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from crackwatch.arrays import Image
from crackwatch.model.geometry import Size
from crackwatch.simulate.flight import Camera, flight_over, views, write_video
from crackwatch.simulate.wall import generate_wall

KEPT = Path(os.environ.get("CRACKWATCH_FILMS", "runs/films"))
CRACKWATCH = [sys.executable, "-m", "crackwatch"]
WALL = (6600, 2600)


def film(name: str, pictures: Callable[[], Iterable[Image]], fps: int = 30, kbit_s: int | None = None) -> Path:
    if not (video := KEPT / f"{name}.mp4").exists():
        print(f"filming {name}...", file=sys.stderr, flush=True)
        KEPT.mkdir(parents=True, exist_ok=True)
        write_video(partial := KEPT / "partial.mp4", pictures(), fps, kbit_s)
        partial.replace(video)
    return video


def flight(
    name: str,
    wall: Size = WALL,
    frame: Size = (1920, 1080),
    cracks: int = 12,
    seed: int = 201,
    photo: Image | None = None,
) -> Path:
    """Lanes over a generated wall, or a photograph, at 30 px a frame."""
    camera = Camera(frame)
    return film(
        name,
        lambda: views(generate_wall(wall, seed, cracks, photo).image, flight_over(wall, camera, seed), camera, seed),
    )


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    output: str


def _once(command: Sequence[object]) -> Timing:
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        process = subprocess.Popen(
            [out if word == "OUT" else str(word) for word in command],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        assert process.stdout
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"this failed: {command}")
        return Timing(time.perf_counter() - began, usage.ru_maxrss / 1024, output.strip())


def in_turn(*commands: Sequence[object], repeats: int = 3) -> list[Timing]:
    """Each one's median run. They take turns, so that a slow spell of the machine falls on all alike.

    OUT in a command stands for a new, empty folder.
    """
    rounds = [list(map(_once, commands)) for _ in range(repeats)]
    return [sorted(runs, key=lambda run: run.seconds)[repeats // 2] for runs in zip(*rounds, strict=True)]


def timed(*command: object, repeats: int = 1) -> Timing:
    return in_turn(command, repeats=repeats)[0]


def machine() -> str:
    names = [
        line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    processor, cores = names[0] if names else platform.machine(), len(os.sched_getaffinity(0))
    return f"{processor}, {cores} cores, Python {platform.python_version()}"
