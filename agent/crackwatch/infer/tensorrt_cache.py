"""Keeps TensorRT engines on disk, and lets none be used until it agrees with its ONNX file."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import platformdirs
import tensorrt as trt

from crackwatch.arrays import Array
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_whole
from crackwatch.infer.engine import GPU_BATCH, Engine, TensorSpec, sample_tile
from crackwatch.infer.onnx_runtime import OnnxRuntimeEngine
from crackwatch.infer.tensorrt_builder import build_plan
from crackwatch.infer.tensorrt_engine import TensorRtEngine, gpu

_log = logging.getLogger(__name__)
_FORMAT = 1
_SCORE_ERROR, _BOX_ERROR_PX, _BOX_SCORE = 0.05, 8, 0.1


def _sample(spec: TensorSpec) -> Array:
    image, shape = sample_tile(), spec.tile_shape()
    if spec.dtype != "uint8":
        image = (cv2.resize(image, (shape[2], shape[1])).transpose(2, 0, 1) / 255).astype(spec.dtype)
    return np.stack([np.flip(image, 1) if index % 2 else image for index in range(spec.shape[0] or 2)])


def agrees(engine: Engine, reference: Engine) -> bool:
    sample = _sample(reference.input)
    found, expected = (each.run(sample).astype(np.float32) for each in (engine, reference))
    if found.shape != expected.shape or not np.isfinite(found).all():
        return False
    error = np.abs(found - expected)
    if reference.metadata.get("task") != "detect":
        return bool(error.max() <= _SCORE_ERROR)
    used = expected[:, 4:].max(axis=1) > _BOX_SCORE
    return bool(error[:, 4:].max() <= _SCORE_ERROR and error[:, :4].max(axis=1)[used].max(initial=0) <= _BOX_ERROR_PX)


def cached_engine(path: Path, before_build: Callable[[], None]) -> Engine:
    """The FP16 engine of a model; the FP32 one if that fails its check."""
    reference = OnnxRuntimeEngine(path)
    key = hashlib.sha256(path.read_bytes() + f"{gpu().name} {trt.__version__} {GPU_BATCH} {_FORMAT}".encode())
    folder = platformdirs.user_cache_path("crackwatch", ensure_exists=True)
    plans = {
        precision: folder / f"{path.stem}-{key.hexdigest()[:16]}-{precision}.engine" for precision in ("fp16", "fp32")
    }
    faults = []

    def checked(plan: bytes, precision: str) -> Engine:
        if not agrees(engine := TensorRtEngine(plan, precision, reference), reference):
            raise CrackwatchError("it disagrees with the ONNX file")
        return engine

    for precision, file in plans.items():
        if file.exists():
            try:
                return checked(file.read_bytes(), precision)
            except CrackwatchError as error:
                _log.warning("the stored engine of %s is built again: %s", path.name, error)
                file.unlink()
    for precision, file in plans.items():
        _log.info("building the %s engine of %s, which can take minutes", precision.upper(), path.name)
        before_build()
        try:
            with gpu().current():
                plan = build_plan(path, reference.input, half=precision == "fp16")
            engine = checked(plan, precision)
        except CrackwatchError as error:
            faults.append(f"{precision.upper()}: {error}")
            _log.warning("the %s engine of %s is refused: %s", precision.upper(), path.name, error)
        else:
            write_whole(file, plan)
            return engine
    raise CrackwatchError(f"no TensorRT engine of {path.name} can be used ({'; '.join(faults)})")
