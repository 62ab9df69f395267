"""What the detector and the segmenter need of a runtime, and where their models are."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from crackwatch.arrays import Array, Image
from crackwatch.config import Backend
from crackwatch.errors import CrackwatchError

SHIPPED = Path(__file__).parent.parent / "models"
TILE_PX, SIDE_STEP_PX = 640, 64  # a smaller tile has sides that are multiples of the step
GPU_BATCH = 4  # DOC-CrackNet needs some 300 MB for each tile
_DTYPES = {"uint8": "uint8", "float": "float32", "float16": "float16"}


def stated(metadata: Mapping[str, str], key: str, default: Any) -> Any:
    """Metadata values are Python literals, as Ultralytics writes them."""
    try:
        return type(default)(ast.literal_eval(metadata[key])) if key in metadata else default
    except (ValueError, SyntaxError, TypeError) as error:
        raise CrackwatchError(f"the model has unreadable {key} metadata") from error


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int | None, ...]  # None where any size will do
    dtype: str
    side_px: int = TILE_PX  # the longest that a free side gets

    @classmethod
    def of(
        cls, path: Path, inputs: Sequence[tuple[str, Sequence[object]]], metadata: Mapping[str, str]
    ) -> "TensorSpec":
        """From the type and shape of each input of a model."""
        if len(inputs) != 1 or inputs[0][0] not in _DTYPES or len(inputs[0][1]) != 4:
            raise CrackwatchError(f"{path} must take one batch of pictures, but takes {inputs}")
        shape = tuple(side if isinstance(side, int) and side > 0 else None for side in inputs[0][1])
        side_px = max(stated(metadata, "imgsz", [TILE_PX])) if metadata.get("task") == "areas" else TILE_PX
        return cls(shape, _DTYPES[inputs[0][0]], side_px)

    def tile_shape(self) -> tuple[int, ...]:
        """One picture's shape, with each free side at its longest."""
        return tuple(side or self.side_px for side in self.shape[1:])


class Engine(Protocol):
    """One network with one input. Results belong to the caller."""

    backend: str
    input: TensorSpec
    metadata: Mapping[str, str]
    max_batch: int
    any_size: bool  # whether tiles may differ in size at no cost

    def run(self, batch: Array) -> list[Array]:
        """The network's outputs. Probabilities may come as uint8, from 0 to 255."""

    def run_all(self, batches: Iterable[Array]) -> Iterator[list[Array]]:
        """The same for each batch in turn, as fast as the hardware allows."""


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
    if find_spec("tensorrt") and find_spec("pycuda"):
        return "tensorrt"
    import onnxruntime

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
