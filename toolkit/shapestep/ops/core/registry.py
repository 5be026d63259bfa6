"""The built-in op definitions, by dialect, name and version."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from shapestep.ir import Node
from shapestep.ops.core.op import Op

OpType = TypeVar("OpType", bound=type[Op])

_definitions: dict[tuple[str, str], dict[int, type[Op]]] = {}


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


def definition_of(node: Node, *, any_version: bool = False) -> type[Op] | None:
    """The built-in definition of a node's op. `any_version` takes the newest for an opset too old to run."""
    definition = _lookup(node.dialect, node.op, node.version)
    if definition is None and any_version:
        definition = _lookup(node.dialect, node.op, sys.maxsize)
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
