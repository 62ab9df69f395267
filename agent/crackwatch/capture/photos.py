"""Photographs: finding them, ordering them and reading them upright."""

import hashlib
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps

from crackwatch.arrays import Image
from crackwatch.capture.frame import MAX_PIXELS, Bookmark, Frame, Source, fingerprint
from crackwatch.errors import CrackwatchError, UnreadableError
from crackwatch.model.keyframe import Telemetry

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif", ".dng"}
_NEEDS = {".heic": "pillow_heif", ".heif": "pillow_heif", ".dng": "rawpy"}
_LASER_IS_NORMAL = re.compile(rb'LRFStatus(?:="|>)Normal')
_UNREADABLE = (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError)
PIL.Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def _missing_reader(path: Path) -> str | None:
    """Loads the library that this kind of file needs. Gives its name if it is not there."""
    if (name := _NEEDS.get(path.suffix.lower())) and not find_spec(name):
        return name
    if name == "pillow_heif":
        import_module(name).register_heif_opener()
    return None


def _developed(path: Path) -> Image:
    import rawpy

    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            if raw.sizes.width * raw.sizes.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS // 10**6} megapixels")
            return np.asarray(cv2.cvtColor(raw.postprocess(use_camera_wb=True), cv2.COLOR_RGB2BGR))
    except rawpy.LibRawError as error:
        raise ValueError("it is not a raw photo that LibRaw knows") from error


def _unidentified(path: Path) -> str:
    tiff = path.suffix.lower() in {".tif", ".tiff"}
    return "it is not a picture" + " of 8 or 16 bits; floating point has no known white" * tiff


@dataclass(frozen=True)
class Photo:
    path: Path
    telemetry: Telemetry

    def read(self) -> tuple[Image, bytes | None]:
        """The upright picture, and the file itself if it is a JPEG."""
        try:
            if missing := _missing_reader(self.path):
                raise ValueError(f'{missing} is not installed; in the checkout, run: pip install ".[photos]"')
            if self.path.suffix.lower() == ".dng":
                return _developed(self.path), None
            content = self.path.read_bytes()
            # Pillow, since OpenCV fills a cut-off JPEG with grey and says nothing.
            with PIL.Image.open(io.BytesIO(content)) as photo:
                if photo.width * photo.height > MAX_PIXELS:
                    raise ValueError(f"it has over {MAX_PIXELS // 10**6} megapixels")
                jpeg = content if photo.format in {"JPEG", "MPO"} else None
                ImageOps.exif_transpose(photo, in_place=True)
                if photo.mode == "F":
                    raise ValueError("its values are floating point, with no known white; save it with 8 or 16 bits")
                if photo.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
                    return cv2.cvtColor((np.asarray(photo) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR), None
                return cv2.cvtColor(
                    np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB")), cv2.COLOR_RGB2BGR
                ), jpeg
        except _UNREADABLE as error:
            reason = _unidentified(self.path) if isinstance(error, PIL.UnidentifiedImageError) else error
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
        _missing_reader(path)
        with PIL.Image.open(path) as photo:
            # Asking a PNG for EXIF that is not in its header would decode all of it.
            tags = photo.getexif() if photo.format != "PNG" or "exif" in photo.info else PIL.Image.Exif()
            exif, gps = tags.get_ifd(ExifTags.IFD.Exif), tags.get_ifd(ExifTags.IFD.GPSInfo)
            xmp = photo.info.get("xmp") or b""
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
            distance_m=_positive(dji.get("LRFTargetDistance")) if _LASER_IS_NORMAL.search(xmp) else None,
            height_m=dji.get("RelativeAltitude"),
            focal_35mm=_positive(exif.get(ExifTags.Base.FocalLengthIn35mmFilm)),
        )
    except (*_UNREADABLE, TypeError):
        return Telemetry()  # reading the picture will name a fault that matters


def natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.as_posix().casefold())]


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
    return in_capture_order(paths)


def in_capture_order(paths: list[Path]) -> list[Photo]:
    photos = [Photo(file, read_telemetry(file)) for file in sorted(paths, key=natural_order)]
    return sorted(photos, key=lambda photo: (photo.telemetry.time is None, photo.telemetry.time or ""))


class PhotoFolder(Source):
    stills = True

    def __init__(self, name: str, photos: list[Photo]) -> None:
        super().__init__()
        self.name, self._photos, self.frame_count, self.began = name, photos, len(photos), photos[0].telemetry.time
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
            raise UnreadableError(f"no photo could be read; {self.problems[0]}")
