"""What stands in for an op that has no definition of its own."""

from shapestep.ir import Module, Node
from shapestep.ops.fallback.unknown import UnknownOp
from shapestep.ops.op import Op

__all__ = ["UnknownOp", "fallback_for"]


def fallback_for(node: Node, module: Module) -> Op:
    return UnknownOp(node, module)
