"""What people type and where they send the output."""

import os
import shutil
import subprocess
import sys
import wave

import numpy as np
import onnx
import pytest

from shapestep.examples import example_path
from support.onnx_ops import model_from_text

COMMAND = [sys.executable, "-c", "from shapestep.cli import main; main()"]


@pytest.fixture
def yolo(tmp_path):
    return shutil.copyfile(example_path("example:yolo"), tmp_path / "mö del.ONNX")


@pytest.fixture
def clip(tmp_path):
    with wave.open(str(tmp_path / "clip.wav"), "wb") as file:
        file.setparams((1, 2, 44100, 0, "NONE", ""))
        file.writeframes(bytes(2 * 44100))
    return tmp_path / "clip.wav"


@pytest.mark.parametrize("command", ["run -o", "draw -o", "report -o", "reduce -o", "optimize --html"])
def test_no_output_replaces_the_model(cli, yolo, command):
    name, option = command.split()
    before = yolo.read_bytes()
    assert "Choose another name" in cli(name, yolo, option, yolo.name, code=2)
    assert yolo.read_bytes() == before


def test_no_output_replaces_weights_inputs_or_the_second_model(cli, yolo):
    onnx.save(onnx.load(yolo, "protobuf"), "m.onnx", save_as_external_data=True, location="m.data")
    np.savez("in.npz", image=np.zeros((1, 3, 32, 32), np.float32))
    assert "Choose another name" in cli("run", "m.onnx", "-o", "m.data", code=2)
    assert "Choose another name" in cli("run", "m.onnx", "--input", "in.npz", "-o", "in.npz", code=2)
    assert "Choose another name" in cli("report", "m.onnx", yolo, "-o", yolo, code=2)


def test_a_name_that_promises_another_format_is_remarked_on(cli):
    assert "does not convert" in cli("optimize", "example:yolo", "-o", "m.tflite")
    assert "does not convert" not in cli("resize", "example:yolo", "-o", "m.ONNX")
    assert ".svg or .html" in cli("draw", "example:yolo", "-o", "m.png", code=2)


@pytest.mark.parametrize("command", ["run", "optimize", "resize -o m.onnx", "compare example:yolo"])
def test_a_finding_that_stops_a_command_is_json_too(cli, command):
    name, *rest = command.split()
    result = cli(name, "example:yolo", *rest, "--dim", "H=250", "--json", code=1)
    assert (result["ok"], result["error"]) == (False, "ShapeError")
    assert "224 or 256" in result["message"]


def test_an_invalid_model_is_drawn_and_is_a_finding(cli, tmp_path):
    result = cli("draw", "example:yolo", "--dim", "H=250", "-o", "m.svg", "--json", code=1)
    assert result["diagnostics"][0]["node"] == "/Concat"
    assert (tmp_path / "m.svg").exists()


def test_one_dim_option_may_set_several(cli):
    result = cli("shapes", "example:yolo", "--dim", "H=64, W=max(32, H // 2),batch=1", "--json")
    assert result["inputs"]["image"] == [1, 3, 64, 32]


def test_a_missing_input_file_is_not_taken_for_a_shape(cli):
    assert "input file 'cat.jpg'" in cli("shapes", "example:yolo", "--input", "image=cat.jpg", code=2)


@pytest.mark.parametrize("command", ["shapes", "optimize", "compare", "resize -o m", "report -o m"])
def test_every_command_holds_a_clip_to_the_named_rate(cli, clip, command):
    said = cli(*command.split(), "example:yamnet", "--input", clip, "--sample-rate", 16000, code=2)
    assert "44100 Hz, not at the 16000 Hz" in said


def test_shapes_says_the_rate_of_a_clip(cli, clip):
    assert "at 44100 Hz" in cli("shapes", "example:yamnet", "--input", clip)


def test_audio_is_not_laid_out_as_an_image(cli, clip):
    assert "Audio does not fit" in cli("run", "example:yolo", "--input", clip, code=2)


def test_run_names_outputs_as_shapes_does(cli):
    assert "\nscores " in cli("run", "example:yamnet")


def test_run_counts_nans_apart_from_the_range(cli):
    onnx.save(model_from_text("g (float[3] x) => (float[3] y) { y = Sqrt(x) }"), "m.onnx")
    np.save("x.npy", [4.0, -1.0, 9.0])
    assert "2 to 3, and 1 NaN" in cli("run", "m.onnx", "--input", "x.npy")


def test_a_report_names_the_second_model_by_its_file_there(cli):
    text = cli("report", "example:llama_circle", "example:llama_miscompiled", "-o", "bug.zip")
    assert "'other.circle' lacks TRANSPOSE" in text


def test_the_overview_of_commands_cuts_no_sentence_short(cli):
    assert "...\n" not in cli("--help").partition("Commands:")[2]
    assert "[OTHER]\n" in cli("draw", "--help")


@pytest.mark.parametrize(("size", "code"), [(256, 0), (250, 1)])
def test_a_closed_pipe_leaves_the_exit_code_alone(size, code):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = ["shapes", "example:yolo", "--all", "--dim", f"H={size}"]
    done = subprocess.run([*COMMAND, *arguments], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (code, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_behind_stdout_is_said_in_one_line():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, "shapes", "example:yolo"], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 2
    assert done.stderr.splitlines() == [
        "Cannot print the result: No space left on device. Send it somewhere else."
    ]


def test_a_clip_or_a_report_in_place_of_the_model_is_told_where_it_goes(cli, clip):
    assert "Give it as an input" in cli("run", clip, code=2)
    cli("report", "example:yolo", "--dim", "H=250", "-o", "bug.zip")
    assert "shapestep replay" in cli("shapes", "bug.zip", code=2)


def test_the_contents_of_a_scalar_are_neither_a_shape_nor_rounded(cli):
    onnx.save(model_from_text("g (int64 n) => (int64 y) { y = Neg(n) }"), "m.onnx")
    assert "--value" in cli("shapes", "m.onnx", "--input", "n=10", code=2)
    assert "whole numbers" in cli("shapes", "m.onnx", "--value", "n=1.5", code=2)
    assert "-2 to -2" in cli("run", "m.onnx", "--value", "n=2.0")


def test_check_says_when_no_model_has_a_symbol(cli):
    said = cli("check", "example:yolo", "--dim", "h=64,W=64", "--stages", "load")
    assert "no symbol named 'h'. Did you mean 'H'?" in said
    assert "named 'W'" not in said


def test_a_baseline_with_a_mistyped_status_is_told_the_right_ones(cli, tmp_path):
    models = '{"example:yolo": {"load": {"status": "ok"}}}'
    (tmp_path / "b.json").write_text(f'{{"format": "shapestep-check", "version": 1, "models": {models}}}')
    assert "'passed', 'failed', 'not run'" in cli("check", "example:yolo", "--baseline", "b.json", code=2)
