"""A dim, the FLOPs or the peak memory as one symbol varies. It comes from formulas; nothing is run."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise, product
from typing import Literal, NamedTuple

from shapestep.dims import (
    SIZE_LIMIT,
    Cond,
    Dim,
    Expr,
    SizeSet,
    all_of,
    choose_sizes,
    evaluate,
    negate,
    sizes_where,
    substitute,
    symbol,
    symbols_of,
    total,
)
from shapestep.dims.nodes import Relation
from shapestep.errors import ShapeError, UsageError, unknown_name
from shapestep.execute.cost import MemoryModel, each_flops
from shapestep.execute.inputs.generate import pick_sizes
from shapestep.infer import Inference
from shapestep.infer.ties import with_tie

COSTS = {"flops": "FLOPs", "memory": "Peak memory"}
"""What can be plotted besides a dim, each with its title."""

_SAMPLES = 256
_MOST_STAIRS = 48
"""A curve with at most this many values is a staircase, and we find the exact size of each jump."""


class Quantity(NamedTuple):
    title: str
    unit: Literal["", "FLOPs", "bytes"]
    at: Callable[[Mapping[str, int]], int]
    formula: Dim | None = None
    note: str = ""
    """What the numbers leave out."""


@dataclass(frozen=True, repr=False)
class Curve:
    quantity: Quantity
    symbol: str
    held: dict[str, Dim]
    """The other symbols: each at a size, or following this one."""
    valid: SizeSet
    points: dict[int, int | None]
    """The value at each sampled size, ascending; None where the model cannot run."""

    @property
    def stretches(self) -> list[tuple[bool, list[int]]]:
        """The sampled sizes, cut wherever the model starts or stops being valid."""
        runs = groupby(self.points, lambda size: self.points[size] is not None)
        return [(is_valid, list(sizes)) for is_valid, sizes in runs]


def curve_of(
    inference: Inference,
    what: str,
    axis: int | None = None,
    against: str | None = None,
    between: tuple[int, int] | None = None,
) -> Curve:
    """See `Model.plot`."""
    free, sizes = inference.symbolic, inference.inputs.sizes
    names = free.inputs.free_symbols
    if not names:
        raise UsageError(
            "Every input dim is a number. Give one a name in its input's shape to plot against it."
        )
    against = against and free.inputs.symbol_named(against)
    if against is not None and against not in names:
        raise unknown_name("free symbol", against, names)
    free.raise_if_invalid()
    quantity = _cost(free, what) if axis is None and what in COSTS else _dim(free, what, axis, against)
    used = frozenset() if quantity.formula is None else symbols_of(quantity.formula)
    # Prefer the last symbol, since the first is usually the batch.
    name = against or max(reversed(names), key=lambda each: (each not in free.ties, each in used))
    held = _held(free, name, sizes)
    conditions = [c for c in (substitute(c, held) for c in free.conditions) if symbols_of(c) <= {name}]
    conditions += [dim >= 0 for dim in held.values()]
    valid, invalid = sizes_where(conditions, name), sizes_where([negate(all_of(*conditions))], name)
    low, high = between or (0, _usual_end(free, name, valid, sizes.get(name, 0)))
    if not 0 <= low < high < SIZE_LIMIT:
        raise UsageError(f"Cannot plot from {low} to {high}. Give a size of 0 or more, then a larger one.")

    def value_at(size: int) -> int | None:
        try:
            return quantity.at(_all_sizes(held, {name: size})) if size in valid else None
        except ZeroDivisionError:
            return None

    wanted = {*_samples(low, high, valid, invalid), sizes.get(name, low)}
    points = {size: value_at(size) for size in sorted(wanted) if low <= size <= high}
    if len(set(points.values())) <= _MOST_STAIRS:
        points.update({size: value_at(size) for size in set(_jumps(points, value_at)) - points.keys()})
    return Curve(quantity, name, held, valid, dict(sorted(points.items())))


def round_step(span: float, parts: int) -> int:
    """The least of 1, 2, 5, 10, 20... that cuts `span` into at most so many parts."""
    power: int = 10 ** math.floor(math.log10(max(span / parts, 1)))
    return next(step * power for step in (1, 2, 5, 10) if step * power * parts >= span)


def _dim(free: Inference, tensor: str, axis: int | None, against: str | None) -> Quantity:
    fact, inputs = free.fact(tensor), set(free.free_symbols)
    shape = fact.shape or ()
    if axis is None:
        varying = (at for at, dim in enumerate(shape) if symbols_of(dim) & ({against} if against else inputs))
        axis = max(varying, default=0)
    if not -len(shape) <= axis < len(shape):
        raise UsageError(f"{tensor!r} is {fact}, so it has no known axis {axis}.")
    formula = shape[axis]
    if others := symbols_of(formula) - inputs:
        raise UsageError(f"Axis {axis} of {tensor!r} is {formula}, and no input size decides {min(others)}.")
    title = f"Axis {axis % len(shape)} of {free.module.alias_of(free.representative(tensor))}"
    return Quantity(title, "", lambda sizes: evaluate(formula, sizes), formula)


def _cost(free: Inference, what: str) -> Quantity:
    trace, inputs = free.trace, set(free.free_symbols)
    shapes = (fact.shape for _, step in trace.all_steps() for fact in step.outputs)
    inner = list(trace.all_traces())[1:]
    is_partial = any(what == "memory" or each.when is None or each.repeats for each in inner) or any(
        shape is None or any(symbols_of(dim) - inputs for dim in shape) for shape in shapes
    )
    note = "A lower bound: subgraphs and sizes that the inputs do not decide are left out." * is_partial
    if what == "memory":
        memory = MemoryModel(trace, trace.graph.nodes, trace.graph.outputs)
        return Quantity(
            COSTS[what],
            "bytes",
            lambda sizes: memory.peak(sizes).bytes,
            note=f"Weights are left out. {note}".strip(),
        )
    formula = trace.solver.simplify(
        total(flops for flops in each_flops(trace) if symbols_of(flops) <= inputs)
    )
    return Quantity(COSTS[what], "FLOPs", lambda sizes: evaluate(formula, sizes), formula, note)


def _held(free: Inference, name: str, sizes: Mapping[str, int]) -> dict[str, Dim]:
    """The user's sizes, or the nearest that work. A symbol without one follows its tie, or is smallest."""
    ties = dict(free.ties)
    for _, need in free.plain.requirements:
        if (defined := _defined_by(need.condition, {name, *sizes, *ties})) is not None:
            ties = with_tie(ties, *defined)
    if isinstance(leader := ties.pop(name, None), Expr) and leader.name is not None:
        turned = {leader.name: symbol(name)}
        ties = {other: substitute(dim, turned) for other, dim in ties.items()} | turned
    ties = {other: dim for other, dim in ties.items() if other not in sizes}
    conditions = [*(substitute(c, ties) for c in free.conditions), *(dim >= 0 for dim in ties.values())]
    names = [each for each in free.free_symbols if each not in ties]
    others = {other: size for other, size in sizes.items() if other != name}
    chosen = choose_sizes(conditions, names, style="smallest", fixed=others) or choose_sizes(
        conditions, names, style="smallest", hints=others
    )
    if chosen is None:
        raise ShapeError("Found no sizes at which the model runs. Drop an assumption, or untie a dim.")
    del chosen[name]
    return {**chosen, **{other: substitute(dim, chosen) for other, dim in ties.items()}}


