import numpy as np
import pytest

import shapestep
from shapestep.errors import Cancelled
from shapestep.session import InferStep, PassStep, RewriteStep, as_code
from support.onnx_ops import model_from_text, noise

PASSES = ["dynamic_to_static", "remove_redundant_reshape"]


@pytest.fixture
def model():
    return shapestep.load(
        model_from_text("""
        g (float[n,4] x) => (float[] y) {
            [measure] s = Shape(x)
            [reshape] r = Reshape(x, s)
            [root] q = Sqrt(r)
            [join] y = Concat<axis=0>(q, x)
        }""")
    )


@pytest.fixture
def loop():
    return shapestep.load(
        model_from_text("""
        g (float[2] x) => (float[] y) <int64 trips = {3}> {
            [before] a = Abs(x)
            [loop] b = Loop<body = body (int64 i, bool go, float[2] s) => (bool more, float[2] doubled) {
                [keep] more = Identity(go)
                [double] doubled = Add(s, s)
            }>(trips, , a)
            [after] y = Neg(b)
        }""")
    ).session()


def test_one_timeline_runs_through_all_phases_and_back(model):
    session = model.override(dims={"n": 3}).session()
    session.set_passes(PASSES)
    trail = [(session.phase, session.position)]
    for _ in range(14):
        session.forward()
        trail.append((session.phase, session.position))
    assert trail == [(phase, position) for phase in ("shapes", "passes", "run") for position in range(5)]
    assert session.forward().node.name == "join"
    for place in reversed(trail[:-1]):
        session.back()
        assert (session.phase, session.position) == place


def test_an_inference_step_has_its_shapes_and_a_reason(model):
    step = model.session().go_to("join")
    assert isinstance(step, InferStep)
    assert str(step.fact(step.node.output())) == "float32[2 * n, 4]"
    assert "axis 0" in step.reason.lower()


def test_changing_a_size_keeps_the_place(model):
    session = model.session()
    session.go_to("join", "run")
    step = session.override(dims={"n": 5})
    assert (session.phase, step.node.name, session.tensor("y").shape) == ("run", "join", (10, 4))


def test_an_invalid_size_leads_to_the_failing_node_and_a_valid_one_leads_back():
    session = shapestep.load("example:yolo").session()
    session.go("shapes", 3)
    session.override(dims={"H": 250})
    step = session.override(dims={"H": 251})
    assert (step.node.name, "224 or 256" in step.failure) == ("/Concat", True)
    session.override(dims={"H": 256})
    assert (session.phase, session.position) == ("shapes", 3)


def test_a_failing_run_stops_at_the_node_with_earlier_tensors_intact():
    session = shapestep.load("example:yolo").override(shapes={"image": [1, 3, 50, 64]}).session()
    assert "cannot take" in session.go("passes").failure
    step = session.go("run", -1)
    assert step.node.op == "Concat"
    assert step.failure
    assert [session.tensor(value).shape for value in step.node.inputs] == [
        step.fact(v).shape for v in step.node.inputs
    ]


def test_stepping_over_a_pass_lands_on_its_summary():
    session = shapestep.load("example:llama").session()
    session.set_passes("dynamic_to_static")
    assert isinstance(session.go("passes", 1), RewriteStep)
    step = session.over()
    assert isinstance(step, PassStep)
    assert len(step.graph.nodes) < len(step.before.nodes) == len(session.module.graph.nodes)


def test_a_node_knows_which_rewrite_removed_it_and_why_none_fired_before(model):
    session = model.session()
    session.set_passes(PASSES)
    assert [(what, rewrite.pass_name) for what, rewrite in session.story_of("reshape")] == [
        ("removed", PASSES[1])
    ]
    (answer,) = session.why_not("root", "fold_constants")
    assert (answer.fires, "constant" in answer.reason) == (False, True)


def test_a_user_pass_that_raises_is_a_step(model):
    @shapestep.rewrite(on="Sqrt")
    def clumsy(op, facts):
        return 1 / 0

    session = model.session()
    session.set_passes(["remove_redundant_reshape", clumsy])
    session.go("passes")
    step = session.resume()
    assert (step.node.name, "ZeroDivisionError" in step.failure) == ("root", True)
    assert isinstance(session.back(), PassStep)


