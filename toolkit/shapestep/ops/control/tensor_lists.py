"""TensorFlow's TensorList ops, which Keras RNNs and `tf.TensorArray` leave in TFLite files as Flex ops.

A list is a sequence whose items may be unset. An unset item reads as zeros, in the shape of the items
that are set. During a run it is held as an empty vector.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, all_of, eq, maximum
from shapestep.formats.lite.flex import flex_attributes
from shapestep.ops import (
    Broken,
    Fact,
    Operands,
    Outputs,
    RunContext,
    SequenceFact,
    ShapeContext,
    Unknown,
    register,
)
from shapestep.ops.control.merging import Common, common_shape
from shapestep.ops.control.sequences import SequenceOp, sequence_at
from shapestep.ops.core.registry import OpType
from shapestep.ops.core.scalars import count, scalar
from shapestep.ops.layout.sizes import named, numbers, proves
from shapestep_kernels.arrays import Array, DType

_UNSET = (0,)
_INSIDE = "the index must be within the list"


def flex_op(name: str) -> Callable[[OpType], OpType]:
    return register("lite.custom", f"Flex{name}")


class TensorListOp(SequenceOp):
    starts_list: ClassVar[bool] = False

    def attr(self, name: str, default: Any = None) -> Any:
        return flex_attributes(self.node).get(name, default)

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        known = (self.attr("element_dtype"), self.node.output(output).declared.dtype, at.fact(0).dtype)
        return next((dtype for dtype in known[: 2 if self.starts_list else 3] if dtype is not None), None)

    def new_list(self, at: ShapeContext, items: SequenceFact) -> Fact:
        if self.starts_list:
            at.warn("This is a TensorFlow op, so LiteRT needs its Flex delegate to run the model.")
        return Fact(self.dtype(at, 0), sequence=items)

    def with_item(self, at: ShapeContext, length: Dim, item: Fact) -> Fact:
        """The list in input 0, once it has this length and also holds this item."""
        before = sequence_at(at, 0)
        others = before.common and tuple(d if d is None else at.solver.simplify(d) for d in before.common)
        common = item.shape if before.is_blank else common_shape([item.shape, others])
        return Fact(item.dtype, sequence=SequenceFact(length, common=common))

    def item_shape(self, at: ShapeContext, stated_at: int) -> Shape:
        """The shape of an item, from an `element_shape` input and from the items that are set."""
        stated, common = _stated_shape(at, stated_at), sequence_at(at, 0).common
        if stated is None or common is None:
            if (known := common if stated is None else stated) is None:
                raise Unknown("the rank of the list's items")
            return named(at, known, "item")
        at.require(len(stated) == len(common), "the items must have the stated rank")
        return named(at, tuple([a if b is None else b for a, b in zip(stated, common)]), "item")

    def items(self, at: RunContext, stated_at: int, indices: Sequence[int]) -> list[Array]:
        """Some items of the list in input 0, with zeros for the unset ones."""
        items = at.sequence(0)
        at.require(all(0 <= index < len(items) for index in indices), _INSIDE)
        return [items[i] if items[i].shape != _UNSET else self.zeros(at, stated_at) for i in indices]

    def zeros(self, at: RunContext, stated_at: int) -> Array:
        if (known := next((x for x in at.sequence(0) if x.shape != _UNSET), None)) is not None:
            return np.zeros_like(known)
        if (stated := _stated_shape(at, stated_at)) is None or None in stated:
            raise Broken("the list must have an item that is set, or a fully stated element shape")
        return np.zeros(numbers(stated), self.attr("element_dtype", self.node.results[-1].declared.dtype))

    def stacked(self, at: RunContext, stated_at: int, indices: Sequence[int]) -> Array:
        items = self.items(at, stated_at, indices)
        at.require(len({item.shape for item in items}) <= 1, "the items must have one shape")
        return np.stack(items) if items else self.zeros(at, stated_at)[None][:0]

    def unset(self, number: int, shape: Common = None) -> list[Array]:
        sizes = _UNSET if shape is None or None in shape else numbers(shape)
        return [np.broadcast_to(np.zeros((), self.attr("element_dtype", np.float32)), sizes)] * number


def _stated_shape(at: Operands, index: int) -> Common:
    """An `element_shape` input: a scalar for any rank, or a vector with -1 for any size."""
    if at.rank(index) == 0:
        return None
    return tuple([size if size is not None and proves(at, size >= 0) else None for size in at.dims(index)])


@flex_op("TensorListReserve")
class TensorListReserve(TensorListOp):
    operand_names = ("element shape", "length")
    rule = "Makes a list of unset items."
    starts_list = True

    def length(self, at: Operands) -> Dim:
        return count(at, 1, "items")

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape = _stated_shape(at, 0)
        return [
            self.new_list(
                at, SequenceFact(self.length(at), common=shape, is_unset=shape is None or None in shape)
            )
        ]

    def run(self, at: RunContext) -> Outputs:
        return self.unset(numbers([self.length(at)])[0], _stated_shape(at, 0))


@flex_op("EmptyTensorList")
class EmptyTensorList(TensorListReserve):
    rule = "Makes a list with no items."

    def length(self, at: Operands) -> Dim:
        return 0


@flex_op("TensorListFromTensor")
class TensorListFromTensor(TensorListOp):
    rule = "Makes a list of the slices along axis 0."
    starts_list = True

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return at.fact(0).dtype

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.require(at.rank(0) >= 1, "a scalar has no slices")
        return [self.new_list(at, SequenceFact(at.shape(0)[0], common=at.shape(0)[1:]))]

    def run(self, at: RunContext) -> Outputs:
        return [np.asarray(item) for item in at.array(0)]


@flex_op("TensorListSetItem")
class TensorListSetItem(TensorListOp):
    operand_names = ("list", "index", "item")
    rule = "Replaces one item. The list keeps its length, unless it may grow to reach the index."

    def _length(self, at: Operands, before: Dim, index: Dim) -> Dim:
        length = maximum(before, index + 1) if self.attr("resize_if_index_out_of_bounds") else before
        at.require(all_of(index >= 0, index < length), _INSIDE)
        return length

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        length, index = sequence_at(at, 0).length, scalar(at, 1)
        if index is not None:
            length = at.solver.simplify(self._length(at, length, index))
        elif self.attr("resize_if_index_out_of_bounds"):
            length = at.fresh("items", "the length of a list that grows to an index", at_least=length)
        return [self.with_item(at, length, at.fact(2))]

    def run(self, at: RunContext) -> Outputs:
        items, [index] = at.sequence(0), at.ints(1)
        self._length(at, len(items), index)
        return [*items[:index], *self.unset(index - len(items)), at.array(2), *items[index + 1 :]]


@flex_op("TensorListPushBack")
class TensorListPushBack(TensorListOp):
    rule = "Makes the list one item longer."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [self.with_item(at, sequence_at(at, 0).length + 1, at.fact(1))]

    def run(self, at: RunContext) -> Outputs:
        return [*at.sequence(0), at.array(1)]


@flex_op("TensorListPopBack")
class TensorListPopBack(TensorListOp):
    rule = "Gives the list without its last item, and that item."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        before = sequence_at(at, 0)
        at.require(before.length >= 1, "the list cannot be empty")
        rest = SequenceFact(before.length - 1, common=before.common)
        return [self.new_list(at, rest), Fact(self.dtype(at, 1), self.item_shape(at, 1))]

    def run(self, at: RunContext) -> Outputs:
        items = at.sequence(0)
        return items[:-1], self.items(at, 1, [len(items) - 1])[0]


@flex_op("TensorListResize")
class TensorListResize(TensorListOp):
    rule = "Cuts the list to the given length, or adds unset items."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        before = sequence_at(at, 0)
        return [
            self.new_list(
                at, SequenceFact(count(at, 1, "items"), common=before.common, is_unset=before.is_blank)
            )
        ]

    def run(self, at: RunContext) -> Outputs:
        items, [length] = at.sequence(0), numbers([count(at, 1, "items")])
        return items[:length] + self.unset(length - len(items))


@flex_op("TensorListLength")
class TensorListLength(TensorListOp):
    category = "measure"
    rule = "Gives the number of items, as a scalar."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact.holding(np.dtype(np.int32), [sequence_at(at, 0).length], ())]

    def run(self, at: RunContext) -> Outputs:
        return np.array(len(at.sequence(0)), np.int32)


@flex_op("TensorListGetItem")
class TensorListGetItem(TensorListOp):
    operand_names = ("list", "index", "element shape")
    rule = "Has the shape of the list's items."

    def shape(self, at: ShapeContext) -> Shape:
        if (index := scalar(at, 1)) is not None:
            at.require(all_of(index >= 0, index < sequence_at(at, 0).length), _INSIDE)
        return self.item_shape(at, 2)

    def run(self, at: RunContext) -> Outputs:
        return self.items(at, 2, at.ints(1))[0]


@flex_op("TensorListStack")
class TensorListStack(TensorListOp):
    operand_names = ("list", "element shape")
    rule = "Stacks the items along a new first axis."

    def _checked(self, at: Operands, length: Dim) -> Dim:
        stated = self.attr("num_elements", -1)
        at.require(stated < 0 or eq(length, stated), f"the list must have {stated} items")
        return length

    def shape(self, at: ShapeContext) -> Shape:
        return self._checked(at, sequence_at(at, 0).length), *self.item_shape(at, 1)

    def run(self, at: RunContext) -> Outputs:
        self._checked(at, len(at.sequence(0)))
        return self.stacked(at, 1, range(len(at.sequence(0))))


@flex_op("TensorListGather")
class TensorListGather(TensorListOp):
    operand_names = ("list", "indices", "element shape")
    rule = "Stacks the items at the given indices."

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(1) == 1, "the indices must be a vector")
        return at.shape(1) + self.item_shape(at, 2)

    def run(self, at: RunContext) -> Outputs:
        return self.stacked(at, 2, at.ints(1))


@flex_op("TensorListConcatV2")
class TensorListConcat(TensorListOp):
    rule = "Joins the items along their first axis, and lists the length of each."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        items, shape = sequence_at(at, 0), self.item_shape(at, 1)
        at.require(len(shape) >= 1, "scalars cannot be joined")
        is_even = items.common is not None and items.common[0] is not None
        rows = items.length * shape[0] if is_even else at.fresh("rows", "the rows of all the list's items")
        return [Fact(self.dtype(at, 0), (rows, *shape[1:])), Fact(np.dtype(np.int64), (items.length,))]

    def run(self, at: RunContext) -> Outputs:
        items = self.items(at, 1, range(len(at.sequence(0))))
        at.require(len({item.shape[1:] for item in items}) <= 1, "the items may differ only on axis 0")
        joined = np.concatenate(items) if items else self.zeros(at, 1)[:0]
        return joined, np.array([len(item) for item in items], np.int64)
