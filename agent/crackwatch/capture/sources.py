"""Tells from what the user typed which kind of source it is."""

import os
import re
from pathlib import Path

from crackwatch.capture.cameras import Latest, gstreamer_camera, rtsp_camera, usb_camera, without_secrets
from crackwatch.capture.frame import Source
from crackwatch.capture.photos import PHOTO_SUFFIXES, PhotoFolder
from crackwatch.capture.video import VideoFile
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError


def open_source(text: str, settings: Settings) -> Source:
    path = Path(text)
    # os.path, unlike Path, answers False for text that is too long to be a file name.
    is_file, is_folder = os.path.isfile(text), os.path.isdir(text)  # noqa: PTH112, PTH113
    if is_folder or (is_file and path.suffix.lower() in PHOTO_SUFFIXES):
        return PhotoFolder(path)
    if is_file:
        video = VideoFile(path, paced=settings.realtime)
        return Latest(video) if settings.realtime else video
    if scheme := re.match(r"(?i)rtsps?://", text):
        return Latest(rtsp_camera(scheme[0].lower() + text[scheme.end() :], settings.camera))
    if text.isdigit() or text.startswith(("/dev/video", "/dev/v4l/")):
        return Latest(usb_camera(f"/dev/video{text}" if text.isdigit() else text, settings.camera))
    if re.match(r"\s*\w+(\s.*)?!", text, re.DOTALL):
        return Latest(gstreamer_camera(text, settings.camera))
    raise CrackwatchError(
        f"source {without_secrets(text)} does not exist; "
        "give a video, a photo folder, an RTSP URL, a camera or a GStreamer pipeline"
    )
