"""Checks all that needs a GPU, and prints its times. Run it on any CUDA machine: python deploy/check-gpu.py

What is not installed is skipped. It fails if a check does, or if there was nothing to check.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from crackwatch import CrackwatchError
from crackwatch.infer.engine import SHIPPED, Engine, load_engine
from crackwatch.infer.reference import agrees, reference_of, sample

Check = Callable[[], str]


def timed_against_the_cpu(model: Path, load: Callable[[], Engine]) -> str:
    if not agrees(engine := load(), reference_of(model, Path(tempfile.gettempdir()))):
        raise CrackwatchError("it disagrees with FP32 on the CPU")
    batch, began = sample(engine.input), time.perf_counter()
    count = sum(len(outputs[0]) for outputs in engine.run_all([batch] * 10))
    return f"{engine.backend} agrees with the CPU, at {1000 * (time.perf_counter() - began) / count:.1f} ms a tile"


def cuda_in_half_precision(model: Path) -> Engine:
    import onnx

    from crackwatch.infer.half_precision import in_half_precision

    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(in_half_precision(onnx.load(model)), halved := Path(scratch, model.name))
        return load_engine(halved, "cuda")


def tensorrt(model: Path, precision: str) -> Engine:
    from crackwatch.infer.tensorrt_builder import build_plan, described
    from crackwatch.infer.tensorrt_engine import TensorRtEngine, gpu

    spec, metadata = described(model)
    with gpu().current():
        plan = build_plan(model, spec, half=precision == "fp16")
    return TensorRtEngine(plan, precision, spec, metadata)


def mapped_buffers() -> str:
    """As the TensorRT back end uses them."""
    import pycuda.driver as cuda

    cuda.init()
    (context := cuda.Device(0).retain_primary_context()).push()
    try:
        sent, back = (cuda.pagelocked_empty(1 << 24, np.uint8, mem_flags=cuda.host_alloc_flags.DEVICEMAP) for _ in "ab")
        sent[:], began = np.random.default_rng(0).integers(256, size=len(sent)), time.perf_counter()
        cuda.memcpy_dtod(back.base.get_device_pointer(), sent.base.get_device_pointer(), sent.nbytes)
        context.synchronize()
        if not np.array_equal(sent, back):
            raise CrackwatchError("the GPU does not see what the CPU wrote")
        return f"the GPU reads and writes them at {sent.nbytes / (time.perf_counter() - began) / 1e9:.1f} GB/s"
    finally:
        cuda.Context.pop()


def checks() -> Iterator[tuple[str, bool, Check]]:
    """Each with whether what it needs is installed."""
    import onnxruntime

    has_cuda, has_pycuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers(), bool(find_spec("pycuda"))
    has_tensorrt = has_pycuda and bool(find_spec("tensorrt"))
    yield "pycuda's buffers", has_pycuda, mapped_buffers
    for model in sorted(SHIPPED.glob("*.onnx")):
        for way, present, load in (
            ("CUDA FP32", has_cuda, partial(load_engine, model, "cuda")),
            ("CUDA FP16", has_cuda and bool(find_spec("onnx")), partial(cuda_in_half_precision, model)),
            ("TensorRT FP32", has_tensorrt, partial(tensorrt, model, "fp32")),
            ("TensorRT FP16", has_tensorrt, partial(tensorrt, model, "fp16")),
        ):
            yield f"{model.stem}, {way}", present, partial(timed_against_the_cpu, model, load)


def main() -> int:
    verdicts = set()
    for name, present, check in checks():
        try:
            verdict, text = ("ok", check()) if present else ("skipped", "not installed")
        except Exception as error:  # each library has its own, and one failure must not hide the other checks
            verdict, text = "FAILED", str(error)
        print(f"{verdict:8}{name:32}{text}", flush=True)
        verdicts.add(verdict)
    return int("FAILED" in verdicts or "ok" not in verdicts)


if __name__ == "__main__":
    sys.exit(main())
