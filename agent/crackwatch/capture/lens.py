"""The lens: its focal length, and its distortion from a calibration file or from the flight itself."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from crackwatch.arrays import Array, Image
from crackwatch.capture.frame import Frame
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.model.geometry import Size, grid, resizing, with_barrel

_THREE_TO_TWO_WIDTHS = {5464, 5472, 6000, 6240, 7952, 8192, 9504}  # in pixels, of such sensors; others are 4:3
_SIZES = 2  # a frame and its thumbnail


def focal_from_35mm(focal_35mm: float, size: Size) -> float:
    """The equivalent holds for the sensor's diagonal. Frames wider than 3:2 are cut from a taller sensor."""
    long, short = max(size), min(size)
    sensor_short = short if long < 1.55 * short else long * (2 / 3 if long in _THREE_TO_TWO_WIDTHS else 3 / 4)
    return focal_35mm * float(np.hypot(long, sensor_short)) / 43.27


class _Calibration:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            storage = cv2.FileStorage(path.read_text("utf-8-sig"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
            self._matrix = _first(storage, "camera_matrix", "cameraMatrix", "K").reshape(3, 3)
            self._distortion = _first(storage, "distortion_coefficients", "dist_coeffs", "distCoeffs", "D")
        except OSError as error:
            raise CrackwatchError(f"cannot read calibration {path}: {error.strerror}") from error
        except (cv2.error, SystemError, ValueError) as error:
            raise CrackwatchError(
                f"{path} is not an OpenCV calibration file with camera_matrix and distortion_coefficients"
            ) from error
        self._fisheye = bool(storage.getNode("fisheye_model").real())
        if self._distortion.size not in ({4} if self._fisheye else {4, 5, 8, 12, 14}) or not self._matrix[0, 0] > 0:
            raise CrackwatchError(f"{path} needs a positive focal length and 4, 5, 8, 12 or 14 distortion coefficients")
        width, height = storage.getNode("image_width"), storage.getNode("image_height")
        if width.isString() or height.isString():
            raise CrackwatchError(f"{path}: image_width and image_height must be plain numbers")
        self._size = int(width.real()), int(height.real())

    def matrix(self, size: Size) -> Array:
        width, height = self._size if all(self._size) else size
        if abs(size[0] / width * height - size[1]) > 2:
            raise CrackwatchError(f"{self._path} is for {width}×{height} frames, but these are {size[0]}×{size[1]}")
        return np.asarray(resizing(size[0] / width) @ self._matrix)

    def maps(self, size: Size) -> tuple[Array, Array]:
        make_maps = cv2.fisheye.initUndistortRectifyMap if self._fisheye else cv2.initUndistortRectifyMap
        return make_maps(self.matrix(size), self._distortion, np.eye(3), self.matrix(size), size, cv2.CV_16SC2)


def _barrel_maps(barrel: float, size: Size) -> tuple[Array, Array]:
    x, y = np.moveaxis(with_barrel(grid(size, *size), size, barrel).reshape(size[1], size[0], 2), -1, 0)
    return cv2.convertMaps(x.astype(np.float32), y.astype(np.float32), cv2.CV_16SC2)


def _first(storage: cv2.FileStorage, *keys: str) -> Array:
    for key in keys:
        if (matrix := storage.getNode(key).mat()) is not None:
            return np.asarray(matrix, float)
    raise ValueError(f"no {keys[0]}")


class Lens:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._calibration = _Calibration(settings.calibration) if settings.calibration else None
        self._maps: Callable[[Size], tuple[Array, Array]] | None = None
        self.known = self._calibration is not None  # its distortion
        if self._calibration:
            self._maps = lru_cache(_SIZES)(self._calibration.maps)

    def learn(self, barrel: float) -> None:
        """Takes the distortion that the flight itself has shown."""
        self.known, self._maps = True, lru_cache(_SIZES)(partial(_barrel_maps, barrel)) if barrel else None

    def picture(self, frame: Frame) -> tuple[Image, bytes | None]:
        """The frame without distortion, and its original JPEG if that still shows the same pixels."""
        return self.straightened(frame.colour()), None if self._maps else frame.jpeg

    def straightened(self, picture: Array) -> Array:
        if not self._maps:
            return picture
        maps = self._maps((picture.shape[1], len(picture)))
        return cv2.remap(picture, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    def focal_px(self, frame: Frame) -> float | None:
        if self._calibration:
            return float(self._calibration.matrix(frame.size)[0, 0])
        focal_35mm = self._settings.focal_35mm or frame.telemetry.focal_35mm
        return self._settings.focal_px or (focal_from_35mm(focal_35mm, frame.size) if focal_35mm else None)
