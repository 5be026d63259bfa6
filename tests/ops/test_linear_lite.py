import ml_dtypes
import numpy as np
import pytest

import shapestep
from support.lite import const, like, lite_module, spec, to_bytes
from support.onnx_ops import noise
from support.runtime_cases import assert_module_matches_litert

PER_CHANNEL = np.linspace(0.002, 0.02, 24)


def integers(*shape, dtype="int8", reach=None):
    limits = np.iinfo(dtype)
    low, high = (limits.min + 1, limits.max) if reach is None else (-reach, reach)
    return np.random.default_rng(shape).integers(low, high, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ((2, 3, 8), {}),
        ((2, 3, 4), {"fused_activation_function": "RELU6"}),
        ((2, 3, 8), {"keep_num_dims": True}),
        ((0, 8), {}),
    ],
)
def test_fully_connected_flattens_unless_told_to_keep_axes(shape, attrs):
    x = noise(*shape)
    module = lite_module("FULLY_CONNECTED", [like(x), noise(5, 8), noise(5)], ["float32"], **attrs)
    assert_module_matches_litert(module, x)


def test_flattening_requires_whole_rows():
    module = lite_module("FULLY_CONNECTED", [spec([None, 4]), noise(5, 8), None], ["float32"])
    facts = shapestep.load(to_bytes(module)).override(shapes={"x0": ["n", 4]}).infer().to_dict()
    assert facts["tensors"]["y0"]["shape"] == ["n // 2", 5]
    assert [need["condition"] for need in facts["requires"]] == ["n % 2 == 0"]


@pytest.mark.parametrize(
    ("dtype", "zero", "weights", "bias_dtype"),
    [
        ("uint8", 120, const(integers(24, 64, dtype="uint8"), scale=0.01, zero_point=131), "int32"),
        ("int8", -7, const(integers(24, 64), scale=0.01), "int32"),
        ("int8", -7, const(integers(24, 64), scale=PER_CHANNEL), "int32"),
        ("int8", 3, const(integers(24, 64, reach=7), ml_dtypes.int4, scale=0.1), "int32"),
        ("int8", 3, const(integers(24, 64, reach=7), ml_dtypes.int4, scale=10 * PER_CHANNEL), "int32"),
        ("int16", 0, const(integers(24, 64), scale=0.01), "int64"),
        ("int16", 0, const(integers(24, 64), scale=PER_CHANNEL), "int64"),
    ],
)
@pytest.mark.parametrize("activation", ["NONE", "RELU"])
def test_quantized_fully_connected_is_bit_exact(dtype, zero, weights, bias_dtype, activation):
    x = integers(500, 64, dtype=dtype)
    bias = const(integers(24, dtype=bias_dtype, reach=5000), scale=0.03 * weights.quantization.scale)
    module = lite_module(
        "FULLY_CONNECTED",
        [like(x, scale=0.03, zero_point=zero), weights, bias],
        [spec(None, dtype, scale=0.37, zero_point=zero)],
        fused_activation_function=activation,
    )
    assert_module_matches_litert(module, x)


@pytest.mark.parametrize("scale", [0.01, PER_CHANNEL])
@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_fully_connected_quantizes_its_input(scale, asymmetric):
    x = noise(2, 3, 64)
    inputs = [like(x), const(integers(24, 64), scale=scale), noise(24)]
    attrs = {"asymmetric_quantize_inputs": asymmetric, "keep_num_dims": True}
    assert_module_matches_litert(lite_module("FULLY_CONNECTED", inputs, ["float32"], **attrs), x)


@pytest.mark.parametrize(("adj_x", "adj_y"), [(False, False), (True, False), (False, True)])
def test_batch_matmul_transposes_and_broadcasts(adj_x, adj_y):
    a, b = noise(2, 1, *((4, 3) if adj_x else (3, 4))), noise(6, *((5, 4) if adj_y else (4, 5)))
    module = lite_module("BATCH_MATMUL", [like(a), like(b)], ["float32"], adj_x=adj_x, adj_y=adj_y)
    assert_module_matches_litert(module, a, b)


@pytest.mark.parametrize(
    ("dtype", "zero", "output"),
    [
        ("int8", 5, spec(None, "int8", scale=0.71, zero_point=-3)),
        ("int8", 5, spec(None, "int32", scale=0.03 * 0.02)),
        ("int16", 0, spec(None, "int16", scale=171.3)),
    ],
)
def test_quantized_batch_matmul_is_bit_exact(dtype, zero, output):
    a, b = integers(3, 70, 32, dtype=dtype), integers(3, 60, 32, dtype=dtype)
    inputs = [like(a, scale=0.03, zero_point=zero), like(b, scale=0.02, zero_point=-zero)]
    assert_module_matches_litert(lite_module("BATCH_MATMUL", inputs, [output], adj_y=True), a, b)


@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_batch_matmul_quantizes_its_input(asymmetric):
    x = noise(2, 3, 16)
    inputs = [like(x), const(integers(16, 5), scale=0.01)]
    module = lite_module("BATCH_MATMUL", inputs, ["float32"], asymmetric_quantize_inputs=asymmetric)
    assert_module_matches_litert(module, x)


def test_binary_coded_weights_have_as_many_features_as_their_clusters():
    inputs = [spec([32, 7]), noise(14), integers(14, 1, dtype="int32"), None, [[2, 4], [3, 2]]]
    module = lite_module("BCQ_FULLY_CONNECTED", inputs, ["float32"], "circle", weights_hidden_size=32)
    assert shapestep.load(to_bytes(module)).infer().to_dict()["tensors"]["y0"]["shape"] == [6, 7]


@pytest.mark.parametrize("scale", [0.1, PER_CHANNEL])
def test_hybrid_fully_connected_with_int4_weights(scale):
    x, weights = noise(3, 64), const(integers(24, 64, reach=7), ml_dtypes.int4, scale=scale)
    assert_module_matches_litert(
        lite_module("FULLY_CONNECTED", [like(x), weights, noise(24)], ["float32"]), x
    )
