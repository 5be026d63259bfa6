"""An inference result as JSON data, as titled sections and as text."""

from __future__ import annotations

from typing import Any

from shapestep.dims import Abbreviations, Dim, Shape, Solver
from shapestep.infer.analysis import ShapeAnalysis
from shapestep.ops import Basis, Fact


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
        "value_symbols": inference.value_symbols,
        "limits": [limit.to_dict() for limit in inference.limits],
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
    return f"{fact.dtype_name or '?'}[{', '.join(map(names.show_dim, fact.shape))}]{mark}"
