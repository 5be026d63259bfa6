"""Loop invariants: guess how each carried size grows, then prove the guess by induction.

Each number in the carried state is guessed as a formula of the symbol `iteration`, which counts from 0.
A trial walk of the body checks the step from `iteration` to `iteration + 1`. The guesses, in order: the
number is constant; it grows by a fixed step; it changes only once; it alternates. If all of them fail, it
gets a fresh symbol that holds for one iteration only.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from shapestep.dims import (
    Cond,
    Dim,
    Expr,
    Scalar,
    all_of,
    eq,
    select,
    substitute,
    symbols_of,
)
from shapestep.ops.control.merging import merged
from shapestep.ops.control.trip_count import TripCount
from shapestep.ops.core.fact import Fact, SequenceFact
from shapestep.ops.core.shape_context import PerIteration, ShapeContext


class Iteration:
    """One iteration of a loop. Its `index`, and every symbol made after that, mean nothing outside it."""

    def __init__(self, at: ShapeContext) -> None:
        self.at = at
        self.index = at.fresh("iteration", "inside the loop, the number of iterations so far")
        self._name = str(self.index)

    def is_invariant(self, value: Scalar) -> bool:
        """Whether a formula has the same value at every iteration."""
        return self._name not in symbols_of(value) and self.follows_index(value)

    def follows_index(self, value: Scalar) -> bool:
        """Whether a formula depends on the iteration through `index` alone."""
        return not any(self.at.scope.is_newer(name, self._name) for name in symbols_of(value))

    def size_at(self, size: Dim, index: Dim) -> Dim | None:
        """A formula's value at one iteration, in symbols that mean something outside the loop."""
        try:
            return substitute(size, {self._name: index}) if self.follows_index(size) else None
        except ZeroDivisionError:
            return None

    def condition_at(self, condition: Cond | None, index: Dim) -> Cond | None:
        if condition is None or not self.follows_index(condition):
            return None
        try:
            return substitute(condition, {self._name: index})
        except ZeroDivisionError:
            return None

    def each(self, given: Cond, last: Dim | None) -> PerIteration:
        """State a body's requirements outside the loop, for its first and its last iteration."""

        def lifted(need: Cond) -> Cond:
            ends = (self.condition_at(need, index) for index in (0, last) if index is not None)
            return all_of(*(end for end in ends if end is not None))

        return PerIteration(given, lifted)


class Carried:
    """One value of a loop's state. `fact` is the guess at what it is as each iteration starts."""

    def __init__(self, iteration: Iteration, start: Fact, name: str) -> None:
        self.iteration = iteration
        self.start = self.fact = start
        self.name = name
        self.free: set[str] = set()
        """The parts that follow no formula."""
        self._guesses: dict[str, Iterator[Dim]] = {}
        self._solver = iteration.at.solver
        self._has_changed = False

    def survives(self, found: Fact, given: Cond) -> bool:
        """The induction step: whether the guess still holds for `found`. If not, the guess is weakened."""
        if found is self.fact is self.start:
            return True
        self._solver = self.iteration.at.solver.fork()
        self._solver.assume(given)
        before, self._has_changed = _outline(self.fact), False
        if self.fact.present is False and found.present is not False:
            self.fact = Fact(found.dtype, present=None, basis=found.basis)
        else:
            self.fact = merged(self.fact, found, self)
        return not self._has_changed and _outline(self.fact) == before

    def give_up(self) -> None:
        """Go straight to the weakest guess that keeps the rank."""
        start = self.start
        shape = start.shape and tuple(self._anything(f"axis {axis}") for axis in range(len(start.shape)))
        sequence = start.sequence and SequenceFact(self._anything("the length"))
        self.fact = Fact(start.dtype, shape, sequence=sequence, present=start.present, basis=start.basis)

    def size(self, part: str, first: Dim, second: Dim) -> Dim:
        if part in self.free:
            return first
        guess = self._checked(part, first, second)
        return self._anything(part) if guess is None else guess

    def element(self, part: str, first: Scalar, second: Scalar) -> Scalar | None:
        if isinstance(first, int | Expr) and isinstance(second, int | Expr) and not isinstance(first, bool):
            return self._checked(part, first, second)
        return first if first == second else None

    def shared(self, first: Dim, second: Dim) -> Dim | None:
        return first if self.iteration.is_invariant(first) and self._solver.equal(first, second) else None

    def _checked(self, part: str, guess: Dim, found: Dim) -> Dim | None:
        expected = self.iteration.size_at(guess, self.iteration.index + 1)
        if expected is not None and self._solver.equal(found, expected):
            return guess
        self._has_changed = True
        return next(self._guesses.setdefault(part, self._weaker(guess, found)), None)

    def _weaker(self, start: Dim, found: Dim) -> Iterator[Dim]:
        index, second = self.iteration.index, self.iteration.size_at(found, 0)
        if second is not None:
            yield start + index * (second - start)
            yield select(eq(index, 0), start, second)
            yield select(eq(index % 2, 0), start, second)

    def _anything(self, part: str) -> Dim:
        self.free.add(part)
        return self.iteration.at.fresh("carried", f"{part} of {self.name!r}, as one iteration starts")

    def after(self, found: Fact, trips: TripCount) -> Fact:
        """The fact once the loop has ended, given what an iteration ends with."""
        if self.fact is self.start:
            return self.start
        return merged(self.fact, self.fact, _Ended(self, found, trips))


@dataclass
class _Ended:
    """Rewrites each number of a proved guess for the moment after the last iteration."""

    carried: Carried
    found: Fact
    trips: TripCount

    def size(self, part: str, first: Dim, second: Dim) -> Dim:
        iteration = self.carried.iteration
        if iteration.is_invariant(first):
            return first
        if part not in self.carried.free:
            size = iteration.size_at(first, self.trips.count)
        else:
            start, last = _sizes(self.carried.start).get(part), _sizes(self.found).get(part)
            if last is not None and iteration.follows_index(last):
                last = iteration.size_at(last, self.trips.count - 1)
                size = None if start is None or last is None else select(self.trips.count > 0, last, start)
            else:
                size = None
        if size is None:
            return iteration.at.fresh("final", f"{part} of {self.carried.name!r} after the last iteration")
        return size

    def element(self, part: str, first: Scalar, second: Scalar) -> Scalar | None:
        iteration, exact = self.carried.iteration, self.trips.exact
        if iteration.is_invariant(first):
            return first
        return iteration.size_at(first, exact) if exact is not None and isinstance(first, Expr) else None

    def shared(self, first: Dim, second: Dim) -> Dim | None:
        return first


def _sizes(fact: Fact) -> dict[str, Dim]:
    if fact.sequence is not None:
        return {"the length": fact.sequence.length}
    return {f"axis {axis}": dim for axis, dim in enumerate(fact.shape or ())}


def _outline(fact: Fact) -> tuple[object, ...]:
    """All of a fact but its sizes. Merging can only make it less specific, so the search ends."""
    elements = fact.elements if fact.has_elements else None
    known = None if elements is None else [element is not None for element in elements.ravel().tolist()]
    items = fact.sequence and (fact.sequence.items is None, fact.sequence.common)
    rank = None if fact.shape is None else len(fact.shape)
    return rank, fact.data is None, fact.extent is None, known, items, fact.present, fact.basis, fact.choice
