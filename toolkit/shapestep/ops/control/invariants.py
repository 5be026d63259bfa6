"""Facts that hold at every turn of a loop, found by guessing and proved by induction.

Each number in the carried state is a formula of `turn`, the count of turns so far. A trial walk of the
body checks the step from `turn` to `turn + 1`. A guess that fails gives way to the next one: it stays as
it is; it grows by a fixed step; it changes only once; it alternates; it is anything, and so a symbol for
this turn alone.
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
    """The symbols that hold for one turn only: `turn`, and every symbol made after it."""

    def __init__(self, at: ShapeContext) -> None:
        self.at = at
        self.turn = at.fresh("turn", "inside the loop, the number of turns so far")
        self._name = str(self.turn)

    def is_fixed(self, value: Scalar) -> bool:
        """Whether a formula has the same value at every turn."""
        return self._name not in symbols_of(value) and self.follows_turn(value)

    def follows_turn(self, value: Scalar) -> bool:
        """Whether a formula changes with nothing but `turn`."""
        return not any(self.at.scope.is_newer(name, self._name) for name in symbols_of(value))

    def size_at(self, size: Dim, turn: Dim) -> Dim | None:
        """A formula's value at one turn, in symbols that mean something outside the loop."""
        try:
            return substitute(size, {self._name: turn}) if self.follows_turn(size) else None
        except ZeroDivisionError:
            return None

    def condition_at(self, condition: Cond | None, turn: Dim) -> Cond | None:
        if condition is None or not self.follows_turn(condition):
            return None
        try:
            return substitute(condition, {self._name: turn})
        except ZeroDivisionError:
            return None

    def each(self, given: Cond, last: Dim | None) -> PerIteration:
        """What a graph needs at every turn, it needs at the first and at the last."""

        def lifted(need: Cond) -> Cond:
            ends = (self.condition_at(need, turn) for turn in (0, last) if turn is not None)
            return all_of(*(end for end in ends if end is not None))

        return PerIteration(given, lifted)


class Carried:
    """One value of a loop's state. `fact` is the guess at what it is as each turn starts."""

    def __init__(self, turns: Iteration, start: Fact, name: str) -> None:
        self.turns = turns
        self.start = self.fact = start
        self.name = name
        self.free: set[str] = set()
        """The parts that follow no formula."""
        self._guesses: dict[str, Iterator[Dim]] = {}
        self._solver = turns.at.solver
        self._has_changed = False

    def survives(self, found: Fact, given: Cond) -> bool:
        """Whether a turn that ends with `found` bears the guess out. If not, it becomes a weaker guess."""
        if found is self.fact is self.start:
            return True
        self._solver = self.turns.at.solver.fork()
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
        return first if self.turns.is_fixed(first) and self._solver.equal(first, second) else None

    def _checked(self, part: str, guess: Dim, found: Dim) -> Dim | None:
        expected = self.turns.size_at(guess, self.turns.turn + 1)
        if expected is not None and self._solver.equal(found, expected):
            return guess
        self._has_changed = True
        return next(self._guesses.setdefault(part, self._weaker(guess, found)), None)

    def _weaker(self, start: Dim, found: Dim) -> Iterator[Dim]:
        turn, second = self.turns.turn, self.turns.size_at(found, 0)
        if second is not None:
            yield start + turn * (second - start)
            yield select(eq(turn, 0), start, second)
            yield select(eq(turn % 2, 0), start, second)

    def _anything(self, part: str) -> Dim:
        self.free.add(part)
        return self.turns.at.fresh("carried", f"{part} of {self.name!r}, as one turn starts")

    def after(self, found: Fact, trips: TripCount) -> Fact:
        """The fact once the loop has ended, given what a turn ends with."""
        if self.fact is self.start:
            return self.start
        return merged(self.fact, self.fact, _Ended(self, found, trips))


@dataclass
class _Ended:
    """Rewrites each number of a proved guess for the moment after the last turn."""

    carried: Carried
    found: Fact
    trips: TripCount

    def size(self, part: str, first: Dim, second: Dim) -> Dim:
        turns = self.carried.turns
        if turns.is_fixed(first):
            return first
        if part not in self.carried.free:
            size = turns.size_at(first, self.trips.count)
        else:
            start, last = _sizes(self.carried.start).get(part), _sizes(self.found).get(part)
            if last is not None and turns.follows_turn(last):
                last = turns.size_at(last, self.trips.count - 1)
                size = None if start is None or last is None else select(self.trips.count > 0, last, start)
            else:
                size = None
        if size is None:
            return turns.at.fresh("final", f"{part} of {self.carried.name!r} after the last turn")
        return size

    def element(self, part: str, first: Scalar, second: Scalar) -> Scalar | None:
        turns, exact = self.carried.turns, self.trips.exact
        if turns.is_fixed(first):
            return first
        return turns.size_at(first, exact) if exact is not None and isinstance(first, Expr) else None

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
