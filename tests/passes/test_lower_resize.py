"""A lowered Resize gives what the runtime's own gives, at every size."""

import numpy as np
import pytest

import shapestep
from support.checks import assert_agrees
from support.onnx_ops import noise, run_in_onnxruntime
from support.rewritten import LiteGraph, onnx_model, ops_of, optimized_alike

IMAGE = "(float[n,2,h,w] x) => (float[n,2,a,b] y)"
SHAPES = [(1, 2, 1, 1), (2, 2, 3, 5), (1, 2, 10, 7), (0, 2, 4, 4), (1, 2, 14, 22)]
COORDINATES = ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]
MODES = [("linear", "floor")] + [
    ("nearest", rounding) for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
]
TARGETS = {
    "scales": ("", ", scales", {"scales": [1, 1, 2.5, 0.7]}),
    "fixed sizes": ("s = Shape <end = 2> (x) t = Concat <axis = 0> (s, hw)", ", , t", {"hw": [1, 6]}),
    "computed sizes": (
        "s = Shape(x) m = Mul(s, k) t = Add(m, c)",
        ", , t",
        {"k": [1, 1, 2, 1], "c": [0, 0, 1, 3]},
    ),
}


def resize(attributes, target="scales", signature=IMAGE, opset=18, **constants):
    before, operands, own = TARGETS[target]
    body = f"{before} y = Resize <{attributes}> (x, {operands})"
    return onnx_model(signature, body, opset, **(own | constants))


def lowered(source, *shapes):
    result = optimized_alike(source, *shapes, passes="lower_resize", atol=1e-5)
    assert not any("RESIZE" in op.upper() for op in ops_of(result))
    return result


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("mode", "rounding"), MODES)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_onnx_resize_becomes_gathers(coordinates, mode, rounding, target):
    options = (
        f'mode = "{mode}", nearest_mode = "{rounding}", coordinate_transformation_mode = "{coordinates}"'
    )
    source = resize(options, target)
    assert lowered(source, *SHAPES).infer().shape("y") == shapestep.load(source).infer().shape("y")


@pytest.mark.parametrize(("rounding", "size"), [("round_prefer_ceil", 2), ("round_prefer_floor", 38)])
def test_a_position_a_rounding_error_away_from_a_tie_is_a_tie(rounding, size):
    options = f'nearest_mode = "{rounding}", coordinate_transformation_mode = "asymmetric"'
    source, feeds = resize(options, "fixed sizes", hw=[size, size]), {"x": noise(1, 2, 7, 7)}
    assert_agrees(source, feeds, run_in_onnxruntime(source, feeds))
    lowered(source, (1, 2, 7, 7))


def test_at_fixed_sizes_only_the_gathers_are_left():
    source = onnx_model("(float[1,2,3,4] x) => (float[] y)", "y = Upsample(x, s)", 9, s=[1, 1, 2.0, 3])
    assert ops_of(lowered(source, (1, 2, 3, 4))) == ["Gather", "Gather"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (resize('mode = "cubic"'), "only nearest and linear"),
        (resize('mode = "linear", antialias = 1'), "antialiasing"),
        (resize('mode = "linear"', signature=IMAGE.replace("float", "uint8")), "integers"),
        (resize('mode = "linear"', scales=[1, 1, 1.1, 1.1]), "change no size"),
        (onnx_model(IMAGE, "y = Upsample(x, s)", 9, s=[1, 1, 2.0, 2]), "Range needs opset 11"),
    ],
)
def test_what_cannot_be_lowered_exactly_is_declined(source, reason):
    [answer] = shapestep.load(source).session().why_not("y", "lower_resize")
    assert reason in repr(answer)


def test_it_is_not_a_default_pass():
    assert "Resize" in ops_of(shapestep.load(resize('mode = "linear"')).optimize().model)


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
@pytest.mark.parametrize("op", ["RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"])
def test_tflite_resize_becomes_gathers(op, options, is_computed):
    g = LiteGraph([None, None, None, 2])
    sizes = [1, 6]
    if is_computed:
        measured = g("SHAPE", g.x, dtype="int32", out_type=np.dtype("int32"))
        sizes = g("MUL", g("GATHER", measured, [2, 1], dtype="int32"), [2, 1], dtype="int32")
    g(op, g.x, sizes, **options)
    lowered(g.file(), (1, 1, 1, 2), (2, 3, 5, 2), (1, 10, 7, 2), (1, 14, 22, 2))


def test_quantized_nearest_resize_keeps_its_integers():
    g = LiteGraph([1, None, None, 2], "int8", scale=0.1, zero_point=3)
    g("RESIZE_NEAREST_NEIGHBOR", g.x, [7, 4], half_pixel_centers=True)
    lowered(g.file(), (1, 3, 5, 2))
