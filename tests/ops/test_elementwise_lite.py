"""TFLite's elementwise and quantization ops against LiteRT's reference kernels."""

import numpy as np
import pytest

import shapestep
from support.checks import assert_agrees, assert_same
from support.lite import like, lite_module, run_in_litert, spec, to_bytes
from support.onnx_ops import noise

QUANTIZED = ["uint8", "int8", "int16"]


def check(op, *arrays, dtype=None, **attrs):
    data = to_bytes(lite_module(op, [like(x) for x in arrays], [dtype or arrays[-1].dtype], **attrs))
    assert_agrees(data, {f"x{i}": x for i, x in enumerate(arrays)}, run_in_litert(data, arrays))


def both_results(op, operands, output, **attrs):
    """Ours and LiteRT's, for operands that are pairs of an array and its quantization."""
    data = to_bytes(lite_module(op, [like(x, **q) for x, q in operands], [output], **attrs))
    arrays = [x for x, _ in operands]
    return shapestep.load(data).run(arrays, fallback=False).outputs["y0"], run_in_litert(data, arrays)[0]


def quantization(rng, dtype, reach=8):
    limits = np.iinfo(dtype)
    zero_point = 0 if dtype == "int16" else int(rng.integers(limits.min + 40, limits.max - 40))
    return {"scale": rng.uniform(1, 2) * reach / 2**limits.bits, "zero_point": zero_point}


def operand(rng, dtype, *shape, **fixed):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype), quantization(rng, dtype) | fixed


@pytest.mark.parametrize(
    "op",
    [
        *("ABS", "NEG", "SIGN", "FLOOR", "CEIL", "ROUND", "SQUARE", "EXP", "SIN", "COS", "TANH", "LOGISTIC"),
        *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ELU", "HARD_SWISH", "GELU"),
    ],
)
def test_float_functions(op):
    check(op, np.append(4 * noise(200), np.float32([0, 0.5, 1.5, -2.5])))


@pytest.mark.parametrize("op", ["SQRT", "RSQRT", "LOG"])
def test_functions_of_positive_floats(op):
    check(op, abs(noise(3, 4)))


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("GELU", {"approximate": True}),
        ("LEAKY_RELU", {"alpha": 0.3}),
        ("LEAKY_RELU", {"alpha": -2.0}),
        ("FAKE_QUANT", {"min": -1.1, "max": 2.3, "num_bits": 5}),
    ],
)
def test_options_are_read(op, attrs):
    check(op, 2 * noise(50), **attrs)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    "op", ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE"]
)
def test_arithmetic_broadcasts(op, dtype):
    check(op, (20 * noise(5, 1)).astype(dtype), np.array([-3, 2, 7.5], dtype))


@pytest.mark.parametrize("op", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def test_comparisons(op):
    check(op, np.int32([[1], [2]]), np.int32([1, 2, 3]), dtype="bool")
    rng = np.random.default_rng(0)
    assert_same(*both_results(op, [operand(rng, "int8", 5000) for _ in "ab"], "bool"))


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
def test_fused_activations(activation):
    check("MUL", 5 * noise(4, 5), noise(5), fused_activation_function=activation)
    check("SUB", np.int32([-9, 0, 3, 9]), np.array(1, "int32"), fused_activation_function=activation)


@pytest.mark.parametrize("op", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_parts_of_complex_numbers(op):
    check(op, noise(4) + 1j * noise(4, seed=1), dtype="float32")


def test_other_ops_of_several_tensors():
    check("ADD_N", noise(3), noise(3, seed=1), noise(3, seed=2))
    check("ATAN2", noise(9), noise(9, seed=1))
    check("POW", abs(noise(9)), noise(9, seed=1))
    check("PRELU", noise(2, 3, 4), noise(1, 4))
    check("RIGHT_SHIFT", np.int32([-64, 64, 64, -64]), np.int32([2, -1, 40, 40]))
    check("BITWISE_XOR", np.int32([-64, 5]), np.int32([3]))
    check("SELECT_V2", noise(3, 1) > 0, noise(4), noise(1))


@pytest.mark.parametrize("condition", [(), (3,), (3, 3)])
def test_select_chooses_by_row_or_by_element(condition):
    check("SELECT", np.asarray(noise(*condition) > 0), noise(3, 3), noise(3, 3, seed=1))


@pytest.mark.parametrize(("source", "target"), [("int32", "uint8"), ("uint8", "int32"), ("int32", "float32")])
def test_casts_convert_and_bitcasts_reinterpret(source, target):
    x = np.arange(100, 112).reshape(3, 4).astype(source)
    check("CAST", x, dtype=target)
    check("BITCAST", x, dtype=target)


@pytest.mark.parametrize("dtype", QUANTIZED)
@pytest.mark.parametrize("activation", ["NONE", "RELU6"])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_quantized_arithmetic_is_bit_exact(op, dtype, activation):
    rng = np.random.default_rng(1)
    for shape in [(100, 200), (200,), (100, 1)]:
        operands = [operand(rng, dtype, 100, 200), operand(rng, dtype, *shape)]
        output = spec(None, dtype, **quantization(rng, dtype, 16))
        assert_same(*both_results(op, operands, output, fused_activation_function=activation))


@pytest.mark.parametrize("op", ["ADD", "SUB"])
@pytest.mark.parametrize("shortcut", [False, True])
def test_int16_sums_with_power_of_two_scales_are_bit_exact(op, shortcut):
    rng = np.random.default_rng(2)
    operands = [operand(rng, "int16", 999, scale=scale) for scale in (2.0**-10, 2.0**-12)]
    assert_same(*both_results(op, operands, spec(None, "int16", scale=2.0**-10), pot_scale_int16=shortcut))


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, dtype) for op in ("RELU", "RELU6", "LEAKY_RELU", "QUANTIZE") for dtype in QUANTIZED),
        *((op, dtype) for op in ("HARD_SWISH", "RELU_N1_TO_1", "PRELU") for dtype in ("uint8", "int8")),
        *((op, "int8") for op in ("ABS", "SQUARED_DIFFERENCE", "RELU_0_TO_1", "GELU", "ELU", "EXP")),
        ("ABS", "int16"),
    ],
)
def test_quantized_activations_are_bit_exact(op, dtype):
    rng = np.random.default_rng(3)
    for _ in range(4):
        operands = [operand(rng, dtype, 3000) for _ in range(1 + (op in ("PRELU", "SQUARED_DIFFERENCE")))]
        output = spec(None, dtype, **quantization(rng, dtype))
        assert_same(*both_results(op, operands, output, **({"alpha": 0.2} if op == "LEAKY_RELU" else {})))


