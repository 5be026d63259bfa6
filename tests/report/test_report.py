import getpass
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from shapestep import SaveError, UsageError, load, replay
from shapestep.examples import example_path
from support import faults
from support.faults import drop_transpose, invalid_yolo, layers, merged_heads, named, ops_of
from support.onnx_ops import noise

VERSION_1 = Path(__file__).with_name("report-v1.zip")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_yolo_at_250_replays_in_another_folder_with_the_original_gone(tmp_path, monkeypatch):
    original, elsewhere = tmp_path / "mine.onnx", tmp_path / "elsewhere"
    original.write_bytes(example_path("example:yolo").read_bytes())
    report = load(original).override(shapes={"image": [1, 3, 250, 250]}).report(tmp_path / "bug.zip")
    elsewhere.mkdir()
    report.path.rename(elsewhere / "bug.zip")
    original.unlink()
    monkeypatch.chdir(elsewhere)
    result = replay("bug.zip")
    assert result.reproduces and "[1, 32, 14, 14] and [1, 32, 15, 15]" in result.finding.message
    assert result.model.session().go(*result.step).node.name == "/Concat"
    assert list(elsewhere.iterdir()) == [elsewhere / "bug.zip"]


def test_a_version_1_report_still_replays():
    result = replay(VERSION_1)
    assert result.reproduces and result.finding.node == "permute"
    assert result.feeds["x"].shape == (2, 3, 3) and ops_of(result.other) == ["Exp", "Reshape", "Sqrt"]


def test_a_mended_runtime_no_longer_reproduces(tmp_path, monkeypatch):
    faults.sabotage_onnxruntime(monkeypatch, tmp_path, faults.WRONG_FROM_3_ROWS)
    report = load(layers()).report(tmp_path / "bug.zip", runtime="onnxruntime")
    assert report.to_dict()["versions"].keys() >= {"onnxruntime", "shapestep", "python"}
    assert replay(report.path).reproduces
    monkeypatch.delenv("PYTHONPATH")
    mended = replay(report.path)
    assert not mended.reproduces and mended.finding is None and "squashed" in repr(mended)


def test_a_sound_model_is_recorded_as_sound(tmp_path):
    report = load(layers()).report(tmp_path / "fine.zip", step=("run", 2))
    result = replay(report.path)
    assert report.finding is None and result.reproduces and result.step == ("run", 2)


def test_tflite_symbols_keep_the_names_that_the_user_gave(tmp_path):
    model = load("example:yamnet").override(dims={"samples": "n"}, assume=["n >= 20000"])
    assert replay(model.report(tmp_path / "r.zip").path).model.inputs.free_symbols == ("n",)


def test_own_passes_and_checks_are_never_taken_from_the_report(tmp_path):
    model, trace = load(merged_heads()), tmp_path / "ran"
    report = model.report(tmp_path / "pass.zip", passes=["remove_no_ops", drop_transpose])
    with pytest.raises(UsageError, match="drop_transpose"):
        replay(report.path)
    assert replay(report.path, passes=drop_transpose).reproduces
    assert "Transpose" in members(report.path)["report.html"].decode().partition("<svg")[2]

    command = f"touch {trace}; false {{}}"
    report = model.report(tmp_path / "check.zip", check=command)
    trace.unlink()
    with pytest.raises(UsageError, match="carry no code"):
        replay(report.path)
    assert not trace.exists() and b"touch" not in b"".join(members(report.path).values())
    assert replay(report.path, check=command).reproduces
    assert not replay(report.path, check="exit 5; {}").reproduces


def test_its_notebook_opens_the_debugger_at_the_failing_step(tmp_path, monkeypatch):
    nbformat = pytest.importorskip("nbformat")
    feeds = {"x": noise(2, 5, 3)}
    report = load(merged_heads()).report(tmp_path / "bug.zip", merged_heads(False), feeds=feeds)
    with zipfile.ZipFile(report.path) as archive:
        archive.extractall(tmp_path / "unpacked")
    monkeypatch.chdir(tmp_path / "unpacked")
    notebook, namespace = nbformat.read("report.ipynb", 4), {}
    nbformat.validate(notebook)
    _, debug, compare = notebook.cells
    exec(debug.source, namespace)
    session = namespace["session"]
    assert (session.phase, session.step.node.name) == ("run", "merged")
    assert np.array_equal(session.tensor("x"), feeds["x"])
    assert eval(compare.source, namespace).finding.node == "permute"


