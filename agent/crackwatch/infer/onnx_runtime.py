"""The ONNX Runtime back end."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import onnxruntime

from crackwatch.arrays import Array
from crackwatch.errors import CrackwatchError
from crackwatch.infer.engine import GPU_BATCH, TensorSpec

_MOST_WORKERS = 8


class OnnxRuntimeEngine:
    def __init__(self, path: Path, *, cuda: bool = False) -> None:
        self.backend, provider = (
            ("onnxruntime-cuda", "CUDAExecutionProvider") if cuda else ("onnxruntime-cpu", "CPUExecutionProvider")
        )
        if provider not in onnxruntime.get_available_providers():
            raise CrackwatchError("the cuda back end needs onnxruntime-gpu; run deploy/use-onnxruntime-gpu.sh")
        if cuda and hasattr(onnxruntime, "preload_dlls"):  # from 1.21, it finds the CUDA libraries that pip installed
            onnxruntime.preload_dlls()
        onnxruntime.disable_telemetry_events()  # where a program has loaded it before crackwatch
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # faults arrive as exceptions
        # A core for each tile: threads that share a tile wait for each other whenever the decoder takes a core.
        options.intra_op_num_threads, workers = 1, 1 if cuda else min(cv2.getNumThreads(), _MOST_WORKERS)
        self._map = ThreadPoolExecutor(workers, path.stem).map if workers > 1 else map
        self._name = path.name
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=[provider])
        except Exception as error:  # its errors share no base class
            raise CrackwatchError(f"{path} is not a usable ONNX model on {self.backend}: {_reason(error)}") from error
        if self._session.get_providers()[0] != provider:  # ONNX Runtime would only warn
            raise CrackwatchError("the cuda back end cannot start: check the GPU's driver, CUDA and cuDNN")
        self._session.disable_fallback()
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs = self._session.get_inputs()
        self.input = TensorSpec.of(
            path, [(each.type[len("tensor(") : -1], each.shape) for each in inputs], self.metadata
        )
        self._input_name = inputs[0].name
        self.max_batch = self.input.shape[0] or (GPU_BATCH if cuda else 1)
        self.any_size = not cuda and self.input.shape[:3] == (None, None, None)  # cuDNN plans each new shape afresh

    def run(self, batch: Array) -> list[Array]:
        try:
            outputs: list[Array] = self._session.run(None, {self._input_name: batch})
        except Exception as error:
            raise CrackwatchError(f"{self._name} failed on a tile of shape {batch.shape}: {_reason(error)}") from error
        return outputs

    def run_all(self, batches: Iterable[Array]) -> Iterator[list[Array]]:
        return self._map(self.run, batches)


def _reason(error: Exception) -> str:
    return " ".join(str(error).split(" : ")[-1].split())
