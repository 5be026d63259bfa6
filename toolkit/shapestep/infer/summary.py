"""An inference result as JSON data, as titled sections and as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from shapestep.dims import Abbreviations, Dim, Shape, Solver, symbols_of
from shapestep.dims.abbreviating import mentioned
from shapestep.infer.analysis import ShapeAnalysis
from shapestep.ir import Value
from shapestep.ops import Basis, Fact

Row = tuple[str, str]
Section = tuple[str, list[Row]]

_MOST_LISTED = 4


def as_dict(inference: ShapeAnalysis) -> dict[str, Any]:
    graph, trace = inference.module.graph, inference.trace
    printed = _ShapePrinter(trace.solver)

    def entry(fact: Fact) -> dict[str, Any]:
        described: dict[str, Any] = {"dtype": fact.dtype_name, "shape": printed(fact.shape)}
        if fact.sequence is not None:
            described["sequence_length"] = _plain(fact.sequence.length)
        if fact.basis is not Basis.PROVED:
            described["basis"] = fact.basis.name.lower()
        return described

    made = (value for node in graph.nodes for value in node.outputs if value is not None)
    return {
        "inputs": {
            value.name: None if (shape := trace.fact(value).shape) is None else [*map(_plain, shape)]
            for value in graph.inputs
        },
        "outputs": [value.name for value in graph.outputs],
        "tensors": {
            value.name: entry(trace.fact(value).decided(trace.solver)) for value in (*made, *graph.outputs)
        },
        "requires": [
            {"condition": str(r.condition), "node": r.node.name if r.node else None, "why": r.why}
            for r in inference.requirements
        ],
        "diagnostics": [diagnostic.to_dict() for diagnostic in inference.diagnostics],
        "symbols": {
            name: {
                "node": made.node.name,
                "why": made.why,
                "at_least": _plain(made.at_least),
                "at_most": None if made.at_most is None else _plain(made.at_most),
            }
            for name, made in inference.data_symbols.items()
        },
        "ties": {name: _plain(dim) for name, dim in inference.ties.items()},
    }


class _ShapePrinter:
    """Simplifies and prints each distinct shape once; a large graph has few of them."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._printed: dict[Shape, list[int | str]] = {}

    def __call__(self, shape: Shape | None) -> list[int | str] | None:
        if shape is None:
            return None
        printed = self._printed.get(shape)
        if printed is None:
            printed = self._printed[shape] = [_plain(self._solver.simplify(dim)) for dim in shape]
        return printed.copy()


def _plain(dim: Dim) -> int | str:
    return dim if isinstance(dim, int) else str(dim)


def fact_text(fact: Fact, names: Abbreviations) -> str:
    """A fact with its long formulas abbreviated, and a mark if it is not proved."""
    mark = "" if fact.basis is Basis.PROVED else f" ({fact.basis.name.lower()})"
    if fact.shape is None:
        return f"{fact}{mark}"
    return f"{fact.dtype_name or '?'}[{', '.join(map(names.show, fact.shape))}]{mark}"


def sections(inference: ShapeAnalysis, full: bool = False) -> Iterator[Section]:
    """The overview of a model: titled lists of terms and what they are. Empty ones are left out.

    Unless it is `full`, what concerns only the inside of the model is cut short.
    """
    module, names = inference.module, inference.abbreviations
    graph = module.graph
    never = {
        value
        for step in inference.trace.steps
        if step.failure or step.blocked_by
        for value in step.node.results
    }

    def input_row(value: Value) -> tuple[str, str]:
        return module.alias_of(value), fact_text(inference.fact(value), names)

    def output_text(value: Value) -> str:
        return "never computed" if value in never else fact_text(inference.fact(value), names)

    made = inference.data_symbols
    of_sizes: list[Row] = []
    of_data: list[Row] = []
    for needed in inference.requirements:
        group = of_sizes if made.keys().isdisjoint(symbols_of(needed.condition)) else of_data
        group.append((names.show(needed.condition), needed.source))
    outputs = [(module.alias_of(v), output_text(v)) for v in graph.outputs]
    where = [(name, f"= {formula}") for name, formula in names.definitions]
    decided = [(name, symbol.description) for name, symbol in made.items()]
    if not full:
        if len(of_data) > _MOST_LISTED:
            of_data = [
                (f"{len(of_data)} conditions", "on sizes that data decides, checked as the model runs")
            ]
        shown = [*(text for _, text in outputs), *(term for term, _ in (*of_sizes, *of_data))]
        where = mentioned(where, shown)
        decided = mentioned(decided, [*shown, *(text for _, text in where)])
        decided += _other_data_sizes(inference, {name for name, _ in decided})
    signatures = [
        (key, "shown here" if key == module.signature else "choose it with signature= or --signature")
        for key in module.signatures
    ]
    rows: dict[str, list[Row]] = {
        "Signatures": signatures if len(signatures) > 1 else [],
        "Inputs": [input_row(v) for v in graph.inputs if not v.initialize],
        "Parameters": [input_row(v) for v in graph.inputs if v.initialize],
        "Outputs": outputs,
        "Where": where,
        "Decided by data": decided,
        "Requires": of_sizes,
        "Requires of the data": of_data,
        "Probably equal": [(name, f"= {dim}") for name, dim in inference.ties.items()],
        "Problems": [(d.severity, d.message) for d in inference.diagnostics],
    }
    return ((title, items) for title, items in rows.items() if items)


def _other_data_sizes(inference: ShapeAnalysis, listed: set[str]) -> list[Row]:
    """One row for the data-dependent sizes of the main graph's tensors that are not listed."""
    made = inference.data_symbols
    if not made.keys() - listed:
        return []
    dims = {dim for fact in inference.trace.facts.values() for dim in fact.shape or ()}
    others = {name for dim in dims for name in symbols_of(dim) if name in made} - listed
    if len(others) <= _MOST_LISTED:
        return [(name, made[name].description) for name in made if name in others]
    ops = ", ".join(sorted({made[name].node.op for name in others}))
    return [(f"{len(others)} inner sizes", f"made by {ops}; no output's shape depends on them")]


def as_text(inference: ShapeAnalysis, full: bool = False) -> str:
    lines = []
    for title, items in sections(inference, full):
        width = min(max(len(term) for term, _ in items), 40)
        indent = "\n" + " " * (width + 4)
        lines += [title, *(f"  {term:{width}}  {indent.join(text.splitlines())}" for term, text in items)]
    return "\n".join(lines)
