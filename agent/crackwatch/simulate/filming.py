"""Films a flight over a wall, and writes down the truth about it."""

from pathlib import Path
from typing import Any

from crackwatch.capture.photos import find_photos
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json
from crackwatch.simulate.flight import Camera, flight_over, views, write_video
from crackwatch.simulate.wall import Wall, generate_wall


def film(wall: Wall, video: Path, camera: Camera, seed: int, speed_px: float) -> dict[str, Any]:
    flight = flight_over((wall.image.shape[1], wall.image.shape[0]), camera, seed, speed_px)
    write_video(video, views(wall.image, flight, camera, seed))
    return {
        "format": 1,
        "focal_px": camera.focal_px,
        "surface_from_frame": [pose.tolist() for pose in flight],
        "cracks": [
            {
                "path": crack.path.round(2).tolist(),
                "angle_deg": crack.angle_deg,
                "length_px": crack.length_px,
                "width_px": crack.width_px,
            }
            for crack in wall.cracks
        ],
    }


def simulate(video: Path, photo: Path | None, seed: int) -> None:
    truth = video.with_suffix(".truth.json")
    if video.suffix.lower() != ".mp4" or seed < 0:
        raise CrackwatchError("give a video name that ends in .mp4, and a seed of 0 or more")
    if taken := [path for path in (video, truth) if path.exists()]:
        raise CrackwatchError(f"{taken[0]} exists; choose another name")
    wall = Wall(find_photos(photo)[0].read()[0], []) if photo else generate_wall((6600, 2600), seed, 12)
    write_json(truth, film(wall, video, Camera(), seed, 30))
    print(f"Wrote {video} and {truth}.")
