"""Tracing, orientation, width and grading, against drawn truth."""

from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import read_survey

from crackwatch import CrackFinder, Settings
from crackwatch.config import AlertRule, CrackSettings, GradingSettings
from crackwatch.findings.branches import trees
from crackwatch.findings.grading import graded, meets
from crackwatch.findings.limits import Limits
from crackwatch.findings.linking import connect, placed
from crackwatch.findings.measuring import is_crack, measure
from crackwatch.findings.orientation import classify
from crackwatch.findings.pattern import cell_size
from crackwatch.findings.tracing import trace
from crackwatch.infer.inspector import Inspection, Request
from crackwatch.infer.networks import Detections
from crackwatch.infer.tiling import Tiler
from crackwatch.model.findings import Crack
from crackwatch.model.geometry import resampled
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.simulate.scoring import within
from crackwatch.simulate.strokes import crack_path
from crackwatch.simulate.wall import TrueCrack, generate_wall

SETTINGS = CrackSettings()
PATCH = Patch.whole(Keyframe(0, 0, 0, (600, 600)))


def cracks_of(lines, thickness=1, grey=None):
    mask = np.zeros((600, 600), np.uint8)
    cv2.polylines(mask, [np.round(line).astype(np.int32) for line in lines], False, 255, thickness)
    samples = trace(200 - mask // 2 if grey is None else grey, Inspection(None, mask, np.empty((0, 5))), 0.5)
    figures = connect(placed(PATCH, samples, np.arange(len(samples))), Limits(SETTINGS), PATCH.face)
    return [measure(figure, 1, None, Settings()) for figure in figures if is_crack(figure, Limits(SETTINGS))]


def through_centre(heading_deg, start=-200, end=200):
    return 300 + np.outer([start, end], [np.cos(np.radians(heading_deg)), np.sin(np.radians(heading_deg))])


@given(st.one_of(st.sampled_from([0, 90, 45]), st.floats(-89, 90)), st.sampled_from([1, 2, 5, 15]))
def test_angle_and_length_hold_for_any_direction_and_thickness(heading, thickness):
    (crack,) = cracks_of([through_centre(heading)], thickness)
    assert crack.angle_deg == pytest.approx(abs(heading), abs=0.7)
    assert crack.length_px == pytest.approx(400, rel=0.03)
    assert not 2 < abs(heading) < 88 or crack.slope == ("falling" if heading > 0 else "rising")


@pytest.mark.parametrize(
    ("angle", "name"),
    [(0, "horizontal"), (24.9, "horizontal"), (25, "diagonal"), (59.9, "diagonal"), (60, "vertical"), (90, "vertical")],
)
def test_the_papers_limits(angle, name):
    assert classify(angle, SETTINGS) == name


def test_a_branch_does_not_turn_the_crack_but_has_its_own_class():
    (crack,) = cracks_of([through_centre(0, -250, 250), [(450, 300), (450, 480)]], 3)
    assert crack.angle_deg < 2
    assert crack.length_by_orientation_px == pytest.approx({"horizontal": 500, "diagonal": 0, "vertical": 180}, abs=50)


@given(st.floats(0, 180), st.integers(5, 50), st.integers(75, 150))
def test_only_short_gaps_are_bridged(heading, short, long):
    for gap, count in ((short, 1), (long, 2)):
        assert (
            len(cracks_of([through_centre(heading, -250, -gap / 2), through_centre(heading, gap / 2, 250)], 3)) == count
        )


@given(st.integers(-60, 60))
def test_staggered_parallel_cracks_stay_two(overlap):
    assert len(cracks_of([[(20, 300), (300 + overlap, 300)], [(300, 330), (580, 330)]], 3)) == 2


def test_a_ring_is_one_crack_of_its_whole_length():
    turn = np.linspace(0, 2 * np.pi, 200)
    (crack,) = cracks_of([300 + 150 * np.column_stack([np.cos(turn), np.sin(turn)])], 3)
    assert crack.length_px == pytest.approx(2 * np.pi * 150, rel=0.03)


def bar(width, blur, depth=0.7):
    fine = np.abs(np.arange(6000) / 10 - 300.45) < width / 2
    profile = cv2.GaussianBlur(fine.astype(float)[None], (0, 0), 10 * blur).reshape(600, 10).mean(axis=1)
    return cv2.convertScaleAbs(180 * (1 - depth * profile) + np.random.default_rng(0).normal(0, 2, (600, 600)))


@pytest.mark.parametrize("blur", [0.6, 1.2])
@pytest.mark.parametrize("width", [1.6, 2.5, 4, 8, 20, 36])
def test_width_comes_from_the_picture_not_the_mask(width, blur):
    (crack,) = cracks_of([through_centre(90)], int(width) + 4, bar(width, blur))
    assert not crack.width_is_upper_bound
    assert crack.width_px == pytest.approx(width, abs=0.4, rel=0.05)
    assert abs(crack.width_px - width) < 3 * crack.width_uncertainty_px


@pytest.mark.parametrize("width", [0.2, 0.6])
def test_an_unresolved_width_is_a_bound(width):
    (crack,) = cracks_of([through_centre(90)], 3, bar(width, 0.9))
    assert crack.width_is_upper_bound
    assert width < crack.width_px < 2.5


@given(st.integers(0, 1000))
def test_every_point_of_a_graph_is_on_exactly_one_tree(seed):
    rng = np.random.default_rng(seed)
    points, edges = rng.random((40, 2)), rng.integers(40, size=(30, 2))
    found = list(trees(points, edges))
    assert sorted(node for paths in found for rank, path in enumerate(paths) for node in path[bool(rank) :]) == list(
        range(40)
    )
    tree_of = {node: number for number, paths in enumerate(found) for path in paths for node in path}
    assert all(tree_of[one] == tree_of[two] for one, two in edges)


@given(st.integers(1, 150), st.integers(1, 150), st.sampled_from([2, 4]), st.booleans(), st.integers(0, 999))
def test_tiles_cover_what_is_wanted(rows, columns, halo, any_size, seed):
    chance = np.random.default_rng(seed)
    wanted = chance.random((rows, columns)) < 10 ** chance.uniform(-3, 0.3)
    covered = np.zeros_like(wanted)
    for tile in Tiler(halo, any_size).cover(wanted):
        assert wanted[tile.core].any()
        covered[tile.core] = True
        for span, cells in ((tile.rows, rows), (tile.columns, columns)):
            assert len(span.whole) in (range(12, 57, 4) if any_size else [40])
            assert span.core.start - span.whole.start == (halo if span.core.start else 0)
            assert span.whole.stop - span.core.stop >= halo or span.core.stop == cells
    assert covered[wanted].all()


@pytest.mark.parametrize(("any_size", "areas"), [(True, [36 * 24, 36 * 24]), (False, [40 * 40] * 2)])
def test_a_narrow_strip_gets_narrow_tiles_where_the_engine_takes_them(any_size, areas):
    wanted = np.zeros((68, 120), bool)
    wanted[:, -20:] = True
    assert [tile.area for tile in Tiler(2, any_size).cover(wanted)] == areas


@pytest.mark.parametrize(
    ("piece_px", "sure", "beyond", "length_px"),
    [(20, False, False, 300), (20, True, False, 365), (60, False, False, 405), (20, False, True, 490)],
)
def test_a_gap_is_bridged_to_any_piece_but_a_doubtful_fragment_at_the_tip(piece_px, sure, beyond, length_px):
    mask, settings = np.zeros((600, 600), np.uint8), CrackSettings(min_confidence=0.9)
    mask[300, 100:400], mask[300, 445 : 445 + piece_px] = 255, 255 if sure else 210
    mask[300, 510:590] = 255 * beyond
    samples = trace(200 - mask // 2, Inspection(None, mask, None), 0.5)
    figures = connect(placed(PATCH, samples, np.arange(len(samples))), Limits(settings), PATCH.face)
    assert max(measure(figure, 1, None, Settings()).length_px for figure in figures) == pytest.approx(length_px, abs=4)


@pytest.mark.parametrize(("tip_darkness", "length_px"), [(0, 300), (15, 300), (35, 340)])
def test_a_tip_ends_where_the_picture_shows_no_line(tip_darkness, length_px):
    mask, grey = np.zeros((200, 600), np.uint8), np.full((200, 600), 180, np.uint8)
    mask[99:102, 100:440], grey[99:102, 100:400], grey[99:102, 400:440] = 255, 80, 180 - tip_darkness
    assert np.ptp(trace(grey, Inspection(None, mask, None), 0.5)["xy"][:, 0]) == pytest.approx(length_px, abs=4)


def test_a_crack_is_followed_far_beyond_its_box(monkeypatch):
    wall = generate_wall((1900, 700), 7, [support.crack((100, 300), 3, 1700)])
    finder = CrackFinder()
    finder.inspector.detector = (detector := Mock(crack_classes=[0]))
    detector.side_effect = lambda tiles, _least: [Detections(np.empty((0, 6))) for _ in tiles]
    assert len(finder(wall.image).cracks) == 1  # the coarse look needs no box
    monkeypatch.setattr(finder.inspector, "_coarse_look", lambda *_: np.zeros((2, 200, 500), np.uint8))
    box, nothing = np.array([[100.0, 280, 150, 330, 0.9, 0]]), np.empty((0, 6))
    detector.side_effect = lambda tiles, _least: [
        Detections(nothing if index else box) for index, _ in enumerate(tiles)
    ]
    assert [found.length_px for found in finder(wall.image).cracks] == [
        pytest.approx(wall.cracks[0].length_px, rel=0.05)
    ]
    detector.side_effect = lambda tiles, _least: [Detections(nothing) for _ in tiles]
    assert finder(wall.image).cracks == []
    for known_points, count in ((25, 1), (1, 0)):  # a stretch from an earlier keyframe is followed; a speck is not
        earlier = replace(Request.everywhere(wall.image), known_cracks=wall.cracks[0].path[:known_points])
        assert len(finder.judge(wall.image, finder.inspector.inspect(wall.image, earlier)).cracks) == count


@pytest.fixture
def crack(surveyed):
    return Crack.from_json(read_survey(surveyed)["cracks"][0])


@pytest.mark.parametrize(
    ("concrete", "width", "bound", "spacing", "state"),
    [
        ("reinforced", 0.29, False, None, 1),
        ("reinforced", 0.30, False, None, 2),
        ("reinforced", 1.27, False, None, 2),
        ("reinforced", 9.0, False, 10, 3),
        ("prestressed", 0.24, False, None, 3),
        ("reinforced", 0.1, False, 600, 2),
        ("reinforced", 0.1, False, 250, 3),
        ("reinforced", 0.2, True, None, 1),
        ("reinforced", 0.6, True, None, None),
        ("reinforced", None, False, None, None),
    ],
)
def test_suggested_state(crack, concrete, width, bound, spacing, state):
    crack = replace(crack, graded_width_mm=width, graded_width_is_upper_bound=bound, spacing_mm=spacing)
    assert graded(crack, GradingSettings(concrete=concrete)).condition_state == state


@given(st.integers(60, 400), st.floats(0.5, 3))
def test_only_a_network_that_encloses_cells_has_a_spacing(side, pixel):
    upright = [np.array([(x, 0), (x, 3)]) * side * pixel for x in range(4)]
    across = [line[:, ::-1] for line in upright]
    assert cell_size(upright + across, pixel) == pytest.approx(side * pixel, rel=0.12)
    assert cell_size(upright, pixel) is None  # neighbours
    assert cell_size(upright + across[:1], pixel) is None  # branches
    assert cell_size(upright[:2] + across[:2], pixel) is None  # a fork that meets again


def test_a_rule_needs_all_its_limits_and_a_resolved_width(crack):
    wide = replace(crack, graded_width_mm=2, length_mm=400, orientation="diagonal", graded_width_is_upper_bound=False)
    rule = AlertRule(name="shear", min_width_mm=1, min_length_mm=300, orientation="diagonal")
    assert meets(wide, rule)
    for change in (
        {"length_mm": 200},
        {"orientation": "vertical"},
        {"graded_width_is_upper_bound": True},
        {"graded_width_mm": None},
    ):
        assert not meets(replace(wide, **change), rule)


def test_a_faint_stretch_joins_a_crack_but_does_not_lengthen_it():
    probability = np.zeros((600, 600), np.uint8)
    path = support.crack((20, 300), 0, 560).path.round().astype(np.int32)
    cv2.polylines(probability, [path], False, 130, 3)
    cv2.polylines(probability, [path[:45], path[90:135]], False, 250, 3)
    samples = trace(200 - probability // 2, Inspection(None, probability, None), 0.8)
    assert (len(set(samples["path"])), samples["xy"][:, 0].max()) == (1, pytest.approx(path[134, 0], abs=6))


@pytest.mark.parametrize(("straight", "level", "kept"), [(False, 215, True), (True, 215, False), (True, 250, True)])
def test_a_dead_straight_line_must_be_surer(straight, level, kept):
    path = through_centre(10) if straight else support.crack((100, 300), 10, 400).path
    probability = cv2.polylines(np.zeros((600, 600), np.uint8), [path.round().astype(np.int32)], False, level, 3)
    assert bool(len(trace(200 - probability // 2, Inspection(None, probability, None), 0.8))) == kept


def test_long_pieces_are_one_crack_across_a_longer_gap():
    lines = [
        np.array([(0, 100), (599, 100), (599, 300), (370, 300)]),
        np.array([(230, 300), (1, 300), (1, 500), (599, 500)]),
    ]
    assert len(cracks_of(lines, 3)) == 1


@pytest.mark.parametrize("mm_per_px", [0.15, 0.3, 0.6])
def test_with_a_scale_the_limits_are_in_millimetres(mm_per_px):
    limits = Limits(CrackSettings(), mm_per_px)
    assert (limits.min_length_px(1) * mm_per_px, limits.max_gap(np.array(1.0)) * mm_per_px) == pytest.approx((40, 30))
    assert Limits(CrackSettings(min_length_px=150, max_gap_px=20), mm_per_px).min_length_px(1) == 150


def test_the_state_follows_the_widest_stretch_and_the_length_is_shared_out():
    path = support.crack((100, 300), 5, 1000).path
    cut = len(path) * 2 // 5
    wall = generate_wall((1200, 700), 8, [TrueCrack(path[: cut + 1], 11), TrueCrack(path[cut:], 3)])
    (found,) = CrackFinder(Settings(mm_per_px=0.2))(wall.image).cracks
    assert (found.width_mm, found.graded_width_mm) == pytest.approx((0.6, 2.2), abs=0.2)
    assert (found.condition_state, "over 1.27 mm" in found.state_reason) == (3, True)
    shares = {state: length / found.length_mm for state, length in found.length_by_state_mm.items()}
    assert shares == pytest.approx({"unknown": 0, "1": 0, "2": 0.6, "3": 0.4}, abs=0.05)
    assert meets(found, AlertRule(name="wide", min_width_mm=1.27))


@pytest.mark.parametrize("width_px", [12, 45, 110])
def test_a_wide_crack_has_one_centreline_in_its_middle(width_px):
    path = crack_path(
        np.random.default_rng(width_px), np.array([-50.0, 400]), 0.2, 1900, grain_px=width_px / 3, roughness=0.08
    )
    wall = generate_wall((1800, 1200), 9, [TrueCrack(path, width_px)])
    (found,) = CrackFinder()(wall.image).cracks
    assert (len(found.paths), found.width_px) == (1, pytest.approx(width_px, rel=0.1))
    assert within(resampled(np.array(found.paths[0]), 5), resampled(path, 1), 2 + width_px / 5).mean() > 0.9
