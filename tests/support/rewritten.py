"""Optimizes a small model, and holds the saved result against the original in a runtime."""

import tempfile
from pathlib import Path

import numpy as np
from onnx import numpy_helper

import shapestep
from shapestep.ir import Declared, Graph, Module, Node, Value
from support.checks import assert_same
from support.lite import const, quantized, run_in_litert, to_bytes
from support.onnx_ops import model_from_text, noise, run_in_onnxruntime


def onnx_model(signature, body, opset=18, **constants):
    """A constant is a shape (a tuple, filled with noise), an array, or numbers (floats become float32)."""
    model = model_from_text(f"g {signature} {{ {body} }}", opset)
    for seed, (name, given) in enumerate(constants.items()):
        array = noise(*given, seed=seed) if isinstance(given, tuple) else np.asarray(given)
        is_python_float = array.dtype == float and not isinstance(given, np.ndarray)
        array = array.astype(np.float32) if is_python_float else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


class LiteGraph:
    """A TFLite graph of one input, `x`. Call it to add a node; an operand that is no value is a constant."""

    def __init__(self, shape, dtype="float32", **quantization):
        self.x = Value("x", Declared(np.dtype(dtype), tuple(shape)), quantization=quantized(**quantization))
        self.nodes = []

    def __call__(self, op, *operands, dtype=None, scale=None, zero_point=0, **attrs):
        """The result has the type of `x`, and its quantization unless a scale or a type is given."""
        name = f"t{len(self.nodes)}"
        quantization = quantized(scale, zero_point) if scale or dtype else self.x.quantization
        result = Value(name, Declared(np.dtype(dtype or self.x.declared.dtype)), quantization=quantization)
        inputs = tuple(_operand(f"{name}_{at}", given) for at, given in enumerate(operands))
        self.nodes.append(Node(op, inputs, (result,), attrs, dialect="lite"))
        return result

    def file(self, *outputs, format="tflite"):
        graph = Graph(tuple(self.nodes), (self.x,), outputs or self.nodes[-1].outputs, "main")
        return to_bytes(Module(format, graph))


def _operand(name, given):
    if given is None or isinstance(given, Value):
        return given
    spec = given if hasattr(given, "declared") else const(given)
    return Value(name, spec.declared, Value.of(name, spec.data).constant, quantization=spec.quantization)


def saved(model):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"model.{model.module.format}"
        model.save(path)
        return path.read_bytes()


def ops_of(model):
    return [node.op for node in model.module.graph.all_nodes()]


def optimized_alike(source, *shapes, passes=None, atol=1e-4):
    """The optimized model, once a runtime has shown it equal to the source on input `x` of each shape."""
    model = shapestep.load(source)
    result = model.optimize(passes).model
    assert result.module.opsets == model.module.opsets
    after, dtype = saved(result), model.module.graph.inputs[0].declared.dtype
    run = run_in_onnxruntime if model.module.format == "onnx" else run_in_litert
    for shape in shapes:
        feeds = {"x": (noise(*shape) * (3 if dtype.kind == "f" else 30)).astype(dtype)}
        assert_same(run(after, feeds), run(source, feeds), atol=atol)
    return result
