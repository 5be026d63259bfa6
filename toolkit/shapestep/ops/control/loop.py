"""Loops: ops that run a body many times, and carry a state from one iteration to the next."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import SIZE_LIMIT, Cond, Dim, all_of, eq, implies, maximum, select
from shapestep.ir import Graph, Value
from shapestep.ops.control.invariants import Carried, Iteration
from shapestep.ops.control.nesting import (
    Nesting,
    condition_in,
    facts_from,
    is_true,
    require_one_element,
    tensor,
)
from shapestep.ops.control.trip_count import TripCount, first_failure
from shapestep.ops.core.fact import Fact
from shapestep.ops.core.operands import Broken
from shapestep.ops.core.registry import lite_op, onnx_op
from shapestep.ops.core.run_context import Datum, Outputs, RunContext
from shapestep.ops.core.scalars import scalar
from shapestep.ops.core.shape_context import ShapeContext
from shapestep_kernels.arrays import Array

_DEEPEST_SEARCH = 3
"""Inside this many trial walks a loop gets one walk and no search, or nesting would cost exponential time."""

_MOST_UNROLLED = 32
_SAME_SHAPE = "every iteration must give a scan output the same shape"


class Loop(Nesting, ABC):
    """The node's outputs are the final state, then one stack for each further output of the body."""

    rule = "Carries its state through the iterations, and stacks what each iteration gives."
    leading_outputs: ClassVar[int] = 0
    """How many of the body's outputs come before the state."""

    @property
    @abstractmethod
    def body(self) -> Graph: ...

    @abstractmethod
    def start(self, at: ShapeContext) -> list[Fact]:
        """The state before the first iteration."""

    @abstractmethod
    def guard(self, iteration: Iteration, state: list[Fact]) -> Cond | None:
        """What holds at every iteration that runs."""

    @abstractmethod
    def trips(
        self, iteration: Iteration, state: list[Fact], guard: Cond | None, results: list[Fact] | None
    ) -> TripCount:
        """Count the iterations, once `state` is proved. `results` is None if the body cannot run."""

    def operands(self, iteration: Iteration, state: list[Fact]) -> list[Fact]:
        """The body's inputs."""
        return state

    def stacked(self, iteration: Iteration, trips: TripCount, index: int, item: Fact) -> Fact:
        """The fact about the node's output `index`, to which each iteration adds `item`."""
        if item.shape is None:
            return Fact(item.dtype, basis=item.basis)
        return Fact(item.dtype, (trips.count, *(_stacked_size(iteration, trips, dim) for dim in item.shape)))

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        body, iteration = self.body, Iteration(at)
        names = [value.name for value in body.outputs[self.leading_outputs :]]
        carried = [Carried(iteration, start, name) for start, name in zip(self.start(at), names)]
        guard, results, is_proved = self._search(iteration, carried)
        if not is_proved:
            return []
        state = [value.fact for value in carried]
        trips = self.trips(iteration, state, guard, results)
        never_starts = trips.starts is not None and at.solver.decide(trips.starts) is False
        if not never_starts and not (at.scope.trials and results is not None):
            results = self._walk(iteration, state, guard, trips)
        if results is None:
            return [value.start for value in carried]
        results = results[self.leading_outputs :]
        exact = (
            [value.start for value in carried] if never_starts else self._unrolled(iteration, carried, trips)
        )
        final = [known or value.after(found, trips) for known, value, found in zip(exact, carried, results)]
        stacks = [self.stacked(iteration, trips, i, results[i]) for i in range(len(final), len(results))]
        return [*final, *stacks]

    def _search(
        self, iteration: Iteration, carried: list[Carried]
    ) -> tuple[Cond | None, list[Fact] | None, bool]:
        """Weaken the guessed invariants until the induction step holds for all of them."""
        is_last_try = iteration.at.scope.trials >= _DEEPEST_SEARCH
        for value in carried if is_last_try else ():
            value.give_up()
        while True:
            state = [value.fact for value in carried]
            guard = self.guard(iteration, state)
            given = True if guard is None else guard
            results = iteration.at.infer_graph(
                self.body, self.operands(iteration, state), "body", when=given, trial=True
            )
            if results is None:
                return guard, None, True
            verdicts = [
                value.survives(r, given) for value, r in zip(carried, results[self.leading_outputs :])
            ]
            if all(verdicts) or is_last_try:
                return guard, results, all(verdicts)

    def _unrolled(
        self, iteration: Iteration, carried: list[Carried], trips: TripCount
    ) -> Sequence[Fact | None]:
        """Unroll a short loop, to find the final shapes that no invariant gave a formula for."""
        count, state = trips.exact, [value.start for value in carried]
        is_needed = any(value.free for value in carried) and not iteration.at.scope.trials
        if not (is_needed and isinstance(count, int) and count <= _MOST_UNROLLED):
            return [None] * len(carried)
        for index in range(count):
            operands = self.operands(iteration, state)
            results = iteration.at.infer_graph(
                self.body, operands, "body", when=eq(iteration.index, index), trial=True
            )
            if results is None:
                raise Broken(f"its body cannot take the shapes that reach iteration {index}")
            state = results[self.leading_outputs :][: len(state)]
        return [
            Fact(fact.dtype, fact.shape, present=fact.present, basis=fact.basis)
            if value.free and fact.shape is not None and all(map(iteration.is_invariant, fact.shape))
            else None
            for value, fact in zip(carried, state)
        ]

    def _walk(
        self, iteration: Iteration, state: list[Fact], guard: Cond | None, trips: TripCount
    ) -> list[Fact] | None:
        """The one walk that users step into. Its facts hold at every iteration."""
        last = None if trips.exact is None else trips.exact - 1
        given = all_of(True if guard is None else guard, True if last is None else iteration.index <= last)
        operands = self.operands(iteration, state)
        return iteration.at.infer_graph(
            self.body, operands, "body", when=trips.starts, each=iteration.each(given, last)
        )


