import shlex
import sys

import numpy as np
import pytest

from shapestep import UsageError, load, onnxruntime_passes
from shapestep.runtimes.optimizers import minimal_subset, transformer_names
from support.checks import assert_same
from support.faults import layers, named, ops_of
from support.onnx_ops import noise, run_in_onnxruntime
from support.planted import plant_optimizer_fault


def foldable():
    return load(
        named(
            """g (float[n,4] x) => (float[n,4] y) {
                copy = Identity(x)
                doubled = Add(w, w)
                scaled = Mul(copy, doubled)
                y = Tanh(scaled)
            }""",
            w=noise(4),
        )
    )


def test_the_names_come_from_the_installed_runtime():
    names = transformer_names()
    assert names.index("ConstantFolding") < names.index("GemmActivationFusion")
    assert "MemcpyTransformer" not in names  # It runs whatever is asked.


@pytest.mark.parametrize("needed", ["", "a", "h", "bg", "cde"])
def test_a_minimal_subset_has_just_what_is_needed(needed):
    assert {*minimal_subset("abcdefgh", lambda chosen: chosen >= {*needed})} == {*needed}


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ('"NoopElimination" in on and "ReshapeFusion" in on', "ReshapeFusion, or else NoopElimination:"),
        ('"ConstantFolding" in on or "DivMulFusion" in on', "DivMulFusion and ConstantFolding:"),
        ("True", "None of the optimizers"),
    ],
)
def test_compare_names_the_fewest_optimizers_to_switch_off(monkeypatch, tmp_path, fault, advice):
    plant_optimizer_fault(monkeypatch, tmp_path, fault)
    assert advice in repr(load(layers()).compare())


def test_the_line_of_python_loads_the_users_file(monkeypatch, tmp_path):
    import onnxruntime

    plant_optimizer_fault(monkeypatch, tmp_path, '"ConstantFolding" in on')
    load(layers()).save(path := tmp_path / "it's.onnx")
    (line,) = [note.strip() for note in load(path).compare().notes if "InferenceSession" in note]
    assert line.endswith("disabled_optimizers=['ConstantFolding'])")
    assert eval(line, {"onnxruntime": onnxruntime}).get_outputs()[0].name == "y"


def test_each_optimizer_that_changes_the_graph_is_a_step():
    result = foldable().optimize(through="onnxruntime")
    assert [(step.pass_name, step.node_delta) for step in result.steps] == [
        ("EliminateIdentity", -1),
        ("ConstantFolding", -1),
    ]
    assert result.verify().ok
    assert_same(result.model.run({"x": noise(3, 4)}).outputs["y"], np.tanh(noise(3, 4) * 2 * noise(4)))


def test_spelling_out_a_default_is_no_step():
    model = load(named("g (float[n,4] x) => (float[n,4] y) { y = Softmax(x) }"))
    assert model.optimize(onnxruntime_passes("Loading")).steps == []


def test_a_skipped_step_does_not_come_back_in_the_next():
    result = foldable().optimize(onnxruntime_passes("EliminateIdentity", "ConstantFolding"), skip=[1])
    assert ops_of(result.model) == ["Identity", "Mul", "Tanh"]


def test_verification_blames_the_faulty_optimizer(monkeypatch, tmp_path):
    plant_optimizer_fault(monkeypatch, tmp_path, '"ConstantFolding" in on')
    passes = onnxruntime_passes("EliminateIdentity", "ConstantFolding", "ReshapeFusion")
    assert foldable().optimize(passes).verify().fault.rewrite.pass_name == "ConstantFolding"


def test_ops_that_only_onnxruntime_has_are_verified_there():
    text = "g (float[1,16,h,w] x) => (float[1,16,?,?] y) { a = Conv(x, k)\n b = Relu(a)\n y = Conv(b, k) }"
    result = load(named(text, k=noise(16, 16, 1, 1))).optimize(through="onnxruntime")
    assert any(node.dialect != "onnx" for node in result.model.module.graph.nodes)
    assert result.verify().ok


def test_a_command_is_a_step_after_our_passes(tmp_path):
    load(layers("Sigmoid")).save(tmp_path / "theirs.onnx")
    script = f"import shutil, sys; shutil.copy({str(tmp_path / 'theirs.onnx')!r}, sys.argv[2])"
    tool = f"{shlex.join([sys.executable, '-S', '-c', script])} {{input}} {{output}}"
    assert "Sigmoid" in ops_of(load(layers()).optimize("default", through=tool).model)
    with pytest.raises(UsageError, match="Give onnxruntime, or a command"):
        load(layers()).optimize(through="onxruntime")


def test_products_that_saturate_on_this_cpu_come_with_the_setting_that_cures_them():
    text = "g (uint8[2,64] x) => (int32[2,8] y) { y = MatMulInteger(x, w) }"
    proto, feeds = named(text, w=np.full((64, 8), 127, np.int8)), {"x": np.full((2, 64), 255, np.uint8)}
    saturates = run_in_onnxruntime(proto, feeds)[0].max() != 64 * 127 * 255
    result = load(proto).compare(feeds=feeds)
    assert result.ok != saturates and ("x64quantprecision" in repr(result)) == saturates
