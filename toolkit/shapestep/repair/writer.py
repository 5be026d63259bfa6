"""Writes formulas of the sizes as nodes: each is measured on a tensor that has it, or else computed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeAlias

from shapestep.dims import Dim, Expr, Shape, Solver
from shapestep.dims.nodes import Application, Atom, Quotient
from shapestep.dims.polynomial import exact_quotient, from_atom
from shapestep.ir import Value
from shapestep.ops.layout.cuts import FAR
from shapestep.rewriting import CannotRewrite, Emitter
from shapestep_kernels.arrays import DType

Build: TypeAlias = Callable[["SizeWriter"], Value]
Span: TypeAlias = tuple[Dim, Dim | None, int]
"""A Python slice's start, end and step."""

_ARITHMETIC = {"min": "Min", "max": "Max", "broadcast": "Max", "*": "Mul"}


class SizeWriter:
    """Serves the patches of one repair in graph order, so that each can use what an earlier one made."""

    emit: Emitter
    """Of the patch that is being made."""

    def __init__(self, shapes: Mapping[Value, Shape], solver: Solver) -> None:
        self._solver = solver
        self._holders: dict[Dim, list[tuple[Value, int]]] = {}
        for value, shape in shapes.items():
            for axis, size in enumerate(shape):
                if isinstance(size, Expr):
                    self._holders.setdefault(solver.simplify(size), []).append((value, axis))
        self._made: dict[Hashable, Value] = {}

    def once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """Common subexpression elimination: build a value unless it was built before under this key."""
        if key not in self._made or not self._exists(self._made[key]):
            self._made[key] = build()
        return self._made[key]

    def vector(self, sizes: Sequence[Dim]) -> Value:
        def build() -> Value:
            parts: list[Value] = []
            for is_number, run in itertools.groupby(plain, lambda size: isinstance(size, int)):
                numbers = list(run)
                parts += [self._numbers(numbers)] if is_number else map(self._size, numbers)
            return self.emit.concat(parts) if parts else self._numbers(())

        plain = tuple(map(self._solver.simplify, sizes))
        return self.once(plain, build)

    def scalar(self, size: Dim, dtype: DType) -> Value:
        emit = self.emit
        return self.once((size, dtype), lambda: emit.cast(emit.squeeze(self.vector([size]), [0]), dtype))

    def positions(self, size: Dim, later_axes: int, dtype: DType) -> Value:
        """0, 1, 2 and so on along an axis that has so many axes of size 1 after it."""

        def build() -> Value:
            row = self.once(("range", size), lambda: emit.count_to(self.scalar(size, emit.index_type)))
            return emit.cast(emit.reshape(row, [-1, *[1] * later_axes]) if later_axes else row, dtype)

        emit = self.emit
        return self.once(("range", size, later_axes, dtype), build)

    def target(self, source: Shape | None, result: Shape, *, infers: bool = True) -> list[Dim]:
        """A Reshape target with 0 for each size that can be copied, and -1 for one of the rest."""
        target = list(result)
        for axis, size in enumerate(result[: len(source)] if source and self.emit.zero_copies else ()):
            if isinstance(size, Expr) and source and self._solver.equal(size, source[axis]):
                target[axis] = 0
        computed = [axis for axis, size in enumerate(target) if isinstance(size, Expr)]
        if computed and infers:
            target[max(reversed(computed), key=lambda axis: len(str(target[axis])))] = -1
        return target

    def reshaped(self, value: Value, source: Shape | None, result: Shape, *, infers: bool = True) -> Value:
        return self.emit.reshape(value, self.vector(self.target(source, result, infers=infers)))

    def sliced(self, value: Value, rank: int, spans: Mapping[int, Span]) -> Value:
        if not any(isinstance(bound, Expr) for span in spans.values() for bound in span):
            return self.emit.slice(value, rank, {axis: slice(*span) for axis, span in spans.items()})
        every = [spans.get(axis, (0, None, 1)) for axis in range(rank)]
        starts = self.vector([start for start, _, _ in every])
        ends = self.vector([FAR if end is None else end for _, end, _ in every])
        return self.emit.slice_between(value, starts, ends, [step for _, _, step in every])

    def _numbers(self, numbers: Sequence[object]) -> Value:
        return self.emit.indices([number for number in numbers if isinstance(number, int)], "sizes")

    def _size(self, size: Dim) -> Value:
        """A vector of one element."""
        if isinstance(size, int):
            return self._numbers([size])
        return self.once(size, lambda: self._measured(size) or self._computed(size))

    def _measured(self, size: Dim) -> Value | None:
        if (holder := self._holder(size)) is None:
            return None
        emit, (value, axis) = self.emit, holder
        if emit.has("Shape of some axes"):
            return emit.shape(value, start=axis, end=axis + 1)
        return emit.gather(self.once(value, lambda: emit.shape(value)), [axis])

    def _holder(self, size: Dim) -> tuple[Value, int] | None:
        return next((each for each in self._holders.get(size, ()) if self._exists(each[0])), None)

    def _computed(self, size: Expr) -> Value:
        if size.atom is not None:
            return self._of_atom(size.atom)
        if (
            len(size.terms) + bool(size.constant) > 1
        ):  # A product of sums is shorter if it is not multiplied out.
            for held in reversed(self._holders):
                rest = exact_quotient(size, held)
                if rest is not None and rest != 1 and self._holder(held):
                    return self._joined("Mul", [held, rest])
        (monomial, factor), *_ = size.terms
        parts: list[Dim] = [*map(from_atom, monomial), *[factor] * (factor != 1)]
        first = functools.reduce(lambda left, right: left * right, parts)
        return self._joined("Mul", parts) if first == size else self._joined("Add", [first, size - first])

    def _of_atom(self, atom: Atom) -> Value:
        if isinstance(atom, Quotient) and self._solver.proves(atom.top >= 0):
            return self._joined("Div", [atom.top, atom.bottom])
        if isinstance(atom, Application):
            return self._joined(_ARITHMETIC[atom.op], atom.operands)
        raise CannotRewrite(f"no earlier tensor has the size {from_atom(atom)}, and it cannot be computed")

    def _joined(self, op: str, sizes: Sequence[Dim]) -> Value:
        return functools.reduce(functools.partial(self.emit.elementwise, op), map(self._size, sizes))

    def _exists(self, value: Value) -> bool:
        """Whether the node that is being patched can read a value."""
        emit, editor = self.emit, self.emit.facts.editor
        if value.constant is not None or any(value in node.outputs for node in emit.nodes):
            return True
        producer = editor.producer(value)
        if producer is None:
            return value in editor.base.inputs
        return editor.position(producer) < editor.position(emit.old)
