"""Conditions on steps at which `resume` stops."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from shapestep.dims import symbols_of
from shapestep.errors import UsageError, unknown_name
from shapestep.execute.walk import arrays_in
from shapestep.ir import Node
from shapestep.session.run_steps import ExecutionStep
from shapestep.session.steps import InferStep, RewriteStep, Step

BreakpointKind: TypeAlias = Literal["node", "op", "pass", "error", "nan", "inf", "lost", "changed"]
KINDS: tuple[BreakpointKind, ...] = get_args(BreakpointKind)
_NEEDING_A_TARGET = ("node", "op", "pass")


@dataclass(frozen=True)
class Breakpoint:
    """Stops at a node, an op type or a pass (named by `target`), or wherever something happens:

    "error", a failure; "nan", a NaN in a result; "inf", an infinity in one; "lost", a shape that stops being
    a formula of the inputs; "changed", a result whose shape is not that of the node's first input.
    """

    kind: BreakpointKind
    target: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise unknown_name("kind of breakpoint", self.kind, KINDS)
        if (self.target is None) == (self.kind in _NEEDING_A_TARGET):
            raise UsageError(f"A {self.kind!r} breakpoint takes {'a' if self.target is None else 'no'} name.")

    def stops_at(self, step: Step) -> bool:
        match self.kind:
            case "node" | "op":
                touched = step.rewrite.local_change if isinstance(step, RewriteStep) else None
                gone = set(touched.removed) if touched else set()
                kept = {node.id for node in touched.added} if touched else set()
                nodes = [step.node, *(node for node in gone if node.id not in kept)]
                return any(node is not None and self.names(node) for node in nodes)
            case "pass":
                return isinstance(step, RewriteStep) and step.pass_name == self.target
            case "error":
                return step.failure is not None
            case "nan" | "inf":
                return isinstance(step, ExecutionStep) and _makes(
                    step, np.isnan if self.kind == "nan" else np.isinf
                )
            case "lost":
                return isinstance(step, InferStep) and _loses_shape(step)
            case "changed":
                return isinstance(step, InferStep | ExecutionStep) and _changes_shape(step)

    def names(self, node: Node) -> bool:
        return (self.kind, self.target) in (("node", node.known_as), ("op", node.op))

    def __str__(self) -> str:
        return self.kind if self.target is None else f"{self.kind} {self.target}"


def _makes(step: ExecutionStep, test: np.ufunc) -> bool:
    if step.node is None or step.cost is None:
        return False
    arrays = (array for value in step.node.results for array in arrays_in(step.datum(value)))
    return any(test(a).any() for a in arrays if a.dtype.kind in "fc" or "float" in a.dtype.name)


def _loses_shape(step: InferStep) -> bool:
    made = {name for name, symbol in step.inference.data_symbols.items() if symbol.node is step.node}
    dims = (dim for value in step.node.results for dim in step.fact(value).shape or ())
    if made and any(symbols_of(dim) & made for dim in dims):  # A loop's trip count may stay inside it.
        return True
    had_ranks = all(step.fact(v).shape is not None or step.fact(v).sequence for v in step.node.reads)
    return had_ranks and step.inferred.lacking is not None


def _changes_shape(step: Step) -> bool:
    node = step.node
    if node is None or not node.reads:
        return False
    return any(step.fact(value).shape != step.fact(node.reads[0]).shape for value in node.results)
