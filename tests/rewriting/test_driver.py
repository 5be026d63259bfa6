"""Choosing, skipping and questioning passes, users' own rules, and rewrites inside subgraphs."""

import numpy as np
import onnx
import pytest

import shapestep
from shapestep import Declined, Emitter, PassError, Patch, UsageError, rewrite
from shapestep.passes import DEFAULT_PASSES, choose_passes
from support.equivalence import assert_alike, reasons, text_model
from support.rewritten import ops_of, saved


@pytest.fixture(scope="module")
def model():
    return text_model("""[first] a = Identity(x) [second] b = Identity(a) [turn] c = Transpose(b)
        [back] d = Transpose(c) [last] y = Abs(d)""")


def test_a_step_names_its_rule_and_the_fact_behind_it(model):
    step = model.optimize().steps[-1]
    assert (step.pass_name, step.rule.name, step.node.name) == (
        "merge_transposes",
        "merge_transpose_pair",
        "back",
    )
    assert step.reason == "[1, 0] undoes [1, 0]" and step.node_delta == -2


def test_passes_run_in_the_given_order(model):
    steps = model.optimize("merge_transposes, remove_no_ops").steps
    assert [step.node.name for step in steps] == ["back", "first", "second"]


def test_a_minus_takes_a_pass_out(model):
    assert len(choose_passes(["-merge_transposes"])) == len(DEFAULT_PASSES) - 1
    assert ops_of(model.optimize(["default", "-merge_transposes"]).model) == ["Transpose", "Transpose", "Abs"]


def test_no_passes_change_nothing(model):
    assert model.optimize([]).model.module.graph is model.module.graph


def test_a_skipped_rewrite_renumbers_no_other(model):
    result = model.optimize(skip=[2])
    assert [step.number for step in result.steps] == [1, 3]
    assert [node.name for node in result.model.module.graph.nodes] == ["second", "last"]


@pytest.mark.parametrize(("count", "nodes"), [(0, 5), (1, 4), (2, 3), (3, 1)])
def test_stopping_early_gives_the_model_at_that_step(model, count, nodes):
    stopped = model.optimize(stop_after=count).model
    assert len(ops_of(stopped)) == nodes and ops_of(stopped) == ops_of(model.optimize().after(count))
    assert_alike(model, stopped)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"passes": ["fold_constant"]}, "Did you mean 'fold_constants'"),
        ({"passes": ["-merge_slice"]}, "Did you mean 'merge_slices'"),
        ({"passes": [lambda op, facts: None]}, "@shapestep.rewrite"),
        ({"passes": lambda op, facts: None}, "@shapestep.rewrite"),
        ({"passes": rewrite(on="Transpse")(lambda op, facts: None)}, "Did you mean 'Transpose'"),
        ({"skip": ["inline"]}, "numbers of rewrites"),
        ({"stop_after": -1}, "cannot be -1"),
    ],
)
def test_a_wrong_argument_gets_a_way_out(model, arguments, message):
    with pytest.raises(UsageError, match=message):
        model.optimize(**arguments)


def test_there_is_no_model_after_the_last_rewrite(model):
    with pytest.raises(UsageError, match="There are 3 rewrites"):
        model.optimize().after(4)


def test_an_invalid_model_is_refused():
    with pytest.raises(shapestep.ShapeError):
        text_model("y = MatMul(x, x)", "float[2,3] x").optimize()


def test_the_story_of_a_node_lists_what_changed_and_removed_it(model):
    story = model.session().story_of("turn")
    assert [(what, step.number) for what, step in story] == [("changed", 2), ("removed", 3)]


def test_why_not_answers_for_the_graph_at_the_current_step():
    session = text_model("a = Transpose(x) b = Identity(a) c = Transpose(b) y = Abs(c)").session()
    assert not any(answer.fires for answer in session.why_not("c", "merge_transposes"))
    session.go("passes", 1)
    assert session.why_not("c", "merge_transposes")[0].fires


def test_a_long_function_is_not_taken_for_a_rule_that_loops():
    body = " ".join(f"v{i + 1} = Identity(v{i})" for i in range(1100))
    function = f'<domain: "local", opset_import: ["": 18]> Long (v0) => (r) {{ {body} r = Neg(v1100) }}'
    optimized = text_model("y = local.Long(x)", functions=function).optimize().model
    assert ops_of(optimized) == ["Neg"] and not onnx.load_from_string(saved(optimized)).functions


# Users' rules


@rewrite(on="Reshape")
def drop_unchanged_shape(op, facts):
    """A Reshape to the shape that its input already has does nothing."""
    source, result = op.node.input(0), op.node.output()
    if not facts.same_shape(source, result):
        return Declined(f"cannot prove {facts.shape(source)} == {facts.shape(result)}")
    return Patch.bypass(op.node, source)


def test_a_users_rule_steps_and_answers_like_ours():
    model = text_model(
        "s = Shape(x) a = Reshape(x, s) y = Reshape(a, flat)", constants="int64[1] flat = {-1}"
    )
    session = model.session()
    session.set_passes(drop_unchanged_shape)
    step = session.go("passes", 1)
    assert (
        step.reason == drop_unchanged_shape.description
        and len(step.before.nodes) - len(step.graph.nodes) == 2
    )
    assert "cannot prove" in reasons(model, "y", drop_unchanged_shape)
    assert_alike(model, model.optimize(drop_unchanged_shape).model)


