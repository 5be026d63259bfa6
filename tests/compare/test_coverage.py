"""A verdict rests on sizes from the formulas, on every branch, and on inputs that search. It says so."""

import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

import shapestep
from shapestep import load
from support import faults
from support.faults import named, sabotage_onnxruntime
from support.onnx_ops import noise, onnxruntime_session

BRANCHING = """g (float[n] x, {flag} flag) => (float[n] y) {{
    {condition}
    y = If(taken) <then_branch = t () => (float[n] a) {{ a = Relu(x) }},
                   else_branch = e () => (float[n] b) {{ h = Neg(x)\n [inner] b = {op}(h) }}>
}}"""
LOOP = """g (float[n] x) => (float[n] y) <int64 count = {{3}}, bool go = {{1}}> {{
    y = Loop(count, go, x) <body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w) {{
        d = Identity(c)\n u = Add(v, x)\n [inner] w = {op}(u) }}>
}}"""


def ints(**numbers):
    return {name: np.array(number) for name, number in numbers.items()}


def branching(op="Tanh", flag="bool[1]", condition="taken = Identity(flag)", **constants):
    return named(BRANCHING.format(op=op, flag=flag, condition=condition), **constants)


def cut_at(end, name="n"):
    return named(
        f"g (float[{name}] x) => (float[] y) {{ y = Slice(x, zero, end) }}", **ints(zero=[0], end=[end])
    )


def test_a_slices_end_is_passed_and_no_size_is_tried_twice():
    tasks = []
    result = load(cut_at(2**62)).compare(cut_at(5000), progress=lambda task, done, total: tasks.append(task))
    assert result.finding.sizes == {"n": 5001}
    assert len(tasks) == len(set(tasks))


def test_a_dims_name_does_not_decide_the_sizes():
    tried = [load(model := cut_at(40, name)).compare(model).sizes for name in ("n", "samples", "H")]
    first, *others = ([size for sizes in each for size in sizes.values()] for each in tried)
    assert all(other == first for other in others) and min(first) == 1 and max(first) > 1024


def test_a_table_is_tried_at_its_last_row():
    text = "g (float[n] x) => (float[n] y) { s = Size(x)\n r = Range(zero, s, one)\n y = Gather(table, r) }"
    table = noise(3000)
    wrong = np.append(table[:-1], np.float32(9))
    good, bad = (named(text, table=each, **ints(zero=0, one=1)) for each in (table, wrong))
    assert load(good).compare(bad).finding.sizes == {"n": 3000}


def test_a_boundary_that_costs_too_much_is_named_as_untried():
    text = "g (float[n,8] x) => (float[] y) { c = Slice(x, zero, end)\n t = Transpose(c)\n y = MatMul(c, t) }"
    model = load(named(text, **ints(zero=[0], end=[100_000])))
    result = model.compare(model)
    assert result.ok and "Not tried at n=100001" in repr(result)
    assert json.loads(json.dumps(result.to_dict()))["untried"][0]["sizes"] == {"n": 100_001}


@pytest.mark.parametrize(
    "selection",
    [
        {},
        {"flag": "int64", "condition": "taken = Equal(flag, k)\n", "k": np.array(1)},
        {"flag": "int64", "condition": "taken = GreaterOrEqual(flag, k)", "k": np.array(0)},
        {"condition": "m = ReduceMax(x)\n taken = Greater(m, k)", "k": np.array(-2, np.float32)},
    ],
    ids=["flag", "number", "negative", "data"],
)
def test_a_fault_in_the_branch_less_taken_is_found_and_its_node_named(selection):
    good, bad = load(branching(**selection)), branching("Sin", **selection)
    finding = good.compare(bad).finding
    assert (finding.node, finding.op, finding.anchor.op) == ("inner", "Sin", "If")
    assert not good.optimize(shapestep.external_pass(lambda _: bad)).verify().ok