def _defined_by(condition: Cond, taken: set[str]) -> tuple[str, Dim] | None:
    """A symbol that an equality such as `a == 2 * b` computes from the others."""
    if isinstance(condition, Relation) and condition.op == "==" and len(condition.symbols) > 1:
        for name, sign in product(sorted(condition.symbols - taken), (1, -1)):
            if name not in symbols_of(formula := symbol(name) + sign * condition.expr):
                return name, formula
    return None


def _all_sizes(held: Mapping[str, Dim], varied: dict[str, int]) -> dict[str, int]:
    return {other: evaluate(dim, varied) for other, dim in held.items()} | varied


def _usual_end(free: Inference, name: str, valid: SizeSet, current: int) -> int:
    """Far enough to show a trend, and a little past the largest valid size if that is in sight."""
    end = max(4 * pick_sizes(free)[name], 2 * current, _SAMPLES)
    largest = next(valid.descending(SIZE_LIMIT - 1), SIZE_LIMIT) if valid.exact else SIZE_LIMIT
    if largest <= 32 * end:
        end = max(largest * 5 // 4, current * 5 // 4, 8)
    return min(end, SIZE_LIMIT - 1)


def _samples(low: int, high: int, valid: SizeSet, invalid: SizeSet) -> Iterator[int]:
    """Evenly spaced sizes, plus both sides of the next two changes of validity after each.

    Without those, a model that is valid only at multiples of 32 could be sampled only where it is invalid.
    """
    step, border = round_step(high - low, _SAMPLES), low
    for size in (low, *range(low - low % step + step, high, step), high):
        yield size
        if border <= size:
            border = size
            for _ in range(2):
                border = next((invalid if border in valid else valid).ascending(border), high + 1)
                yield from (border - 1, border)
                if border > high:
                    break


def _jumps(points: Mapping[int, int | None], value_at: Callable[[int], int | None]) -> Iterator[int]:
    for (left, before), (right, after) in pairwise(points.items()):
        if before != after:
            jump = left + bisect_left(range(left, right), True, key=lambda size: value_at(size) != before)
            yield from (jump - 1, jump)
