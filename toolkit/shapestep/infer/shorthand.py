"""Names for the long formulas of a model, taken from the op that first makes each."""

from collections.abc import Collection

from shapestep.dims import Abbreviations, Dim, Expr, abbreviate, identifier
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


def shorthand(trace: Trace, symbols: Collection[str]) -> Abbreviations:
    dims: list[Dim] = []
    first_op: dict[Dim, str] = {}
    for value, node in trace.graph.producers.items():
        for dim in trace.settled(value).shape or ():
            if isinstance(dim, Expr) and dim.name is None:
                dims.append(dim)
                first_op.setdefault(dim, node.op.lower())

    def name_for(formula: Expr) -> str:
        op = first_op.get(formula, "")
        return identifier(next((word for part, word in _WORD_FOR_OP.items() if part in op), "n"), symbols)

    return abbreviate(dims, name_for=name_for)
