"""Generated models of a chosen size."""

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper


def residual_chain(node_count):
    """Blocks of `x + Relu(Identity(x))`, so that passes find something to remove all along it."""
    nodes = []
    for block in range(node_count // 3):
        x, same, positive = f"x{block}", f"same{block}", f"positive{block}"
        nodes.append(helper.make_node("Identity", [x], [same]))
        nodes.append(helper.make_node("Relu", [same], [positive]))
        nodes.append(helper.make_node("Add", [x, positive], [f"x{block + 1}"]))
    return _model(nodes, f"x{node_count // 3}", 8)


def int4_layers(layers, width):
    """A chain of MatMulNBits, as in a quantized language model."""
    nodes, weights, rng = [], [], np.random.default_rng(0)
    options = {"domain": "com.microsoft", "K": width, "N": width, "bits": 4, "block_size": 32}
    for layer in range(layers):
        codes = rng.integers(0, 256, (width, width // 32, 16), np.uint8)
        scales = np.full(width * width // 32, 0.005, np.float32)
        weights += [numpy_helper.from_array(codes, f"w{layer}"), numpy_helper.from_array(scales, f"s{layer}")]
        operands = [f"x{layer}", f"w{layer}", f"s{layer}"]
        nodes.append(helper.make_node("MatMulNBits", operands, [f"x{layer + 1}"], **options))
    model = _model(nodes, f"x{layers}", width, weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 10
    return model


def heavy_onnx(folder, layers, width=4096):
    """Layers of MatMul, Mul and Add on external weights. The weight file is one hole, so it costs no disk."""
    nodes, weights, layer_bytes = [], [], 4 * width * width
    for layer in range(layers):
        matrix = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[width, width])
        matrix.data_location = TensorProto.EXTERNAL
        for key, value in {
            "location": "heavy.data",
            "offset": layer * layer_bytes,
            "length": layer_bytes,
        }.items():
            matrix.external_data.add(key=key, value=str(value))
        weights += [matrix, numpy_helper.from_array(np.full(width, layer + 2, np.float32), f"gain{layer}")]
        nodes.append(helper.make_node("Transpose", [f"w{layer}"], [f"t{layer}"]))
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"t{layer}"], [f"p{layer}"]))
        nodes.append(helper.make_node("Mul", [f"p{layer}", f"gain{layer}"], [f"m{layer}"]))
        nodes.append(helper.make_node("Identity", [f"m{layer}"], [f"x{layer + 1}"]))
    with open(folder / "heavy.data", "wb") as file:
        file.truncate(layers * layer_bytes)
    onnx.save(_model(nodes, f"x{layers}", width, weights), folder / "heavy.onnx")
    return folder / "heavy.onnx"


def heavy_tflite(folder, layers, width=4096):
    """Layers of FULLY_CONNECTED and MUL, with offset buffers in a hole at the end of the file."""
    graph, model = schema.SubGraphT(), schema.ModelT()
    graph.tensors, graph.operators, model.buffers = [], [], [schema.BufferT()]

    def tensor(shape, size=0):
        made, buffer = schema.TensorT(), schema.BufferT()
        made.name, made.shape = f"t{len(graph.tensors)}", shape
        if size:
            buffer.offset, buffer.size = (1 << 20) + sum(each.size for each in model.buffers), size
            made.buffer = len(model.buffers)
            model.buffers.append(buffer)
        graph.tensors.append(made)
        return len(graph.tensors) - 1

    def apply(code, *inputs):
        made = schema.OperatorT()
        made.opcodeIndex, made.inputs, made.outputs = code, list(inputs), [tensor([1, width])]
        graph.operators.append(made)
        return made.outputs[0]

    graph.inputs = [x := tensor([1, width])]
    for _ in range(layers):
        x = apply(1, apply(0, x, tensor([width, width], 4 * width * width), -1), tensor([width], 4 * width))
    graph.outputs, model.subgraphs, model.version = [x], [graph], 3
    model.operatorCodes = [schema.OperatorCodeT(), schema.OperatorCodeT()]
    for code, number in zip(
        model.operatorCodes, [schema.BuiltinOperator.FULLY_CONNECTED, schema.BuiltinOperator.MUL]
    ):
        code.builtinCode = code.deprecatedBuiltinCode = number
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    with open(folder / "heavy.tflite", "wb") as file:
        file.write(builder.Output())
        file.truncate(model.buffers[-1].offset + model.buffers[-1].size)
    return folder / "heavy.tflite"


def _model(nodes, output, width, weights=()):
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", width])] for name in ("x0", output))
    graph = helper.make_graph(nodes, "generated", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
