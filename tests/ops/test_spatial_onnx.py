"""ONNX's convolutions, pools, resizes and samplers against onnxruntime."""

import itertools

import numpy as np
import pytest

import shapestep
from shapestep.errors import ShapestepError
from support.checks import assert_same, assert_shapes_hold, is_allowed, made_symbolic
from support.onnx_ops import (
    Const,
    assert_matches_onnxruntime,
    noise,
    one_node_model,
    onnxruntime_session,
    run_in_onnxruntime,
)

AUTO_PADS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
COORDINATE_MODES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def bytes_of(*shape, dtype="uint8"):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def floats(*values):
    return Const(values, "float32")


def random_window(seed):
    """Input lengths, kernel sizes and window attributes, over one to three axes."""
    rng = np.random.default_rng(seed)
    rank, mode = seed % 3 + 1, AUTO_PADS[seed % 4]
    sizes = rng.integers(1, 4, rank).tolist()
    attrs = {"strides": rng.integers(1, 4, rank).tolist(), "auto_pad": mode}
    if not mode.startswith("SAME"):
        attrs["dilations"] = rng.integers(1, 3, rank).tolist()
    if mode == "NOTSET":
        attrs["pads"] = rng.integers(0, sizes * 2).tolist()
    return rng.integers(5, 10, rank).tolist(), sizes, attrs


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize(("groups", "depth"), [(1, 3), (2, 2), (4, 1)])
def test_convolutions_match_in_both_directions(seed, groups, depth):
    lengths, sizes, attrs = random_window(seed)
    x, weights = noise(2, groups * depth, *lengths), noise(2 * groups, depth, *sizes)
    assert_matches_onnxruntime("Conv", x, Const(weights), Const(noise(2 * groups)), group=groups, **attrs)
    x, bias = noise(2, 2 * groups, *lengths), Const(noise(groups * depth))
    assert_matches_onnxruntime("ConvTranspose", x, Const(weights), bias, group=groups, **attrs)


@pytest.mark.parametrize(
    ("data", "weights"),
    [
        ((1, 40, 3001), (30, 40, 5)),
        ((2, 24, 61, 47), (20, 24, 3, 3)),
        ((70, 8, 9, 9), (4, 8, 3, 3)),
        ((3, 8, 30, 30, 30), (2, 8, 3, 1, 3)),
    ],
)
def test_a_convolution_larger_than_one_tile_has_no_seams(data, weights):
    pads = [1] * 2 * (len(data) - 2)
    assert_matches_onnxruntime("Conv", noise(*data), Const(noise(*weights)), pads=pads, atol=1e-4)


