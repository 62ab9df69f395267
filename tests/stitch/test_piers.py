"""A round pier's surface repeats."""

import numpy as np
import pytest
from support import read_survey

from crackwatch.model.findings import Crack
from crackwatch.model.geometry import bounds, similarity
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Face, Patch
from crackwatch.model.shapes import Cylinder
from crackwatch.stitch.footprint import Footprint
from crackwatch.survey.pictures import draw_cracks

GIRTH = 3000


def rings(drop_px):
    """Two turns, the second one lower."""
    places = [(x, drop_px * (x >= GIRTH)) for x in range(0, 2 * GIRTH, 200)]
    return [
        Patch.whole(Keyframe(index, 0, index, (960, 540)), Face(0, shape=Cylinder(GIRTH)), similarity(shift=place))
        for index, place in enumerate(places)
    ]


@pytest.mark.parametrize("drop_px", [0, 400])
def test_turns_that_overlap_count_once_and_leave_no_gap(drop_px):
    footprint = Footprint.inspected(rings(drop_px))
    assert footprint.area == pytest.approx(GIRTH * (540 + drop_px), rel=0.02)
    assert footprint.gaps() == []


def test_a_strip_missed_between_two_turns_is_a_gap_all_round():
    (gap,) = Footprint.inspected(rings(700)).gaps()
    left, top, right, bottom = bounds(gap)
    assert (right - left, top, bottom) == pytest.approx((GIRTH, 540, 700), abs=25)


def test_a_crack_is_drawn_on_each_turn(surveyed):
    crack = Crack.from_json(read_survey(surveyed)["cracks"][0] | {"paths": [[[100 + GIRTH, 50], [100 + GIRTH, 450]]]})
    draw_cracks(image := np.zeros((500, 2 * GIRTH + 500, 3), np.uint8), [crack], np.eye(3), Cylinder(GIRTH))
    assert image[60, 100::GIRTH].any(axis=1).tolist() == [True] * 3
