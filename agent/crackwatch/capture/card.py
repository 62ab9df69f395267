"""Sorts out a folder as it comes off a drone's card."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from crackwatch.capture.photos import PHOTO_SUFFIXES, natural_order

VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".avi", ".mts", ".m2ts", ".ts", ".webm", ".mpg", ".mpeg", ".h264"}
_UNUSED = {
    r"\.lr[fv]": "it is a low-resolution copy of a video",
    r"\.(arw|avif|cr[23]|gif|gpr|ins[pv]|jxl|nef|orf|raf|rw2|wmv)": "its format is not read; convert it to JPEG or MP4",
}
_OWN_OUTPUT = ("survey.db", "cracks.json", "labels.zip")
_LENS_LETTER = re.compile(r"(?i)DJI_.*\d_([TWZVS])(?:_.*)?")  # thermal, wide, zoom, visible, screen


@dataclass
class Card:
    videos: list[Path] = field(default_factory=list)
    photos: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by the lens's letter
    unused: list[str] = field(default_factory=list)  # each with its reason


def _files(folder: Path, card: Card) -> Iterator[Path]:
    seen = set()
    for parent, folders, files in os.walk(
        folder,
        onerror=lambda error: card.unused.append(f"{error.filename} is not used: {error.strerror}"),
        followlinks=True,
    ):
        place = Path(parent).resolve()
        skipped = place in seen or (Path(parent) != folder and any(name in files for name in _OWN_OUTPUT))
        seen.add(place)
        folders[:] = [] if skipped else [name for name in folders if not name.startswith(".")]
        yield from () if skipped else (Path(parent, name) for name in files if not name.startswith("."))


def read_card(folder: Path) -> Card:
    """All in and below the folder, less what crackwatch itself wrote."""
    card = Card()
    files = sorted(_files(folder, card), key=natural_order)
    if (folder / _OWN_OUTPUT[0]).exists():  # the survey lies beside its videos
        own = re.compile(r"(mosaic|cracks)(-\d+)?\.jpg|keyframes/.*")
        files = [path for path in files if not own.fullmatch(path.relative_to(folder).as_posix())]
    jpegs = {path.with_suffix("") for path in files if path.suffix.lower() in {".jpg", ".jpeg"}}
    for path in files:
        suffix, letter = path.suffix.lower(), (found[1].upper() if (found := _LENS_LETTER.fullmatch(path.stem)) else "")
        reason = next((why for pattern, why in _UNUSED.items() if re.fullmatch(pattern, suffix)), None)
        if suffix in PHOTO_SUFFIXES | VIDEO_SUFFIXES and letter in {"T", "S"}:
            reason = "it is thermal" if letter == "T" else "it is a copy of the pilot's screen"
        elif suffix == ".dng" and path.with_suffix("") in jpegs:
            reason = "its JPEG is used instead"
        if reason:
            card.unused.append(f"{path.relative_to(folder).as_posix()} is not used: {reason}")
        elif suffix in VIDEO_SUFFIXES:
            card.videos.append(path)
        elif suffix in PHOTO_SUFFIXES:
            card.photos[letter].append(path)
    return card