@pytest.mark.parametrize("mode", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(
    "attrs", [{"output_shape": [4]}, {"output_shape": [8]}, {"output_padding": [1]}], ids=str
)
def test_a_transposed_convolution_is_trimmed_or_extended(mode, attrs):
    x, weights = noise(1, 2, 3), Const(noise(2, 1, 3))
    assert_matches_onnxruntime("ConvTranspose", x, weights, strides=[2], auto_pad=mode, **attrs)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_pools_match(seed, ceil_mode):
    lengths, sizes, attrs = random_window(seed)
    sizes = np.maximum(sizes, attrs["strides"]).tolist()  # onnxruntime refuses negative SAME padding.
    x, attrs = noise(2, 3, *lengths), {**attrs, "kernel_shape": sizes, "ceil_mode": ceil_mode, "opset": 19}
    assert_matches_onnxruntime("MaxPool", x, outputs=2, storage_order=seed // 12, **attrs)
    assert_matches_onnxruntime("MaxPool", bytes_of(*x.shape) // 200, outputs=2, **attrs)
    assert_matches_onnxruntime("AveragePool", x, count_include_pad=seed // 12, **attrs)
    assert_matches_onnxruntime("LpPool", x, p=3, **attrs)


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 2, 3, 1, 4), (0, 2, 3, 3)])
def test_global_pools_match(op, shape):
    assert_matches_onnxruntime(op, noise(*shape))


WINDOWED = [
    ("Conv", [Const(noise(1, 1, 5))], {"strides": [2]}),
    ("Conv", [Const(noise(1, 1, 3))], {"pads": [2, 1]}),
    ("Conv", [Const(noise(1, 1, 3))], {"strides": [2], "auto_pad": "SAME_LOWER"}),
    ("ConvTranspose", [Const(noise(1, 1, 3))], {"strides": [2], "pads": [4, 4]}),
    ("ConvTranspose", [Const(noise(1, 1, 3))], {"strides": [2], "auto_pad": "SAME_UPPER"}),
    ("ConvTranspose", [Const(noise(1, 1, 3))], {"strides": [2], "output_shape": [8]}),
    ("MaxPool", [], {"kernel_shape": [2], "strides": [2]}),
    ("MaxPool", [], {"kernel_shape": [7], "strides": [2]}),
    ("MaxPool", [], {"kernel_shape": [4]}),
    ("MaxPool", [], {"kernel_shape": [7], "strides": [2], "ceil_mode": 1}),
    ("MaxPool", [], {"kernel_shape": [2], "strides": [3], "pads": [1, 1], "ceil_mode": 1}),
    ("AveragePool", [], {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_UPPER"}),
    ("GlobalAveragePool", [], {}),
    ("Resize", [None, floats(1, 1, 0.7)], {}),
    ("Resize", [None, None, Const([4])], {"axes": [2]}),
    ("Resize", [None, None, Const([1, 4])], {"axes": [1, 2], "keep_aspect_ratio_policy": "not_smaller"}),
]


@pytest.mark.parametrize(("op", "others", "attrs"), WINDOWED)
def test_requirements_admit_exactly_the_lengths_that_onnxruntime_runs(op, others, attrs):
    proto, _ = one_node_model(op, noise(1, 1, 1), *others, **attrs)
    proto.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "length"
    session, model = onnxruntime_session(proto), shapestep.load(proto)
    facts = model.infer().to_dict()
    for length in range(12):
        feeds = {"x0": noise(1, 1, length)}
        try:
            outputs = session.run(None, feeds)
        except Exception:
            assert not is_allowed(facts, feeds), length
        else:
            assert assert_shapes_hold(model, feeds, outputs)
            assert_same(list(model.run(feeds).outputs.values()), outputs)


def test_max_pool_matches_with_channels_last():
    assert_matches_onnxruntime(
        "NhwcMaxPool", bytes_of(1, 5, 6, 3), kernel_shape=[2, 3], domain="com.microsoft"
    )


def test_one_model_runs_at_one_length_after_another():
    proto, feeds = one_node_model("Conv", noise(1, 1, 5), Const([[[1, 1]]], "float32"), strides=[2])
    model = made_symbolic(shapestep.load(proto), feeds)
    for length in (4, 9, 4):
        (y,) = model.run([np.ones((1, 1, length), "float32")]).outputs.values()
        assert y.tolist() == [[[2] * (length // 2)]]


def test_a_window_that_does_not_fit_fails_in_words():
    proto, feeds = one_node_model("Conv", noise(1, 1, 2), noise(1, 1, 3))
    with pytest.raises(ShapestepError, match="window must fit"):
        made_symbolic(shapestep.load(proto), feeds).run(feeds)


def test_half_precision_is_kept():
    x = noise(1, 2, 6, 6, dtype="float16")
    close = {"rtol": 1e-2, "atol": 1e-2}
    assert_matches_onnxruntime("Conv", x, Const(noise(3, 2, 3, 3, dtype="float16")), **close)
    assert_matches_onnxruntime("AveragePool", x, kernel_shape=[2, 2], **close)
    assert_matches_onnxruntime("Resize", x, None, floats(1, 1, 2, 2), mode="linear", **close)


@pytest.mark.parametrize(("groups", "depth"), [(1, 4), (2, 2), (4, 1), (1, 600)])
def test_integer_convolutions_are_exact(groups, depth):
    x, weights = bytes_of(2, groups * depth, 6, 7), bytes_of(4, depth, 3, 3)
    window = {"group": groups, "pads": [1, 0, 1, 2], "strides": [1, 2]}
    assert_matches_onnxruntime(
        "ConvInteger", x, Const(weights), Const(3, "uint8"), Const(9, "uint8"), **window
    )
    data = [x, Const(0.02, "float32"), Const(120, "uint8")]
    filters = [Const(weights.view("int8") // 2), floats(0.01, 0.02, 0.03, 0.004), Const([0] * 4, "int8")]
    result = [Const(0.4, "float32"), Const(100, "uint8"), Const([5, -900, 70, 0], "int32")]
    assert_matches_onnxruntime("QLinearConv", *data, *filters, *result, **window)
    data[0] = np.ascontiguousarray(np.moveaxis(x, 1, -1))
    assert_matches_onnxruntime(
        "QLinearConv", *data, *filters, *result, domain="com.microsoft", channels_last=1, **window
    )


@pytest.mark.parametrize("channels_last", [0, 1])
def test_quantized_averages_match(channels_last):
    scales = [Const(0.021, "float32"), Const(120, "uint8"), Const(0.0173, "float32"), Const(110, "uint8")]
    x, attrs = bytes_of(2, 5, 6, 7), {"domain": "com.microsoft", "channels_last": channels_last}
    assert_matches_onnxruntime("QLinearGlobalAveragePool", x, *scales, **attrs)
    assert_matches_onnxruntime("QLinearAveragePool", x, *scales, kernel_shape=[3, 2], pads=[1] * 4, **attrs)


@pytest.mark.parametrize(
    ("activation", "params"),
    [("Relu", None), ("Tanh", None), ("LeakyRelu", [0.1]), ("Clip", [0.0, 1.0]), ("HardSigmoid", [0.2, 0.5])],
)
def test_a_fused_convolution_adds_and_then_activates(activation, params):
    operands = [noise(1, 2, 5, 5), Const(noise(3, 2, 3, 3)), Const(noise(3)), noise(1, 3, 3, 3)]
    attrs = {"activation": activation, "activation_params": params}
    assert_matches_onnxruntime("FusedConv", *operands, domain="com.microsoft", **attrs)


TARGETS = [
    [floats(1, 1, 0.7, 2.5)],
    [floats(1, 1, 1.05, 3)],
    [None, Const([1, 2, 1, 13])],
    [None, Const([1, 2, 25, 4])],
]


@pytest.mark.parametrize("coordinates", COORDINATE_MODES)
@pytest.mark.parametrize(
    "attrs",
    [
        *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "cubic", "antialias": 1},
    ],
    ids=str,
)
def test_resize_matches_in_every_mode(coordinates, attrs):
    for target in TARGETS:
        operands = [noise(1, 2, 10, 6), None, *target]
        assert_matches_onnxruntime(
            "Resize", *operands, opset=19, coordinate_transformation_mode=coordinates, **attrs
        )


def test_resize_crops_and_fills_what_lies_outside():
    operands = [noise(1, 1, 5, 6), floats(0, 0, 0.2, -0.3, 1, 1, 1.3, 0.8), None, Const([1, 1, 4, 7])]
    attrs = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    assert_matches_onnxruntime("Resize", *operands, mode="linear", **attrs)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_matches_in_old_opsets_and_on_volumes(mode):
    x = noise(1, 2, 5, 7)
    assert_matches_onnxruntime("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)
    assert_matches_onnxruntime("Upsample", x, floats(1, 1, 2, 1.5), mode=mode, opset=9)
    assert_matches_onnxruntime("Resize", x, floats(1, 1, 0.6, 1.5), mode=mode, opset=10)
    assert_matches_onnxruntime("Resize", x, floats(), floats(), Const([1, 2, 3, 9]), mode=mode, opset=11)
    assert_matches_onnxruntime("Resize", noise(1, 2, 3, 4, 5), None, floats(1, 1, 2, 0.5, 1.4), mode=mode)
    assert_matches_onnxruntime("Resize", bytes_of(1, 2, 5, 7), None, floats(1, 1, 2, 2), mode=mode)


def test_resize_keeps_its_rank_when_the_scales_are_data():
    scales = np.array([1, 1, 2, 0.5], "float32")
    assert_matches_onnxruntime("Resize", noise(1, 1, 4, 4), None, scales, resolved=False)


@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    list(itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])),
)
def test_grid_sample_matches_inside_and_far_outside(mode, padding, corners):
    attrs = {"mode": mode, "padding_mode": padding, "align_corners": corners, "opset": 20}
    assert_matches_onnxruntime("GridSample", noise(2, 3, 4, 5), 2 * noise(2, 6, 7, 2), **attrs)
    if mode != "cubic":
        assert_matches_onnxruntime("GridSample", noise(1, 2, 3, 4, 5), noise(1, 2, 3, 4, 3), **attrs)


@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grids_match(corners):
    attrs = {"align_corners": corners, "opset": 20}
    assert_matches_onnxruntime("AffineGrid", noise(2, 2, 3), Const([2, 1, 4, 5]), **attrs)
    assert_matches_onnxruntime("AffineGrid", noise(2, 3, 4), Const([2, 1, 2, 4, 3]), **attrs)


BOXES = np.array([[1, 0, 0, 13, 9], [0, 2.5, 3.2, 7.7, 15], [1, -6, -5, 30, 4], [0, 4, 4, 4, 4]], "float32")


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align_matches(mode, samples, coordinates):
    operands = [noise(2, 3, 8, 9), BOXES[:, 1:].copy(), Const(BOXES[:, 0], "int64")]
    attrs = {"mode": mode, "sampling_ratio": samples, "coordinate_transformation_mode": coordinates}
    assert_matches_onnxruntime(
        "RoiAlign", *operands, output_height=2, output_width=3, spatial_scale=0.5, **attrs
    )


def test_max_roi_pool_matches():
    assert_matches_onnxruntime("MaxRoiPool", noise(2, 3, 8, 9), BOXES, pooled_shape=[2, 3], spatial_scale=0.5)


def test_col2im_sums_overlapping_blocks():
    operands = [noise(2, 12, 12), Const([5, 6]), Const([2, 3])]
    assert_matches_onnxruntime("Col2Im", *operands, strides=[1, 2], dilations=[2, 1], pads=[1, 1, 0, 1])


def test_max_unpool_puts_each_maximum_back():
    indices = Const(np.array([5, 2, 12, 15]).reshape(1, 1, 2, 2))
    assert_matches_onnxruntime("MaxUnpool", noise(1, 1, 2, 2), indices, kernel_shape=[2, 2], strides=[2, 2])


def test_deformable_convolution_matches():
    operands = [
        noise(2, 4, 5, 6),
        Const(noise(6, 2, 2, 3)),
        noise(2, 24, 6, 3),
        Const(noise(6)),
        noise(2, 12, 6, 3),
    ]
    attrs = {"group": 2, "offset_group": 2, "pads": [1, 1, 1, 1], "strides": [1, 2], "opset": 19}
    assert_matches_onnxruntime("DeformConv", *operands, **attrs)


def test_a_causal_convolution_in_two_chunks_equals_one_padded_convolution():
    x, weights = noise(2, 3, 9), noise(3, 1, 3)
    whole = one_node_model("Conv", x, weights, group=3, dilations=[2], pads=[4, 0])
    state, chunks = np.zeros((2, 3, 4), "float32"), []
    for chunk in np.split(x, [2], axis=2):
        operands = [chunk, weights, None, state]
        proto, feeds = one_node_model("CausalConvWithState", *operands, dilation=2, outputs=2, opset=29)
        y, state = shapestep.load(proto).run(feeds).outputs.values()
        chunks.append(y)
    assert_same([np.concatenate(chunks, 2)], run_in_onnxruntime(*whole))


@pytest.mark.parametrize(
    ("op", "others", "attrs"),
    [
        ("Conv", [Const(noise(4, 1, 3, 3))], {"group": 2}),
        ("Conv", [Const(noise(4, 2, 1, 1))], {}),
        ("ConvTranspose", [Const(noise(2, 3, 2, 2))], {}),
        ("MaxPool", [], {"kernel_shape": [2, 2], "outputs": 2}),
        ("AveragePool", [], {"kernel_shape": [2, 2]}),
        ("Resize", [None, floats(1, 1, 2, 2)], {"mode": "linear"}),
    ],
)
def test_an_empty_batch_runs(op, others, attrs):
    assert_matches_onnxruntime(op, noise(0, 2, 4, 5), *others, **attrs)
