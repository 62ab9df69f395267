"""Builds a TensorRT plan from an ONNX file, with TensorRT 8.6, 10 or 11."""

from pathlib import Path
from typing import Any

import onnx
import tensorrt as trt
from onnx import helper

from crackwatch.errors import CrackwatchError
from crackwatch.infer.engine import GPU_BATCH, TensorSpec
from crackwatch.infer.half_precision import fragile_nodes, in_half_precision

LOGGER = trt.Logger(trt.Logger.ERROR)  # TensorRT wants one for the whole process
_WORKSPACE_BYTES = 2 << 30


def without_dilated_pools(model: onnx.ModelProto) -> onnx.ModelProto:
    """TensorRT refuses the dilated 2×2 max pools of DOC-CrackNet. The maximum of shifted slices is the same."""
    graph, nodes = model.graph, []

    def shifted(source: str, name: str, axis: int, start: int, end: int) -> str:
        limits = {f"{name}/start": start, f"{name}/end": end, f"{name}/axis": axis}
        graph.initializer.extend(
            helper.make_tensor(key, onnx.TensorProto.INT64, [1], [value]) for key, value in limits.items()
        )
        nodes.append(helper.make_node("Slice", [source, *limits], [name], name))
        return name

    for node in graph.node:
        given = {each.name: list(each.ints) for each in node.attribute}
        if (
            node.op_type != "MaxPool"
            or max(given.get("dilations", [1])) == 1
            or (given["kernel_shape"], given.get("strides")) != ([2, 2], [1, 1])
        ):
            nodes.append(node)
            continue
        source = node.input[0]
        for axis, step, result in zip((2, 3), given["dilations"], (f"{node.name}/rows", node.output[0]), strict=True):
            pair = [
                shifted(source, f"{result}/first", axis, 0, -step),
                shifted(source, f"{result}/second", axis, step, 2**31 - 1),
            ]
            nodes.append(helper.make_node("Max", pair, [source := result], result))
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model


def with_byte_output(model: onnx.ModelProto) -> onnx.ModelProto:
    """Probabilities leave the GPU as 0 to 255, which is a quarter of the bytes."""
    graph, output = model.graph, model.graph.output[0]
    for name, value in (("bytes/scale", 255), ("bytes/half", 0.5)):
        graph.initializer.append(helper.make_tensor(name, onnx.TensorProto.FLOAT, [1] * 4, [value]))
    graph.node.extend(
        [
            helper.make_node("Mul", [output.name, "bytes/scale"], ["bytes/scaled"], "bytes/scaled"),
            helper.make_node("Add", ["bytes/scaled", "bytes/half"], ["bytes/rounded"], "bytes/rounded"),
            helper.make_node("Cast", ["bytes/rounded"], ["bytes"], "bytes", to=onnx.TensorProto.UINT8),
        ]
    )
    output.name, output.type.tensor_type.elem_type = "bytes", onnx.TensorProto.UINT8
    return model


def described(path: Path) -> tuple[TensorSpec, dict[str, str]]:
    """A model's input and metadata, which a plan does not keep."""
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:  # protobuf's errors share no base class with Python's
        raise CrackwatchError(f"{path} is not a usable ONNX model: {error}") from error
    metadata, weights = (
        {each.key: each.value for each in model.metadata_props},
        {each.name for each in model.graph.initializer},
    )
    tensors = [each.type.tensor_type for each in model.graph.input if each.name not in weights]
    inputs = [
        (onnx.TensorProto.DataType.Name(each.elem_type).lower(), [side.dim_value for side in each.shape.dim])
        for each in tensors
    ]
    return TensorSpec.of(path, inputs, metadata), metadata


def build_plan(path: Path, spec: TensorSpec, *, half: bool) -> bytes:
    model, builder = onnx.load(path, format="protobuf"), trt.Builder(LOGGER)
    model = without_dilated_pools(model)
    if any(each.key == "task" and each.value in {"crack-mask", "areas"} for each in model.metadata_props):
        model = with_byte_output(model)
    # From 10 on, the graph's own types set the precision. 8.6 takes a flag, and exceptions layer by layer.
    typed = int(trt.__version__.split(".")[0]) >= 10
    flags = trt.NetworkDefinitionCreationFlag
    network = builder.create_network(1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH))
    parser, config = trt.OnnxParser(network, LOGGER), builder.create_builder_config()
    if not parser.parse((in_half_precision(model) if half and typed else model).SerializeToString()):
        raise CrackwatchError(f"TensorRT cannot read {path.name}: {parser.get_error(0).desc()}")
    if half and not typed:
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        _keep_in_fp32(network, fragile_nodes(model))
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if None in spec.shape:
        profile = builder.create_optimization_profile()
        least, usual, most = ((spec.shape[0] or count, *spec.tile_shape()) for count in (1, GPU_BATCH, GPU_BATCH))
        profile.set_shape(network.get_input(0).name, least, usual, most)
        config.add_optimization_profile(profile)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise CrackwatchError(f"TensorRT could not build {path.name}; its reason is printed above")
    return bytes(plan)


def _keep_in_fp32(network: Any, names: set[str]) -> None:
    for layer in map(network.get_layer, range(network.num_layers)):
        if layer.name in names and layer.get_input(0).dtype == layer.get_output(0).dtype == trt.float32:
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)
