"""What a Reshape's target means.

A 0 in a target may copy the input's size, and a -1 takes what is left. A formula may be either of them at
some sizes, so each element has up to three meanings. The combinations of meanings that cannot fit the input
are dropped; nearly always one is left, and the result is plain formulas.
"""

import itertools
import math
from typing import NamedTuple

from shapestep.dims import (
    Cond,
    Condition,
    Dim,
    Shape,
    all_of,
    any_of,
    complexity,
    eq,
    implies,
    maximum,
    negate,
    product,
    select,
)
from shapestep.dims.conditions import parts_of
from shapestep.ops import Broken, Operands, ShapeContext
from shapestep.ops.layout.sizes import Sizes, is_empty, listed, named, proves

_MOST_CASES = 32
_PLAIN_COUNT = 10  # A longer formula would hide the sentence around it.


class Meaning(NamedTuple):
    """One element of a target stands for `size` wherever `when` holds; -1 is what is left."""

    when: Cond
    size: Dim


class TargetCase(NamedTuple):
    """One meaning for each element, what the input must be like for them, and the shape that results."""

    meanings: tuple[Meaning, ...]
    fits: Cond
    shape: Shape

    @property
    def when(self) -> Cond:
        return all_of(*(meaning.when for meaning in self.meanings))


def resolve_target(at: Operands, target: Sizes, *, zero_copies: bool) -> Shape:
    """The shape that input 0 takes."""
    source = at.shape(0)
    options = [
        [] if size is None else _meanings(at, size, source[axis : axis + 1], zero_copies)
        for axis, size in enumerate(target)
    ]
    if isinstance(at, ShapeContext) and (None in target or math.prod(map(len, options)) > _MOST_CASES):
        options = _settled(at, options)
    combinations = list(itertools.product(*options))
    if len(combinations) == 1:
        cases = [_case(source, combinations[0], zero_copies)]
    else:
        cases = _possible_cases(at, combinations, zero_copies)
    fits = _any_plainly(at, [all_of(case.when, case.fits) for case in cases])
    if fits is not True:
        count = product(source)
        elements = f"{count} elements" if complexity(count) <= _PLAIN_COUNT else "elements"
        at.require(fits, f"the target {listed(target)} must fit the {elements} of the input")
    if len(cases) == 1:
        return cases[0].shape
    return tuple([_size_on(axis, cases) for axis in range(len(target))])


def _meanings(at: Operands, size: Dim, beneath: Shape, zero_copies: bool) -> list[Meaning]:
    """`beneath` holds the input's size on the same axis, if the input has that axis."""
    if isinstance(size, int):
        if size < -1:
            raise Broken(f"a target cannot hold {size}")
        if size == 0 and zero_copies and not beneath:
            raise Broken("a 0 in the target copies a size, and the input has no such axis")
        return [Meaning(True, beneath[0] if size == 0 and zero_copies else size)]
    if beneath == (size,):
        return [Meaning(True, size)]
    meanings = [] if proves(at, size >= 0) else [Meaning(eq(size, -1), -1)]
    literal = True if not meanings else size >= 0
    if zero_copies and not proves(at, size >= 1):
        if not beneath:
            literal = size >= 1
        elif not proves(at, implies(eq(size, 0), eq(beneath[0], 0))):
            meanings.append(Meaning(eq(size, 0), beneath[0]))
            literal = size >= 1
    return [*meanings, Meaning(literal, size)]


def _settled(at: ShapeContext, options: list[list[Meaning]]) -> list[list[Meaning]]:
    """Leave one meaning for each element: a new symbol, unless the element count tells its size."""
    sizes = tuple([meanings[0].size if len(meanings) == 1 else None for meanings in options])
    is_determined = sizes.count(None) == 1 and all(size is None or at.proves(size >= 1) for size in sizes)
    stand_ins = (-1,) * len(sizes) if is_determined else named(at, sizes)
    return [
        meanings if len(meanings) == 1 else [Meaning(True, size)]
        for meanings, size in zip(options, stand_ins)
    ]


