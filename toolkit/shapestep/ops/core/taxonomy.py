"""What sort of op a node is, and what its inputs are called. Each kind declares this about itself."""

from shapestep.ir import Node
from shapestep.ops.core.op import Op
from shapestep.ops.core.registry import definition_of


def kind_of(node: Node) -> type[Op]:
    """The class that defines a node, or plain `Op` if we have no definition for it."""
    return definition_of(node, any_version=True) or Op


def operand_name(node: Node, index: int) -> str:
    names = kind_of(node).operand_names
    return names[index] if index < len(names) else f"input {index}"
