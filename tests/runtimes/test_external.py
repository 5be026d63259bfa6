import shlex
import sys

import numpy as np
import onnx
import pytest

from shapestep import PassError, UsageError, external_pass, load
from shapestep.ir.diff import diff_graphs
from support.checks import assert_same
from support.faults import layers, merged_heads, named, ops_of
from support.onnx_ops import noise, run_in_onnxruntime


def without(op_type):
    def drop(proto):
        for node in [node for node in proto.graph.node if node.op_type == op_type]:
            for reader in proto.graph.node:
                reader.input[:] = [node.input[0] if name == node.output[0] else name for name in reader.input]
            proto.graph.node.remove(node)

    return drop


def test_a_function_is_one_step_whose_diff_is_what_it_changed():
    model = load(merged_heads())
    session = model.session()
    session.set_passes(external_pass(without("Transpose"), name="careless"))
    step = session.go("passes", 1)
    diff = diff_graphs(step.before, step.graph)
    assert (step.pass_name, step.node.name) == ("careless", "permute")
    assert [node.name for node in diff.removed] == ["permute"] and not diff.added and not diff.changed


def test_verification_and_reduction_blame_the_outside_tool():
    model, passes = load(merged_heads()), ["default", external_pass(without("Transpose"))]
    assert model.optimize(passes).verify().fault.rewrite.pass_name == "drop"
    assert ops_of(model.reduce(passes=passes).model) == ["Transpose", "Reshape"]


def test_our_passes_go_on_from_its_result(tmp_path):
    text = "g (float[n,4] x) => (float[n,4] y) {{ a = Neg(x)\n b = {}(a)\n y = Mul(b, w) }}"
    model = load(named(text.format("Relu"), w=noise(4)))
    replacement = named(text.format("Identity"), w=noise(4, seed=1))
    result = model.optimize([external_pass(lambda proto: replacement), "default"]).model
    assert ops_of(result) == ["Neg", "Mul"]
    result.save(tmp_path / "m.onnx")
    (got,) = run_in_onnxruntime(str(tmp_path / "m.onnx"), {"x": noise(3, 4)})
    assert_same(got, -noise(3, 4) * noise(4, seed=1))


def test_an_output_may_become_a_constant():
    model = load(named("g (float[2] x) => (int64[1] y) { y = Shape(x) }"))
    folded = named("g (float[2] x) => (int64[1] y) { }", y=np.array([2]))
    result = model.optimize(external_pass(lambda proto: folded)).model
    assert ops_of(result) == [] and result.run().outputs["y"].tolist() == [2]


def test_a_tflite_tool_gets_bytes_and_its_result_can_be_saved(tmp_path):
    def other_optimizer(data):
        load(data).optimize().model.save(tmp_path / "theirs.tflite")
        return tmp_path / "theirs.tflite"

    model = load("example:yamnet").override(shapes={"waveform": [16000]})
    result = model.optimize(external_pass(other_optimizer))
    assert len(result.steps) == 1 and "SHAPE" not in ops_of(result.model)
    result.model.save(tmp_path / "ours.tflite")
    assert model.compare(tmp_path / "ours.tflite").ok


def test_a_command_reads_one_file_and_writes_another(tmp_path):
    onnx.save(layers("Sigmoid"), tmp_path / "a b.onnx")
    command = f"test -s {{input}} && cp {shlex.quote(str(tmp_path / 'a b.onnx'))} {{output}}"
    assert "Sigmoid" in ops_of(load(layers()).optimize(external_pass(command)).model)
    assert load(layers()).optimize(external_pass("cp {input} {output}")).steps == []


def to_opset_21(proto):
    proto.opset_import[0].version = 21


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        (f"{shlex.quote(sys.executable)} -S -c 'raise OSError(7)' {{input}} {{output}}", "OSError: 7"),
        ("true {input} {output}", "wrote nothing"),
        (lambda proto: b"junk", "no model that we can read"),
        (lambda proto: 1 / 0, "ZeroDivisionError"),
        (to_opset_21, "from 18 to 21"),
        (lambda proto: named("g (float[n,4] x, float[4] z) => (float[] y) { y = Add(x, z) }"), "input 'z'"),
    ],
)
def test_a_tool_that_fails_stops_at_its_step(tool, words):
    with pytest.raises(PassError, match=words):
        load(layers()).optimize(external_pass(tool))


def test_a_command_needs_both_files():
    with pytest.raises(UsageError, match=r"lacks \{output\}"):
        external_pass("onnxslim {input}")
