"""The telemetry that DJI drones write to an .SRT file beside each video."""

import bisect
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from crackwatch.model.keyframe import Telemetry

_NUMBER = r"([-+]?\d+(?:\.\d+)?)"
_CUE_START = re.compile(r"^\s*\d+[ \t]*\n(?=\s*\S)", re.MULTILINE)
_SHOWN_FROM = re.compile(r"(\d+):(\d\d):(\d\d)[,.](\d+)\s*-->")
_CLOCK = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_GPS = re.compile(rf"(?:GPS|RTK) ?\({_NUMBER}, ?{_NUMBER}, ?[-\d.]+(M?)\)")
_GIMBAL = re.compile(rf"G\.PRY ?\({_NUMBER}\D*?, ?{_NUMBER}\D*?, ?{_NUMBER}")
_STALE_S = 2.0  # a cut-off file says nothing about the rest of the flight


def _named(cue: str, *names: str) -> float | None:
    for name in names:
        if found := re.search(rf"(?<![\w.]){name}(?: ?: ?| ){_NUMBER}(?=[^\d.])", cue, re.IGNORECASE):
            return float(found[1])
    return None


def _clock(cue: str) -> datetime | None:
    if not (found := _CLOCK.search(cue)):
        return None
    year, month, day, hour, minute, second, milli = (int(part or 0) for part in found.groups())
    try:
        return datetime(year, month, day, hour, minute, second, milli * 1000)
    except ValueError:
        return None


def _position(cue: str) -> tuple[float | None, float | None]:
    latitude, longitude = _named(cue, "latitude"), _named(cue, "longt?itude")
    if gps := _GPS.search(cue):
        # Longitude comes first, except in the Matrice dialect, whose third value ends in M.
        longitude, latitude = float(gps[1]), float(gps[2])
        if gps[3] or abs(latitude) > 90:
            longitude, latitude = latitude, longitude
    if (
        latitude is None
        or longitude is None
        or abs(latitude) > 90
        or abs(longitude) > 180
        or latitude == longitude == 0
    ):
        return None, None
    return latitude, longitude


def parse_cue(cue: str) -> Telemetry:
    latitude, longitude = _position(cue)
    gimbal = _GIMBAL.search(cue)
    pitch, roll, yaw = (
        map(float, gimbal.groups()) if gimbal else (_named(cue, f"gb_{axis}") for axis in ("pitch", "roll", "yaw"))
    )
    clock = _clock(cue)
    return Telemetry(
        time=clock.isoformat(timespec="milliseconds") if clock else None,
        latitude=latitude,
        longitude=longitude,
        altitude_m=_named(cue, "abs_alt", "altitude", "BAROMETER", "Hb", "H"),
        roll_deg=roll,
        pitch_deg=pitch,
        yaw_deg=yaw,
    )


@dataclass(frozen=True)
class Subtitles:
    starts_s: list[float]
    cues: list[str]

    @classmethod
    def beside(cls, video: Path) -> "Subtitles":
        wanted = f"{video.stem}.srt".casefold()
        path = next((file for file in video.parent.iterdir() if file.name.casefold() == wanted), None)
        return cls.read(path) if path else cls([], [])

    @classmethod
    def read(cls, path: Path) -> "Subtitles":
        timed, first_clock = [], None
        for cue in _CUE_START.split(path.read_text("utf-8-sig", "replace")):
            if shown := _SHOWN_FROM.search(cue):
                timed.append((int(shown[1]) * 3600 + int(shown[2]) * 60 + float(f"{shown[3]}.{shown[4]}"), cue))
            elif clock := _clock(cue):  # one dialect has only the clock
                first_clock = first_clock or clock
                timed.append(((clock - first_clock).total_seconds(), cue))
        timed.sort(key=lambda pair: pair[0])
        return cls([start for start, _ in timed], [cue for _, cue in timed])

    def at(self, position_s: float) -> Telemetry:
        index = max(bisect.bisect_right(self.starts_s, position_s + 0.002) - 1, 0)
        if not self.cues or abs(position_s - self.starts_s[index]) > _STALE_S:
            return Telemetry()
        return parse_cue(self.cues[index])
