import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import shapestep
from support.faults import layers, merged_heads, ops_of
from support.onnx_ops import noise, run_in_onnxruntime

LLAMA = "circle/llama_bmm_plain_dyn.circle"


@pytest.mark.parametrize(
    ("right", "wrong", "culprit"),
    [
        (LLAMA, "bug_llama_dyn_o1", "lacks TRANSPOSE '__main__.Fn::permute_4'"),
        (LLAMA, "bug_llama_dyn_slice", "has STRIDED_SLICE '__main__.Fn::slice_"),
        ("circle/merge_heads_dyn.circle", "bug_merge_heads_o1", "lacks TRANSPOSE '__main__.Fn::permute'"),
    ],
)
def test_compare_names_what_a_converter_got_wrong(cli, corpus, right, wrong, culprit):
    assert culprit in cli("compare", corpus / right, corpus / f"miscompiled/{wrong}.circle", code=1)


def test_compare_finds_nothing_between_a_model_and_itself(cli, corpus):
    assert cli("compare", corpus / LLAMA, corpus / LLAMA, "--json")["ok"]


def test_the_merged_heads_agree_at_length_one_only(cli, corpus):
    pair = corpus / "circle/merge_heads_dyn.circle", corpus / "miscompiled/bug_merge_heads_o1.circle"
    assert "agree" in cli("compare", *pair, "--dim", "length=1")
    assert cli("compare", *pair, "--json", code=1)["finding"]["sizes"] == {"length": 2}


def test_reduce_leaves_a_rotary_embedding_that_onnxruntime_refuses_too(cli, corpus):
    source = corpus / "onnx/llama3_kv_opset23_batch.onnx"
    result = cli("reduce", source, "--dim", "batch=2", "-o", "small.onnx", "--json")
    assert len(onnx.load("small.onnx").graph.node) <= 5
    assert "RotaryEmbedding" in cli("shapes", "small.onnx", *result["arguments"], code=1)

    def run(batch):
        shapes = shapestep.load("small.onnx").override(dims={"batch": batch, "seq": 3}).inputs.shapes
        return run_in_onnxruntime("small.onnx", {name: noise(*shape) for name, shape in shapes.items()})

    assert np.isfinite(run(batch=1)[0]).all()
    with pytest.raises(Exception, match="RotaryEmbedding"):
        run(batch=2)


def test_reduce_prints_the_arguments_with_which_its_files_fail(cli):
    onnx.save(merged_heads(), "right.onnx")
    onnx.save(merged_heads(transposed=False), "wrong.onnx")
    result = cli("reduce", "right.onnx", "wrong.onnx", "-o", "small.onnx", "--json")
    assert "permute" in cli("compare", *result["files"], *result["arguments"], code=1)


def test_reduce_takes_a_command(cli):
    onnx.save(layers(), "m.onnx")
    assert "6 nodes to 1" in cli("reduce", "m.onnx", "-o", "small.onnx", "--check", "! grep -q Tanh {}")
    assert ops_of(onnx.load("small.onnx")) == ["Tanh"]


def test_replay_exits_by_whether_it_gets_what_was_recorded(cli):
    assert "### Shape error at Concat" in cli(
        "report", "example:yolo", "--input", "1,3,250,250", "-o", "a.zip"
    )
    assert cli("replay", "a.zip", "--json")["reproduces"]
    cli("report", "example:yolo", "--check", "false {}", "-o", "b.zip")
    assert "does not reproduce" in cli("replay", "b.zip", "--check", "true {}", code=1)


def test_check_exits_1_on_a_regression_and_0_on_a_known_failure(cli):
    onnx.save(layers(), "m.onnx")
    Path("good.json").write_text(json.dumps(cli("check", ".", "--stages", "load", "--json")))
    Path("m.onnx").write_bytes(b"")
    assert "| m.onnx | passed → failed |" in cli(
        "check", ".", "--baseline", "good.json", "--markdown", code=1
    )
    Path("bad.json").write_text(Path("good.json").read_text().replace("passed", "failed"))
    assert "0 regressions" in cli("check", "m.onnx", "--baseline", "bad.json")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compare", "example:yolo", "example:yolo", "--runtime", "onnxruntime"], "only one of"),
        (["compare", "example:yolo", "gone.onnx"], "no file"),
        (["reduce", "example:yolo", "-o", "m.onnx"], "no failure to reduce"),
        (["reduce", "example:yolo", "-o", "no/folder/m.onnx"], "Create the folder"),
        (["replay", "gone.zip"], "no file"),
        (["check", "."], "Found no model"),
        (["check", "example:yolo", "--baseline", "gone.json"], "Make one with"),
    ],
)
def test_what_cannot_be_used_exits_2(cli, arguments, words):
    assert words in cli(*arguments, code=2)
    assert not list(Path().iterdir())
