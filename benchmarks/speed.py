"""crackwatch beside the floor and the alternatives, as whole processes. Run: make bench"""

import os
import sys
from pathlib import Path

import numpy as np
from measuring import CRACKWATCH, KEPT, WALL, film, flight, in_turn, machine, timed

from crackwatch.capture.photos import find_photos
from crackwatch.model.geometry import centre, lengths, project
from crackwatch.simulate.flight import FPS, Camera, flight_over, hover, lanes, poses, views
from crackwatch.simulate.wall import generate_wall

_OTHER = [sys.executable, Path(__file__).with_name("alternatives.py")]
_SAMPLE = 8
_FRAMES_A_LANE = 6  # half of each frame overlaps the next


def well_chosen_frames() -> str:
    camera = Camera()
    middles = np.array([project(pose, centre(camera.size)) for pose in flight_over(WALL, camera, 201)])
    wanted = np.vstack([np.linspace(*lane, _FRAMES_A_LANE) for lane in lanes(WALL, camera.size).reshape(-1, 2, 2)])
    return ",".join(str(lengths(middles - place).argmin()) for place in wanted)


def side_by_side(title: str, video: Path, model: Path) -> None:
    run = [*CRACKWATCH, "run", video, "--out", "OUT"]
    floor, ours, batch, paper = in_turn(
        [*_OTHER, "floor", video],
        run,
        [*_OTHER, "batch", video, model, well_chosen_frames(), *WALL],
        [*run, "--segmenter", "doc-cracknet"],
    )
    frames = int(floor.output)
    every_s = float(timed(*_OTHER, "every_frame", video, model, _SAMPLE).output) * frames
    print(f"Three lanes of 1080p over {title}: {frames} frames, {frames / FPS:.1f} s of video")
    print(f"  crackwatch       {ours.seconds:6.2f} s, {ours.peak_mb:.0f} MB. {ours.output.splitlines()[1]}")
    for name, seconds, remark in (
        ("floor", floor.seconds, ""),
        ("batch way", batch.seconds, f"; it {batch.output}"),
        ("every-frame way", every_s, f"; from {_SAMPLE} frames"),
        ("doc-cracknet", paper.seconds, f"; {paper.output.splitlines()[1]}"),
    ):
        print(f"  {name:16} {seconds:6.2f} s, {seconds / ours.seconds:.2f} times as long{remark}")


def main() -> None:
    video, camera = flight("three-lanes"), Camera()
    hovering = film(
        "hover",
        lambda: views(
            generate_wall((2400, 1500), 202, 2).image,
            poses(hover(np.array([1200, 750]), 900), camera, 202),
            camera,
            202,
        ),
    )
    large = flight("4k", (9000, 3700), (3840, 2160))
    if not (model := KEPT / "yolo11n-seg.onnx").exists():
        timed(*_OTHER, "export", model)
    print(machine())
    side_by_side("a generated wall with 12 cracks", video, model)
    if data := os.environ.get("CRACKWATCH_DATA"):
        photo = find_photos(Path(data, "check/surfaces/images"))[-1]
        side_by_side(photo.path.name, flight("three-lanes-real", cracks=0, photo=photo.read()[0]), model)
    for name, other in (("Hovering", hovering), ("4K", large)):
        floor, ours = in_turn([*_OTHER, "floor", other], [*CRACKWATCH, "run", other, "--out", "OUT"])
        print(
            f"{name}: {int(floor.output) / FPS:.1f} s of video in {ours.seconds:.2f} s, "
            f"{ours.seconds / floor.seconds:.2f} times the floor"
        )
    print(
        "Processor time of each stage:\n ", timed(sys.executable, Path(__file__).with_name("stages.py"), video).output
    )


if __name__ == "__main__":
    main()
