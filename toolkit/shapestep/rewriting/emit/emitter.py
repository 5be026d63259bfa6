"""The interface through which rules make new nodes and values, whatever the model's dialect."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapestep.dims import Dim
from shapestep.ir import Declared, Node, Patch, Value, Weights
from shapestep.ops import Op
from shapestep.ops.linear import MatMul
from shapestep.rewriting.declining import CannotRewrite
from shapestep.rewriting.facts import Facts
from shapestep_kernels.arrays import DType

_EMITTERS: dict[str, type[Emitter]] = {}
"""By the name of the format that each writes."""


class Emitter:
    """Collects the nodes that will replace one op. Each method adds nodes and returns their result.

    `Emitter(op, facts)` gives the subclass for the model's format. Ops go by their ONNX names in all of
    them. What a subclass cannot write raises `CannotRewrite`, and the rule declines.
    """

    dialect: ClassVar[str]
    index_type: ClassVar[DType] = np.dtype(np.int64)
    """The type in which the dialect lists axes, sizes and positions."""
    zero_copies: ClassVar[bool] = False
    """Whether a 0 in a Reshape's target copies the input's size on that axis."""
    fused_types: ClassVar[tuple[type, ...]] = (np.float32, np.float16)
    """The types for which runtimes have fused ops such as Gelu."""

    def __init_subclass__(cls, *, format: str) -> None:
        _EMITTERS[format] = cls

    def __new__(cls, op: Op, facts: Facts) -> Emitter:
        return super().__new__(_EMITTERS[facts.module.format])

    def __init__(self, op: Op, facts: Facts) -> None:
        self.old = op.node
        self.facts = facts
        self.nodes: list[Node] = []
        self.stem = next((value.name for value in op.node.results), op.node.name)
        """What the names of new values start with."""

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

    def indices(self, numbers: Value | ArrayLike, name: str = "indices") -> Value:
        """A constant of `index_type`, unless the numbers are a value already."""
        if isinstance(numbers, Value):
            return numbers
        wide = np.asarray(numbers, np.int64)
        if (wide.astype(self.index_type) != wide).any():
            raise CannotRewrite(f"{wide.tolist()} does not fit in {self.index_type}")
        return self.constant(wide, self.index_type, name)

    def stored(self, weights: Weights) -> Value:
        """A constant whose data is not read until it is needed."""
        return Value(self.fresh_name("weights"), Declared(weights.dtype, weights.shape), weights)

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
        return self.facts.fresh_name(f"{self.stem}/{suffix}")

    # What the dialect has

    def has(self, op: str) -> bool:
        """Whether this model can hold an op, or a form of one such as "Shape of some axes"."""
        return False

    def require(self, *ops: str) -> None:
        """Decline unless the model can hold one of these ops."""
        if not any(map(self.has, ops)):
            self.lacks(" or ".join(ops))

    def lacks(self, what: str) -> NoReturn:
        raise CannotRewrite(f"shapestep cannot write {what} in a .{self.facts.module.format} file")

    def broadcasts(self, node: Node, rank: int) -> bool:
        """Whether the runtimes' kernel for an elementwise node broadcasts at this rank."""
        return True

    @staticmethod
    def variant(node: Node) -> Hashable:
        """What tells apart two nodes that have the same op, attributes and inputs."""
        return None

    # Any op, by its name in the dialect

    def add(
        self, op: str, inputs: Sequence[Value | None], outputs: Sequence[Value], attrs: Mapping[str, Any]
    ) -> None:
        version = self.facts.module.opsets.get(self.dialect, 0)
        node = Node(op, tuple(inputs), tuple(outputs), attrs, dialect=self.dialect, version=version)
        self.nodes.append(node)

    def node(
        self, op: str, first: Value, *others: Value | None, dtype: DTypeLike | None = None, **attrs: Any
    ) -> Value:
        """A node with one result, which is like its first input unless `dtype` is given."""
        result = self.like(first, op, dtype)
        self.add(op, (first, *others), (result,), attrs)
        return result

    def several(self, op: str, count: int, first: Value, *others: Value, **attrs: Any) -> list[Value]:
        """A node with `count` results, each like its first input."""
        parts = [self.like(first, "part") for _ in range(count)]
        self.add(op, (first, *others), parts, attrs)
        return parts

    def copy(self, node: Node, inputs: Sequence[Value | None]) -> Value:
        """A second node like one that has a single result, with other inputs."""
        result = self.like(node.output(), node.op)
        self.nodes.append(Node(node.op, tuple(inputs), (result,), node.attrs, "", node.dialect, node.version))
        return result

    # Arithmetic

    def elementwise(self, op: str, first: Value, *others: Value) -> Value:
        """An arithmetic op without attributes."""
        self.lacks(op)

    def greater(self, first: Value, second: Value) -> Value:
        self.lacks("Greater")

    def reduce(self, op: str, value: Value, axes: Sequence[int]) -> Value:
        """ReduceSum, ReduceMean or ReduceMax. The axes stay, with size 1."""
        self.lacks(op)

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return value if self.dtype(value) == dtype else self._convert(value, np.dtype(dtype))

    def _convert(self, value: Value, dtype: DType) -> Value:
        self.lacks("Cast")

    def clamp(self, value: Value, low: float, high: float) -> Value:
        self.lacks("Clip")

    def activation(self, op: str, value: Value, **attrs: Any) -> Value:
        """An activation function such as Gelu, with its ONNX attributes."""
        self.lacks(op)

    def layer_norm(self, value: Value, gains: Value, depth: int, epsilon: float) -> Value:
        """Over the last `depth` axes."""
        self.lacks("LayerNormalization")

    def rms_norm(self, value: Value, gains: Value, depth: int, epsilon: float) -> Value:
        """Over the last `depth` axes."""
        self.lacks("RMSNormalization")

    def dense(self, product: MatMul, bias: Value) -> Value:
        """One op for a matrix product plus a bias, with the fused activation of the op that is replaced."""
        self.lacks("Gemm")

    def with_clamp(self, node: Node, low: float, high: float) -> Node:
        """A node that clamps its own result to these limits, in place of its fused activation."""
        self.lacks("a fused activation")

    # Layout

    def shape(self, value: Value, **window: int) -> Value:
        """`start` and `end` choose axes."""
        self.lacks("Shape")

    def reshape(self, value: Value, target: Value | Sequence[int]) -> Value:
        """See `zero_copies` for what a 0 in the target means."""
        self.lacks("Reshape")

    def squeeze(self, value: Value, axes: Sequence[int]) -> Value:
        self.lacks("Squeeze")

    def unsqueeze(self, value: Value, axes: Sequence[int]) -> Value:
        self.lacks("Unsqueeze")

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        self.lacks("Transpose")

    def concat(self, values: Sequence[Value], axis: int = 0) -> Value:
        return values[0] if len(values) == 1 else self._join(values, axis)

    def _join(self, values: Sequence[Value], axis: int) -> Value:
        self.lacks("Concat")

    def gather(self, value: Value, indices: Value | ArrayLike, axis: int = 0) -> Value:
        self.lacks("Gather")

    def count_to(self, limit: Value) -> Value:
        """The indices from 0 to just before a scalar."""
        self.lacks("Range")

    def split(self, value: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
        self.lacks("Split")

    def unstack(self, value: Value, axis: int, count: int) -> list[Value]:
        """Split an axis into its elements, and drop it."""
        self.lacks("one op that splits an axis and drops it")

    def slice(self, value: Value, rank: int, parts: Mapping[int, slice]) -> Value:
        """Python's slices on some axes of a tensor of the given rank. A step must be positive."""
        self.lacks("Slice")

    def slice_between(self, value: Value, starts: Value, ends: Value, steps: Sequence[int]) -> Value:
        """A slice with a computed start and end for every axis."""
        self.lacks("Slice")

    def repeat(self, value: Value, counts: Value) -> Value:
        """Repeat axes of size 1. `counts` has a 1 for each other axis."""
        self.lacks("Expand")

    def paddings(self, pairs: Sequence[tuple[Dim, Dim]], listed: Callable[[Sequence[Dim]], Value]) -> Value:
        """A Pad's operand, from what it adds before and after each axis. `listed` makes a vector of sizes."""
        self.lacks("Pad")

    def pad(self, value: Value, paddings: Value) -> Value:
        """With zeros."""
        self.lacks("Pad")