def test_a_branch_that_no_input_reached_is_named_by_every_verdict(tmp_path):
    condition = "m = ReduceSum(x)\n is = Equal(m, k)\n same = Identity(is)\n taken = Not(same)"
    model = load(branching(condition=condition, k=np.array(12.345, np.float32)))
    model.save(tmp_path / "m.onnx")
    comparison = model.compare(model)
    assert "agree, but 1 branch was never run" in repr(comparison)
    assert comparison.to_dict()["unreached"] == ["the else branch of If 'y'"]
    for verdict in (model.optimize().verify(), shapestep.check(tmp_path / "m.onnx", stages=["run"])):
        assert verdict.ok and "Not reached: the else branch of If 'y'" in repr(verdict)


def test_a_fault_in_a_loops_body_is_named_there():
    finding = load(named(LOOP.format(op="Tanh"))).compare(named(LOOP.format(op="Sin"))).finding
    assert (finding.node, finding.anchor.op) == ("inner", "Loop") and "iteration 0" in finding.message


@pytest.mark.parametrize("model", [branching(), named(LOOP.format(op="Tanh"))], ids=["If", "Loop"])
def test_a_runtimes_fault_inside_a_subgraph_is_named_there(model, monkeypatch, tmp_path):
    deep = faults.SABOTAGE.replace(
        "for node in model.graph.node:\n",
        "for node in [n for top in model.graph.node for n in (top, "
        "*(n for a in top.attribute for n in a.g.node))]:\n",
    )
    monkeypatch.setattr(faults, "SABOTAGE", deep.replace("len(array)", "array.size"))
    sabotage_onnxruntime(monkeypatch, tmp_path, 'node.op_type = "Sin"')
    assert load(model).compare(runtime="onnxruntime-plain").finding.node == "inner"


def test_outputs_that_are_all_nan_are_no_evidence():
    model = load(named("g (float[n] x) => (float[n] y) { e = Exp(x)\n m = Neg(e)\n y = Sqrt(m) }"))
    assert "Little was learnt of 'y'" in repr(model.compare(model))


def test_integers_have_both_signs_and_a_wide_range():
    text = "g (int32[n] a, int32[n] b) => (int32[n] y) {{ y = Mod <fmod = {}> (a, b) }}"
    assert not load(named(text.format(0))).compare(named(text.format(1))).ok
    inputs = load(named(text.format(0))).override(dims={"n": 500}).run().inputs
    assert inputs["a"].min() < -500 and inputs["a"].max() > 500 and 0 in inputs["a"] and 0 not in inputs["b"]


