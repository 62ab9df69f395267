"""How often `compare` invents a change, and tells a drawn-in one. Run: python benchmarks/changes.py DATA"""

import shutil
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from measuring import KEPT, film, machine

import crackwatch
from crackwatch.arrays import Image
from crackwatch.model.geometry import lengths, project
from crackwatch.simulate.flight import Camera, flight_over, views
from crackwatch.simulate.strokes import smooth_field
from crackwatch.simulate.wall import TrueCrack, generate_wall, scattered_cracks

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import read_survey

_WORSE = {"new", "longer", "wider", "larger"}
_SIZE = (3600, 2700)
_NEW_CAMERA = Camera((1920, 1080))


def survey(name: str, source: Path, **settings: float) -> Path:
    if not (out := KEPT / "surveys" / name / "survey.json").exists():
        crackwatch.run(source, out.parent, crackwatch.load_settings(None, **settings))
    return out.parent


def flown(name: str, image: Image, camera: Camera, seed: int) -> Path:
    poses = flight_over(image.shape[1::-1], camera, seed, 45)
    return survey(name, film(name, lambda: views(image, poses, camera, seed)))


def on_another_day(image: Image, seed: int) -> Image:
    """From a third farther off, in dull, uneven and bluer light."""
    far = cv2.resize(image, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA) / np.float32(255)
    light = 0.8 + 0.1 * smooth_field(np.random.default_rng(seed), far.shape[:2], 700, 700)
    return cv2.convertScaleAbs(far**0.85 * light[..., None] * np.float32([1.06, 1, 0.93]), alpha=255)


def invented(name: str, old: Path, new: Path) -> int:
    kinds = Counter(change.kind for change in crackwatch.compare(old, new))
    print(f"  {name}, {len(read_survey(new)['cracks'])} cracks: {dict(kinds)}", flush=True)
    return sum(kinds[kind] for kind in _WORSE)


def drawn_in(photo: Image, seed: int) -> tuple[Image, Image, list[tuple[str, TrueCrack]]]:
    """The same wall before and after, and what has become of each drawn crack."""
    rng, before, after = np.random.default_rng(seed), [], []
    for index, crack in enumerate(scattered_cracks(rng, _SIZE, 18, (2, 5))):
        kind = ("new", "longer", "wider")[index % 3]
        grown = np.searchsorted(np.cumsum(lengths(np.diff(crack.path[::-1], axis=0))), rng.uniform(105, 160))
        before += [TrueCrack(crack.path[:-grown] if kind == "longer" else crack.path, crack.width_px)] * (kind != "new")
        after.append((kind, TrueCrack(crack.path, crack.width_px + rng.uniform(1.6, 2.5) * (kind == "wider"))))
    return (
        generate_wall(_SIZE, seed, before, photo, depth=0.77).image,
        generate_wall(_SIZE, seed, [crack for _, crack in after], photo, depth=0.77).image,
        after,
    )


def told(old: Path, new: Path, drawn: list[tuple[str, TrueCrack]], seed: int) -> Counter[tuple[str, bool]]:
    surveyed, changes = read_survey(new), crackwatch.compare(old, new)
    poses, result = flight_over(_SIZE, _NEW_CAMERA, seed, 45), Counter[tuple[str, bool]]()
    keyframes = {each["id"]: each for each in surveyed["keyframes"]}
    lines = {
        crack["id"]: project(
            poses[keyframes[crack["keyframe"]]["frame"]]
            @ np.linalg.inv(keyframes[crack["keyframe"]]["surface_from_frame"]),
            np.vstack(crack["paths"]),
        )
        for crack in surveyed["cracks"]
    }
    for kind, crack in drawn:
        own = {
            key for key, line in lines.items() if (lengths(line[:, None] - crack.path[::3]).min(axis=1) < 20).sum() > 3
        }
        # A new crack that runs into an old one makes that longer.
        said = {change.kind for change in changes if change.new_id in own}
        result[kind, kind in said or (kind == "new" and "longer" in said)] += 1
    return result


def main(data: Path) -> None:
    print("Unchanged walls:")
    false, results = 0, Counter[tuple[str, bool]]()
    for pair in ((417, 446), (447, 499), (632, 653)):
        one, other = (survey(str(name), next(data.glob(f"check/bridge/images/{name}.*"))) for name in pair)
        false += invented("{} to {}".format(*pair), one, other) + invented("and back", other, one)
    years = [
        survey(name, data / f"faults/{name}.mp4", focal_px=900, standoff_m=away)
        for name, away in (("year-1", 0.9), ("year-2", 1.4))
    ]
    false += invented("year-1 to year-2", *years) + invented("and back", *years[::-1])
    for seed, path in enumerate(sorted(data.glob("check/surfaces/images/*")), 400):
        photo = cv2.resize(cv2.imread(str(path)), _SIZE, interpolation=cv2.INTER_AREA)
        near, far = (
            flown(f"{path.stem}-near", photo, _NEW_CAMERA, seed),
            flown(f"{path.stem}-far", on_another_day(photo, seed), Camera((1280, 720)), seed + 9),
        )
        false += invented(f"{path.stem}, far to near", far, near) + invented("and back", near, far)
        before, after, drawn = drawn_in(photo, seed)
        old = flown(f"{path.stem}-before", on_another_day(before, seed), Camera((1280, 720)), seed + 9)
        results += told(old, flown(f"{path.stem}-after", after, _NEW_CAMERA, seed), drawn, seed)
    print(f"Invented changes: {false}")
    for kind in ("new", "longer", "wider"):
        print(f"Drawn in, {kind}: {results[kind, True]} of {results[kind, True] + results[kind, False]} told")


if __name__ == "__main__":
    print(machine())
    if "--keep" not in sys.argv:  # the surveys of the last run, when only the comparison has changed
        shutil.rmtree(KEPT / "surveys", ignore_errors=True)
    main(Path(sys.argv[1]))
