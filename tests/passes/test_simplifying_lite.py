"""What differs in TFLite: quantization on tensors, fused activations, and the limits of LiteRT's kernels."""

import pytest

import shapestep
from support.equivalence import assert_alike, reasons
from support.rewritten import LiteGraph, ops_of


def optimized_ops(graph):
    model = shapestep.load(graph.file())
    optimized = model.optimize().model
    assert_alike(model, optimized, sizes=(0, 1, 3))
    return ops_of(optimized)


def test_a_neutral_operand_stays_if_an_activation_is_fused():
    g = LiteGraph([None, 2])
    g("NEG", g("MUL", g.x, 1.0, fused_activation_function="RELU"))
    assert "it also applies RELU" in reasons(shapestep.load(g.file()), "t0", "simplify_arithmetic")
    assert optimized_ops(g) == ["MUL", "NEG"]


@pytest.mark.parametrize(("scale", "left"), [(0.5, 1), (2.0, 3)])
def test_requantizing_goes_only_if_the_scale_is_the_same(scale, left):
    g = LiteGraph([None, 2], "int8", scale=0.5)
    g("DEQUANTIZE", g("QUANTIZE", g("DEQUANTIZE", g.x, dtype="float32"), scale=scale), dtype="float32")
    assert len(optimized_ops(g)) == left


def test_the_same_op_at_two_scales_is_no_duplicate():
    g = LiteGraph([None, 2])
    g("SUB", *(g("DEQUANTIZE", g("QUANTIZE", g.x, dtype="int8", scale=scale)) for scale in (0.1, 1.0)))
    assert optimized_ops(g).count("QUANTIZE") == 2


def test_merged_nodes_keep_their_quantization():
    g = LiteGraph([None, 2, 3], "int8", scale=0.5)
    turned = g("TRANSPOSE", g("TRANSPOSE", g.x, [1, 0, 2]), [0, 2, 1])
    g("DEQUANTIZE", g("RESHAPE", g("EXPAND_DIMS", turned, 0), [-1]), dtype="float32")
    assert optimized_ops(g) == ["TRANSPOSE", "RESHAPE", "DEQUANTIZE"]


@pytest.mark.parametrize(
    ("dtype", "rows", "left"),
    [("float32", 3, ["UNPACK"]), ("float32", None, ["GATHER"] * 2), ("int64", 3, ["GATHER"] * 2)],
)
def test_gathers_become_an_unpack_only_where_litert_can_run_it(dtype, rows, left):
    g = LiteGraph([rows, 2], dtype)
    g("SUB", g("GATHER", g.x, 0, axis=1), g("GATHER", g.x, 1, axis=1))
    assert optimized_ops(g) == [*left, "SUB"]
