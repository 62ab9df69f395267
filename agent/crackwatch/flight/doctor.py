"""The pre-flight check. Each finding that is not in order says what to do."""

import itertools
import queue
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

import numpy as np

from crackwatch.capture.frame import Frame
from crackwatch.capture.lens import Lens
from crackwatch.capture.sources import open_sources
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.findings.finder import CrackFinder
from crackwatch.flight.health import temperature_c
from crackwatch.flight.telemetry import connect_autopilot, needs_range
from crackwatch.flight.watch import Alert, PictureWatch
from crackwatch.infer.engine import TILE_PX
from crackwatch.link.client import Broker, Listener
from crackwatch.link.subscriber import connected
from crackwatch.simulate.wall import sample_wall
from crackwatch.stitch.sharpness import clarity

_CRACK_PX = 1.5  # the narrowest that the flight benchmarks count and measure
_PX_A_FRAME, _USUAL_FPS, _BLUR_PX = 30, 30, 1.5
_HEADROOM = 3  # overlap between tiles, and the rest of the pipeline
_WATCH_S, _CAMERA_S, _AUTOPILOT_S = 2.0, 20, 6
_FLIGHT_MB, _HOT_C, _EARLIEST_YEAR = 2000, 85, 2027


Verdict = Literal["ok", "warning", "FAILED", "skipped"]
Outcome = tuple[Verdict, str]


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    text: str


