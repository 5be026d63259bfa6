"""The tensors that a run is asked for by name. Those inside subgraphs are caught as they are computed."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from shapestep.dims import Cond, any_of, choose_sizes
from shapestep.errors import RunError
from shapestep.execute.inputs.feeds import Feeds
from shapestep.execute.walk import Frame
from shapestep.infer import Inference
from shapestep.ir import Node, Value
from shapestep.ops import Datum, Op


class Selection:
    """It watches the run. In a loop's body, a tensor is that of the last iteration."""

    def __init__(self, inference: Inference, patterns: Iterable[str]) -> None:
        names = (name for pattern in patterns for name in inference.tensors.names(pattern))
        self._inference = inference
        self._wanted = {name: inference.tensors.named(name) for name in names}
        traces = {value: inference.trace_of(value) for values in self._wanted.values() for value in values}
        self._inner = {value: trace for value, trace in traces.items() if trace.outer is not None}
        self._keys = {self._key(value)[0] for value in self._inner}
        self._caught: dict[tuple[int, str], Datum] = {}

    @property
    def outputs(self) -> list[Value]:
        """What the main graph must compute: the tensors asked for, or the nodes that they are inside."""
        values = [value for values in self._wanted.values() for value in values]
        holders = (self._inner[value].path[0].holder for value in values if value in self._inner)
        outer = [value for value in values if value not in self._inner]
        return list(
            dict.fromkeys([*outer, *(value for node in holders if node for value in node.results[:1])])
        )

    def steered(self, feeds: Feeds) -> Feeds:
        """The feeds, and values for the flags that they leave open which lead to the wanted tensors."""
        inference = self._inference
        if not self._inner or not inference.value_symbols:
            return feeds
        given = inference.inputs.values_in({value.name: datum for value, datum in feeds.data.items()})
        goals = [*inference.conditions, *map(self._reached, self._wanted.values())]
        chosen = choose_sizes(goals, inference.free_symbols, fixed=given) or {}
        flags: dict[Value, Datum] = {}
        for tensor, name in inference.value_symbols.items():
            if name in chosen:
                value, fact = inference.value(tensor), inference.fact(tensor)
                flags[value] = np.full(fact.static_shape or (), chosen[name], fact.dtype)
        return Feeds(flags).updated(feeds)

    def __call__(self, frame: Frame, op: Op, seconds: float) -> None:
        if frame.outer is not None and op.node.id in self._keys:
            for value in (*frame.plan.graph.inputs, *op.node.results):
                datum = frame.values[value]
                self._caught[op.node.id, value.name] = datum.copy() if datum is not None else None

    def results(self, computed: Mapping[str, Datum]) -> dict[str, Datum]:
        """What was asked for, given the main graph's values by name."""
        results = {}
        for name, values in self._wanted.items():
            if values[0] not in self._inner:
                results[values[0].name] = computed[values[0].name]
                continue
            keys = [key for value in values if (key := self._key(value)) in self._caught]
            if not keys:
                trace = self._inner[values[0]]
                place = f"{trace.label} of {trace.holder.label}" if trace.holder else trace.label
                raise RunError(
                    f"{name!r} was not computed: it is in {place}, which these inputs do not reach."
                )
            results[name] = self._caught[keys[0]]
        return results

    def _key(self, value: Value) -> tuple[int, str]:
        """The node after which a value is caught, and its name. Both outlast a copy of the graph."""
        graph = self._inner[value].graph
        node: Node | None = graph.producers.get(value) or next(iter(graph.nodes), None)
        return -1 if node is None else node.id, value.name

    def _reached(self, values: Sequence[Value]) -> Cond:
        conditions = (self._inner[value].reached_when if value in self._inner else True for value in values)
        return any_of(*(True if condition is None else condition for condition in conditions))
