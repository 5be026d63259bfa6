"""ATen's ops that join tensors, or split one."""

import functools
from collections.abc import Sequence

from shapestep.dims import all_of, any_of, ceil_div, eq
from shapestep.ir import Node
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op, stated_rank, with_facts
from shapestep.ops.aten.promotion import converted, promote
from shapestep.ops.layout import Concat, Split, Stack, Unstack
from shapestep.ops.layout.sizes import Sizes
from shapestep_kernels.arrays import DType
from shapestep_kernels.casts import cast


class _Joining(Aten):
    """Joins tensors of any types. As in torch, a vector of length 0 is skipped at any rank."""

    plain: type[Concat | Stack]

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._common_type(at)

    def _common_type(self, at: Operands) -> DType:
        return functools.reduce(promote, map(at.dtype, range(len(self.node.inputs))))

    def _join(self, at: Operands) -> tuple[Op, list[int]]:
        """The plain op on the inputs that count, and which those are."""
        every = list(range(len(self.node.inputs)))
        kept = [index for index in every if self.name == "stack" or at.shape(index) != (0,)]
        attrs = {"axis": self.attr("dim", 0) if kept else 0}
        inputs = tuple(self.node.inputs[index] for index in kept or every)
        return self.plain(Node(self.node.op, inputs, self.node.outputs, attrs), self.module), kept or every

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        (join, kept), dtype = self._join(at), self._common_type(at)
        parts = with_facts(at, [converted(self, at, at.fact(index), dtype) for index in kept])
        parts.node = join.node
        return join.infer(parts)

    def run(self, at: RunContext) -> Outputs:
        (join, kept), dtype = self._join(at), self._common_type(at)
        return join.run(RunContext(join.node, [cast(at.array(index), dtype) for index in kept]))


class MixedCat(_Joining):
    rule = Concat.rule
    plain = Concat


class MixedStack(_Joining):
    rule = Stack.rule
    plain = Stack


def _are_alike(node: Node) -> bool:
    return len({(value.declared.dtype, stated_rank(value)) for value in node.reads}) == 1


@aten_op("cat concat concatenate")
class Cat(Aten, Concat):
    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        is_empty = all(value.declared.shape == (0,) for value in node.reads)
        return cls if _are_alike(node) and not is_empty else MixedCat


@aten_op("stack")
class AtenStack(Aten, Stack):
    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return cls if _are_alike(node) else MixedStack


@aten_op("split_with_sizes split_with_sizes_copy split.sizes")
class SplitWithSizes(Aten, Split):
    def listed_lengths(self, at: Operands) -> Sizes:
        return self.listed(at, "split_size" if self.name == "split" else "split_sizes")


@aten_op("split.Tensor split_copy.Tensor chunk")
class Chunks(Aten, Split):
    rule = "Cuts one axis into parts of one length, of which the last may be shorter."

    def listed_lengths(self, at: Operands) -> Sizes:
        size, count = at.shape(0)[self.axis(at)], len(self.node.outputs)
        chunks = self.attr("chunks", None)
        length = ceil_div(size, chunks) if chunks else self.size(at, "split_size")
        if length is None:
            return (None,) * count
        last = size - length * (count - 1)
        is_needed = any_of(last >= 1, all_of(eq(size, 0), count == (chunks or 1)))
        at.require(
            all_of(is_needed, last <= length), f"the axis must make {count} parts, as it did when traced"
        )
        return (*[length] * (count - 1), last)


@aten_op("tensor_split.sections")
class Sections(Aten, Split):
    rule = "Cuts one axis into parts that differ in length by at most 1, the longer ones first."

    def listed_lengths(self, at: Operands) -> Sizes:
        size, count = at.shape(0)[self.axis(at)], len(self.node.outputs)
        return tuple([ceil_div(size - part, count) for part in range(count)])


@aten_op("unbind.int unbind_copy.int")
class Unbind(Aten, Unstack):
    pass
