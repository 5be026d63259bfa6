import numpy as np
import pytest

import shapestep
from shapestep.ops import OpTable
from support.accepted_sizes import assert_accepts_what_onnxruntime_does
from support.checks import assert_agrees
from support.onnx_ops import Const, assert_matches_onnxruntime, noise, one_node_model

CONTRIB = {"domain": "com.microsoft"}


def integers(*shape, dtype="uint8"):
    limits = np.iinfo(dtype)
    return np.asarray(np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True))


def scales(*shape):
    return np.asarray(np.abs(noise(*shape)) / 50 + np.float32(0.01))


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 5, 3), (3,)), ((2, 5, 3), (3, 4)), ((2, 1, 5, 3), (6, 3, 4))],
)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_matmul_treats_vectors_and_batches_as_numpy_does(left, right, dtype):
    operands = ((noise(*shape) * 3).astype(dtype) for shape in (left, right))
    assert_matches_onnxruntime("MatMul", *operands, rtol=2e-3)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("MatMul", [("a", 2, "k"), ("b", "j", 2)], {}),
        ("Gemm", [("k", "m"), (2, 3), ("c", 1)], {"transA": 1, "alpha": 0.5}),
        ("Gemm", [(2, 3), ("n", 3), ("c",)], {"transB": 1, "beta": 2.0}),
        ("Det", [(2, "m", "n")], {}),
        ("Einsum", [("m", "n")], {"equation": "ii->i"}),
    ],
)
def test_requirements_are_those_of_the_runtime(op, shapes, attrs):
    assert_accepts_what_onnxruntime_does(op, *shapes, **attrs)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bik", [(2, 3, 4), (2, 4, 5)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (1, 6, 4, 5)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ji", [(2, 3)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("i,i", [(3,), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    assert_matches_onnxruntime("Einsum", *(noise(*shape) for shape in shapes), equation=equation)


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("ij,jk", "2 terms"),
        ("ijk", "rank 2"),
        ("ij->ik", "in an input"),
        ("i1", "letters"),
        ("ij->ii", "once"),
    ],
)
def test_a_bad_equation_is_a_diagnostic(equation, cause):
    model, _ = one_node_model("Einsum", noise(2, 3), equation=equation)
    (diagnostic,) = shapestep.load(model).infer().to_dict()["diagnostics"]
    assert cause in diagnostic["message"]


@pytest.mark.parametrize("depth", [5, 40_000])
def test_integer_sums_are_exact_beyond_float32_and_wrap_at_32_bits(depth):
    left, right = integers(2, depth) | 0xF0, integers(depth, 3) | 0xF0
    exact = (left.astype(np.int64) - 1) @ (right.astype(np.int64) - [0, 1, 2])
    model, feeds = one_node_model("MatMulInteger", left, Const(right), Const(1, "u1"), Const([0, 1, 2], "u1"))
    assert_agrees(model, feeds, [exact.astype(np.int32)])


def test_a_vector_zero_point_of_the_left_side_has_one_entry_for_each_row():
    left, right, zeros = integers(3, 3), integers(3, 2), np.array([1, 50, 200], np.uint8)
    exact = (left.astype(np.int32) - zeros[:, None]) @ right.astype(np.int32)
    assert_agrees(*one_node_model("MatMulInteger", left, right, zeros), [exact])


@pytest.mark.parametrize("columns", [(), (6,)])
def test_quantized_products(columns):
    a, b, zero = integers(2, 5, 16), integers(16, 6), Const(120, "u1")
    a_scale, b_scale, y_scale = Const(scales()), Const(scales(*columns)), Const(0.3, "f4")
    b_zero, bias = Const(integers(*columns)), Const(noise(6))
    assert_matches_onnxruntime("QLinearMatMul", a, a_scale, zero, b, b_scale, b_zero, y_scale, zero)
    assert_matches_onnxruntime("MatMulIntegerToFloat", a, b, a_scale, b_scale, zero, b_zero, bias, **CONTRIB)
    assert_matches_onnxruntime("DynamicQuantizeMatMul", noise(2, 5, 16), b, b_scale, b_zero, bias, **CONTRIB)
    gemm = (a[0], a_scale, zero, Const(b.T), b_scale, b_zero, Const(integers(6, dtype="i2"), "i4"))
    assert_matches_onnxruntime("QGemm", *gemm, transB=1, alpha=0.5, **CONTRIB)
    assert_matches_onnxruntime("QGemm", *gemm, y_scale, zero, transB=1, **CONTRIB)


@pytest.mark.parametrize(
    ("left", "right", "attrs"),
    [
        ((2, 4, 3), (2, 5, 4), {"transA": 1, "transB": 1, "alpha": 0.25}),
        ((3, 2, 6, 4), (2, 6, 4, 5), {"transBatchA": 1}),
        ((2, 3, 4), (5, 2, 4), {"transBatchB": 1, "transB": 1}),
        ((4,), (4, 5), {"transA": 1}),
    ],
)
def test_fused_matmul_transposes_first(left, right, attrs):
    assert_matches_onnxruntime("FusedMatMul", noise(*left), noise(*right), **attrs, **CONTRIB)


@pytest.mark.parametrize(
    "attrs",
    [
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
    ],
)
def test_fused_gemm_applies_its_activation(attrs):
    assert_matches_onnxruntime("FusedGemm", noise(3, 4), noise(4, 5), noise(5), **attrs, **CONTRIB)


@pytest.mark.parametrize(
    ("bits", "zeros"),
    [(4, None), (4, integers(6, 2)), (4, noise(6, 3) + 8), (8, None), (8, integers(6, 3)), (2, None)],
)
def test_matmul_nbits_unpacks_blocks_with_a_short_last_one(bits, zeros):
    weights = Const(integers(6, 3, 2 * bits)), Const(scales(6, 3)), None if zeros is None else Const(zeros)
    attrs = {"K": 40, "N": 6, "bits": bits, "block_size": 16}
    bias = Const(noise(6))
    assert_matches_onnxruntime("MatMulNBits", noise(2, 3, 40), *weights, None, bias, **attrs, **CONTRIB)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("MatMul", [(2, 3), (3, 5)], {}),
        ("Gemm", [(3, 2), (5, 3)], {"transA": 1, "transB": 1}),
        ("Einsum", [(3, 2), (3, 5)], {"equation": "ki,kj"}),
    ],
)
def test_a_product_costs_a_multiply_and_an_add_for_each_triple(op, shapes, attrs):
    module = shapestep.load(one_node_model(op, *(noise(*shape) for shape in shapes), **attrs)[0]).module
    assert OpTable.current.resolve(module.graph.nodes[0], module).flops(shapes, [(2, 5)]) == 2 * (2 * 3 * 5)
