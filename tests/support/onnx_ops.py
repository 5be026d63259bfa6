"""Small ONNX models, and onnxruntime as their oracle."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from support.checks import assert_agrees


@dataclass
class Const:
    """Marks an operand as an initializer; a bare array is a graph input."""

    data: object
    dtype: object = None


def noise(*shape, dtype="float32", seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def model_from_text(graph, opset=18, functions=""):
    """A model from ONNX's text syntax, such as `g (float[n,4] x) => (float[] y) { y = Relu(x) }`."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    return onnx.parser.parse_model(f"{header}\n{graph}\n{functions}")


def one_node_model(op, *operands, opset=18, domain="", outputs=1, **attrs):
    """A model and its feeds. Each operand is an array, a `Const` or None."""
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    feeds = {name: x for name, x in zip(names, operands) if isinstance(x, np.ndarray)}
    constants = {
        name: np.asarray(x.data, x.dtype) for name, x in zip(names, operands) if isinstance(x, Const)
    }
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="node", domain=domain, **attrs)],
        "one node",
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run_in_onnxruntime(model, feeds):
    return onnxruntime_session(model).run(None, feeds)


def assert_matches_onnxruntime(op, *operands, resolved=True, rtol=1e-4, atol=1e-5, **node):
    """One node gives onnxruntime's numbers and shapes."""
    model, feeds = one_node_model(op, *operands, **node)
    assert_agrees(model, feeds, run_in_onnxruntime(model, feeds), resolved=resolved, rtol=rtol, atol=atol)
