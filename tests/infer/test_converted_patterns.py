"""Ways in which TensorFlow's converter computes sizes, held against LiteRT."""

import numpy as np

import shapestep
from shapestep.ir import Declared, Graph, Module, Node, Value, Weights
from support.checks import assert_shapes_hold, is_allowed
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


def test_stacked_coordinates_must_lie_within_their_table():
    real, whole = np.dtype("float32"), np.dtype("int32")
    x, y = Value("x", Declared(real, (None, 3))), Value("y", Declared(real, (None,)))
    sizes, rows, steps, pairs = (Value(name, Declared(whole, None)) for name in ("sizes", "n", "k", "kk"))
    zero, one = (Value(f"c{n}", Declared(whole, ()), Weights.of(n, whole)) for n in (0, 1))
    nodes = (
        Node("SHAPE", (x,), (sizes,), {"out_type": whole}, dialect="lite"),
        Node("GATHER", (sizes, zero), (rows,), {}, dialect="lite"),
        Node("RANGE", (zero, rows, one), (steps,), {}, dialect="lite"),
        Node("PACK", (steps, steps), (pairs,), {"axis": 1, "values_count": 2}, dialect="lite"),
        Node("GATHER_ND", (x, pairs), (y,), {}, dialect="lite"),
    )
    facts = shapestep.load(to_bytes(Module("tflite", Graph(nodes, (x,), (y,), "main")))).infer().to_dict()
    assert [is_allowed(facts, {"x": noise(n, 3)}) for n in (1, 3, 4)] == [True, True, False]
