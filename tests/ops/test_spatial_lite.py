"""TFLite's convolutions, pools and resizes against LiteRT's reference kernels; integers bit for bit."""

import ml_dtypes
import numpy as np
import pytest

import shapestep
from support.checks import assert_agrees, assert_shapes_hold, is_allowed
from support.lite import const, like, lite_module, run_in_litert, spec, to_bytes
from support.onnx_ops import noise
from support.runtime_cases import assert_module_matches_litert

WINDOWS = [
    {"padding": "SAME", "stride_h": 1, "stride_w": 1},
    {"padding": "SAME", "stride_h": 2, "stride_w": 4, "fused_activation_function": "RELU6"},
    {"padding": "VALID", "stride_h": 1, "stride_w": 2, "fused_activation_function": "RELU"},
]
CHANNELS = 6
FILTERS = {
    "CONV_2D": ((CHANNELS, 3, 2, 3), 0),
    "DEPTHWISE_CONV_2D": ((1, 3, 2, CHANNELS), 3),
    "TRANSPOSE_CONV": ((CHANNELS, 3, 2, 3), 0),
}
SCALES = {"uint8": (0.02, 120), "int8": (0.02, -7), "int16": (0.0001, 0)}


def integers(shape, dtype):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min + 1, limits.max + 1, shape).astype(dtype)


def image(dtype, shape=(2, 9, 8, 3)):
    """An array, and the specs of an input that takes it and of an output with the same quantization."""
    if dtype == "float32":
        return noise(*shape), spec(shape), spec()
    quantization = dict(zip(("scale", "zero_point"), SCALES[dtype]))
    return integers(shape, dtype), spec(shape, dtype, **quantization), spec(None, dtype, **quantization)


def assert_matches_litert(op, x, inputs, output, resolved=True, **attrs):
    assert_module_matches_litert(lite_module(op, inputs, [output], **attrs), x, resolved=resolved)


def assert_convolution_matches(op, x, data, weights, bias, output, window):
    if op != "TRANSPOSE_CONV":
        extra = {"depth_multiplier": CHANNELS // x.shape[3]} if op == "DEPTHWISE_CONV_2D" else {}
        return assert_matches_litert(op, x, [data, weights, bias], output, **window, **extra)
    strides, valid = (window["stride_h"], window["stride_w"]), window["padding"] == "VALID"
    lengths = [n * s + valid * max(k - s, 0) for n, s, k in zip(x.shape[1:], strides, (3, 2))]
    return assert_matches_litert(op, x, [[len(x), *lengths, CHANNELS], weights, data, bias], output, **window)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("op", FILTERS)
def test_float_convolutions_match(op, window):
    x, data, output = image("float32")
    assert_convolution_matches(op, x, data, noise(*FILTERS[op][0]), noise(CHANNELS), output, window)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("op", "dtype", "weight_type", "bias_type"),
    [
        *((op, "uint8", "uint8", "int32") for op in FILTERS),
        *((op, "int8", "int8", "int32") for op in FILTERS),
        *((op, "int16", "int8", "int64") for op in FILTERS),
        *((op, "int8", "int4", "int32") for op in ("CONV_2D", "DEPTHWISE_CONV_2D")),
        *((op, "int16", "int8", "int32") for op in ("CONV_2D", "TRANSPOSE_CONV")),
    ],
)
def test_quantized_convolutions_are_bit_exact(op, window, dtype, weight_type, bias_type):
    (x, data, output), (shape, axis) = image(dtype), FILTERS[op]
    scale = np.array([0.003]) if dtype == "uint8" else np.linspace(0.001, 0.004, CHANNELS)
    scale, zero_point = scale * (16 if weight_type == "int4" else 1), 131 * (dtype == "uint8")
    weights = const(integers(shape, weight_type), scale=scale, zero_point=zero_point, axis=axis)
    bias = const(integers((CHANNELS,), "int8"), bias_type, scale=scale * SCALES[dtype][0])
    assert_convolution_matches(op, x, data, weights, bias, output, window)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(("op", "scales"), [*((op, CHANNELS) for op in FILTERS), ("CONV_2D", 1)])
