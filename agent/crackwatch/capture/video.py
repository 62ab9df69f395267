"""Video files, and the decoding that cameras share with them."""

import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import av.filter
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange

from crackwatch.capture.dji_subtitles import Subtitles
from crackwatch.capture.flicker import evened, row_gains
from crackwatch.capture.frame import MAX_PIXELS, MOST_SPARED, Bookmark, Frame, Source, fingerprint
from crackwatch.errors import CrackwatchError, UnreadableError

_PLANAR_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}
_TEXT_FORMATS = {"tty", "bin", "xbin", "idf", "adf"}  # FFmpeg would draw these files' characters
_VIDEO_BLACK = 16  # the luma of no light, unless the picture uses the full range
_USUAL_FPS, _MOST_STRETCH = 30, 3
_DECODERS = 8  # each works on a frame, so decoding goes on while a frame is tracked
# Cameras write tags in any encoding. Python 3.10's PyAV must be told to bear with that; from 19 it has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class _Thinning:
    """Leaves frames that no other refers to undecoded, and counts them. Long runs of them put an end to that."""

    def __init__(self, allowed: Callable[[], bool]) -> None:
        self._allowed, self._at_risk, self._longest_run = allowed, list[int](), 0

    def before(self, packet: "av.Packet[av.VideoStream]", stream: av.VideoStream) -> None:
        thin = packet.pts is not None and self._longest_run <= MOST_SPARED and self._allowed()
        stream.codec_context.skip_frame = "NONREF" if thin else "DEFAULT"
        if thin:
            self._at_risk.append(packet.pts or 0)

    def undecoded_before(self, pts: int | None) -> int:
        if pts is None:
            return 0
        run, self._at_risk = sum(each < pts for each in self._at_risk), [each for each in self._at_risk if each > pts]
        self._longest_run = max(self._longest_run, run)
        return run


def _as_stored(container: InputContainer, thinning: _Thinning | None) -> Iterator[tuple[av.VideoFrame, bool]]:
    stream = container.streams.video[0]
    stream.codec_context.options["max_pixels"] = str(MAX_PIXELS)
    damaged = False
    for packet in container.demux(stream):
        if thinning:
            thinning.before(packet, stream)
        try:
            pictures = stream.decode(packet)
        except av.InvalidDataError:
            damaged = True
            continue
        for picture in pictures:
            # Each frame is built on those before it, so damage lasts until one that stands alone.
            damaged = picture.is_corrupt or (damaged and not picture.key_frame)
            yield picture, damaged


def _deinterlaced(picture: av.VideoFrame) -> av.VideoFrame:
    """Its first field alone. The second is from another moment, and would show each crack twice."""
    graph = av.filter.Graph()
    source = graph.add_buffer(None, picture.width, picture.height, picture.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("field", "top"), graph.add("buffersink")).configure()
    graph.vpush(picture)
    return graph.vpull().reformat(height=picture.height, interpolation="BICUBIC")


def plain(stored: av.VideoFrame, aspect: float, *, interlaced: bool) -> av.VideoFrame:
    """Progressive, and with square pixels."""
    picture = _deinterlaced(stored) if interlaced else stored
    if aspect != 1 and 1 / _MOST_STRETCH < aspect < _MOST_STRETCH:
        return picture.reformat(width=round(picture.width * aspect / 2) * 2, interpolation="BICUBIC")
    return picture


def decoded(container: InputContainer, thinning: _Thinning | None = None) -> Iterator[tuple[av.VideoFrame, bool]]:
    """Each picture, and whether it is damaged. A decoder that shares out slices among threads cannot tell that."""
    stream = container.streams.video[0]
    for stored, damaged in _as_stored(container, thinning):
        yield plain(stored, float(stream.sample_aspect_ratio or 1), interlaced=stored.interlaced_frame), damaged


def as_frame(picture: av.VideoFrame, index: int, position_s: float) -> Frame:
    plane = (picture if picture.format.name in _PLANAR_LUMA else picture.reformat(format="gray")).planes[0]
    luma = np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)[: picture.height, : picture.width]
    turns = round(picture.rotation / 90) % 4
    black = 0 if picture.color_range == ColorRange.JPEG else _VIDEO_BLACK
    gains = row_gains(luma, black)
    luma = evened(luma, gains, black)
    return Frame(
        index,
        position_s,
        np.ascontiguousarray(np.rot90(luma, turns)) if turns else luma,
        lambda: np.ascontiguousarray(np.rot90(evened(picture.to_ndarray(format="bgr24"), gains), turns)),
        timestamp=picture.pts,
        flickers=gains is not None,
    )


