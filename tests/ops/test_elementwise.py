"""ONNX's elementwise and quantization ops against onnxruntime."""

import math

import numpy as np
import pytest

import shapestep
from shapestep.errors import RunError
from shapestep_kernels.erf import erf
from support.checks import assert_agrees, assert_same
from support.onnx_ops import (
    Const,
    assert_matches_onnxruntime,
    model_from_text,
    noise,
    one_node_model,
    run_in_onnxruntime,
)

MICROSOFT = {"domain": "com.microsoft"}
ACTIVATIONS = [
    *("Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("Softplus", "Softsign", "Mish", "Shrink", "Gelu", "Erf", "Tanh", "Round", "Sign", "Clip"),
]


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_activations_on_scalars_empty_tensors_and_extremes(op):
    for x in (noise(), noise(0, 3), np.append(3 * noise(300), np.float32([-200, 200, 0]))):
        assert_matches_onnxruntime(op, x, opset=20)


@pytest.mark.parametrize("op", ["Sigmoid", "Gelu", "Softplus", "LeakyRelu"])
def test_half_precision_is_kept(op):
    assert_matches_onnxruntime(op, noise(40, dtype="float16"), opset=20, rtol=2e-3, atol=1e-3)


def test_erf_is_accurate_to_a_few_float32_steps():
    x = np.append(np.linspace(-6, 6, 100_001), [1e-30, np.inf, -np.inf, np.nan]).astype("float32")
    np.testing.assert_allclose(erf(x), [math.erf(v) for v in x], rtol=5e-7)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "Equal"])
def test_arithmetic_broadcasts(op, dtype):
    for shape in [(), (0, 1), (7, 1)]:
        assert_matches_onnxruntime(op, np.asarray(20 * noise(*shape), dtype), np.array([-3, 2, 7], dtype))


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, 0])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_powers_keep_the_type_of_the_base(dtype, exponent):
    assert_matches_onnxruntime("Pow", np.arange(1, 9).astype(dtype), Const(exponent, "float32"))
    assert_matches_onnxruntime("Pow", np.arange(1, 9).astype(dtype), Const([[int(exponent)]], "int64"))


def test_clip_in_each_form():
    assert_matches_onnxruntime("Clip", noise(9), opset=7, min=-0.5)
    assert_matches_onnxruntime("Clip", noise(9), None, Const(0.5, "float32"))
    assert_matches_onnxruntime("Clip", np.arange(9), Const(6), Const(2))


def test_casts_to_and_from_text():
    assert_matches_onnxruntime("Cast", np.float32([0.1, 1e20, np.nan, -np.inf, 3]), to=8)
    assert_matches_onnxruntime("Cast", np.int64([-4, 2**62 + 1]), to=8)
    assert_matches_onnxruntime("Cast", np.array(["-4", str(2**62 + 1)], object), to=7)
    assert_matches_onnxruntime("Cast", np.array(["1e-3", "-INF", "NaN"], object), to=1)


def test_integer_division_by_zero_is_an_error():
    model, feeds = one_node_model("Div", np.int64([1, 2]), np.int64([1, 0]))
    with pytest.raises(RunError, match="divided by zero"):
        shapestep.load(model).run(feeds)


def test_reused_buffers_spoil_neither_feeds_nor_remembered_weights():
    model = model_from_text("""g (float[n,m] x, float[2,1,1] wide) => (float[] y, float[] z) {
        two = Constant<value_float=2.0>()
        a = Add(x, two)  b = Sub(two, a)  t = Transpose(b)  e = Erf(t)  f = Transpose(e)
        same = Identity(f)  c = Pow(same, two)  d = Div(f, a)  s = Sigmoid(d)  r = LeakyRelu(s)
        y = Mul(r, c)  p = Relu(x)  z = Add(p, wide) }""")
    feeds = {"x": noise(200, 300), "wide": noise(2, 1, 1)}
    assert_agrees(model, feeds, run_in_onnxruntime(model, feeds))
    np.testing.assert_array_equal(feeds["x"], noise(200, 300))

    model, _ = one_node_model("DequantizeLinear", Const(np.ones(50_000), "int8"), Const(3, "float32"))
    model.graph.node.add(op_type="Neg", input=["y0"], output=["negated"])
    model.graph.output[0].name = "negated"
    loaded = shapestep.load(model)
    for _ in range(2):
        assert_same(loaded.run({}).outputs["negated"], np.full(50_000, -3, "float32"))


def test_microsoft_gelus():
    for op in ("Gelu", "FastGelu", "QuickGelu"):
        assert_matches_onnxruntime(op, noise(2, 3, 40), **MICROSOFT)
    for op in ("BiasGelu", "FastGelu"):
        assert_matches_onnxruntime(op, noise(2, 3, 40), noise(40), **MICROSOFT)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize(
    ("scales", "attrs"),
    [((), {}), ((1,), {}), ((7,), {}), ((4,), {"axis": -2}), ((4, 3), {"block_size": 3})],
)
def test_quantization_by_tensor_axis_and_block(dtype, scales, attrs):
    scale, zero = np.asarray(abs(noise(*scales)) / 50), np.full(scales, 3, dtype)
    assert_matches_onnxruntime("QuantizeLinear", noise(4, 7), scale, zero, opset=21, **attrs)
    q = abs(30 * noise(4, 7)).astype(dtype)
    assert_matches_onnxruntime("DequantizeLinear", q, scale, zero, opset=21, **attrs)


@pytest.mark.parametrize("x", [noise(5, 40), abs(noise(9)), np.zeros(3, "float32")])
def test_dynamic_quantization(x):
    assert_matches_onnxruntime("DynamicQuantizeLinear", x, outputs=3)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_qlinear_ops(dtype):
    def scaling(scale, zero):
        return Const(scale, "float32"), Const(zero, dtype)

    a = (np.arange(120).reshape(40, 3).astype(dtype), *scaling(0.0531, 60))
    b = (np.array([3, 50, 99], dtype), *scaling(0.0173, 40))
    for op, operands in [
        ("QLinearAdd", (*a, *b)),
        ("QLinearMul", (*a, *b)),
        ("QLinearWhere", (noise(40, 1) > 0, *a, *b)),
        ("QLinearSigmoid", a),
        ("QLinearLeakyRelu", a),
    ]:
        assert_matches_onnxruntime(op, *operands, *scaling(0.0417, 30), **MICROSOFT)