@pytest.mark.parametrize(
    ("phase", "point", "name"),
    [
        ("shapes", ("node", "root"), "root"),
        ("shapes", ("op", "Reshape"), "reshape"),
        ("shapes", ("changed",), "measure"),
        ("passes", ("pass", "remove_redundant_reshape"), "reshape"),
        ("passes", ("node", "measure"), "reshape"),
        ("run", ("nan",), "root"),
    ],
)
def test_resume_stops_at_a_breakpoint(model, phase, point, name):
    session = model.session()
    session.set_passes(PASSES)
    breakpoint = session.break_on(*point)
    session.go(phase)
    assert (session.resume().node.name, session.stopped_by) == (name, breakpoint)


def test_resume_stops_where_a_shape_is_lost():
    model = model_from_text("g (float[n] x) => (int64[] y) { a = Abs(x) b = NonZero(a) y = Neg(b) }")
    session = shapestep.load(model).session()
    session.break_on("lost")
    assert session.resume().node.op == "NonZero"
    assert (session.resume().node.op, session.stopped_by) == ("Neg", None)


def test_a_misspelt_breakpoint_suggests_the_right_name(model):
    with pytest.raises(shapestep.UsageError, match="Did you mean 'Concat'"):
        model.session().break_on("op", "Conact")


def test_a_loop_is_entered_turn_by_turn(loop):
    loop.feed([np.float32([1, -2])])
    loop.go_to("loop", "run")
    turns = [loop.into().scope]
    for doublings in (1, 2, 3):
        assert loop.tensor("doubled").tolist() == [2**doublings, 2 ** (doublings + 1)]
        turns.append(loop.over().scope)
    assert len(set(turns)) == 4
    assert (loop.step.node.name, len(loop.stack)) == ("loop", 1)


def test_a_breakpoint_inside_a_loop_is_hit_in_every_turn_both_ways(loop):
    loop.break_on("node", "double")
    loop.go("run")
    onwards = [(loop.resume(), loop.path)[1] for _ in range(4)]
    assert onwards == [(2, 1), (2, 3), (2, 5), (3,)]
    backwards = [(loop.resume(backwards=True), loop.path)[1] for _ in range(4)]
    assert backwards == [(2, 5), (2, 3), (2, 1), (0,)]


def test_a_jump_reaches_a_node_inside_a_subgraph(loop):
    assert loop.go_to("double").node.name == "double"
    assert loop.out().node.name == "loop"


def test_tensors_beyond_the_budget_are_recomputed_but_random_ones_stay_as_drawn():
    steps = " ".join(f"t{i + 1} = Add(t{i}, x)" for i in range(20))
    model = model_from_text(f"g (float[n] x) => (float[] t20) {{ t0 = RandomNormalLike(x) {steps} }}")
    session = shapestep.load(model).session()
    session.feed([np.ones(1000, "float32")])
    session.set_memory_budget(3 * 4000)
    session.go("run", -1)
    assert session.stepper.held_bytes <= 3 * 4000
    for index in (19, 3, 12, 0, 7):
        np.testing.assert_allclose(
            session.tensor(f"t{index}"), session.tensor("t20") - (20 - index), atol=1e-4
        )
        assert session.stepper.held_bytes <= 3 * 4000


def test_a_replaced_tensor_flows_on(model):
    session = model.session()
    session.feed([noise(1, 4)])
    session.replace_tensors({"r": [[1, 4, 9, 16]]})
    assert session.tensor("y")[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("interruption", [Cancelled, KeyboardInterrupt])
@pytest.mark.parametrize("phase", ["passes", "run"])
def test_interrupted_work_leaves_the_session_as_it_was(model, interruption, phase):
    def interrupt(task, done, total):
        raise interruption

    session = model.session()
    session.go("shapes", 2)
    working, session.progress = session.progress, interrupt
    for action in (lambda: session.go(phase, -1), lambda: session.override(dims={"n": 2})):
        with pytest.raises(interruption):
            action()
    assert (session.phase, session.position, session.inputs.sizes) == ("shapes", 2, {})
    session.progress = working
    assert session.go(phase, -1).failure is None


def test_observers_hear_of_each_change_until_they_leave(model):
    session, heard = model.session(), []
    leave = session.observe(lambda: heard.append(session.position))
    session.forward()
    leave()
    session.forward()
    assert heard == [1]


def test_the_code_of_a_session_gets_there_again():
    session = shapestep.load("example:llama").session()
    session.override(dims={"seq": 7})
    session.set_passes(PASSES, skip=[2])
    session.break_on("op", "Softmax")
    session.go("passes", 3)
    namespace = {}
    exec(as_code(session), namespace)
    copy = namespace["session"]
    assert (copy.inputs.sizes, copy.breakpoints, repr(copy)) == (
        {"seq": 7},
        session.breakpoints,
        repr(session),
    )
