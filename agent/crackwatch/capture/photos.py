"""Photographs: finding them, ordering them and reading them upright."""

import hashlib
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps

from crackwatch.arrays import Image
from crackwatch.capture.frame import MAX_PIXELS, Bookmark, Frame, Source, fingerprint
from crackwatch.errors import CrackwatchError
from crackwatch.model.keyframe import Telemetry

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}
_UNREADABLE = (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError)
PIL.Image.MAX_IMAGE_PIXELS = MAX_PIXELS


@dataclass(frozen=True)
class Photo:
    path: Path
    telemetry: Telemetry

    def read(self) -> tuple[Image, bytes | None]:
        """The upright picture, and the file itself if it is a JPEG."""
        try:
            content = self.path.read_bytes()
            # Pillow, since OpenCV fills a cut-off JPEG with grey and says nothing.
            with PIL.Image.open(io.BytesIO(content)) as photo:
                if photo.width * photo.height > MAX_PIXELS:
                    raise ValueError(f"it has over {MAX_PIXELS // 10**6} megapixels")
                jpeg = content if photo.format in {"JPEG", "MPO"} else None
                ImageOps.exif_transpose(photo, in_place=True)
                if photo.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
                    return cv2.cvtColor((np.asarray(photo) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR), None
                return cv2.cvtColor(
                    np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB")), cv2.COLOR_RGB2BGR
                ), jpeg
        except _UNREADABLE as error:
            reason = "it is not a picture" if isinstance(error, PIL.UnidentifiedImageError) else error
            raise CrackwatchError(f"{self.path.name} cannot be read: {reason}") from error


def _positive(value: Any) -> float | None:
    return float(value) if value and 0 < float(value) < math.inf else None


def _degrees(gps: dict[int, Any], tag: ExifTags.GPS) -> float | None:
    if len(parts := gps.get(tag, ())) != 3 or not math.isfinite(
        value := sum(float(part) / 60**place for place, part in enumerate(parts))
    ):
        return None
    return -value if gps.get(tag - 1) in {"S", "W"} else value


def _capture_time(exif: dict[int, Any]) -> str | None:
    try:
        taken = datetime.strptime(str(exif.get(ExifTags.Base.DateTimeOriginal)).strip("\0 "), "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None
    fraction = re.match(r"\d+", str(exif.get(ExifTags.Base.SubsecTimeOriginal)))
    return taken.isoformat() + (f".{fraction[0]:0<3.3}" if fraction else "")


def read_telemetry(path: Path) -> Telemetry:
    """EXIF, and the gimbal and rangefinder values that DJI cameras put in XMP."""
    try:
        with PIL.Image.open(path) as photo:
            # Asking a PNG for EXIF that is not in its header would decode all of it.
            tags = photo.getexif() if photo.format != "PNG" or "exif" in photo.info else PIL.Image.Exif()
            exif, gps = tags.get_ifd(ExifTags.IFD.Exif), tags.get_ifd(ExifTags.IFD.GPSInfo)
            xmp = photo.info.get("xmp", b"")
        dji = {
            key.decode(): float(value)
            for key, value in re.findall(rb'drone-dji:(\w+)(?:="|>)([-+]?\d+\.?\d*)["<]', xmp)
        }
        return Telemetry(
            time=_capture_time(exif),
            latitude=_degrees(gps, ExifTags.GPS.GPSLatitude),
            longitude=_degrees(gps, ExifTags.GPS.GPSLongitude),
            altitude_m=dji.get("AbsoluteAltitude", _positive(gps.get(ExifTags.GPS.GPSAltitude))),
            # An EXIF rotation has already taken the camera's quarter turns out of the picture.
            roll_deg=(dji["GimbalRollDegree"] + 45) % 90 - 45 if "GimbalRollDegree" in dji else None,
            pitch_deg=dji.get("GimbalPitchDegree"),
            yaw_deg=dji.get("GimbalYawDegree"),
            distance_m=_positive(dji.get("LRFTargetDistance")),
            focal_35mm=_positive(exif.get(ExifTags.Base.FocalLengthIn35mmFilm)),
        )
    except (*_UNREADABLE, TypeError):
        return Telemetry()  # reading the picture will name a fault that matters


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name.casefold())]


def find_photos(path: Path) -> list[Photo]:
    """One photo, or those of a folder: in capture order, then by name those without a time."""
    if not path.exists():
        raise CrackwatchError(f"{path} does not exist")
    paths = (
        [path]
        if path.is_file()
        else [
            file
            for file in path.iterdir()
            if file.suffix.lower() in PHOTO_SUFFIXES and file.is_file() and not file.name.startswith(".")
        ]
    )
    if not paths:
        raise CrackwatchError(f"{path} holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))})")
    photos = [Photo(file, read_telemetry(file)) for file in sorted(paths, key=_natural_order)]
    return sorted(photos, key=lambda photo: (photo.telemetry.time is None, photo.telemetry.time or ""))


class PhotoFolder(Source):
    stills = True

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._photos = find_photos(path)
        self.name, self.frame_count = path.resolve().name, len(self._photos)
        self.fingerprint = hashlib.sha256(
            "".join(fingerprint(photo.path) for photo in self._photos).encode()
        ).hexdigest()

    def frames(self, resume: Bookmark | None, stopped: Callable[[], bool]) -> Iterator[Frame]:
        for index in range(resume.index if resume else 0, len(self._photos)):
            if stopped():
                return
            photo = self._photos[index]
            try:
                image, jpeg = photo.read()
            except CrackwatchError as error:
                self.problems.append(str(error))
                continue
            yield Frame(
                index,
                index,
                cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
                image.view,
                photo.telemetry,
                photo.path.name,
                jpeg,
            )
        if len(self.problems) == len(self._photos):
            raise CrackwatchError(f"no photo could be read; {self.problems[0]}")
