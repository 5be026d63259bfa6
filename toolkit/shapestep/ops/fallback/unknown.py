"""An op that we know nothing about."""

from collections.abc import Sequence

from shapestep.ir import Node
from shapestep.ops.core.claims import claimed_outputs
from shapestep.ops.core.fact import Basis, Fact
from shapestep.ops.core.op import Op
from shapestep.ops.core.shape_context import ShapeContext


def domain_name(node: Node) -> str:
    """The domain of a node's op, as `register_op` takes it."""
    return "ai.onnx" if node.dialect == "onnx" else node.dialect


class UnknownOp(Op):
    rule = "There is no rule for this op, so its shapes are the file's claim and are unverified."
    basis = Basis.UNVERIFIED

    @property
    def is_pure(self) -> bool:
        return False

    @property
    def has_effects(self) -> bool:
        return True

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.warn(
            f"No shape rule for this op of the domain {domain_name(self.node)}, "
            "so the file's shapes stand unverified. shapestep.register_op can supply one."
        )
        return claimed_outputs(at, self.module)