class Doctor:
    def __init__(self, settings: Settings, crack_mm: float | None = None) -> None:
        self._settings, self._crack_mm = settings, crack_mm
        self._frame: Frame | None = None
        self._fps: float = _USUAL_FPS
        self._finder: CrackFinder | None = None
        self._pixels_s: float | None = None

    def findings(self) -> Iterator[Finding]:
        checks = {
            "camera": (self._camera, "Check its cable, power and address, and that no other program uses it."),
            "scale": (self._scale, "Give --mm-per-px, --marker-mm, or a focal length with --standoff-m or --mavlink."),
            "autopilot": (
                self._autopilot,
                "Check the mavlink address and the port's protocol; docs/jetson.md has the autopilot's settings.",
            ),
            "engines": (self._engines, "Check the backend, detector and segmenter settings."),
            "speed": (self._speed, "Check the backend setting."),
            "broker": (
                self._broker,
                "Check the radio link, the mqtt address, the password and the broker's access list.",
            ),
            "disk": (self._disk, "Choose another --out, or make room."),
            "clock": (self._clock, "Connect to a network with a time server, or run: sudo date -s 'YYYY-MM-DD HH:MM'"),
            "temperature": (self._temperature, "Check the fan, and shade the board."),
            "plan": (self._plan, "Give --focal-px or --focal-35mm, and a source or camera.size."),
        }
        for subject, (check, advice) in checks.items():
            try:
                verdict, text = check()
            except (CrackwatchError, OSError) as error:
                verdict, text = "FAILED", f"{error}. {advice}"
            yield Finding(subject, verdict, text)

    def _camera(self) -> Outcome:
        if not self._settings.source:
            return "skipped", "give a source to check it"
        impatient = self._settings.model_copy(
            update={"camera": self._settings.camera.model_copy(update={"wait": False})}
        )
        (source, *_), _ = open_sources([self._settings.source], impatient)
        deadline = time.monotonic() + _CAMERA_S
        watch, first, alerts, count = PictureWatch(live=source.live), None, list[Alert](), 0
        try:
            for count, frame in enumerate(
                itertools.islice(source.frames(None, lambda: time.monotonic() > deadline), 1 if source.stills else None)
            ):
                self._frame, first = frame, first or frame
                alerts += watch.step(frame, clarity(frame.grey))
                if (elapsed_s := frame.position_s - first.position_s) > _WATCH_S:
                    self._fps = count / elapsed_s
                    break
        finally:
            deadline = 0  # ends the camera's thread
        if not self._frame or (source.live and not source.fingerprint and count < 2):
            raise CrackwatchError(f"no picture from {source.name}")
        text = "{}×{}".format(*self._frame.size) + ("" if source.stills else f" at {self._fps:.0f} frames/s")
        return (
            ("FAILED" if alerts[0].kind == "frozen" else "warning", f"{text}. {alerts[0].text}")
            if alerts
            else ("ok", text)
        )

    def _scale(self) -> Outcome:
        settings, frame = self._settings, self._frame
        if settings.mm_per_px or settings.marker_mm:
            return "ok", "as given" if settings.mm_per_px else "from a marker, once one is in view"
        focal = (
            settings.focal_px or settings.focal_35mm or settings.calibration or (frame and frame.telemetry.focal_35mm)
        )
        if not focal or not (settings.standoff_m or settings.mavlink or (frame and frame.telemetry.distance_m)):
            raise CrackwatchError("this set-up gives no millimetres")
        return "ok", "from the stand-off" if settings.standoff_m else "from a rangefinder, which must face the surface"

    def _autopilot(self) -> Outcome:
        if not self._settings.mavlink:
            return "skipped", "without --mavlink, cracks get no position"
        with closing(connect_autopilot(self._settings)) as autopilot:
            deadline = time.monotonic() + _AUTOPILOT_S
            while (missing := autopilot.missing()) and time.monotonic() < deadline:
                time.sleep(0.05)
            blank = np.zeros((1, 1), np.uint8)
            known = autopilot.with_telemetry(Frame(0, 0, blank, blank.view)).telemetry
        if missing:
            raise CrackwatchError(f"it sends no {', '.join(missing)}")
        if needs_range(self._settings) and not known.distance_m:
            return "warning", "no rangefinder has a reading along the camera's axis. Face a wall, and check again."
        if known.latitude is None:
            return "warning", "it has no position yet. Wait for a satellite fix."
        return "ok", "it sends position and attitude" + (
            f"; the range is {known.distance_m:.2f} m" if known.distance_m else ""
        )

    def _engines(self) -> Outcome:
        self._finder, wall = CrackFinder(self._settings), sample_wall(TILE_PX)
        true = wall.cracks[0]
        if not any(
            abs(crack.angle_deg - true.angle_deg) < 5 and crack.length_px > 0.7 * true.length_px
            for crack in self._finder(wall.image).cracks
        ):
            raise CrackwatchError("the models miss the built-in crack")
        return "ok", f"{self._finder.inspector.backend} finds the built-in crack"

    def _speed(self) -> Outcome:
        if not self._finder:
            return "skipped", "it needs working engines"
        frame, began = np.tile(sample_wall(TILE_PX).image, (2, 4, 1))[:1080, :1920], time.perf_counter()
        self._finder.inspector.inspect(frame)
        self._pixels_s = frame.size / 3 / (time.perf_counter() - began)
        text = f"the networks inspect {self._pixels_s / 1e6:.1f} Mpx/s"
        if self._pixels_s < _HEADROOM * _PX_A_FRAME * self._fps * (self._frame.size[1] if self._frame else 1080):
            return (
                "warning",
                f"{text}, too few for full speed. Fly slower, use a GPU back end, or raise the power mode (nvpmodel).",
            )
        return "ok", text

    def _broker(self) -> Outcome:
        if not self._settings.mqtt:
            return "skipped", "without --mqtt, results go to the disk only"
        broker, answers = Broker(self._settings.mqtt, self._settings.link), queue.SimpleQueue[str | None]()
        with connected(broker, Listener(acknowledged=lambda _mid, denial: answers.put(denial)), []) as client:
            began = time.perf_counter()
            client.publish(f"crackwatch/{self._settings.device}/doctor", "{}", qos=1)
            try:
                denial = answers.get(timeout=5)
            except queue.Empty:
                denial = "no answer"
            if denial:
                raise CrackwatchError(f"{broker} does not let {self._settings.device} publish ({denial})")
            return "ok", f"{broker} answers in {1000 * (time.perf_counter() - began):.0f} ms"

    def _disk(self) -> Outcome:
        out = (self._settings.out or Path()).resolve()
        folder = next(path for path in (out, *out.parents) if path.exists())
        with closing(tempfile.TemporaryFile(dir=folder)):
            free_mb = shutil.disk_usage(folder).free / 1e6
        text = f"{free_mb / 1000:.1f} GB are free in {folder}"
        if free_mb < self._settings.min_free_mb:
            raise CrackwatchError(f"only {text}")
        return ("ok", text) if free_mb > _FLIGHT_MB else ("warning", f"{text}. Make room: a long flight takes 2 GB.")

    def _clock(self) -> Outcome:
        text = f"it is {(now := datetime.now(timezone.utc)):%Y-%m-%d %H:%M} UTC"
        if now.year < _EARLIEST_YEAR:
            raise CrackwatchError(f"{text}, which is before this program was written")
        asked = shutil.which("timedatectl") and subprocess.run(
            ["timedatectl", "show", "-p", "NTPSynchronized"], capture_output=True, text=True
        )
        if asked and asked.stdout.strip().endswith("=no"):
            return "warning", f"{text}, but no time server has confirmed that. Compare it with your watch."
        return "ok", text

    def _temperature(self) -> Outcome:
        if (degrees := temperature_c()) is None:
            return "skipped", "this computer has no sensor"
        if degrees > _HOT_C:
            raise CrackwatchError(f"{degrees:.0f} °C is hot enough to slow the processors")
        return "ok", f"{degrees:.0f} °C"

    def _plan(self) -> Outcome:
        if not self._crack_mm:
            return "skipped", "give --crack-mm, the narrowest crack wanted, for stand-off, speed and shutter time"
        frame, size = self._frame, self._settings.camera.size
        if not frame and size:
            blank = np.broadcast_to(np.uint8(0), [int(side) for side in size.split("x")][::-1])
            frame = Frame(0, 0, blank, blank.view)
        focal_px = Lens(self._settings).focal_px(frame) if frame else self._settings.focal_px
        if not focal_px:
            raise CrackwatchError("the focal length in pixels is unknown")
        m_per_px = self._crack_mm / _CRACK_PX / 1000
        px_s = min(_PX_A_FRAME * self._fps, (self._pixels_s or np.inf) / _HEADROOM / (frame.size[1] if frame else 1080))
        return "ok", (
            f"for {self._crack_mm:g} mm cracks: stand-off at most {m_per_px * focal_px:.2f} m, "
            f"speed at most {m_per_px * px_s:.2f} m/s, shutter 1/{px_s / _BLUR_PX:.0f} s or faster"
        )
