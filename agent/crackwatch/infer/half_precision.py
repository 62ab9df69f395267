"""Decides which parts of a network may run in FP16, and writes that into its ONNX graph."""

import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy.cluster.hierarchy import DisjointSet

_HALVED = {"Conv", "Relu", "Sigmoid", "Mul", "Add", "Concat", "Split", "MaxPool", "Resize", "Slice", "Max"}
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
    """Casts only where precision changes. ONNX Runtime's converter also rounds between nodes that it leaves in FP32."""
    kept, model = fragile_nodes(model), onnx.shape_inference.infer_shapes(model)
    graph, nodes = model.graph, list[onnx.NodeProto]()
    weights = {each.name: each for each in graph.initializer if each.data_type == TensorProto.FLOAT}
    floats = {
        *weights,
        *(
            each.name
            for each in (*graph.value_info, *graph.input)
            if each.type.tensor_type.elem_type == TensorProto.FLOAT
        ),
    }
    forms: dict[str, dict[bool, str]] = {
        name: {False: name} for name in floats
    }  # each tensor's name in FP32 and, by True, in FP16

    def form(name: str, half: bool) -> str:
        if half not in forms[name]:
            forms[name][half] = other = f"{name}/fp{16 if half else 32}"
            if name in weights:
                graph.initializer.append(
                    numpy_helper.from_array(numpy_helper.to_array(weights[name]).astype("float16"), other)
                )
            else:
                nodes.append(
                    helper.make_node(
                        "Cast", [name], [other], other, to=TensorProto.FLOAT16 if half else TensorProto.FLOAT
                    )
                )
        return forms[name][half]

    for node in graph.node:
        half = node.op_type in _HALVED and node.name not in kept and node.output[0] in floats
        for index, name in enumerate(node.input):
            if name in floats:
                node.input[index] = form(name, half and (index == 0 or node.op_type != "Resize"))  # its scales stay
        nodes.append(node)
        forms |= {name: {True: name} for name in node.output if half}
    used = {name for node in nodes for name in node.input}
    halved = helper.make_graph(
        nodes, graph.name, graph.input, graph.output, [each for each in graph.initializer if each.name in used]
    )
    model.graph.CopyFrom(halved)
    return model
