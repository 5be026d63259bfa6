"""Activations and norms are recognized however they are spelled, and only when they are what they seem."""

import math

import numpy as np
import pytest

import shapestep
from support.checks import assert_same
from support.lite import const, run_in_litert
from support.onnx_ops import noise
from support.rewritten import LiteGraph, onnx_model, ops_of, optimized_alike, saved

TOKENS, SHAPES = "(float[n,3,8] x) => (float[] y)", [(2, 3, 8), (0, 3, 8)]
CONSTANTS = {
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "six": 6.0,
    "sixth": 1 / 6,
    "root2": math.sqrt(2),
    "slope": math.sqrt(2 / math.pi),
    "cubic": 0.044715,
    "eps": 1e-3,
    "gain": (8,),
    "bias": (8,),
    "last": [-1],
    "middle": [1],
    "both": [1, 2],
    "deep": [[[[0.5]]]],
}
ERF = "a = Div(x, root2) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"
TANH = "t = Tanh(a) c = Add(one, t) h = Mul(half, x) y = Mul(h, c)"
CUBE = "p = Pow(x, three) q = Mul(p, cubic) r = Add(x, q) a = Mul(r, slope)"
NESTED = "p = Mul(x, cubic) q = Mul(p, x) r = Add(q, one) s = Mul(x, slope) a = Mul(s, r)"
RAMP = "a = Add(x, three) c = Clip(a, zero, six)"
CENTERED = "m = ReduceMean(x, last) d = Sub(x, m)"
DEVIATION = "s = Pow(d, two) v = ReduceMean(s, last) e = Add(v, eps) r = Sqrt(e)"
LAYER_NORM = f"{CENTERED} {DEVIATION} z = Div(d, r) u = Mul(z, gain) y = Add(u, bias)"
RMS = f"d = Identity(x) {DEVIATION}"


def optimized_ops(body, opset, signature=TOKENS):
    return ops_of(optimized_alike(onnx_model(signature, body, opset, **CONSTANTS), *SHAPES))


@pytest.mark.parametrize(
    ("body", "op", "opset"),
    [
        (ERF, "Gelu", 20),
        ("a = Div(x, root2) b = Erf(a) c = Add(one, b) d = Div(c, two) y = Mul(x, d)", "Gelu", 20),
        (f"{CUBE} {TANH}", "Gelu", 20),
        (f"{NESTED} {TANH}", "Gelu", 20),
        (f"{RAMP} d = Mul(x, c) y = Div(d, six)", "HardSwish", 14),
        (f"{RAMP} d = Mul(c, sixth) y = Mul(x, d)", "HardSwish", 14),
        ("h = HardSigmoid <alpha = 0.16666667> (x) y = Mul(h, x)", "HardSwish", 14),
        ("s = Sigmoid(x) y = Mul(x, s)", "Swish", 24),
        ("a = Mul(x, two) s = Sigmoid(a) y = Mul(x, s)", "Swish", 24),
        (f"{RMS} z = Div(x, r) y = Mul(gain, z)", "RMSNormalization", 23),
        (f"{RMS} i = Reciprocal(r) z = Mul(x, gain) y = Mul(z, i)", "RMSNormalization", 23),
        (f"{RMS} i = Div(two, r) y = Mul(x, i)", "RMSNormalization", 23),
    ],
)
def test_a_function_is_fused_from_the_opset_that_has_it(body, op, opset):
    assert optimized_ops(body, opset) == [op]
    assert op not in optimized_ops(body, opset - 1)


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        (LAYER_NORM, ["LayerNormalization"]),
        (LAYER_NORM.replace("Pow(d, two)", "Mul(d, d)"), ["LayerNormalization"]),
        (LAYER_NORM.replace("last", "both"), ["LayerNormalization", "Mul", "Add"]),
        (f"{RAMP} y = Div(c, six)", ["HardSigmoid"]),
        ("a = Relu(x) y = Min(a, six)", ["Clip"]),
        ("a = Clip(x, one, six) y = Relu(a)", ["Clip"]),
        ("a = Clip(x, zero, one) y = Clip(a, two, six)", ["Clip"]),
        ("a = Relu(x) y = Max(one, a)", ["Clip"]),
    ],
)
def test_norms_and_clamps_become_one_node(body, ops):
    assert optimized_ops(body, 18) == ops


