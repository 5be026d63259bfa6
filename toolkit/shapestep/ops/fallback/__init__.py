"""What stands in for an op that has no definition of its own."""

from shapestep.ir import Module, Node
from shapestep.ops.control import LocalFunction
from shapestep.ops.core.op import Op
from shapestep.ops.fallback.borrowed import BorrowedOp
from shapestep.ops.fallback.classical import RULES, ClassicalOp
from shapestep.ops.fallback.defined import SchemaFunction
from shapestep.ops.fallback.schemas import has_body, schema_of
from shapestep.ops.fallback.unknown import UnknownOp

__all__ = ["BorrowedOp", "SchemaFunction", "UnknownOp", "fallback_for"]


def fallback_for(node: Node, module: Module) -> Op:
    """In order: the model's own function, ONNX's function body, onnx's rule, the declared shapes."""
    if (node.dialect, node.op) in module.functions:
        return LocalFunction(node, module)
    schema = schema_of(node) if module.format == "onnx" else None
    if schema is None:
        return UnknownOp(node, module)
    if node.dialect == "ai.onnx.ml" and node.op in RULES:
        return ClassicalOp(node, module, schema)
    if has_body(schema):
        return SchemaFunction(node, module, schema)
    return BorrowedOp(node, module, schema)
