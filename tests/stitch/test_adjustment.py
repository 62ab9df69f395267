"""The adjustment, on patches and links that are made up from known poses."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crackwatch.model.geometry import corners, grid, lengths, project, resampled, similarity
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Link, Patch
from crackwatch.simulate.flight import Camera, poses
from crackwatch.stitch import adjuster
from crackwatch.stitch.adjustment import adjusted_whole, misfit_px
from crackwatch.stitch.anchoring import anchoring, way_of
from crackwatch.stitch.surface_map import SurfaceMap

SIZE = (960, 540)


def lane(count, seed, tilt_deg=(0, 0)):
    """The true poses; and patches chained by noisy links from the first, which is taken as square."""
    camera, rng = Camera(SIZE, tilt_deg), np.random.default_rng(seed)
    true = poses(resampled(np.array([(0.0, 0), (300 * (count - 1), 0)]), 10), camera, seed)[::30]
    chained = (np.linalg.inv(true[0]) @ pose for pose in true)
    patches = [
        Patch.whole(Keyframe(index, 0, index, SIZE, focal_px=camera.focal_px), None, pose)
        for index, pose in enumerate(chained)
    ]
    return true, patches, [link(true, older, older + step, rng) for step in (1, 2) for older in range(count - step)]


def link(true, older, newer, rng):
    points = grid((300, SIZE[1]), 4, 3)
    seen = project(np.linalg.inv(true[older]) @ true[newer], points) + rng.normal(0, 0.2, points.shape)
    return Link(older, newer, seen, points, 0.2, 0)


def worst_share(true, patches):
    """The worst corner's error after the best similarity, as a share of the lane's length."""
    ours, theirs = (
        np.vstack([project(pose, corners(SIZE)) for pose in each]) @ (1, 1j)
        for each in ([patch.surface_from_frame for patch in patches], true)
    )
    return np.abs(np.polyval(np.polyfit(ours, theirs, 1), ours) - theirs).max() / np.ptp(theirs.real)


@settings(max_examples=8)
@given(st.integers(0, 99), st.floats(-3, 3), st.floats(-45, 45))
def test_a_tilted_lane_is_rectified_and_levelled(seed, yaw, pitch):
    true, patches, links = lane(10, seed, (yaw, pitch))
    solved, false = adjusted_whole(patches, links)
    assert (worst_share(true, solved) < 0.005, false) == (True, [])
    (x, y) = np.diff(project(anchoring(solved), np.array([solved[0].middle, solved[-1].middle])), axis=0)[0]
    assert abs(y / x) < 0.05


@settings(max_examples=8)
@given(st.integers(0, 99), st.integers(0, 7), st.floats(40, 300))
def test_a_false_link_is_dropped_and_bends_nothing(seed, older, error_px):
    true, patches, links = lane(12, seed)
    wrong = link(true, older, older + 2, np.random.default_rng(seed))
    wrong = replace(wrong, older_points=wrong.older_points + np.array([0, error_px]))
    solved, false = adjusted_whole(patches, [*links, wrong])
    assert (false, worst_share(true, solved) < 0.005) == ([wrong], True)


@pytest.mark.parametrize("error_px", [0.2, 1, 2])
def test_views_that_came_round_a_corner_tilted_the_wrong_way_are_put_right(error_px):
    def seen(yaw, x):
        return poses(np.array([(x, 0.0), (x + 1, 0)]), Camera(SIZE, (yaw, 0)), 1)[0]

    square, oblique = [seen(0, x) for x in (0, 100, 200, 300)], [seen(yaw, 300) for yaw in (30, 40, 45, 50, 55, 60, 65)]
    mirrored, rng = seen(-30, 300) @ np.linalg.inv(oblique[0]), np.random.default_rng(1)
    patches = [
        Patch.whole(Keyframe(index, 0, index, SIZE, focal_px=Camera(SIZE).focal_px), None, pose)
        for index, pose in enumerate([*square, *(mirrored @ pose for pose in oblique)])
    ]
    links = [link(square + oblique, older, older + 1, rng) for older in range(10)]
    links[3] = replace(links[3], error_px=error_px)
    solved, _ = adjusted_whole(patches, links)
    assert max(misfit_px(dict(enumerate(solved)), each) for each in links) < 1


def test_a_live_flight_goes_on_while_a_long_face_is_adjusted(monkeypatch):
    true, patches, links = lane(30, 1, (0, 10))
    release = threading.Event()

    def held_up(members, *others):
        assert len(members) <= 12 or release.wait(20)
        return adjusted_whole(members, *others)

    monkeypatch.setattr(adjuster, "adjusted_whole", held_up)
    adjusting = adjuster.Adjuster(surface := SurfaceMap(), live=True)
    for patch in patches:
        before = surface.patches.get(patch.id - 1, patch)
        adjusting.collect()
        patch = surface.put(
            replace(
                patch, surface_from_frame=before.surface_from_frame @ np.linalg.inv(true[before.id]) @ true[patch.id]
            )
        )
        for each in (each for each in links if each.newer == patch.id):
            surface.link(each)
        adjusting.follow(patch, np.eye(3), reshaped=False)
    (job,) = adjusting._jobs.values()
    assert not job.done()
    release.set()
    job.result()
    adjusting.collect()
    assert not adjusting._jobs
    assert worst_share(true, surface.members(0)) < 0.01
    assert lengths(np.diff([patch.middle for patch in surface.members(0)], axis=0)).std() < 15  # no tear where it ended


@pytest.mark.parametrize(
    ("motion", "way"),
    [
        (similarity(shift=(3, 2)), "still"),
        (similarity(0.9, shift=(300, 27)), "along"),  # as a yawed camera sees a pass
        (similarity(0.8, shift=(20, 50)), "closer"),
        (similarity(1.25, shift=(-120, -60)), "farther"),
    ],
)
def test_the_way_that_a_camera_went(motion, way):
    assert way_of(motion, SIZE) == way
