"""A detector's other classes are located, and counted once."""

import cv2
import numpy as np
import onnx
import pytest
from support import eventually, film, inbox, survey_of

import crackwatch
from crackwatch.model.geometry import project
from crackwatch.simulate.wall import Wall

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
    assert "3 &lt;rust&gt;" in (crackwatch.write_report(tmp_path / "out") / "report.html").read_text("utf-8")
