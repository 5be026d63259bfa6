import shlex
import sys

import numpy as np
import onnx
import pytest

import shapestep
from shapestep import UsageError, load
from shapestep.errors import Cancelled
from support import faults
from support.faults import drop_transpose, invalid_yolo, layers, merged_heads, named, ops_of
from support.lite import run_in_litert
from support.onnx_ops import noise, run_in_onnxruntime


def feeds_of(model):
    return {name: noise(*shape) for name, shape in model.inputs.shapes.items()}


def test_a_shape_error_keeps_its_cause_and_its_symbols(tmp_path):
    result = invalid_yolo().reduce()
    assert ops_of(result.model) == ["MaxPool", "Conv", "Resize", "Concat"]
    assert result.complete and max(result.finding.sizes.values()) == 3
    (path,) = result.save(tmp_path / "small.onnx")
    onnx.checker.check_model(path)
    (name,) = feeds_of(result.model)
    assert run_in_onnxruntime(str(path), {name: noise(5, 32, 6, 8)})[0].shape[2:] == (6, 8)
    with pytest.raises(Exception, match="Concat"):
        run_in_onnxruntime(str(path), feeds_of(result.model))


def test_two_models_shrink_together(tmp_path):
    result = load(merged_heads()).override(dims={"seq": 40}).reduce(merged_heads(transposed=False))
    assert (ops_of(result.model), ops_of(result.other)) == (["Transpose", "Reshape"], ["Reshape"])
    assert result.finding.sizes == {"seq": 2}
    feeds = feeds_of(result.model)
    right, wrong = (run_in_onnxruntime(str(path), feeds)[0] for path in result.save(tmp_path / "m.onnx"))
    assert not np.allclose(right, wrong)


def test_a_runtimes_fault_shrinks_to_its_node(monkeypatch, tmp_path):
    faults.sabotage_onnxruntime(monkeypatch, tmp_path, faults.WRONG_FROM_3_ROWS)
    result = load(layers()).override(dims={"rows": 100}).reduce(runtime="onnxruntime")
    assert ops_of(result.model) == ["Tanh"] and result.finding.sizes == {"rows": 3}


def test_a_fusions_fault_keeps_the_nodes_that_fuse(monkeypatch, tmp_path):
    faults.sabotage_onnxruntime(monkeypatch, tmp_path, faults.WRONG_WHEN_FUSED)
    assert ops_of(load(layers()).reduce(runtime="onnxruntime").model) == ["MatMul", "Tanh"]


def test_a_failure_that_needs_its_data_keeps_it(tmp_path):
    text = "g (float[n] x) => (float[n] y) { big = Abs(x)\n i = Cast <to = 7> (big)\n y = Gather(table, i) }"
    result = load(named(text, table=noise(50))).reduce(feeds=[[-99.0, 1, 2, 3]])
    assert ops_of(result.model) == ["Gather"] and result.feeds["i"].tolist() == [99]
    assert np.load(result.save(tmp_path / "m.onnx")[-1])["i"].tolist() == [99]


def test_a_faulty_pass_shrinks_to_the_pattern_that_it_gets_wrong():
    result = load(merged_heads()).reduce(passes=[drop_transpose])
    assert ops_of(result.model) == ["Transpose", "Reshape"] and result.model.inputs.free_symbols == ("seq",)


def test_a_pass_that_raises_shrinks_to_one_node():
    @shapestep.rewrite(on="Softmax")
    def broken(op, facts):
        raise KeyError("axis")

    assert ops_of(load("example:llama").reduce(passes=broken).model) == ["Softmax"]


def test_the_failure_stays_the_same_one():
    def compile_it(model):
        if {"Relu", "Tanh"} <= {*ops_of(model)}:
            raise ValueError("cannot fuse")
        raise TypeError("something else")

    assert ops_of(load(layers()).reduce(check=compile_it).model) == ["Relu", "Tanh"]


def test_a_tflite_model_shrinks_to_a_tflite_file_that_runs_at_any_length(tmp_path):
    result = load("example:yamnet").reduce(check=lambda model: "DEPTHWISE_CONV_2D" not in ops_of(model))
    assert ops_of(result.model) == ["DEPTHWISE_CONV_2D"]
    (path,) = result.save(tmp_path / "small.tflite")
    ((_, *static),) = load(path).inputs.shapes.values()
    assert len(run_in_litert(path.read_bytes(), [noise(7, *static)])[0]) == 7


def test_a_sequence_at_the_cut_stays_a_sequence(tmp_path):
    text = "g (float[n] x) => (float[n] y) { s = SequenceConstruct(x)\n y = SequenceAt(s, first) }"
    model = load(named(text, first=np.array(0)))
    (path,) = model.reduce(check=lambda m: "SequenceConstruct" not in ops_of(m)).save(tmp_path / "m.onnx")
    ((item,),) = run_in_onnxruntime(str(path), {"x": noise(3)})
    assert np.array_equal(item, noise(3))


def test_a_command_is_given_the_model_and_its_inputs():
    script = "import sys; sys.exit(b'Tanh' in open(sys.argv[1], 'rb').read() and open(sys.argv[2]) and 3)"
    command = f"{shlex.join([sys.executable, '-S', '-c', script])} {{}} {{inputs}}"
    result = load(layers()).reduce(check=command)
    assert ops_of(result.model) == ["Tanh"] and "status 3" in result.finding.message


def test_a_command_that_hangs_is_a_failure():
    model = load(named("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    assert "within 0.1 s" in model.reduce(check="sleep 30; true {}", timeout=0.1).finding.message


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, Cancelled])
def test_an_interrupt_keeps_the_best_so_far(interrupt):
    def progress(task, done, total):
        if task.startswith("Reducing") and done:
            raise interrupt

    result = load("example:llama").reduce(check=lambda m: "Softmax" not in ops_of(m), progress=progress)
    assert not result.complete and "interrupted" in repr(result)
    assert 1 < len(ops_of(result.model)) < result.nodes_before and "Softmax" in ops_of(result.model)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "no failure to reduce"),
        ({"check": lambda model: None}, "must raise, return False"),
        ({"check": "my-compiler"}, "lacks {}"),
        ({"check": "no-such-compiler-here {}"}, "Cannot run"),
    ],
)
def test_without_a_failure_there_is_a_reason(options, words):
    with pytest.raises(UsageError, match=words):
        load(layers()).reduce(**options)
