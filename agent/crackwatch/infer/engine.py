"""What the detector and the segmenter need of a runtime, and where their models are."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from crackwatch.arrays import Array
from crackwatch.errors import CrackwatchError

SHIPPED = Path(__file__).parent.parent / "models"


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int | None, ...]  # None where any size will do
    dtype: str


class Engine(Protocol):
    """One network with one input. Results belong to the caller."""

    backend: str
    input: TensorSpec
    metadata: Mapping[str, str]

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


def load_engine(path: Path) -> Engine:
    from crackwatch.infer.onnx_runtime import OnnxRuntimeEngine

    return OnnxRuntimeEngine(path)
