"""What all ops that contain graphs have in common."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from shapestep.dims import Cond, Condition, Dim, Expr, Shape, eq, ne, product
from shapestep.ir import Graph
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Broken
from shapestep.ops.core.run_context import Datum, Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels.arrays import Array, DType


class Nesting(Op):
    """An op that runs graphs. It is as pure and as runnable as what is inside them."""

    category = "control"

    def graphs(self) -> Iterable[Graph]:
        return self.node.subgraphs.values()

    @cached_property
    def inner_ops(self) -> list[Op]:
        """The ops directly inside."""
        return [self.resolve(node, self.module) for graph in self.graphs() for node in graph.nodes]

    @property
    def is_pure(self) -> bool:
        return super().is_pure and all(op.is_pure for op in self.inner_ops)

    @property
    def has_effects(self) -> bool:
        return any(op.has_effects for op in self.inner_ops)

    @property
    def can_run(self) -> bool:
        return all(op.can_run for op in self.inner_ops)

    @property
    def borrowed_kernel(self) -> bool:
        return any(op.borrowed_kernel for op in self.inner_ops)

    def graph(self, name: str, *, inputs: int, outputs: int) -> Graph:
        """A subgraph that must take and give this many values."""
        graph = self.attr(name)
        if not isinstance(graph, Graph):
            raise Broken(f"the attribute {name!r} must be a graph")
        if (len(graph.inputs), len(graph.outputs)) != (inputs, outputs):
            raise Broken(
                f"{name} must have {inputs} inputs and {outputs} outputs, "
                f"not {len(graph.inputs)} and {len(graph.outputs)}"
            )
        return graph

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        value = self.node.outputs[output]
        return None if value is None else value.declared.dtype

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 0  # The nodes inside count their own.

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


def facts_from(at: ShapeContext, first: int) -> list[Fact]:
    """The facts about the inputs from one index on."""
    return [at.fact(index) for index in range(first, len(at.facts))]


def condition_in(fact: Fact) -> Cond | None:
    """The truth of a one-element tensor, or None if data decides it."""
    elements = fact.elements
    if elements is None or elements.size != 1:
        return None
    element = elements.item()
    if isinstance(element, Expr):
        return ne(element, 0)
    if isinstance(element, int):
        return bool(element)
    return element if isinstance(element, Condition) else None


def require_one_element(at: ShapeContext, index: int, what: str) -> None:
    shape = at.fact(index).shape
    if shape is not None:
        at.require(eq(product(shape), 1), f"{what} must have exactly one element")


def tensor(datum: Datum) -> Array:
    if not isinstance(datum, np.ndarray):
        raise Broken("a subgraph must give a tensor here, not a sequence or an empty optional")
    return datum


def is_true(condition: Datum) -> bool:
    """The truth of a one-element tensor at run time."""
    if tensor(condition).size != 1:
        raise Broken("the condition must have exactly one element")
    return bool(condition)
