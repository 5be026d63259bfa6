"""Branches, loops, calls and sequences, held against onnxruntime at many sizes."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

import shapestep
from shapestep.infer.walk import Walk
from shapestep.ops import OpTable
from support.checks import assert_same, assert_shapes_hold, is_allowed
from support.onnx_ops import model_from_text, noise, onnxruntime_session

PRELUDE = """
    g (float[n,2] x, float[m,2] z, bool flag) => (float[] y)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}, bool yes = {1},
     int64[1] front = {0}, int64[1] ones = {1}, int64[1] twos = {2}, int64[1] far = {1000},
     int64[1] flat = {-1}, int64[1] six = {6}> {
        n = Size(x) rows = Div(n, two) zs = Shape(z) m = Gather(zs, zero) long = Greater(m, two)
"""


def graph(nodes, functions=""):
    return model_from_text(f"{PRELUDE}{nodes} }}", functions=functions)


def branch(condition, then, otherwise, output="y", kind="float[]"):
    return f"""{output} = If({condition}) <then_branch = t () => ({kind} a) {{ {then} }},
                                         else_branch = e () => ({kind} b) {{ {otherwise} }}>"""


def loop(body, head="y = Loop(m, yes, x)", gives="float[] out", takes="float[] s", goes="go = Identity(c)"):
    return f"{head} <body = b (int64 i, bool c, {takes}) => (bool go, {gives}) {{ {goes} {body} }}>"


# The same as `flag`, but computed in a way that no formula follows.
COIN = "real = Cast<to=1>(flag) sine = Sin(real) coin = Cast<to=9>(sine) "
GROW = "out = Concat<axis=0>(s, x)"
TWICE = "a = Concat<axis=0>(x, x)"
FIRST_ROWS = "end = Add(i, ones) part = Slice(z, front, end)"
COLLECT = {
    "head": "e = SequenceEmpty() all = Loop(m, yes, e)",
    "takes": "seq(float[]) s",
    "gives": "seq(float[]) out",
}

# Each case: the nodes, and whether the output is a formula of the input sizes.
CASES = {
    "if on a size": (branch("long", TWICE, "b = Identity(z)"), True),
    "if on data, branches agree": (branch("flag", "a = Neg(x)", "b = Abs(x)"), True),
    "if on a flag, branches differ": (branch("flag", TWICE, "b = Identity(z)"), True),
    "if on data, branches differ": (COIN + branch("coin", TWICE, "b = Identity(z)"), False),
    "if that picks a shape": (
        branch("long", "a = Shape(x)", "b = Shape(z)", "s", "int64[]") + " y = ConstantOfShape(s)",
        True,
    ),
    "branch that needs a size": (branch("long", "a = Reshape(x, six)", "b = Reshape(z, flat)"), True),
    "state that stays": (loop("out = Neg(s)"), True),
    "state that grows": (loop(GROW), True),
    "state that doubles": (loop("out = Concat<axis=0>(s, s)"), False),
    "state that doubles three times": (loop("out = Concat<axis=0>(s, s)", "y = Loop(three, yes, x)"), True),
    "state that shrinks to nothing": (loop("out = Slice(s, ones, far)"), False),
    "state that is replaced": (loop("out = Identity(z)"), True),
    "state that follows the turn": (loop(f"{FIRST_ROWS} out = Identity(part)"), True),
    "state that grows faster each turn": (loop(f"{FIRST_ROWS} out = Concat<axis=0>(s, part)"), False),
    "state that depends on data": (loop("k = NonZero(s) out = Cast<to=1>(k)"), False),
    "states that swap": (
        loop(
            "out = Identity(t) u = Identity(s)",
            "y, w = Loop(m, yes, x, z)",
            "float[] out, float[] u",
            "float[] s, float[] t",
        ),
        True,
    ),
    "counter that becomes a size": (
        loop("out = Add(s, twos)", "k = Loop(m, yes, ones)", "int64[1] out", "int64[1] s")
        + " y = ConstantOfShape(k)",
        True,
    ),
    "loop that counts for itself": (
        loop(GROW, 'y = Loop("", yes, x)', goes="j = Add(i, one) go = Less(j, m)"),
        True,
    ),
    "loop that stops early": (loop(GROW, goes="go = Less(i, two)"), True),
    "loop that a flag starts": (loop(GROW, "y = Loop(m, flag, x)"), True),
    "loop that a flag stops": (loop(GROW, goes="go = Identity(flag)"), True),
    "loop that data starts": (COIN + loop(GROW, "y = Loop(m, coin, x)"), False),
    "loop that data stops": (COIN + loop(GROW, goes="go = Identity(coin)"), False),
    "loop that a size starts": (loop(GROW, "y = Loop(three, long, x)"), True),
    "loop that indexes by the turn": (loop("row = Gather(x, i) out = Add(s, row)"), True),
    "scan output": (
        loop("out = Neg(s) item = Abs(s)", "w, y = Loop(m, yes, x)", "float[] out, float[n,2] item"),
        True,
    ),
    "scan output of a static size": (
        loop("out = Neg(s) item = Identity(six)", "w, v = Loop(m, yes, x)", "float[] out, int64[1] item")
        + " y = Cast<to=1>(v)",
        True,
    ),
    "scan output that may not grow": (
        loop(f"{GROW} item = Abs(s)", "w, y = Loop(m, yes, x)", "float[] out, float[k,2] item"),
        True,
    ),
    "collected and stacked": (
        loop("out = SequenceInsert(s, x)", **COLLECT) + " y = ConcatFromSequence<axis=1, new_axis=1>(all)",
        True,
    ),
    "collected at growing sizes": (
        loop(f"{FIRST_ROWS} out = SequenceInsert(s, part)", **COLLECT)
        + " y = ConcatFromSequence<axis=0>(all)",
        False,
    ),
    "loop in a loop": (
        loop(
            """out = Loop(three, yes, s) <body = b (int64 j, bool c2, float[] s2) => (bool go2, float[] o2) {
                go2 = Identity(c2) o2 = Concat<axis=0>(s2, x) }>"""
        ),
        True,
    ),
    "split and joined": ("s = SplitToSequence(x, two) y = ConcatFromSequence<axis=0>(s)", True),
    "unbound and stacked": (
        "s = SplitToSequence<keepdims=0>(x) y = ConcatFromSequence<axis=1, new_axis=1>(s)",
        True,
    ),
    "item of a split": ("s = SplitToSequence(x) y = SequenceAt(s, two)", True),
    "built, erased and joined": (
        "s = SequenceConstruct(x, z, x) t = SequenceErase(s, zero) "
        "u = SequenceInsert(t, z, one) y = ConcatFromSequence<axis=0>(u)",
        True,
    ),
    "mapped": (
        """s = SplitToSequence(x) t = SequenceMap(s, z) <body = b (float[] p, float[] q) => (float[] r) {
            r = Concat<axis=0>(p, q) }> y = ConcatFromSequence<axis=0>(t)""",
        True,
    ),
    "optional": ("o = Optional(x) y = OptionalGetElement(o)", True),
}
FEEDS = [
    {"x": noise(n, 2), "z": noise(m, 2, seed=1), "flag": np.array(flag)}
    for n in (0, 1, 3)
    for m in (0, 1, 2, 3, 5)
    for flag in (False, True)
]


@pytest.mark.parametrize("name", CASES)
def test_shapes_requirements_and_results_match_onnxruntime(name):
    nodes, is_formula = CASES[name]
    proto = graph(nodes)
    session, model = onnxruntime_session(proto), shapestep.load(proto)
    facts, ran = model.infer().to_dict(), 0
    for feeds in FEEDS:
        try:
            outputs = session.run(None, feeds)
        except (Fail, InvalidArgument, RuntimeException):
            assert not is_allowed(facts, feeds), f"{facts['requires']} allow {feeds}"
            continue
        ran += 1
        assert assert_shapes_hold(model, feeds, outputs) == is_formula
        assert_same(list(model.run(feeds, fallback=False).outputs.values()), outputs)
    assert ran
    assert "iteration" not in str([facts["tensors"], [r["condition"] for r in facts["requires"]]])
    assert "trial" not in str(facts)


def last_step(model):
    return model.infer().trace.steps[-1]


def test_a_decided_if_walks_only_the_branch_that_runs():
    model = shapestep.load(graph(CASES["if on a size"][0]))
    assert [trace.label for trace in last_step(model).inner] == ["then", "else"]
    assert [trace.label for trace in last_step(model.override(assume="m > 7")).inner] == ["then"]


def test_a_branch_that_cannot_run_becomes_a_requirement():
    model = shapestep.load(graph(branch("long", "a = Reshape(two, six)", "b = Identity(z)")))
    assert [str(r.condition) for r in model.infer().requirements] == ["m <= 2"]


def test_the_bounds_of_a_size_inside_a_branch_hide_no_requirement():
    inside = "p = Constant<value_ints=[-5, 0, 0, 0]>() cut = Pad(x, p) k = NonZero(cut) a = Cast<to=1>(k)"
    facts = shapestep.load(graph(branch("long", inside, "b = Identity(x)"))).infer().to_dict()
    allowed = [is_allowed(facts, {"x": noise(n, 2), "z": noise(m, 2)}) for n, m in ((4, 3), (5, 3), (4, 2))]
    assert allowed == [False, True, True]


def test_the_one_walk_of_a_body_holds_at_every_iteration():
    step = last_step(shapestep.load(graph(loop(GROW))))
    (trace,) = step.inner
    rows = str(trace.fact(trace.graph.inputs[2]).shape[0])
    assert [eval(rows, {"n": 3, "iteration": i}) for i in range(3)] == [3, 6, 9]


def nested_loops(depth):
    body = f"out{depth} = Concat<axis=0>(s{depth}, s{depth})"
    for level in range(depth, 0, -1):
        target, source = (f"out{level - 1}", f"s{level - 1}") if level > 1 else ("y", "x")
        body = f"""{target} = Loop(m, yes, {source})
            <body = b (int64 i{level}, bool c{level}, float[] s{level})
            => (bool c{level}, float[] out{level}) {{ {body} }}>"""
    return shapestep.load(graph(body))


def test_nested_loops_do_not_take_exponentially_many_walks(monkeypatch):
    walks, run = [], Walk.run
    monkeypatch.setattr(Walk, "run", lambda *args: walks.append(1) or run(*args))
    assert len(nested_loops(8).infer().shape("y")) == 2
    assert len(walks) < 4**8 // 50  # A search at every depth takes four walks each.


def test_a_function_is_inferred_for_each_call():
    function = """<domain: "local", opset_import: ["": 18]>
        Join <axis> (p) => (q) { q = Concat<axis: int = @axis>(p, p) }"""
    model = shapestep.load(graph("w = local.Join<axis=0>(x) y = local.Join<axis=1>(z)", function))
    tensors = model.infer().to_dict()["tensors"]
    assert (tensors["w"]["shape"], tensors["y"]["shape"]) == (["2 * n", 2], ["m", 4])


@pytest.mark.parametrize(
    ("inside", "traits"),
    [
        ("Neg(x)", (True, False, True)),
        ("RandomUniformLike(x)", (False, False, True)),
        ("local.Odd(x)", (False, True, False)),
    ],
)
def test_a_node_has_the_traits_of_what_is_inside(inside, traits):
    module = shapestep.load(graph(branch("flag", f"a = {inside}", "b = Abs(x)"))).module
    op = OpTable.current.resolve(module.graph.nodes[-1], module)
    assert (op.is_pure, op.has_effects, op.can_run) == traits


@pytest.mark.parametrize(("axis", "direction"), [(0, 0), (1, 1), (-1, 1)])
def test_scan_follows_its_axes_and_directions(axis, direction):
    proto = model_from_text(f"""
        g (float[b] h, float[b,t] x) => (float[] last, float[] ys) {{
        last, ys = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[{direction}],
            scan_output_axes=[{axis}], scan_output_directions=[{direction}],
            body = b (float[b] s, float[b] v) => (float[b] o, float[b] y) {{
                o = Add(s, v) y = Neg(o) }}> }}""")
    feeds = {"h": noise(3), "x": noise(3, 5)}
    outputs, model = onnxruntime_session(proto).run(None, feeds), shapestep.load(proto)
    assert assert_shapes_hold(model, feeds, outputs)
    assert_same(list(model.run(feeds).outputs.values()), outputs)
    # onnxruntime fails on an empty scan, on this axis by crashing the process.
    assert not is_allowed(model.infer().to_dict(), {"h": noise(3), "x": noise(3, 0)})
