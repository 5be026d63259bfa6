"""A bug of ours is reported as ours, with its traceback, and a fault of the model as the model's."""

import numpy as np
import onnx.parser
import pytest

import shapestep
from shapestep.errors import InternalError, RunError
from shapestep.ops.core.custom import register_op, unregister_op
from shapestep.ops.layout import Transpose
from support.lite import lite_module, spec, to_bytes
from support.onnx_ops import model_from_text
from support.sweeps import text_model


def with_a_typo(self, at):
    return at.shaep(0)


def load(body, inputs="float[n, 2] x"):
    return shapestep.load(text_model(inputs, body))


def test_a_bug_in_a_rule_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr(Transpose, "shape", with_a_typo)
    model = load("y = Transpose(x)")
    (error,) = model.infer().errors
    assert error.message.startswith("Internal error") and "with_a_typo" in error.message
    assert "with_a_typo" in model.session().forward().failure
    with pytest.raises(InternalError) as raised:
        model.run()
    assert isinstance(raised.value.__cause__, AttributeError)


def test_a_bug_inside_a_branch_is_no_requirement(monkeypatch):
    monkeypatch.setattr(Transpose, "shape", with_a_typo)
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (float[n, 2] x) => (y) <int64 limit = {8}> {
        size = Size(x)
        big = Greater(size, limit)
        y = If(big) <then_branch = t () => (a) { a = Transpose(x) }, else_branch = e () => (b) { b = Neg(x) }>
    }"""
    inference = shapestep.load(onnx.parser.parse_model(text)).infer()
    assert not inference.requirements and "with_a_typo" in inference.errors[0].message


def test_a_bug_in_a_kernel_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr(Transpose, "run", with_a_typo)
    with pytest.raises(InternalError, match="kernel of Transpose") as raised:
        load("y = Transpose(x)").run()
    assert isinstance(raised.value.__cause__, AttributeError)


def test_data_that_a_kernel_cannot_take_is_explained_by_the_rule():
    with pytest.raises(RunError, match=r"indices \(0 to 5\) must lie within an axis of 3"):
        load("y = Gather(x, i)", "float[n] x, int64[2] i").run([np.zeros(3, "float32"), np.array([0, 5])])


@pytest.mark.parametrize(
    ("inputs", "body", "said"),
    [
        ("float[n] x", "y = Add(x)", "input 1 (B) is missing"),
        ("float[n] x", "y = Relu(x, x)", "it has 2 inputs"),
        ("float[n] x", "y = Softmax<axis=0.5>(x)", "'axis' must be one integer"),
        ("float[n] x, float16[n] h", "y = Add(x, h)", "float32 and float16"),
        ("float[n] x, int32[1] s", "y = Reshape(x, s)", "is int32, and must be int64"),
        ("float[n] x, float[2] low", "y = Clip(x, low)", "exactly one number"),
    ],
)
def test_operands_that_an_op_does_not_take_are_named(inputs, body, said):
    (error,) = load(body, inputs).infer().errors
    assert said in error.message


def test_a_session_keeps_the_ops_that_it_was_opened_with():
    model = load("y = Relu(x)")
    session = model.session()
    register_op("Relu", shape=lambda x: (x[0] + 1,))
    try:
        session.override(dims={"n": 7})
        assert session.inference.shape("y") == (7, 2)
        assert model.override(dims={"n": 7}).infer().shape("y") == (8,)
    finally:
        unregister_op("Relu")


def test_branches_of_different_types_are_an_error():
    model = shapestep.load(
        model_from_text("""g (float[n] x, bool flag) => (y) { y = If(flag) <
        then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Cast<to=10>(x) }> }""")
    )
    assert "float32 and float16" in model.infer().errors[0].message


def test_tflite_arithmetic_on_two_types_is_an_error():
    module = lite_module("ADD", [spec([2]), spec([2], "int32")], ["float32"])
    assert "float32 and int32" in shapestep.load(to_bytes(module)).infer().errors[0].message


def test_a_wrong_stored_type_is_a_warning_that_saving_ends(tmp_path):
    model = shapestep.load(model_from_text("g (float16[n] x) => (float[n] y) { y = Neg(x) }"))
    (warning,) = model.infer().diagnostics
    assert "is float32" in warning.message and "makes it float16" in warning.message
    model.save(tmp_path / "mended.onnx")
    assert not shapestep.load(tmp_path / "mended.onnx").infer().diagnostics


def test_a_missing_attribute_that_the_schema_requires_is_an_error():
    model = shapestep.load(model_from_text("g (float[n, 2] x) => (float[] y) { y = Concat(x, x) }"))
    assert "needs the attribute 'axis'" in model.infer().errors[0].message


def test_tflite_indices_that_are_floats_are_an_error():
    module = lite_module("GATHER", [spec([4]), spec([2])], ["float32"])
    assert "must be integers" in shapestep.load(to_bytes(module)).infer().errors[0].message
