"""The Rollout and Tables tabs, through the messages that a browser sends."""

import wave
from pathlib import Path

import numpy as np
import pytest

import shapestep
from shapestep_widgets.server import Server
from support.onnx_ops import model_from_text
from support.widgets import Browser

WHISPER = Path(__file__).parents[1] / "rollout/whisper_merged.onnx"


@pytest.fixture
def open_tab():
    servers = []

    def opened(model, name):
        servers.append(Server(session := model.session()))
        browser = Browser(servers[-1])
        browser.do("show_tab", name=name)
        return browser, session

    yield opened
    for server in servers:
        server.close()


def shown(browser):
    return str(browser.state["tool"]["blocks"])


def test_the_counter_goes_to_the_failing_step_and_back_to_the_users_sizes(open_tab):
    browser, session = open_tab(
        shapestep.load(WHISPER).override(dims={"decoder_sequence_length": 5}), "rollout"
    )
    browser.do("start_rollout")
    assert "Go to step 20, which fails" in shown(browser)
    browser.do("go_to_rollout_step", value="3")
    assert session.inputs.sizes["past_decoder_sequence_length"] == 5 + 2
    browser.do("check_rollout")
    assert "4 steps agree" in shown(browser)
    browser.do("go_to_rollout_step", value=50)
    assert "Step 20 fails" in shown(browser) and browser.state["problems"]["has_errors"]
    assert "Steps go from 0" in browser.ask("go_to_rollout_step", value="-1")["error"]["message"]
    browser.do("end_rollout")
    assert session.inputs.sizes == {"decoder_sequence_length": 5} and not session.inputs.values


def test_changing_a_size_ends_the_rollout(open_tab):
    browser, _ = open_tab(shapestep.load("example:llama_kv"), "rollout")
    browser.do("start_rollout")
    browser.do("set_sizes", dims={"batch": 2})
    assert "Start a rollout" in shown(browser)


def test_a_fed_recording_is_cut_into_chunks_and_comes_back(open_tab, tmp_path):
    text = "g (float[1, n] audio, float[1, 1] h) => (float[] hn) { s = ReduceSum(audio) hn = Add(h, s) }"
    browser, session = open_tab(shapestep.load(model_from_text(text)), "rollout")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.full(1000, 2**14, "int16").tobytes())
    session.feed({"audio": tmp_path / "a.wav"})
    browser.do("start_rollout")
    browser.do("go_to_rollout_step", value=2)
    assert session.tensor("hn").item() == 3 * 256 * 0.5  # 32 ms at 8 kHz.
    browser.do("end_rollout")
    assert session.tensor("audio").shape == (1, 1000)


def test_a_row_of_a_table_selects_its_node(open_tab):
    model = shapestep.load("example:yolo").override(shapes={"image": [1, 3, 64, 64]})
    browser, _ = open_tab(model, "tables")
    table = browser.state["tool"]["blocks"][1]
    assert len(table["rows"]) == len(model.module.graph.nodes)
    assert table["rows"][0][-1] == model.nodes()[0]["flops"]
    browser.do("choose_table", value="tensors")
    table = browser.state["tool"]["blocks"][1]
    for index in (0, 1, -1):
        browser.do(table["actions"][index]["command"], **table["actions"][index]["args"])
    assert browser.server.view_state.selected is model.module.graph.nodes[-1]
