"""Runs the manual: each page's Python and `shapestep` commands in order, in an empty folder.

A `text` block straight after a snippet is what it prints. A line of `...` stands for lines left out.
"""

import ast
import inspect
import re
import shlex
from pathlib import Path

import pytest

import shapestep
from shapestep.cli import main
from shapestep.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPET = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
SERVERS = ("lab", "dap")


def each_page_with(pattern):
    pages = [page for page in PAGES if re.search(pattern, page.read_text())]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_as_a_cell(code, namespace):
    statements = ast.parse(code).body
    last = statements.pop() if isinstance(statements[-1], ast.Expr) else None
    exec(compile(ast.Module(statements, []), "<manual>", "exec"), namespace)
    if (
        last
        and (value := eval(compile(ast.Expression(last.value), "<manual>", "eval"), namespace)) is not None
    ):
        print(repr(value))


def run_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["shapestep"] and words[1] not in SERVERS:
            with pytest.raises(SystemExit) as stop:
                main(words[1:])
            assert stop.value.code in (0, 1), line


@each_page_with(SNIPPET)
def test_snippets_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    if "\nimport torch\n" in page.read_text():
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code, shown in SNIPPET.findall(page.read_text()):
        run_as_a_cell(code, namespace) if language == "python" else run_commands(code)
        printed = " ".join("".join(capsys.readouterr()).split())
        for line in shown.splitlines():
            assert " ".join(line.strip(" .").split()) in printed, f"{code}\nprinted\n{printed}"


@each_page_with(LINK)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in LINK.findall(prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[\w-]+\.md)", PAGES[0].read_text())
    assert {ROOT / path for path in listed} == set(PAGES[1:])


def test_the_api_page_has_every_public_name():
    methods = [
        name for name, item in vars(shapestep.Model).items() if inspect.isfunction(item) and name[0] != "_"
    ]
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in (*shapestep.__all__, *methods) if not re.search(f"`{name}[`(]", page)] == []


def test_the_command_line_page_has_every_command():
    listed = re.findall(r"^\| `([a-z]+)[ `]", (ROOT / "docs/cli.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(each.name or each.callback.__name__ for each in app.registered_commands)
