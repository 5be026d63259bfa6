"""Limits that tables set, those that depend on padding, and dims that only look dynamic."""

import numpy as np
import pytest

import shapestep
from shapestep.errors import ShapeError
from support.checks import is_allowed
from support.onnx_ops import model_from_text, run_in_onnxruntime

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] second = {1},
    float[10] table = {0,1,2,3,4,5,6,7,8,9}>"""


def model_of(inputs, body, outputs="float[] y"):
    return model_from_text(f"g ({inputs}) => ({outputs}) {CONSTANTS} {{ {body} }}")


def runs(proto, **feeds):
    try:
        return bool(run_in_onnxruntime(proto, feeds))
    except Exception:
        return False


def said(model):
    return " ".join(diagnostic.message for diagnostic in model.infer().diagnostics)


@pytest.mark.parametrize(
    "way",
    [
        "u = Unsqueeze(r, second) d = Sub(u, r) i = Abs(d)",
        "i = CumSum(r, zero)",
        "i = Mul(r, r)",
        "t = Add(r, r) i = Gather(t, r)",
        "a, i = Split<num_outputs=2>(both)",
        "i = Tile(r, second)",
    ],
)
def test_indices_made_from_sizes_keep_their_bounds(way):
    setup = "n = Size(x) r = Range(zero, n, one) later = Add(r, n) both = Concat<axis=0>(r, later)"
    proto = model_of("float[n] x", f"{setup} {way} y = Gather(table, i)")
    inference = shapestep.load(proto).infer()
    facts = inference.to_dict()
    for x in (np.zeros(n, "float32") for n in range(1, 14)):
        assert is_allowed(facts, {"x": x}) == runs(proto, x=x), len(x)
    assert not inference.limits


def test_each_column_of_coordinates_keeps_its_bound():
    body = """n = Size(x) r = Range(zero, n, one) u = Unsqueeze(r, second) h = Div(u, two) m = Mod(u, two)
        i = Concat<axis=1>(h, m) y = GatherND(grid, i)"""
    model = shapestep.load(model_of("float[n] x, float[3,2] grid", body))
    assert model.infer().valid_sizes("n").between(1, 20) == [1, 2, 3, 4, 5, 6]


def test_a_bound_that_is_lost_is_said_to_be_unknown():
    body = """n = Size(x) r = Range(zero, n, one) f = Cast<to=1>(r) e = Exp(f) i = Cast<to=7>(e)
        y = Gather(table, i)"""
    model = shapestep.load(model_of("float[n] x", body))
    assert "unknown" in said(model) and "unknown" in said(model.override(dims={"n": 200}))


def test_a_lost_index_that_is_clamped_sets_no_limit():
    body = """n = Size(x) r = Range(zero, n, one) f = Cast<to=1>(r) e = Exp(f) c = Cast<to=7>(e)
        i = Min(c, two) y = Gather(table, i)"""
    assert not said(shapestep.load(model_of("float[n] x", body)))


def test_indices_that_are_data_set_no_limit():
    assert (
        not shapestep.load(model_of("int64[n] x", "i = CumSum(x, zero) y = Gather(table, i)")).infer().limits
    )


@pytest.mark.parametrize(
    ("name", "counted", "full", "padding"),
    [("ids", "p = Equal(ids, one) k = Not(p) m = Cast<to=7>(k)", 5, 1), ("mask", "m = Identity(mask)", 1, 0)],
)
def test_positions_counted_from_a_mask_give_a_limit_without_padding(name, counted, full, padding):
    body = f"{counted} c = CumSum(m, one) d = Mul(c, m) i = Add(d, one) y = Gather(table, i)"
    proto = model_of(f"int64[batch, seq] {name}", body)
    longest = max(n for n in range(1, 14) if runs(proto, **{name: np.full((1, n), full)}))
    assert runs(proto, **{name: np.full((1, longest + 3), padding)})
    model = shapestep.load(proto)
    assert not said(model.override(dims={"seq": longest}))
    too_long = model.override(dims={"seq": longest + 3})
    assert not too_long.infer().errors and f"Without padding, seq is at most {longest}." in said(too_long)


def test_pieces_that_are_stacked_must_be_equally_long():
    body = "q = SplitToSequence(x, two) y = ConcatFromSequence<axis=0, new_axis=1>(q)"
    proto = model_of("float[n] x", body)
    expected = [n for n in range(1, 9) if runs(proto, x=np.zeros(n, "float32"))]
    assert shapestep.load(proto).infer().valid_sizes("n").between(1, 8) == expected


def test_a_broadcast_against_a_constant_freezes_a_dim():
    freed = shapestep.load(model_of("float[10] x", "y = Add(x, table)")).override(shapes={"x": ["n"]})
    assert [need.node.op for need in freed.infer().frozen_by("n")] == ["Add"]
    with pytest.raises(ShapeError, match="cannot be dynamic"):
        freed.resized()


def test_a_declared_dynamic_axis_that_is_pinned_draws_a_warning():
    assert "calls n dynamic" in said(shapestep.load(model_of("float[n] x", "y = Add(x, table)")))
    tied = "c = Concat<axis=0>(x, x) y = MatMul(c, z)"
    assert not said(shapestep.load(model_of("float[n] x, float[m] z", tied)))


def test_an_output_axis_that_is_constant_draws_a_warning_unless_its_name_is_made_up():
    body = "s = ReduceSum(x) y = Add(s, table)"
    assert "always 10" in said(shapestep.load(model_of("float[n] x", body, "float[frames] y")))
    assert not said(shapestep.load(model_of("float[n] x", body, "float[Addy_dim_0] y")))


def test_changing_a_static_dim_warns_of_constants_that_equal_it():
    body = "s = ReduceSum(x) count = Constant<value_float=6.0>() y = Div(s, count)"
    model = shapestep.load(model_of("float[6] x", body))
    assert not said(model) and not said(model.override(shapes={"x": [6]}))
    assert all("Div" in said(model.override(shapes={"x": [size]})) for size in ("n", 9))


def test_check_shows_axes_that_are_dynamic_in_name_only(tmp_path):
    shapestep.load(model_of("float[n] x", "y = Add(x, table)")).save(tmp_path / "pinned.onnx")
    result = shapestep.check(tmp_path / "pinned.onnx", stages=["infer"])
    assert result.ok and "calls n dynamic" in repr(result)