@pytest.mark.parametrize(
    ("op", "dtype", "scale", "zero_point", "steps"),
    [
        ("LOGISTIC", "uint8", 2**-8, 0, 0),
        ("LOGISTIC", "int8", 2**-8, -128, 0),
        ("LOGISTIC", "int16", 2**-15, 0, 1),
        ("TANH", "uint8", 2**-7, 128, 0),
        ("TANH", "int8", 2**-7, 0, 0),
        ("TANH", "int16", 2**-15, 0, 2),
    ],
)
def test_quantized_sigmoids_are_close(op, dtype, scale, zero_point, steps):
    rng = np.random.default_rng(4)
    output = spec(None, dtype, scale=scale, zero_point=zero_point)
    for _ in range(4):
        ours, theirs = both_results(op, [operand(rng, dtype, 3000)], output)
        assert abs(ours.astype(int) - theirs).max() <= steps


@pytest.mark.parametrize(("op", "dtype"), [("SQRT", "int8"), ("SQRT", "int16"), ("RSQRT", "int8")])
def test_quantized_roots_are_bit_exact(op, dtype):
    x = np.arange(1, np.iinfo(dtype).max, dtype=dtype)
    assert_same(*both_results(op, [(x, {"scale": 0.0371})], spec(None, dtype, scale=0.0213)))


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_quantize_and_dequantize_are_bit_exact(dtype):
    rng = np.random.default_rng(5)
    ties = np.arange(-400, 400, dtype="float32") / 8
    assert_same(*both_results("QUANTIZE", [(ties, {})], spec(None, dtype, scale=0.25)))
    assert_same(*both_results("DEQUANTIZE", [operand(rng, dtype, 999)], "float32"), rtol=0, atol=0)


def test_dequantize_takes_channels_and_halves():
    x = np.arange(-6, 6, dtype="int8").reshape(4, 3)
    assert_same(*both_results("DEQUANTIZE", [(x, {"scale": [0.1, 0.2, 0.3], "axis": 1})], "float32"))
    check("DEQUANTIZE", noise(5, dtype="float16"), dtype="float32")


@pytest.mark.parametrize("op", ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM", "AND", "SHIFT_LEFT"])
def test_stablehlo_arithmetic(op):
    check(f"STABLEHLO_{op}", np.int32([-7, 6, 3]), np.int32([2, 3, 5]))


def test_stablehlo_compare_reads_its_direction():
    x, direction = np.int32([1, 2, 3]), "STABLEHLO_COMPARISON_DIRECTION_GE"
    module = lite_module("STABLEHLO_COMPARE", [like(x), [2, 2, 2]], ["bool"], comparison_direction=direction)
    assert_same(shapestep.load(to_bytes(module)).run([x]).outputs["y0"], x >= 2)


@pytest.mark.parametrize(
    ("op", "dtype"), [("EXP", "int16"), ("LOG", "int16"), ("RSQRT", "int16"), ("RSQRT", "int8")]
)
def test_functions_with_their_own_integer_roundings_match_bit_for_bit(op, dtype):
    rng, limits = np.random.default_rng(1), np.iinfo(dtype)
    zero_point = limits.min if dtype == "int8" else 0
    x = np.arange(zero_point, limits.max + 1).astype(dtype)
    for _ in range(12 if dtype == "int8" else 1):
        given, made = (quantization(rng, dtype) | {"zero_point": zero_point} for _ in range(2))
        np.testing.assert_array_equal(*both_results(op, [(x, given)], spec(None, dtype, **made)))