def test_hybrid_convolutions_quantize_their_input(op, scales, window):
    (x, data, output), (shape, axis) = image("float32"), FILTERS[op]
    weights = const(integers(shape, "int8"), scale=np.linspace(0.01, 0.02, scales), axis=axis)
    assert_convolution_matches(op, x, data, weights, noise(CHANNELS), output, window)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("op", "shape"),
    [("CONV_2D", (4, 3, 3, 8)), ("CONV_2D", (4, 1, 1, 16)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 16))],
)
def test_grouped_pointwise_and_dilated_convolutions_match_over_many_tiles(op, shape, window):
    x, data, output = image("float32", (2, 70, 66, 16))
    bias = noise(shape[FILTERS[op][1]])
    assert_matches_litert(op, x, [data, noise(*shape), bias], output, dilation_h_factor=2, **window)


@pytest.mark.parametrize("window", WINDOWS)
def test_convolutions_of_volumes_match(window):
    x, weights, attrs = noise(2, 5, 6, 8, 3), noise(2, 3, 2, 3, 4), {**window, "stride_d": 2}
    assert_matches_litert("CONV_3D", x, [like(x), weights, noise(4)], "float32", **attrs)
    (y,) = run_in_litert(lite_module("CONV_3D", [like(x), weights, None], ["float32"], **attrs), [x])
    inputs = [list(x.shape), weights, like(y), noise(3)]
    assert_matches_litert("CONV_3D_TRANSPOSE", noise(*y.shape), inputs, "float32", **attrs)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, dtype) for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D") for dtype in ("float32", *SCALES)),
        ("L2_POOL_2D", "float32"),
    ],
)
def test_pools_match(op, dtype, window):
    x, data, output = image(dtype)
    assert_matches_litert(op, x, [data], output, filter_height=3, filter_width=2, **window)


@pytest.mark.parametrize("dtype", ["float32", *SCALES])
@pytest.mark.parametrize("attrs", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str)
@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_resizes_match(op, attrs, dtype):
    x, data, output = image(dtype)
    for sizes in ([18, 16], [1, 21], [6, 3], [9, 47]):
        assert_matches_litert(op, x, [data, sizes], output, **attrs)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    ("op", "others", "attrs"),
    [
        ("CONV_2D", [noise(2, 7, 1, 1), noise(2)], {}),
        ("CONV_2D", [noise(2, 1, 1, 1), noise(2)], {}),
        ("DEPTHWISE_CONV_2D", [noise(1, 7, 1, 2), noise(2)], {"depth_multiplier": 2}),
        ("MAX_POOL_2D", [], {"filter_height": 7, "filter_width": 1}),
        ("AVERAGE_POOL_2D", [], {"filter_height": 7, "filter_width": 1}),
    ],
)
def test_requirements_admit_exactly_the_heights_that_litert_runs(op, others, attrs, padding):
    inputs = [spec([1, None, 1, 1]), *others]
    module = lite_module(op, inputs, ["float32"], padding=padding, stride_h=2, stride_w=1, **attrs)
    model = shapestep.load(to_bytes(module))
    facts = model.infer().to_dict()
    for height in range(10):
        feeds = {"x0": noise(1, height, 1, 1)}
        try:
            outputs = run_in_litert(module, feeds)
        except RuntimeError:
            assert not is_allowed(facts, feeds), height
        else:
            assert assert_shapes_hold(model, feeds, outputs)
            assert model.run(feeds).outputs["y0"].shape == outputs[0].shape


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_transposed_convolution_admits_the_inputs_that_litert_runs(padding, batch):
    inputs = [[1, 8, 3, 2], noise(2, 3, 1, 1), spec([None, None, 3, 1])]
    module = lite_module("TRANSPOSE_CONV", inputs, ["float32"], padding=padding, stride_h=2, stride_w=1)
    facts = shapestep.load(to_bytes(module)).infer().to_dict()
    for height in range(7):
        feeds = {"x2": noise(batch, height, 3, 1)}
        if is_allowed(facts, feeds):
            assert_agrees(to_bytes(module), feeds, run_in_litert(module, feeds))
        else:
            with pytest.raises(RuntimeError):
                run_in_litert(module, feeds)