def _stacked_size(iteration: Iteration, trips: TripCount, dim: Dim) -> Dim:
    first = iteration.size_at(dim, 0)
    if first is None:
        return iteration.at.fresh("stacked", "a size of what each iteration gives")
    if trips.exact is not None and (last := iteration.size_at(dim, trips.exact - 1)) is not None:
        iteration.at.require(implies(trips.exact > 0, eq(first, last)), _SAME_SHAPE)
    return first


def stack(items: Sequence[Datum], source: Value, axis: int = 0) -> Array:
    """Stack one output over the iterations. If there were none, the dims that the file leaves open are 0."""
    if items:
        arrays = [tensor(item) for item in items]
        if len({array.shape for array in arrays}) > 1:
            raise Broken(_SAME_SHAPE)
        return np.stack(arrays, axis)
    shape = [dim if isinstance(dim, int) else 0 for dim in source.declared.shape or ()]
    return np.empty([0, *shape], source.declared.dtype or np.float32)


@onnx_op("Loop")
class OnnxLoop(Loop):
    leading_outputs = 1

    @property
    def body(self) -> Graph:
        return self.graph("body", inputs=max(len(self.node.inputs), 2), outputs=len(self.node.outputs) + 1)

    def start(self, at: ShapeContext) -> list[Fact]:
        at.require(len(at.facts) - 2 <= len(self.node.outputs), "each carried value needs an output")
        for index, what in enumerate(("the trip count", "the condition")):
            if at.has(index):
                require_one_element(at, index, what)
        return facts_from(at, 2)

    def operands(self, iteration: Iteration, state: list[Fact]) -> list[Fact]:
        # Like onnxruntime, hand these two over at the rank that the body declares.
        count, flag = ((1,) * _declared_rank(value) for value in self.body.inputs[:2])
        return [
            Fact.holding(np.dtype(np.int64), [iteration.index], count),
            Fact.of(np.ones(flag, bool)),
            *state,
        ]

    def guard(self, iteration: Iteration, state: list[Fact]) -> Cond | None:
        limit = self._limit(iteration.at)
        return None if limit is None else iteration.index < limit

    def trips(
        self, iteration: Iteration, state: list[Fact], guard: Cond | None, results: list[Fact] | None
    ) -> TripCount:
        at = iteration.at
        limit = self._limit(at)
        wanted = condition_in(at.fact(1)) if at.has(1) else True
        if wanted is False or limit == 0:
            return TripCount.of(at, 0)
        if wanted is None or (at.has(0) and scalar(at, 0) is None):
            return TripCount(at, None, None, limit)
        starts = all_of(wanted, True if limit is None else limit > 0)
        goes_on = None if results is None else condition_in(results[0])
        if goes_on is not None and iteration.follows_index(goes_on):
            last = first_failure(at, goes_on, iteration.index, None if limit is None else limit - 1)
            if last is not None:
                always = goes_on is True and limit is not None
                count = select(wanted, last + 1, 0) if always else select(starts, last + 1, 0)
                return TripCount(at, at.solver.simplify(count), starts)
        return TripCount(at, None, starts, limit)

    def _limit(self, at: ShapeContext) -> Dim | None:
        """The trip count, unless it is absent, unknown, or a huge number that stands for none."""
        limit = scalar(at, 0) if at.has(0) else None
        if limit is None or (isinstance(limit, int) and limit >= SIZE_LIMIT - 1):
            return None
        return at.solver.simplify(maximum(limit, 0))

    def stacked(self, iteration: Iteration, trips: TripCount, index: int, item: Fact) -> Fact:
        fact = super().stacked(iteration, trips, index, item)
        if fact.shape is None:
            return fact
        # With no iteration to measure, onnxruntime gives 0 for a dim that the file leaves dynamic.
        dynamic = {
            dim for v in self.module.graph.inputs for dim in v.declared.shape or () if isinstance(dim, str)
        }
        count, *sizes = fact.shape
        declared = itertools.chain(self.body.outputs[index + 1].declared.shape or (), itertools.repeat(None))
        sizes = [
            size if isinstance(size, int) and claim not in dynamic else select(count > 0, size, 0)
            for size, claim in zip(sizes, declared)
        ]
        return Fact(fact.dtype, (count, *sizes))

    def explain(self, at: ShapeContext) -> str:
        limit = self._limit(at)
        return self.rule if limit is None else f"{self.rule} It takes at most {limit} iterations."

    def run(self, at: RunContext) -> Outputs:
        body, state = self.body, list(at.inputs[2:])
        count, flag = ((1,) * _declared_rank(value) for value in body.inputs[:2])
        goes_on = is_true(at.array(1)) if at.has(1) else True
        given: list[list[Datum]] = []
        for iteration in range(at.array(0).item()) if at.has(0) else itertools.count():
            if not goes_on:
                break
            operands = [np.full(count, iteration, np.int64), np.ones(flag, bool), *state]
            condition, *results = at.machine.run_graph(body, operands, f"iteration {iteration}")
            goes_on, state = is_true(condition), results[: len(state)]
            given.append(results[len(state) :])
        sources = enumerate(body.outputs[1 + len(state) :])
        return (*state, *(stack([items[index] for items in given], source) for index, source in sources))


