"""What the onnx package knows about an op. It is imported only when a model needs it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shapestep.formats.onnx.dtypes import code_from_dtype
from shapestep.ir import DeclaredDim, Module, Node
from shapestep_kernels.arrays import DType

if TYPE_CHECKING:
    from onnx import TypeProto
    from onnx.defs import OpSchema


def schema_of(node: Node) -> OpSchema | None:
    return schema_named(node.dialect, node.op, node.version)


@functools.lru_cache(maxsize=1024)
def schema_named(dialect: str, op: str, version: int) -> OpSchema | None:
    from onnx import defs

    from shapestep.formats.onnx.names import domain_of

    try:
        return defs.get_schema(op, version, domain_of(dialect))
    except (defs.SchemaError, TypeError):  # The latter for a version that is no 32-bit number.
        return None


def is_known_opset(dialect: str, version: int) -> bool:
    """False for an opset newer than the installed onnx, whose schemas may then be out of date."""
    from onnx import defs

    return dialect != "onnx" or version <= defs.onnx_opset_version()


def has_body(schema: Any) -> bool:
    """Whether ONNX defines the op as a function. The stubs lack these properties."""
    return bool(schema.has_function or schema.has_context_dependent_function)


def opsets_for(node: Node, module: Module) -> dict[str, int]:
    """The version of each dialect around a node, which in a function need not be the model's."""
    return {**module.opsets, node.dialect: node.version}


def tensor_type(dtype: DType, shape: Sequence[DeclaredDim] | None) -> TypeProto:
    from onnx import helper

    return helper.make_tensor_type_proto(code_from_dtype(dtype), shape)
