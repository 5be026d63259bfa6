import numpy as np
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
