"""The lens: its focal length, and its distortion where an OpenCV calibration file gives it."""

from pathlib import Path

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image
from crackwatch.capture.frame import Frame
from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.model.geometry import Size, resizing


def focal_from_35mm(focal_35mm: float, size: Size) -> float:
    """The equivalent holds for the sensor's diagonal. Frames wider than 3:2 are cut from a 4:3 sensor."""
    long, short = max(size), min(size)
    return focal_35mm * float(np.hypot(long, short if long < 1.55 * short else long * 3 / 4)) / 43.27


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
        self._maps: dict[Size, tuple[Array, Array]] = {}

    def matrix(self, size: Size) -> Array:
        width, height = self._size if all(self._size) else size
        if abs(size[0] / width * height - size[1]) > 2:
            raise CrackwatchError(f"{self._path} is for {width}×{height} frames, but these are {size[0]}×{size[1]}")
        return np.asarray(resizing(size[0] / width) @ self._matrix)

    def undistort(self, image: Image) -> Image:
        size = image.shape[1], image.shape[0]
        if size not in self._maps:
            make_maps = cv2.fisheye.initUndistortRectifyMap if self._fisheye else cv2.initUndistortRectifyMap
            maps = make_maps(self.matrix(size), self._distortion, np.eye(3), self.matrix(size), size, cv2.CV_16SC2)
            self._maps = dict([*self._maps.items(), (size, maps)][-2:])  # a frame's, and its thumbnail's
        return cv2.remap(image, *self._maps[size], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _first(storage: cv2.FileStorage, *keys: str) -> Array:
    for key in keys:
        if (matrix := storage.getNode(key).mat()) is not None:
            return np.asarray(matrix, float)
    raise ValueError(f"no {keys[0]}")


class Lens:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._calibration = _Calibration(settings.calibration) if settings.calibration else None

    def picture(self, frame: Frame) -> tuple[Image, bytes | None]:
        """The frame without distortion, and its original JPEG if that still shows the same pixels."""
        if self._calibration:
            return self._calibration.undistort(frame.colour()), None
        return frame.colour(), frame.jpeg

    def straightened(self, thumbnail: Grey) -> Grey:
        return self._calibration.undistort(thumbnail) if self._calibration else thumbnail

    def focal_px(self, frame: Frame) -> float | None:
        if self._calibration:
            return float(self._calibration.matrix(frame.size)[0, 0])
        focal_35mm = self._settings.focal_35mm or frame.telemetry.focal_35mm
        return self._settings.focal_px or (focal_from_35mm(focal_35mm, frame.size) if focal_35mm else None)
