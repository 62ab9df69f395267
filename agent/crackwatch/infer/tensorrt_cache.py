"""Keeps TensorRT engines on disk, and lets none be used until it agrees with its ONNX file."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import platformdirs
import tensorrt as trt

from crackwatch.errors import CrackwatchError
from crackwatch.files import write_whole
from crackwatch.infer.engine import GPU_BATCH, Engine
from crackwatch.infer.reference import agrees, reference_of
from crackwatch.infer.tensorrt_builder import build_plan, described
from crackwatch.infer.tensorrt_engine import TensorRtEngine, gpu

_log = logging.getLogger(__name__)
_FORMAT = 2


def cached_engine(path: Path, before_build: Callable[[], None]) -> Engine:
    """The FP16 engine of a model; the FP32 one if that fails its check."""
    (spec, metadata), folder = described(path), platformdirs.user_cache_path("crackwatch", ensure_exists=True)
    key = hashlib.sha256(path.read_bytes() + f"{gpu().name} {trt.__version__} {GPU_BATCH} {_FORMAT}".encode())
    reference = reference_of(path, folder)
    plans = {
        precision: folder / f"{path.stem}-{key.hexdigest()[:16]}-{precision}.engine" for precision in ("fp16", "fp32")
    }
    faults = []

    def checked(plan: bytes, precision: str) -> Engine:
        if not agrees(engine := TensorRtEngine(plan, precision, spec, metadata), reference):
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
                plan = build_plan(path, spec, half=precision == "fp16")
            engine = checked(plan, precision)
        except CrackwatchError as error:
            faults.append(f"{precision.upper()}: {error}")
            _log.warning("the %s engine of %s is refused: %s", precision.upper(), path.name, error)
        else:
            write_whole(file, plan)
            return engine
    raise CrackwatchError(f"no TensorRT engine of {path.name} can be used ({'; '.join(faults)})")
