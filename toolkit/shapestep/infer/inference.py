"""The result of inferring a model, and the questions that it answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shapestep.dims import (
    Abbreviations,
    Cond,
    Dim,
    Shape,
    SizeSet,
    Solver,
    eq,
    sizes_where,
    symbols_of,
)
from shapestep.errors import ShapeError, UsageError, unknown_name
from shapestep.heap import collector_paused
from shapestep.infer import summary
from shapestep.infer.claims import disputed_claims
from shapestep.infer.explanation import Explanation
from shapestep.infer.failures import SymbolicView, explained_failure, failure_headline, sizes_text, way_out
from shapestep.infer.inputs import Inputs
from shapestep.infer.provenance import Slot
from shapestep.infer.requirements import declared_requirements, freezing, likely_ties, plain_requirements
from shapestep.infer.shorthand import shorthand
from shapestep.infer.trace import DataSymbol, Diagnostic, Requirement, Trace
from shapestep.infer.walk import SymbolTable, Walk
from shapestep.ir import Module, Value
from shapestep.markup import notebook_html, sectioned_table
from shapestep.ops import Fact
from shapestep.progress import Progress, unwatched


@collector_paused()
def infer(module: Module, inputs: Inputs | None = None, progress: Progress = unwatched) -> Inference:
    """Infer every shape. A model that is invalid at these sizes gives diagnostics, not an exception."""
    inputs = inputs or Inputs.of(module)
    solver = Solver()
    for condition in (*inputs.conditions, *(r.condition for r in declared_requirements(inputs))):
        if solver.decide(condition) is not False:  # A false one is reported, and would prove anything.
            solver.assume(condition)
    walk = Walk(module, Trace(module.graph, solver), SymbolTable(inputs.symbols))
    walk.run([inputs.fact(value) for value in module.graph.inputs], progress)
    return Inference(module, inputs, walk.trace, walk.symbols)


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """Every formula here holds at every size that meets `requirements` and the user's assumptions."""

    module: Module
    inputs: Inputs
    trace: Trace
    symbol_table: SymbolTable

    def fact(self, tensor: str | Value) -> Fact:
        """All that is known of a tensor."""
        return self.trace.settled(self.value(tensor))

    def shape(self, tensor: str | Value) -> Shape | None:
        """A tensor's dims as ints and formulas; None if its rank cannot be known."""
        return self.fact(tensor).shape

    def formulas(self, tensor: str | Value) -> Shape | None:
        """A tensor's dims in symbols, also where those are set. They hold even at sizes that are invalid."""
        shape = self.symbolic.trace.fact(self.value(tensor)).shape
        return shape and tuple(map(self._view.solver.simplify, shape))

    def value(self, tensor: str | Value) -> Value:
        if isinstance(tensor, Value):
            return tensor
        module, values = self.module, self.module.graph.values
        found = values.get(tensor) or values.get(
            {**module.output_aliases, **module.aliases}.get(tensor, tensor)
        )
        if found is None:
            raise unknown_name("tensor", tensor, [*map(module.alias_of, module.graph.outputs), *values])
        return found

    @cached_property
    def symbolic(self) -> Inference:
        """The same model with the sizes that the user set to numbers made symbols again."""
        return infer(self.module, self.inputs.symbolic()) if self.inputs.sizes else self

    def at(self, inputs: Inputs, progress: Progress = unwatched) -> Inference:
        """The model inferred at other inputs. If only numbers changed, both share `symbolic`."""
        free = vars(self).get("symbolic") if self.inputs.sizes else self
        if free is None or not free.inputs.same_as(inputs.symbolic()):
            return infer(inputs.module, inputs, progress)
        if not inputs.sizes:
            return free
        inference = infer(inputs.module, inputs, progress)
        vars(inference)["symbolic"] = free
        return inference

    @property
    def data_symbols(self) -> Mapping[str, DataSymbol]:
        """The sizes that depend on data, each with its origin and bounds."""
        return self.symbol_table.made

    @cached_property
    def requirements(self) -> list[Requirement]:
        """What the sizes must meet for the model to run, stated plainly and with nothing implied."""
        bounds = [condition for made in self.data_symbols.values() for condition in made.bounds]
        assumed = [condition for condition in self.inputs.conditions if condition is not False]
        return plain_requirements(self.trace, self.inputs, [*assumed, *bounds])

    @property
    def conditions(self) -> list[Cond]:
        """The requirements and the user's assumptions together."""
        return [*(requirement.condition for requirement in self.requirements), *self.inputs.conditions]

    @cached_property
    def ties(self) -> dict[str, Dim]:
        """Input dims that are probably equal, ready for `override(dims=...)`. They are never assumed."""
        return likely_ties(self.trace, self.inputs)

    @cached_property
    def abbreviations(self) -> Abbreviations:
        """Short names for the long subformulas that many shapes share."""
        return shorthand(self.trace, [*self.inputs.symbols, *self.data_symbols])

    @cached_property
    def errors(self) -> list[Diagnostic]:
        failed = [step for step in self.trace.steps if step.failure]
        errors = list(self._broken_assumptions())
        if failed:
            errors.append(explained_failure(self.trace, failed[0], self._view))
            later = (
                (step.node, failure_headline(self.trace, step, self.inputs.sizes)) for step in failed[1:]
            )
            errors.extend(Diagnostic("error", *pair) for pair in later)
        elif impossible := next((r for r in self.requirements if r.condition is False), None):
            advice, nearest = way_out(self._view)
            place = impossible.node.label if impossible.node else "The model"
            where = f"at {sizes_text(self.inputs.sizes)}" if self.inputs.sizes else "at any size"
            message = f"{place} cannot run {where}: {impossible.why}.\n{advice}".strip()
            errors.append(Diagnostic("error", impossible.node, message, nearest))
        return errors

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """The errors, then the warnings."""
        steps = (step for _, step in self.trace.all_steps() if step.warnings)
        warnings = [
            Diagnostic("warning", step.node, f"{step.node.label}: {message}")
            for step in steps
            for message in step.warnings
        ]
        return [*self.errors, *warnings, *disputed_claims(self.trace, self.inputs)]

    def raise_if_invalid(self) -> None:
        if self.errors:
            raise ShapeError(self.errors[0].message)

    def raise_if_frozen(self) -> None:
        """Refuse a dim that the file has static, that the user made symbolic, and that a node pins."""
        for name in self.inputs.freed_symbols:
            if frozen := list(freezing(self.trace, name)):
                others = f" {len(frozen) - 1} more nodes pin it too." if frozen[1:] else ""
                raise ShapeError(
                    f"{name} cannot be dynamic: the model needs {frozen[0]!r}.{others} "
                    "Export the model again with that axis dynamic."
                )

    def why(self, tensor: str | Value, axis: int) -> Explanation:
        """The chain of nodes from the inputs to one dim, with the formula at each."""
        slot = self._slot(tensor, axis)
        symbolic = self.symbolic
        links = self._view.chain(slot)
        return Explanation(links, self.inputs.sizes, symbolic.abbreviations)

    def valid_sizes(self, name: str) -> SizeSet:
        """The values of one symbol at which the model runs, the others staying as they are."""
        return self._sizes_where([], name)

    def sizes_for(self, tensor: str | Value, axis: int, size: int, *, of: str | None = None) -> SizeSet:
        """Backwards: the valid values of an input symbol that give a dim exactly this size."""
        slot = self._slot(tensor, axis)
        formula = (self.symbolic.shape(slot.value) or ())[slot.position]
        names = symbols_of(formula)
        if of is None:
            of = min(names if len(names) == 1 else names - self.inputs.sizes.keys(), default=None)
        if of not in names or names - {of} - self.inputs.sizes.keys() or of in self.data_symbols:
            raise UsageError(
                f"The size on {slot} is {formula}. It can be solved for one input symbol only: "
                "set the others with override(dims=...) or --dim."
            )
        return self._sizes_where([eq(formula, size)], of)

    def frozen_by(self, name: str) -> list[Requirement]:
        """The nodes that pin a symbol to one size or a narrow range, as a baked-in Reshape target does."""
        self._check_symbol(name)
        return list(freezing(self.symbolic.trace, name))

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data. Dims and conditions are ints or Python expressions."""
        return summary.as_dict(self)

    def to_text(self, *, full: bool = False) -> str:
        """The overview. If `full`, it lists every name, data-dependent size and requirement."""
        return summary.as_text(self, full)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return notebook_html(sectioned_table(summary.sections(self)))

    @cached_property
    def _view(self) -> SymbolicView:
        free = self.symbolic
        return SymbolicView(
            self.module, free.trace, free.requirements, free.inputs.conditions, self.inputs.sizes
        )

    def _broken_assumptions(self) -> Iterator[Diagnostic]:
        solver = Solver()
        for stated, condition in zip(self.inputs.assumptions, self.inputs.conditions):
            if solver.decide(condition) is False:
                where = (
                    f"at {sizes_text(self.inputs.sizes)}" if self.inputs.sizes else "together with the others"
                )
                yield Diagnostic("error", None, f"The assumption {stated} is false {where}.")
            else:
                solver.assume(condition)

    def _slot(self, tensor: str | Value, axis: int) -> Slot:
        value = self.value(tensor)
        shape = self.symbolic.shape(value)
        if shape is None or not -len(shape) <= axis < len(shape):
            raise UsageError(
                f"{value.name!r} is {self.symbolic.fact(value)}, so it has no known axis {axis}."
            )
        return Slot(value, axis % len(shape))

    def _sizes_where(self, extra: list[Cond], name: str) -> SizeSet:
        self._check_symbol(name)
        others = {other: size for other, size in self.inputs.sizes.items() if other != name}
        own = [c for c in self.symbolic.conditions if name in symbols_of(c)]
        return sizes_where([*own, *extra], name, others)

    def _check_symbol(self, name: str) -> None:
        if name not in self.inputs.symbolic().free_symbols:
            raise unknown_name("free symbol", name, self.inputs.symbolic().free_symbols)
