"""Films a flight over a wall or past a structure, and writes down the truth about it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crackwatch.capture.photos import find_photos
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json
from crackwatch.simulate.flight import Camera, flight_over, views, write_video
from crackwatch.simulate.scenes import SCENES
from crackwatch.simulate.wall import TrueCrack, Wall, generate_wall

_SCENE_CAMERA = Camera((1280, 720))


def _truth(camera: Camera, cracks: Sequence[TrueCrack]) -> dict[str, Any]:
    return {
        "format": 1,
        "focal_px": camera.focal_px,
        "cracks": [
            {
                "path": crack.path.round(2).tolist(),
                "angle_deg": crack.angle_deg,
                "length_px": crack.length_px,
                "width_px": crack.width_px,
            }
            for crack in cracks
        ],
    }


def film(wall: Wall, video: Path, camera: Camera, seed: int, speed_px: float) -> dict[str, Any]:
    flight = flight_over((wall.image.shape[1], wall.image.shape[0]), camera, seed, speed_px)
    write_video(video, views(wall.image, flight, camera, seed))
    return _truth(camera, wall.cracks) | {"surface_from_frame": [pose.tolist() for pose in flight]}


def simulate(video: Path, photo: Path | None, seed: int, scene_name: str = "wall") -> None:
    truth = video.with_suffix(".truth.json")
    if video.suffix.lower() != ".mp4" or seed < 0:
        raise CrackwatchError("give a video name that ends in .mp4, and a seed of 0 or more")
    if taken := [path for path in (video, truth) if path.exists()]:
        raise CrackwatchError(f"{taken[0]} exists; choose another name")
    image = find_photos(photo)[0].read()[0] if photo else None
    if scene_name in SCENES:
        scene = SCENES[scene_name](_SCENE_CAMERA, seed, image)
        write_video(video, scene.views())
        write_json(truth, _truth(scene.camera, scene.cracks))
    else:
        wall = generate_wall((6600, 2600), seed, 12) if image is None else Wall(image, [])
        write_json(truth, film(wall, video, Camera(), seed, 30))
    print(f"Wrote {video} and {truth}.")
