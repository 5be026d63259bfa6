"""StableHLO's window and block ops against LiteRT."""

import numpy as np
import pytest

from shapestep.ir import Declared, Graph, Node, Value
from support.checks import assert_agrees
from support.lite import const, like, lite_module, run_in_litert, spec, to_bytes
from support.onnx_ops import noise

X = noise(3, 4, 5)


def body(op=None):
    """A graph that combines two scalars, or returns the second."""
    old, new, result = (Value(name, Declared(np.dtype("float32"), ())) for name in "abc")
    nodes = (Node(f"STABLEHLO_{op}", (old, new), (result,), dialect="lite"),) if op else ()
    return Graph(nodes, (old, new), (result if op else new,), "body")


def check(op, operands, rank=3, **attrs):
    feeds = {f"x{at}": x for at, x in enumerate(operands) if isinstance(x, np.ndarray)}
    inputs = [like(x) if isinstance(x, np.ndarray) else x for x in operands]
    data = to_bytes(lite_module(f"STABLEHLO_{op}", inputs, [spec([None] * rank)], **attrs))
    assert_agrees(data, feeds, run_in_litert(data, feeds, "BUILTIN_WITHOUT_DEFAULT_DELEGATES"))


@pytest.mark.parametrize("low", [(0, 1, 2), (-1, 0, -3)])
def test_pad(low):
    amounts = {"edge_padding_low": low, "edge_padding_high": (1, -1, 0), "interior_padding": (0, 2, 1)}
    check("PAD", [X, const(7.0)], **amounts)


@pytest.mark.parametrize(("op", "initial"), [("ADD", 0.0), ("MAXIMUM", -9.0)])
def test_reduce_window(op, initial):
    window = {"window_dimensions": (1, 2, 3), "window_strides": (1, 2, 1), "window_dilations": (1, 1, 2)}
    around = {"base_dilations": (1, 2, 1), "padding": (0, 0, 1, 1, 2, -1)}
    check("REDUCE_WINDOW", [X, const(initial)], **window, **around, body=body(op))


@pytest.mark.parametrize(
    ("indices", "vector_axis", "indexed", "block", "collapsed", "offsets"),
    [
        ([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [0, 9]]], 2, (1, 0), (1, 2, 2), (0,), (2, 3)),
        ([[2], [0]], 1, (2,), (3, 4, 1), (2,), (0, 1)),
        ([[0, 2, 1], [3, 0, 1]], 0, (0, 2), (1, 4, 2), (0,), (0, 2)),
    ],
)
def test_gather(indices, vector_axis, indexed, block, collapsed, offsets):
    layout = {"index_vector_dim": vector_axis, "collapsed_slice_dims": collapsed, "offset_dims": offsets}
    rank = np.ndim(indices) - 1 + len(offsets)
    check("GATHER", [X, np.int64(indices)], rank, start_index_map=indexed, slice_sizes=block, **layout)


@pytest.mark.parametrize("op", [None, "ADD", "MINIMUM"])
def test_scatter_skips_what_lies_outside(op):
    indices = np.int64([[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [0, 9]]])
    layout = {"update_window_dims": (2, 3), "inserted_window_dims": (0,), "index_vector_dim": 2}
    operands = [X, indices, noise(2, 3, 2, 2)]
    check("SCATTER", operands, scatter_dims_to_operand_dims=(1, 0), update_computation=body(op), **layout)
