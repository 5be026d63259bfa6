"""A model with its sizes set free, which is where a failure at those sizes can be explained."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from shapestep.dims import Cond, Dim, Scalar, Solver, substitute, symbol
from shapestep.infer.inputs import Inputs
from shapestep.infer.offers import Offer
from shapestep.infer.plain import PlainView
from shapestep.infer.provenance import Link, Slot, chain
from shapestep.infer.shorthand import PlainPrinter
from shapestep.infer.tensors import TensorFinder
from shapestep.infer.trace import Requirement, Trace
from shapestep.ir import Module, Node, Value
from shapestep.ops import Fact, Limit


@dataclass(frozen=True)
class SymbolicView:
    """The symbolic inference beside the sizes that the user set, to explain a failure in formulas."""

    inputs: Inputs
    """With the user's sizes."""
    free: PlainView
    """Of the inference without them."""
    requirements: Sequence[Requirement]
    limits: Callable[[], Sequence[Limit]]
    """Those that hold for some data only, and that offers keep to all the same."""
    ties: Callable[[], Mapping[str, Dim]]
    is_valid_at: Callable[[Offer], bool]

    @property
    def module(self) -> Module:
        return self.inputs.module

    @property
    def trace(self) -> Trace:
        return self.free.trace

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        return self.inputs.sizes

    def fact(self, value: Value) -> Fact:
        """Of a value of any graph."""
        return self._tensors.trace_of(value).fact(value)

    @cached_property
    def _tensors(self) -> TensorFinder:
        return TensorFinder(self.module, self.trace)

    def producer(self, value: Value) -> Node | None:
        return self._tensors.trace_of(value).graph.producers.get(value)

    def at_sizes(self, formula: Scalar) -> Scalar | None:
        try:
            return substitute(formula, self.sizes)
        except ZeroDivisionError:
            return None

    def is_broken(self, condition: Cond) -> bool:
        """Whether it is false at these sizes, or true only if the model's result is empty."""
        return self._not_empty.decide(substitute(condition, self.sizes)) is False

    @cached_property
    def plain(self) -> PlainView:
        """Takes a size as 1 or more only if the user made it so, or if the result would be empty without."""
        nonzero = [name for name, size in self.sizes.items() if size and name in self.free.nonzero]
        nonzero += [
            name for name in essential_symbols(self.trace, self.free.nonzero) if name not in self.sizes
        ]
        return replace(self.free, nonzero=nonzero)

    @cached_property
    def broken(self) -> list[tuple[str, Requirement]]:
        """The plain requirements that these sizes break. Those of a branch count if no branch can run."""
        cases = [case for case in self.plain.cases if not self.is_broken(case.condition)]
        found = [(label, need) for label, need in self.plain.requirements if self.is_broken(need.condition)]
        labels = {case.label for case in cases}
        labels = labels if labels <= {label for label, _ in found} else set()
        return [(label, need) for label, need in found if not label or label in labels]

    @cached_property
    def solver(self) -> Solver:
        """Assumes only the requirements that these sizes meet: a broken one would simplify the fault away."""
        conditions = [*(requirement.condition for requirement in self.requirements), *self.free.assumptions]
        return self._assuming(conditions) if any(map(self.is_broken, conditions)) else self.trace.solver

    @cached_property
    def printer(self) -> PlainPrinter:
        return PlainPrinter(self.plain)

    def simplified(self, formula: Scalar) -> Scalar:
        """The plainest form that is still right at these sizes."""
        return self._plain_solver.simplify(self.solver.simplify(formula))

    def chain(self, slot: Slot) -> list[Link]:
        return chain(self.module, self.trace, slot, self.solver)

    @cached_property
    def _plain_solver(self) -> Solver:
        return self._assuming([*self.plain.premises, *self.plain.common_needs])

    def _assuming(self, conditions: Iterable[Cond]) -> Solver:
        return solver_of(condition for condition in conditions if not self.is_broken(condition))

    @cached_property
    def _not_empty(self) -> Solver:
        return solver_of(symbol(name) >= 1 for name in self.plain.nonzero if name not in self.sizes)


def solver_of(conditions: Iterable[Cond]) -> Solver:
    solver = Solver()
    for condition in conditions:
        solver.assume(condition)
    return solver


def essential_symbols(trace: Trace, names: Iterable[str]) -> list[str]:
    """The symbols that empty the first output at 0: the batch, say, but not the length of a cache."""
    dims = [dim for value in trace.graph.outputs[:1] for dim in trace.fact(value).shape or ()]
    return [name for name in names if any(dim != 0 and substitute(dim, {name: 0}) == 0 for dim in dims)]