def test_no_local_path_or_user_name_goes_in(tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "mallory")
    proto = layers()
    proto.doc_string = proto.graph.node[0].doc_string = f'File "{tmp_path}/net.py", line 3'
    proto.graph.node[1].metadata_props.add(key="stack_trace", value=str(tmp_path))
    onnx.save(proto, tmp_path / "project-x.onnx")

    def check(model):
        raise OSError(f"mallory cannot open '{tmp_path}/cache.bin'")

    report = load(tmp_path / "project-x.onnx").report(tmp_path / "bug.zip", check=check)
    everything = b"".join(members(report.path).values())
    assert b"cache.bin" in everything
    assert not [word for word in (tmp_path.name, "mallory", "project-x") if word.encode() in everything]
    assert replay(report.path, check=check).reproduces


def test_a_private_report_holds_no_weight_input_or_name(tmp_path):
    feeds = {"x": noise(6, 4)}
    report = load(layers()).report(tmp_path / "bug.zip", layers("Sigmoid"), feeds=feeds, private=True)
    everything = b"".join(members(report.path).values())
    secrets = [
        b"secret_weights",
        b"squashed",
        b"rows",
        *(row.tobytes() for row in (*noise(4, 4), *feeds["x"])),
    ]
    assert not [secret for secret in secrets if secret in everything]
    result = replay(report.path)
    assert result.reproduces and result.finding.op == "Sigmoid"


def test_scrambling_leaves_the_constants_that_decide_shapes(tmp_path):
    result = replay(invalid_yolo().report(tmp_path / "bug.zip", private=True).path)
    assert result.reproduces and "[1, 32, 14, 14] and [1, 32, 15, 15]" in result.finding.message
    assert "/Concat" not in result.finding.message


def test_a_private_tflite_report_drops_names_and_signatures(tmp_path):
    model = load("example:yamnet")
    report = model.report(tmp_path / "bug.zip", check=lambda model: False, private=True)
    assert b"waveform" not in b"".join(members(report.path).values())
    assert ops_of(replay(report.path, check=lambda model: False).model) == ops_of(model)


def test_a_failure_that_scrambling_cures_is_not_reported(tmp_path):
    def has_the_secret(model):
        return "secret_weights" not in model.module.graph.values

    with pytest.raises(SaveError, match="does not survive scrambling"):
        load(layers()).report(tmp_path / "bug.zip", check=has_the_secret, private=True)
    assert not list(tmp_path.iterdir())


def test_names_stay_text_in_the_page_and_the_markdown(tmp_path):
    proto = named("g (float[n] x) => (float[] y) { y = Reshape(x, target) }", target=np.array([2]))
    proto.graph.node[0].name = "```\n<script>"
    report = load(proto).override(dims={"n": 3}).report(tmp_path / "bug.zip")
    files = members(report.path)
    assert b"<script" not in files["report.html"] and b"&lt;script&gt;" in files["report.html"]
    assert "````text\nReshape '```\\n<script>'" in report.markdown == files["report.md"].decode()
    assert json.loads(files["manifest.json"]) == report.to_dict()


def test_a_reduction_reports_itself(tmp_path):
    result = replay(invalid_yolo().reduce().report(tmp_path / "bug.zip").path)
    assert result.reproduces and len(ops_of(result.model)) == 4


def test_weights_that_pack_very_well_are_not_taken_for_a_bomb(tmp_path):
    zeros = np.zeros((5000, 1000), np.float32)
    model = load(named("g (float[n,5000] x) => (float[] y) { y = MatMul(x, w) }", w=zeros))
    assert replay(model.report(tmp_path / "zeros.zip").path).reproduces
