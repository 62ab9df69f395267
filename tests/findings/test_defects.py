"""Area defects are outlined, measured and counted once."""

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import crack, events, eventually, film, inbox, survey_of, table

import crackwatch
from crackwatch.findings.defects import DefectCensus
from crackwatch.model import outlines
from crackwatch.model.findings import Sighting
from crackwatch.model.geometry import project
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.simulate.wall import Wall, generate_wall, with_spall
from crackwatch.stitch.surface_map import SurfaceMap

# In the form of an Ultralytics export: a 32 px box for each 16 px cell, which scores as rust by how red the cell is.
RUST_DETECTOR = """
<ir_version: 8, opset_import: ["": 17]>
rust (float[1, 3, 640, 640] images) => (float[1, 6, 1600] output0) <int64[3] shape = {1, 2, 1600}> {
    cells = AveragePool <kernel_shape = [16, 16], strides = [16, 16]> (images)
    logits = Conv(cells, weights, bias)
    scores = Sigmoid(logits)
    flat = Reshape(scores, shape)
    output0 = Concat <axis = 1> (boxes, flat)
}
"""
PATCHES = [(300, 200, 420, 330), (900, 500, 1700, 640), (1800, 1000, 1900, 1100)]  # the second spans several frames


def test_defects_reach_the_survey_a_subscriber_and_the_report(flight, mosquitto, tmp_path):
    model, (y, x) = onnx.parser.parse_model(RUST_DETECTOR), np.indices((40, 40)).reshape(2, -1) * 16 + 8
    constants = {
        "weights": np.reshape([0, 0, 0, 40, 0, -40], (2, 3, 1, 1)),
        "bias": [2, -12],
        "boxes": [[x, y, x * 0 + 32, x * 0 + 32]],
    }
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()
    )
    onnx.helper.set_model_props(model, {"task": "detect", "names": "{0: 'crack', 1: '<rust>'}"})
    onnx.save(model, tmp_path / "rust.onnx")
    image = flight.wall.image.copy()
    for left, top, right, bottom in PATCHES:
        image[top:bottom, left:right] = cv2.multiply(image[top:bottom, left:right], (0.3, 0.7, 1.1, 0))
    shot = film(tmp_path / "rusty.mp4", Wall(image, []), flight.poses, flight.camera)
    with inbox(mosquitto.start().url) as heard:
        survey = survey_of(shot.video, tmp_path / "out", detector=str(tmp_path / "rust.onnx"), mqtt=mosquitto.url)
        eventually(lambda: "stopped" in heard.states)
    true_from_surface = flight.poses[0] @ np.linalg.inv(survey["keyframes"][0]["surface_from_frame"])
    boxes = sorted(
        project(true_from_surface, np.reshape(defect["box"], (2, 2))).ravel().tolist() for defect in survey["defects"]
    )
    assert np.ravel(boxes) == pytest.approx(np.ravel(PATCHES), abs=35)
    told = {event["defect"]["id"] for event in heard.on("defects")} - {
        gone for event in heard.on("defects") for gone in event["merged_ids"]
    }
    assert told == {defect["id"] for defect in survey["defects"]}
    assert "&lt;rust&gt; D3" in (crackwatch.write_report(tmp_path / "out") / "report.html").read_text("utf-8")


def test_spalls_are_measured_alerted_and_not_also_cracks(flight, tmp_path):
    wall = generate_wall((2200, 1300), 8, [crack((150, 1050), -5, 500)])
    wall = with_spall(with_spall(wall, (700, 450), 190, 8), (1650, 850), 110, 9, bar=False)
    survey = survey_of(
        film(tmp_path / "a.mp4", wall, flight.poses, flight.camera).video, out := tmp_path / "out", mm_per_px=0.4
    )
    spalls, (bar,) = (
        [each for each in survey["defects"] if each["kind"] == kind] for kind in ("spalling", "exposed_rebar")
    )
    assert [each["area_m2"] for each in spalls] == pytest.approx(
        [area.sum() * 0.4e-3**2 for area in wall.spalls], rel=0.15
    )
    assert [each["condition_state"] for each in (*spalls, bar)] == [3, 2, 2] and len(survey["cracks"]) == 1
    assert [alert["defect_id"] for alert in events(out, "alerts") if alert["kind"] == "defect"] == [bar["id"]]
    rows = table(crackwatch.write_report(out) / "quantities.csv")
    assert sum(float(row["quantity"]) for row in rows if row["defect"] == "spalling") == pytest.approx(
        sum(each["area_m2"] for each in spalls), abs=1e-4
    )
    cv2.imwrite(str(tmp_path / "a.png"), wall.image[:900, :1300])
    (photo,) = crackwatch.segment(tmp_path / "a.png", tmp_path / "masks")["photos"]
    assert [each["kind"] for each in photo["defects"]] == ["spalling", "exposed_rebar"] and not photo["cracks"]


def test_a_sound_wall_has_no_area_defect(surveyed):
    assert events(surveyed, "defects") == []


@pytest.mark.exhaustive
def test_eight_real_views_of_a_spall_give_one_with_its_bar(data, tmp_path):
    assert [each["kind"] for each in survey_of(data / "check/spall-views", tmp_path)["defects"]] == [
        "spalling",
        "exposed_rebar",
    ]


@given(st.lists(st.booleans(), min_size=1, max_size=6))
def test_a_defect_stands_while_half_of_the_views_show_it(views):
    surface, told = SurfaceMap(), set()
    census = DefectCensus(surface, (), 1, crackwatch.Settings().grading, lambda _: ["spalling"])
    for number, shows in enumerate(views):
        patch = surface.put(Patch.whole(Keyframe(number, 0, number, (640, 480))))
        census.add([patch], [Sighting("spalling", outlines.of_box((200, 200, 300, 260)), 0.9)] * shows)
        changes, _ = census.update([patch.id])
        told = (told | changes.changed.keys()) - set(changes.gone)
        assert told == census.counted.keys() and len(told) == (2 * sum(views[: number + 1]) > number)
    assert [each.finding.area_px for each in census.counted.values()] == pytest.approx([6000] * len(told), rel=0.02)


@given(st.integers(0, 999))
def test_one_outline_round_several_pieces_has_their_area(seed):
    mask = np.zeros((90, 90), bool)
    for left, (top, side) in zip(
        (0, 30, 60), np.random.default_rng(seed).integers((0, 5), (60, 25), (3, 2)), strict=True
    ):
        mask[top : top + side, left : left + side] = True
    assert outlines.area(outlines.traced(mask)) == mask.sum()
