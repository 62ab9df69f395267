"""Counts, measures and drift on simulated flights. Run: python benchmarks/flights.py [--seeds 1 2 3] [SCENARIO ...]"""

import argparse
import itertools
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from measuring import film

import crackwatch
from crackwatch.arrays import Image
from crackwatch.capture.photos import find_photos
from crackwatch.model.geometry import resampled, resizing
from crackwatch.simulate import scoring
from crackwatch.simulate.flight import Camera, flight_over, hover, lanes, poses, views
from crackwatch.simulate.pier import pier_views
from crackwatch.simulate.scenes import SCENES
from crackwatch.simulate.wall import generate_wall

_SCENE_CAMERAS = (Camera((1024, 576)), Camera((1200, 676)))
_QUALITIES = {"1080p": (1, None), "720p": (2 / 3, None), "2mbit": (1, 2000)}
_MM_PER_PX = 0.3


class Flights:
    def __init__(self, seeds: list[int]) -> None:
        self._seeds = seeds

    def _survey(self, name: str, pictures: Iterable[Image], **settings: float | None) -> scoring.Survey:
        return self._surveyed(film(name, lambda: pictures), **settings)

    def _surveyed(self, video: Path, **settings: float | None) -> scoring.Survey:
        with tempfile.TemporaryDirectory() as out:
            crackwatch.run(video, out, crackwatch.load_settings(None, **settings))
            return dict(json.loads(Path(out, "survey.json").read_text()))

    def _walls(self, name: str, camera: Camera, *, back: bool = False, focal: bool = False, cracks: int = 8) -> None:
        counts, errors = [], []
        for seed in self._seeds:
            wall = generate_wall((4400, 1900), seed, cracks)
            route = resampled(lanes((4400, 1900), camera.size), 30)
            if back:
                route = np.vstack([route, hover(route[-1], 60), route[::-1] + np.array([0, 25])])
            flight = poses(route, camera, seed)
            survey = self._survey(
                f"{name}-{seed}", views(wall.image, flight, camera, seed), focal_px=camera.focal_px if focal else None
            )
            counts.append(f"{len(survey['cracks'])}/{len(wall.cracks)} in {len(survey['segments'])}")
            for true, found in scoring.paired(survey, flight, wall.cracks):
                for crack in found:
                    # Lengths are in the units of the first frame's centre, which the truth converts.
                    unit = scoring.true_units_per_px(survey, flight)
                    errors.append(
                        [
                            crack["angle_deg"] - true.angle_deg,
                            crack["length_px"] * unit / true.length_px - 1,
                            crack["width_px"] * unit - true.width_px,
                        ]
                    )
        print(f"{name}: found/true in segments: {', '.join(counts)}")
        if errors:
            angle, length, width = np.abs(errors).T
            print(
                f"  angle p90 {np.percentile(angle, 90):.2f}°, length median {np.median(length):.1%}, "
                f"width mean {width.mean():.2f} px, over {len(errors)} cracks"
            )

    def one_pass(self) -> None:
        self._walls("one_pass", Camera())

    def hover_and_return(self) -> None:
        self._walls("hover_and_return", Camera(), back=True)

    def sound(self) -> None:
        self._walls("sound", Camera(), cracks=0)

    def off_square(self) -> None:
        self._walls("yawed", Camera(tilt_deg=(20, 0)), back=True, focal=True)
        self._walls("pitched", Camera(tilt_deg=(0, 20)), focal=True)

    def girder(self) -> None:
        for seed in self._seeds:
            wall, camera = generate_wall((30_000, 1160), seed, 25), Camera()
            flight = flight_over((30_000, 1160), camera, seed, 45)
            survey = self._survey(f"girder-{seed}", views(wall.image, flight, camera, seed))
            print(
                f"girder: {len(survey['cracks'])}/{len(wall.cracks)} in {len(survey['segments'])}, "
                f"worst corner {scoring.worst_corner_px(survey, flight) / 30_000:.3%} of the length"
            )

    def pier(self) -> None:
        for seed in self._seeds:
            girth = (5000, 7000, 10_000)[seed % 3]
            wall = generate_wall((girth, 1200), seed, 6)
            survey = self._survey(f"pier-{seed}", pier_views(wall.image, Camera(), 1.5, 30, seed))
            measured = [segment["girth_px"] and round(segment["girth_px"]) for segment in survey["segments"]]
            print(f"pier: {len(survey['cracks'])}/{len(wall.cracks)}, girth {measured} of {girth} px")

    def structures(self) -> None:
        """From a file with a scale, and live with no focal length. With CRACKWATCH_DATA, also over a photograph."""
        data = os.environ.get("CRACKWATCH_DATA")
        photo = find_photos(Path(data, "train/textures/ph_concrete_wall_004.jpg"))[0].read()[0] if data else None
        for name, build in SCENES.items():
            counts, errors = [], []
            for seed, camera, surface in zip(
                self._seeds, itertools.cycle(_SCENE_CAMERAS), itertools.cycle([None, photo])
            ):
                scene, film_name = build(camera, seed, surface), f"{name}-{seed}-{camera.size[0]}-{surface is None}"
                survey = self._survey(
                    film_name, scene.views(), focal_px=camera.focal_px, standoff_m=camera.focal_px / 1000
                )
                live = self._survey(film_name, (), realtime=True)
                counts.append(f"{len(survey['cracks'])} and {len(live['cracks'])} of {len(scene.cracks)}")
                errors += [
                    (found["angle_deg"] - true.angle_deg, found["length_mm"] / true.length_px - 1)
                    for true, found in scoring.matched_by_shape(survey, scene.cracks)
                ]
            angle, length = np.abs(errors).T
            print(
                f"{name}: {', '.join(counts)}; worst angle {angle.max():.1f}°, "
                f"length median {np.median(length):.1%}, worst {length.max():.1%}"
            )

    def repeatability(self) -> None:
        """Each real surface in both directions, at three qualities. Needs CRACKWATCH_DATA."""
        for photo in find_photos(Path(os.environ["CRACKWATCH_DATA"], "check", "surfaces", "images")):
            image, camera, seed, flown = photo.read()[0], Camera(), self._seeds[0], []
            there = flight_over((image.shape[1], image.shape[0]), camera, seed, 60)
            for (way, step), (quality, (zoom, kbit_s)) in itertools.product(
                {"on": 1, "back": -1}.items(), _QUALITIES.items()
            ):
                flight = there[::step]
                pictures = (
                    cv2.resize(each, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
                    for each in views(image, flight, camera, seed)
                )
                video = film(
                    f"{photo.path.stem}-{seed}-{way}-{quality}", lambda pictures=pictures: pictures, kbit_s=kbit_s
                )
                survey = self._surveyed(video, mm_per_px=_MM_PER_PX / zoom)
                paths = scoring.true_paths(survey, [pose @ resizing(1 / zoom) for pose in flight])
                flown.append([np.vstack([resampled(path, 1) for path in own]) for own in paths])
            totals = [sum(map(len, cracks)) for cracks in flown]
            long = [crack for cracks in flown for crack in cracks if len(crack) > 300]
            lost = sum(
                scoring.within(crack, np.vstack([np.empty((0, 2)), *cracks]), 12).mean() < 0.2
                for crack in long
                for cracks in flown
            )
            print(
                f"{photo.path.name}: total lengths {totals} px, {np.ptp(totals) / max(totals):.0%} apart; "
                f"of {len(long)} long cracks, {lost} of {5 * len(long)} second looks lost one"
            )

    def real_surfaces(self) -> None:
        """Needs CRACKWATCH_DATA."""
        folder, total = Path(os.environ["CRACKWATCH_DATA"], "check", "surfaces"), scoring.Tally()
        for photo, mask in zip(find_photos(folder / "images"), find_photos(folder / "masks"), strict=True):
            image, camera, seed = photo.read()[0], Camera(), self._seeds[0]
            flight = flight_over((image.shape[1], image.shape[0]), camera, seed)
            survey = self._survey(f"{photo.path.stem}-{seed}", views(image, flight, camera, seed))
            tally = scoring.flight_tally(survey, flight, mask.read()[0][:, :, 0] > 127)
            total += tally
            print(f"{photo.path.name}: centreline F1 {tally}, {len(survey['segments'])} segments")
        print(f"real surfaces: centreline F1 {total}")


def main() -> None:
    scenarios = [name for name in vars(Flights) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(scenarios))
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102])
    arguments = parser.parse_args()
    for scenario in arguments.scenarios or scenarios:
        getattr(Flights(arguments.seeds), scenario)()


if __name__ == "__main__":
    main()
