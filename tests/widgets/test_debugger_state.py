"""The debugger's view models, without a browser."""

import gc
import threading
import weakref

import pytest

import shapestep
from shapestep.draw import render
from shapestep.examples import EXAMPLES
from shapestep_widgets.panels.loading import complete_path
from shapestep_widgets.server import Server
from support.large import residual_chain
from support.onnx_files import parse
from support.widgets import Browser, branching, layered, looping


def opened(source):
    return Browser(Server(shapestep.load(source).session()))


def dims_of(row):
    return [(dim["text"], dim["value"]) for dim in row["dims"]]


@pytest.mark.parametrize("name", ["yamnet", "llama_kv", "llama_circle"])
def test_every_panel_describes_steps_of_every_phase(name):
    browser = opened(f"example:{name}")
    for phase in ("shapes", "passes", "run"):
        browser.do("enter", phase=phase)
        last = browser.state["timeline"]["last"]
        for position in (1, last // 2, last):
            browser.do("go", position=position)
            assert browser.state["timeline"]["position"] == min(position, last)
            assert browser.state["inspector"]["step"]["reason"]
            assert browser.state["picture"]["svgs"][0].startswith("<svg")


def test_a_step_sends_marks_but_not_the_picture_again():
    browser = opened("example:yolo")
    browser.do("move", how="forward")
    sent = browser.ask("move", how="forward")["state"]
    assert "marks" in sent
    assert not {"picture", "inputs", "passes"} & sent.keys()


def test_formulas_stay_true_at_a_size_that_breaks_a_requirement():
    browser = opened("example:yolo")
    browser.do("set_sizes", dims={"H": 250})
    resized, skipped = browser.state["inspector"]["groups"][0]["rows"]
    assert dims_of(resized)[2] == ("2 * (H // 32)", str(2 * (250 // 32)))
    assert dims_of(skipped)[2] == ("H // 16", str(250 // 16))


def test_a_slider_stops_at_valid_sizes_only_and_shows_an_upper_limit():
    height = next(s for s in opened("example:yolo").state["inputs"]["symbols"] if s["name"] == "H")
    assert height["stops"] == [*range(32, height["end"] + 1, 32)]
    limited = Browser(Server(shapestep.load(looping()).override(assume="n <= 40").session()))
    (symbol,) = limited.state["inputs"]["symbols"]
    assert symbol["stops"][-1] == 40 < symbol["end"]


def test_a_chain_follows_a_change_of_size():
    browser = opened("example:wav2vec2")
    browser.do("why", tensor="logits", axis=1)
    browser.do("set_sizes", dims={"samples": 16000})
    assert browser.state["inspector"]["answer"]["rows"][-1]["formula"].endswith(f"= {(16000 - 80) // 320}")


def test_flops_are_summed_from_formulas_without_a_run():
    model = parse("g (float[n, 8] a, float[8, 4] b) => (float[n, 4] y) { y = MatMul(a, b) }")
    browser = opened(model)
    browser.do("set_sizes", dims={"n": 5})
    browser.do("colour_by", metric="flops")
    assert browser.state["marks"]["heat"]["note"] == f"{2 * 5 * 8 * 4} FLOPs in all at n=5"
    assert not browser.server.view_state.session.has_worked_on("run")


def test_a_nameless_node_takes_a_breakpoint_of_its_own():
    browser = opened(residual_chain(9))
    browser.do("go", position=5)
    browser.do("toggle_breakpoint", kind="node", target=browser.state["inspector"]["node"]["breakpoint"])
    browser.do("go", position=0)
    browser.do("move", how="resume")
    assert browser.state["timeline"]["position"] == 5


def test_a_pass_that_is_switched_off_and_on_keeps_its_place():
    browser = opened("example:yolo")
    session = browser.server.view_state.session
    before = session.pass_options.passes
    browser.do("switch_pass", name=before[2].name, on=False)
    assert session.pass_options.passes == (*before[:2], *before[3:])
    browser.do("switch_pass", name=before[2].name, on=True)
    assert session.pass_options.passes == before


@pytest.mark.parametrize("command", ["reduce", "write_report"])
def test_a_report_is_never_of_other_rewrites_than_those_that_were_compared(command):
    browser = opened(layered())
    browser.do("look_for", against="passes")
    browser.do("skip_rewrite", number=1)
    assert "Undo the skips" in browser.ask(command)["error"]["message"]


def test_the_listing_has_shapes_inside_branches():
    browser = opened(branching())
    browser.do("set_display", display="text")
    assert "twice: float32[2 * n] = Concat" in str(browser.state["listing"])


def test_finding_a_node_in_a_branch_that_does_not_run_leads_to_its_if_and_says_why():
    browser = opened(branching())
    browser.do("set_contents", name="use_cache_branch", text="false")
    (match,) = browser.do("search", text="Concat")["matches"]
    assert "does not run" in browser.ask("reveal", **match["target"])["error"]["message"]
    assert browser.state["inspector"]["node"]["op"] == "If"


def test_each_phase_remembers_its_place():
    browser = opened("example:yolo")
    browser.do("go", position=7)
    browser.do("enter", phase="run")
    browser.do("enter", phase="shapes")
    assert browser.state["timeline"]["position"] == 7


def test_typed_contents_resolve_a_shape_that_depends_on_data():
    browser = opened(parse("g (int64[2] size) => (float[a, b] y) { y = ConstantOfShape(size) }"))
    browser.do("set_contents", name="size", text="2, 5")
    assert browser.server.view_state.session.inference.shape("y") == (2, 5)
    browser.do("set_contents", name="size", text="")
    assert not browser.server.view_state.session.inputs.values


@pytest.mark.parametrize(
    ("command", "args", "words"),
    [
        ("load", {"source": "no/such.onnx"}, "no/such.onnx"),
        ("diff_with", {"source": "example:yolp"}, "yolo"),
        ("set_sizes", {"dims": {"n": "3 +"}}, "3 +"),
        ("set_shape", {"name": "x", "text": "1, 2"}, "1 dim"),
        ("set_contents", {"name": "x", "text": "one"}, "no list of numbers"),
        ("set_sample_rate", {"rate": None}, "16000"),
        ("assume", {"text": "m > 1"}, "no symbol named 'm'"),
        ("load_reduced", {}, "Press Reduce"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(command, args, words):
    browser = opened(looping())
    reply = browser.ask(command, **args)
    assert words in reply["error"]["message"]
    assert "details" not in reply["error"]
    assert reply["state"] == {}


def test_cancelling_stops_the_running_job_and_leaves_the_session_usable():
    browser = opened(residual_chain(3000))
    session, has_begun, is_cancelled = browser.server.view_state.session, threading.Event(), threading.Event()

    @shapestep.rewrite(on="Relu")
    def stall(op, facts):
        has_begun.set()
        is_cancelled.wait()
        return shapestep.Declined("it only waits")

    session.set_passes([stall, "default"])
    browser.server.receive(
        browser.connection, {"id": "slow", "command": "enter", "args": {"phase": "passes"}}
    )
    assert has_begun.wait(60)
    browser.server.receive(browser.connection, {"command": "cancel"})
    is_cancelled.set()
    browser.do("move", how="forward")
    assert next(m for m in browser.messages if m.get("id") == "slow")["error"]["cancelled"]
    assert (session.phase, session.position) == ("shapes", 1)


def test_a_cell_moves_the_session_while_a_picture_is_laid_out(monkeypatch):
    browser = opened(looping())
    session, has_begun, has_moved = browser.server.view_state.session, threading.Event(), threading.Event()

    def slow_render(view, **options):
        has_begun.set()
        assert has_moved.wait(60)
        return render(view, **options)

    monkeypatch.setattr("shapestep_widgets.scene.render", slow_render)
    browser.server.receive(browser.connection, {"id": 0, "command": "set_sizes", "args": {"dims": {"n": 3}}})
    assert has_begun.wait(60)
    session.break_on("op", "Abs")
    session.go(position=3)
    has_moved.set()
    browser.server.worker.wait()
    drawn = next(message for message in browser.messages if message.get("id") == 0)
    assert "error" not in drawn
    assert drawn["state"]["inspector"]["step"]["title"] == "Inputs"
    assert (browser.state["timeline"]["position"], len(browser.state["breakpoints"]["set"])) == (3, 2)


def test_a_large_graph_gets_a_small_first_picture():
    assert opened(residual_chain(9000)).state["picture"]["svgs"][0].count('class="ss-box') <= 100


def test_paths_complete_to_folders_and_models(tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("model.ONNX", "memo.txt", "other.tflite"):
        (tmp_path / name).touch()
    assert complete_path(f"{tmp_path}/m") == [f"{tmp_path}/model.ONNX", f"{tmp_path}/more/"]
    assert complete_path(f"{tmp_path}/nowhere/") == []


def test_the_debuggers_model_is_the_one_at_the_step():
    debugger = shapestep.debug(residual_chain(9))
    debugger.session.go("passes", 2)
    assert [node.op for node in debugger.model.module.graph.nodes].count("Identity") == 1
    debugger.close()


def test_an_empty_debugger_offers_the_examples_and_says_that_it_has_no_session():
    debugger = shapestep.debug()
    assert [example["name"] for example in Browser(debugger._server).state["model"]["examples"]] == [
        *EXAMPLES
    ]
    with pytest.raises(shapestep.UsageError, match="no model open"):
        debugger.as_code()
    debugger.close()


def test_a_closed_debugger_frees_its_model():
    debugger = shapestep.debug(looping())
    panel, graph = debugger.panel("graph"), weakref.ref(debugger.session.module.graph)
    browser = Browser(debugger._server)
    browser.do("go", phase="run", position=2)
    browser.do("sizes", request={})
    debugger.close()
    gc.collect()
    assert graph() is None
    assert panel.comm is None
