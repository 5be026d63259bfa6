"""The inspector: this step and why, then the node or the tensor in question."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from shapestep.dims import Scalar, Shape, substitute
from shapestep.draw.labels import contents_text
from shapestep.infer import Trace, reason_for
from shapestep.ir import Node, Value
from shapestep.ir.literals import literal_text
from shapestep.ops import Basis, operand_name
from shapestep.session import ExecutionStep, InferStep, RewriteStep, SessionView
from shapestep.text import TOOLTIP, printable, shorten
from shapestep_widgets.panels.phases import started_stepper
from shapestep_widgets.panels.problems import fixes_for
from shapestep_widgets.view_state import Json, ViewState

MOST_ROWS = 24
"""Of a node's inputs, of its outputs and of its attributes."""


def describe(view_state: ViewState) -> Json:
    subject, answer, tensors = view_state.subject, view_state.answer, _Tensors(view_state)
    graph = view_state.scene.graphs[0]
    groups: Mapping[str, Iterable[tuple[str, Value]]]
    if isinstance(subject, Node):
        operands = [(operand_name(subject, i), v) for i, v in enumerate(subject.inputs) if v is not None]
        groups = {"Inputs": operands, "Outputs": [("", value) for value in subject.results]}
    elif subject is not None:
        groups = {"Tensor": [("", subject)]}
    else:
        groups = {"Inputs": [("", v) for v in graph.inputs], "Outputs": [("", v) for v in graph.outputs]}
    return {
        "step": _step(view_state.now),
        "is_selection": view_state.selected is not None
        and view_state.selected is not view_state.now.step.node,
        "answer": answer
        and {"title": answer.title, "summary": answer.summary, "rows": answer.rows, "is_bad": answer.is_bad},
        "node": _node(view_state, subject, tensors) if isinstance(subject, Node) else None,
        "groups": [tensors.group(title, [*values]) for title, values in groups.items() if values],
        "where": tensors.definitions(),
    }


def _step(session: SessionView) -> Json:
    step, point = session.step, session.stopped_by
    error = next((e for e in session.inference.errors if e.message == step.failure), None)
    card: Json = {
        "title": step.title,
        "reason": step.failure or step.reason,
        "failed": step.failure is not None,
        "fixes": fixes_for(error) if error else [],
        "stopped_by": None if point is None or point.kind == "error" else str(point),
    }
    if isinstance(step, RewriteStep):
        rewrite = step.rewrite
        kicker = f"Rewrite {rewrite.number} · {rewrite.pass_name}" + (
            f" · in {step.scope}" * bool(step.scope)
        )
        card |= {"kicker": kicker, "title": rewrite.rule.name, "about": rewrite.rule.description}
        card |= {"rewrite": rewrite.number, "rewrites_done": session.rewrites_done}
    return card


def _node(view_state: ViewState, node: Node, tensors: _Tensors) -> Json:
    session = view_state.now
    step = session.step
    trace: Trace = step.trace if isinstance(step, InferStep) else session.inference.trace
    inferred = trace.step_of.get(node)
    is_current = node is step.node and isinstance(step, InferStep | ExecutionStep)
    is_explained = node is step.node and isinstance(step, InferStep)
    symbolic = session.inference.symbolic.trace.step_of.get(node, inferred)
    needs = [need for need in symbolic.needs if need.condition is not True] if symbolic else []
    return {
        "id": node.id,
        "op": printable(node.op),
        "name": shorten(node.name, TOOLTIP),
        "breakpoint": node.known_as,
        "is_current": is_current,
        "can_go": session.phase != "passes" and not is_current and node in step.graph.nodes,
        "is_ours": not view_state.canvas.other or inferred is not None,
        "made_by": node.made_by,
        "reason": reason_for(session.module, trace, inferred, session.inference.abbreviations)
        if inferred and not is_explained
        else None,
        "needs": [
            {"text": tensors.show(n.condition), "why": n.why, "is_broken": tensors.at(n.condition) is False}
            for n in needs[:MOST_ROWS]
        ],
        "attributes": [
            [printable(key), shorten(literal_text(item), 200)] for key, item in node.attrs.items()
        ][:MOST_ROWS],
    }


class _Tensors:
    """Describes tensors as formulas with their values, and remembers which abbreviations it has used."""

    def __init__(self, view_state: ViewState) -> None:
        session = view_state.now
        self._session, self._fact = session, view_state.scene.fact
        self._free = session.inference.symbolic
        self._names = self._free.abbreviations
        self._words: set[str] = set()
        self._stepper = started_stepper(session) if session.phase == "run" else None
        self._sizes = {**session.inputs.sizes, **(self._stepper.setting.sizes if self._stepper else {})}

    def show(self, formula: Scalar) -> str:
        text = self._names.show(formula)
        self._words.update(re.findall(r"\w+", text))
        return text

    def at(self, formula: Scalar) -> Scalar:
        with suppress(ZeroDivisionError):
            return substitute(formula, self._sizes)
        return formula

    def group(self, title: str, values: list[tuple[str, Value]]) -> Json:
        rows = [self._row(role, value) for role, value in values[:MOST_ROWS]]
        return {"title": title, "rows": rows, "more": len(values) - len(rows)}

    def definitions(self) -> list[Json]:
        used = []
        for name, text in reversed(self._names.definitions):
            if name in self._words:
                self._words.update(re.findall(r"\w+", text))
                size = self.at(self._names.formulas[name])
                used.append({"name": name, "text": text, "value": size if isinstance(size, int) else None})
        made = self._free.data_symbols
        return used[::-1] + [{"name": n, "text": made[n].description} for n in made if n in self._words]

    def _row(self, role: str, value: Value) -> Json:
        inference, fact = self._session.inference, self._fact(value)
        graph = inference.module.graph
        is_original = value in graph.producers or value in graph.inputs
        sizes = self._real_shape(value) or fact.shape
        formulas = inference.formulas(value) if is_original and sizes is not None else None
        if formulas is not None and len(formulas) != len(sizes or ()):
            formulas = None
        contents = contents_text(self._free.fact(value) if formulas is not None else fact, self.show)
        numbers = contents_text(fact, lambda element: self._names.show(self.at(element)))
        return {
            "role": "" if role.startswith("input") else role,
            "tensor": value.name,
            "name": shorten(inference.module.alias_of(value), 200),
            "dtype": str(fact) if sizes is None else fact.dtype_name or "?",
            "dims": None if sizes is None else [self._dim(*pair) for pair in zip(formulas or sizes, sizes)],
            "can_explain": formulas is not None,
            "contents": shorten(" = ".join(dict.fromkeys(filter(None, [contents, numbers]))), TOOLTIP),
            "notes": [
                *(["constant"] if value.constant else []),
                *(["quantized"] if value.quantization else []),
                *([fact.basis.name.lower()] if fact.basis is not Basis.PROVED else []),
            ],
        }

    def _real_shape(self, value: Value) -> Shape | None:
        """Only a run can tell a size that depends on data."""
        stepper = self._stepper
        if not (stepper and self._free.data_symbols and value in stepper.plan.graph.producers):
            return None
        datum = self._session.tensor(value) if stepper.has_run(value) else None
        return datum.shape if isinstance(datum, np.ndarray) else None

    def _dim(self, formula: Scalar, size: Scalar) -> Json:
        size, predicted = self.at(size), self.at(formula)
        if isinstance(size, int) and isinstance(predicted, int) and size != predicted:
            formula = size  # Past a broken requirement, a formula may no longer hold.
        is_news = isinstance(size, int) and not isinstance(formula, int)
        return {"text": self.show(formula), "value": str(size) if is_news else None}
