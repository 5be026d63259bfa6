"""An axis as the ordered factors that were flattened into it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shapestep.dims import Dim, Expr, Shape, product, symbols_of
from shapestep.repair.readings import ChoicePoint


class Axis(NamedTuple):
    """`batch * seq` and `seq * batch` are one formula, but a Reshape takes them apart differently."""

    size: Dim
    factors: tuple[Dim, ...]
    """The outermost first."""
    choices: frozenset[ChoicePoint] = frozenset()
    """Those on which the formula rests."""

    @classmethod
    def of(cls, *factors: Dim, choices: Iterable[ChoicePoint] = ()) -> Axis:
        kept = tuple(factor for factor in factors if factor != 1)
        return cls(product(kept), kept, frozenset(choices))

    @property
    def is_dynamic(self) -> bool:
        return isinstance(self.size, Expr)

    def has(self, name: str | None) -> bool:
        return name in symbols_of(self.size)

    def around(self, name: str) -> tuple[tuple[Dim, ...], tuple[Dim, ...]]:
        """The factors outside and inside the one that is this symbol."""
        place = next(at for at, factor in enumerate(self.factors) if name in symbols_of(factor))
        return self.factors[:place], self.factors[place + 1 :]


def sizes_of(axes: Sequence[Axis]) -> Shape:
    return tuple(axis.size for axis in axes)


def choices_in(axes: Iterable[Axis]) -> set[ChoicePoint]:
    return {choice for axis in axes for choice in axis.choices}
