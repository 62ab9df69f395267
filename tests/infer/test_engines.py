"""One contract for every back end that is present, and all that can be checked of TensorRT without a GPU."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from support import ROOT, present_backends
from tensorrt_double import Double

from crackwatch import CrackFinder, CrackwatchError, Settings
from crackwatch.infer.engine import SHIPPED, TILE_PX, load_engine
from crackwatch.infer.half_precision import fragile_nodes, in_half_precision
from crackwatch.simulate.wall import sample_wall

MODELS = ["yolo11n-simam", "wide-cracknet", "doc-cracknet", "area-net"]
DETECTOR, SEGMENTER = SHIPPED / "yolo11n-simam.onnx", SHIPPED / "wide-cracknet.onnx"
WALL = sample_wall(TILE_PX).image


@pytest.fixture
def double(monkeypatch, tmp_path):
    return lambda version="10.3.0": Double(version).install(monkeypatch, tmp_path / "cache")


@pytest.fixture(params=["cpu", "cuda", "tensorrt", "double 8.6.2", "double 11.4.0"])
def backend(request, double):
    if request.param.startswith("double"):
        gpu = double(request.param.split()[1])
        yield "tensorrt"
        assert gpu.depth == 0 and not gpu.queued
    elif request.param in present_backends():
        yield request.param
    else:
        pytest.skip(f"this computer has no {request.param} back end")


def test_the_contract(backend):
    engine, reference = load_engine(SEGMENTER, backend), load_engine(SEGMENTER)
    assert backend in engine.backend and engine.metadata["task"] == "crack-mask"
    batch = np.stack([np.rot90(WALL, turns) for turns in range(3)])[: engine.max_batch]
    (first,) = engine.run(batch)
    kept = first.copy()
    assert engine.run(np.zeros_like(batch[:1]))[0].max() < first.max() / 2
    np.testing.assert_array_equal(first, kept)  # a result belongs to its caller
    np.testing.assert_allclose(first / (255 if first.dtype == np.uint8 else 1), reference.run(batch)[0], atol=0.05)
    with pytest.raises(CrackwatchError, match="shape"):
        engine.run(batch[:, :100])
    picture = np.tile(WALL, (2, 5, 1))  # more tiles than one batch holds
    lengths = [
        [crack.length_px for crack in CrackFinder(Settings(backend=name))(picture).cracks] for name in (backend, "cpu")
    ]
    assert len(lengths[0]) == 10 and lengths[0] == pytest.approx(lengths[1], rel=0.03)


def test_an_engine_is_built_once_for_each_version_and_again_if_damaged(double, tmp_path):
    gpu = double()
    assert [load_engine(SEGMENTER, "tensorrt").backend for _ in range(2)] == ["tensorrt-fp16"] * 2
    assert len(gpu.builds) == 1
    (plan,) = tmp_path.glob("cache/crackwatch/*.engine")
    plan.write_bytes(plan.read_bytes()[:1000])
    load_engine(SEGMENTER, "tensorrt")
    assert len(gpu.builds) == 2
    gpu = double("10.16.2")
    load_engine(SEGMENTER, "tensorrt")
    assert len(gpu.builds) == 1


@pytest.mark.parametrize("model", [DETECTOR, SEGMENTER], ids=lambda path: path.stem)
@pytest.mark.parametrize("fault", [np.nan, 0.5])
def test_an_engine_that_disagrees_is_rebuilt_in_fp32_or_refused(double, model, fault):
    gpu = double()
    gpu.spoil = lambda half, output: output * fault if half else output
    assert [load_engine(model, "tensorrt").backend for _ in range(2)] == ["tensorrt-fp32"] * 2
    assert [build.half for build in gpu.builds] == [True, False]
    gpu.spoil = lambda half, output: output * fault
    with pytest.raises(CrackwatchError, match="FP32: it disagrees"):
        load_engine(model, "tensorrt")


@pytest.mark.parametrize("name", MODELS)
def test_the_fp16_models_agree_and_nothing_in_them_overflows(name):
    model = in_half_precision(onnx.load(SHIPPED / f"{name}.onnx"))
    onnx.checker.check_model(model, full_check=True)
    halves = [
        each
        for each in onnx.shape_inference.infer_shapes(model).graph.value_info
        if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    ]
    assert len(halves) >= sum(node.op_type == "Conv" for node in model.graph.node)
    model.graph.output.extend(halves)  # as outputs, they must really be held in FP16
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    harsh = np.random.default_rng(0).integers(2, size=(72, 72, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1) * 255
    for tile in (harsh, WALL):
        output, *inner = session.run(None, {"tiles": tile[None]})
        assert max(np.abs(each).max() for each in inner) < 10_000
    expected, scores = load_engine(SHIPPED / f"{name}.onnx").run(WALL[None])[0], np.s_[:, -1]
    np.testing.assert_allclose(output[scores], expected[scores], atol=0.03)


def test_doc_cracknet_reaches_tensorrt_without_the_dilated_pools_that_it_refuses(double):
    gpu = double()
    assert load_engine(SHIPPED / "doc-cracknet.onnx", "tensorrt").backend == "tensorrt-fp16"
    assert [node.op_type for node in gpu.state.model.graph.node].count("MaxPool") == 1


def test_simam_stays_in_fp32(double):
    means = {node.name for node in onnx.load(DETECTOR).graph.node if node.op_type == "ReduceMean"}
    assert len(means) >= 8 and means <= fragile_nodes(onnx.load(DETECTOR))
    gpu = double("8.6.2")
    load_engine(DETECTOR, "tensorrt")
    assert means <= gpu.builds[0].kept


CHECK_BINDINGS = """
import json, re, sys
import tensorrt_bindings as trt
for kind, name, count in json.load(sys.stdin):
    member = getattr(getattr(trt, kind) if kind else trt, name, None)
    if member is None:
        print("no", kind, name)
    elif count is not None:
        text = (member if kind else member.__init__).__doc__
        forms = [re.sub(r"\\[[^()]*\\]", "", form) for form in re.findall(r"\\w\\(self: (.*)\\) ->", text)]
        if not any(form.count(",") - form.count("=") <= count <= form.count(",") for form in forms):
            print(kind, name, "does not take", count, forms)
