"""One-element inputs as symbols, what each branch needs, and tensors inside subgraphs."""

import itertools

import numpy as np
import pytest

import shapestep
from shapestep.errors import RunError, ShapeError, UsageError
from support.checks import assert_shapes_hold, is_allowed
from support.onnx_ops import model_from_text, run_in_onnxruntime


def positions(rows, count):
    """Looks up the positions below `count` in a table of `rows`."""
    return f"""table = Constant<value_floats=[{", ".join(["1.0"] * rows)}]>()
        at = Range(zero, {count}, one)  found = Gather(table, at)"""


def decoder(choice="choice = Identity(cached)", flag="bool[1] cached"):
    return model_from_text(f"""g (float[seq] x, float[past] kept, {flag}) => (float[?] y)
        <int64 zero = {{0}}, int64 one = {{1}}> {{
        {choice}
        y = If(choice) <
            then_branch = t () => (float[?] a) {{
                all = Concat<axis=0>(kept, x)  n = Size(all)  {positions(6, "n")}
                [sum] a = Add(all, found) }},
            else_branch = e () => (float[?] b) {{ n = Size(x)  {positions(4, "n")}  b = Add(x, found) }}>
    }}""")


def outputs_or_none(proto, feeds):
    try:
        return run_in_onnxruntime(proto, feeds)
    except Exception:
        return None


def assert_exact(proto, all_feeds):
    model = shapestep.load(proto)
    facts = model.infer().to_dict()
    for feeds in all_feeds:
        outputs = outputs_or_none(proto, feeds)
        assert is_allowed(facts, feeds) == (outputs is not None), feeds
        assert outputs is None or assert_shapes_hold(model, feeds, outputs)


def floats(size):
    return np.arange(size, dtype="float32")


def test_each_branch_of_a_flag_keeps_its_shapes_and_requirements():
    cases = itertools.product(range(8), range(4), [False, True])
    assert_exact(
        decoder(), ({"x": floats(s), "kept": floats(p), "cached": np.array([c])} for s, p, c in cases)
    )
    assert "with cached: past + seq <= 6" in " ".join(repr(shapestep.load(decoder())).split())


@pytest.mark.parametrize(
    "body",
    [
        "y = Slice(x, zeros, k)",
        "y = Slice(x, k, far)",
        "s = Squeeze(k) y = Range(zero, s, one)",
        "y = Reshape(x, k)",
        "y = Gather(x, k)",
        "y = Tile(x, k)",
        """e = Equal(k, zeros) y = If(e) <then_branch = t () => (a) { a = Abs(x) },
            else_branch = e () => (b) { b = Concat<axis=0>(x, x) }>""",
    ],
)
def test_formulas_of_an_integer_input_hold_for_negative_values_too(body):
    constants = "int64[1] zeros = {0}, int64[1] far = {99}, int64 zero = {0}, int64 one = {1}"
    proto = model_from_text(f"g (float[n] x, int64[1] k) => (y) <{constants}> {{ {body} }}")
    assert_exact(proto, ({"x": floats(n), "k": np.array([k])} for n in (1, 3) for k in range(-4, 5)))


def test_only_the_inputs_that_formulas_use_have_symbols():
    text = "g (float[n] x, int64[1] k, int64[1] step) => (y, z) { y = Tile(x, k) z = Neg(step) }"
    assert shapestep.load(model_from_text(text)).infer().to_dict()["value_symbols"] == {"k": "k"}


def test_a_flag_is_set_and_freed_like_a_dim():
    model = shapestep.load(decoder()).override(dims={"cached": 1, "seq": 2, "past": 3})
    assert model.infer().shape("y") == (5,) == model.run().outputs["y"].shape
    assert model.override(dims={"cached": None}).infer().value_symbols == {"cached": "cached"}


def test_a_fed_flag_that_leads_to_a_failure_is_refused_before_the_run():
    model = shapestep.load(decoder())
    assert model.run([floats(3), floats(4), [False]]).outputs["y"].shape == (3,)
    with pytest.raises(ShapeError, match="Gather"):
        model.run([floats(3), floats(4), [True]])


