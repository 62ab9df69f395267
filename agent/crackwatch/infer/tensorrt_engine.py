"""Runs a TensorRT plan through pycuda: batches in pinned buffers, on one stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pycuda.driver as cuda
import tensorrt as trt

from crackwatch.arrays import Array
from crackwatch.errors import CrackwatchError
from crackwatch.infer.engine import GPU_BATCH, Engine
from crackwatch.infer.tensorrt_builder import LOGGER


class Gpu:
    """The first GPU's primary context, which TensorRT uses too."""

    def __init__(self) -> None:
        try:
            cuda.init()
            device = cuda.Device(0)
            self._context = device.retain_primary_context()
        except cuda.Error as error:
            raise CrackwatchError(
                f"the tensorrt back end finds no GPU: {error}; is this user in the video group?"
            ) from error
        self.name = "{} sm{}{}".format(device.name(), *device.compute_capability())
        with self.current():
            self.stream = cuda.Stream()

    @contextmanager
    def current(self) -> Iterator[None]:
        """pycuda aborts Python if a context is still pushed when it exits."""
        self._context.push()
        try:
            yield
        except cuda.Error as error:
            raise CrackwatchError(f"the GPU failed: {error}") from error
        finally:
            cuda.Context.pop()


gpu = cache(Gpu)
_DTYPES = {trt.uint8: np.uint8, trt.float16: np.float16, trt.float32: np.float32}


class TensorRtEngine:
    workers, any_size = 1, False

    def __init__(self, plan: bytes, precision: str, like: Engine) -> None:
        """`like` is the same model on ONNX Runtime, since a plan keeps no metadata."""
        self.backend, self.input, self.metadata = f"tensorrt-{precision}", like.input, like.metadata
        self.max_batch = like.input.shape[0] or GPU_BATCH
        self._gpu = gpu()
        with self._gpu.current():
            self._runtime = trt.Runtime(LOGGER)
            self._engine = self._runtime.deserialize_cuda_engine(plan)
            self._context = None if self._engine is None else self._engine.create_execution_context()
            if self._context is None:
                raise CrackwatchError("TensorRT cannot load the engine; the GPU may be short of memory")
            names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
            (self._input_name,) = (
                name for name in names if self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            )
            self._output_name = next(name for name in names if name != self._input_name)
            self._set_shape(self._context, (self.max_batch, *like.input.tile_shape()))
            self._buffers = {name: self._allocate(self._context, name) for name in names}

    def _set_shape(self, context: Any, shape: tuple[int, ...]) -> None:
        if not context.set_input_shape(self._input_name, shape):
            raise CrackwatchError(f"the TensorRT engine does not take a batch of shape {shape}")

    def _allocate(self, context: Any, name: str) -> tuple[Array, Any]:
        pinned = cuda.pagelocked_empty(
            tuple(context.get_tensor_shape(name)), _DTYPES[self._engine.get_tensor_dtype(name)]
        )
        on_gpu = cuda.mem_alloc(pinned.nbytes)
        context.set_tensor_address(name, int(on_gpu))
        return pinned, on_gpu

    def run(self, batch: Array) -> Array:
        (tiles, tiles_on_gpu), (output, output_on_gpu) = (
            self._buffers[self._input_name],
            self._buffers[self._output_name],
        )
        context: Any = self._context
        stream, count = self._gpu.stream, len(batch)
        with self._gpu.current():
            self._set_shape(context, batch.shape)
            tiles[:count] = batch
            cuda.memcpy_htod_async(tiles_on_gpu, tiles[:count], stream)
            if not context.execute_async_v3(stream.handle):
                raise CrackwatchError("TensorRT failed on a batch; its reason is printed above")
            cuda.memcpy_dtoh_async(output[:count], output_on_gpu, stream)
            stream.synchronize()
        return np.array(output[:count])
