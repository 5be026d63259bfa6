"""Which definition serves which node: a built-in one, a fallback, or one that the user registered."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from shapestep.ir import Module, Node
from shapestep.ops.core.op import Op
from shapestep.ops.core.registry import definition_of
from shapestep.ops.fallback import fallback_for


@dataclass(frozen=True, eq=False)
class OpTable:
    """The ops at one moment. An inference keeps its table, so `register_op` does not change it later."""

    current: ClassVar[OpTable]
    """The table that new inferences get."""

    custom: Mapping[tuple[str | None, str], Callable[[Op], Op]]
    """By dialect (None for all) and name: what turns the built-in op into the user's."""

    def resolve(self, node: Node, module: Module) -> Op:
        """The meaning of a node. There always is one, if only that of an op we know nothing about."""
        definition = definition_of(node)
        if definition is None or (node.dialect, node.op) in module.functions:
            op = fallback_for(node, module)
        else:
            op = definition(node, module)
        op.resolve = self._resolver
        if self.custom and (
            wrap := self.custom.get((node.dialect, node.op)) or self.custom.get((None, node.op))
        ):
            return wrap(op)
        return op

    @cached_property
    def _resolver(self) -> Callable[[Node, Module], Op]:
        """One bound method for all ops."""
        return self.resolve

    def with_custom(self, dialect: str | None, name: str, wrap: Callable[[Op], Op] | None) -> OpTable:
        """A table in which `wrap` replaces an op's meaning. None takes that back."""
        others = {key: other for key, other in self.custom.items() if key != (dialect, name)}
        return OpTable(others if wrap is None else {**others, (dialect, name): wrap})


OpTable.current = OpTable({})
