"""What the detector and the segmenter need of a runtime, and where their models are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from crackwatch.arrays import Array, Image
from crackwatch.config import Backend
from crackwatch.errors import CrackwatchError

SHIPPED = Path(__file__).parent.parent / "models"
TILE_PX, SIDE_STEP_PX = 640, 64  # a smaller tile has sides that are multiples of the step
GPU_BATCH = 4  # DOC-CrackNet needs some 300 MB for each tile


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int | None, ...]  # None where any size will do
    dtype: str

    def tile_shape(self) -> tuple[int, ...]:
        """One picture's shape, with each free side as long as a tile's."""
        return tuple(side or TILE_PX for side in self.shape[1:])


class Engine(Protocol):
    """One network with one input. Results belong to the caller."""

    backend: str
    input: TensorSpec
    metadata: Mapping[str, str]
    max_batch: int
    workers: int  # how many threads may call `run` at once
    any_size: bool  # whether tiles may differ in size at no cost

    def run(self, batch: Array) -> Array:
        """The network's first output."""


def model_path(name_or_path: str, role: str) -> Path:
    shipped = {path.stem: path for path in SHIPPED.glob("*.onnx")}
    path = shipped.get(name_or_path.lower(), Path(name_or_path))
    if not path.is_file():
        raise CrackwatchError(
            f"{role} {name_or_path} is neither an ONNX file nor a shipped model ({', '.join(sorted(shipped))})"
        )
    return path


def sample_tile() -> Image:
    """Generated concrete with one plain crack, to check an engine against another."""
    return np.asarray(cv2.imdecode(np.fromfile(SHIPPED / "sample.jpg", np.uint8), cv2.IMREAD_COLOR))


def _installed_backend() -> Backend:
    import onnxruntime

    if find_spec("tensorrt") and find_spec("pycuda"):
        return "tensorrt"
    return "cuda" if "CUDAExecutionProvider" in onnxruntime.get_available_providers() else "cpu"


def load_engine(path: Path, backend: Backend = "cpu", before_build: Callable[[], None] = lambda: None) -> Engine:
    """A GPU back end that cannot start is an error. It never gives way to the CPU.

    `before_build` is called before each step that may take minutes.
    """
    backend = _installed_backend() if backend == "auto" else backend
    if backend == "tensorrt":
        try:
            from crackwatch.infer.tensorrt_cache import cached_engine
        except ImportError as error:
            raise CrackwatchError(
                f"the tensorrt back end cannot start: {error}; run deploy/jetson/install.sh, or choose --backend cpu"
            ) from error
        return cached_engine(path, before_build)
    from crackwatch.infer.onnx_runtime import OnnxRuntimeEngine

    return OnnxRuntimeEngine(path, cuda=backend == "cuda")
