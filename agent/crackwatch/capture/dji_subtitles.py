"""The telemetry that DJI drones write to an .SRT file beside each video, or to a subtitle track within it."""

import bisect
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard

from crackwatch.model.keyframe import Telemetry

_NUMBER = r"([-+]?\d+(?:\.\d+)?)"
_CUE_START = re.compile(r"^\s*\d+[ \t]*\n(?=\s*\S)", re.MULTILINE)
_SHOWN_FROM = re.compile(r"(\d+):(\d\d):(\d\d)[,.](\d+)\s*-->")
_CLOCK = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_GPS = re.compile(rf"(?:GPS|RTK) ?\({_NUMBER}, ?{_NUMBER}, ?[-\d.]+(M?)\)")
_GIMBAL = re.compile(rf"G\.PRY ?\({_NUMBER}\D*?, ?{_NUMBER}\D*?, ?{_NUMBER}")
_NO_ZOOM, _SHORTEST_35MM = 10_000, 10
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


def _focal_35mm(cue: str) -> float | None:
    """Older drones write tenths of a millimetre, with no decimal point."""
    if not (found := re.search(r"focal_len ?: ?(\d+)(\.\d+)?\]", cue)):
        return None
    focal_35mm = float(found[1] + found[2]) if found[2] else int(found[1]) / 10
    zoom = _named(cue, "dzoom_ratio") or 1
    return focal_35mm * (zoom / _NO_ZOOM if zoom >= _NO_ZOOM else zoom) if focal_35mm >= _SHORTEST_35MM else None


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
        altitude_m=_named(cue, "abs_alt", "altitude"),
        height_m=_named(cue, "rel_alt", "BAROMETER", "Hb", "H"),
        focal_35mm=_focal_35mm(cue),
        roll_deg=roll,
        pitch_deg=pitch,
        yaw_deg=yaw,
    )


@dataclass(frozen=True)
class Subtitles:
    starts_s: list[float]
    cues: list[str]

    @classmethod
    def of(cls, video: Path, container: InputContainer) -> "Subtitles":
        wanted = f"{video.stem}.srt".casefold()
        path = next((file for file in video.parent.iterdir() if file.name.casefold() == wanted), None)
        return cls.read(path) if path else cls._within(container)

    @classmethod
    def _within(cls, container: InputContainer) -> "Subtitles":
        starts_s, cues = list[float](), list[str]()
        for track in container.streams.subtitles[:1]:
            for stream in container.streams:
                stream.discard = Discard.default if stream is track else Discard.all
            with suppress(av.FFmpegError):  # reading the pictures will name the damage
                for packet in container.demux(track):
                    if packet.pts is not None and packet.time_base:
                        starts_s.append(float(packet.pts * packet.time_base))
                        cues.append(bytes(packet).decode("utf-8", "replace") + "\n")
        return cls(starts_s, cues)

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
