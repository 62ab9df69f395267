"""What a model gives for the built-in sample on the CPU: the yardstick for a GPU's engine.

ONNX Runtime can abort on a Jetson whose power mode switches cores off, so the TensorRT path never loads it. An export
has its reference beside it. For any other model, `python -m crackwatch.infer.reference MODEL FILE` works it out.
"""

import hashlib
import io
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from crackwatch.arrays import Array
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_whole
from crackwatch.infer.engine import Engine, TensorSpec, load_engine, sample_tile, stated

_SCORE_ERROR, _BOX_ERROR_PX, _BOX_SCORE = 0.05, 8, 0.1
_BOXES = {"detect", "segment"}


def digest(model: Path) -> str:
    return hashlib.sha256(model.read_bytes()).hexdigest()


def sample(spec: TensorSpec) -> Array:
    shape = spec.tile_shape()
    if spec.dtype == "uint8":
        image = cv2.resize(sample_tile(), (shape[1], shape[0]))
    else:
        image = (cv2.resize(sample_tile(), (shape[2], shape[1])).transpose(2, 0, 1) / 255).astype(spec.dtype)
    return np.stack([np.flip(image, 1) if index % 2 else image for index in range(spec.shape[0] or 2)])


def write_reference(model: Path, file: Path | None = None) -> None:
    engine = load_engine(model)
    output = engine.run(sample(engine.input))[0]
    stored = output.astype(np.float16) if engine.metadata.get("task") in _BOXES else np.uint8(output * 255 + 0.5)
    np.savez_compressed(content := io.BytesIO(), model=digest(model), output=stored)
    write_whole(file or model.with_suffix(".reference"), content.getvalue())


def _read(file: Path, model_digest: str) -> Array | None:
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(file) as stored:
        return np.asarray(stored["output"]) if stored["model"] == model_digest else None
    return None


def reference_of(model: Path, cache: Path) -> Array:
    cached = cache / f"{model.stem}-{(own := digest(model))[:16]}.reference"
    for file in (model.with_suffix(".reference"), cached):
        if (output := _read(file, own)) is not None:
            return output
    run = subprocess.run([sys.executable, "-m", __name__, model, cached], capture_output=True, text=True)
    if (output := _read(cached, own)) is None:
        aborted = "ONNX Runtime aborted; run crackwatch build-engines once in a power mode with all cores on"
        why = aborted if run.returncode < 0 else run.stderr.strip().rpartition("\n")[2]
        raise CrackwatchError(f"cannot check {model.name} on the CPU: {why}")
    return output


def _as_float(output: Array) -> Array:
    return output / np.float32(255) if output.dtype == np.uint8 else output.astype(np.float32)


def agrees(engine: Engine, reference: Array) -> bool:
    found, expected = _as_float(engine.run(sample(engine.input))[0]), _as_float(reference)
    if found.shape != expected.shape or not np.isfinite(found).all():
        return False
    error = np.abs(found - expected)
    if engine.metadata.get("task") not in _BOXES:
        return bool(error.max() <= _SCORE_ERROR)
    scores = slice(4, 4 + len(stated(engine.metadata, "names", {})))
    used = expected[:, scores].max(axis=1) > _BOX_SCORE
    return bool(
        error[:, scores].max() <= _SCORE_ERROR and error[:, :4].max(axis=1)[used].max(initial=0) <= _BOX_ERROR_PX
    )


if __name__ == "__main__":
    try:
        write_reference(*map(Path, sys.argv[1:]))
    except CrackwatchError as fault:
        sys.exit(str(fault))
