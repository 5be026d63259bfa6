"""Scales, shifts, BatchNorm and padding fold into the layer beside them, or say why they do not."""

import tracemalloc

import numpy as np
import onnx
import pytest

import shapestep
from support.lite import const
from support.onnx_ops import noise
from support.rewritten import LiteGraph, onnx_model, ops_of, optimized_alike

IMAGE, IMAGES = "(float[n,4,h,w] x) => (float[] y)", [(2, 4, 6, 5), (1, 4, 3, 3), (0, 4, 4, 4)]
ROWS, TABLES = "(float[n,4] x) => (float[] y)", [(3, 4), (1, 4), (0, 4)]
STATISTICS = {"gain": (6,), "beta": (6,), "mean": (6,), "variance": noise(6) ** 2}
BATCH_NORM = "BatchNormalization(t, gain, beta, mean, variance)"
STEP = {"stride_h": 1, "stride_w": 1}


@pytest.mark.parametrize(
    ("layer", "weights"),
    [
        ("Conv(x, w)", (6, 4, 3, 3)),
        ("Conv <group = 2> (x, w, b)", (6, 2, 3, 3)),
        ("ConvTranspose(x, w, b)", (4, 6, 2, 2)),
        ("ConvTranspose <group = 2, strides = [2, 1]> (x, w)", (4, 3, 2, 2)),
    ],
)
@pytest.mark.parametrize(
    "rest",
    [
        f"y = {BATCH_NORM}",
        "u = Mul(c, t) y = Add(u, c)",
        "u = Sub(k, t) v = Div(u, c) y = Sub(v, c)",
    ],
)
def test_a_convolution_takes_in_what_scales_and_shifts_its_channels(layer, weights, rest):
    source = onnx_model(IMAGE, f"t = {layer} {rest}", w=weights, b=(6,), c=(6, 1, 1), k=2.0, **STATISTICS)
    assert ops_of(optimized_alike(source, *IMAGES, atol=1e-3)) == [layer.split("(")[0].split()[0]]


@pytest.mark.parametrize(
    ("body", "weights", "ops"),
    [
        (f"t = Gemm <alpha = 2.0, beta = 3.0> (x, w, b) y = {BATCH_NORM}", (4, 6), ["Gemm"]),
        ("t = Gemm <transB = 1, beta = 0.5> (x, w) u = Mul(t, b) y = Add(u, b)", (6, 4), ["Gemm"]),
        ("t = MatMul(x, w) y = Add(b, t)", (4, 6), ["Gemm"]),
        ("t = MatMul(x, w) y = Add(t, x)", (4, 4), ["Gemm"]),
        ("t = MatMul(x, w) y = Mul(t, b)", (4, 6), ["MatMul"]),
        ("t = MatMul(x, w) y = Add(t, b)", (2, 4, 6), ["MatMul", "Add"]),
        ("t = MatMul(b2, w) y = Add(t, x)", (6, 4), ["Add"]),
    ],
)
def test_matrix_products_take_in_scales_and_biases(body, weights, ops):
    source = onnx_model(ROWS, body, w=weights, b=(6,), b2=(1, 6), **STATISTICS)
    assert ops_of(optimized_alike(source, *TABLES, atol=1e-3)) == ops


def test_an_addend_that_may_stretch_the_product_is_no_bias():
    source = onnx_model(
        "(float[n,4] x, float[m,6] z) => (float[] y)", "t = MatMul(x, w) y = Add(t, z)", w=(4, 6)
    )
    assert ops_of(shapestep.load(source).optimize().model) == ["MatMul", "Add"]


@pytest.mark.parametrize(
    ("signature", "body", "constants", "reason"),
    [
        (IMAGE.replace("y)", "y, float[] t)"), "y = Mul(t, c)", {}, "is an output"),
        (IMAGE, "u = Relu(t) y = Mul(t, c)", {}, "other nodes read"),
        (IMAGE, "y = Mul(t, c)", {"c": (3,)}, "cannot prove"),
        ("(float[1,4,8,8] x) => (float[] y)", "y = Mul(t, c)", {"c": (6,)}, "other axes"),
        (IMAGE, "y = Div(c, t)", {}, "divides by"),
        (IMAGE, "y = Mul(t, c)", {"c": np.float32("inf")}, "not finite"),
        (IMAGE, "u = Conv(x, w) y = Mul(t, c)", {"w": (6, 4, 9, 9)}, "would grow"),
        (IMAGE.replace("x)", "x, float[6,4,3,3] w)"), "y = Mul(t, c)", {}, "not constants"),
    ],
)
def test_a_fold_that_would_be_wrong_or_wasteful_says_why_not(signature, body, constants, reason):
    constants = {"w": (6, 4, 3, 3), "c": (6, 1, 1)} | constants
    session = shapestep.load(onnx_model(signature, f"t = Conv(x, w) {body}", **constants)).session()
    assert reason in repr(session.why_not("y", "fuse_layers"))


