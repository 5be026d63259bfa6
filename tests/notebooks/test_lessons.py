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
    ],
    "6-bug-hunt": [
        "def is_broken(candidate): return len(candidate.module.graph.nodes) != len(good.module.graph.nodes)",
        "def is_broken(candidate): return not good.override(dims={'seq': 1}).compare(candidate).ok",
    ],
}

CLAIMS = {
    "1-tour": ["(6, 521)", "4 for 30961 to 38639", "3.0000002", "scores: float32[5, 521]"],
    "2-named-dims": ["float32[batch, seq, vocab_size]", "context=8", "logits: float32[1, 3, 100]"],
    "3-kv-cache": ["as [past]", "float32[1, 4, seq, past + seq]", "\nTrue\n"],
    "4-passes": ["The outputs are the same", "drop_same_shape at Transpose"],
    "5-resize": ["H % 32 == 0", "The outputs are the same"],
    "6-bug-hunt": [" agree.", "at seq=2", "permute_4", "to 2: TRANSPOSE and RESHAPE", "report reproduces"],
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
    answers = [*WRONG_ANSWERS[path.stem], solution]
    attempts = [nbformat.v4.new_code_cell(f"{answer}\n{by_id['check'].source}") for answer in answers]
    notebook.cells += attempts

    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    assert [claim for claim in CLAIMS[path.stem] if claim not in printed(lesson)] == []
    assert printed([by_id["check"]]).startswith("No answer yet")
    verdicts = [printed([attempt])[:7] for attempt in attempts]
    assert verdicts == ["Not yet"] * (len(attempts) - 1) + ["Correct"]


@each_lesson
def test_a_lesson_is_stored_with_its_outputs_and_nothing_of_the_machine(path):
    notebook, text = read(path), path.read_text(encoding="utf-8")
    nbformat.validate(notebook)
    assert [claim for claim in CLAIMS[path.stem] if claim not in printed(notebook.cells)] == []
    assert "random weights" in text
    assert not re.search(r'jupyter\.widget|"stderr"|"traceback"', text)
    assert not re.search(r"site-packages|/(home|tmp|work|Users)/", text)
    assert all(path.with_name(link).exists() for link in re.findall(r"\]\(([^)]+\.ipynb)\)", text))


def test_the_lessons_are_small_and_the_lab_opens_the_tour():
    assert [path.stem for path in LESSONS] == list(WRONG_ANSWERS)
    assert sum(path.stat().st_size for path in LESSONS) < 1_500_000
    assert "tour" in bundled_notebooks()[0].name
