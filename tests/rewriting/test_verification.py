"""Verification names the exact rewrite that breaks a model, and passes the ones that do not."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import shapestep
from shapestep import Patch, rewrite
from shapestep.cli.app import app
from shapestep.compare.sizing import SizePlan
from shapestep.ir import Value
from shapestep.ops.layout import Reshape, Transpose
from shapestep.passes import PASSES, choose_passes
from support.onnx_ops import model_from_text
from support.rewritten import onnx_model

MERGE_HEADS = """g (float[1,4,seq,8] x, float[1,1,6] z) => (float[1,seq,32] y, float[6] w)
    <int64[3] merged = {1, -1, 32}, int64[1] flat = {6}> {
    same = Identity(x)
    [harmless] turned = Transpose <perm = [0, 2, 1]> (z)
    w = Reshape(turned, flat)
    [permute] by_token = Transpose <perm = [0, 2, 1, 3]> (same)
    joined = Reshape(by_token, merged)
    again = Identity(joined)
    y = Relu(again)
}"""


def load(text):
    return shapestep.load(model_from_text(text))


@rewrite(on=Reshape)
def drop_trivial_transpose(op, facts):
    """A transpose that moves only axes of size 1 does not matter to a reshape."""
    transpose = facts.producer(op.node.input(0), Transpose)
    if transpose is None:
        return None
    source = transpose.node.input(0)
    placeholders = [dim if isinstance(dim, int) else 1 for dim in facts.shape(source)]  # TICO's mistake.
    moved = [axis for axis in transpose.permutation(facts.at(transpose)) if placeholders[axis] != 1]
    return Patch.rewire(op.node, {0: source}) if moved == sorted(moved) else None


def removed_by(fault):
    return {node.name for node in fault.rewrite.change.removed}


def test_a_dynamic_dim_taken_for_one_is_traced_to_its_rewrite():
    result = load(MERGE_HEADS).optimize(["remove_no_ops", drop_trivial_transpose, "default"])
    assert sum(step.rule is drop_trivial_transpose for step in result.steps) == 2
    fault = result.verify().fault
    assert fault.rewrite.rule is drop_trivial_transpose and "permute" in removed_by(fault)
    assert (fault.kind, fault.output) == ("values", "y") and fault.sizes["seq"] > 1
    assert result.steps[fault.index] is fault.rewrite
    assert f"#{fault.rewrite.number}, drop_trivial_transpose" in repr(fault)


def test_the_same_rule_is_right_once_the_length_is_one():
    model = load(MERGE_HEADS).override(dims={"seq": 1})
    assert model.optimize(drop_trivial_transpose).verify().ok


def test_skipping_the_named_rewrite_mends_the_model():
    model, passes = load(MERGE_HEADS), ["remove_no_ops", drop_trivial_transpose]
    number = model.optimize(passes).verify().fault.rewrite.number
    assert model.optimize(passes, skip=[number]).verify().ok


def test_the_planted_rule_is_caught_in_the_circle_llama(corpus):
    model = shapestep.load(corpus / "circle/llama_bmm_plain_dyn.circle")
    fault = model.optimize(["remove_no_ops", drop_trivial_transpose, "default"]).verify().fault
    assert fault.rewrite.rule is drop_trivial_transpose
    assert any(name.endswith("permute_4") for name in removed_by(fault))


def test_a_size_that_stops_being_valid_is_found_however_large():
    @rewrite(on="Cast")
    def look_up_positions(op, facts):
        table = Value.of("table", np.arange(100, dtype=np.float32))
        gather = type(op.node)("Gather", (table, op.node.input(0)), op.node.outputs, version=18)
        return Patch.replace(op.node, gather)

    model = load("""g (float[n] x) => (float[n] y) <int64 zero = {0}, int64 one = {1}> {
        shape = Shape(x)
        length = Squeeze(shape)
        positions = Range(zero, length, one)
        y = Cast <to = 1> (positions)
    }""")
    fault = model.optimize(look_up_positions).verify().fault
    assert (fault.kind, fault.sizes) == ("invalid", {"n": 101})


def test_a_changed_shape_is_reported_as_one():
    @rewrite(on="Transpose")
    def drop_any_transpose(op, facts):
        return Patch.bypass(op.node, op.node.input(0))

    model = load("g (float[a,b] x) => (float[b,a] y) { t = Transpose(x)\n y = Relu(t) }")
    assert model.optimize(drop_any_transpose).verify().fault.kind == "shape"


def test_the_earlier_of_two_faults_is_named_though_small_sizes_show_only_the_later():
    @rewrite(on="Neg")
    def drop_negation(op, facts):
        return Patch.bypass(op.node, op.node.input(0))

    model = load(MERGE_HEADS.replace("again = Identity", "again = Neg"))
    fault = model.optimize([drop_trivial_transpose, drop_negation]).verify().fault
    assert "permute" in removed_by(fault)


def test_removing_an_unused_random_op_is_no_fault():
    model = load("g (float[n] x) => (float[n] y) { a = RandomNormalLike(x)\n y = RandomNormalLike(x) }")
    result = model.optimize()
    assert result.steps and result.verify().ok


def test_rounding_that_the_model_amplifies_is_no_fault_and_hides_none():
    @rewrite(on="Neg")
    def drop_negation(op, facts):
        return Patch.bypass(op.node, op.node.input(0))

    body = "t = MatMul(x, w) u = Mul(t, k) s = Sin(u) n = Neg(s) y = Relu(n)"
    model = shapestep.load(onnx_model("(float[n,8] x) => (float[] y)", body, w=(8, 8), k=1234567.0))
    rounded = model.optimize("fuse_layers")
    assert rounded.verify().ok and rounded.verify().amplified
    assert not rounded.verify(tolerance=1e-3).ok
    assert model.optimize(["fuse_layers", drop_negation]).verify().fault.rewrite.rule is drop_negation


def test_an_error_beside_an_attention_mask_is_not_taken_for_rounding():
    @rewrite(on="Mul")
    def drop_scale(op, facts):
        return Patch.bypass(op.node, op.node.input(0))

    body = "s = Mul(x, k) m = Add(s, mask) y = Softmax(m)"
    model = shapestep.load(onnx_model("(float[n,3] x) => (float[] y)", body, k=0.5, mask=[0, 0, -1e9]))
    assert model.optimize(drop_scale).verify().fault.kind == "values"


def test_a_model_that_cannot_run_is_not_called_verified():
    model = load("g (float[n] x, float[9] z) => (float[] y) { at = NonZero(z)\n y = Gather(x, at) }")
    with pytest.raises(shapestep.RunError, match="Cannot verify"):
        model.override(dims={"n": 7}).optimize().verify()


def test_trial_sizes_are_valid_and_tell_symbols_apart():
    model = load("g (float[a,b,c] x) => (float[] y) { y = Relu(x) }").override(assume="c % 4 == 0")
    trials = [trial.sizes for trial in SizePlan(model.infer(), empty=True).trials]
    assert trials[0] == {"a": 1, "b": 1, "c": 4}
    assert all(sizes["c"] % 4 == 0 for sizes in trials)
    assert any(len({1, *sizes.values()}) == 4 and sizes["a"] % 2 and sizes["b"] % 2 for sizes in trials)
    assert all(any(sizes[name] == 0 for sizes in trials) for name in "abc")


def test_a_session_lands_on_the_faulty_rewrite():
    session = load(MERGE_HEADS).session()
    session.set_passes(["remove_no_ops", drop_trivial_transpose])
    assert session.verify().fault.rewrite is session.step.rewrite


@pytest.mark.parametrize(("passes", "code"), [("default", 0), ("drop_trivial_transpose", 1)])
def test_the_command_exits_1_and_writes_nothing_on_a_finding(passes, code, tmp_path, monkeypatch):
    monkeypatch.setitem(PASSES, "drop_trivial_transpose", *choose_passes(drop_trivial_transpose))
    source, output = tmp_path / "in.onnx", tmp_path / "out.onnx"
    load(MERGE_HEADS).save(source)
    arguments = ["optimize", str(source), "-o", str(output), "--passes", passes, "--verify", "--json"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == code
    assert json.loads(result.stdout)["verification"]["ok"] == output.exists() == (code == 0)
