"""Tensors that count along some of their axes: positions, grids and coordinates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, Expr
from shapestep.ir import Value
from shapestep.repair.writer import SizeWriter
from shapestep_kernels.arrays import Array, DType


class Spacing(NamedTuple):
    """How the positions along an axis depend on sizes: `(position + shift) * factor / divisor`."""

    shift: float | Expr = 0
    factor: Dim = 1
    divisor: Dim = 1


@dataclass(frozen=True, eq=False)
class Ramp:
    """`base + offset + sum(slope * scaled position)`, over the axes that count."""

    base: Array
    """Of size 1 on those axes."""
    slopes: Mapping[int, tuple[Dim, Array]]
    """For each of them, its size and the step, which broadcasts against `base`."""
    offset: Dim = 0
    scales: Mapping[int, Spacing] = field(default_factory=dict)

    def scaled(self, axis: int, scale: Spacing, number: Callable[[Dim], int]) -> Ramp:
        """The same numbers at the exported size, with a start or a step that depends on sizes."""
        size, slope = self.slopes[axis]
        shift = number(scale.shift) if isinstance(scale.shift, Expr) else scale.shift
        slopes = {**self.slopes, axis: (size, slope * number(scale.divisor) / number(scale.factor))}
        return replace(
            self, base=self.base - shift * slope, slopes=slopes, scales={**self.scales, axis: scale}
        )

    def array(self, number: Callable[[Dim], int]) -> Array:
        """Of a ramp that is not scaled."""
        result = self.base + number(self.offset)
        for axis, (size, slope) in self.slopes.items():
            positions = np.arange(number(size)).reshape(-1, *[1] * (self.base.ndim - 1 - axis))
            result = result + slope * positions
        return np.asarray(result)

    def written(self, writer: SizeWriter, dtype: DType) -> Value:
        emit = writer.emit
        wide = dtype if dtype.itemsize >= 4 else np.dtype(np.float32 if dtype.kind == "f" else np.int32)

        def apply(op: str, value: Value, numbers: Array | float) -> Value:
            return emit.elementwise(op, value, emit.constant(numbers, wide))

        terms = [writer.scalar(self.offset, wide)] if self.offset != 0 else []
        for axis, (size, slope) in self.slopes.items():
            term = writer.positions(size, self.base.ndim - 1 - axis, wide)
            for op, operand, neutral in zip(("Add", "Mul", "Div"), self.scales.get(axis, ()), Spacing()):
                if isinstance(operand, Expr):
                    term = emit.elementwise(op, term, writer.scalar(operand, wide))
                elif operand != neutral:
                    term = apply(op, term, operand)
            terms.append(term if (slope == 1).all() else apply("Mul", term, slope))
        result = terms[0]
        for term in terms[1:]:
            result = emit.elementwise("Add", result, term)
        # Adding the base also gives the result all of its axes.
        if self.base.any() or self.base.size > 1 or min(self.slopes) > 0:
            result = apply("Add", result, self.base)
        return emit.cast(result, dtype)
