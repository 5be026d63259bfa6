"""Computing a list of sizes with few nodes, from what the graph already has."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, Expr, substitute, symbol, symbols_of
from shapestep.ir import Value
from shapestep.rewriting import Emitter, Facts
from shapestep.rewriting.facts import KeysOf
from shapestep_kernels.arrays import Array, DType

_MOST_NODES_COUNTED = 12


class Recipe(NamedTuple):
    """A way to compute a value: how many nodes it adds, what they read, and how to make them."""

    cost: int
    reads: tuple[Value, ...]
    build: Callable[[Emitter], Value]

    def then(self, step: Callable[[Emitter, Value], Value]) -> Recipe:
        return Recipe(self.cost + 1, self.reads, lambda emit: step(emit, self.build(emit)))


def contents(facts: Facts, value: Value) -> Iterator[Hashable]:
    """The keys of a small tensor of formulas: all that it holds, and each formula that a vector holds."""
    elements = None if value.quantization else facts.formulas(value)
    if elements is not None:
        fact = facts.fact(value)
        yield fact.dtype, fact.shape, elements
        if fact.shape == (len(elements),):
            yield from ((fact.dtype, element) for element in elements if isinstance(element, Expr))


def _extents(facts: Facts, value: Value) -> Iterator[Hashable]:
    """The keys of a tensor that could be measured: its shape, and each formula in it."""
    fact = facts.fact(value)
    if fact.shape is not None and fact.sequence is None and value.declared.kind == "tensor":
        shape = facts.shape(value)
        if formulas := [size for size in shape if isinstance(size, Expr)]:
            yield from (shape, *formulas)


class Planner:
    """Finds ways to compute integers of one type just before a node."""

    def __init__(self, emit: Emitter, dtype: DType) -> None:
        self.node, self.dtype, self.facts = emit.old, dtype, emit.facts
        self._can_measure = dtype == emit.index_type and emit.has("Shape")
        self._has_windows = emit.has("Shape of some axes")

    def cheaper(
        self, sizes: Sequence[Dim], shape: tuple[int, ...], unread: Sequence[Value], *, keeps_node: bool
    ) -> Recipe | None:
        """The plan that saves the most nodes once the node no longer reads `unread`, if any saves one."""

        def freed(keeping: Sequence[Value]) -> int:
            kept = [*keeping, *(value for value in self.node.reads if value not in unread)]
            unused = self.facts.unused_without([self.node], unread, kept)
            return sum(1 for _ in itertools.islice(unused, _MOST_NODES_COUNTED)) + (not keeps_node)

        most, best, saved = freed(()), None, 0
        for plan in self._plans(tuple(sizes), shape) if most + keeps_node > 1 else ():
            if most - plan.cost > saved and (saving := freed(plan.reads) - plan.cost) > saved:
                best, saved = plan, saving
        return best

    def _plans(self, sizes: tuple[Dim, ...], shape: tuple[int, ...]) -> Iterator[Recipe]:
        yield from self._picks(sizes, shape)
        if len(shape) == 1 and len(sizes) > 1 and (joined := self._joined(sizes)):
            yield joined
        yield from self._scaled(sizes, shape)

    def _picks(self, sizes: tuple[Dim, ...], shape: tuple[int, ...]) -> Iterator[Recipe]:
        """Ways that only measure tensors and pick elements."""
        if whole := self._find(contents, (self.dtype, shape, sizes)):
            yield _existing(whole)
            return
        is_vector = len(shape) == 1
        if self._can_measure and is_vector and (tensor := self._find(_extents, sizes)):
            yield _shape_of(tensor)
        formulas = [size for size in dict.fromkeys(sizes) if isinstance(size, Expr)]
        vectors = (self._find(contents, (self.dtype, formula)) for formula in formulas)
        for vector in filter(None, dict.fromkeys(vectors)):
            if picked := _gathered(_existing(vector), self.facts.formulas(vector) or (), sizes, shape):
                yield picked
        tensors = (self._find(_extents, formula) for formula in formulas if self._can_measure)
        for tensor in filter(None, dict.fromkeys(tensors)):
            yield from self._measured(tensor, sizes, shape)

    def _measured(self, tensor: Value, sizes: tuple[Dim, ...], shape: tuple[int, ...]) -> Iterator[Recipe]:
        held, count = self.facts.shape(tensor), len(sizes)
        start = next((start for start in range(len(held)) if held[start : start + count] == sizes), None)
        if self._has_windows and start is not None and len(shape) == 1:
            yield _existing(tensor).then(lambda emit, x: emit.shape(x, start=start, end=start + count))
        elif picked := _gathered(_shape_of(tensor), held, sizes, shape):
            yield picked

    def _joined(self, sizes: tuple[Dim, ...]) -> Recipe | None:
        """A concatenation of constants and of runs of formulas."""
        pieces: list[tuple[Dim, ...]] = []
        plans: dict[tuple[Dim, ...], Recipe] = {}
        for is_constant, group in itertools.groupby(sizes, lambda size: isinstance(size, int)):
            run = tuple(group)
            found = {run: self._constant(run)} if is_constant else self._run(run)
            if found is None:
                return None
            pieces += [run] if run in found else [(size,) for size in run]
            plans |= found
        if len(pieces) == 1:
            return None

        def build(emit: Emitter) -> Value:
            made = {piece: plan.build(emit) for piece, plan in plans.items()}
            return emit.concat([made[piece] for piece in pieces])

        reads = tuple(value for plan in plans.values() for value in plan.reads)
        return Recipe(1 + sum(plan.cost for plan in plans.values()), reads, build)

    def _run(self, run: tuple[Dim, ...]) -> dict[tuple[Dim, ...], Recipe] | None:
        """The cheaper of one plan for a run of formulas, and one for each of them."""
        options = []
        for pieces in dict.fromkeys([(run,), tuple((size,) for size in run)]):
            plans = {piece: plan for piece in pieces if (plan := self._cheapest_pick(piece, (len(piece),)))}
            if plans.keys() == set(pieces):
                options.append(plans)
        return min(options, key=lambda plans: sum(plan.cost for plan in plans.values()), default=None)

    def _scaled(self, sizes: tuple[Dim, ...], shape: tuple[int, ...]) -> Iterator[Recipe]:
        """Sizes that are all `factor * formula + offset`, by broadcasting one formula against constants."""
        first = next((size for size in sizes if isinstance(size, Expr)), None)
        for formula in () if first is None else dict.fromkeys([first, *_terms(first)]):
            lines = [line for size in sizes if (line := _line(size, formula))]
            if len(lines) < len(sizes):
                continue
            factors, offsets = (np.reshape(column, shape) for column in zip(*lines))
            for own_shape in [(), (1,)][: 1 + bool(shape)]:
                if source := self._cheapest_pick((formula,), own_shape):
                    yield self._affine(source, factors, offsets, must_spread=own_shape != shape)

    def _affine(self, plan: Recipe, factors: Array, offsets: Array, *, must_spread: bool) -> Recipe:
        def apply(op: str, numbers: Array) -> Recipe:
            return plan.then(lambda emit, x: emit.elementwise(op, x, emit.constant(numbers, self.dtype)))

        if (factors != 1).any():
            plan, must_spread = apply("Mul", factors), False
        return apply("Add", offsets) if offsets.any() or must_spread else plan

    def _cheapest_pick(self, sizes: tuple[Dim, ...], shape: tuple[int, ...]) -> Recipe | None:
        return min(self._picks(sizes, shape), key=lambda plan: plan.cost, default=None)

    def _constant(self, numbers: tuple[Dim, ...]) -> Recipe:
        return Recipe(0, (), lambda emit: emit.constant(np.array(numbers), self.dtype))

    def _find(self, keys_of: KeysOf, key: Hashable) -> Value | None:
        return self.facts.earliest(keys_of, key, self.node)


def _existing(value: Value) -> Recipe:
    return Recipe(0, (value,), lambda emit: value)


def _shape_of(tensor: Value) -> Recipe:
    return _existing(tensor).then(lambda emit, x: emit.shape(x))


def _gathered(
    vector: Recipe, held: Sequence[object], sizes: Sequence[Dim], shape: tuple[int, ...]
) -> Recipe | None:
    if not all(size in held for size in sizes):
        return None
    return vector.then(
        lambda emit, x: emit.gather(x, np.reshape([held.index(size) for size in sizes], shape))
    )


def _terms(formula: Expr) -> list[Expr]:
    """The symbol of a formula that has only one."""
    names = symbols_of(formula)
    return [symbol(name) for name in names] if len(names) == 1 else []


def _line(size: Dim, formula: Expr) -> tuple[int, int] | None:
    """The small whole numbers for which `size` is `factor * formula + offset`."""
    if isinstance(size, int):
        return 0, size
    if isinstance(offset := size - formula, int):
        return 1, offset
    names = symbols_of(formula)
    if size.partial or symbols_of(size) != names or _terms(formula) != [formula]:
        return None
    at_0, at_1 = (substitute(size, dict.fromkeys(names, point)) for point in (0, 1))
    if isinstance(at_0, int) and isinstance(at_1, int) and size == (at_1 - at_0) * formula + at_0:
        return at_1 - at_0, at_0
    return None
