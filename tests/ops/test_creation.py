"""Ranges, fills and random draws."""

import numpy as np
import pytest
from onnx import numpy_helper

import shapestep
from shapestep.errors import ShapestepError
from support.checks import is_allowed
from support.lite import const
from support.onnx_ops import Const, assert_matches_onnxruntime, model_from_text, noise, one_node_model
from support.runtime_cases import (
    assert_matches_litert,
    case,
    lite_case,
    output_shapes,
    table,
)
from support.sweeps import assert_exact_in_onnxruntime


@table(
    case("Range", Const(2), Const(400), Const(3)),
    case("Range", Const(2), Const(-9), Const(-3)),
    case("Range", Const(2), Const(1), Const(1)),
    case("Range", *(Const(x, "float32") for x in (0, 1000, 0.1))),
    case("Range", *(Const(x, "float32") for x in (0.3, 2.4, 0.7))),
    case("Range", Const(0), np.array(5), Const(2), resolved=False),
    case("ConstantOfShape", Const([2, 0, 3])),
    case("ConstantOfShape", Const([], "int64"), value=numpy_helper.from_array(np.array([True]))),
    case("ConstantOfShape", np.array([20, 30]), value=numpy_helper.from_array(np.int32([7])), resolved=False),
    case("EyeLike", noise(3, 5), k=1, dtype=7),
)
def test_onnx_ops_match_onnxruntime(op, operands, options):
    assert_matches_onnxruntime(op, *operands, **options)


@table(
    case("RANGE", 2, 11, 3, outputs=["int32"]),
    case("RANGE", 0.3, 2.4, 0.7),
    case("RANGE", 0.0, 0.3, 0.1),
    case("RANGE", 5, np.array(-4, "int32"), -2, outputs=["int32"], resolved=False),
    case("FILL", [2, 3], np.array(1.5, "float32")),
    case("FILL", np.int32([2, 5]), 4, outputs=["int32"], resolved=False),
    case("ZEROS_LIKE", noise(2, 3)),
)
def test_lite_ops_match_litert(op, operands, options):
    assert_matches_litert(op, *operands, **options)


@pytest.mark.parametrize(
    ("dtype", "code", "operands"),
    [("int64", 7, "a, n, b"), ("int64", 7, "n, a, c"), ("int64", 7, "a, d, n"), ("float", 1, "a, n, b")],
)
def test_a_range_over_a_size_has_a_formula_for_its_length(dtype, code, operands):
    model = model_from_text(f"""g (float[size] x) => ({dtype}[] y)
        <{dtype} a = {{2}}, {dtype} b = {{3}}, {dtype} c = {{-2}}, {dtype} d = {{9}}>
        {{ s = Size(x)  n = Cast<to = {code}>(s)  y = Range({operands}) }}""")
    assert "size" in output_shapes(model)[0][0]
    assert_exact_in_onnxruntime(model, range(12))


@pytest.mark.parametrize(
    "positions",
    [
        "p = Range(zero, n, one)",
        "s = Shape(x)  a = ConstantOfShape<value = int64[1] {1}>(s)  p = CumSum<exclusive = 1>(a, zero)",
    ],
)
def test_positions_that_index_a_table_limit_the_size(positions):
    model = model_from_text(f"""g (float[seq] x) => (float[] y)
        <int64 zero = {{0}}, int64 one = {{1}}, float[4] t = {{1, 2, 3, 4}}>
        {{ n = Size(x)  {positions}  y = Gather(t, p) }}""")
    assert_exact_in_onnxruntime(model, range(7))


def test_a_lite_range_that_leads_away_from_its_limit_is_an_error():
    file, feeds = lite_case("RANGE", [5, 2, 1], ["int32"])
    assert not is_allowed(shapestep.load(file).infer().to_dict(), feeds)
    with pytest.raises(ShapestepError, match="toward the limit"):
        shapestep.load(file).run(feeds)


def drawn(source, feeds):
    [array] = shapestep.load(source).run(feeds).outputs.values()
    return array


@pytest.mark.parametrize(
    ("made", "mean", "deviation"),
    [
        (one_node_model("RandomNormal", shape=[100, 100], mean=3.0, scale=2.0), 3, 2),
        (one_node_model("RandomUniformLike", noise(100, 100), low=1.0, high=4.0, seed=1.0), 2.5, 0.75**0.5),
        (one_node_model("Bernoulli", np.full((100, 100), 0.2, "float32")), 0.2, 0.4),
        (one_node_model("Multinomial", np.log(np.float32([[4, 1]] * 100)), sample_size=100), 0.2, 0.4),
        (lite_case("RANDOM_STANDARD_NORMAL", [[100, 100]]), 0, 1),
        (lite_case("RANDOM_UNIFORM", [[100, 100]], seed=1, seed2=2), 0.5, 12**-0.5),
        (lite_case("MULTINOMIAL", [const(np.log([[1, 4]] * 100), "float32"), 100], ["int64"]), 0.8, 0.4),
    ],
    ids=lambda value: "" if isinstance(value, tuple) else None,
)
def test_random_ops_follow_their_distribution(made, mean, deviation):
    sample = drawn(*made)
    assert [list(sample.shape)] == output_shapes(made[0]) == [[100, 100]]
    assert (sample.mean(), sample.std()) == pytest.approx((mean, deviation), abs=deviation / 25)


def test_two_random_nodes_draw_different_numbers():
    model = model_from_text("""g () => (float[] y)
        { a = RandomUniform<shape = [4]>()  b = RandomUniform<shape = [4]>()  y = Sub(a, b) }""")
    assert drawn(model, {}).all()


def test_a_constant_in_a_function_takes_the_callers_attribute():
    function = """<domain: "local", opset_import: ["": 18]>
        Filled <sizes> () => (y) { s = Constant<value_ints: ints = @sizes>()  y = ConstantOfShape(s) }"""
    model = model_from_text("g () => (float[] y) { y = local.Filled<sizes = [2, 3]>() }", functions=function)
    assert [list(drawn(model, {}).shape)] == output_shapes(model) == [[2, 3]]
