"""Things that look at each node as it runs."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

import numpy as np

from shapestep.dims import Expr, Shape, format_shape, substitute
from shapestep.errors import RunError
from shapestep.execute.cost import NodeCost
from shapestep.execute.walk import Frame, arrays_in
from shapestep.infer import Diagnostic, Trace
from shapestep.ir import Node, Value
from shapestep.ops import Basis, Datum, Op
from shapestep.progress import Progress


class ShapeMismatch(Exception):
    """Ends a run that relies on the inferred shapes, at the first that is wrong."""


class ShapeCheck:
    """Compares each real shape with the inferred one."""

    def __init__(self, trace: Trace, sizes: Mapping[str, int], *, is_strict: bool = False) -> None:
        self._is_strict = is_strict
        self.mismatches: list[Diagnostic] = []
        self.sizes = dict(sizes)
        """The input sizes, and each data-dependent size once the run has shown it."""
        self._facts = trace.facts
        self._numbers = trace.shape_numbers  # Far quicker to look up than formulas are.
        self._confirmed: dict[int, tuple[int, ...]] = {}

    def __call__(self, frame: Frame, op: Op, seconds: float) -> None:
        if frame.outer is not None:
            return
        for value in op.node.outputs:
            if value is None or (number := self._numbers.get(self._facts.get(value))) is None:
                continue
            array = frame.values[value]
            if isinstance(array, np.ndarray) and self._confirmed.get(number) != array.shape:
                if self._fits(self._facts[value].shape or (), array.shape):
                    self._confirmed[number] = array.shape
                else:
                    self._report(op.node, value, array.shape)

    def _fits(self, shape: Shape, real: tuple[int, ...]) -> bool:
        for dim, size in zip(shape, real):
            if isinstance(dim, Expr) and dim.name:
                self.sizes.setdefault(dim.name, size)
        dims = [substitute(dim, self.sizes) for dim in shape]
        return len(shape) == len(real) and all(isinstance(d, Expr) or d == n for d, n in zip(dims, real))

    def _report(self, node: Node, value: Value, real: tuple[int, ...]) -> None:
        fact = self._facts[value]
        if self._is_strict and fact.basis is Basis.PROVED:
            raise ShapeMismatch
        blame = "the stored shape" if fact.basis is Basis.UNVERIFIED else "this op's shape rule or its kernel"
        message = (
            f"{node.label} made {value.name!r} {list(real)}, where inference says "
            f"{format_shape(fact.shape)}, so {blame} is wrong."
        )
        self.mismatches.append(Diagnostic("warning", node, message))


def bad_number(datum: Datum, kind: Literal["nan", "nonfinite"]) -> str | None:
    """Says what and where the first NaN is or, for "nonfinite", the first NaN or Inf."""
    for array in arrays_in(datum):
        if array.dtype.kind in "fc" or "float" in array.dtype.name:
            bad = np.isnan(array) if kind == "nan" else ~np.isfinite(array)
            if bad.any():
                index = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
                return (
                    f"{array[index]} at {list(index)} ({int(bad.sum())} of {bad.size} elements are like it)"
                )
    return None


class NumberCheck:
    """Stops the run at the first node that makes a NaN or an Inf."""

    def __init__(self, kind: Literal["nan", "nonfinite"]) -> None:
        self._kind = kind

    def __call__(self, frame: Frame, op: Op, seconds: float) -> None:
        for value in op.node.results:
            if found := bad_number(frame.values[value], self._kind):
                what = "a NaN" if self._kind == "nan" else "a NaN or an Inf"
                raise RunError(
                    op.node.with_line(
                        f"{op.node.label} is the first node to make {what}: {value.name!r} has {found}."
                    )
                )


def measured_cost(frame: Frame, op: Op, seconds: float) -> NodeCost:
    def shape_of(value: Value | None) -> tuple[int, ...] | None:
        if value and value.constant:
            return value.constant.shape
        datum = None if value is None else frame.datum(value)
        return datum.shape if isinstance(datum, np.ndarray) else None

    node = op.node
    outputs = [shape for shape in map(shape_of, node.outputs) if shape is not None]
    flops = op.flops([*map(shape_of, node.inputs)], outputs) if outputs else 0
    size = sum(array.nbytes for value in node.results for array in arrays_in(frame.values[value]))
    return NodeCost(node, seconds, flops if isinstance(flops, int) else 0, size)


class Profile:
    """The cost of each node, summed over a loop's iterations. A node's time leaves out its subgraphs'."""

    def __init__(self) -> None:
        self.costs: dict[Node, NodeCost] = {}
        self._inside: defaultdict[int, float] = defaultdict(float)
        """By depth: the seconds that the nodes inside the one now running have taken."""

    def __call__(self, frame: Frame, op: Op, seconds: float) -> None:
        cost = measured_cost(frame, op, max(seconds - self._inside.pop(frame.depth + 1, 0), 0))
        self._inside[frame.depth] += seconds
        if before := self.costs.get(op.node):
            cost = NodeCost(
                op.node,
                before.seconds + cost.seconds,
                before.flops + cost.flops,
                max(before.bytes, cost.bytes),
            )
        self.costs[op.node] = cost


class ProgressReport:
    """Reports after every node, those in loops too, so that even an endless loop can be cancelled."""

    def __init__(self, progress: Progress, total: int) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def __call__(self, frame: Frame, op: Op, seconds: float) -> None:
        self._done += frame.outer is None
        self._progress("Running", self._done, self._total)
