"""An op that ONNX defines as a function of other ops. Our own rules and kernels then serve it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from shapestep.errors import ShapestepError
from shapestep.formats import onnx as onnx_format
from shapestep.ir import Graph, Module, Node
from shapestep.ops.control import FunctionCall
from shapestep.ops.core.operands import Broken, Operands, Unknown
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.fallback.schemas import opsets_for, tensor_type
from shapestep_kernels.arrays import DType

if TYPE_CHECKING:
    from onnx.defs import OpSchema

Signature: TypeAlias = tuple[tuple[DType, int | None] | None, ...]
"""The dtype and rank of each input that is present."""


class SchemaFunction(FunctionCall):
    rule = "ONNX defines this op as a function, so it has the shapes that its body gives."

    def __init__(self, node: Node, module: Module, schema: OpSchema) -> None:
        super().__init__(node, module)
        self._schema: Any = schema  # The stubs lack the methods that give a body.
        self._bodies: dict[Signature, Graph] = {}

    @property
    def body(self) -> Graph:
        """The body for the declared types, or floats: enough to tell which ops it uses."""
        types = ((v.declared.dtype or np.dtype(np.float32), None) if v else None for v in self.node.inputs)
        return self._body(tuple(types))

    def graphs(self) -> Iterable[Graph]:
        with suppress(Broken, ShapestepError):
            return [self.body]
        return []

    def body_for(self, at: Operands) -> Graph:
        if self._schema.has_function:
            return self._body(())
        indices = range(len(self.node.inputs))
        return self._body(tuple((at.dtype(i), _rank(at, i)) if at.has(i) else None for i in indices))

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        formal = self._schema.outputs[min(output, len(self._schema.outputs) - 1)].type_str
        alike = (fact for given, fact in zip(self._schema.inputs, at.facts) if given.type_str == formal)
        return next((fact.dtype for fact in alike if fact is not None), None)

    def _body(self, signature: Signature) -> Graph:
        if signature not in self._bodies:
            from onnx import FunctionProto

            proto = FunctionProto.FromString(self._serialized(signature))
            if not proto.node:
                raise Broken("ONNX does not define it for these types and attributes")
            defaults = (attribute.default_value for attribute in self._schema.attributes.values())
            proto.attribute_proto.extend(default for default in defaults if default.name)
            function = onnx_format.function_from_proto(proto, opsets_for(self.node, self.module))
            self._bodies[signature] = function.instantiate(self.node)
        return self._bodies[signature]

    def _serialized(self, signature: Signature) -> bytes:
        schema = self._schema
        try:
            if schema.has_function:
                return bytes(
                    schema.get_function_with_opset_version(self._version(schema.function_opset_versions))
                )
            types = [b"" if entry is None else _serialized_type(*entry) for entry in signature]
            call = onnx_format.node_to_proto(self.node).SerializeToString()
            version = self._version(schema.context_dependent_function_opset_versions)
            return bytes(schema.get_context_dependent_function_with_opset_version(version, call, types))
        except (RuntimeError, ValueError, IndexError) as error:
            raise Broken(f"ONNX does not define it for these types and attributes ({error})") from error

    def _version(self, offered: list[int]) -> int:
        return max((version for version in offered if version <= self.node.version), default=min(offered))


def _rank(at: Operands, index: int) -> int | None:
    try:
        return at.rank(index)
    except Unknown:
        return None


def _serialized_type(dtype: DType, rank: int | None) -> bytes:
    return tensor_type(dtype, None if rank is None else [None] * rank).SerializeToString()
