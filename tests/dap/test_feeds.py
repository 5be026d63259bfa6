import numpy as np


def test_a_file_that_does_not_fit_a_new_size_is_announced_and_comes_back(editor, pairs, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3, 4]))
    editor.launch(pairs, inputs={"x": "x.npy"}, cwd=tmp_path, stopOnEntry=False)
    editor.ask("evaluate", "stopped", expression="n = 6", context="repl")
    assert "x.npy' is [4] and does not fit 'x', now [6]" in editor.output
    editor.ask("evaluate", "stopped", expression="n = 4", context="repl")
    assert editor.variable("Tensors", "in 0", "range")["value"] == "1.0 to 4.0"