def _declared_rank(value: Value) -> int:
    return len(value.declared.shape or ())


@lite_op("WHILE")
class While(Loop):
    rule = "Carries its state through the body for as long as the condition holds."

    @property
    def body(self) -> Graph:
        return self.graph("body", inputs=len(self.node.inputs), outputs=len(self.node.inputs))

    @property
    def test(self) -> Graph:
        return self.graph("cond", inputs=len(self.node.inputs), outputs=1)

    def start(self, at: ShapeContext) -> list[Fact]:
        return facts_from(at, 0)

    def guard(self, iteration: Iteration, state: list[Fact]) -> Cond | None:
        results = iteration.at.infer_graph(self.test, state, "condition", trial=True)
        return None if results is None else condition_in(results[0])

    def trips(
        self, iteration: Iteration, state: list[Fact], guard: Cond | None, results: list[Fact] | None
    ) -> TripCount:
        at, exact = iteration.at, None
        if guard is not None and results is not None and iteration.follows_index(guard):
            exact = first_failure(at, guard, iteration.index)
        if not at.scope.trials:
            given = True if exact is None else iteration.index <= exact
            at.infer_graph(self.test, state, "condition", each=iteration.each(given, exact))
        return (
            TripCount(at, None, iteration.condition_at(guard, 0))
            if exact is None
            else TripCount.of(at, exact)
        )

    def run(self, at: RunContext) -> Outputs:
        body, test, state = self.body, self.test, list(at.inputs)
        for iteration in itertools.count():
            if not is_true(at.machine.run_graph(test, state, f"condition {iteration}")[0]):
                break
            state = at.machine.run_graph(body, state, f"iteration {iteration}")
        return tuple(state)
