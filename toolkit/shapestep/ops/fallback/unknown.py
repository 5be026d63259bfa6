"""An op that we know nothing about."""

from collections.abc import Sequence

from shapestep.ir import Value
from shapestep.ops.fact import Basis, Fact
from shapestep.ops.op import Op
from shapestep.ops.site import Site


class UnknownOp(Op):
    rule = "There is no rule for this op, so its shapes are the file's claim and are unverified."
    basis = Basis.UNVERIFIED

    @property
    def is_pure(self) -> bool:
        return False

    @property
    def has_effects(self) -> bool:
        return True

    def infer(self, at: Site) -> Sequence[Fact]:
        at.warn(
            f"There is no shape rule for {self.node.op} ({self.node.dialect}), so what follows rests on the "
            "shapes stored in the file. shapestep.register_op can supply a rule."
        )
        return [Fact() if value is None else _claimed(at, value) for value in self.node.outputs]


def _claimed(at: Site, value: Value) -> Fact:
    declared = value.declared
    if declared.shape is None or declared.kind != "tensor":
        return Fact(declared.dtype)
    shape = [
        dim if isinstance(dim, int) else at.fresh("unknown", f"axis {axis} of {value.name!r}")
        for axis, dim in enumerate(declared.shape)
    ]
    return Fact(declared.dtype, tuple(shape))