def test_a_fault_that_only_padding_shows_comes_with_its_feeds():
    text = "g (float[b,n] x, float[b,n] mask) => (float[b,n] y) {{ y = {} }}"
    good, bad = load(named(text.format("Mul(x, mask)"))), load(named(text.format("Identity(x)")))
    result = good.compare(bad)
    assert 0 in result.feeds["mask"] and "padded masks" in repr(result)
    assert not np.array_equal(*(model.run(result.feeds).outputs["y"] for model in (good, bad)))


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("float[2,3] x, int64[k,1] at, float[k,3] rows", "ScatterND(x, at, rows)"),
        ("float[2,50] x, int64[k,2] at", "GatherND(x, at)"),
        ("float[a,b] x, int64[2] axes", "ReduceSum(x, axes)"),
        ("float[a,b] x, int64[3] target", "Reshape(x, target)"),
        ("float[a,b] x, int64[1] starts, int64[1] ends, int64[1] axes", "Slice(x, starts, ends, axes)"),
        ("float[a,b] x, int64 axis", "CumSum(x, axis)"),
        ("float[t,b] x, int64[b] used", "ReverseSequence(x, used)"),
    ],
)
def test_onnxruntime_takes_the_generated_indices_axes_and_lengths(inputs, node):
    proto = named(f"g ({inputs}) => (float[] y) {{ y = {node} }}")
    run = load(proto).run()
    (expected,) = onnxruntime_session(proto).run(None, run.inputs)
    assert expected.size
    np.testing.assert_allclose(run.outputs["y"], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("rows", ["n", "1"])
def test_boxes_do_not_hide_scores(rows):
    text = (
        f"g (float[{rows},4] x) => (float[] y) {{ s = Sigmoid(x)\n b = Mul(s, k)\n t = %s\n "
        f"y = Concat <axis = 1> (b, t) }}"
    )
    constants = {"k": np.array(1920, np.float32), "one": np.array(1, np.float32)}
    good, bad = (named(text % last, **constants) for last in ("Identity(s)", "Sub(one, s)"))
    assert load(good).compare(bad).finding.op == "Sub"


def test_a_tiny_intermediate_is_not_excused_by_the_floor():
    text = "g (float[n] x) => (float[n] y) { t = Mul(x, a)\n y = Mul(t, b) }"
    good, bad = (named(text, a=np.array(a, np.float32), b=np.array(1e9, np.float32)) for a in (1e-9, 2e-9))
    assert not load(good).compare(bad).ok


def test_a_change_of_type_is_no_difference():
    good = load(named("g (float[n] x) => (float[n] y) { y = Tanh(x) }"))
    half = named("g (float[n] x) => (float16[n] y) { h = Cast <to = 10> (x)\n y = Tanh(h) }")
    assert good.compare(half).finding is None


@pytest.mark.parametrize(
    ("signature", "body", "constants"),
    [
        ("(float[n] x) => (float[20] y, int64[20] i)", "y, i = TopK <sorted = 0> (x, k)", ints(k=[20])),
        ("(float[n] x) => (float[n] y)", "a = Add(x, k)\n y = Sigmoid(a)", {"k": np.array(-14, np.float32)}),
        (
            "(float[1,4,n] x) => (float[] y)",
            "y = InstanceNormalization(x, a, b)",
            {"a": np.float32([0.4, 1.3, 2.2, 3.7]), "b": np.float32([1, 2, 3, 5]) / 1000},
        ),
        (
            "(float[n,64] x) => (float[] y)",
            "y = com.microsoft.MatMulNBits <K=64, N=8, bits=4, block_size=32, accuracy_level=4> (x, w, s)",
            {"w": np.random.default_rng(0).integers(0, 256, (8, 2, 16), np.uint8), "s": noise(16)},
        ),
    ],
    ids=["order", "floor", "cancellation", "accuracy_level"],
)
def test_what_an_op_leaves_open_raises_no_alarm(signature, body, constants):
    assert load(named(f"g {signature} {{ {body} }}", **constants)).compare().finding is None


def test_a_result_that_nobody_reads_is_not_blamed():
    text = (
        "g (float[n] x) => (float[n] y) { d, unread = Dropout(x)\n e = Exp(d)\n f = Mul(e, k)\n y = Sin(f) }"
    )
    proto = named(text, k=np.array(1e5, np.float32))
    proto.opset_import[0].version = 10
    result = load(proto).compare(runtime="onnxruntime-plain")
    assert result.ok and "Dropout" not in repr(result)


def test_an_overflow_that_the_runtime_hides_is_named():
    finding = load(Path(__file__).parent / "cases/half_overflow.onnx").compare().finding
    assert finding.op == "Pow" and "overflows float16" in finding.message


def test_a_hybrid_model_raises_no_alarm_on_litert(corpus):
    assert load(corpus / "lite/mobile_hybrid.tflite").compare().ok


@pytest.mark.parametrize(
    ("inputs", "body", "first", "second"),
    [
        ("float[n] x, int64 k", "e = Equal(k, seven)\n t = @(x)\n y = Where(e, t, x)", "Neg", "Abs"),
        ("int64[b,n] x", "e = Equal(x, @)\n t = Gather(w, x)\n y = Where(e, x, t)", "seven", "eight"),
        ("int64[n] x", "c = Constant <value_int = 900> ()\n y = @(x, c)", "Greater", "GreaterOrEqual"),
        ("float[n] x", "c = Constant <value_float = @> ()\n y = Min(x, c)", "50.0", "60.0"),
        ("float[n,4] x", "y = LayerNormalization <epsilon = @> (x, gain)", "0.00001", "0.000000000001"),
    ],
    ids=["flag", "pad id", "bound", "clip", "epsilon"],
)
def test_a_fault_that_noise_rarely_meets_is_found(inputs, body, first, second):
    constants = {"w": np.arange(30_000) + 5, "gain": noise(4), **ints(seven=7, eight=8)}
    text = f"g ({inputs}) => (float[] y) {{ {body} }}"
    good, bad = (named(text.replace("@", each), **constants) for each in (first, second))
    assert not load(good).compare(bad).ok


def test_a_change_that_no_trial_brought_out_is_named():
    text = "g (float[n] x) => (float[n] y) {{ t = Tanh(x)\n y = ThresholdedRelu <alpha = {}> (t) }}"
    result = load(named(text.format("2.0"))).compare(named(text.format("3.0")))
    assert result.ok and "alpha: 2 → 3" in repr(result) and "Little was learnt" in repr(result)


def test_sparse_valid_sizes_still_give_several_trials():
    model = load(cut_at(2**62)).override(assume="n % 16 == 4")
    assert {4, 20, 36} <= {sizes["n"] for sizes in model.compare(model).sizes}


def test_positions_that_ignore_left_padding_are_found():
    text = "g (int64[b,n] mask) => (int64[b,n] y) {{ {}\n at = CumSum(counted, one)\n y = Mul(at, mask) }}"
    ways = ("counted = Identity(mask)", "counted = Max(mask, one)")
    good, bad = (named(text.format(way), **ints(one=1)) for way in ways)
    assert "padded on the left" in repr(load(good).compare(bad))


def test_the_last_row_of_an_embedding_is_looked_up():
    text, table = "g (int64[n] x) => (float[n] y) { y = Gather(w, x) }", noise(300_000)
    assert not load(named(text, w=table)).compare(named(text, w=np.append(table[:-1], np.float32(9)))).ok


def test_a_fault_under_a_logarithm_of_noise_is_found():
    text = "g (float[n,64] x) => (float[] y) {{ l = Log(x)\n y = {} <axes = [1]> (l) }}"
    good, bad = named(text.format("ReduceMean")), named(text.format("ReduceL2"))
    good.opset_import[0].version = bad.opset_import[0].version = 13
    assert "positive numbers" in repr(load(good).compare(bad))


def test_left_padding_is_tried_in_each_main_branch():
    text = """g (int64[b,n] mask, bool[1] flag) => (int64[b,n] y) {{ y = If(flag) <
        {} = a () => (int64[b,n] p) {{ counted = {}\n at = CumSum(counted, one)\n p = Mul(at, mask) }},
        {} = b () => (int64[b,n] q) {{ q = Neg(mask) }}> }}"""
    for faulty, sound in permutations(["then_branch", "else_branch"]):
        ways = ("Identity(mask)", "Max(mask, one)")
        good, bad = (named(text.format(faulty, way, sound), **ints(one=1)) for way in ways)
        assert "padded on the left" in repr(load(good).compare(bad))


def test_a_changed_bound_far_inside_the_graph_is_reached():
    text = "g (float[n,4] x) => (float[] y) { a = MatMul(x, w)\n y = Min(a, bound) }"
    good, bad = (named(text, w=noise(4, 4), bound=np.array(bound, np.float32)) for bound in (500, 600))
    assert "large numbers" in repr(load(good).compare(bad))


def test_a_column_of_nan_is_brought_to_life_or_else_named():
    def rooted(body, gain):
        text = f"g (float[n,2] x) => (float[] y) {{ {body}\n r = Sqrt(a)\n y = Mul(r, gain) }}"
        return named(text, shift=np.float32([-9, 100]), gain=np.float32(gain))

    shifted, never = "a = Sub(x, shift)", "t = Tanh(x)\n a = Sub(t, shift)"
    assert not load(rooted(shifted, [1, 1])).compare(rooted(shifted, [1, 5])).ok
    result = load(rooted(never, [1, 1])).compare(rooted(never, [1, 5]))
    assert result.coverage.uninformative == ["y[:, 1]"]
    assert "agree, but 1 node is changed" in repr(result)
