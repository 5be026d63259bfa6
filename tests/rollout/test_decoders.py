"""Rollouts of decoders. onnxruntime, stepped by hand, gives the right tokens."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import shapestep
from shapestep.examples import example_path
from support.onnx_ops import model_from_text, noise, onnxruntime_session

WHISPER = Path(__file__).with_name("whisper_merged.onnx")
"""A merged decoder from optimum, with random weights and 24 positions."""
PROMPT = np.array([[3, 14, 15, 9, 26], [5, 35, 8, 9, 7]])


@pytest.fixture(scope="module")
def whisper():
    return shapestep.load(WHISPER).rollout(
        30, feeds={"input_ids": PROMPT, "encoder_hidden_states": noise(2, 7, 16)}
    )


def test_a_cached_decoder_gives_onnxruntimes_tokens():
    session, ids, tokens = onnxruntime_session(str(example_path("llama_kv"))), PROMPT, []
    names = [f"past_{part}_{layer}" for layer in (0, 1) for part in ("key", "value")]
    cache = [np.zeros((2, 2, 0, 16), "float32")] * 4
    for step in range(8):
        feeds = {
            "input_ids": ids,
            "attention_mask": np.ones((2, 5 + step), "int64"),
            **dict(zip(names, cache)),
        }
        logits, *cache = session.run(None, feeds)
        tokens.append(ids := logits[:, -1:].argmax(-1))
    rollout = shapestep.load("example:llama_kv").rollout(8, feeds={"input_ids": PROMPT})
    assert rollout.carry == {name.replace("past", "present"): name for name in names}
    assert rollout.tokens.tolist() == np.hstack(tokens).tolist()
    assert rollout.check_cache().ok and rollout.failure is None and rollout.forecast.last_step is None


def test_a_decoder_without_a_cache_gets_a_longer_prompt():
    session, ids = onnxruntime_session(str(example_path("llama"))), PROMPT
    for _ in range(3):
        (logits,) = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
        ids = np.hstack([ids, logits[:, -1:].argmax(-1)])
    rollout = shapestep.load("example:llama").rollout(3, feeds={"input_ids": PROMPT})
    assert rollout.tokens.tolist() == ids[:, 5:].tolist()
    assert rollout.check_cache().ok is None


def test_a_merged_decoder_keeps_its_encoder_cache_and_fails_where_onnxruntime_does(whisper):
    session, tokens = onnxruntime_session(str(WHISPER)), []
    outputs = [output.name for output in session.get_outputs()]
    feeds = {
        each.name: np.zeros((2, 2, 7 * ("encoder" in each.name), 8), "float32")
        for each in session.get_inputs()
    }
    feeds |= {
        "input_ids": PROMPT,
        "encoder_hidden_states": noise(2, 7, 16),
        "use_cache_branch": np.array([False]),
    }
    for step in range(20):
        logits, *present = session.run(None, feeds)
        tokens.append(logits[:, -1:].argmax(-1))
        fresh = {name: x for name, x in zip(outputs[1:], present) if step == 0 or "decoder" in name}
        feeds |= {name.replace("present", "past_key_values"): x for name, x in fresh.items()}
        feeds |= {"input_ids": tokens[-1], "use_cache_branch": np.array([True])}
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, feeds)
    assert whisper.tokens.tolist() == np.hstack(tokens).tolist()
    assert (whisper.completed, whisper.failure.step, whisper.failure.node.op) == (20, 20, "Gather")
    assert whisper.check_cache().ok


def test_the_forecast_needs_no_run():
    rollout = shapestep.load(WHISPER).override(dims={"decoder_sequence_length": 5}).rollout(30, run=False)
    forecast = rollout.to_dict()["forecast"]
    assert rollout.completed == 0 and forecast["last_step"] == 19
    assert forecast["sizes"]["past_decoder_sequence_length"] == "t + 4"
    memory = rollout.plot().points
    assert max(memory) == 19
    # A token adds 2 heads of 8 floats to 4 tensors, which go in and come out.
    assert memory[19] - memory[18] >= 2 * 4 * 2 * 8 * 4


def test_the_failing_step_opens_in_the_debugger_and_goes_into_a_report(whisper, tmp_path):
    session = whisper.debug().session
    assert session.inference.errors[0].node is whisper.failure.node
    whisper.report(tmp_path / "bug.zip")
    assert shapestep.replay(tmp_path / "bug.zip").reproduces
    with pytest.raises(shapestep.UsageError, match="to 20, which fails"):
        whisper.feeds_at(25)
    assert "Step 20 fails" in whisper._repr_html_()


def insert_after(graph, name, nodes):
    """Put nodes between a tensor and its readers. They read it as "unshifted"."""
    index = next(at for at, node in enumerate(graph.node) if name in node.output)
    graph.node[index].output[0] = "unshifted"
    nodes[-1].output[0] = name
    for offset, node in enumerate(nodes, 1):
        graph.node.insert(index + offset, node)


def test_an_off_by_one_in_the_cached_branch_is_found_and_named():
    proto = onnx.load(WHISPER)
    proto.graph.initializer.append(numpy_helper.from_array(np.array(1), "one"))
    branch = next(each.g for each in proto.graph.node[0].attribute if each.name == "then_branch")
    planted = [helper.make_node("Add", ["unshifted", "one"], [""], name="planted")]
    insert_after(branch, "/model/decoder/Tile_output_0", planted)
    check = shapestep.load(proto).rollout(4).check_cache()
    assert (check.ok, check.step, check.node.name) == (False, 1, "planted")


def test_positions_that_go_wrong_late_are_found_at_that_step():
    proto = onnx.load(example_path("llama_kv"))
    proto.graph.initializer.append(numpy_helper.from_array(np.array(7), "seven"))
    late = [
        helper.make_node("Div", ["sym_size_int_42", "seven"], ["extra"]),  # The length of the cache.
        helper.make_node("Sub", ["unshifted", "extra"], [""], name="planted"),
    ]
    insert_after(proto.graph, "add_28", late)
    check = shapestep.load(proto).rollout(6, feeds={"input_ids": PROMPT}).check_cache()
    assert (check.ok, check.step, check.node.name) == (False, 3, "planted")


def test_positions_that_index_a_table_set_the_last_step():
    proto = model_from_text("""
        g (int64[1, n] input_ids, int64[1, n] position_ids, float[1, p, 4] past)
        => (float[] logits, float[] present) {
            words = Gather(table, input_ids) places = Gather(rows, position_ids)
            logits = Add(words, places) present = Concat<axis=1>(past, logits) }""")
    proto.graph.initializer.extend(
        numpy_helper.from_array(noise(n, 4), name) for name, n in {"table": 4, "rows": 9}.items()
    )
    rollout = shapestep.load(proto).override(dims={"n": 3}).rollout(20)
    assert rollout.forecast.last_step == 6
    assert (rollout.failure.step, rollout.failure.node.op) == (7, "Gather")