def test_the_other_reader_of_small_shared_weights_keeps_them_as_they_were():
    body = "t = Conv(x, w) u = Mul(t, c) r = Relu(x) v = Conv(r, w) y = Sub(u, v)"
    result = optimized_alike(onnx_model(IMAGE, body, w=(6, 4, 1, 1), c=(6, 1, 1)), *IMAGES)
    assert "Mul" not in ops_of(result)


def test_huge_weights_are_folded_without_being_read(tmp_path):
    source, features = (
        onnx_model("(float[n,32768] x) => (float[] y)", "t = Gemm(x, w) y = Mul(t, k)", k=2.0),
        8192,
    )
    weights = source.graph.initializer.add(name="w", data_type=1, dims=[32768, features])
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="w.data")
    with (tmp_path / "w.data").open("wb") as file:
        file.truncate(32768 * features * 4)
    (tmp_path / "m.onnx").write_bytes(source.SerializeToString())
    model = shapestep.load(tmp_path / "m.onnx")
    tracemalloc.start()
    try:
        result = model.optimize().model
        result.infer()
        assert tracemalloc.get_traced_memory()[1] < 1 << 26
    finally:
        tracemalloc.stop()
    assert ops_of(result) == ["Gemm"]


def test_a_long_chain_of_scales_is_folded_without_recursion():
    chain = " ".join(f"t{at + 1} = Mul(t{at}, k)" for at in range(1200))
    source = onnx_model(ROWS, f"t0 = MatMul(x, w) {chain} y = Relu(t1200)", w=(4, 2), k=1.001)
    assert ops_of(optimized_alike(source, (3, 4), passes="fuse_layers")) == ["MatMul", "Relu"]


LITE_LAYERS = {
    "CONV_2D": lambda g: g("CONV_2D", g.x, noise(6, 3, 3, 4), noise(6), **STEP),
    "DEPTHWISE_CONV_2D": lambda g: g("DEPTHWISE_CONV_2D", g.x, noise(1, 3, 3, 6), noise(6), **STEP),
    "FULLY_CONNECTED": lambda g: g("FULLY_CONNECTED", g.x, noise(6, 4), None, keep_num_dims=True),
    "TRANSPOSE_CONV": lambda g: g("TRANSPOSE_CONV", [2, 6, 5, 6], noise(6, 3, 3, 4), g.x, **STEP),
    "BATCH_MATMUL": lambda g: g("BATCH_MATMUL", g.x, noise(4, 6)),
    "BATCH_MATMUL adjoint": lambda g: g("BATCH_MATMUL", g.x, noise(6, 4), adj_y=True),
}


@pytest.mark.parametrize("layer", LITE_LAYERS)
def test_a_tflite_layer_takes_in_a_scale_a_shift_and_an_activation(layer):
    shape = (2, 6, 5, 6 if "DEPTHWISE" in layer else 4)
    g = LiteGraph(shape)
    scaled = g("MUL", LITE_LAYERS[layer](g), noise(6, seed=1))
    g("MINIMUM", g("ADD", noise(1, 6), scaled, fused_activation_function="RELU"), 6.0)
    assert ops_of(optimized_alike(g.file(), shape)) == ["FULLY_CONNECTED" if "MATMUL" in layer else layer]


@pytest.mark.parametrize("op", ["CONV_3D", "CONV_3D_TRANSPOSE"])
def test_a_tflite_volume_convolution_takes_in_a_scale_and_a_shift(op):
    g = LiteGraph((1, 3, 4, 5, 4))
    operands = (
        (g.x, noise(2, 2, 2, 4, 6)) if op == "CONV_3D" else ([1, 3, 4, 5, 6], noise(2, 2, 2, 6, 4), g.x)
    )
    scaled = g("MUL", g(op, *operands, stride_d=1, **STEP), noise(6))
    g("ADD", scaled, noise(6), fused_activation_function="RELU")
    assert ops_of(optimized_alike(g.file(), (1, 3, 4, 5, 4))) == [op]