def _stated_duration_s(container: InputContainer, fps: float) -> float | None:
    """What the header promises. For an AVI file, the stream's duration is only guessed from the size."""
    stream = container.streams.video[0]
    if "avi" in container.format.name and stream.frames:
        return stream.frames / fps
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if clock := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]) - _start_s(stream)
    return container.duration / av.time_base if container.duration and len(container.streams) == 1 else None


def _start_s(stream: av.VideoStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


class VideoFile(Source):
    def __init__(self, path: Path, *, paced: bool = False, from_s: float = 0, to_s: float = math.inf) -> None:
        super().__init__()
        self._path, self._paced, self._from_s, self._to_s, self.name = path, paced, from_s, to_s, path.name
        with self._open() as container:
            stream = container.streams.video[0]
            self.frame_count = stream.frames or None
            self._fps = float(stream.average_rate or stream.guessed_rate or _USUAL_FPS)
            self._duration_s = _stated_duration_s(container, self._fps)
            self._seekable = "mp4" in container.format.name or "matroska" in container.format.name
            self._subtitles = Subtitles.of(path, container)
            self.began = self._subtitles.at(0).time or container.metadata.get("creation_time")
        if self._duration_s and from_s >= self._duration_s:
            raise CrackwatchError(f"{path.name} ends after {self._duration_s:.1f} s, before --from")
        # Another stretch of the same file is another source.
        self.fingerprint = fingerprint(path) + (f" {from_s:g} to {to_s:g}" if from_s or to_s < math.inf else "")

    def _open(self) -> InputContainer:
        try:
            container: InputContainer = av.open(
                f"file:{self._path}", options={"protocol_whitelist": "file"}, **_ANY_TAGS
            )
        except av.FFmpegError as error:
            raise CrackwatchError(f"{self._path} is not a readable video: {error.strerror}") from error
        if not container.streams.video or container.format.name in _TEXT_FORMATS:
            container.close()
            raise CrackwatchError(f"{self._path} holds no video")
        return container

    def frames(self, resume: Bookmark | None, stopped: Callable[[], bool]) -> Iterator[Frame]:
        began_at = None
        for frame in self._from(resume):
            if self._paced:
                began_at = time.monotonic() - frame.position_s if began_at is None else began_at
                time.sleep(min(max(began_at + frame.position_s - time.monotonic(), 0), 1))
            if stopped():
                return
            yield replace(frame, telemetry=self._subtitles.at(frame.position_s), read_at=time.monotonic())

    def _from(self, resume: Bookmark | None) -> Iterator[Frame]:
        damaged: list[int] = []
        index, position_s, skips = 0, 0.0, False
        thinning = _Thinning(lambda: self.spare > 0 and self._seekable)

        with self._open() as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", _DECODERS
            start_s = _start_s(stream)
            sought = resume.timestamp if resume and self._seekable else None
            try:
                if resume and sought is not None:
                    container.seek(sought, stream=stream)
                    index = resume.index
                elif skips := bool(self._from_s and self._seekable and stream.time_base):
                    container.seek(int((start_s + self._from_s) / float(stream.time_base or 1)), stream=stream)
                for picture, is_damaged in decoded(container, thinning):
                    index += (undecoded := thinning.undecoded_before(picture.pts))
                    if sought is not None and picture.pts is not None and picture.pts < sought:
                        continue
                    position_s = index / self._fps if picture.time is None else picture.time - start_s
                    if skips:
                        index, skips = round(position_s * self._fps), False
                    if position_s > self._to_s:
                        return
                    if (not resume or index >= resume.index) and position_s >= self._from_s:
                        damaged += [index] if is_damaged else []
                        yield replace(as_frame(picture, index, position_s), spared=undecoded, damaged=is_damaged)
                    index += 1
            except av.FFmpegError:
                damaged.append(index)
        if index == 0:
            raise UnreadableError(f"{self._path} holds no frame that can be decoded")
        if self._duration_s and position_s + 1 / self._fps < self._duration_s - 0.5:
            self.problems.append(f"{self.name} is cut off after {position_s:.1f} s of {self._duration_s:.1f} s")
        elif damaged:
            self.problems.append(f"{self.name} is damaged in {len(damaged)} frames, first near frame {damaged[0]}")
