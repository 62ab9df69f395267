"""Flights past the shapes that bridges have. Each is sized by its camera, and flown at one pixel to a unit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crackwatch.arrays import Array, Image, Points
from crackwatch.model.geometry import Size, bounds, resampled
from crackwatch.simulate.flight import Camera
from crackwatch.simulate.strokes import crack_path
from crackwatch.simulate.structure import Panel, extruded, structure_views
from crackwatch.simulate.wall import TrueCrack, generate_wall

_SPEED = 0.018  # of the frame's width, each frame
_HOVER_FRAMES = 15


@dataclass(frozen=True)
class Scene:
    panels: list[Panel]
    cracks: list[TrueCrack]  # on the unfolded surface
    eyes: Array
    aims: Array
    camera: Camera
    seed: int

    def views(self) -> Iterator[Image]:
        return structure_views(self.panels, self.eyes, self.aims, self.camera, self.seed)


class _Builder:
    def __init__(self, camera: Camera, seed: int, photo: Image | None) -> None:
        self._camera, self._seed, self._photo = camera, seed, photo
        self.rng, self.step = np.random.default_rng(seed), _SPEED * camera.size[0]
        self._cracks: list[TrueCrack] = []

    def crack(self, middle: Sequence[float], heading_deg: float, length: float) -> None:
        heading_rad = np.radians(heading_deg + self.rng.uniform(-6, 6))
        path = crack_path(
            self.rng, np.zeros(2), heading_rad, length * self.rng.uniform(0.85, 1), grain_px=3.5, roughness=0.08
        )
        self._cracks.append(
            TrueCrack(path + middle - bounds(path).reshape(2, 2).mean(axis=0), self.rng.uniform(2.2, 4))
        )

    def scene(
        self, size: Size, profile: Sequence[Sequence[float]], eyes: Array, aims: Array, *, upright: bool = True
    ) -> Scene:
        wall = generate_wall(size, self._seed, self._cracks, self._photo)
        panels = extruded(wall.image, np.array(profile, float), upright=upright)
        # Real flights begin with a hover, which gives no parallax.
        eyes, aims = (np.vstack([np.tile(each[0], (_HOVER_FRAMES, 1)), each]) for each in (eyes, aims))
        return Scene(panels, self._cracks, eyes, aims, self._camera, self._seed)


def _at_height(points: Points, height: float) -> Array:
    return np.insert(points, 1, height, axis=1)


def _along(profile: Points, turns_rad: Sequence[float], distance: float, step: float) -> tuple[Points, Points]:
    """Eyes and aims in plan: square to each face in turn, and swinging about each corner between them."""
    aims, headings = [], []
    for index, turn_rad in enumerate([*turns_rad, 0]):
        along, heading = resampled(profile[index : index + 2], step), sum(turns_rad[:index])
        swing = np.linspace(heading, heading + turn_rad, round(abs(turn_rad) * distance / step))
        aims += [*along, *[along[-1]] * len(swing)]
        headings += [*[heading] * len(along), *swing]
    return np.add(aims, distance * np.column_stack([np.sin(headings), -np.cos(headings)])), np.array(aims)


def square_pier(camera: Camera, seed: int, photo: Image | None = None) -> Scene:
    """One and a quarter turns, past a crack on each face."""
    build, (width, height) = _Builder(camera, seed, photo), camera.size
    side, tall = round(width * build.rng.uniform(0.8, 1.2)), round(2.4 * height)
    for face, heading_deg in enumerate(build.rng.permutation([42, -42, 8, 80])):
        build.crack(((face + 0.5) * side, tall / 2), heading_deg, 0.7 * height)
    plan = side * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    route = np.vstack([(side / 2, 0), plan[1:], plan[1], (side, side / 2)])
    eyes, aims = _along(route, [np.pi / 2] * 5, camera.focal_px, build.step)
    return build.scene((4 * side, tall), plan.tolist(), _at_height(eyes, tall / 2), _at_height(aims, tall / 2))


def abutment(camera: Camera, seed: int, photo: Image | None = None) -> Scene:
    """An L-shaped wall, with a crack on each leg and one round the corner. Odd seeds fly on the inside of the L."""
    build, (width, height) = _Builder(camera, seed, photo), camera.size
    leg, tall, inside = round(width * build.rng.uniform(1.9, 2.3)), round(2.2 * height), seed % 2
    for middle, heading_deg, length in ((0.35, 80, 0.6 * height), (1, 12, 0.6 * width), (1.65, -42, 0.7 * height)):
        build.crack((middle * leg, tall / 2), heading_deg, length)
    plan = np.array([(0, 0), (leg, 0), (leg, -leg if inside else leg)])
    # On the inside the camera turns on the spot, a stand-off from both legs.
    ends = (0.3 * leg, 0), (leg, 0.7 * plan[2, 1])
    if inside:
        pivot = np.array([leg - camera.focal_px, -camera.focal_px])
        way_in, way_out = (
            resampled(np.array([(ends[0][0], pivot[1]), pivot]), build.step),
            resampled(np.array([pivot, (pivot[0], ends[1][1])]), build.step),
        )
        swing = np.linspace(0, np.pi / 2, round(np.pi / 2 * camera.focal_px / build.step))
        eyes, headings = (
            np.vstack([way_in, [pivot] * len(swing), way_out]),
            np.pad(swing, (len(way_in), len(way_out)), "edge"),
        )
        aims = eyes + camera.focal_px * np.column_stack([np.sin(headings), np.cos(headings)])
    else:
        eyes, aims = _along(np.array([ends[0], plan[1], ends[1]]), [np.pi / 2], camera.focal_px, build.step)
    return build.scene((2 * leg, tall), plan.tolist(), _at_height(eyes, tall / 2), _at_height(aims, tall / 2))


def girder(camera: Camera, seed: int, photo: Image | None = None) -> Scene:
    """An I-girder from the side: three cracks in the web, and two in the bottom flange, which is much nearer."""
    build, (width, height) = _Builder(camera, seed, photo), camera.size
    web, flange, overhang = (
        round(0.75 * height),
        round(0.3 * height),
        round(camera.focal_px * build.rng.uniform(0.25, 0.35)),
    )
    span, eye_height = round(3.6 * width), 0.85 * web
    for share in (0.25, 0.5, 0.75):
        build.crack((share * span, 0.68 * web), 42, 0.5 * height)
    for share in (0.37, 0.63):
        build.crack((share * span, web + overhang + 0.35 * flange), 5, 0.3 * width)
    profile = [(0, 0), (web, 0), (web, -overhang), (web + flange, -overhang)]
    aims = np.insert(
        resampled(np.array([(0.5 * width, eye_height), (span - 0.5 * width, eye_height)]), build.step), 2, 0, axis=1
    )
    return build.scene((span, web + overhang + flange), profile, aims - (0, 0, camera.focal_px), aims, upright=False)


def approach(camera: Camera, seed: int, photo: Image | None = None) -> Scene:
    """From eight times the stand-off, then along the wall. Its third crack, seen only from afar, does not count."""
    build, (width, height) = _Builder(camera, seed, photo), camera.size
    size = round(width * build.rng.uniform(3.5, 4.5)), 5 * height
    aims = resampled(np.array([(0.3, 0.6), (0.7, 0.6)]) * size, build.step)
    for middle, heading_deg in ((aims[0], 42), (aims[-1], 80), ((0.9 * size[0], 0.12 * size[1]), 10)):
        build.crack(middle, heading_deg, 0.7 * height)
    distances = np.concatenate([np.geomspace(8, 1, 90), np.ones(len(aims))]) * camera.focal_px
    aims = np.insert(np.pad(aims, ((90, 0), (0, 0)), "edge"), 2, 0, axis=1)
    eyes = (
        aims
        - np.outer(distances, (0, 0, 1))
        + np.outer(distances - camera.focal_px, (*build.rng.uniform(-0.1, 0.1, 2), 0))
    )
    scene = build.scene(size, [(0, 0), (size[0], 0)], eyes, aims + (eyes - aims) * (1, 1, 0))
    return replace(scene, cracks=scene.cracks[:2])


SCENES: dict[str, Callable[[Camera, int, Image | None], Scene]] = {
    "square-pier": square_pier,
    "girder": girder,
    "abutment": abutment,
    "approach": approach,
}
