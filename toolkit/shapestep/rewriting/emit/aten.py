"""New nodes for an exported program. Axes, sizes and bounds are attributes there."""

from collections.abc import Mapping, Sequence
from typing import Any

from shapestep.ir import Value
from shapestep.rewriting.emit.emitter import Emitter
from shapestep_kernels.arrays import DType


class AtenEmitter(Emitter, format="pt2"):
    dialect = "aten"

    def _convert(self, value: Value, dtype: DType) -> Value:
        result = self.like(value, "to", dtype)
        self.add("aten.to.dtype", [value], [result], {"dtype": dtype})
        return result

    def reshape(self, value: Value, target: Value | Sequence[int]) -> Value:
        if isinstance(target, Value):
            self.lacks("a computed target")
        return self._call("reshape.default", value, shape=tuple(target))

    def squeeze(self, value: Value, axes: Sequence[int]) -> Value:
        return self._call("squeeze.dims", value, dim=tuple(axes))

    def unsqueeze(self, value: Value, axes: Sequence[int]) -> Value:
        if len(axes) != 1:
            self.lacks("one op that inserts several axes")
        return self._call("unsqueeze.default", value, dim=axes[0])

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        return self._call("permute.default", value, dims=tuple(permutation))

    def split(self, value: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
        op = "aten.split_with_sizes.default"
        return self.several(op, len(lengths), value, split_sizes=tuple(lengths), dim=axis)

    def unstack(self, value: Value, axis: int, count: int) -> list[Value]:
        return self.several("aten.unbind.int", count, value, dim=axis)

    def slice(self, value: Value, rank: int, parts: Mapping[int, slice]) -> Value:
        if len(parts) != 1:
            self.lacks("one op that slices several axes")
        [(axis, part)] = parts.items()
        bounds = {"start": part.start, "end": part.stop, "step": part.step}
        given = {name: bound for name, bound in bounds.items() if bound is not None}
        return self._call("slice.Tensor", value, dim=axis, **given)

    def _call(self, op: str, value: Value, **attrs: Any) -> Value:
        result = self.like(value, op.partition(".")[0])
        self.add(f"aten.{op}", [value], [result], attrs)
        return result
