"""The logic is tested on a stand-in for TVM. The real compilers only have to get simple models right."""

import json
import zipfile

import numpy as np
import onnx
import pytest

from shapestep import UnsupportedError, check, load, replay
from shapestep.compare.case import Case
from shapestep.compare.peer import NoResult
from shapestep.runtimes.process import RuntimeProcess
from shapestep.runtimes.runtime import RUNTIMES
from support.faults import layers, named, ops_of
from support.onnx_ops import noise
from support.planted import plant_tvm, run_repro


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    return plant_tvm(monkeypatch, tmp_path)


def test_a_model_is_compiled_once_for_all_sizes(compiled):
    result = load(layers("Abs")).compare(runtime="tvm")
    assert result.ok and len(result.sizes) >= 3
    assert compiled.read_text().split() == ["dynamic"]


@pytest.mark.parametrize(
    ("op", "stage", "words", "when_fixed"),
    [
        ("Sin", "import", "Sin is not supported", "fails in the same way"),
        ("Cos", "compile", "fails: cannot lower a dynamic Cos.", "works"),
        ("Erf", "run", "at rows=3", "fails in the same way"),
        ("Tanh", "result", "is off by", "differs too"),
    ],
)
def test_a_failure_has_its_stage_message_and_node(compiled, op, stage, words, when_fixed):
    result = load(layers(op)).compare(runtime="tvm")
    assert (result.to_dict()["finding"]["stage"], result.finding.node) == (stage, "squashed")
    assert f"{stage} stage" in result.finding.message and words in result.finding.message
    assert when_fixed in result.notes[-1]


def test_a_formula_in_a_dims_name_is_kept_to(compiled):
    model = load(named('g (float[n] x, float["n + 1"] z) => (float[?] y) { y = Concat<axis=0>(x, z) }'))
    sizes = model.compare(runtime="tvm").sizes
    assert len(sizes) > 1 and all(each["n_plus_1"] == each["n"] + 1 for each in sizes)


def test_a_crash_keeps_its_stage(compiled):
    model = load(named("g (float[2] x) => (float[2] y) { y = Atan(x) }"))
    finding = model.compare(runtime="tvm").finding
    assert finding.stage == "compile" and "SIGKILL" in finding.message


def test_a_broken_installation_is_no_finding(compiled):
    compiled.with_name("tvm.py").write_text("raise OSError('libtvm.so is missing')")
    with pytest.raises(UnsupportedError, match=r"libtvm\.so is missing"):
        load(layers()).compare(runtime="tvm")


@pytest.mark.parametrize(("op", "shown"), [("Tanh", "WRONG: 'squashed' has"), ("Cos", "a dynamic Cos")])
def test_a_reduced_report_shows_its_fault_without_shapestep(compiled, tmp_path, op, shown):
    small = load(layers(op)).reduce(runtime="tvm")
    assert ops_of(small.model) == [op] and "With the sizes fixed" in repr(small)
    report = small.report(tmp_path / "bug.zip")
    assert "python repro.py" in report.markdown and "With the sizes fixed" in report.markdown
    ran = run_repro(report.path)
    assert ran.returncode == 1 and "expected 'squashed'" in ran.stdout and shown in ran.stdout + ran.stderr


def test_a_replay_does_not_run_the_script_and_the_script_sees_a_fix(compiled, tmp_path):
    model = load(named("g (float[n] x) => (float[n] y) { y = Tanh(x) }"))
    report = model.report(tmp_path / "bug.zip", runtime="tvm")
    with zipfile.ZipFile(report.path) as source, zipfile.ZipFile(tmp_path / "bad.zip", "w") as target:
        for name in source.namelist():
            script = f"open({str(tmp_path / 'ran')!r}, 'w')"
            target.writestr(name, script if name == "repro.py" else source.read(name))
    assert replay(tmp_path / "bad.zip").reproduces and not (tmp_path / "ran").exists()
    fake = compiled.with_name("tvm.py")
    fake.write_text(fake.read_text().replace('"Sigmoid"', '"Tanh"'))
    assert run_repro(report.path).returncode == 0


def test_check_has_a_column_for_each_stage_of_each_runtime(compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(layers("Cos"), "m.onnx")
    passed = {"status": "passed"}
    baseline = {"format": "shapestep-check", "version": 1, "models": {"m.onnx": {"tvm compile": passed}}}
    (tmp_path / "b.json").write_text(json.dumps(baseline))
    result = check("m.onnx", "b.json", stages="compare", runtime=["tvm", "onnxruntime-plain"])
    row = {column: outcome["status"] for column, outcome in result.to_dict()["models"]["m.onnx"].items()}
    assert [row[f"tvm {stage}"] for stage in ("import", "compile", "run", "result")] == [
        "passed",
        "failed",
        "not run",
        "not run",
    ]
    assert row["onnxruntime-plain result"] == "passed"
    assert result.regressions == [("m.onnx", "tvm compile")]
    assert "'squashed'" in repr(result) and "it works" in repr(result)


@pytest.mark.parametrize("name", ["tvm", "iree"])
def test_the_real_compilers_run_a_tiny_model_and_refuse_an_unknown_op(name):
    if not RUNTIMES[name].is_installed:
        pytest.skip(f"needs `{RUNTIMES[name].install_command}`")
    text = """g (float[n,4] x, float[4] w) => (float[n,4] y, int64[2] s) {
        product = Mul(x, w)
        y = Relu(product)
        s = Shape(y)
    }"""
    inputs, process = load(named(text)).inputs, RuntimeProcess(RUNTIMES[name])
    try:
        for rows in (1, 5):
            x, w = noise(rows, 4), noise(4, seed=1)
            y, s = process.run(Case.of(inputs, {"x": x, "w": w})).values()
            np.testing.assert_allclose(y, np.maximum(x * w, 0), rtol=1e-6)
            assert s.tolist() == [rows, 4]
        unknown = named("g (float[2] x) => (float[2] y) { y = Neg(x) }")
        unknown.graph.node[0].op_type, unknown.graph.node[0].domain = "Unheard", "own"
        unknown.opset_import.add(domain="own", version=1)
        case = Case.of(load(unknown).inputs, {"x": noise(2)})
        with pytest.raises(NoResult, match="Unheard") as raised:
            process.run(case)
        assert raised.value.stage in ("import", "compile")
    finally:
        process.close()
