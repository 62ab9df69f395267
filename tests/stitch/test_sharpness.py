import cv2
import numpy as np
import pytest

from crackwatch.simulate.spoiling import with_bars, with_rig
from crackwatch.simulate.wall import generate_wall
from crackwatch.stitch.sharpness import BLURRED_BELOW, clarity


@pytest.mark.parametrize("spoil", [lambda pictures: with_rig(pictures, 0), with_bars], ids=["rig", "bars"])
def test_what_moves_with_the_camera_does_not_make_a_frame_sharp(spoil):
    sharp = generate_wall((960, 540), 1, 0).image
    clean = [sharp, cv2.GaussianBlur(sharp, (0, 0), 2)]
    plain, spoilt = (
        [clarity(each[..., 1]).sharpness for each in pair] for pair in (clean, list(spoil(map(np.copy, clean))))
    )
    assert spoilt == pytest.approx(plain, abs=0.3 * (plain[0] - plain[1]))


def test_only_the_surface_counts_and_a_blank_picture_is_not_sharp():
    grey = np.full((540, 980), 150, np.uint8)
    grey[:, :490] = np.random.default_rng(0).integers(255, size=(540, 490))
    on_surface = np.tile(np.arange(14) > 7, (7, 1))
    assert clarity(grey, on_surface).sharpness < BLURRED_BELOW < 0.9 < clarity(grey).sharpness
