"""Ways in which exporters compute sizes, each held against onnxruntime at many sizes."""

import itertools

import pytest

import shapestep
from shapestep.dims import Solver, parse_condition, parse_dim
from support.checks import assert_same, assert_shapes_hold, is_allowed, python_value
from support.onnx_ops import model_from_text, noise, onnxruntime_session

PRELUDE = """g (float[n, m] x) => (float[] y)
    <int64 i0 = {0}, int64 i1 = {1}, int64 i3 = {3}, int64 last = {-1}, int64[1] v0 = {0}, int64[1] v1 = {1},
     int64[1] flat = {-1}, int64[1] v7 = {7}, int64[1] mask = {-8}, float half = {0.5}, float four = {4},
     float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
    s = Shape(x)  n = Gather(s, i0)  m = Gather(s, i1)  rows = Gather(s, v0)  real = Cast<to = 1>(rows)
"""
SQUEEZED_IF_ONE = """one = Equal(m, i1)
    v = If(one) <then_branch = a () => (float[] t) { t = Squeeze(x, v1) },
                 else_branch = b () => (float[] e) { e = Identity(x) }>"""
AS_SIZE = "size = Cast<to = 7>(r)  y = ConstantOfShape(size)"

PATTERNS = {
    "a rank that a later node settles": SQUEEZED_IF_ONE + "r = Relu(v)  y = Transpose<perm = [1, 0]>(r)",
    "a rank that stops mattering": "v = Squeeze(x)  r = Relu(v)  y = Reshape(r, flat)",
    "a size of a tensor of two ranks": SQUEEZED_IF_ONE
    + "t = Shape(v)  k = Gather(t, flat)  y = ConstantOfShape(k)",
    "a squeezed batch before a dense layer": "v = Squeeze(x)  y = Gemm(v, w)",
    "a square root": "r = Sqrt(real)" + AS_SIZE,
    "a power of a half": "r = Pow(real, half)" + AS_SIZE,
    "a remainder in floats": "r = Mod<fmod = 1>(real, four)" + AS_SIZE,
    "rounding up by a mask": "up = Add(rows, v7)  r = BitwiseAnd(up, mask)" + AS_SIZE,
    "the last piece": "q = SplitToSequence(x, i3)  y = SequenceAt(q, last)",
    "the pieces joined again": "q = SplitToSequence(x, i3)  y = ConcatFromSequence<axis = 0>(q)",
    "a table of coordinates": """k = Range(i0, n, i1)  column = Unsqueeze(k, v1)
        both = Concat<axis = -1>(column, column)  y = GatherND(x, both)""",
    "a state that alternates": """y = Loop(n, , x)
        <body = l (int64 i, bool c, float[] h) => (bool d, float[] t) {
            d = Identity(c)  t = Transpose(h) }>""",
}


def graph(body):
    return model_from_text(PRELUDE + body + "}")


@pytest.mark.parametrize("pattern", PATTERNS)
def test_shapes_and_requirements_are_exact(pattern):
    proto = graph(PATTERNS[pattern])
    session, model = onnxruntime_session(proto), shapestep.load(proto)
    facts, runs = model.infer().to_dict(), 0
    for shape in itertools.product((1, 2, 3, 4, 9), (1, 2, 3)):
        feeds = {"x": noise(*shape)}
        try:
            expected = session.run(None, feeds)
        except Exception:  # onnxruntime's errors share no narrower base.
            assert not is_allowed(facts, feeds), shape
            continue
        runs += 1
        assert assert_shapes_hold(model, feeds, expected), "a shape is not resolved"
        assert_same(list(model.run(feeds).outputs.values()), expected)
    assert runs


def test_a_rank_that_stays_open_is_shown_as_its_cases():
    inference = shapestep.load(graph(SQUEEZED_IF_ONE + "y = Relu(v)")).infer()
    assert inference.shape("y") is None
    assert str(inference.fact("y")) == "float32[n] if m == 1 else float32[n, m]"


def test_a_dim_can_be_traced_through_a_settled_rank():
    inference = shapestep.load(graph(PATTERNS["a rank that a later node settles"])).infer()
    assert "Transpose" in str(inference.why("y", 0))


@pytest.mark.parametrize(
    ("text", "plain"),
    [("n + n % 2", "2 * ((n + 1) // 2)"), ("min(m + min(n, 9), 9)", "min(m + n, 9)")],
)
def test_sizes_that_each_layer_repeats_do_not_nest(text, plain):
    assert Solver().simplify(parse_dim(text)) == parse_dim(plain)
    for n, m in itertools.product(range(12), repeat=2):
        assert python_value(text, {"n": n, "m": m}) == python_value(plain, {"n": n, "m": m})


def test_a_range_prints_as_one_chain():
    assert str(parse_condition("n <= 4 and n >= 1")) == "1 <= n <= 4"


@pytest.mark.parametrize("text", ["(h - 2) * (w - 2)", "floor(f32(f32(h) * f32(0.6)))", "floor(h ** 0.5)"])
def test_formulas_print_as_they_were_written(text):
    assert str(parse_dim(text)) == text


def test_the_overview_counts_inner_sizes_and_the_full_text_lists_them():
    steps = [f"x{k + 1} = Sin(x{k})  found{k} = NonZero(x{k})" for k in range(6)]
    inference = shapestep.load(graph(f"x0 = Neg(x) {' '.join(steps)} y = Neg(found0)")).infer()
    assert repr(inference).count("the number of nonzero") == 1
    assert "5 inner sizes" in repr(inference)
    assert inference.to_text(full=True).count("the number of nonzero") == 6
