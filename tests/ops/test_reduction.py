"""Reductions, running totals and segments."""

import numpy as np
import pytest

import shapestep
from support.lite import const, spec
from support.onnx_ops import Const, assert_matches_onnxruntime, model_from_text, noise, one_node_model
from support.runtime_cases import (
    Fed,
    assert_matches_litert,
    case,
    lite_case,
    output_shapes,
    table,
)
from support.sweeps import assert_exact_in_onnxruntime

KINDS = ["Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
X = noise(2, 3, 4)
WHOLE = (X * 5).astype("int32")


@pytest.mark.parametrize("kind", KINDS)
def test_reductions_match_onnxruntime(kind):
    op, x = f"Reduce{kind}", np.abs(X)
    assert_matches_onnxruntime(op, x, opset=11, axes=[0, -1], keepdims=0)
    assert_matches_onnxruntime(op, x, Const([-1]))
    assert_matches_onnxruntime(op, x, keepdims=0)
    assert_matches_onnxruntime(op, x, noop_with_empty_axes=1)
    assert_matches_onnxruntime(op, x[:, :0], Const([1]))
    assert_matches_onnxruntime(op, np.array(2, "float32"))


@table(
    case("ReduceMean", WHOLE, Const([1])),
    case("ReduceSum", X.astype("float16"), Const([1]), atol=1e-2),
    case("ReduceMax", X > 0, Const([1]), opset=20),
    case("ReduceSum", X, np.array([1]), keepdims=0, resolved=False),
    case("ArgMax", WHOLE, axis=-1, select_last_index=1),
    case("ArgMin", X, axis=1, keepdims=0),
    case("CumSum", X, Const(1), exclusive=1, reverse=1),
    case("CumSum", WHOLE, np.array(-1)),
    case("CumSum", X[:, :0], Const(1), exclusive=1),
    case(
        "SoftmaxCrossEntropyLoss",
        X,
        np.array([[0, 1, 2, 1]] * 2),
        Const([1, 2, 3], "float32"),
        ignore_index=1,
    ),
)
def test_onnx_ops_match_onnxruntime(op, operands, options):
    assert_matches_onnxruntime(op, *operands, **options)


IDS = np.int32([[0, 3, -1], [3, 0, 1]])


@table(
    *(case(op, X, [0, -1, 2]) for op in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN")),
    *(case(op, X > 1, 1, outputs=["bool"], keep_dims=True) for op in ("REDUCE_ANY", "REDUCE_ALL")),
    case("SUM", X, const([], "int32")),
    case("SUM", np.array(2, "float32"), [0]),
    case("MEAN", X[:, :0], [1]),
    case("MEAN", WHOLE, [1], outputs=["int32"]),
    case("MEAN", X, np.int32([0, 2]), keep_dims=True, resolved=False),
    case("ARG_MAX", X, -1, outputs=["int32"], output_type=np.dtype("int32")),
    case("ARG_MIN", X, [1], outputs=["int64"], output_type=np.dtype("int64")),
    case("CUMSUM", X, 1, exclusive=True, reverse=True),
    case("SEGMENT_SUM", noise(4, 2), [0, 0, 1, 2]),
    case("SEGMENT_SUM", noise(4, 2), np.int32([0, 1, 1, 1]), resolved=False),
    *(case(f"UNSORTED_SEGMENT_{kind}", X, IDS, 5) for kind in ("SUM", "PROD", "MAX", "MIN")),
    case(
        "REDUCE_WINDOW",
        noise(7, 9),
        1.0,
        *(const(x, "int64") for x in ([2, 3], [2, 1], [1, 2])),
        reduce_function="ADD",
    ),
)
def test_lite_ops_match_litert(op, operands, options):
    assert_matches_litert(op, *operands, **options)


@pytest.mark.parametrize("op", ["MEAN", "SUM"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize(("axes", "keep_dims"), [([1, 2], True), ([1, 2], False), ([3], False)])
def test_quantized_totals_match_litert_exactly(op, dtype, axes, keep_dims):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (4, 7, 5, 33)).astype(dtype)
    zero = {"int8": -3, "uint8": 120, "int16": 0}[dtype]
    for scale in (0.1, 0.031 if op == "MEAN" else 0.77):
        output = spec(None, dtype, scale=scale, zero_point=zero)
        assert_matches_litert(op, Fed(x, 0.1, zero), axes, outputs=[output], keep_dims=keep_dims)


@pytest.mark.parametrize(
    ("op", "length"),
    [("Prod", "3 * a * b"), ("Sum", "a + b + 3"), ("Max", "max(a, b, 3)"), ("Min", "min(a, b, 3)")],
)
def test_a_reduced_shape_is_still_a_formula(op, length):
    model = model_from_text(
        f"g (float[a, b, 3] x) => (float[] y) {{ s = Shape(x)  n = Reduce{op}(s)  y = ConstantOfShape(n) }}"
    )
    assert output_shapes(model) == [[length]]


def test_the_maximum_of_a_range_is_a_formula_once_it_cannot_be_empty():
    model = model_from_text("""g (float[n] x) => (float[] y) <int64 one = {1}, int64 minus = {-1}>
        { n = Size(x)  r = Range(minus, n, one)  m = ReduceMax(r)  k = Add(m, one)
          y = ConstantOfShape(k) }""")
    assert output_shapes(model) == [["n"]]


def test_axes_that_are_data_keep_the_rank():
    model, _ = one_node_model("ReduceSum", noise(2, 1, 4), np.array([0, 1]))
    [shape] = output_shapes(model)
    assert [isinstance(dim, str) for dim in shape] == [True, False, True]


def test_argmax_needs_something_to_search():
    model = model_from_text("g (float[a, b] x) => (int64[] y) { y = ArgMax<axis = 1>(x) }")
    assert_exact_in_onnxruntime(model, range(3))


def test_unsorted_ids_are_refused_by_segment_sum():
    file, feeds = lite_case("SEGMENT_SUM", [noise(3, 2), np.int32([0, 1, 0])])
    with pytest.raises(shapestep.errors.RunError, match="count up"):
        shapestep.load(file).run(feeds)
