"""Flies a pinhole camera over a picture, with sway, tilt, blur, changing exposure, noise and H.264."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from crackwatch.arrays import Array, Homography, Image, Points
from crackwatch.model.geometry import Size, bounds, centre, corners, project, resampled, similarity
from crackwatch.simulate.strokes import smooth_series

FPS = 30


@dataclass(frozen=True)
class Camera:
    size: Size = (1920, 1080)
    tilt_deg: tuple[float, float] = (0.0, 0.0)  # off square: to the right, and down
    roll_deg: float = 0.0
    sway: float = 1.0
    shutter: float = 0.06  # the share of a frame's time that it is open
    noise: float = 1.5  # in grey levels

    @property
    def focal_px(self) -> float:
        return 0.9 * max(self.size)


def lanes(surface: Size, frame: Size, overlap: float = 0.3, margin_px: float = 40) -> Points:
    """The turning points of a to-and-fro route that covers the surface."""
    first = np.minimum(np.array(frame) / 2 + margin_px, np.array(surface) / 2)
    last = surface - first
    heights = np.linspace(first[1], last[1], int(np.ceil((last[1] - first[1]) / (frame[1] * (1 - overlap)))) + 1)
    return np.array([(x, y) for lane, y in enumerate(heights) for x in (first[0], last[0])[:: -1 if lane % 2 else 1]])


def hover(point: Points, frames: int) -> Points:
    return np.tile(point, (frames, 1))


def poses(route: Points, camera: Camera, seed: int) -> list[Homography]:
    """Surface from frame, for a camera that looks at each point of `route` in turn."""
    rng, count = np.random.default_rng(seed), len(route)
    route = gaussian_filter1d(route.astype(float), 2, axis=0, mode="nearest")
    drift = [gaussian_filter1d(smooth_series(rng, count, 35), 6, mode="nearest") * camera.sway for _ in range(6)]
    rays_from_frame = np.linalg.inv(similarity(camera.focal_px, shift=centre(camera.size)))
    steady = (
        cv2.Rodrigues(np.radians([-camera.tilt_deg[1], camera.tilt_deg[0], 0]))[0]
        @ cv2.Rodrigues(np.radians([0, 0, camera.roll_deg]))[0]
    )
    result = []
    for aim, x, y, z, *turn in zip(route, *drift, strict=True):
        eye = np.append(aim + np.array([x, y]) * camera.size[0] / 240, 0) - steady[:, 2] * camera.focal_px * (
            1 + 0.008 * z
        )
        rotation = steady @ cv2.Rodrigues(np.radians(turn) * (0.25, 0.25, 0.5))[0]
        pose = np.array([[-eye[2], 0, eye[0]], [0, -eye[2], eye[1]], [0, 0, 1]]) @ rotation @ rays_from_frame
        result.append(pose / pose[2, 2])
    return result


def flight_over(surface: Size, camera: Camera, seed: int, speed_px: float = 30) -> list[Homography]:
    return poses(resampled(lanes(surface, camera.size), speed_px), camera, seed)


def _smear(motion_px: Points) -> Array:
    """The kernel of a straight motion."""
    reach = int(np.abs(motion_px).max() / 2) + 1
    along = np.linspace(-0.5, 0.5, 16)[:, None] * motion_px
    weights = np.maximum(1 - np.abs(np.arange(-reach, reach + 1) - along[:, :, None]), 0)
    return np.asarray(weights[:, 1].T @ weights[:, 0] / len(along), np.float32)


def exposed(scenes: Iterable[tuple[Image, Points]], count: int, camera: Camera, seed: int) -> Iterator[Image]:
    """What the sensor makes of `count` sharp pictures, each given with its motion since the last."""
    rng = np.random.default_rng(seed)
    width, height = camera.size
    exposure = np.exp(0.07 * smooth_series(rng, count, 60))
    shake = np.exp(0.4 * smooth_series(rng, count, 2))
    grain = rng.standard_normal((height + 64, width + 64, 1), np.float32) * camera.noise + 128
    noise = grain.round().astype(np.uint8).repeat(3, axis=2)
    for index, (scene, motion_px) in enumerate(scenes):
        view = cv2.filter2D(scene, -1, _smear(motion_px * camera.shutter * shake[index]))
        x, y = rng.integers(64, size=2)
        yield cv2.addWeighted(view, exposure[index], noise[y : y + height, x : x + width], 1, -128)


def views(surface: Image, flight: Sequence[Homography], camera: Camera, seed: int) -> Iterator[Image]:
    def scene(pose: Homography, before: Homography) -> tuple[Image, Points]:
        # OpenCV cannot warp a picture over 32,767 px long, so it gets only the part in view.
        box = bounds(project(pose, corners(camera.size))) + np.array([-4, -4, 4, 4])
        left, top, right, bottom = box.astype(int).clip(0)
        view = cv2.warpPerspective(
            surface[top:bottom, left:right],
            similarity(shift=(-left, -top)) @ pose,
            camera.size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=(70, 70, 70),
        )
        return view, project(np.linalg.inv(pose) @ before, centre(camera.size)) - centre(camera.size)

    return exposed(map(scene, flight, [*flight[:1], *flight]), len(flight), camera, seed)


def write_video(path: Path, pictures: Iterable[Image], fps: int = FPS, kbit_s: int | None = None) -> None:
    rate = {"b": f"{kbit_s}k"} if kbit_s else {"crf": "21"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, rate | {"preset": "superfast"})
        encoder = stream.codec_context
        encoder.thread_type, encoder.thread_count = "AUTO", 3  # x264's output depends on the count
        for index, picture in enumerate(pictures):
            if not index:
                encoder.height, encoder.width = picture.shape[:2]
            planes: Array = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
