"""The parts of a report that people read: Markdown for an issue, an HTML page and a notebook."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shapestep.compare.case import Case
from shapestep.compare.finding import Finding
from shapestep.draw import (
    Picture,
    describer,
    diff_view,
    figure,
    html_page,
    picture_of,
)
from shapestep.execute import InputFile
from shapestep.infer import fact_text, infer
from shapestep.ir.diff import diff_graphs
from shapestep.markup import details, element, table
from shapestep.report.manifest import INPUTS
from shapestep.runtimes.runtime import COMMAND, EXAMPLE_COMMAND
from shapestep.session import Session
from shapestep.session.script import notebook_of
from shapestep.session.steps import RewriteStep, Step
from shapestep.text import counted, printable_lines

_MOST_LISTED = 30
_TITLES = {
    "shape": "Shape error",
    "run": "Failure while running",
    "divergence": "Results differ",
    "rounding": "Amplified rounding",
    "pass": "Faulty pass",
    "check": "Failed check",
}
_PRIVATE = "Weights, inputs and names are scrambled. The failure was confirmed after that. Kept:"


def picture_of_case(case: Case, finding: Finding | None) -> Picture:
    """The diff of two models, or else the graph around the failing node."""
    inference, failing = case.inference, finding.anchor if finding else None
    if case.other is not None:
        return picture_of(
            inference.symbolic, infer(case.other.module, case.other.symbolic()), failing=failing
        )
    return picture_of(inference, failing=failing)


@dataclass(frozen=True)
class Pages:
    case: Case
    finding: Finding | None
    clean_bill: str
    manifest: Mapping[str, Any]
    repro_usage: Sequence[str] = ()
    """The shell lines that run the report's repro.py, if it has one."""

    @property
    def _title(self) -> str:
        if self.finding is None:
            return "No failure"
        op, stage = self.finding.op, self.finding.stage
        title = f"Failure to {stage}" if stage and stage != "result" else _TITLES[self.finding.kind]
        # Markdown has no sure way to quote a heading, and a custom op's name is the model's text.
        return title + (f" at {op}" if op and re.fullmatch(r"[A-Za-z]\w*", op) else "")

    @property
    def _message(self) -> str:
        return "\n".join(
            [self.finding.message if self.finding else f"{self.clean_bill}.", *self.manifest["notes"]]
        )

    @property
    def _facts(self) -> list[tuple[str, str]]:
        case, finding, manifest = self.case, self.finding, self.manifest
        rows = [("Expected", finding.expected), ("Seen", finding.seen)] if finding else []
        rows += [("Stage", finding.stage)] if finding and finding.stage else []
        for title, inputs in (("Model", case.inputs), ("Other", case.other)):
            if inputs is not None:
                size = counted(len(inputs.module.graph.nodes), "node")
                rows.append((title, f"{manifest[title.lower()]['file']}, {size}"))
        rows += [("Input", f"{v.name}: {case.inference.fact(v)}") for v in case.graph.inputs if not v.default]
        rows.append(("Data", INPUTS if case.feeds else f"made from seed {case.seed}"))
        rows += [("Passes", ", ".join(passes))] if (passes := manifest["test"].get("passes")) else []
        return [*rows, ("Versions", ", ".join(" ".join(pair) for pair in manifest["versions"].items()))]

    @property
    def _listing(self) -> str:
        """The nodes with symbolic shapes, if they are few enough to read."""
        inference, nodes = self.case.inference.symbolic, self.case.graph.nodes
        lines = []
        for node in nodes if len(nodes) <= _MOST_LISTED else ():
            results = ", ".join(value.name for value in node.results)
            operands = ", ".join(value.name if value else "-" for value in node.inputs)
            shapes = ", ".join(fact_text(inference.fact(v), inference.abbreviations) for v in node.results)
            lines.append(f"{results} = {node.op}({operands})  {shapes}")
        return "\n".join(lines)

    @property
    def _kept(self) -> str:
        return "\n".join(textwrap.fill(line, 110, subsequent_indent="  ") for line in self.manifest["kept"])

    @property
    def _replay(self) -> str:
        own = " --check 'COMMAND {}'" if self.manifest["test"]["kind"] == "check" else ""
        own += f" --runtime {EXAMPLE_COMMAND!r}" if self.manifest["test"].get("runtime") == COMMAND else ""
        return f"shapestep replay REPORT.zip{own}"

    @property
    def _ways_to_reproduce(self) -> list[tuple[str, str]]:
        if not self.repro_usage:
            return [("To see it again, with the attached file:", self._replay)]
        script = ("To see it again, unpack the attached file and run:", "\n".join(self.repro_usage))
        return [script, ("Or, with shapestep:", self._replay)]

    def markdown(self) -> str:
        parts = [f"### {self._title}", _fenced(self._message)]
        parts.append(_fenced("\n".join(f"{title:9} {text}" for title, text in self._facts)))
        parts += ["The graph:", _fenced(self._listing)] if self._listing else []
        parts += [_PRIVATE, _fenced(self._kept)] if self.manifest["private"] else []
        parts += [f"{words}\n\n{_fenced(lines)}" for words, lines in self._ways_to_reproduce]
        return "\n\n".join(parts) + "\n"

    def html(self, step: Step) -> str:
        if isinstance(step, RewriteStep):
            describe = describer(step.fact, self.case.inference.abbreviations)
            picture = Picture.of(diff_view(diff_graphs(step.before, step.graph), describe), step.title)
        else:
            picture = picture_of_case(self.case, self.finding)
        body = [element("pre", self._message), table(["", ""], self._facts), figure(picture.svg)]
        body += [details("The nodes", element("pre", self._listing))] if self._listing else []
        body += [element("p", _PRIVATE), element("pre", self._kept)] if self.manifest["private"] else []
        body += [element("p", words) + element("pre", lines) for words, lines in self._ways_to_reproduce]
        return html_page(self._title, *body)

    def notebook(self, session: Session, inputs: bytes | None) -> dict[str, Any]:
        """A notebook that works in the folder where the report was unpacked."""
        case, manifest = self.case, self.manifest
        files = {name: InputFile(INPUTS, inputs) for name in case.feeds if inputs}
        if files or case.seed:
            session.feed(files, seed=case.seed)
        diff = [f"other = {self._compared_with}", "debugger.diff(other)"] if manifest["other"] else []
        notebook = notebook_of(session, manifest["model"]["file"], diff)
        (debug,) = notebook["cells"]
        text = f"# {self._title}\n\n{_fenced(self._message)}"
        notebook["cells"].insert(
            0, {"cell_type": "markdown", "id": "failure", "metadata": {}, "source": text}
        )
        if against := self._compared_with:
            options = {
                "feeds": manifest["inputs"],
                "seed": case.seed,
                "tolerance": manifest["test"]["tolerance"],
            }
            given = "".join(f", {key}={value!r}" for key, value in options.items() if value)
            notebook["cells"].append({**debug, "id": "compare", "source": f"model.compare({against}{given})"})
        return notebook

    @property
    def _compared_with(self) -> str | None:
        if other := self.manifest["other"]:
            overrides = f".override(**{other['overrides']!r})" if other["overrides"] else ""
            return f"shapestep.load({other['file']!r}){overrides}"
        runtime = self.manifest["test"].get("runtime")
        return f"runtime={runtime!r}" if runtime not in (None, COMMAND) else None


def _fenced(text: str) -> str:
    """A Markdown code block, with a fence longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable_lines(text)}\n{fence}"