def test_a_branch_on_data_requires_what_both_sides_need_and_warns_of_the_rest():
    model = shapestep.load(decoder("m = ReduceMax(z) choice = Cast<to=9>(m)", "float[2] z"))
    model = model.override(dims={"past": 0})
    assert model.override(dims={"seq": 7}).infer().errors
    (warning, *_) = (five := model.override(dims={"seq": 5}).infer()).diagnostics
    assert not five.errors and "else" in warning.message
    assert model.infer().valid_sizes("seq").between(0, 9) == list(range(7))


def test_a_tensor_inside_a_branch_has_a_shape_a_reason_and_a_plot():
    model = shapestep.load(decoder())
    assert model.override(dims={"seq": 2, "past": 3}).infer().shape("all") == (5,)
    links = model.infer().why("y", 0).links
    assert [link.node.op for link in links if link.node and link.changes] == ["Concat", "If"]
    assert model.override(dims={"past": 1}).plot("all", 0, against="seq", between=(1, 4)).points[3] == 4


def test_a_name_that_both_branches_use_follows_the_flag_or_takes_a_branch():
    inference = shapestep.load(decoder()).override(dims={"seq": 2, "past": 3}).infer()
    assert (inference.shape("found@then"), inference.shape("found@else")) == ((5,), (2,))
    assert [eval(str(inference.shape("found")[0]), {"cached": flag}) for flag in (0, 1)] == [2, 5]
    with pytest.raises(UsageError, match="does not run"):
        shapestep.load(decoder()).override(values={"cached": False}).infer().shape("all")


def test_a_run_returns_tensors_from_inside_a_branch():
    model, feeds = shapestep.load(decoder()), {"x": floats(2), "kept": floats(1)}
    assert model.run(feeds, only="all").outputs["all"].tolist() == [0, 0, 1]
    assert model.run(feeds, only="b").outputs["b"].tolist() == [1, 2]
    with pytest.raises(RunError, match="do not reach"):
        model.run({**feeds, "cached": [False]}, only="all")


def test_the_nodes_of_a_branch_count_in_profiles_and_flops():
    model = shapestep.load(decoder()).override(dims={"past": 3, "cached": 1})
    costs = {cost.node.name: cost for cost in model.override(dims={"seq": 2}).run(profile=True).profile}
    assert costs["sum"].flops == 5
    points = model.plot("flops", against="seq", between=(1, 3)).points
    assert points[3] - points[2] == 2  # One more position to count, and one more to add.


def test_a_made_up_flag_takes_a_value_that_the_model_tests_for():
    model = shapestep.load(decoder("k = Constant<value_int=16000>() choice = Equal(rate, k)", "int64 rate"))
    assert model.run().inputs["rate"] == 16000


def test_a_failure_in_a_branch_names_the_node_that_caused_it():
    text = """g (float[1,1,n] x, bool joins) => (float[] y) { y = If(joins) <
        then_branch = t () => (float[] a) {
            half = MaxPool<kernel_shape=[2], strides=[2]>(x)
            up = Concat<axis=2>(half, half) a = Concat<axis=1>(up, x) },
        else_branch = e () => (float[] b) { b = Concat<axis=1>(x, x) }> }"""
    (error,) = shapestep.load(model_from_text(text)).override(dims={"n": 7, "joins": 1}).infer().errors
    assert "MaxPool" in error.message and "n // 2 = 3" in error.message
    assert {"x", "half", "up"} <= {value.name for value in error.cause}


def test_a_cause_is_followed_through_the_contents_of_positions():
    text = """g (float[seq] x, float[past] kept) => (float[] y)
        <int64 one = {1}, float[4] table = {0, 1, 2, 3}> {
        first = Size(kept) count = Size(x) end = Add(first, count)
        at = Range(first, end, one) y = Gather(table, at) }"""
    (error,) = shapestep.load(model_from_text(text)).override(dims={"seq": 1, "past": 4}).infer().errors
    assert "made the size past + seq = 5" in error.message
    assert {"kept", "end", "at"} <= {value.name for value in error.cause}
