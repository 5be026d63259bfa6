"""The checks that torch.export writes into a program."""

from collections.abc import Sequence

from shapestep.ops import Fact, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op
from shapestep.ops.control.nesting import condition_in
from shapestep.ops.core.fitting import require_shape
from shapestep.ops.layout.sizes import listed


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
    """Checks only the sizes: we have no strides or devices, and dtypes cannot change after tracing."""

    @property
    def has_effects(self) -> bool:
        return "size" in self.node.attrs

    def check(self, at: Operands) -> None:
        sizes = self.listed(at, "size", ())
        if self.has_effects and None not in sizes:
            known = tuple([size for size in sizes if size is not None])
            require_shape(at, at.shape(0), known, f"the tensor must have the shape {listed(known)}")
