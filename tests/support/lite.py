"""Small TFLite and Circle models for tests, and LiteRT to run them.

module = lite_module("ADD", [spec([None, 2]), [1.0, 2.0]], ["float32"], fused_activation_function="RELU")
(y,) = run_in_litert(module, [x])
"""

from dataclasses import dataclass, replace

import numpy as np

from shapestep import formats
from shapestep.ir import Declared, Graph, Module, Node, Quantization, Value, Weights


@dataclass(frozen=True)
class Spec:
    """A tensor of a one-op model. Make one with `spec`, `like` or `const`."""

    declared: Declared
    quantization: Quantization | None = None
    data: np.ndarray | None = None
    is_state: bool = False


def quantized(scale=None, zero_point=0, axis=0, block_size=0):
    if scale is None:
        return None
    scale = np.atleast_1d(np.asarray(scale, np.float32))
    zero_point = np.broadcast_to(np.asarray(zero_point, np.int64), scale.shape)
    return Quantization(scale, zero_point, axis, block_size)


def spec(shape=None, dtype="float32", *, state=False, **quantization):
    """A graph input, an output or a variable. A dim of None, -1 or a name is dynamic.

    `scale`, `zero_point`, `axis` and `block_size` quantize it.
    """
    dims = None if shape is None else tuple(None if dim == -1 else dim for dim in shape)
    return Spec(Declared(np.dtype(dtype), dims), quantized(**quantization), is_state=state)


def like(array, **quantization):
    """A graph input with the shape and dtype of an array."""
    return spec(array.shape, array.dtype, **quantization)


def const(data, dtype=None, **quantization):
    """A constant. Python ints become int32 and Python floats float32, as TFLite's ops expect."""
    array = np.asarray(data, dtype)
    if dtype is None and not isinstance(data, np.ndarray | np.generic):
        array = array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))
    return Spec(Declared(array.dtype, array.shape), quantized(**quantization), array)


def _value(name, tensor):
    weights = None if tensor.data is None else Weights.of(tensor.data)
    return Value(name, tensor.declared, weights, quantization=tensor.quantization, is_state=tensor.is_state)


def _input(name, given):
    if given is None or isinstance(given, Value):
        return given
    return _value(name, given if isinstance(given, Spec) else const(given))


def _output(name, given):
    if isinstance(given, Value):
        return given
    return _value(name, given if isinstance(given, Spec) else spec(None, given))


def lite_module(op, inputs, outputs, format="tflite", *, dialect="lite", **attrs):
    """A one-op model as the reader gives it, so with every attr filled in.

    An input is a `spec` or `like` (a graph input, named x0, x1... by its position), an array, list,
    number or `const` (a constant), or None (absent). An output is a dtype or a `spec`, named y0, y1...
    """
    operands = tuple(_input(f"x{at}", given) for at, given in enumerate(inputs))
    results = tuple(_output(f"y{at}", given) for at, given in enumerate(outputs))
    fed = tuple(dict.fromkeys(v for v in operands if v and v.constant is None and not v.is_state))
    node = Node(op, operands, results, attrs, dialect=dialect)
    return from_bytes(to_bytes(Module(format, Graph((node,), fed, results, "main"))))


def to_bytes(module, declared=None):
    return formats.to_bytes(module, declared)


def from_bytes(data, signature=None):
    return formats.read(data, signature)


def run_in_litert(model, feeds=(), resolver="BUILTIN_REF", signature=None):
    """The outputs from LiteRT's reference kernels. `feeds` is a list in input order, or a dict by name.

    A Circle module runs as TFLite, so it must keep to the ops that both have.
    """
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    runtime = Interpreter(
        model_content=to_bytes(replace(model, format="tflite")) if isinstance(model, Module) else model,
        experimental_op_resolver_type=OpResolverType[resolver],
        experimental_preserve_all_tensors=resolver == "BUILTIN_REF",
    )
    if signature is not None:
        return _run_signature(runtime, model, signature, feeds)
    inputs = runtime.get_input_details()
    arrays = [feeds[detail["name"]] for detail in inputs] if isinstance(feeds, dict) else feeds
    for detail, array in zip(inputs, arrays, strict=True):
        runtime.resize_tensor_input(detail["index"], np.shape(array))
    runtime.allocate_tensors()
    for detail, array in zip(inputs, arrays):
        runtime.set_tensor(detail["index"], np.asarray(array, order="C"))
    runtime.invoke()
    return [runtime.get_tensor(detail["index"]) for detail in runtime.get_output_details()]


def _run_signature(runtime, data, signature, feeds):
    from ai_edge_litert.schema_py_generated import ModelT

    runner, model = runtime.get_signature_runner(signature), ModelT.InitFromPackedBuf(data, 0)
    runner(**{alias: feeds[detail["name"]] for alias, detail in runner.get_input_details().items()})
    graph = next(
        each.subgraphIndex for each in model.signatureDefs if each.signatureKey.decode() == signature
    )
    return [runtime.get_tensor(int(tensor), graph) for tensor in model.subgraphs[graph].outputs]
