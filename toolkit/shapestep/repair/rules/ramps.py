"""Tensors that count along some of their axes: positions, grids and coordinates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from shapestep.dims import Dim
from shapestep.ir import Value
from shapestep.repair.writer import SizeWriter
from shapestep_kernels.arrays import Array, DType


@dataclass(frozen=True, eq=False)
class Ramp:
    """`base + offset + sum(slope * (position + shift) / divisor)`, over the axes that count."""

    base: Array
    """Of size 1 on those axes."""
    slopes: Mapping[int, tuple[Dim, Array]]
    """For each of them, its size and the step, which broadcasts against `base`."""
    offset: Dim = 0
    scales: Mapping[int, tuple[float, Dim]] = field(default_factory=dict)
    """The shift and the divisor of an axis whose step depends on its size."""

    def array(self, number: Callable[[Dim], int]) -> Array:
        result = self.base + number(self.offset)
        for axis, (size, slope) in self.slopes.items():
            positions = np.arange(number(size)).reshape(-1, *[1] * (self.base.ndim - 1 - axis))
            if axis in self.scales:
                positions = (positions + self.scales[axis][0]) / number(self.scales[axis][1])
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
            if axis in self.scales:
                shift, divisor = self.scales[axis]
                term = apply("Add", term, shift) if shift else term
                term = emit.elementwise("Div", term, writer.scalar(divisor, wide))
            terms.append(term if (slope == 1).all() else apply("Mul", term, slope))
        result = terms[0]
        for term in terms[1:]:
            result = emit.elementwise("Add", result, term)
        # Adding the base also gives the result all of its axes.
        if self.base.any() or self.base.size > 1 or min(self.slopes) > 0:
            result = apply("Add", result, self.base)
        return emit.cast(result, dtype)