def test_new_nodes_carry_the_name_of_their_rule(model):
    @rewrite(on="Abs")
    def spell_out(op, facts):
        emit, x = Emitter(op, facts), op.node.input(0)
        return emit.patch(emit.elementwise("Max", x, emit.elementwise("Neg", x)))

    result = model.optimize(spell_out)
    made = result.model.module.graph.nodes[-1]
    assert made.made_by == "spell_out" and [what for what, _ in result.log.story_of(made)] == ["made"]
    assert_alike(model, result.model)


def renewed(op, facts):
    emit = Emitter(op, facts)
    return emit.patch(emit.node("Abs", op.node.input(0)))


def doubled(op, facts):
    emit = Emitter(op, facts)
    return emit.patch(emit.node("Abs", emit.node("Abs", op.node.input(0))))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda op, facts: 1 / 0, "it raised ZeroDivisionError"),
        (lambda op, facts: True, "returns a Patch, a Declined or None, not bool"),
        (lambda op, facts: Patch(), "never settles"),
        (renewed, "never settles"),
        (doubled, "never settles"),
        (lambda op, facts: Patch(remove=(op.node,)), "nothing would produce the output 'y'"),
        (lambda op, facts: Patch.rewire(op.node, {0: op.node.output()}), "cycle"),
        (lambda op, facts: Patch.fold(op.node, [np.float32(1)]), "turns the output 'y' from float32"),
    ],
)
def test_a_faulty_rule_is_the_last_step_and_loses_nothing(model, function, cause):
    passes = ["remove_no_ops", rewrite(on="Abs")(function)]
    with pytest.raises(PassError, match=f"{function.__name__} stopped at Abs.*{cause}"):
        model.optimize(passes)
    session = model.session()
    session.set_passes(passes)
    last = session.go("passes", -1)
    assert cause in last.failure and last.node.op == "Abs"
    assert [step.node.name for step in session.log.rewrites[:2]] == ["first", "second"]
    assert "Identity" not in [node.op for node in last.graph.nodes]


def test_a_rule_that_breaks_a_later_node_is_told_which():
    model = text_model("a = Transpose(x) y = MatMul(x, a)", "float[2,3] x")
    with pytest.raises(PassError, match=r"MatMul .* can no longer take float32\[2, 3\] and float32\[2, 3\]"):
        model.optimize(rewrite(on="Transpose")(lambda op, facts: Patch.bypass(op.node, op.node.input(0))))


# Subgraphs

NESTED = """s = Shape(x) rows = Gather(s, first) c = Less(rows, two)
    [outer] y = If(c) <
        then_branch = a () => (float[] t) { u = Reshape(x, s) v = Identity(u) t = Neg(v) },
        else_branch = b () => (float[] e) {
            kept = Identity(x)
            [loop] e = Loop(rows, , kept) <body = l (int64 i, bool go, float[] h) => (bool on, float[] next) {
                on = Identity(go) p = Transpose(h) [deep] q = Transpose(p) r = Identity(q) next = Add(r, x)
            }>
        }>"""


@pytest.fixture(scope="module")
def nested():
    return text_model(NESTED, constants="int64 first = {0}, int64 two = {2}")


def test_the_model_is_whole_after_every_rewrite_in_a_subgraph(nested):
    result = nested.optimize()
    assert ops_of(result.model) == ["Shape", "Gather", "Less", "If", "Neg", "Loop", "Add"]
    count = len(ops_of(nested))
    for done, step in enumerate(result.steps, 1):
        count += step.node_delta
        assert len(ops_of(result.after(done))) == len(ops_of(nested.optimize(stop_after=done).model)) == count
        assert_alike(nested, result.after(done), sizes=(1, 3))


def test_a_rewrite_in_a_subgraph_knows_its_place_and_its_diff(nested):
    [step] = [step for step in nested.optimize().steps if step.node.name == "deep"]
    assert step.nested.path == ("If 'outer' else_branch", "Loop 'loop' body")
    assert [[node.op for node in graph.nodes] for graph in (step.nested.before, step.nested.after)] == [
        ["Transpose", "Transpose", "Add"],
        ["Add"],
    ]


def test_what_only_a_subgraph_needed_goes_when_it_no_longer_does():
    model = text_model(
        """[measure] s = Shape(x) y = If(c) <
        then_branch = a () => (float[] t) { u = Reshape(x, s) t = Neg(u) },
        else_branch = b () => (float[] e) { e = Abs(x) }>""",
        "float[n,m] x, bool c",
    )
    session = model.session()
    session.set_passes("remove_redundant_reshape")
    assert [what for what, _ in session.story_of("measure")] == ["removed"]


def test_an_unused_holder_may_go_while_its_branches_are_rewritten():
    branch = "() => (float[] {0}) {{ {0}1 = Identity(x) {0} = Neg({0}1) }}".format
    body = f"dead = If(c) <then_branch = a {branch('t')}, else_branch = b {branch('e')}> y = Abs(x)"
    assert ops_of(text_model(body, "float[n] x, bool c").optimize("remove_no_ops").model) == ["Abs"]
