"""Ways in which TensorFlow's converter computes sizes, held against LiteRT."""

import numpy as np

import shapestep
from shapestep.ir import Declared, Graph, Module, Node, Value, Weights
from support.checks import assert_shapes_hold
from support.lite import run_in_litert, to_bytes
from support.onnx_ops import noise


def test_an_einsum_merges_axes_by_a_segment_product():
    real, whole = np.dtype("float32"), np.dtype("int32")
    x, y = Value("x", Declared(real, (None, None, None))), Value("y", Declared(real, (None, None)))
    sizes, merged = Value("sizes", Declared(whole, (3,))), Value("merged", Declared(whole, (2,)))
    ids = Value("ids", Declared(whole, (3,)), Weights.of([0, 1, 1], whole))
    count = Value("count", Declared(whole, ()), Weights.of(2, whole))
    nodes = (
        Node("SHAPE", (x,), (sizes,), {"out_type": whole}, dialect="lite"),
        Node("UNSORTED_SEGMENT_PROD", (sizes, ids, count), (merged,), {}, dialect="lite"),
        Node("RESHAPE", (x, merged), (y,), {}, dialect="lite"),
    )
    data, feed = to_bytes(Module("tflite", Graph(nodes, (x,), (y,), "main"))), noise(2, 3, 5)
    assert assert_shapes_hold(shapestep.load(data), {"x": feed}, run_in_litert(data, [feed]))
