import numpy as np
import onnx
import pytest

import shapestep
from support.accepted_sizes import assert_accepts_what_onnxruntime_does
from support.checks import assert_agrees
from support.lite import like, lite_module, run_in_litert, spec, to_bytes
from support.onnx_ops import Const, assert_matches_onnxruntime, noise, one_node_model, run_in_onnxruntime

CONTRIB = {"domain": "com.microsoft"}
X = noise(2, 4, 3, 5)
GAIN, BIAS, MEAN, VARIANCE = noise(4, seed=1), noise(4, seed=2), noise(4, seed=3), noise(4) ** 2


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("attrs", [{}, {"axis": 0}, {"axis": -2}])
def test_softmax_spans_the_later_axes_only_before_opset_13(op, opset, attrs):
    assert_matches_onnxruntime(op, X * 50, opset=opset, **attrs)


def test_softmax_does_not_write_into_a_large_input():
    x = noise(128, 128)
    model, feeds = one_node_model("Softmax", x.copy())
    shapestep.load(model).run(feeds)
    np.testing.assert_array_equal(feeds["x0"], x)


@pytest.mark.parametrize(
    ("op", "operands", "attrs"),
    [
        ("BatchNormalization", [X, GAIN, BIAS, MEAN, VARIANCE], {"epsilon": 0.1}),
        ("BatchNormalization", [X, GAIN, BIAS, MEAN, VARIANCE], {"training_mode": 1, "outputs": 3}),
        ("BatchNormalization", [X, GAIN, BIAS, MEAN, VARIANCE], {"opset": 9, "outputs": 5}),
        ("BatchNormalization", [X, *[noise(4, 3, 5) ** 2] * 4], {"opset": 7, "spatial": 0}),
        ("InstanceNormalization", [X, GAIN, BIAS], {}),
        ("GroupNormalization", [X, GAIN, BIAS], {"opset": 21, "num_groups": 2}),
        ("LayerNormalization", [X, noise(3, 5), noise(5)], {"axis": 2, "outputs": 3}),
        ("LayerNormalization", [X, noise(5)], {"opset": 12}),
        ("RMSNormalization", [X, noise(3, 5)], {"axis": -2, "opset": 23}),
        ("SimplifiedLayerNormalization", [X, noise(5)], {"outputs": 2, "opset": 14}),
        ("LpNormalization", [X], {"p": 1, "axis": 1}),
        ("LpNormalization", [X * 0], {}),
        ("MeanVarianceNormalization", [X], {"axes": [1, 3]}),
        ("LRN", [X], {"size": 3, "alpha": 0.5}),
        ("SkipLayerNormalization", [noise(2, 3, 4), noise(3, 4), GAIN, BIAS, MEAN], CONTRIB | {"outputs": 4}),
        (
            "SkipSimplifiedLayerNormalization",
            [noise(3, 4), noise(3, 4, seed=1), GAIN, BIAS],
            CONTRIB | {"outputs": 4},
        ),
    ],
)
def test_normalization_matches_onnxruntime(op, operands, attrs):
    assert_matches_onnxruntime(op, *(operand.copy() for operand in operands), **attrs)


def test_half_precision_squares_do_not_overflow():
    x, gain = (noise(3, 64) * 1000).astype(np.float16), noise(64, dtype="float16")
    assert_matches_onnxruntime("LayerNormalization", x, gain, outputs=3, rtol=2e-3)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("Softmax", [("a", "b", "c")], {"opset": 11}),
        ("Hardmax", [("a", "b")], {}),
        ("LayerNormalization", [("a", "b"), ("c",)], {}),
        ("RMSNormalization", [("a", "b"), ("c", 1)], {"opset": 23}),
        ("InstanceNormalization", [("a", "c", 4), ("g",), ("c",)], {}),
        ("SkipLayerNormalization", [("a", "s", 4), (2, "t", 4), (4,)], CONTRIB),
    ],
)
def test_requirements_are_those_of_the_runtime(op, shapes, attrs):
    assert_accepts_what_onnxruntime_does(op, *shapes, **attrs)


