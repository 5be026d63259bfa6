"""What inference finds out about a model: its shapes, its requirements and its errors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

from shapestep.dims import (
    Abbreviations,
    Cond,
    Dim,
    Shape,
    Solver,
    symbols_of,
)
from shapestep.errors import ShapeError, UsageError
from shapestep.heap import collector_paused
from shapestep.infer.blame import FailingStep, failures_in
from shapestep.infer.claims import disputed_claims, disputed_types
from shapestep.infer.failures import (
    explained_failure,
    failure_headline,
    sizes_text,
    spelt_out,
    way_out,
)
from shapestep.infer.frozen import baked_constants, constant_outputs, freezing, pinned_inputs
from shapestep.infer.inputs import Inputs
from shapestep.infer.limits import compatible_limits, limit_diagnostics, plain_limits
from shapestep.infer.missing_rules import node_warnings
from shapestep.infer.naming import renamed
from shapestep.infer.plain import PlainView
from shapestep.infer.requirements import attributed, declared_requirements, plain_requirements
from shapestep.infer.shorthand import shorthand
from shapestep.infer.substitution import SizeSubstitution
from shapestep.infer.symbolic_view import SymbolicView, essential_symbols
from shapestep.infer.tensors import TensorFinder
from shapestep.infer.ties import likely_ties
from shapestep.infer.trace import DataSymbol, Diagnostic, Requirement, Trace
from shapestep.infer.walk import SymbolTable, Walk
from shapestep.ir import Module, Value
from shapestep.ir.name_patterns import is_pattern
from shapestep.ops import Fact, Limit, OpTable
from shapestep.progress import Progress, unwatched


@dataclass(frozen=True, eq=False, repr=False)
class ShapeAnalysis:
    """Every formula here holds at every size that meets `requirements` and the user's assumptions."""

    module: Module
    inputs: Inputs
    trace: Trace
    symbol_table: SymbolTable
    _shared: _SharedSymbolic[Any]

    @classmethod
    @collector_paused()
    def of(
        cls,
        inputs: Inputs,
        ops: OpTable,
        progress: Progress = unwatched,
        shared: _SharedSymbolic[Self] | None = None,
    ) -> Self:
        """Walk the graph. A model that is invalid at these sizes gives diagnostics, not an exception."""
        module, solver = inputs.module, Solver()
        is_consistent = True
        for condition in (
            *inputs.value_bounds,
            *inputs.conditions,
            *(r.condition for r in declared_requirements(inputs)),
        ):
            if solver.decide(condition) is not False:  # A false one is reported, and would prove anything.
                solver.assume(condition)
            else:
                is_consistent = False
        walk = Walk(
            module,
            Trace(module.graph, solver, ops=ops),
            SymbolTable([*inputs.symbols, *inputs.value_symbols.values()]),
        )
        earlier, substitution = shared and shared.analysis, None
        if earlier and is_consistent and not any(step.failure for step in earlier.trace.steps):
            substitution = SizeSubstitution(
                module,
                walk.trace,
                walk.symbols.made,
                earlier=earlier.trace,
                earlier_made=earlier.data_symbols,
                sizes=inputs.sizes,
            )
        walk.run([inputs.fact(value) for value in module.graph.inputs], progress, substitution)
        return cls(module, inputs, walk.trace, walk.symbols, shared or _SharedSymbolic())

    @property
    def ops(self) -> OpTable:
        """The op definitions that this was made with. All that derives from it uses the same."""
        return self.trace.ops

    @property
    def symbolic(self) -> Self:
        """The same model with the sizes that the user set to numbers made symbols again."""
        if not self.inputs.sizes:
            return self
        if self._shared.analysis is None:
            self._shared.analysis = self.of(self.inputs.symbolic(), self.ops)
        analysis: Self = self._shared.analysis
        return analysis

    def at(self, inputs: Inputs, progress: Progress = unwatched) -> Self:
        """Infer other inputs, or a rewritten model, with the same ops."""
        if not self.inputs.symbolic().same_as(inputs.symbolic()):
            return self.of(inputs, self.ops, progress)
        shared: _SharedSymbolic[Self] = self._shared if self.inputs.sizes else _SharedSymbolic(self)
        if not inputs.sizes and shared.analysis is not None:
            return shared.analysis
        return self.of(inputs, self.ops, progress, shared)

    def fact(self, tensor: str | Value) -> Fact:
        """All that is known of a tensor."""
        if not isinstance(tensor, Value) and not is_pattern(tensor):
            return self.tensors.fact(tensor)
        value = tensor if isinstance(tensor, Value) else self.representative(tensor)
        return self.trace_of(value).settled(value)

    def shape(self, tensor: str | Value) -> Shape | None:
        """A tensor's dims as ints and formulas; None if its rank cannot be known."""
        return self.fact(tensor).shape

    def formulas(self, tensor: str | Value) -> Shape | None:
        """A tensor's dims in symbols, also where those are set. They hold even at sizes that are invalid."""
        value = self.symbolic.representative(tensor)
        shape = self.symbolic.trace_of(value).fact(value).shape
        return shape and tuple(map(self._view.solver.simplify, shape))

    def value(self, tensor: str | Value) -> Value:
        """A tensor of any graph. Of several that share a name, the first."""
        return tensor if isinstance(tensor, Value) else self.tensors.named(tensor)[0]

    def trace_of(self, value: Value) -> Trace:
        """The walk of the graph that defines a value."""
        return self.trace if value in self.trace.facts else self.tensors.trace_of(value)

    @cached_property
    def tensors(self) -> TensorFinder:
        return TensorFinder(self.module, self.trace)

    @cached_property
    def value_symbols(self) -> dict[str, str]:
        """By input name, the symbol of each one-element input that shapes, requirements or branches use."""
        candidates = self.inputs.value_symbols
        if not candidates:
            return {}
        bounds = (bound for made in self.data_symbols.values() for bound in made.bounds)
        formulas = {*self.inputs.conditions, *bounds, *self.trace.formulas()}
        used = {name for formula in formulas for name in symbols_of(formula)}
        return {tensor: name for tensor, name in candidates.items() if name in used}

    @property
    def free_symbols(self) -> tuple[str, ...]:
        """All that a caller chooses: the free sizes, then the value symbols."""
        return (*self.inputs.free_symbols, *self.value_symbols.values())

    def values(self, *patterns: str | Value) -> list[Value]:
        """The tensors that these names stand for, or patterns such as `present.{0..29}.*`."""
        names = (
            name
            for each in patterns
            for name in ([each] if isinstance(each, Value) else self.tensors.names(each))
        )
        return list(dict.fromkeys(map(self.value, names)))

    def representative(self, tensor: str | Value) -> Value:
        """A tensor, or the first of a family whose members all have one type and shape."""
        first, *others = self.values(tensor)
        if odd := next((value for value in others if str(self.fact(value)) != str(self.fact(first))), None):
            raise UsageError(
                f"{tensor!r} stands for tensors that differ: {first.name!r} is {self.fact(first)}, "
                f"but {odd.name!r} is {self.fact(odd)}. Name one of them."
            )
        return first

    @property
    def data_symbols(self) -> Mapping[str, DataSymbol]:
        """The sizes that depend on data, each with its origin and bounds."""
        return self.symbol_table.made

    @cached_property
    def requirements(self) -> list[Requirement]:
        """What the sizes must meet for the model to run, stated plainly and with nothing implied."""
        bounds = [condition for made in self.data_symbols.values() for condition in made.bounds]
        assumed = [condition for condition in self.inputs.conditions if condition is not False]
        found = plain_requirements(self.trace, self.inputs, [*assumed, *bounds, *self.inputs.value_bounds])
        return [attributed(need, lambda: self._unguarded.requirements) for need in found]

    @cached_property
    def _unguarded(self) -> Self:
        """Without the file's own conditions, which hide the nodes that made the exporter add them."""
        if not self.module.conditions:
            return self
        return self.of(replace(self.inputs, module=replace(self.module, conditions=())), self.ops)

    @property
    def conditions(self) -> list[Cond]:
        """The requirements and the user's assumptions together."""
        required = (requirement.condition for requirement in self.requirements)
        return [*required, *self.inputs.conditions, *self.inputs.value_bounds]

    @cached_property
    def limits(self) -> list[Limit]:
        """The limits that are no requirements: those that depend on the data, and those we could not find."""
        limits = plain_limits(self.trace, self.conditions)
        has_sizes = bool(self.inputs.symbols or self.value_symbols)
        return [limit for limit in limits if has_sizes or limit.condition is not None]

    @cached_property
    def safe_conditions(self) -> list[Cond]:
        """The conditions, and the known limits as far as they agree. Made-up sizes should meet these."""
        return [*self.conditions, *compatible_limits(self.limits, self.trace, self.inputs.free_symbols)]

    @property
    def kept_limits(self) -> list[Limit]:
        """The limits that are among the safe conditions."""
        return [limit for limit in self.limits if limit.condition in self.safe_conditions]

    @cached_property
    def ties(self) -> dict[str, Dim]:
        """Input dims that are probably equal, ready for `override(dims=...)`. They are never assumed."""
        return likely_ties(self.trace, self.inputs, self.conditions)

    @cached_property
    def plain(self) -> PlainView:
        """The requirements and dims as the screen shows them."""
        exact = [r for r in self.requirements if self.data_symbols.keys().isdisjoint(symbols_of(r.condition))]
        flags = {name: self.fact(tensor).dtype_name == "bool" for tensor, name in self.value_symbols.items()}
        return PlainView(
            self.trace,
            exact,
            [*self.inputs.conditions, *self.inputs.value_bounds, *self._needs_past_a_failure()],
            self.inputs.free_symbols,
            flags,
            self.inputs.screen_names,
        )

    def _needs_past_a_failure(self) -> list[Cond]:
        """What the model requires of the unset symbols. A walk that fails never learns all of it."""
        if not (self.inputs.sizes and self._failures) or self.symbolic._failures:
            return []
        needs, unset = self.symbolic.plain.common_needs, {*self.inputs.free_symbols}
        return [need for need in needs if need is not False and symbols_of(need) <= unset]

    @cached_property
    def abbreviations(self) -> Abbreviations:
        """Short names for the long subformulas that many shapes share."""
        return shorthand(
            self.trace, [*self.inputs.symbols, *self.value_symbols.values(), *self.data_symbols], self.plain
        )

    @cached_property
    def errors(self) -> list[Diagnostic]:
        failed = self._failures
        errors = [
            Diagnostic("error", step.node, step.crash.report) for step in self.trace.steps if step.crash
        ]
        errors.extend(self._broken_assumptions())
        if failed:
            first, *others = (failure_headline(failure, self.inputs, self.plain) for failure in failed)
            errors.append(explained_failure(first, failed[0].step.node, self._view, self._unguarded._view))
            errors += [Diagnostic("error", f.step.node, headline) for f, headline in zip(failed[1:], others)]
        elif impossible := next((r for r in self.requirements if r.condition is False), None):
            advice, offers = way_out(self._view)
            place = impossible.node.label if impossible.node else "The model"
            sizes = spelt_out(self.inputs, sizes_text(self.inputs.sizes)) or "any size"
            headline = f"{place} cannot run at {sizes}: {impossible.why}."
            message = (
                f"{impossible.node.with_line(headline) if impossible.node else headline}\n{advice}".strip()
            )
            errors.append(Diagnostic("error", impossible.node, message, offers))
        return errors

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """The errors, then the warnings."""
        warnings = list(node_warnings(self.trace))
        warnings += limit_diagnostics(
            self.symbolic.limits if self.errors or self.limits else [], self.inputs.sizes
        )
        warnings += [*self.false_dynamic_axes, *baked_constants(self.trace, self.inputs)]
        warnings += [*disputed_claims(self.trace, self.inputs), *disputed_types(self.trace)]
        return [
            *self.errors,
            *(replace(w, message=renamed(w.message, self.inputs.screen_names)) for w in warnings),
        ]

    @cached_property
    def false_dynamic_axes(self) -> list[Diagnostic]:
        """The warnings about axes that the file calls dynamic, but that have only one size."""
        if self.errors:
            return []
        return [
            *pinned_inputs(self.trace, self.inputs, self.conditions),
            *constant_outputs(self.trace, self.inputs),
        ]

    def raise_if_invalid(self) -> None:
        if self.errors:
            raise self.exception_for(self.errors[0])

    def exception_for(self, error: Diagnostic) -> Exception:
        """A ShapeError, unless the diagnostic reports a bug of ours."""
        step = self.trace.step_of.get(error.node) if error.node else None
        return step.crash if step and step.crash else ShapeError(error.message)

    def raise_if_frozen(self) -> None:
        """Refuse a dim that the file has static, that the user made symbolic, and that a node pins."""
        for name in self.inputs.freed_symbols:
            if frozen := list(freezing(self.trace, name)):
                others = f" {len(frozen) - 1} more nodes pin it too." if frozen[1:] else ""
                raise ShapeError(
                    f"{name} cannot be dynamic: the model needs {frozen[0]!r}.{others} "
                    "model.repair() or `shapestep repair` may make it dynamic."
                )

    @cached_property
    def _view(self) -> SymbolicView:
        free = self.symbolic
        return SymbolicView(
            self.inputs,
            free.plain,
            free.requirements,
            lambda: free.kept_limits,
            lambda: free.ties,
            self._is_valid_at,
        )

    @cached_property
    def _failures(self) -> list[FailingStep]:
        """Sizes that work only if the result is empty are a failure too, if the user chose any."""
        has_failed = any(step.failure for _, step in self.trace.all_steps())
        names = self.inputs.free_symbols if self.inputs.sizes else ()
        nonzero = names and essential_symbols((self.symbolic if has_failed else self).trace, names)
        return list(failures_in(self.trace, nonzero)) if nonzero or has_failed else []

    def _is_valid_at(self, sizes: Mapping[str, int]) -> bool:
        """The same as having no errors there, without the cost of explaining them."""
        other = self.at(self.inputs.override(dims=sizes))
        is_impossible = any(requirement.condition is False for requirement in other.requirements)
        return not (other._failures or is_impossible or any(other._broken_assumptions()))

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


Analysis = TypeVar("Analysis", bound=ShapeAnalysis)


@dataclass
class _SharedSymbolic(Generic[Analysis]):
    """The analysis with no size set. Those that differ only in their sizes share it, so it is made once."""

    analysis: Analysis | None = None
