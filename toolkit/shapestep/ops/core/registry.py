"""Which definition serves which node."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from shapestep.ir import Module, Node
from shapestep.ops.core.op import Op

OpType = TypeVar("OpType", bound=type[Op])

_definitions: dict[tuple[str, str], dict[int, type[Op]]] = {}
_overrides: dict[tuple[str | None, str], Callable[[Op], Op]] = {}


def register(dialect: str, *names: str, since: int = 0) -> Callable[[OpType], OpType]:
    """Class decorator: this definition serves the named ops, from one opset on."""

    def add(definition: OpType) -> OpType:
        for name in names:
            _definitions.setdefault((dialect, name), {})[since] = definition
        _lookup.cache_clear()
        return definition

    return add


onnx_op = functools.partial(register, "onnx")
microsoft_op = functools.partial(register, "com.microsoft")
lite_op = functools.partial(register, "lite")


def resolve(node: Node, module: Module) -> Op:
    """The meaning of a node. There always is one, if only that of an op we know nothing about."""
    op = _built_in(node, module)
    if _overrides and (wrap := _overrides.get((node.dialect, node.op)) or _overrides.get((None, node.op))):
        return wrap(op)
    return op


def override(dialect: str | None, name: str, wrap: Callable[[Op], Op] | None) -> None:
    """Let `wrap` replace an op's meaning, in one dialect or in all. None takes that back."""
    if wrap is None:
        _overrides.pop((dialect, name), None)
    else:
        _overrides[dialect, name] = wrap


def overrides() -> tuple[Callable[[Op], Op], ...]:
    """The users' definitions now in force. Whatever keeps resolved ops is stale once this differs."""
    return tuple(_overrides.values())


def _built_in(node: Node, module: Module) -> Op:
    definition = _lookup(node.dialect, node.op, node.version)
    if definition is None or (node.dialect, node.op) in module.functions:
        from shapestep.ops.fallback import fallback_for

        return fallback_for(node, module)
    return definition.serving(node)(node, module)


def definition_of(node: Node) -> type[Op] | None:
    """The built-in definition that describes a node. For an opset that is too old to run, the newest one."""
    definition = _lookup(node.dialect, node.op, node.version) or _lookup(node.dialect, node.op, sys.maxsize)
    return definition and definition.serving(node)


def registered() -> Iterator[tuple[str, str, type[Op]]]:
    """Each op's dialect, name and newest definition."""
    load_families()
    for (dialect, name), versions in sorted(_definitions.items()):
        yield dialect, name, versions[max(versions)]


@functools.cache
def _lookup(dialect: str, name: str, version: int) -> type[Op] | None:
    load_families()
    versions = _definitions.get((dialect, name), {})
    since = max((since for since in versions if since <= version), default=None)
    return None if since is None else versions[since]


@functools.cache
def load_families() -> None:
    """Import every module under `ops`, so that adding an op means adding a class and nothing else."""
    for found in pkgutil.walk_packages([str(Path(__file__).parents[1])], "shapestep.ops."):
        importlib.import_module(found.name)
