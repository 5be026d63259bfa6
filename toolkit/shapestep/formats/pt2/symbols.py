"""torch numbers its symbols (`s53`). This names them after their axes, and reads their constraints."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias

from shapestep.dims import (
    SIZE_LIMIT,
    Cond,
    Dim,
    Expr,
    eq,
    identifier,
    parse_condition,
    substitute,
    symbol,
    symbols_of,
)
from shapestep.errors import UsageError
from shapestep.formats.axes import axis_name
from shapestep.formats.pt2.expressions import parse_size
from shapestep.formats.pt2.records import Record, checked, dtype_of, integer, variant
from shapestep.ir import Declared, DeclaredDim, Graph, Module, Value

_SIZE_IN_GUARD = re.compile(r"L((?:\['\w+'\]|\[\d+\]|\.(?!size\()\w+)+)\.size\(\)\[(\d{1,2})\]")
_NO_MODULE = Module("pt2", Graph((), (), ()))


AxisNames: TypeAlias = Mapping[tuple[str, int], str]
"""The user's own names, by input and axis. An archive does not keep them."""


class Symbols:
    """Each dynamic dim of an input is a bare symbol; what ties it to others becomes a condition."""

    def __init__(self, inputs: Mapping[str, Record], chosen: AxisNames) -> None:
        self._chosen = {
            axis: name if name.isidentifier() else identifier(name) for axis, name in chosen.items()
        }
        self._meanings: dict[str, Dim] = {}
        self._names: dict[Dim | tuple[str, int], str] = {}
        self._ties: list[Cond] = []
        self._stated: dict[str, DeclaredDim] = {}
        for (name, axis), wanted in self._chosen.items():
            size = _size(inputs[name]["sizes"][axis])
            if not isinstance(size, int):
                self._names.setdefault((name, axis) if size is None else size, wanted)
        self.inputs = {name: self._input(name, meta) for name, meta in inputs.items()}
        formulas = [formula for formula in self._names if isinstance(formula, Expr)]
        for formula in sorted(formulas, key=lambda formula: formula.name is None):
            self._bind(formula, symbol(self._names[formula]))

    @property
    def synonyms(self) -> dict[str, str]:
        """Our name for each of torch's bare symbols, and for a user's name that torch merged away."""
        torchs = {key.name: ours for key, ours in self._names.items() if isinstance(key, Expr) and key.name}
        dims = {
            wanted: (self.inputs[name].declared.shape or ())[axis]
            for (name, axis), wanted in self._chosen.items()
        }
        return torchs | {
            wanted: dim for wanted, dim in dims.items() if isinstance(dim, str) and dim != wanted
        }

    def declared(self, meta: Record) -> Declared:
        """What the file claims of a tensor, in our names."""
        return Declared(dtype_of(meta["dtype"]), tuple(map(self._claim, checked(list, meta["sizes"]))))

    def conditions(self, program: Record) -> tuple[str, ...]:
        """What torch checks of the inputs before it runs the program."""
        found = [*self._ties, *self._ranges(program["range_constraints"])]
        found += self._guards(program.get("guards_code") or [])
        return tuple(dict.fromkeys(str(condition) for condition in found if condition is not True))

    def _input(self, name: str, meta: Record) -> Value:
        sizes = [_size(size) for size in checked(list, meta["sizes"])]
        unnamed = Value(name, Declared(shape=tuple(s if isinstance(s, int) else None for s in sizes)))
        shape: list[DeclaredDim] = []
        for axis, size in enumerate(sizes):
            key = (name, axis) if size is None else size
            if not isinstance(key, int) and key not in self._names:
                self._names[key] = axis_name(_NO_MODULE, unnamed, axis, set(self._names.values()))
            shape.append(key if isinstance(key, int) else self._names[key])
        return Value(name, Declared(dtype_of(meta["dtype"]), tuple(shape)))

    def _bind(self, formula: Expr, size: Expr) -> None:
        """Learn from an axis of this size that the file describes by this formula."""
        if (known := self._ours(formula)) is not None:
            self._ties.append(eq(size, known))
        elif len(names := symbols_of(formula)) == 1:
            [name] = names
            with suppress(ZeroDivisionError):
                offset = substitute(formula, {name: 0})
                factor = substitute(formula, {name: 1}) - offset
                if factor != 0 and formula == factor * symbol(name) + offset:  # All that torch derives.
                    self._meanings[name] = (size - offset) // factor
                    self._ties += [eq((size - offset) % factor, 0), self._meanings[name] >= 0]

    def _ours(self, formula: Dim | None) -> Dim | None:
        if formula is None or not symbols_of(formula) <= self._meanings.keys():
            return None
        try:
            return substitute(formula, self._meanings)
        except ZeroDivisionError:
            return None

    def _claim(self, size: Record) -> DeclaredDim:
        if "as_expr" not in size:
            return _number(size["as_int"])
        text = size["as_expr"]["expr_str"]
        if text not in self._stated:
            formula = _size(size)
            if isinstance(formula, Expr):
                ours = self._ours(formula)
                self._stated[text] = self._names.get(formula) or str(formula if ours is None else ours)
            else:
                self._stated[text] = formula
        return self._stated[text]

    def _ranges(self, ranges: Record) -> Iterator[Cond]:
        for text, limits in ranges.items():
            size = self._ours(parse_size(text))
            if isinstance(size, Expr):
                least, most = limits["min_val"], limits["max_val"]
                if least is not None:
                    # torch writes 2 for any size that it traced as more than 1, and does not enforce it.
                    yield size >= (1 if least == 2 else integer(least))
                if most is not None and most < SIZE_LIMIT:
                    yield size <= integer(most)

    def _guards(self, guards: list[str]) -> Iterator[Cond]:
        """The guards on sizes alone. Others concern strides, or inputs that are not tensors."""
        for guard in guards:
            with suppress(UsageError, LookupError):
                condition = parse_condition(_SIZE_IN_GUARD.sub(self._guarded, guard).replace("math.", ""))
                if symbols_of(condition) <= {*self._names.values()}:
                    yield condition

    def _guarded(self, found: re.Match[str]) -> str:
        value = self.inputs["_".join(re.findall(r"\w+", found[1])).lower()]
        return str((value.declared.shape or ())[int(found[2])])


def _size(size: Record) -> Dim | None:
    tag, content = variant(size)
    formula = parse_size(checked(str, content["expr_str"])) if tag == "as_expr" else integer(content)
    return _number(formula) if isinstance(formula, int) else formula


def _number(size: object) -> int:
    if (number := integer(size)) < 0:
        raise ValueError("a tensor has a negative size")
    return number
