"""A rollout from formulas alone: each size after `t` steps, the memory, and the last step that works."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from shapestep.dims import (
    SIZE_LIMIT,
    Cond,
    Dim,
    Expr,
    Shape,
    Solver,
    all_of,
    eq,
    evaluate,
    identifier,
    minimum,
    negate,
    sizes_where,
    substitute,
    symbol,
    symbols_of,
)
from shapestep.execute.inputs.integer_uses import integer_uses
from shapestep.infer import Requirement
from shapestep.ir import Value
from shapestep.rollout.feeders import Positions
from shapestep.rollout.schedule import Schedule

Sizes = Mapping[str, Dim]

_HORIZON = 1024
"""How many steps are followed one by one, where the sizes have no closed form."""


class ForeseenFailure(NamedTuple):
    """The first step that cannot run."""

    step: int
    requirement: Requirement
    text: str


@dataclass(frozen=True, eq=False)
class Forecast:
    schedule: Schedule
    _followed: list[Sizes] = field(default_factory=list)

    @cached_property
    def t(self) -> Expr:
        return symbol(identifier("t", self.schedule.sizes))

    @cached_property
    def formulas(self) -> Sizes | None:
        """Each size at step `t`, from step 1 on: guessed from the first steps, and proved by induction."""
        solver, name = Solver(), str(self.t)
        solver.assume(self.t >= 1)
        for guess in self._guesses():
            after = self._advanced(guess)
            expected = {key: substitute(dim, {name: self.t + 1}) for key, dim in guess.items()}
            if after is not None and all(solver.equal(after[key], dim) for key, dim in expected.items()):
                return guess
        return None

    def sizes_at(self, step: int) -> dict[str, int] | None:
        """None if data decides them."""
        if step and self.formulas is not None:
            return {name: evaluate(dim, {str(self.t): step}) for name, dim in self.formulas.items()}
        sizes = self._follow(step)
        return None if sizes is None else {name: evaluate(dim, {}) for name, dim in sizes.items()}

    def memory_at(self, step: int) -> int | None:
        """The peak of a plain run in bytes, weights aside."""
        sizes = self.sizes_at(step)
        return None if sizes is None else self.schedule.runner.memory.peak(sizes).bytes

    @cached_property
    def checked_through(self) -> int | None:
        """The last step that the forecast covers, or None if it covers all."""
        if self.formulas is not None and self._failing_from_one[1]:
            return None
        return next(step - 1 for step in count(1) if step > _HORIZON or self.sizes_at(step) is None)

    @cached_property
    def stop(self) -> ForeseenFailure | None:
        last = self.checked_through
        steps = [0, 1, *self._failing_from_one[0]] if last is None else range(last + 1)
        return next(filter(None, map(self._stop_at, steps)), None)

    @property
    def last_step(self) -> int | None:
        """The last step that works, or -1. None if no failure is foreseen."""
        return None if self.stop is None else self.stop.step - 1

    def to_dict(self) -> dict[str, Any]:
        formulas = {n: d if isinstance(d, int) else str(d) for n, d in (self.formulas or {}).items()}
        return {
            "first": dict(self.schedule.sizes),
            "step_symbol": str(self.t),
            "sizes": None if self.formulas is None else formulas,
            "last_step": self.last_step,
            "stopped_by": self.stop and self.stop.text,
            "checked_through": self.checked_through,
        }

    def _guesses(self) -> Iterator[Sizes]:
        first, second = self._follow(1), self._follow(2)
        if first is None or second is None:
            return
        linear = {name: first[name] + (self.t - 1) * (dim - first[name]) for name, dim in second.items()}
        yield linear
        if (late := self._follow(_HORIZON)) and (later := self._follow(_HORIZON + 1)):  # A sliding window.
            yield {n: minimum(dim, late[n]) if late[n] == later[n] else dim for n, dim in linear.items()}

    def _follow(self, step: int) -> Sizes | None:
        known = self._followed
        if not known:
            known.append(self.schedule.sizes)
        while len(known) <= step:
            after = self._advanced(known[-1])
            if after is None or not all(isinstance(d, int) and abs(d) < SIZE_LIMIT for d in after.values()):
                return None
            known.append(after)
        return known[step]

    def _next_shapes(self, sizes: Sizes) -> Iterator[tuple[Value, Shape, Shape | None]]:
        """Each input with its shape in symbols, and its shape at the step after these sizes."""
        inference = self.schedule.inference

        def shape_of(value: Value) -> Shape | None:
            shape = inference.shape(value)
            is_known = shape is not None and all(symbols_of(dim) <= sizes.keys() for dim in shape)
            return tuple(substitute(dim, sizes) for dim in shape or ()) if is_known else None

        for value, feeder in self.schedule.feeders.items():
            if (pattern := inference.inputs.shapes[value.name]) is not None:
                yield (
                    value,
                    pattern,
                    feeder.next_shape(tuple(substitute(d, sizes) for d in pattern), shape_of),
                )

    def _advanced(self, sizes: Sizes) -> Sizes | None:
        schedule, inference = self.schedule, self.schedule.inference
        after: dict[str, Dim] = {}
        for _, pattern, shape in self._next_shapes(sizes):
            if shape is None:
                return None
            for dim, size in zip(pattern, shape):
                if isinstance(dim, Expr) and dim.name:
                    after.setdefault(dim.name, size)
        ids = inference.inputs.shapes[schedule.tokens[0].name] if schedule.tokens else None
        tokens = substitute(ids[-1], sizes) if ids else 1
        for value, feeder in schedule.feeders.items():
            name = inference.value_symbols.get(value.name, "")
            if name in sizes and (number := feeder.next_number(sizes[name], tokens)) is not None:
                after[name] = number
        return after if after.keys() >= {*inference.inputs.free_symbols} else None

    def _needs(
        self, step: Dim, sizes: Sizes, before: Sizes | None
    ) -> Iterator[tuple[Cond, Requirement, str]]:
        """All that a step needs: each condition at its sizes, where it comes from, and how it reads."""
        inference, alias_of = self.schedule.inference, self.schedule.inference.module.alias_of
        plain = {need.node: str(need.condition) for _, need in inference.plain.requirements}
        for need in inference.plain.exact:
            yield substitute(need.condition, sizes), need, plain.get(need.node, str(need.condition))
        for assumed in inference.inputs.conditions:
            yield substitute(assumed, sizes), Requirement(assumed, None, "you assumed it"), str(assumed)
        for value, last, rows in self._position_tables:
            if symbols_of(rows) <= sizes.keys():
                fits = last + step < substitute(rows, sizes)
                why = f"they index a table of {rows} rows"
                yield fits, Requirement(fits, None, why), f"{alias_of(value)} < {rows}"
        for value, pattern, shape in self._next_shapes(before) if before is not None else ():
            fits = all_of(*(eq(substitute(dim, sizes), size) for dim, size in zip(pattern, shape or ())))
            text = f"{alias_of(value)} to be {list(pattern)}"
            yield fits, Requirement(fits, None, "the step before makes it another size"), text

    @cached_property
    def _position_tables(self) -> list[tuple[Value, int, Dim]]:
        """Each input of positions, with its largest at step 0 and the size of a table that it indexes."""
        schedule = self.schedule
        return [
            (value, int(np.max(np.asarray(schedule.first[value]), initial=0)), table[0])
            for value in schedule.of_kind(Positions)
            for table in integer_uses(schedule.inference, value).tables
            if len(table) == 1
        ]

    @cached_property
    def _failing_from_one(self) -> tuple[list[int], bool]:
        """The first later step at which the closed form fails, and whether that answer is exact."""
        name, sizes = str(self.t), self.formulas or {}
        before = {key: substitute(dim, {name: self.t - 1}) for key, dim in sizes.items()}
        needs = (need for need, _, _ in self._needs(self.t, sizes, before) if symbols_of(need) <= {name})
        in_range = all_of(*(dim < SIZE_LIMIT for dim in sizes.values()))
        failing = sizes_where([negate(all_of(*needs)), in_range, self.t >= 2], name)
        first = list(islice(failing.ascending(), 1))
        return first, failing.exact or bool(first)

    def _stop_at(self, step: int) -> ForeseenFailure | None:
        needs = self._needs(step, self.sizes_at(step) or {}, self.sizes_at(step - 1) if step else None)
        return next(
            (ForeseenFailure(step, need, text) for holds, need, text in needs if holds is False), None
        )
