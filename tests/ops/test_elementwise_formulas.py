"""Formulas that pass through elementwise ops give what onnxruntime computes at each size."""

import itertools

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import shapestep
from support.checks import is_allowed, python_value
from support.lite import lite_module, spec, to_bytes
from support.onnx_ops import model_from_text, onnxruntime_session

CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3},
    int64[1] minus = {-1}, int64[1] big = {100}, int64[1] offset = {1000}, int64 low = {-1}, int64 high = {2},
    float[1] tenth = {0.1}, float[1] half = {0.5}, float[1] seven = {0.7}, float[1] twice = {2}"""
SCALARS = "int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64 minus = {-1}, int64[1] axes = {1}"
SIZES = list(itertools.product([0, 1, 2, 3, 5, 10, 30], [0, 1, 2, 7]))


def computing(body):
    """A model whose output is 1000 longer than the `r` that `body` makes of the sizes `a` and `b`."""
    return model_from_text(f"""g (float[n] x, float[m] z) => (float[] y) <{CONSTANTS}> {{
        a = Shape(x)  b = Shape(z)  d = Sub(a, b)  fa = Cast<to=1>(a)  fd = Cast<to=1>(d)
        {body}
        whole = Cast<to=7>(r)  size = Add(whole, offset)  y = ConstantOfShape(size) }}""")


def outcome(session, feeds):
    try:
        return session.run(None, feeds)[0]
    except (Fail, InvalidArgument):
        return None


@pytest.mark.parametrize(
    "body",
    [
        *(f"r = {op}(d, three)" for op in ("Mul", "Div", "Mod", "Mod<fmod=1>", "Min", "Max")),
        *(f"r = {op}(d, b)" for op in ("Div", "Mod", "Mod<fmod=1>")),
        *(f"r = {op}(d)" for op in ("Abs", "Neg", "Sign", "Identity", "BitwiseNot", "Cast<to=9>")),
        *(f"r = {op}(d, one)" for op in ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")),
        *(f"p = Less(a, b)  q = Equal(b, two)  r = {op}(p, q)" for op in ("And", "Or", "Xor", "Equal")),
        *(f"p = Mul(a, big)  r = Cast<to={code}>(p)" for code in (2, 3, 5)),
        *(f"p = Mul(fd, half)  r = {op}(p)" for op in ("Floor", "Ceil", "Round", "Identity", "Abs", "Sign")),
        "r = Pow(d, two)",
        "r = Pow(fd, twice)",
        "r = Clip(d, low, high)",
        "r = Clip(d, , high)",
        "r = Relu(fd)",
        "r = Cast<to=2>(d)",
        "p = Less(a, b)  r = Not(p)",
        "p = Less(d, two)  r = Where(p, b, three)",
        "p = Mul(fa, seven)  r = Floor(p)",
        "p = Div(fa, tenth)  r = Ceil(p)",
        "p = Mul(fa, tenth)  r = Equal(p, half)",
        "p = Mul(fa, tenth)  q = Sum(p, seven)  r = Max(q, twice)",
        "p = Cast<to=11>(a)  q = CastLike(tenth, p)  s = Div(p, q)  r = Floor(s)",
    ],
)
def test_a_computed_size_is_an_exact_formula(body):
    model = computing(body)
    facts, session = shapestep.load(model).infer().to_dict(), onnxruntime_session(model)
    (formula,) = facts["tensors"]["y"]["shape"]
    for n, m in SIZES:
        feeds = {"x": np.zeros(n, "float32"), "z": np.zeros(m, "float32")}
        real = outcome(session, feeds)
        assert is_allowed(facts, feeds) == (real is not None), (n, m)
        assert real is None or python_value(formula, {"n": n, "m": m}) == len(real), (formula, n, m)


def test_the_idiom_for_expand_gives_back_the_shape():
    model = model_from_text("""g (float[n,m] x) => (float[] y) <int64[1] minus = {-1}, int64 one = {1}> {
        s = Shape(x)  t = Concat<axis=0>(s, minus)  keep = Equal(t, minus)  u = Where(keep, one, t)
        y = ConstantOfShape(u) }""")
    assert shapestep.load(model).infer().to_dict()["tensors"]["y"]["shape"] == ["n", "m", 1]


@pytest.mark.parametrize(
    "body",
    [
        "i = Add(r, past)",
        "i = Sub(past, r)",
        "i = Mul(r, three)",
        "i = Mul(minus, r)",
        "p = Add(r, past)  i = Div(p, three)",
        "p = Neg(r)  q = Identity(p)  i = Cast<to=6>(q)",
        "p = Add(r, past)  i = Max(p, three)",
        "p = Range(zero, past, one)  q = Unsqueeze(p, axes)  i = Add(q, r)",
    ],
)
def test_the_range_of_positions_reaches_a_lookup(body):
    model = model_from_text(f"""g (float[n] x, float[m] z, float[8] table) => (float[] y) <{SCALARS}> {{
        seq = Size(x)  past = Size(z)  r = Range(zero, seq, one)  {body}  y = Gather(table, i) }}""")
    facts, session = shapestep.load(model).infer().to_dict(), onnxruntime_session(model)
    for n, m in itertools.product([0, 1, 3, 4, 8, 9, 10, 30], [0, 1, 5, 8]):
        feeds = {name: np.zeros(size, "float32") for name, size in (("x", n), ("z", m), ("table", 8))}
        assert is_allowed(facts, feeds) == (outcome(session, feeds) is not None), (n, m)


def test_select_does_not_broadcast():
    inputs = [spec([2], "bool"), spec([3, 2]), spec([3, 2])]
    model = shapestep.load(to_bytes(lite_module("SELECT", inputs, ["float32"])))
    (diagnostic,) = model.infer().to_dict()["diagnostics"]
    assert diagnostic["severity"] == "error"
