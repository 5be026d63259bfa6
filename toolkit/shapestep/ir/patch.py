"""A patch: one rewrite, described but not yet applied."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from shapestep.ir.graph import Node
from shapestep.ir.value import Declared, Value, Weights
from shapestep_kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Patch:
    """Remove some nodes, add others, and replace all uses of some values with others.

    An added node takes over a removed node's result by having that same value as its output.
    """

    remove: tuple[Node, ...] = ()
    add: tuple[Node, ...] = ()
    substitute: Mapping[Value, Value] = field(default_factory=dict)
    reason: str = ""
    """The fact that justifies the rewrite."""

    @classmethod
    def bypass(cls, node: Node, source: Value) -> Patch:
        """Remove a node whose result equals `source`."""
        return cls(remove=(node,), substitute={node.output(): source})

    @classmethod
    def replace(cls, old: Node | Sequence[Node], *new: Node) -> Patch:
        """Swap nodes for others that produce the same values."""
        return cls(remove=(old,) if isinstance(old, Node) else tuple(old), add=new)

    @classmethod
    def rewire(cls, node: Node, inputs: Mapping[int, Value]) -> Patch:
        """Give a node other inputs, by position."""
        rewired = tuple(inputs.get(index, value) for index, value in enumerate(node.inputs))
        return cls.replace(node, replace(node, inputs=rewired))

    @classmethod
    def fold(cls, node: Node, arrays: Sequence[Array]) -> Patch:
        """Constant folding: replace a node by its results, which keep their names and quantization."""
        pairs = zip(node.outputs, arrays)
        return cls(remove=(node,), substitute={old: _holding(old, data) for old, data in pairs if old})

    def because(self, reason: str) -> Patch:
        return replace(self, reason=reason)


def _holding(value: Value, data: Array) -> Value:
    weights = Weights.of(data)
    return replace(value, declared=Declared(weights.dtype, weights.shape), constant=weights)
