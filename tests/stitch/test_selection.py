"""Which frames become keyframes."""

import numpy as np
import pytest

from crackwatch.capture.frame import Frame
from crackwatch.simulate.wall import generate_wall
from crackwatch.stitch.selection import KeyframeSelector
from crackwatch.stitch.sharpness import clarity


@pytest.fixture(scope="module")
def wall():
    return np.ascontiguousarray(generate_wall((4400, 1900), 5, 0).image[:, :, 1])


def steps_px(wall, speed, *, live=False):
    """How far the camera moves between keyframes, the last look left out."""
    selector, chosen = KeyframeSelector(live=live), []
    for index in range(61):
        left, top = np.multiply(speed, index)
        grey = wall[top : top + 1080, left : left + 1920]
        chosen += [view.frame.index for view in selector.step(Frame(index, index / 30, grey, None), clarity(grey))]
    assert len(chosen) >= 3
    return np.diff(chosen) * speed[0]


def test_a_straight_lane_in_a_file_takes_long_steps(wall):
    assert all(700 <= step <= 1000 for step in steps_px(wall, (40, 0)))


@pytest.mark.parametrize(("speed", "live"), [((40, 0), True), ((40, 12), False)])
def test_steps_stay_short_in_the_air_and_on_a_slant(wall, speed, live):
    assert max(steps_px(wall, speed, live=live)) <= 490
