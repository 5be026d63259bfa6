"""Finding a tensor by its name, in the main graph or in any subgraph."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from shapestep.dims import select
from shapestep.errors import UsageError, unknown_name
from shapestep.infer.trace import Trace
from shapestep.ir import Module, Value
from shapestep.ir.name_patterns import is_pattern, matching
from shapestep.ops import Fact


class TensorFinder:
    """Two branches may each have a tensor of one name. `name@then` picks one of them."""

    def __init__(self, module: Module, trace: Trace) -> None:
        self._module, self._trace = module, trace

    def trace_of(self, value: Value) -> Trace:
        """The walk of the graph that defines a value."""
        return self._traces.get(value, self._trace)

    @cached_property
    def inner(self) -> Mapping[str, list[Value]]:
        """The values that subgraphs define, by name."""
        named: dict[str, list[Value]] = {}
        for value in self._traces:
            named.setdefault(value.name, []).append(value)
        return named

    def names(self, pattern: str) -> Sequence[str]:
        """The names that a pattern stands for. A plain name stands for itself."""
        if not is_pattern(pattern):
            return [pattern]
        module = self._module
        known = dict.fromkeys([*module.aliases, *module.output_aliases, *module.graph.values, *self.inner])
        return matching("tensor", pattern, known)

    def named(self, name: str) -> list[Value]:
        """The tensor of this name in the main graph, or else those in subgraphs."""
        module, values = self._module, self._module.graph.values
        alias = {**module.output_aliases, **module.aliases}.get(name, name)
        if found := values.get(name) or values.get(alias):
            return [found]
        if name in self.inner:
            return self.inner[name]
        plain = str(name).rpartition("@")[0]
        if chosen := [value for value in self.inner.get(plain, ()) if self.full_name(value) == name]:
            return chosen
        for graph in module.graph.all_graphs():
            if (found := graph.values.get(name)) is not None:
                if found.constant is None:
                    raise UsageError(
                        f"{name!r} is in a subgraph that does not run at these sizes and values."
                    )
                return [found]
        inner = [self.full_name(value) for value in self._traces]
        raise unknown_name("tensor", name, [*map(module.alias_of, module.graph.outputs), *values, *inner])

    def full_name(self, value: Value) -> str:
        """The shortest name that finds only this value."""
        alike = self.inner.get(value.name, ())
        if value not in self._traces or (len(alike) == 1 and value.name not in self._module.graph.values):
            return value.name
        trace = self._traces[value]
        if trace.holder is None or [self._traces[other].label for other in alike].count(trace.label) == 1:
            return f"{value.name}@{trace.label}"
        return f"{value.name}@{trace.holder.known_as}.{trace.label}"

    def fact(self, name: str) -> Fact:
        """The fact about a name. If several branches define it, that of the one that runs."""
        values = self.named(name)
        *others, fact = (self.trace_of(value).settled(value) for value in values)
        holders = {self.trace_of(value).holder for value in values}
        for value, other in zip(values, others):
            when = self.trace_of(value).when if len(holders) == 1 else None
            if (other.dtype, other.shape) == (fact.dtype, fact.shape):
                fact = Fact(
                    fact.dtype, fact.shape, sequence=fact.sequence, basis=max(fact.basis, other.basis)
                )
            elif (
                when is None
                or other.dtype != fact.dtype
                or other.shape is None
                or fact.shape is None
                or len(other.shape) != len(fact.shape)
            ):
                choices = " or ".join(repr(self.full_name(each)) for each in values[:4])
                raise UsageError(
                    f"{len(values)} subgraphs have a tensor {name!r}. Name one, as in {choices}."
                )
            else:
                shape = tuple(select(when, *pair) for pair in zip(other.shape, fact.shape))
                fact = Fact(fact.dtype, shape, basis=max(fact.basis, other.basis))
        return fact

    @cached_property
    def _traces(self) -> Mapping[Value, Trace]:
        inner = (trace for trace in self._trace.all_traces() if trace.outer is not None)
        return {value: trace for trace in inner for value in (*trace.graph.inputs, *trace.graph.producers)}
