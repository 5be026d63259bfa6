"""Repair, Pad, Edit and Cut, through the messages that a browser sends."""

from pathlib import Path

import pytest

import shapestep
from shapestep_widgets.server import Server
from support.rewritten import onnx_model
from support.widget_commands import controls
from support.widgets import Browser

BAKED = Path(__file__).parents[1] / "support" / "baked"


@pytest.fixture
def opened():
    servers = []

    def open_model(model):
        servers.append(Server(model.session()))
        return Browser(servers[-1])

    yield open_model
    for server in servers:
        server.close()


def use(browser, label, **given):
    control = next(each for each in controls(browser.state) if each["label"].startswith(label))
    return browser.do(control["command"], **control["args"], **given)


def model_of(browser):
    return shapestep.Model(browser.server.view_state.now.inputs)


def test_a_repair_can_be_cancelled_after_it_has_begun(opened):
    browser = opened(shapestep.load(BAKED / "classifier.onnx").override(shapes={"x": ["n", 3, 8, 8]}))
    worker, view_state = browser.server.worker, browser.server.view_state

    def cancel_midway(task, done, total):
        if done:
            worker.cancel()
        worker.progress(task, done, total)

    view_state.progress = cancel_midway
    assert browser.ask("repair_model")["error"]["cancelled"]
    assert browser.server.view_state is view_state


def test_a_frozen_size_is_repaired_and_each_change_can_be_stepped_through(opened):
    browser = opened(shapestep.load(BAKED / "classifier.onnx").override(shapes={"x": [3, 3, 8, 8]}))
    assert any(each["label"] == "Repair" for each in controls(browser.state["problems"]))
    use(browser, "Repair")
    assert model_of(browser).infer().shape("y")[0] == 3 and browser.state["problems"]["total"] == 0
    assert "equals that row alone" in str(browser.state)
    use(browser, "Step through")
    assert "batch" in browser.server.view_state.now.step.reason


def test_the_user_answers_each_open_question(opened):
    browser = opened(shapestep.load(BAKED / "windows.onnx").override(shapes={"x": [1, "H", "W", 6]}))
    for label in ("Repair", "[H // 4, 4]", "[W // 4, 4]"):
        use(browser, label)
    assert not model_of(browser).override(dims={"H": 8, "W": 12}).infer().errors


def test_a_refusal_is_shown_where_the_button_was(opened):
    browser = opened(shapestep.load(BAKED / "classifier_image.onnx").override(shapes={"x": [1, 3, "H", "W"]}))
    use(browser, "Repair")
    assert "cannot be made dynamic, because of Gemm" in str(browser.state)


def test_padding_is_offered_beside_the_nearest_sizes(opened):
    browser = opened(shapestep.load("example:yolo").override(dims={"H": 250, "W": 250}))
    use(browser, "Make the model pad")
    assert model_of(browser).inputs.sizes == {"H": 250, "W": 250} and not model_of(browser).infer().errors


@pytest.fixture
def chain(opened):
    body = "r = Reshape(x, t) p = Transpose<perm=[1,0]>(r) y = Relu(p)"
    return opened(shapestep.load(onnx_model("(float[n,6] x) => (float[] y)", body, t=[-1, 3])))


def select(browser, index):
    browser.do("reveal", node=model_of(browser).module.graph.nodes[index].id)


def test_shapes_follow_an_edit_and_undo_takes_it_back(chain):
    def shape():
        return str(model_of(chain).infer().shape("y"))

    select(chain, 0)
    use(chain, "Edit", value=True)
    use(chain, "shape", value="-1, 2")
    assert shape() == "(2, 3 * n)"
    select(chain, 1)
    use(chain, "perm", value="[0, 1]")
    assert shape() == "(3 * n, 2)"
    use(chain, "Show all edits", value=True)
    assert len(chain.server.view_state.scene.diff.changed) == 2
    use(chain, "Undo")
    assert shape() == "(2, 3 * n)"
    assert "error" in chain.ask(
        "edit_constant", node=model_of(chain).module.graph.nodes[0].id, index=1, value="x"
    )


def test_the_part_between_the_marked_tensors_opens(chain):
    select(chain, 0)
    use(chain, "Cut from here", value=True)
    select(chain, 1)
    use(chain, "Cut to here", value=True)
    use(chain, "Open the part")
    assert [node.op for node in model_of(chain).module.graph.nodes] == ["Transpose"]
