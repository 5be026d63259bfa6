"""ONNX's indexing ops against onnxruntime."""

import ml_dtypes
import numpy as np
import pytest

from support.onnx_ops import Const, assert_matches_onnxruntime, model_from_text, noise
from support.sweeps import assert_exact_in_onnxruntime, counting, inferred, text_model

POSITIONS = "z = Squeeze({0}) o = Squeeze({1}) n = Squeeze({b}) r = Range(z, n, o) "


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[a,2] x", "y = Gather(x, {2, -1})"),
        ("float[2,a] x, float[b] u", "y = Gather <axis = -1> (x, {b - 2})"),
        ("float[a,2] x, int64[b,c] i", "y = Gather(x, i)"),
        ("float[a,2] x, float[b] u", POSITIONS + "y = Gather(x, r)"),
        ("float[a,2] x, float[b,c] u", POSITIONS + "e = Expand(r, {c, 1}) y = Gather(x, e)"),
        ("float[a,2] x, float[b] u", POSITIONS + "s = Slice(r, {0}, {b}) y = Gather(x, s)"),
        ("float[a,2] x, float[b] u", "s = Slice({0, 1, 2}, {0}, {b}) y = Gather(x, s)"),
        ("float[a,2] x, float[b] u", "s = Slice({4, 2, 0}, {b}, {9}) y = Gather(x, s)"),
        ("float[a,2] x, int64[b,c] i", "y = GatherElements <axis = 1> (x, i)"),
        ("float[a,b,2] x", "i = Reshape({0, 2, 1, -1}, {2, 2}) y = GatherND(x, i)"),
        ("float[2,a,3] x, int64[2,b,1] i", "y = GatherND <batch_dims = 1> (x, i)"),
        ("float[a,2] x, int64[b,c] i, float[b,c] u", 'y = ScatterElements <reduction = "add"> (x, i, u)'),
        ("float[a,b] x, float[1,c] u", "i = Reshape({2}, {1, 1}) y = ScatterND(x, i, u)"),
        ("float[2] v, float[a] u, int64[b] i", "y = OneHot <axis = 0> (i, {a}, v)"),
    ],
)
def test_shapes_numbers_and_refusals_match_at_every_size(inputs, body):
    assert_exact_in_onnxruntime(text_model(inputs, body))


def test_a_range_into_a_table_bounds_the_length():
    body = POSITIONS + "p = Unsqueeze(r, {0}) y = Gather(table, p)"
    assert inferred(text_model("float[128,8] table, float[b] u", body)) == ([1, "b", 8], ["b <= 128"])


def test_scatter_edits_a_shape_vector():
    body = "s = Shape(x) i = Reshape({1}, {1, 1}) t = ScatterND(s, i, {a * 2}) y = ConstantOfShape(t)"
    assert inferred(text_model("float[a,b,c] x", body))[0] == ["a", "2 * a", "c"]


def test_a_dynamic_number_of_coordinates_hides_the_rank():
    assert (
        inferred(model_from_text("g (float[4,5] x, int64[3,k] i) => (y) { y = GatherND(x, i) }"))[0] is None
    )


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "gather_axis"),
    [("uint8", 8, 0), ("uint8", 4, 0), (ml_dtypes.int4, 4, 0), (ml_dtypes.uint4, 4, 1)],
)
def test_block_quantized_tables_are_decoded(dtype, bits, gather_axis, has_zero_points):
    per_byte = 8 // bits if dtype == "uint8" else 1
    table, zeros = counting(5, 48 // per_byte, dtype="uint8"), counting(5, -(-3 // per_byte), dtype="uint8")
    operands = [Const(table.astype(dtype)), np.array([[4, 0, 99], [-1, 2, 2]]), Const(noise(5, 3))]
    operands += [Const(zeros.astype(dtype))] * has_zero_points
    attrs = {"bits": bits, "block_size": 16, "gather_axis": gather_axis, "quantize_axis": 1}
    assert_matches_onnxruntime("GatherBlockQuantized", *operands, domain="com.microsoft", opset=21, **attrs)