def _possible_cases(
    at: Operands, combinations: list[tuple[Meaning, ...]], zero_copies: bool
) -> list[TargetCase]:
    source, cases = at.shape(0), []
    for meanings in combinations:
        case = _case(source, meanings, zero_copies)
        if zero_copies and proves(at, implies(case.when, is_empty(source))):
            case = _case((0,), meanings, zero_copies)  # Only the count matters, and this one is plainer.
        if not proves(at, negate(all_of(case.when, case.fits))):
            cases.append(case)
    return cases


def _any_plainly(at: Operands, alternatives: list[Cond]) -> Cond:
    """That one of the alternatives holds, without the clauses that only tell them apart."""
    whole = any_of(*alternatives)
    if len(alternatives) < 2 or proves(at, whole):
        return whole
    plainer = []
    for alternative in alternatives:
        clauses = parts_of("and", alternative) if isinstance(alternative, Condition) else ()
        kept = list(clauses)
        for clause in clauses:
            others = [other for other in kept if other != clause]
            # A clause may be all that keeps another from dividing by zero.
            if not any(other.partial for other in others) and proves(at, implies(all_of(*others), whole)):
                kept = others
        plainer.append(all_of(*kept) if clauses else alternative)
    return any_of(*plainer)


def _case(source: Shape, meanings: tuple[Meaning, ...], zero_copies: bool) -> TargetCase:
    sizes = tuple([meaning.size for meaning in meanings])
    given = tuple([size for size in sizes if size != -1])
    if len(given) == len(sizes):
        return TargetCase(meanings, _holds_as_many(source, sizes), sizes)
    if len(given) < len(sizes) - 1 or (zero_copies and 0 in given):
        return TargetCase(meanings, False, sizes)
    fits, left = _what_is_left(source, given, zero_copies)
    return TargetCase(meanings, fits, tuple([left if size == -1 else size for size in sizes]))


def _cancelled(source: Shape, sizes: Shape) -> tuple[Shape, Shape, Shape]:
    """The sizes that both shapes have, those only in the first, and those only in the second."""
    shared, first, second = [], list(source), []
    for size in sizes:
        if size in first:
            first.remove(size)
            shared.append(size)
        else:
            second.append(size)
    return tuple(shared), tuple(first), tuple(second)


def _holds_as_many(source: Shape, sizes: Shape) -> Cond:
    shared, before, after = _cancelled(source, sizes)
    agree = eq(product(before), product(after))
    return agree is True or any_of(agree, is_empty(shared))


def _what_is_left(source: Shape, given: Shape, zero_copies: bool) -> tuple[Cond, Dim]:
    """When a -1 beside the given sizes has a meaning, and the size that it stands for."""
    if 0 in given:  # The runtimes then divide as if every 0 on either side were a 1.
        fits = is_empty(source)
        before, after = (tuple([maximum(size, 1) for size in side]) for side in (source, given))
    else:
        shared, before, after = _cancelled(source, given)
        # Where a 0 is literal, a shared size may be 0. A -1 that only the runtimes' way of dividing by 0
        # settles is refused: ONNX forbids it, and it would put a choice into every everyday formula.
        ambiguous = is_empty(shared) if zero_copies else all_of(is_empty(shared), is_empty(before))
        fits = negate(any_of(ambiguous, is_empty(after)))
    count, unit = product(before), product(after)
    return all_of(fits, eq(count % unit, 0)), count // unit


def _size_on(axis: int, cases: list[TargetCase]) -> Dim:
    """One axis of the result, as a choice among what the cases make of it."""
    choices: dict[Cond, Dim] = {}
    for case in cases:
        meaning = case.meanings[axis]
        choices[case.when if meaning.size == -1 else meaning.when] = case.shape[axis]
    result = choices.popitem()[1]
    for when, size in reversed(choices.items()):
        result = select(when, size, result)
    return result
