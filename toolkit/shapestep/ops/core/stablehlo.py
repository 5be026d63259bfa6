"""What the StableHLO ops share. Converters from JAX and PyTorch leave them in TFLite files."""

from collections.abc import Sequence

import numpy as np

from shapestep.ir import Graph
from shapestep.ops import Broken, Op, Operands

_COMBINERS: dict[str, np.ufunc] = {
    "ADD": np.add,
    "MUL": np.multiply,
    "MULTIPLY": np.multiply,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "AND": np.bitwise_and,
    "LOGICAL_AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "LOGICAL_OR": np.bitwise_or,
}


def combiner_of(body: Graph) -> np.ufunc:
    """What a graph of two scalars computes. Like LiteRT, we take only a single known op."""
    names = [node.op.removeprefix("STABLEHLO_") for node in body.nodes]
    if len(names) != 1 or names[0] not in _COMBINERS or {*body.nodes[0].inputs} != {*body.inputs}:
        raise Broken(f"its body must be one of {', '.join(_COMBINERS)} on its two inputs")
    return _COMBINERS[names[0]]


class StableHlo(Op):
    def per_axis(self, at: Operands, name: str, *, least: int | None = None, each: int = 1) -> Sequence[int]:
        """An attribute that has `each` numbers for every axis of input 0. An empty one means `least`."""
        count = at.rank(0) * each
        numbers: Sequence[int] = self.attr(name, ()) or [least or 0] * count
        at.require(len(numbers) == count, f"{name} must have {count} entries")
        at.require(least is None or all(n >= least for n in numbers), f"{name} must be at least {least}")
        return numbers

    def distinct_axes(self, at: Operands, name: str, rank: int) -> tuple[int, ...]:
        axes = at.axes(self.attr(name, ()), rank)
        at.require(len({*axes}) == len(axes), f"{name} cannot repeat an axis")
        return axes
