import numpy as np
import pytest

import shapestep
from shapestep import UsageError
from shapestep.cli import main
from support.lite import run_in_litert
from support.onnx_ops import noise, run_in_onnxruntime
from support.rewritten import LiteGraph, onnx_model, ops_of, saved

BODY = """a = Relu(x) s = Shape(a) b = Neg(a) p = MaxPool<kernel_shape=[2], strides=[2]>(b)
    r = Reshape(b, s) c = Concat<axis=2>(p, p) y = Concat<axis=1>(c, r)"""


@pytest.fixture
def model():
    """Valid where `n` is even."""
    return shapestep.load(onnx_model("(float[batch,2,n] x) => (float[] y)", BODY))


def test_a_part_keeps_its_dims_symbolic_and_runs_at_any_size(model):
    part = model.extract("b", ["p"])
    assert ops_of(part) == ["MaxPool"] and str(part.infer().shape("b")) == "(batch, 2, n)"
    x = noise(3, 2, 6)
    np.testing.assert_array_equal(run_in_onnxruntime(saved(part), {"b": x})[0], x.reshape(3, 2, 3, 2).max(3))


def test_a_shape_from_before_the_cut_is_measured_at_the_cut(model):
    part = model.extract("b")
    assert [value.name for value in part.module.graph.inputs] == ["b"] and "Relu" not in ops_of(part)
    x = noise(1, 2, 4)
    expected = run_in_onnxruntime(saved(model), {"x": x})
    np.testing.assert_array_equal(run_in_onnxruntime(saved(part), {"b": -np.maximum(x, 0)}), expected)


def test_a_model_that_is_invalid_at_its_sizes_can_be_cut_on_either_side(model):
    odd = model.override(dims={"n": 5})
    assert odd.extract(outputs="c").infer().shape("c")[2] == 4
    assert odd.extract(["c", "r"]).infer().errors
    assert not odd.extract(["c", "r"]).override(dims={"n": 4}).infer().errors


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "Say where"),
        (("nope",), "no tensor named"),
        (("p", "a"), "do not depend on 'p'"),
        ((None, "x"), "No node"),
    ],
)
def test_a_cut_that_makes_no_sense_is_refused(model, arguments, words):
    with pytest.raises(UsageError, match=words):
        model.extract(*arguments)


def test_the_command_writes_the_failing_part_of_an_invalid_model(model, tmp_path):
    model.save(source := tmp_path / "model.onnx")
    with pytest.raises(SystemExit) as stop:
        main(["extract", str(source), "--dim", "n=5", "--from", "b", "-o", str(tmp_path / "part.onnx")])
    assert stop.value.code == 0
    assert shapestep.load(tmp_path / "part.onnx").override(dims={"n": 5}).infer().errors


def test_an_edit_mends_an_invalid_model_and_leaves_the_original_alone(model):
    odd = model.override(dims={"batch": 1, "n": 5})
    mended = odd.edit("y", attrs={"axis": 2})
    assert odd.infer().errors and mended.infer().shape("y") == (1, 2, 9) and not mended.infer().diagnostics
    assert run_in_onnxruntime(saved(mended), {"x": noise(1, 2, 5)})[0].shape == (1, 2, 9)


def test_an_input_becomes_numbers_or_another_tensor(model):
    assert str(model.edit("r", inputs={1: [0, -1, 1]}).infer().shape("r")) == "(batch, 2 * n, 1)"
    rewired, x = model.edit("p", inputs={"b": "a"}).extract(outputs="p"), noise(1, 2, 2)
    np.testing.assert_array_equal(rewired.run({"x": x}).outputs["p"], np.maximum(x, 0).max(2, keepdims=True))


def test_a_node_inside_a_branch_can_be_edited():
    body = """y = If(go) <then_branch = t () => (float[] a) { a = Concat<axis=0>(x, x) },
        else_branch = e () => (float[] b) { b = Concat<axis=1>(x, x) }>"""
    edited = shapestep.load(onnx_model("(float[1,3] x, bool go) => (float[] y)", body)).edit("a", {"axis": 1})
    assert edited.infer().shape("y") == (1, 6)


def test_a_lite_option_is_edited_and_saved():
    g = LiteGraph((1, 4, 4, 1))
    g("MAX_POOL_2D", g.x, filter_height=1, filter_width=1, stride_h=1, stride_w=1)
    x = noise(1, 4, 4, 1)
    edited = shapestep.load(g.file()).edit("t0", attrs={"stride_h": 2})
    np.testing.assert_array_equal(run_in_litert(saved(edited), [x])[0], x[:, ::2])


@pytest.mark.parametrize(
    ("node", "changes", "words"),
    [
        ("nope", {"attrs": {"axis": 1}}, "no node named"),
        ("p", {"attrs": {"stride": [1]}}, "Did you mean 'strides'"),
        ("p", {}, "Say what to change"),
        ("r", {"inputs": {1: [1.5]}}, "whole numbers"),
        ("r", {"inputs": {7: [1]}}, "none is 7"),
        ("b", {"inputs": {0: "y"}}, "its own result"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused(model, node, changes, words):
    with pytest.raises(UsageError, match=words):
        model.edit(node, **changes)
