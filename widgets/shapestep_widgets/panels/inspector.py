"""The inspector: this step and why, then the node or the tensor in question."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from shapestep.dims import Expr, Scalar, substitute
from shapestep.draw.labels import contents_text, unreached
from shapestep.errors import ShapestepError
from shapestep.infer import Inferred, Trace, reason_for
from shapestep.ir import Graph, Node, Value
from shapestep.ir.literals import literal_text
from shapestep.ops import Basis, Fact, operand_name
from shapestep.session import ExecutionStep, InferStep, RewriteStep
from shapestep.text import TOOLTIP, printable, shorten
from shapestep_widgets.extension import cards_at
from shapestep_widgets.panels.problems import fixes_for
from shapestep_widgets.panels.viewers import contents_of, side_of
from shapestep_widgets.scene import GraphVersion
from shapestep_widgets.tensors import preview
from shapestep_widgets.versions import AS_LOADED, running
from shapestep_widgets.view_state import ANSWER, Json, ViewState

MOST_ROWS = 24
"""Of a node's inputs, of its outputs and of its attributes."""


def describe(view_state: ViewState) -> Json:
    subject, version, answer = view_state.subject, view_state.version, view_state.results.get(ANSWER)
    graph, tensors = version.graph, _Tensors(view_state, version)
    groups: Mapping[str, Iterable[tuple[str, Value]]]
    if isinstance(subject, Node):
        operands = [(operand_name(subject, i), v) for i, v in enumerate(subject.inputs) if v is not None]
        groups = {"Inputs": operands, "Outputs": [("", value) for value in subject.results]}
    elif subject is not None:
        groups = {"Tensor": [("", subject)]}
    else:
        groups = {"Inputs": [("", v) for v in graph.inputs], "Outputs": [("", v) for v in graph.outputs]}
    return {
        "step": _step(view_state),
        "origin": version.label if version.label != AS_LOADED else None,
        "side": side_of(view_state, version),
        "preview": _preview(view_state, version),
        "cards": cards_at(view_state, "inspector"),
        "is_selection": view_state.selected is not None
        and view_state.selected is not view_state.now.step.node,
        "answer": answer
        and {"title": answer.title, "summary": answer.summary, "rows": answer.rows, "is_bad": answer.is_bad},
        "node": _node(view_state, subject, tensors) if isinstance(subject, Node) else None,
        "groups": [tensors.group(title, [*values]) for title, values in groups.items() if values],
        "where": tensors.definitions(),
    }


def _preview(view_state: ViewState, version: GraphVersion) -> Json | None:
    """A small picture of the subject's result, if the run has got that far."""
    session, subject, stepper = view_state.now, view_state.subject, running(view_state.now)
    value = next(iter(subject.results), None) if isinstance(subject, Node) else subject
    if value is None or stepper is None or version.graph is not session.step.graph:
        return None
    maker, nodes = version.graph.producers.get(value), version.graph.nodes
    if maker and (session.step.node is None or nodes.index(maker) > nodes.index(session.step.node)):
        return None
    with suppress(ShapestepError):  # It failed, which the step says.
        return preview(contents_of(session, value, version))
    return None


def _step(view_state: ViewState) -> Json:
    session = view_state.now
    step, point = session.step, session.stopped_by
    error = next((e for e in session.inference.errors if e.message == step.failure), None)
    card: Json = {
        "title": step.title,
        "reason": step.failure or step.reason,
        "failed": step.failure is not None,
        "fixes": fixes_for(view_state, error) if error else [],
        "stopped_by": None if point is None or point.kind == "error" else str(point),
    }
    if isinstance(step, RewriteStep):
        rewrite = step.rewrite
        kicker = f"Rewrite {rewrite.number} · {rewrite.pass_name}" + (
            f" · in {step.scope}" * bool(step.scope)
        )
        card |= {"kicker": kicker, "title": rewrite.rule.name, "about": rewrite.rule.description}
        card |= {"rewrite": rewrite.number}
    return card


