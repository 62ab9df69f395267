"""Properties of the geometry, the cells and the shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackwatch.model import cells, geometry
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import Cylinder, Plane
from crackwatch.stitch.anchoring import square_on
from crackwatch.stitch.planes import meeting_line

seeds = st.integers(0, 999)
SIZE = (970, 550)


def some_homography(rng):
    return np.eye(3) + rng.normal(0, 1, (3, 3)) * [[0.2, 0.2, 50], [0.2, 0.2, 50], [1e-4, 1e-4, 0]]


@given(seeds)
def test_the_stretch_is_that_of_a_small_circle(seed):
    transform, point = some_homography(rng := np.random.default_rng(seed)), rng.random(2) * 500
    turn = np.linspace(0, np.pi, 2000)
    circle = point + 1e-3 * np.column_stack([np.cos(turn), np.sin(turn)])
    radii = geometry.lengths(geometry.project(transform, circle) - geometry.project(transform, point)) / 1e-3
    assert geometry.local_stretch(transform, point) == pytest.approx((radii.max(), radii.min()), rel=1e-3)


@given(seeds, st.floats(-0.45, 0))
def test_a_barrel_is_undone(seed, barrel):
    points = np.random.default_rng(seed).random((9, 2)) * SIZE
    assert geometry.without_barrel(geometry.with_barrel(points, SIZE, barrel), SIZE, barrel) == pytest.approx(points)


@given(seeds)
def test_two_planes_meet_where_their_motions_agree(seed):
    first, line = some_homography(rng := np.random.default_rng(seed)), np.array([0.6, 0.8, -rng.uniform(200, 700)])
    second = first + np.outer(rng.normal(0, 1, 3) * (0.05, 0.05, 2e-5), line)
    assert np.abs(meeting_line(first, second, SIZE)) == pytest.approx(np.abs(line), rel=1e-3)


@given(seeds)
def test_cells_survive_their_outlines(seed):
    rng, marked = np.random.default_rng(seed), np.zeros(cells.cell_shape(SIZE), bool)
    top, left = rng.integers(10, size=2)
    marked[top : top + 24, left:] = True
    marked[top + 5 : top + 15, left + 8 : left + 25] = False
    again = cells.from_outlines([np.array(ring) for ring in cells.outlines(marked, SIZE)], SIZE)
    assert (cells.grown(marked, 1) >= again).all() and (cells.grown(again, 1) >= marked).all()
    assert (cells.marked(marked, SIZE, cells.cell_centres(SIZE)) == marked).all()


@given(st.floats(-9000, 9000), st.sampled_from([Plane(), Cylinder(3000)]))
def test_the_shortest_way_ends_at_the_same_place(x, shape):
    way = shape.shortest(np.array([[x, 7.0]]))
    assert shape.in_space(way) == pytest.approx(shape.in_space(np.array([[x, 7.0]])), abs=1e-6)
    assert abs(way[0, 0]) <= (shape.girth or np.inf) / 2


@pytest.mark.parametrize(("turn_deg", "usable"), [(0, 1), (35, 1), (65, 0.6), (88, 0.27)])
def test_what_is_seen_at_a_grazing_angle_is_not_usable(turn_deg, usable):
    keyframe, turn = Keyframe(0, 0, 0, SIZE), np.radians(turn_deg)
    patch = Patch.whole(keyframe, None, square_on(keyframe, np.array([np.sin(turn), 0, np.cos(turn)])))
    assert patch.usable.mean() == pytest.approx(usable, abs=0.1)
    assert np.isfinite(patch.box).all() and np.abs(patch.box).max() < 1e5