def test_a_bias_reaches_its_layer_through_a_reshape_that_keeps_the_channels():
    g = LiteGraph((None, 4))
    g("ADD", g("RESHAPE", g("FULLY_CONNECTED", g.x, noise(6, 4), None), [-1, 2, 6]), noise(6))
    assert ops_of(optimized_alike(g.file(), (2, 4), (6, 4))) == ["FULLY_CONNECTED", "RESHAPE"]


def test_nothing_folds_past_an_activation():
    g = LiteGraph((None, 4))
    g("MUL", g("FULLY_CONNECTED", g.x, noise(6, 4), None, fused_activation_function="RELU"), noise(6))
    assert ops_of(optimized_alike(g.file(), (2, 4))) == ["FULLY_CONNECTED", "MUL"]


def test_quantized_weights_are_left_alone():
    g = LiteGraph((None, 4))
    g("MUL", g("FULLY_CONNECTED", g.x, const(noise(6, 4) * 30, "int8", scale=0.1), None), noise(6))
    assert ops_of(optimized_alike(g.file(), (2, 4))) == ["FULLY_CONNECTED", "MUL"]


@pytest.mark.parametrize(
    ("pad", "amounts", "conv", "is_fused"),
    [
        ("Pad(x, p)", [0, 0, 1, 0, 0, 0, 0, 2], "", True),
        ("Pad(x, p)", [0, 0, 1, 0, 0, 0, 0, 1], "<pads = [0, 1, 0, 0], strides = [2, 2]>", True),
        ("Pad(x, p)", [0, 0, 1, 1, 0, 0, 1, 1], '<auto_pad = "VALID">', True),
        ("Pad(x, p)", [0, 0, 1, 1, 0, 0, 1, 1], '<auto_pad = "SAME_UPPER">', False),
        ("Pad(x, p)", [0, 0, 2, 2, 0, 0, 2, 2], "", False),  # The input may then be empty.
        ("Pad(x, p)", [0, 0, -1, 1, 0, 0, 1, 1], "", False),
        ("Pad(x, p)", [1, 0, 1, 1, 0, 0, 1, 1], "", False),
        ("Pad(x, p, one)", [0, 0, 1, 1, 0, 0, 1, 1], "", False),
        ('Pad <mode = "edge"> (x, p)', [0, 0, 1, 1, 0, 0, 1, 1], "", False),
    ],
)
def test_a_convolution_does_the_zero_padding_of_its_spatial_axes(pad, amounts, conv, is_fused):
    source = onnx_model(IMAGE, f"t = {pad} y = Conv {conv} (t, w)", w=(6, 4, 3, 3), p=amounts, one=1.0)
    assert ("Pad" not in ops_of(optimized_alike(source, *IMAGES[:2]))) == is_fused


@pytest.mark.parametrize(
    ("shape", "stride", "amounts", "is_fused"),
    [
        ((1, None, None, 4), 1, [1, 1], True),
        ((1, None, None, 4), 1, [2, 0], False),
        ((1, None, None, 4), 2, [0, 1], False),  # That is SAME for even sizes only.
        ((1, 6, 6, 4), 2, [0, 1], True),
        ((1, 6, 6, 4), 2, [1, 1], False),
    ],
)
def test_tflite_padding_becomes_same_only_where_it_is(shape, stride, amounts, is_fused):
    g = LiteGraph(shape)
    padded = g("PAD", g.x, [[0, 0], amounts, amounts, [0, 0]])
    g("CONV_2D", padded, noise(6, 3, 3, 4), noise(6), padding="VALID", stride_h=stride, stride_w=stride)
    model = shapestep.load(g.file())
    model = model.override(assume=[f"{name} >= 1" for name in model.inputs.free_symbols])
    assert ("PAD" not in ops_of(model.optimize().model)) == is_fused
    assert model.optimize().verify().ok
    optimized_alike(g.file(), (1, 6, 6, 4))


def test_quantized_padding_becomes_same_bit_for_bit():
    g = LiteGraph((1, 5, 6, 4), "int8", scale=0.1, zero_point=-7)
    weights, bias = const(noise(6, 3, 3, 4) * 30, "int8", scale=0.002), const([0] * 6, scale=0.0002)
    g("CONV_2D", g("PAD", g.x, [[0, 0], [1, 1], [1, 1], [0, 0]]), weights, bias, padding="VALID", **STEP)
    assert ops_of(optimized_alike(g.file(), (1, 5, 6, 4))) == ["CONV_2D"]
