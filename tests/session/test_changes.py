"""What survives a change of passes or sizes: skips, the cursor and feeds."""

import numpy as np
import pytest

import shapestep
from shapestep.session import as_code
from support.onnx_files import parse

IDLE = """g (float[n] x) => (float[n] y) {
    a = Identity(x)  b = Relu(a)  s = Shape(b)  c = Reshape(b, s)  d = Identity(c)  e = Neg(d)
    f = Identity(e)  y = Abs(f) }"""


@pytest.fixture
def session():
    session = shapestep.load(parse(IDLE)).session()
    session.set_passes(["remove_redundant_reshape", "remove_no_ops"])
    return session


def left(session):
    return [node.output().name for node in session.log.graph_after().nodes if node.op == "Identity"]


def test_a_skip_and_the_cursor_follow_their_rewrites(session):
    passes = session.pass_options.passes
    session.set_passes(passes, skip=[3])
    session.go_to("f", "passes")
    assert left(session) == ["d"]
    for change in (
        lambda: session.set_passes("remove_no_ops", skip=session.skips()),
        lambda: session.override(dims={"n": 4}),
        lambda: session.set_passes(passes[::-1], skip=session.skips()),
    ):
        assert (change().node.output().name, left(session)) == ("f", ["d"])


def test_skipping_the_current_rewrite_leads_to_the_next(session):
    number = session.go("passes", 4).rewrite.number
    assert session.set_passes(session.pass_options.passes, skip=[number]).node.output().name == "f"


def test_a_skip_outlasts_its_pass_being_off_and_so_does_its_code(session):
    session.set_passes("remove_no_ops", skip=[2])
    session.set_passes("remove_redundant_reshape", skip=session.skips())
    namespace = {"model": shapestep.Model(session.inputs)}
    exec(as_code(session), namespace)
    for each in (session, namespace["session"]):
        each.set_passes("remove_no_ops", skip=each.skips())
        assert left(each) == ["d"]


def test_a_feed_is_set_aside_with_a_notice_and_comes_back(session, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, -2, 3]))
    session.feed({"x": tmp_path / "x.npy"})
    session.override(dims={"n": 5})
    (notice,) = session.notices
    assert "x.npy' is [3] and does not fit 'x', now [5]" in notice
    assert notice in session.go("run").reason
    assert session.tensor("x").shape == (5,)
    namespace = {"model": shapestep.load(parse(IDLE))}
    exec(as_code(session), namespace)
    assert namespace["session"].notices == [notice]
    for size in (3, None):
        session.override(dims={"n": size})
        assert (session.notices, session.tensor("y").tolist()) == ([], [1, 0, 3])


def test_the_optimized_model_runs_on_the_same_inputs_and_keeps_the_place(session):
    session.go_to("e", "run")
    x = session.tensor("x")
    assert (session.run_optimized().node.op, session.length - 1) == ("Neg", 3)
    np.testing.assert_array_equal(session.tensor("y"), np.maximum(x, 0))
    with pytest.raises(shapestep.UsageError, match="passes remove Reshape"):
        session.go_to("c")
    session.set_passes("remove_no_ops")
    assert (session.step.node.op, session.length - 1) == ("Neg", 5)
    assert (session.run_optimized(False).node.op, session.length - 1) == ("Neg", 8)


@pytest.mark.parametrize(("kind", "op"), [("inf", "Log"), ("nan", "Sub")])
def test_nan_and_inf_are_separate_breakpoints(kind, op):
    model = parse("g (float[1] x) => (float[1] y) { a = Abs(x)  mask = Log(a)  y = Sub(mask, mask) }")
    session = shapestep.load(model).session()
    session.feed([[0.0]])
    point = session.break_on(kind)
    session.go("run")
    assert (session.resume().node.op, session.stopped_by) == (op, point)