def _node(view_state: ViewState, node: Node, tensors: _Tensors) -> Json:
    session = view_state.now
    step = session.step
    loaded = view_state.version.loaded
    is_ours = loaded is session.inference
    trace: Trace = step.trace if isinstance(step, InferStep) and is_ours else loaded.trace
    inferred = trace.step_of.get(node)
    is_current = node is step.node and isinstance(step, InferStep | ExecutionStep)
    is_explained = node is step.node and isinstance(step, InferStep)
    symbolic = loaded.symbolic.trace.step_of.get(node, inferred)
    needs = [need for need in symbolic.needs if need.condition is not True] if symbolic else []
    return {
        "id": node.id,
        "op": printable(node.op),
        "name": shorten(node.name, TOOLTIP),
        "breakpoint": node.known_as,
        "is_current": is_current,
        "can_go": session.phase != "passes" and not is_current and node in step.graph.nodes,
        "is_ours": is_ours,
        "subgraphs": _subgraphs(inferred) if inferred and is_ours and session.phase != "passes" else [],
        "made_by": node.made_by,
        "source": node.source and str(node.source),
        "reason": reason_for(loaded.module, trace, inferred, loaded.abbreviations)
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


def _subgraphs(inferred: Inferred) -> list[Json]:
    """Those that can run at these sizes, each with the node at which it is entered."""
    keys = {graph: key for key, graph in inferred.node.subgraphs.items()}
    graphs = dict.fromkeys(trace.graph for trace in inferred.inner if trace.steps)
    return [{"name": printable(keys[g]), "node": g.nodes[0].id} for g in graphs if g in keys]


def _computed_values(graph: Graph) -> set[Value]:
    return {value for each in graph.all_graphs() for value in (*each.inputs, *each.producers)}


class _Tensors:
    """Describes tensors as formulas with their values, and remembers which abbreviations it has used."""

    def __init__(self, view_state: ViewState, version: GraphVersion) -> None:
        self._version, self._free = version, version.loaded.symbolic
        graph = version.loaded.module.graph
        self._original = view_state.memo("original", graph, lambda: _computed_values(graph))
        self._names = self._free.abbreviations
        self._words: set[str] = set()
        stepper = running(view_state.now) if version.loaded is view_state.now.inference else None
        self._sizes = {**version.loaded.inputs.sizes, **(stepper.setting.sizes if stepper else {})}

    def show(self, formula: Scalar, *, is_dim: bool = False) -> str:
        text = (
            self._names.show_dim(formula)
            if is_dim and isinstance(formula, Expr)
            else self._names.show(formula)
        )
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
        inference = self._version.loaded
        fact = Fact.of(value.constant) if value.constant else self._version.fact(value)
        is_original, stop = value in self._original, unreached(inference, value, self._version.inner)
        sizes = None if stop else fact.shape
        formulas = inference.formulas(value) if is_original and sizes is not None else None
        if formulas is not None and len(formulas) != len(sizes or ()):
            formulas = None
        contents = contents_text(self._free.fact(value) if formulas is not None else fact, self.show)
        numbers = contents_text(fact, lambda element: self._names.show(self.at(element)))
        return {
            "role": "" if role.startswith("input") else role,
            "tensor": value.name,
            "name": shorten(inference.module.alias_of(value), 200),
            "dtype": stop or (str(fact) if sizes is None else fact.dtype_name or "?"),
            "dims": None if sizes is None else [self._dim(*pair) for pair in zip(formulas or sizes, sizes)],
            "can_explain": formulas is not None,
            "contents": shorten(" = ".join(dict.fromkeys(filter(None, [contents, numbers]))), TOOLTIP),
            "notes": [
                *(["constant"] if value.constant else []),
                *(["quantized"] if value.quantization else []),
                *([fact.basis.name.lower()] if fact.basis is not Basis.PROVED else []),
            ],
        }

    def _dim(self, formula: Scalar, size: Scalar) -> Json:
        size, predicted = self.at(size), self.at(formula)
        if isinstance(size, int) and isinstance(predicted, int) and size != predicted:
            formula = size  # Past a broken requirement, a formula may no longer hold.
        is_news = isinstance(size, int) and not isinstance(formula, int)
        is_valid = not self._version.loaded.errors  # The plain form assumes the requirements.
        return {"text": self.show(formula, is_dim=is_valid), "value": str(size) if is_news else None}