@pytest.mark.parametrize("positions", [None, np.array([[4, 0, 2]], np.int32)])
def test_embedding_layer_norm(positions):
    ids, mask = np.array([[1, 5, 2], [0, 6, 6]], np.int32), np.array([[1, 1, 0], [1, 1, 1]], np.int32)
    operands = [ids, ids % 2, noise(7, 4), noise(5, 4), noise(2, 4), GAIN, BIAS, mask, positions]
    assert_matches_onnxruntime("EmbedLayerNormalization", *operands, outputs=3, **CONTRIB)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + np.float32(1e-5))


def test_group_norm_has_parameters_for_each_group_at_opset_18():
    expected = standardized(X.reshape(2, 2, -1), 2) * GAIN[:2, None] + BIAS[:2, None]
    model, feeds = one_node_model("GroupNormalization", X, GAIN[:2], BIAS[:2], num_groups=2)
    assert_agrees(model, feeds, [expected.reshape(X.shape)])


def test_fused_group_norm_is_channels_last_and_applies_silu():
    x = noise(2, 3, 5, 4)
    y = standardized(x.reshape(2, 15, 2, 2), (1, 3)).reshape(x.shape) * GAIN + BIAS
    model, feeds = one_node_model("GroupNorm", x, GAIN, BIAS, groups=2, activation=1, **CONTRIB)
    assert_agrees(model, feeds, [y / (1 + np.exp(-y))])


@pytest.mark.parametrize("opset", [11, 13])
def test_qlinear_softmax(opset):
    x = (X * 30 + 128).astype(np.uint8)
    scales = Const(0.05, "f4"), Const(128, "u1"), Const(1 / 256, "f4"), Const(0, "u1")
    model, feeds = one_node_model("QLinearSoftmax", x, *scales, axis=2, **CONTRIB)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    assert_agrees(model, feeds, run_in_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("SOFTMAX", {"beta": 0.5}),
        ("LOG_SOFTMAX", {}),
        ("L2_NORMALIZATION", {}),
        ("LOCAL_RESPONSE_NORMALIZATION", {"radius": 1, "bias": 2.0, "alpha": 0.5, "beta": 0.75}),
    ],
)
def test_lite_normalization_matches_litert(op, attrs):
    module = lite_module(op, [like(X)], ["float32"], **attrs)
    # LiteRT's reference kernel for the response norm leaves out the last channel of each window.
    assert_agrees(
        to_bytes(module), {"x0": X}, run_in_litert(module, [X], "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    )


@pytest.mark.parametrize(
    ("op", "dtype", "scale", "zero_point"),
    [
        ("SOFTMAX", "int8", 1 / 256, -128),
        ("SOFTMAX", "uint8", 1 / 256, 0),
        ("LOG_SOFTMAX", "int8", 16 / 256, 127),
        ("L2_NORMALIZATION", "int8", 1 / 128, 0),
    ],
)
def test_quantized_lite_normalization_is_within_one_step(op, dtype, scale, zero_point):
    x = np.random.default_rng(0).integers(0, 256, (50, 10)).astype(dtype)
    output = spec(None, dtype, scale=scale, zero_point=zero_point)
    module = lite_module(
        op, [like(x, scale=0.04, zero_point=3)], [output], **({"beta": 1.0} if op == "SOFTMAX" else {})
    )
    got, (expected,) = shapestep.load(to_bytes(module)).run([x]).outputs["y0"], run_in_litert(module, [x])
    assert got.dtype == expected.dtype
    assert np.abs(got.astype(int) - expected).max() <= 1


def test_circle_norms_follow_their_formulas():
    x = noise(2, 3, 5, 4)
    rms = lite_module("RMS_NORM", [like(x), GAIN], ["float32"], "circle", epsilon=0.25)
    assert_agrees(to_bytes(rms), {"x0": x}, [x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25) * GAIN])
    attrs = {"epsilon": 1e-5, "fused_activation_function": "RELU"}
    instance = lite_module("INSTANCE_NORM", [like(x), GAIN, BIAS], ["float32"], "circle", **attrs)
    assert_agrees(to_bytes(instance), {"x0": x}, [np.maximum(standardized(x, (1, 2)) * GAIN + BIAS, 0)])
