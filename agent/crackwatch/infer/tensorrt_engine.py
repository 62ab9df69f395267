"""Runs a TensorRT plan through pycuda: batches in two sets of mapped buffers, on one stream."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
import pycuda.driver as cuda
import tensorrt as trt

from crackwatch.arrays import Array
from crackwatch.errors import CrackwatchError
from crackwatch.infer.engine import GPU_BATCH, TensorSpec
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


def _mapped(shape: tuple[int, ...], dtype: type) -> Array:
    """Memory that the GPU reads and writes where it lies. On a Jetson there is no other, so a copy would be waste."""
    pinned: Array = cuda.pagelocked_empty(shape, dtype, mem_flags=cuda.host_alloc_flags.DEVICEMAP)
    return pinned


class TensorRtEngine:
    any_size = False

    def __init__(self, plan: bytes, precision: str, spec: TensorSpec, metadata: Mapping[str, str]) -> None:
        self.backend, self.input, self.metadata = f"tensorrt-{precision}", spec, metadata
        self.max_batch = spec.shape[0] or GPU_BATCH
        self._gpu = gpu()
        with self._gpu.current():
            self._runtime = trt.Runtime(LOGGER)
            self._engine = self._runtime.deserialize_cuda_engine(plan)
            self._context: Any = None if self._engine is None else self._engine.create_execution_context()
            if self._context is None:
                raise CrackwatchError("TensorRT cannot load the engine; the GPU may be short of memory")
            names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
            self._names = sorted(names, key=lambda name: self._engine.get_tensor_mode(name) != trt.TensorIOMode.INPUT)
            self._set_shape((self.max_batch, *spec.tile_shape()))
            self._buffers = [self._allocate() for _ in range(2)]

    def _set_shape(self, shape: tuple[int, ...]) -> None:
        if not self._context.set_input_shape(self._names[0], shape):
            raise CrackwatchError(f"the TensorRT engine does not take a batch of shape {shape}")

    def _allocate(self) -> list[Array]:
        """For the input, and then each output."""
        return [
            _mapped(tuple(self._context.get_tensor_shape(name)), _DTYPES[self._engine.get_tensor_dtype(name)])
            for name in self._names
        ]

    def run(self, batch: Array) -> list[Array]:
        (outputs,) = self.run_all([batch])
        return outputs

    def run_all(self, batches: Iterable[Array]) -> Iterator[list[Array]]:
        """While the GPU works on one batch, the next is cut and copied in, and the last is copied out and used."""
        running: list[Array] = []
        try:
            for buffers, batch in zip(cycle(self._buffers), batches, strict=False):
                tiles, *outputs = (buffer[: len(batch)] for buffer in buffers)
                if tiles.shape != batch.shape:
                    raise CrackwatchError(f"the TensorRT engine does not take a batch of shape {batch.shape}")
                tiles[:] = batch
                self._wait()
                self._start(buffers, batch.shape)
                done, running = running, outputs
                if done:
                    yield list(map(np.array, done))
        finally:
            self._wait()
        if running:
            yield list(map(np.array, running))

    def _start(self, buffers: list[Array], shape: tuple[int, ...]) -> None:
        with self._gpu.current():
            self._set_shape(shape)
            for name, buffer in zip(self._names, buffers, strict=True):
                owner: Any = buffer.base
                self._context.set_tensor_address(name, int(owner.get_device_pointer()))
            if not self._context.execute_async_v3(self._gpu.stream.handle):
                raise CrackwatchError("TensorRT failed on a batch; its reason is printed above")

    def _wait(self) -> None:
        with self._gpu.current():
            self._gpu.stream.synchronize()
