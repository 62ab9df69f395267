"""crackwatch beside the floor and the alternatives, as whole processes. Run: make bench"""

import sys
from pathlib import Path

import numpy as np
from measuring import CRACKWATCH, KEPT, WALL, film, flight, machine, timed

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

    floor, ours = timed(*_OTHER, "floor", video, repeats=3), timed(*CRACKWATCH, "run", video, "--out", "OUT", repeats=5)
    frames = int(floor.output)
    batch = timed(*_OTHER, "batch", video, model, well_chosen_frames(), *WALL, repeats=3)
    every_s = float(timed(*_OTHER, "every_frame", video, model, _SAMPLE).output) * frames
    paper = timed(*CRACKWATCH, "run", video, "--out", "OUT", "--segmenter", "doc-cracknet")
    print(
        f"Three lanes of 1080p over {WALL[0] * WALL[1] / 1e6:.0f} Mpx: {frames} frames, {frames / FPS:.1f} s of video"
    )
    print(
        f"  crackwatch       {ours.seconds:6.2f} s, {ours.peak_mb:.0f} MB. "
        f"{ours.output.splitlines()[1]} The wall has 12."
    )
    print(
        f"  floor            {floor.seconds:6.2f} s; crackwatch takes {ours.seconds / floor.seconds:.2f} times as long"
    )
    print(
        f"  batch way        {batch.seconds:6.2f} s; "
        f"crackwatch is {batch.seconds / ours.seconds:.2f} times as fast; it {batch.output}"
    )
    print(
        f"  every-frame way  {every_s:6.1f} s, from {_SAMPLE} frames; "
        f"crackwatch is {every_s / ours.seconds:.1f} times as fast"
    )
    print(
        f"  doc-cracknet     {paper.seconds:6.2f} s, "
        f"{frames / FPS / paper.seconds:.2f} times as fast as the video plays"
    )
    for name, other in (("Hovering", hovering), ("4K", large)):
        floor, ours = (
            timed(*_OTHER, "floor", other, repeats=3),
            timed(*CRACKWATCH, "run", other, "--out", "OUT", repeats=3),
        )
        print(
            f"{name}: {int(floor.output) / FPS:.1f} s of video in {ours.seconds:.2f} s, "
            f"{ours.seconds / floor.seconds:.2f} times the floor"
        )
    print(
        "Processor time of each stage:\n ", timed(sys.executable, Path(__file__).with_name("stages.py"), video).output
    )


if __name__ == "__main__":
    main()
