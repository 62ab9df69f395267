"""Decides which parts of a network may run in FP16, and writes that into its ONNX graph."""

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from scipy.cluster.hierarchy import DisjointSet

_FRAGILE = {"ReduceMean", "Softmax", "Div"}


def fragile_nodes(model: onnx.ModelProto) -> set[str]:
    """The nodes that keep FP32: each stretch between convolutions that holds a fragile step, an input or an output.

    That takes in the preprocessing, SimAM, whose squares overflow FP16, and the decoding of boxes.
    """
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type not in {"Conv", "Constant"}]
    made = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
    ends = {tensor.name for tensor in (*graph.input, *graph.output)}
    stretches = DisjointSet(made | ends)
    for node in nodes:
        for name in {*node.input, *node.output} & (made | ends):
            stretches.merge(node.output[0], name)
    kept = {stretches[name] for name in ends | {node.output[0] for node in nodes if node.op_type in _FRAGILE}}
    return {node.name for node in nodes if stretches[node.output[0]] in kept}


def in_half_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    converted: onnx.ModelProto = convert_float_to_float16(
        model, keep_io_types=True, node_block_list=list(fragile_nodes(model)), force_fp16_initializers=False
    )
    return converted