@pytest.mark.parametrize(
    "body",
    [
        ERF.replace("root2", "two"),
        ERF.replace("half", "sixth"),
        ERF.replace("half", "deep"),
        ERF.replace("Add(b, one)", "Add(b, two)"),
        ERF.replace("d = Mul(x, c)", "n = Neg(x) d = Mul(n, c)"),
        f"{CUBE.replace('three', 'two')} {TANH}",
        f"{RAMP.replace('three', 'two')} d = Mul(x, c) y = Div(d, six)",
        "h = HardSigmoid(x) y = Mul(h, x)",
        LAYER_NORM.replace("last", "middle"),
        LAYER_NORM.replace("Div(d, r)", "Div(x, r)"),
        LAYER_NORM.replace("e = Add(v, eps) r = Sqrt(e)", "e = Sqrt(v) r = Add(e, eps)"),
        LAYER_NORM.replace("eps", "deep"),
    ],
)
def test_a_lookalike_is_left_alone(body):
    assert not {"Gelu", "HardSwish", "LayerNormalization", "RMSNormalization"} & {*optimized_ops(body, 23)}


@pytest.mark.parametrize(("body", "inner"), [(ERF, "d"), (ERF, "b"), (LAYER_NORM, "d"), (LAYER_NORM, "z")])
def test_an_intermediate_that_is_an_output_keeps_its_values(body, inner):
    optimized = optimized_ops(body, 20, TOKENS.replace("y)", f"y, float[] {inner})"))
    assert len(optimized) > 1


def test_merged_clamps_let_infinity_through():
    source = onnx_model(TOKENS, "a = Relu(x) y = Max(a, one)", **CONSTANTS)
    result = shapestep.load(source).optimize().model
    assert np.isinf(result.run([np.full((1, 3, 8), np.inf)]).outputs["y"]).all()


def test_tflite_gets_gelu():
    g = LiteGraph((None, 8))
    cubic = g("MUL", g("POW", g.x, 3.0), 0.044715)
    tanh = g("TANH", g("MUL", g("ADD", g.x, cubic), 0.7978846))
    g("MUL", g("MUL", g.x, 0.5), g("ADD", tanh, 1.0))
    assert ops_of(optimized_alike(g.file(), (3, 8))) == ["GELU"]


@pytest.mark.parametrize(("last", "ops"), [("NONE", ["HARD_SWISH"]), ("RELU", ["ADD", "MUL", "MUL"])])
def test_tflite_gets_hard_swish(last, ops):
    g = LiteGraph((None, 8))
    gated = g("MUL", g.x, g("ADD", g.x, 3.0, fused_activation_function="RELU6"))
    g("MUL", gated, 1 / 6, fused_activation_function=last)
    assert ops_of(optimized_alike(g.file(), (3, 8))) == ops


def test_only_circle_gets_rms_norm():
    g = LiteGraph((1, None, 8))
    mean = g("MEAN", g("MUL", g.x, g.x), [-1], keep_dims=True)
    g("MUL", noise(8), g("MUL", g.x, g("RSQRT", g("ADD", mean, 1e-3))))
    assert "RMS_NORM" not in ops_of(optimized_alike(g.file(), (1, 3, 8)))
    circle = shapestep.load(saved(shapestep.load(g.file(format="circle")).optimize().model))
    assert ops_of(circle) == ["RMS_NORM"]
    feeds = [noise(1, 3, 8)]
    assert_same(list(circle.run(feeds).outputs.values()), run_in_litert(g.file(), feeds))


POOL = {"stride_h": 1, "stride_w": 1, "filter_height": 2, "filter_width": 2}
PRODUCERS = {
    "ADD": lambda g: g("ADD", g.x, g.x),
    "SUB": lambda g: g("SUB", g("MUL", g.x, g.x), g.x),
    "MUL": lambda g: g("MUL", g.x, g("ADD", g.x, g.x)),
    "MAX_POOL_2D": lambda g: g("MAX_POOL_2D", g.x, **POOL),
    "AVERAGE_POOL_2D": lambda g: g("AVERAGE_POOL_2D", g.x, **POOL),
}
INT8 = {"dtype": "int8", "scale": 0.07, "zero_point": -9}


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("tensor", [{}, INT8], ids=["float32", "int8"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_tflite_op_applies_the_activation_after_it(producer, tensor, activation):
    g = LiteGraph((1, 5, 6, 4), **tensor)
    g(activation, PRODUCERS[producer](g))
    assert ops_of(optimized_alike(g.file(), (1, 5, 6, 4)))[-1] == producer


def test_an_activation_stays_if_it_requantizes_or_its_input_is_needed_or_the_op_cannot_apply_it():
    requantizing, shared, joined = LiteGraph((9,), **INT8), LiteGraph((9,)), LiteGraph((9,))
    requantizing("RELU", requantizing("ADD", requantizing.x, const([5], "int8", scale=0.1)), scale=0.02)
    doubled = shared("ADD", shared.x, shared.x)
    joined("RELU", joined("CONCATENATION", joined.x, joined.x))
    for file in (requantizing.file(), shared.file(shared("RELU", doubled), doubled), joined.file()):
        assert ops_of(optimized_alike(file, (9,)))[-1] == "RELU"
