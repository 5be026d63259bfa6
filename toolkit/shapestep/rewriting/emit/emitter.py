"""The one place that makes new nodes and values, in a module's own dialect and opset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapestep.ir import Declared, Node, Patch, Value
from shapestep.ops import Op
from shapestep.rewriting.facts import Facts
from shapestep.rewriting.rule import CannotRewrite
from shapestep_kernels.arrays import DType

_LITE_NAMES = {
    "Add": "ADD",
    "Sub": "SUB",
    "Mul": "MUL",
    "Div": "DIV",
    "Min": "MINIMUM",
    "Max": "MAXIMUM",
    "Floor": "FLOOR",
    "Ceil": "CEIL",
    "Neg": "NEG",
    "Sqrt": "SQRT",
    "Relu": "RELU",
}
_MOST_LITE_AXES = 5
"""LiteRT's kernels that move elements take no more."""
END = 2**63 - 1
"""As the end of an ONNX slice: all the way."""


class Emitter:
    """Collects the nodes that will replace one op. Each method adds a node and returns its result.

    Where the format or its opset cannot say something, the method raises `Decline` and the rule declines.
    This class writes ONNX, TFLite and Circle. For an exported program, making one gives an `AtenEmitter`.
    """

    def __new__(cls, op: Op, facts: Facts) -> Emitter:
        if facts.module.format == "pt2":
            from shapestep.rewriting.emit.aten import AtenEmitter

            return super().__new__(AtenEmitter)
        return super().__new__(cls)

    def __init__(self, op: Op, facts: Facts) -> None:
        self.old = op.node
        self.facts = facts
        self.is_onnx = facts.module.format == "onnx"
        self.opset = facts.module.opsets.get("onnx", 0)
        self.index_type: DType = np.dtype(np.int64 if self.is_onnx else np.int32)
        self.nodes: list[Node] = []

    def patch(self, *results: Value, also_remove: Sequence[Node] = ()) -> Patch:
        """Replace the op by the nodes made so far, `results` taking the places of its outputs in order.

        Whatever that leaves unused upstream goes by itself. `also_remove` lists further nodes whose
        outputs the remaining `results` take over.
        """
        removed = (self.old, *also_remove)
        made = {value for node in self.nodes for value in node.results}
        taken_over: dict[Value, Value] = {}
        substitute: dict[Value, Value] = {}
        for old, new in zip((value for node in removed for value in node.results), results):
            if new in made and new not in taken_over:
                taken_over[new] = old
            else:
                substitute[old] = taken_over.get(new, new)
        return Patch(removed, tuple(node.substituted(taken_over) for node in self.nodes), substitute)

    # Values

    def constant(self, data: ArrayLike, dtype: DTypeLike | None = None, name: str = "constant") -> Value:
        return Value.of(self.fresh_name(name), data, dtype)

    def indices(self, numbers: ArrayLike, name: str = "indices") -> Value:
        """A constant of the type in which this format lists axes, sizes and positions."""
        wide = np.asarray(numbers, np.int64)
        if (wide.astype(self.index_type) != wide).any():
            raise CannotRewrite(f"{wide.tolist()} does not fit in {self.index_type}")
        return self.constant(wide, self.index_type, name)

    def dtype(self, value: Value) -> DType:
        """The type of a value, be it of the graph or made here."""
        is_new = any(value in node.outputs for node in self.nodes)
        return value.declared.dtype if is_new and value.declared.dtype else self.facts.dtype(value)

    def like(self, value: Value, name: str, dtype: DTypeLike | None = None) -> Value:
        """A value for a new node to produce: of the type and quantization of `value`, or of `dtype`."""
        if dtype is not None:
            return Value(self.fresh_name(name), Declared(np.dtype(dtype)))
        return Value(self.fresh_name(name), Declared(self.dtype(value)), quantization=value.quantization)

    def fresh_name(self, suffix: str) -> str:
        stem = next((value.name for value in self.old.results), self.old.name)
        return self.facts.fresh_name(f"{stem}/{suffix}")

    # Any op, by its name in the module's format

    def need(self, what: str, *, opset: int = 0, lite: bool = True) -> None:
        """Decline unless the module has `what`, which ONNX has from `opset` on and TFLite has if `lite`."""
        if not self.is_onnx and not lite:
            raise CannotRewrite(f"a .{self.facts.module.format} file has no {what}")
        if self.is_onnx and self.opset < max(opset, 1):
            raise CannotRewrite(f"{what} needs opset {max(opset, 1)}, and the model has {self.opset}")

    def add(
        self, op: str, inputs: Sequence[Value | None], outputs: Sequence[Value], attrs: Mapping[str, Any]
    ) -> None:
        self.need(op)
        dialect, version = ("onnx", self.opset) if self.is_onnx else ("lite", 0)
        self.nodes.append(Node(op, tuple(inputs), tuple(outputs), attrs, dialect=dialect, version=version))

    def node(
        self, op: str, first: Value, *others: Value | None, dtype: DTypeLike | None = None, **attrs: Any
    ) -> Value:
        """A node with one result, which is like its first input unless `dtype` is given."""
        result = self.like(first, op, dtype)
        self.add(op, (first, *others), (result,), attrs)
        return result

    def edited(self, node: Node, *inputs: Value | None, **attrs: Any) -> Value:
        """A second node like `node`, with other inputs and perhaps some other attributes."""
        result = self.like(node.output(), node.op)
        copy = Node(node.op, inputs, (result,), {**node.attrs, **attrs}, dialect=node.dialect)
        self.nodes.append(replace(copy, version=node.version, native=None if self.is_onnx else node.native))
        return result

    # Ops that every format has

    def elementwise(self, op: str, first: Value, *others: Value) -> Value:
        """An arithmetic op without attributes, by its ONNX name."""
        self.need(op, opset=7, lite=op in _LITE_NAMES)
        return self.node(op if self.is_onnx else _LITE_NAMES[op], first, *others)

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        if self.dtype(value) == dtype:
            return value
        if not self.is_onnx:
            return self.node("CAST", value, dtype=dtype)
        from onnx.helper import np_dtype_to_tensor_dtype

        self.need("Cast", opset=6)
        return self.node("Cast", value, dtype=dtype, to=int(np_dtype_to_tensor_dtype(np.dtype(dtype))))

    def shape(self, value: Value, **window: int) -> Value:
        """`start` and `end` choose axes."""
        if window:
            self.need("Shape of some axes", opset=15, lite=False)
        if self.is_onnx:
            return self.node("Shape", value, dtype=self.index_type, **window)
        return self.node("SHAPE", value, dtype=self.index_type, out_type=self.index_type)

    def reshape(self, value: Value, target: Value | Sequence[int]) -> Value:
        """In ONNX a 0 in the target copies the input's size; in TFLite it is a size."""
        self.need("a Reshape with a target", opset=5)
        listed = target if isinstance(target, Value) else self.indices(target, "target")
        return self.node("Reshape" if self.is_onnx else "RESHAPE", value, listed)

    def squeeze(self, value: Value, axes: Sequence[int]) -> Value:
        if self.is_onnx:
            return self._with_axes("Squeeze", value, axes)
        return self.node("SQUEEZE", value, squeeze_dims=tuple(axes))

    def unsqueeze(self, value: Value, axes: Sequence[int]) -> Value:
        if self.is_onnx:
            return self._with_axes("Unsqueeze", value, axes)
        self.need("op that inserts several axes", lite=len(axes) == 1)
        return self.node("EXPAND_DIMS", value, self.indices(axes[0], "axis"))

    def _with_axes(self, op: str, value: Value, axes: Sequence[int]) -> Value:
        if self.opset < 13:
            return self.node(op, value, axes=tuple(axes))
        return self.node(op, value, self.indices(axes, "axes"))

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        if self.is_onnx:
            return self.node("Transpose", value, perm=tuple(permutation))
        return self.node("TRANSPOSE", value, self.indices(permutation, "permutation"))

    def concat(self, values: Sequence[Value], axis: int = 0) -> Value:
        if len(values) == 1:
            return values[0]
        return self.node("Concat" if self.is_onnx else "CONCATENATION", *values, axis=axis)

    def gather(self, value: Value, indices: Value | ArrayLike, axis: int = 0) -> Value:
        listed = indices if isinstance(indices, Value) else self.indices(indices)
        return self.node("Gather" if self.is_onnx else "GATHER", value, listed, axis=axis)

    def count_to(self, limit: Value) -> Value:
        """The indices from 0 to just before a scalar."""
        self.need("Range", opset=11)
        start, step = self.indices(0, "start"), self.indices(1, "step")
        return self.node("Range" if self.is_onnx else "RANGE", start, limit, step)

    def split(self, value: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
        parts = [self.like(value, "part") for _ in lengths]
        if not self.is_onnx:
            operands = (value, self.indices(lengths, "lengths"), self.indices(axis, "axis"))
            self.add("SPLIT_V", operands, parts, {"num_splits": len(lengths)})
        elif self.opset < 13:
            self.add("Split", (value,), parts, {"axis": axis, "split": tuple(lengths)})
        else:
            self.add("Split", (value, self.indices(lengths, "lengths")), parts, {"axis": axis})
        return parts

    def unstack(self, value: Value, axis: int, count: int) -> list[Value]:
        if self.is_onnx:
            raise CannotRewrite("ONNX has no one op that splits an axis and drops it")
        parts = [self.like(value, "part") for _ in range(count)]
        self.add("UNPACK", (value,), parts, {"num": count, "axis": axis})
        return parts

    def slice(self, value: Value, rank: int, parts: Mapping[int, slice]) -> Value:
        """Python's slices on some axes of a tensor of the given rank. A step must be positive."""
        if not self.is_onnx:
            return self._strided_slice(value, [parts.get(axis, slice(None)) for axis in range(rank)])
        starts = tuple(part.start or 0 for part in parts.values())
        ends = tuple(END if part.stop is None else part.stop for part in parts.values())
        steps = tuple(part.step or 1 for part in parts.values())
        if self.opset < 10 and set(steps) == {1}:
            return self.node("Slice", value, starts=starts, ends=ends, axes=tuple(parts))
        self.need("a Slice with steps", opset=10)
        operands = {"starts": starts, "ends": ends, "axes": tuple(parts), "steps": steps}
        return self.node("Slice", value, *(self.indices(each, name) for name, each in operands.items()))

    def _strided_slice(self, value: Value, parts: Sequence[Any]) -> Value:
        self.need(f"slice of {len(parts)} axes", lite=len(parts) <= _MOST_LITE_AXES)
        return self.node(
            "STRIDED_SLICE",
            value,
            self.indices([part.start or 0 for part in parts], "begin"),
            self.indices([part.stop or 0 for part in parts], "end"),
            self.indices([part.step or 1 for part in parts], "strides"),
            end_mask=sum(1 << axis for axis, part in enumerate(parts) if part.stop is None),
        )
