"""Names for the long formulas of a model, taken from the op that first makes each."""

from collections.abc import Collection

from shapestep.dims import Abbreviations, Dim, Expr, abbreviate, identifier
from shapestep.dims.nodes import ExprNode, Rounded, Symbol
from shapestep.dims.printing import ATOM, Text
from shapestep.dims.rounding import unrounded
from shapestep.infer.plain import PlainView
from shapestep.infer.trace import Trace

_WORD_FOR_OP = {
    "pad": "padded",
    "range": "count",
    "conv": "windows",
    "pool": "pooled",
    "resize": "resized",
    "slice": "kept",
    "concat": "joined",
    "reshape": "rows",
}


class PlainPrinter(Abbreviations):
    """Prints for the screen: dims as they are at sizes of 1 or more, and no float32 rounding."""

    def __init__(self, view: PlainView) -> None:
        super().__init__()
        self._view = view

    def show_dim(self, dim: Dim) -> str:
        return self.show(self._view.dim(dim))

    def compose(self, node: ExprNode) -> Text:
        if isinstance(node, Symbol) and node.name in self._view.screen_names:
            return self._view.screen_names[node.name], ATOM
        return super().compose(unrounded(node) if isinstance(node, Rounded) else node)


def shorthand(trace: Trace, symbols: Collection[str], view: PlainView | None = None) -> Abbreviations:
    """Without a `view`, the formulas are printed exactly."""
    dims: list[Dim] = []
    first_op: dict[Dim, str] = {}
    for value, node in trace.graph.producers.items():
        for exact in trace.settled(value).shape or ():
            dim = view.dim(exact) if view else exact
            if isinstance(dim, Expr) and dim.name is None:
                dims.append(dim)
                first_op.setdefault(dim, node.op.lower())

    def name_for(formula: Expr) -> str:
        op = first_op.get(formula, "")
        return identifier(next((word for part, word in _WORD_FOR_OP.items() if part in op), "n"), symbols)

    return abbreviate(dims, name_for=name_for, into=PlainPrinter(view) if view else None)
