"""The new nodes that an exported program can hold. Axes, sizes and bounds are attributes there."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from shapestep.ir import Node, Value
from shapestep.rewriting.emit.emitter import Emitter
from shapestep.rewriting.rule import CannotRewrite


class AtenEmitter(Emitter):
    """Declines whatever it has no method of its own for."""

    def need(self, what: str, *, opset: int = 0, lite: bool = True) -> NoReturn:
        raise CannotRewrite("it would take an op that is not made for an exported program")

    def edited(self, node: Node, *inputs: Value | None, **attrs: Any) -> Value:
        self.need(node.op)

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        if self.dtype(value) == dtype:
            return value
        return self._made("to.dtype", value, [self.like(value, "to", dtype)], dtype=np.dtype(dtype))[0]

    def reshape(self, value: Value, target: Value | Sequence[int]) -> Value:
        if isinstance(target, Value):
            self.need("a computed target")
        return self._one("reshape.default", value, shape=tuple(target))

    def squeeze(self, value: Value, axes: Sequence[int]) -> Value:
        return self._one("squeeze.dims", value, dim=tuple(axes))

    def unsqueeze(self, value: Value, axes: Sequence[int]) -> Value:
        if len(axes) != 1:
            raise CannotRewrite("ATen has no op that inserts several axes")
        return self._one("unsqueeze.default", value, dim=axes[0])

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        return self._one("permute.default", value, dims=tuple(permutation))

    def split(self, value: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
        parts = [self.like(value, "part") for _ in lengths]
        return self._made("split_with_sizes.default", value, parts, split_sizes=tuple(lengths), dim=axis)

    def unstack(self, value: Value, axis: int, count: int) -> list[Value]:
        return self._made("unbind.int", value, [self.like(value, "part") for _ in range(count)], dim=axis)

    def slice(self, value: Value, rank: int, parts: Mapping[int, slice]) -> Value:
        if len(parts) != 1:
            raise CannotRewrite("ATen has no op that slices several axes")
        [(axis, part)] = parts.items()
        bounds = {"start": part.start, "end": part.stop, "step": part.step}
        given = {name: bound for name, bound in bounds.items() if bound is not None}
        return self._one("slice.Tensor", value, dim=axis, **given)

    def _one(self, op: str, value: Value, **attrs: Any) -> Value:
        return self._made(op, value, [self.like(value, op.partition(".")[0])], **attrs)[0]

    def _made(self, op: str, value: Value, results: list[Value], **attrs: Any) -> list[Value]:
        self.nodes.append(Node(f"aten.{op}", (value,), tuple(results), attrs, dialect="aten"))
        return results
