import numpy as np
import onnx
import onnx.parser
import pytest

from support.editor import Refused


def test_variables_show_shapes_symbols_and_requirements(editor, pairs):
    editor.launch(pairs, assume=["n >= 4"])
    editor.move("next", "next", "next")
    assert editor.variable("Tensors", "out 0")["value"] == "float32[n // 2, 2]  # pairs"
    chain = editor.children(editor.variable("Tensors", "out 0", "axis 0"))
    assert [chain[0]["value"], chain[-1]["value"]] == ["n", "n // 2"]
    assert editor.variable("Symbols", "n")["value"] == "free"
    assert "Reshape" in editor.variable("Requirements", "n % 2 == 0")["value"]
    assert editor.variable("Requirements", "n >= 4")["value"] == "assumed"


def test_a_run_shows_the_data_of_an_input_file_page_by_page(editor, pairs, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1, 601, dtype=np.float32))
    editor.launch(pairs, inputs={"x": "x.npy"}, cwd=tmp_path, stopOnEntry=False)
    assert editor.variable("Symbols", "n")["value"] == "600"
    assert editor.variable("Tensors", "in 0", "range")["value"] == "1.0 to 600.0"
    data = editor.variable("Tensors", "in 0", "data")
    assert data["indexedVariables"] == 300
    (row,) = editor.children(data, filter="indexed", start=200, count=1)
    assert (row["name"], row["value"]) == ("[200]", "float32[2] = [401., 402.]")
    assert float(editor.evaluate("y[1, -1]")) == pytest.approx(np.log(4))


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("pairs", "float32[n // 2, 2]"),
        ('"y".shape', "[n // 2, 2]"),
        ("y.shape[1] * x.shape[-1] + 1", "2 * n + 1"),
        ("n//1", "n"),
        ("n % 2 == 0", "True"),
        ("n < 0", "False"),
        ("n > 8", "not proved either way: n >= 9"),
    ],
)
def test_the_console_evaluates_tensors_and_formulas(editor, pairs, expression, result):
    editor.launch(pairs)
    assert editor.evaluate(expression) == result


def test_the_console_explains_a_dim(editor, pairs):
    editor.launch(pairs)
    assert "Reshape 'Reshape', axis 0" in editor.evaluate("why y 0")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("pair", "Did you mean 'pairs'"),
        ("m + 1", "no symbol or tensor named 'm'"),
        ("y.shape[2]", "no known axis 2"),
        ("y[99]", "Cannot take"),
        ("print(1)", "Cannot read"),
    ],
)
def test_the_console_says_what_it_cannot_read(editor, pairs, expression, message):
    editor.launch(pairs)
    with pytest.raises(Refused, match=message):
        editor.evaluate(expression)


def test_setting_a_symbol_leads_to_the_failure_and_back(editor, pairs):
    editor.launch(pairs)
    editor.move("next")
    assert editor.ask("evaluate", "stopped", expression="n = 7", context="repl")["reason"] == "exception"
    symbols = editor.variable("Symbols")["variablesReference"]
    editor.ask("setVariable", "stopped", variablesReference=symbols, name="n", value="8")
    assert editor.line.startswith("once: float32[8]")


def test_a_hover_changes_nothing(editor, pairs):
    editor.launch(pairs)
    with pytest.raises(Refused):
        editor.evaluate("n = 8", "hover")
    assert editor.evaluate("n") == "n"


def test_a_slice_shows_its_values(editor, pairs):
    editor.launch(pairs, values={"x": list(range(1, 25))})
    assert editor.evaluate("pairs[1:11, 0]").endswith("[ 3., 5., 7., 9., 11., 13., 15., 17., 19., 21.]")


def test_a_client_that_gives_no_count_gets_all_rows(editor, pairs):
    editor.launch(pairs, dims={"n": 2400}, stopOnEntry=False)
    assert len(editor.children(editor.variable("Tensors", "in 0", "data"))) == 1200


@pytest.mark.parametrize(
    ("condition", "answer"),
    [
        ("n % 2 == 0", "True at every valid size"),
        ("n % 4 == 0", "True at n=8, but False at n="),
        ("pairs.shape[0] == 5", "False at n=8, but True at n=10"),
    ],
)
def test_a_condition_at_given_sizes_says_how_far_it_holds(editor, pairs, condition, answer):
    editor.launch(pairs, dims={"n": 8}, stopOnEntry=False)
    assert editor.evaluate(condition).startswith(answer)


def test_an_assumption_can_be_taken_back(editor, pairs):
    editor.launch(pairs, assume=["n >= 4", "n <= 64"])
    editor.ask("evaluate", "stopped", expression="unassume n > 3", context="repl")
    assert editor.evaluate("n >= 4").startswith("not proved") and editor.evaluate("n <= 64") == "True"
    with pytest.raises(Refused, match="no assumption"):
        editor.evaluate("unassume n >= 4")
    editor.ask("evaluate", "stopped", expression="unassume", context="repl")
    assert editor.evaluate("n <= 64").startswith("not proved")


def test_a_hover_in_the_branch_that_did_not_run_shows_that_branchs_tensor(editor, tmp_path):
    text = """<ir_version: 9, opset_import: ["": 18]> main (float[n] x, bool flag) => (float[m] y) {
        y = If(flag) <
            then_branch = a () => (float[m] out) { t = Concat<axis=0>(x, x)  out = Neg(t) },
            else_branch = b () => (float[m] out) { t = Concat<axis=0>(x, x, x)  out = Neg(t) }>
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "merged.onnx")
    sizes = ["[2]", "[3]"]
    for flag in (True, False):
        editor.launch(tmp_path / "merged.onnx", dims={"n": 1}, values={"flag": flag}, phase="run")
        editor.move("next", "stepIn")
        names = [line.strip().partition(" ")[0].rstrip(":") for line in editor.lines if "Concat" in line]
        assert all(size in editor.evaluate(name, "hover") for name, size in zip(names, sizes, strict=True))
