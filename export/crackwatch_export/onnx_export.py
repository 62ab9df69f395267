"""Writes a checkpoint as an ONNX file that the agent loads."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxslim
import torch

from crackwatch.errors import CrackwatchError
from crackwatch.infer.engine import SIDE_STEP_PX, TILE_PX, load_engine
from crackwatch.infer.networks import MODEL_FORMAT
from crackwatch.infer.reference import write_reference
from crackwatch.simulate.wall import sample_wall
from crackwatch_export.checkpoint import Checkpoint

# What JetPack 6's ONNX Runtime and TensorRT 8.6 read.
_OPSET, _IR_VERSION = 17, 8


def export(checkpoint: Checkpoint, path: Path, threshold: float | None = None) -> None:
    """The file is kept only if it agrees with PyTorch, on tiles of another shape than the traced one."""
    network = checkpoint.network.float().eval()
    image = sample_wall(TILE_PX).image
    tiles = torch.from_numpy(np.stack([image, image[::-1]]))
    output_axes = {0: "batch", 2: "anchors"} if network.task == "detect" else {0: "batch", 2: "rows", 3: "columns"}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer notes each shape that becomes a constant, as is meant
        expected = network(other := tiles[:, : 4 * SIDE_STEP_PX, SIDE_STEP_PX:].contiguous()).numpy()
        torch.onnx.export(
            network,
            (tiles[:1],),
            partial,
            input_names=["tiles"],
            output_names=["output"],
            opset_version=_OPSET,
            dynamic_axes={"tiles": {0: "batch", 1: "height", 2: "width"}, "output": output_axes},
            dynamo=False,
        )
    model = onnxslim.slim(onnx.load(partial, format="protobuf"))
    model.ir_version = _IR_VERSION
    metadata = {
        "crackwatch_format": MODEL_FORMAT,
        "network": checkpoint.name,
        "task": network.task,
        "names": dict(enumerate(checkpoint.classes)),
        "imgsz": [network.input_px] * 2,
        **network.defaults,
        "threshold": threshold or checkpoint.threshold or network.defaults["threshold"],
        "steps": checkpoint.step,
        "license": "AGPL-3.0-only",
    }
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, partial, format="protobuf")
    if not np.allclose(load_engine(partial).run(other.numpy())[0], expected, rtol=1e-3, atol=5e-3):
        partial.unlink()
        raise CrackwatchError(f"the export of {checkpoint.name} disagrees with PyTorch, and was not kept")
    partial.replace(path)
    write_reference(path)
