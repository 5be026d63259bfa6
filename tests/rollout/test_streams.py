"""Rollouts of recurrent and streaming models."""

import json
import wave

import numpy as np
import onnx
import pytest

import shapestep
from shapestep.cli import main
from support.onnx_ops import model_from_text

SUMMING = """g (float[b, n] audio, float[b, 1] h, int64 sr) => (float[] level, float[] carried)
    <int64[1] one = {1}> {
    sum = ReduceSum(audio, one) carried = Add(h, sum)
    rate = Cast<to=1>(sr) scaled = Div(carried, rate) level = Squeeze(scaled, one) }"""
SAMPLES = np.arange(1, 1001, dtype="int16")


def load(text):
    return shapestep.load(model_from_text(text))


@pytest.fixture
def wav(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(SAMPLES.tobytes())
    return tmp_path / "a.wav"


def running_sums(ends):
    return [SAMPLES[:end].sum(dtype=float) / 32768 / 8000 for end in ends]


def test_a_wav_is_cut_into_chunks_and_the_state_is_paired_by_formula(wav):
    rollout = load(SUMMING).override(dims={"n": 300}).rollout(9, feeds={"audio": wav})
    assert rollout.carry == {"carried": "h"}
    assert [step["level"].item() for step in rollout.outputs] == pytest.approx(
        running_sums([300, 600, 900, 1000])
    )
    assert rollout.failure is None and "4 of 9 steps, where the recording ends" in repr(rollout)


def test_chunks_may_overlap():
    rollout = load(SUMMING).rollout(3, feeds={"audio": [[1, 2, 3, 4, 5]]}, chunk=3, overlap=1)
    assert [rollout.feeds_at(step)["audio"].tolist() for step in range(3)] == [
        [[0, 1, 2]],
        [[2, 3, 4]],
        [[4, 5, 0]],
    ]


def test_the_command_takes_a_pairing_and_saves_the_outputs(wav, tmp_path, capsys):
    onnx.save(model_from_text(SUMMING), tmp_path / "m.onnx")
    words = f"rollout {tmp_path}/m.onnx --steps 2 --input audio={wav} --chunk 100 --carry carried=h --json"
    with pytest.raises(SystemExit) as stop:
        main([*words.split(), "-o", str(tmp_path / "out.npz")])
    printed = json.loads(capsys.readouterr().out)
    assert (stop.value.code, printed["carry"], printed["completed"], printed["failure"]) == (
        0,
        {"carried": "h"},
        2,
        None,
    )
    assert np.load(tmp_path / "out.npz")["level"].ravel() == pytest.approx(running_sums([100, 200]))


def test_a_sliding_window_has_a_closed_form():
    rollout = load("""g (float[1] x, float[n] past) => (float[] present)
        <int64[1] s = {-5}, int64[1] e = {99999999999}> {
        all = Concat<axis=0>(past, x) present = Slice(all, s, e) }""").rollout(8)
    sizes = [0, *(step["present"].size for step in rollout.outputs)]
    assert [rollout.forecast.sizes_at(t)["n"] for t in range(9)] == sizes == [0, 1, 2, 3, 4, 5, 5, 5, 5]
    assert rollout.forecast.formulas is not None and rollout.forecast.checked_through is None


def test_without_a_closed_form_the_forecast_says_how_far_it_looked():
    model = load("g (float[n] x) => (float[] y) { y = Concat<axis=0>(x, x) }").override(dims={"n": 1})
    rollout = model.rollout(3, {"y": "x"})
    assert rollout.forecast.sizes_at(10) == {"n": 1024} and rollout.outputs[-1]["y"].size == 8
    assert "no limit up to step 30" in repr(rollout)


def test_an_output_that_outgrows_its_input_is_foreseen():
    rollout = load(
        "g (float[1] x, float[3] past) => (float[] present) { present = Concat<axis=0>(past, x) }"
    ).rollout(3)
    assert (rollout.forecast.last_step, rollout.failure.step) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"carry": {}}, "every step would be the same"),
        ({"carry": {"level": "h"}}, "does not fit"),
        ({"carry": {"h": "carried"}}, "no input named 'carried'"),
        ({"feeds": {"audio": [[1, 2]]}, "chunk": 2, "overlap": 2}, "less than a chunk"),
        ({"steps": -1}, "how many times"),
    ],
)
def test_a_mistaken_argument_is_told_the_cause(arguments, said):
    with pytest.raises(shapestep.UsageError, match=said):
        load(SUMMING).rollout(**{"steps": 2} | arguments)
