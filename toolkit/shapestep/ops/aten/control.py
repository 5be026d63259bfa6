"""Sizes as numbers, assertions, and ops that run graphs."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, eq, product
from shapestep.errors import UnsupportedError
from shapestep.formats.pt2.mutation import OVERWRITTEN
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, register
from shapestep.ops.aten.base import BOOL, INDEX, Aten, aten_op
from shapestep.ops.aten.promotion import converted
from shapestep.ops.control import If
from shapestep.ops.control.loop import While
from shapestep.ops.control.nesting import condition_in
from shapestep.ops.core.fitting import require_shape
from shapestep.ops.core.scalars import scalar
from shapestep.ops.layout import Measure, SizeOf
from shapestep.ops.layout.sizes import listed
from shapestep_kernels.arrays import Array, DType

register("aten", "higher_order.cond")(If)
register("aten", "higher_order.while_loop")(While)
aten_op("sym_numel")(SizeOf)


@aten_op("sym_size.int")
class SymSize(Aten, Measure):
    rule = "Gives the size of one axis."

    def measure(self, at: Operands) -> Dim:
        return at.shape(0)[self.dim(at)]


@aten_op("item _local_scalar_dense")
class Item(Op):
    rule = "Gives a tensor's only element as a number."

    def _number_type(self, at: Operands) -> DType:
        return {"b": BOOL, "i": INDEX, "u": INDEX}.get(at.dtype(0).kind, np.dtype(np.float64))

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._number_type(at)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.require(eq(product(at.shape(0)), 1), "the tensor must have exactly one element")
        return [converted(self, at, Fact.holding(at.dtype(0), [scalar(at, 0)], ()), self._number_type(at))]

    def run(self, at: RunContext) -> Array:
        return at.array(0).reshape(()).astype(self._number_type(at))


class _Assertion(Aten):
    rule = "Checks its inputs, and gives nothing."

    def check(self, at: Operands) -> None:
        raise NotImplementedError

    @property
    def has_effects(self) -> bool:
        return True

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        self.check(at)
        return []

    def run(self, at: RunContext) -> Outputs:
        self.check(at)
        return ()


@aten_op("_assert_scalar _assert_async _assert_async.msg")
class Assert(_Assertion):
    def check(self, at: Operands) -> None:
        holds = condition_in(at.fact(0)) if isinstance(at, ShapeContext) else bool(at.array(0).all())
        if holds is not None:
            at.require(
                holds, f"the program's own check must hold ({self.attr('assert_msg', 'unnamed'):.200})"
            )


@aten_op("sym_constrain_range sym_constrain_range_for_size")
class ConstrainRange(_Assertion):
    def check(self, at: Operands) -> None:
        size, why = self.size(at, "size"), "the number must lie in the range that the program states"
        least = self.size(at, "min", 0 if self.name.endswith("size") else None)
        most = self.size(at, "max", None)
        for low, high in ((least, size), (size, most)):
            if low is not None and high is not None:
                at.require(low <= high, why)


@aten_op("_assert_tensor_metadata")
class AssertMetadata(_Assertion):
    """Strides and devices mean nothing here, and no type can be other than it was when traced."""

    @property
    def has_effects(self) -> bool:
        return "size" in self.node.attrs

    def check(self, at: Operands) -> None:
        sizes = self.listed(at, "size", ())
        if self.has_effects and None not in sizes:
            known = tuple([size for size in sizes if size is not None])
            require_shape(at, at.shape(0), known, f"the tensor must have the shape {listed(known)}")


@register("aten", OVERWRITTEN)
class Overwritten(Op):
    rule = "An op in place may have changed the elements of this tensor, but not its shape."

    @property
    def is_pure(self) -> bool:
        return False

    def run(self, at: RunContext) -> Outputs:
        raise UnsupportedError(
            f"{self.node.input(0).name!r} may share memory with {self.attr('by')!r}, which is written "
            "in place. Call run_decompositions() on the program before saving it, which removes such writes."
        )
