"""The lessons run, their exercises tell right from wrong, and they read well as stored.

A lesson's cells with the ids "exercise", "check" and "solution" make its exercise.
"""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from shapestep.cli.lab import bundled_notebooks

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)

WRONG_ANSWERS = {
    "1-tour": [
        "def patches(samples): return samples // 7680",
        "def patches(samples): return 1 - (15600 - max(samples, 15600)) // 7680",
    ],
    "2-named-dims": [
        "def split_heads(x): return x.reshape('batch', 'seq', 4, 16)",
        "def split_heads(x): return x.reshape('batch', 4, 'seq', 16)",
    ],
    "3-kv-cache": [
        "def cache_bytes(tokens): return 2 * 2 * 4 * tokens * 16 * 4",
        "def cache_bytes(tokens): return 1536",
    ],
    "4-passes": [
        "drop_idle_transpose = drop_same_shape",
        """
@rewrite(on="Transpose")
def drop_idle_transpose(op, facts):
    return Patch.bypass(op.node, op.node.input(0))""",
        """
@rewrite(on="Transpose")
def drop_idle_transpose(op, facts):
    if list(op.node.attrs["perm"]) == sorted(op.node.attrs["perm"]):
        return Patch.bypass(op.node, op.node.input(0))""",
    ],
    "5-resize": [
        "def source_index(i, old, new): return i * old // new",
        "def source_index(i, old, new): return round(i * (old - 1) / (new - 1))",
        "def source_index(i, old, new): return round((i + 0.5) * old / new - 0.5)",
    ],
    "6-bug-hunt": [
        "def is_broken(candidate): return len(candidate.module.graph.nodes) != len(good.module.graph.nodes)",
        "def is_broken(candidate): return not good.override(dims={'seq': 1}).compare(candidate).ok",
    ],
    "7-repair": ["target = [1, -1, 32]", "target = [0, 6, -1]"],
    "8-accuracy": [
        "def scale_for(values): return values.max() / 127",
        "def scale_for(values): return np.abs(values).max() / 64",
    ],
}

RIGHT_ANSWERS = {
    "2-named-dims": ["def split_heads(x): return x.reshape(('batch', 'seq', 4, 16)).transpose((0, 2, 1, 3))"],
    "7-repair": ["target = [0, -1, 32]"],
}
"""Besides each lesson's own solution."""

CLAIMS = {
    "1-tour": ["(6, 521)", "4 for 30961 to 38639", "3.0000002", "scores: float32[5, 521]"],
    "2-named-dims": ["float32[batch, seq, vocab_size]", "context=8", "logits: float32[1, 3, 100]"],
    "3-kv-cache": ["as [past]", "float32[1, 4, seq, past + seq]", "\nTrue\n", "agree with one pass", "is 59"],
    "4-passes": ["The outputs are the same", "drop_same_shape at Transpose"],
    "5-resize": ["H % 32 == 0", "The outputs are the same"],
    "6-bug-hunt": [" agree.", "at seq=2", "permute_4", "to 2: TRANSPOSE and RESHAPE", "report reproduces"],
    "7-repair": ["batch * seq == 6", "Nothing confirms the values at another seq", "batch can be repaired"],
    "8-accuracy": ["are clipped", "side      5.3 dB alone"],
}
"""What each lesson's text says that its cells show."""


def read(path):
    return nbformat.read(path, as_version=4)


def printed(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return "\n".join(output.get("text") or output.data.get("text/plain", "") for output in outputs)


@each_lesson
def test_a_lesson_runs_and_its_check_accepts_only_a_right_answer(path, tmp_path):
    notebook = read(path)
    lesson = list(notebook.cells)
    by_id = {cell.id: cell for cell in lesson}
    solution = re.search(r"```python\n(.*)```", by_id["solution"].source, re.DOTALL)[1]
    wrong, right = WRONG_ANSWERS[path.stem], [*RIGHT_ANSWERS.get(path.stem, ()), solution]
    attempts = [nbformat.v4.new_code_cell(f"{answer}\n{by_id['check'].source}") for answer in wrong + right]
    notebook.cells += attempts

    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    assert [claim for claim in CLAIMS[path.stem] if claim not in printed(lesson)] == []
    assert printed([by_id["check"]]).startswith("No answer yet")
    verdicts = [printed([attempt])[:7] for attempt in attempts]
    assert verdicts == ["Not yet"] * len(wrong) + ["Correct"] * len(right)


@each_lesson
def test_a_lesson_is_stored_with_its_outputs_and_nothing_of_the_machine(path):
    notebook, text = read(path), path.read_text(encoding="utf-8")
    nbformat.validate(notebook)
    assert [claim for claim in CLAIMS[path.stem] if claim not in printed(notebook.cells)] == []
    assert "random weights" in text
    assert not re.search(r'jupyter\.widget|"stderr"|"traceback"', text)
    assert not re.search(r"site-packages|/(home|tmp|work|Users)/", text)
    assert all(path.with_name(link).exists() for link in re.findall(r"\]\(([^)]+\.ipynb)\)", text))
    sources = re.findall(r"\]\(([^)]+\.py)\)", text)
    assert sources and all((path.parent / link).exists() for link in sources)


@each_lesson
def test_each_cell_that_asks_to_be_run_works_alone(path):
    for cell in read(path).cells:
        if "Run this cell" in str(cell.get("outputs")):
            exec(cell.source, {})


def test_the_tour_opens_on_the_debugger():
    assert "Run this cell" in str(read(LESSONS[0]).cells[1].outputs)


def test_the_lessons_are_small_and_the_lab_opens_the_tour():
    assert [path.stem for path in LESSONS] == list(WRONG_ANSWERS)
    assert sum(path.stat().st_size for path in LESSONS) < 1_500_000
    assert "tour" in bundled_notebooks()[0].name
