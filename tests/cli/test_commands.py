import json
import subprocess
import sys
import xml.etree.ElementTree as ET

import numpy as np
import onnx
import pytest

import shapestep
from shapestep.cli import lab
from shapestep.examples import example_path
from support.checks import assert_same
from support.lite import run_in_litert
from support.onnx_ops import model_from_text, noise, run_in_onnxruntime


@pytest.mark.parametrize(
    ("given", "patches"),
    [("waveform=48000", 6), ("waveform=[38_640]", 5), ("serving_default_waveform:0=48000", 6), ("48000", 6)],
)
def test_shapes_counts_yamnets_patches(cli, given, patches):
    assert f"float32[{patches}, 521]" in cli("shapes", "example:yamnet", "--input", given)


def test_shapes_prints_the_dict_of_the_python_api(cli):
    want = shapestep.load("example:llama").override(dims={"seq": 7}, assume=["batch <= 4"]).infer().to_dict()
    assert cli("shapes", "example:llama", "--dim", "seq=7", "--assume", "batch <= 4", "--json") == want


def test_an_invalid_size_is_a_finding(cli):
    for command in (["shapes"], ["run"], ["optimize"], ["resize", "-o", "m.onnx"]):
        assert "224 or 256" in cli(*command, "example:yolo", "--input", "image=1x3x250x250", code=1)


def test_shapes_explains_and_solves(cli):
    text = cli("shapes", "example:wav2vec2", "--why", "logits:1", "--solve", "logits:1=10")
    assert "conv_layers.6" in text
    assert f"{10 * 320 + 80} to {11 * 320 + 79}" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["shapes", "missing.onnx"], "no file"),
        (["shapes", __file__], "model"),
        (["shapes", "example:lama"], "Did you mean 'llama'"),
        (["shapes", "example:llama", "--input", "ids=1,2"], "'input_ids'"),
        (["shapes", "example:llama", "--input", "1,2"], "Say which input"),
        (["shapes", "example:llama", "--dim", "seq"], "NAME=EXPR"),
        (["shapes", "example:llama", "--why", "logits"], "TENSOR:AXIS"),
        (["run", "example:llama", "--input", "input_ids=absent.npy"], "Cannot read"),
        (["optimize", "example:llama", "--passes", "fold_constant"], "Did you mean 'fold_constants'"),
        (["draw", "example:yolo", "-o", "no/such/folder.svg"], "folder"),
    ],
)
def test_unusable_arguments_exit_2_in_a_few_lines(cli, arguments, words):
    message = cli(*arguments, code=2)
    assert words in message
    assert len(message.splitlines()) <= 3


def test_an_unknown_op_stops_only_the_run(cli):
    onnx.save(model_from_text("g (float[n] x) => (float[n] y) { y = local.Mystery(x) }"), "m.onnx")
    assert "unverified" in cli("shapes", "m.onnx")
    cli("draw", "m.onnx", "-o", "m.svg")
    assert "Mystery" in "".join(ET.parse("m.svg").getroot().itertext())
    assert "no kernel for Mystery" in cli("run", "m.onnx", code=2)


def test_names_with_signs_and_control_codes_stay_text(cli):
    model = model_from_text('g (float[n] "a=b:0") => (float[] file) { file = Relu("a=b:0") }')
    model.graph.node[0].output[0] = model.graph.output[0].name = "\x1b[2J[bold]"
    onnx.save(model, "m.onnx")
    for command in (["shapes", "--all"], ["run"]):
        text = cli(*command, "m.onnx", "--input", "a=b:0=5")
        assert "\\x1b[2J[bold]" in text
        assert "float32[5]" in text


def test_run_saves_what_litert_computes(cli):
    np.save("clip.npy", audio := noise(16000))
    cli("run", "example:yamnet", "--input", "waveform=clip.npy", "-o", "out.npz")
    want = run_in_litert(example_path("yamnet").read_bytes(), [audio])
    assert_same(list(np.load("out.npz").values()), want, 1e-3, 1e-3)


def test_optimize_at_fixed_sizes_leaves_no_shape_node(cli, tmp_path):
    report = cli(
        "optimize", "example:llama", "--input", "input_ids=1,7", "-o", "m.onnx", "--html", "m.html", "--json"
    )
    saved = onnx.load("m.onnx")
    assert "Shape" not in {node.op_type for node in saved.graph.node}
    assert report["nodes_after"] == sum(node.op_type != "Constant" for node in saved.graph.node)
    assert "<svg" in (tmp_path / "m.html").read_text()
    feeds = {"input_ids": np.arange(7)[None], "attention_mask": np.ones((1, 7), "int64")}
    assert_same(run_in_onnxruntime(saved, feeds), run_in_onnxruntime(str(example_path("llama")), feeds))


def test_resize_writes_a_static_model_that_matches_in_litert(cli, tmp_path):
    cli("resize", "example:yamnet", "--input", "waveform=48000", "-o", "m.tflite")
    graph = shapestep.load("m.tflite").module.graph
    assert all(isinstance(dim, int) for value in graph.values.values() for dim in value.declared.shape)
    files = (tmp_path / "m.tflite", example_path("yamnet"))
    assert_same(*(run_in_litert(path.read_bytes(), [noise(48000)]) for path in files))


def test_resize_can_make_a_static_model_dynamic(cli):
    onnx.save(model_from_text("g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }"), "static.onnx")
    cli("resize", "static.onnx", "--input", "x=batch,4", "-o", "m.onnx")
    assert run_in_onnxruntime("m.onnx", {"x": noise(3, 4)})[0].shape == (3, 4)


def test_lab_copies_the_tour_once_and_keeps_the_users_edits(cli, monkeypatch):
    launches = []
    monkeypatch.setattr(lab, "_launch", lambda *arguments: launches.append(arguments) or 0)
    cli("lab", "--no-browser")
    tour, forwarded, cell_to_run = launches[0]
    assert ("tour" in tour.name, forwarded, cell_to_run) == (True, ["--no-browser"], None)
    tour.write_text("edited")
    cli("lab", "example:yolo", "--dim", "H=64")
    assert tour.read_text() == "edited"
    assert "'H': 64" in json.loads(launches[1][0].read_text())["cells"][0]["source"]


def test_import_and_help_load_nothing_heavy():
    script = "import sys, shapestep.cli\ntry: shapestep.cli.main(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    heavy = {"onnx", "circle_schema", "wasmtime", "ipywidgets", "anywidget", "jupyterlab", "IPython"}
    assert "shapestep.cli.app" in loaded
    assert not heavy.intersection(loaded)