"""


@pytest.mark.install
@pytest.mark.skipif(sys.version_info >= (3, 12) or os.uname().machine != "x86_64", reason="NVIDIA has no such wheels")
@pytest.mark.parametrize(
    "package", ["tensorrt-bindings==8.6.1", "tensorrt-cu12-bindings==10.3.0", "tensorrt-cu13-bindings==11.4.*"]
)
def test_each_call_exists_in_the_real_bindings(double, need, tmp_path, package):
    """NVIDIA's bindings import without a GPU, once empty libraries define the symbols that they link to."""
    gpu = double(package.split("==")[1])
    load_engine(DETECTOR, "tensorrt")
    gpu.unreadable = True
    with pytest.raises(CrackwatchError, match="no such operator"):
        load_engine(SEGMENTER, "tensorrt")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--python",
            sys.executable,
            "--target",
            tmp_path,
            package,
        ],
        check=True,
    )
    linked = subprocess.check_output(
        [need("readelf"), "-dW", "--dyn-syms", tmp_path / "tensorrt_bindings/tensorrt.so"], text=True
    )
    symbols = [
        name
        for name in re.findall(r"GLOBAL +DEFAULT +UND (\w+)$", linked, re.MULTILINE)
        if not re.match("_?Py|dl", name)
    ]
    (tmp_path / "empty.c").write_text("".join(f"void *{name}(void) {{ return 0; }}\n" for name in symbols))
    for library in re.findall(r"\[(libnv.*)\]", linked):
        subprocess.run([need("gcc"), "-shared", "-fPIC", "-o", tmp_path / library, tmp_path / "empty.c"], check=True)

    def complaints(used):
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(
            [sys.executable, "-c", CHECK_BINDINGS], input=json.dumps(used), env=environment, text=True
        )

    assert len(gpu.used) > 30 and complaints([each for each in gpu.used if each[1] != "__spec__"]) == ""
    assert complaints([("Builder", "build_everything", 0), ("Runtime", "deserialize_cuda_engine", 3)]).count("\n") == 2


WITHOUT_ONNX_RUNTIME = """
import sys
import pytest, tensorrt_double
tensorrt_double.Double("10.3.0").install(pytest.MonkeyPatch(), sys.argv[1])
sys.modules["onnxruntime"] = None  # the double has its own reference to it
import crackwatch.flight.loop, crackwatch.infer.engine as engine
engine.find_spec = bool
print(crackwatch.CrackFinder(crackwatch.Settings(segmenter=sys.argv[2])).inspector.backend)
"""


def test_the_tensorrt_path_never_loads_onnx_runtime_even_for_a_users_own_model(tmp_path):
    own = shutil.copy(SEGMENTER, tmp_path / "own.onnx")
    script = [sys.executable, "-c", WITHOUT_ONNX_RUNTIME, tmp_path, own]
    assert subprocess.check_output(script, cwd=ROOT / "tests", text=True) == "tensorrt-fp16\n"
    assert [path.name[:4] for path in tmp_path.glob("crackwatch/*.reference")] == [
        "own-"
    ]  # the shipped ones have theirs


def test_the_gpu_check_passes_over_the_double_and_fails_where_there_is_nothing_to_check(double, monkeypatch, capsys):
    script = runpy.run_path(str(ROOT / "deploy/check-gpu.py"))
    if present_backends() == ["cpu"]:
        assert script["main"]() == 1 and "ok " not in capsys.readouterr().out
    gpu, check = (
        double(),
        lambda: script["timed_against_the_cpu"](DETECTOR, lambda: script["tensorrt"](DETECTOR, "fp16")),
    )
    assert "ms a tile" in check()
    gpu.spoil = lambda half, output: output * 0.5
    with pytest.raises(CrackwatchError, match="disagrees"):
        check()
