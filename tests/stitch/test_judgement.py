import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from crackwatch.capture.flicker import row_gains
from crackwatch.model.cells import opened
from crackwatch.model.judgement import CONDITIONS
from crackwatch.simulate.wall import generate_wall
from crackwatch.stitch.legibility import Detail, cell_conditions, judged
from crackwatch.stitch.wobble import WobbleGauge

GREY = generate_wall((960, 640), 1, 2).image[..., 1]
SHAPE = (12, 16)
MASKS = arrays(bool, SHAPE)


@pytest.mark.parametrize("noise", [0, 1.5])
def test_blur_is_found_where_it_is_and_sensor_noise_does_not_hide_it(noise):
    half = GREY.astype(float)
    half[320:] = cv2.GaussianBlur(GREY, (0, 0), 5)[320:]
    blurred = Detail((half + np.random.default_rng(0).normal(0, noise, half.shape)).round().astype(np.uint8)).blurred()
    assert not blurred[:16].any() and blurred[22:].mean() > 0.8


def test_a_blank_surface_and_a_wide_black_joint_are_legible():
    jointed = GREY.copy()
    jointed[:, 400:450] = 3
    for grey in (np.full_like(GREY, 180), jointed):
        assert not cell_conditions(grey, Detail(grey).blurred()).any()


@pytest.mark.parametrize("size", [(1, 1), (17, 300), (300, 17), (97, 101)])
def test_any_size_of_picture_is_judged(size):
    grey = GREY[: size[0], : size[1]]
    assert cell_conditions(grey, Detail(grey).blurred()).shape == (-(-size[0] // 16), -(-size[1] // 16))


@given(arrays(np.uint8, SHAPE, elements=st.integers(0, 3)), st.sampled_from(CONDITIONS), MASKS, MASKS)
def test_only_what_the_model_names_and_could_see_is_left_out(conditions, of_whole, steel, surroundings):
    judgement = judged(conditions, of_whole, steel, surroundings)
    assert judgement.structure[~(steel | surroundings) | judgement.cells("dark") | judgement.cells("damaged")].all()
    assert of_whole == "legible" or not judgement.legible.any()
    assert not judgement.legible[(conditions > 0) & judgement.structure].any()


@given(MASKS, st.integers(1, 5))
def test_opening_only_takes_away_and_once_is_enough(cells, side):
    once = opened(cells, side)
    assert not (once & ~cells).any() and np.array_equal(opened(once, side), once)


def test_ledges_and_a_rolled_camera_are_no_flicker():
    ledges = np.where((np.arange(640) > 150) & (np.arange(640) < 260), 0.6, 1)[:, None] * GREY
    ribs = (0.8 + 0.2 * np.sin((np.arange(640)[:, None] + 0.05 * np.arange(960)) / 12)) * GREY
    assert [row_gains(each.astype(np.uint8), 0) for each in (GREY, ledges, ribs)] == [None] * 3


def test_two_faces_at_a_changing_pace_are_no_vibration():
    gauge, rng = WobbleGauge(), np.random.default_rng(0)
    nearness = np.array([1, 1, 1, 0.4, 0.5, 0.6, 0.7])[:, None, None] * np.ones((7, 14, 1)) * (1, 0)
    for _ in range(12):
        gauge.step(nearness * rng.uniform(5, 25), np.ones((7, 14), bool))
        assert not gauge.shaken
