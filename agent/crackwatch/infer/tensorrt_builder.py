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


def build_plan(path: Path, spec: TensorSpec, *, half: bool) -> bytes:
    model, builder = onnx.load(path, format="protobuf"), trt.Builder(LOGGER)
    model = without_dilated_pools(model)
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
        least, usual, most = ((spec.shape[0] or count, *spec.tile_shape()) for count in (1, 2, GPU_BATCH))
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
