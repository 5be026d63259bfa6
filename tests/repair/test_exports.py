"""Static exports from torch, against what torch gives at other sizes."""

from pathlib import Path

import numpy as np
import pytest

import shapestep
from shapestep import ShapeError, UsageError
from shapestep.cli import main
from shapestep.repair import AmbiguousRepair
from support.random_networks import assert_close, runtime_of
from support.rewritten import ops_of

BAKED = Path(__file__).parents[1] / "support" / "baked"
IMAGE = ["batch", 3, "H", "W"]
FREED = {
    "classifier": ["batch", 3, 8, 8],
    "detector": IMAGE,
    "unet": IMAGE,
    "encoder_layer": ["batch", "seq", 24],
    "masked_attention": ["batch", "seq", 16],
    "crnn": ["batch", 1, 8, "W"],
    "llama": ["batch", "seq"],
    "windows": ["batch", "H", "W", 6],
}


def freed(name, shape=None):
    return shapestep.load(BAKED / f"{name}.onnx").override(shapes={"x": shape or FREED[name]})


def assert_gives_torchs_results(model, name):
    run = runtime_of(model)
    for case in range(3):
        stored = np.load(BAKED / f"{name}.{case}.npz")
        assert_close(run({"x": stored["in0"]}), [stored["out0"]], case)


@pytest.mark.parametrize("name", sorted(FREED.keys() - {"windows"}))
def test_a_repaired_export_gives_torchs_results_at_other_sizes(name):
    assert_gives_torchs_results(freed(name).repair().model, name)


def test_a_folded_table_limits_the_length():
    result = freed("masked_attention").repair()
    assert not result.model.override(dims={"seq": 9}).infer().errors
    assert result.model.override(dims={"seq": 10}).infer().errors
    assert any("seq <= 9" in each for each in result.assumptions)


def test_constants_serve_where_they_can():
    before = shapestep.load(BAKED / "classifier.onnx")
    assert ops_of(freed("classifier").repair().model) == ops_of(before)


def test_weights_that_fix_a_size_are_named_with_the_dims_that_can_be_repaired():
    with pytest.raises(
        ShapeError, match=r"(?s)H and W cannot be made dynamic, because of Gemm .*x=batch,3,8,8"
    ):
        freed("classifier_image", IMAGE).repair()


def test_a_second_export_settles_a_number_with_two_meanings():
    result = freed("windows").repair(like=BAKED / "windows.second.onnx")
    assert_gives_torchs_results(result.model, "windows")
    assert result.unconfirmed == [] and any("second export" in each for each in result.checks)


def test_without_one_the_user_chooses():
    with pytest.raises(AmbiguousRepair) as refusal:
        freed("windows").repair()
    questions = refusal.value.questions
    assert [sorted(each.readings.values()) for each in questions] == [
        ["[4, H // 4]", "[H // 4, 4]"],
        ["[4, W // 4]", "[W // 4, 4]"],
    ]
    chosen = {
        each.name: n for each in questions for n, text in each.readings.items() if text.endswith(", 4]")
    }
    assert_gives_torchs_results(freed("windows").repair(choose=chosen).model, "windows")
    with pytest.raises(UsageError, match="no choice named"):
        freed("windows").repair(choose={"nonsense": 1})


def test_a_second_export_of_another_network_is_refused():
    other = shapestep.load(BAKED / "windows.second.onnx")
    dense = next(node for node in other.module.graph.nodes if node.op == "Gemm")
    with pytest.raises(ShapeError, match="No repair agrees"):
        freed("windows").repair(like=other.edit(dense, inputs={1: np.eye(6, dtype=np.float32)}))
    with pytest.raises(UsageError, match="same sizes"):
        freed("windows").repair(like=BAKED / "windows.onnx")


def test_it_says_what_it_checked_and_what_nothing_confirms():
    with_table, bidirectional = freed("llama").repair(), freed("encoder_layer").repair()
    assert with_table.unconfirmed == bidirectional.unconfirmed == ["seq"]
    assert "each row of the batch equals that row alone" in str(bidirectional)
    assert "Nothing confirms the values at another seq" in str(bidirectional)
    assert bidirectional.to_dict()["exported"] == {"batch": 1, "seq": 4}


def test_each_change_is_a_step_of_a_session():
    result = freed("unet").repair()
    step = result.session().go("passes", 1)
    assert step.reason == result.steps[0].reason and "Resize" in step.title
    assert len(step.graph.nodes) > len(step.before.nodes)
    assert "[1, 4, 16, 16] is [batch, 4, H, W]" in result._repr_html_()


def test_the_command_repairs_and_lists_readings(capsys, tmp_path):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["repair", str(BAKED / "windows.onnx"), "--input", "x=batch,H,W,6", *map(str, arguments)])
        return stop.value.code, "".join(capsys.readouterr())

    code, text = call("--json")
    assert code == 1 and '"questions"' in text
    code, text = call("--like", BAKED / "windows.second.onnx", "-o", tmp_path / "out.onnx")
    assert code == 0 and "Made batch, H, W dynamic" in text
    assert_gives_torchs_results(shapestep.load(tmp_path / "out.onnx"), "windows")
    assert call("--choose", "x")[0] == 2
