"""The sizes at which a model is looked at: its input shapes, and what the user said about them."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from shapestep.dims import (
    SIZE_LIMIT,
    Cond,
    Dim,
    Expr,
    Scalar,
    Shape,
    format_shape,
    identifier,
    ne,
    parse_condition,
    parse_dim,
    signed_symbol,
    substitute,
    symbol,
    symbols_of,
)
from shapestep.errors import UsageError, unknown_name
from shapestep.formats.axes import axis_name
from shapestep.infer.naming import declared_shapes, invented_names, screen_names
from shapestep.infer.shape_text import split_shape
from shapestep.ir import Module, Value
from shapestep.ops import Fact, SequenceFact
from shapestep_kernels.arrays import Array

DimLike: TypeAlias = SupportsIndex | str | Expr | None
"""A size, a formula, or one of None, -1 and "?" for "leave it symbolic"."""

ShapeLike: TypeAlias = Sequence[DimLike] | str | int


@dataclass(frozen=True, eq=False)
class Inputs:
    """Input shapes stay in symbols, and numbers are bindings of those symbols.

    That is what lets a failure at 250 be explained in terms of `H`, and a size be set free again.
    """

    module: Module
    patterns: Mapping[str, Shape | None]
    """Each input's shape before the bindings are put in, by tensor name."""
    bindings: Mapping[str, Dim] = field(default_factory=dict)
    assumptions: tuple[Cond, ...] = ()
    values: Mapping[str, Array] = field(default_factory=dict)
    """The contents that the user gave to small inputs."""

    @classmethod
    def of(cls, module: Module) -> Inputs:
        """The inputs as the file declares them."""
        return cls(module, declared_shapes(module))

    @cached_property
    def resolved(self) -> Mapping[str, Dim]:
        """The bindings, each in terms of free symbols alone."""
        resolved = dict(self.bindings)
        for _ in range(len(resolved) + 1):
            pending = [name for name, dim in resolved.items() if symbols_of(dim) & resolved.keys()]
            if not pending:
                return resolved
            if looped := next((name for name in pending if name in symbols_of(resolved[name])), None):
                raise UsageError(f"{looped} is defined in terms of itself. Leave one of the tied dims free.")
            resolved.update({name: _substituted(resolved[name], resolved) for name in pending})
        raise AssertionError("substitution ends or meets a cycle within one round a binding")

    @cached_property
    def shapes(self) -> Mapping[str, Shape | None]:
        """Each input's shape, by tensor name."""
        return {
            name: shape and tuple(_substituted(dim, self.resolved) for dim in shape)
            for name, shape in self.patterns.items()
        }

    @cached_property
    def conditions(self) -> tuple[Cond, ...]:
        """The assumptions, with the bindings put in."""
        try:
            return tuple(substitute(condition, self.meanings) for condition in self.assumptions)
        except ZeroDivisionError:
            raise UsageError("An assumption divides by zero at these sizes.") from None

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        """Every symbol that can be set, bound or not."""
        dims = [dim for shape in self.patterns.values() for dim in shape or ()]
        return _names_in([*dims, *self.bindings.values()])

    @cached_property
    def screen_names(self) -> Mapping[str, str]:
        """What people read in place of an exporter's `s53` or our own `x_dim2`. Data keeps those."""
        return screen_names(self.module, self.symbols) | invented_names(
            self.module, self.patterns, self.sizes
        )

    def symbol_named(self, name: str) -> str:
        """The symbol that a user means, who may know it by its name on screen or by the exporter's."""
        synonyms = {**self.module.symbol_synonyms, **{shown: own for own, shown in self.screen_names.items()}}
        return name if name in self.symbols or synonyms.get(name) not in self.symbols else synonyms[name]

    def _meant(self, formula: Scalar) -> Any:
        meant = {name: self.symbol_named(name) for name in symbols_of(formula)}
        return substitute(formula, {name: symbol(own) for name, own in meant.items() if own != name})

    @cached_property
    def value_symbols(self) -> Mapping[str, str]:
        """The symbol for the value of each one-element integer or boolean input, by tensor name."""
        names: dict[str, str] = {}
        for value in self.module.graph.inputs:
            if _is_flag(value, self.patterns[value.name]):
                names[value.name] = identifier(self.module.alias_of(value), {*self.symbols, *names.values()})
        return names

    @cached_property
    def value_bounds(self) -> tuple[Cond, ...]:
        """What the inputs' types say of their value symbols."""
        types = {
            name: self.module.input_named(tensor).declared.dtype
            for tensor, name in self.value_symbols.items()
        }
        return tuple(symbol(name) <= 1 for name, dtype in types.items() if dtype == np.bool_)

    def values_in(self, data: Mapping[str, object]) -> dict[str, int]:
        """The numbers that these contents of inputs give the value symbols."""
        arrays = {name: data.get(tensor) for tensor, name in self.value_symbols.items()}
        return {
            name: int(x.item()) for name, x in arrays.items() if isinstance(x, np.ndarray) and x.size == 1
        }

    @cached_property
    def meanings(self) -> Mapping[str, Dim]:
        """What each name in an assumption stands for."""
        free = {
            name: self._value_of(self.module.input_named(tensor))
            for tensor, name in self.value_symbols.items()
        }
        return {**free, **self.values_in(self.values), **self.resolved}

    def _value_of(self, value: Value) -> Expr:
        name = self.value_symbols[value.name]
        return symbol(name) if value.declared.dtype == np.bool_ else signed_symbol(name)

    @property
    def free_symbols(self) -> tuple[str, ...]:
        return tuple(name for name in self.symbols if name not in self.bindings)

    @property
    def freed_symbols(self) -> tuple[str, ...]:
        """The free symbols that stand where the file has a static dim."""
        as_loaded = declared_shapes(self.module)
        pairs = (
            pair for name, shape in self.shapes.items() for pair in zip(as_loaded[name] or (), shape or ())
        )
        return _names_in(now for before, now in pairs if isinstance(before, int))

    @property
    def sizes(self) -> dict[str, int]:
        """The symbols that are set to numbers."""
        return {name: dim for name, dim in self.bindings.items() if isinstance(dim, int)}

    def symbolic(self) -> Inputs:
        """The same inputs with those numbers taken back. Renamings and ties stay."""
        return replace(
            self, bindings={n: dim for n, dim in self.bindings.items() if not isinstance(dim, int)}
        )

    def same_as(self, other: Inputs) -> bool:
        return self.module is other.module and self.as_overrides() == other.as_overrides()

    def settled(self, module: Module) -> Inputs:
        """These inputs for a model that was rewritten at these sizes, where bindings cannot be undone."""
        conditions = tuple(condition for condition in self.conditions if condition is not True)
        return Inputs(module, self.shapes, assumptions=conditions, values=self.values)

    def as_overrides(self) -> dict[str, Any]:
        """JSON data that `override` turns into these inputs again, starting from the file's."""

        def plain(dim: Dim) -> int | str:
            return dim if isinstance(dim, int) else str(dim)

        patterns = {} if self.patterns == declared_shapes(self.module) else self.patterns
        overrides = {
            "shapes": {name: [*map(plain, shape)] for name, shape in patterns.items() if shape is not None},
            "dims": {name: plain(dim) for name, dim in self.bindings.items()},
            "assume": [str(condition) for condition in self.assumptions],
            "values": {name: array.tolist() for name, array in self.values.items()},
        }
        return {key: given for key, given in overrides.items() if given}

    def fact(self, value: Value) -> Fact:
        declared, shape = value.declared, self.shapes[value.name]
        if value.name in self.values:
            return Fact.of(self.values[value.name])
        if value.name in self.value_symbols and declared.dtype is not None:
            number = self._value_of(value)
            element = ne(number, 0) if declared.dtype == np.bool_ else number
            return Fact.holding(declared.dtype, [element], (1,) * len(shape or ()))
        present = None if declared.kind.startswith("optional") else True
        if declared.kind.endswith("sequence"):
            # The items need not agree on a dynamic dim, so only their static dims are common to all.
            common = None if shape is None else tuple(dim if isinstance(dim, int) else None for dim in shape)
            items = SequenceFact(symbol(self.length_symbol(value)), common=common)
            return Fact(declared.dtype, sequence=items, present=present)
        return Fact(declared.dtype, shape, present=present)

    def length_symbol(self, value: Value) -> str:
        """The name for the number of items in a sequence input."""
        return identifier(f"{value.name}_items", self.symbols)

    def override(
        self,
        shapes: Mapping[str, ShapeLike] | None = None,
        dims: Mapping[str, DimLike] | None = None,
        assume: Iterable[str | Cond] | str | None = None,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> Inputs:
        """Apply shapes, then dims, then assumptions. A name that the model lacks is an error."""
        for argument, table in (("shapes", shapes), ("dims", dims), ("values", values)):
            if not isinstance(table, Mapping | None):
                names = (
                    self.symbols
                    if argument == "dims"
                    else map(self.module.alias_of, self.module.graph.inputs)
                )
                raise UsageError(f"{argument} takes a dict, as in {{{next(iter(names), 'name')!r}: ...}}.")
        tensors = {name: tensor for tensor, name in self.value_symbols.items()}
        flags = {
            tensors[name]: _parsed_value(name, given)
            for name, given in (dims or {}).items()
            if name in tensors
        }
        dims = {name: dim for name, dim in (dims or {}).items() if name not in tensors}
        values = {**(values or {}), **{name: number for name, number in flags.items() if number is not None}}
        arrays = self.module.by_input(values)
        contents = {value.name: self._contents(value, data) for value, data in arrays.items()}
        given = {value.name: shape for value, shape in self.module.by_input(shapes or {}).items()}
        inputs = self._with_shapes({**given, **{name: array.shape for name, array in contents.items()}})
        kept = {name: array for name, array in self.values.items() if name not in given and name not in flags}
        inputs = replace(inputs, values={**kept, **contents})._with_dims(dims)
        inputs = inputs._assuming([assume] if isinstance(assume, str) else assume or ())
        inputs._check_sizes()
        return inputs

    def _contents(self, value: Value, data: ArrayLike) -> Array:
        try:
            array = np.array(data, value.declared.dtype)
        except (ValueError, TypeError, OverflowError) as error:
            raise UsageError(f"Input {value.name!r} holds {value.declared.dtype}: {error}.") from None
        given = np.asarray(data)
        if array.dtype.kind in "iub" and given.dtype.kind == "f" and not np.array_equal(array, given):
            raise UsageError(
                f"Input {self.module.alias_of(value)!r} holds {array.dtype}, so give whole numbers."
            )
        shape = self.patterns[value.name]
        return array.reshape((1,) * len(shape)) if shape is not None and array.size == 1 else array

    def _with_shapes(self, given: Mapping[str, ShapeLike]) -> Inputs:
        wanted = {name: self._parsed_shape(name, shape) for name, shape in given.items()}
        mentioned = set(_names_in(dim for shape in wanted.values() for dim in shape if dim is not None))
        taken = {*self.symbols, *mentioned}
        numbers: dict[str, int | None] = dict.fromkeys(mentioned)
        renamed: dict[str, Dim] = {}
        patterns = dict(self.patterns)

        def settle(name: str, axis: int, old: Dim | None, new: Dim | None) -> Dim:
            known = old.name if isinstance(old, Expr) else None
            if isinstance(new, Expr):
                if known is not None and known not in mentioned:
                    renamed.setdefault(known, new)
                return new
            if isinstance(old, int) and old == new:
                return old
            if known is None or known in renamed or numbers.get(known, new) != new:
                known = axis_name(self.module, self.module.input_named(name), axis, taken)
                taken.add(known)
            numbers[known] = new
            return symbol(known)

        for name, shape in wanted.items():
            before: Sequence[Dim | None] = self._renamed_pattern(name) or [None] * len(shape)
            patterns[name] = tuple(settle(name, axis, *pair) for axis, pair in enumerate(zip(before, shape)))
        renamed = {old: new for old, new in renamed.items() if old not in numbers}
        for name in patterns.keys() - wanted.keys():
            patterns[name] = (other := patterns[name]) and tuple(substitute(dim, renamed) for dim in other)
        bindings = {
            n: substitute(d, renamed) for n, d in self.bindings.items() if n not in (*numbers, *renamed)
        }
        bindings.update({name: size for name, size in numbers.items() if size is not None})
        assumptions = tuple(substitute(condition, renamed) for condition in self.assumptions)
        return replace(self, patterns=patterns, bindings=bindings, assumptions=assumptions)

    def _renamed_pattern(self, name: str) -> Shape | None:
        """An input's pattern, with a symbol that was only renamed under its new name."""
        renamings = {
            old: new for old, new in self.symbolic().resolved.items() if isinstance(new, Expr) and new.name
        }
        return (shape := self.patterns[name]) and tuple(substitute(dim, renamings) for dim in shape)

    def _parsed_shape(self, name: str, shape: ShapeLike) -> list[Dim | None]:
        items = (
            split_shape(shape)
            if isinstance(shape, str)
            else shape
            if isinstance(shape, Iterable)
            else [shape]
        )
        dims, current = [_parsed_dim(dim) for dim in items], self.shapes[name]
        if current is not None and len(dims) != len(current):
            raise UsageError(
                f"Input {self.module.alias_of(self.module.input_named(name))!r} is {format_shape(current)}, "
                f"so it takes {len(current)} dim{'s' * (len(current) != 1)}, not {len(dims)}."
                + ("" if current else " To set its contents, use values= or --value.")
            )
        return dims

    def _with_dims(self, dims: Mapping[str, DimLike]) -> Inputs:
        parsed: dict[str, Dim | None] = {}
        for typed, given in dims.items():
            name, dim = self.symbol_named(typed), _parsed_dim(given)
            is_renaming = isinstance(dim, Expr) and dim.name and dim.name == self.screen_names.get(name)
            parsed[name] = dim if dim is None or is_renaming else self._meant(dim)
        introduced = set(_names_in(dim for dim in parsed.values() if dim is not None)) - {*self.symbols}
        bindings = dict(self.bindings)
        for name, dim in parsed.items():
            if name not in self.symbols and name not in introduced:
                raise unknown_name("symbol", name, self.symbols)
            if dim is None or (isinstance(dim, Expr) and dim.name == name):
                bindings.pop(name, None)
                continue
            if isinstance(dim, Expr) and dim.name is None:
                for new in sorted(symbols_of(dim) & introduced):
                    if difflib.get_close_matches(new, self.symbols, cutoff=0.7):
                        raise unknown_name("symbol", new, self.symbols)
            bindings[name] = dim
        return replace(self, bindings=_reachable(bindings, self.patterns))

    def _assuming(self, assume: Iterable[str | Cond]) -> Inputs:
        conditions = [
            self._meant(parse_condition(text) if isinstance(text, str) else text) for text in assume
        ]
        for condition in conditions:
            known = [*self.symbols, *self.value_symbols.values()]
            for name in sorted(symbols_of(condition) - {*known}):
                raise unknown_name("symbol", name, known)
        return replace(self, assumptions=tuple(dict.fromkeys([*self.assumptions, *conditions])))

    def _check_sizes(self) -> None:
        for name, shape in self.shapes.items():
            if any(isinstance(dim, int) and not 0 <= dim < SIZE_LIMIT for dim in shape or ()):
                raise UsageError(
                    f"Input {name!r} would be {format_shape(shape)}. Sizes go from 0 to {SIZE_LIMIT - 1:,}."
                )


def _is_flag(value: Value, shape: Shape | None) -> bool:
    """Whether an input is one integer or boolean that the caller must choose."""
    declared = value.declared
    if shape is None or any(dim != 1 for dim in shape) or declared.kind != "tensor" or declared.dtype is None:
        return False
    is_fed = value.default is None and value.initialize is None and value.quantization is None
    return is_fed and (
        declared.dtype.kind == "b" or (declared.dtype.kind == "i" and declared.dtype.itemsize >= 4)
    )


def _parsed_value(name: str, given: DimLike) -> int | None:
    number = parse_dim(given) if isinstance(given, str) and given.strip() not in ("?", "None", "") else given
    if number is None or isinstance(number, str):
        return None
    if isinstance(number, Expr) or not isinstance(number, SupportsIndex):
        raise UsageError(
            f"{name} is the value of an input, so give it a whole number, or None to leave it open."
        )
    return operator.index(number)


def _reachable(bindings: Mapping[str, Dim], patterns: Mapping[str, Shape | None]) -> dict[str, Dim]:
    """The bindings of symbols that some input still depends on."""
    names = list(_names_in(dim for shape in patterns.values() for dim in shape or ()))
    for name in names:
        names += sorted(symbols_of(bindings.get(name, 0)) - {*names})
    return {name: dim for name, dim in bindings.items() if name in names}


def _parsed_dim(dim: DimLike) -> Dim | None:
    if dim is None or isinstance(dim, Expr):
        return dim
    if isinstance(dim, str):
        parsed = None if dim.strip() in ("?", "None", "") else parse_dim(dim)
    elif isinstance(dim, SupportsIndex) and not isinstance(dim, bool):
        parsed = operator.index(dim)
    else:
        raise UsageError(f"{dim!r} is no size. Give a whole number, a formula, or None to leave it symbolic.")
    return None if parsed == -1 else parsed


def _substituted(dim: Dim, bindings: Mapping[str, Dim]) -> Dim:
    try:
        return substitute(dim, bindings)
    except ZeroDivisionError:
        raise UsageError(f"{dim} divides by zero at these sizes.") from None


def _names_in(dims: Iterable[Dim]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for dim in dims for name in sorted(symbols_of(dim))))
