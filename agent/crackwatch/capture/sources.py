"""Tells from what the user typed which kind of source it is."""

import math
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from crackwatch.capture.cameras import Latest, rtsp_camera, usb_camera, without_secrets
from crackwatch.capture.card import read_card
from crackwatch.capture.frame import Source
from crackwatch.capture.photos import PHOTO_SUFFIXES, PhotoFolder, find_photos, in_capture_order
from crackwatch.capture.video import VideoFile
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError


def _video(path: Path, settings: Settings) -> Source:
    video = VideoFile(path, paced=settings.realtime, from_s=settings.from_s or 0, to_s=settings.to_s or math.inf)
    return Latest(video) if settings.realtime else video


def _from_card(folder: Path, settings: Settings, unused: list[str]) -> list[Source]:
    """In capture order. The photos of each lens are a source of their own."""
    card, sources = read_card(folder), list[Source]()
    for letter, paths in card.photos.items():
        sources.append(PhotoFolder(folder.resolve().name + f" ({letter})" * bool(letter), in_capture_order(paths)))
    for path in card.videos:
        try:
            sources.append(_video(path, settings))
        except CrackwatchError as error:
            card.unused.append(str(error))
    if not sources:
        raise CrackwatchError("; ".join([f"{folder} holds no photos or videos that can be used", *card.unused[:3]]))
    unused += card.unused
    return sorted(sources, key=lambda source: (source.began is None, source.began or ""))


def open_sources(texts: Sequence[str], settings: Settings) -> tuple[list[Source], list[str]]:
    """The sources in order, and each picture or video in a folder that is not used, with the reason."""
    sources, unused = list[Source](), list[str]()
    for text in texts:
        # os.path, unlike Path, answers False for text that is too long to be a file name.
        sources += _from_card(Path(text), settings, unused) if os.path.isdir(text) else [_single(text, settings)]  # noqa: PTH112
    if not sources or (len(sources) > 1 and not all(source.fingerprint for source in sources)):
        raise CrackwatchError("give one camera, or any number of files and folders")
    if (settings.from_s or settings.to_s) and not any(source.fingerprint and not source.stills for source in sources):
        raise CrackwatchError("--from and --to trim video files, and there is none")
    return sources, unused


def _single(text: str, settings: Settings) -> Source:
    if os.path.isfile(text):  # noqa: PTH113
        path = Path(text)
        return (
            PhotoFolder(path.name, find_photos(path))
            if path.suffix.lower() in PHOTO_SUFFIXES
            else _video(path, settings)
        )
    if scheme := re.match(r"(?i)rtsps?://", text):
        return Latest(rtsp_camera(scheme[0].lower() + text[scheme.end() :], settings.camera))
    if text.isdigit() or text.startswith(("/dev/video", "/dev/v4l/")):
        return Latest(usb_camera(f"/dev/video{text}" if text.isdigit() else text, settings.camera))
    if re.match(r"\s*\w+(\s.*)?!", text, re.DOTALL):
        if sys.platform != "linux":
            raise CrackwatchError("a GStreamer pipeline needs Linux")
        from crackwatch.capture.gstreamer import gstreamer_camera

        return Latest(gstreamer_camera(text, settings.camera))
    raise CrackwatchError(
        f"source {without_secrets(text)} does not exist; "
        "give a video, a photo folder, an RTSP URL, a camera or a GStreamer pipeline"
    )
