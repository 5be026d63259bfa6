"""Whether a node has the operands that its op takes: their number, their types, and its attributes' types.

ONNX publishes these as schemas. Checking them before a rule runs lets every rule and kernel rely on them.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shapestep.dims import eq, product
from shapestep.formats.onnx.dtypes import DTYPES
from shapestep.ir import Declared, Graph, Node, Weights
from shapestep.ops.core.fact import dtype_name
from shapestep.ops.core.op import Op
from shapestep.ops.core.operands import Broken
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.fallback.schemas import is_known_opset, schema_named
from shapestep.text import counted
from shapestep_kernels.arrays import DType

_INTEGER = (int, np.integer)
_ATTRIBUTE_TYPES: dict[str, tuple[str, tuple[type, ...]]] = {
    "INT": ("integer", _INTEGER),
    "FLOAT": ("number", (float, np.floating, *_INTEGER)),
    "STRING": ("string", (str, bytes)),
    "TENSOR": ("tensor", (Weights,)),
    "GRAPH": ("graph", (Graph,)),
    "TYPE_PROTO": ("type", (Declared,)),
}


class OperandType(NamedTuple):
    dtype: DType | None
    is_sequence: bool | None
    """None if it is not known."""


class AttributeType(NamedTuple):
    noun: str
    classes: tuple[type, ...]
    is_list: bool

    def admits(self, value: object) -> bool:
        if not self.is_list:
            return isinstance(value, self.classes)
        return isinstance(value, tuple | list) and all(isinstance(item, self.classes) for item in value)

    def __str__(self) -> str:
        return f"a list of {self.noun}s" if self.is_list else f"one {self.noun}"


def check_signature(op: Op, at: ShapeContext) -> None:
    """Raise Broken if a node's operands or attributes are not of the form that its op takes."""
    if op.follows_schema and op.node.dialect in op.module.opsets:
        _check_schema(op.node, at)
    elif op.node.dialect.startswith("lite"):
        _check_without_schema(op, at)
    for index in op.scalar_inputs:
        if at.has(index) and (shape := at.fact(index).shape):
            at.require(eq(product(shape), 1), f"input {index} must hold exactly one number")


def _check_without_schema(op: Op, at: ShapeContext) -> None:
    node = op.node
    at.require(
        bool(node.outputs) or op.has_effects or bool(node.subgraphs) or not op.follows_schema,
        "it has no output",
    )
    types = dict.fromkeys(filter(None, (at.fact(i).dtype_name for i in op.alike_inputs if at.has(i))))
    at.require(len(types) <= 1, f"its inputs must have one type, and are {' and '.join(types)}")
    for index in filter(at.has, op.integer_inputs):
        if (dtype := at.fact(index).dtype) is not None and dtype.kind in "bf":
            raise Broken(f"input {index} is {dtype_name(dtype)}, and must be integers")
    for index in filter(at.has, op.real_inputs):
        dtype = at.fact(index).dtype
        if dtype is not None and dtype.kind in "biu" and node.input(index).quantization is None:
            raise Broken(f"input {index} is {dtype_name(dtype)}, and must be floats or quantized")


def _check_schema(node: Node, at: ShapeContext) -> None:
    operands = tuple(
        [
            f and (f.dtype, f.sequence is not None if f.shape is not None or f.sequence else None)
            for f in at.facts
        ]
    )
    outputs = tuple([value is not None for value in node.outputs])
    if problem := _problem(node.dialect, node.op, node.version, operands, outputs):
        raise Broken(problem)
    for name in _required_attributes(node.dialect, node.op, node.version):
        if name not in node.attrs:
            raise Broken(f"it needs the attribute {name!r}")
    if node.attrs:
        types = _attribute_types(node.dialect, node.op, node.version)
        for name, value in node.attrs.items():
            if name in types and not types[name].admits(value):
                raise Broken(f"the attribute {name!r} must be {types[name]}")


@functools.lru_cache(maxsize=4096)
def _problem(
    dialect: str,
    name: str,
    version: int,
    operands: tuple[tuple[DType | None, bool | None] | None, ...],
    outputs: tuple[bool, ...],
) -> str | None:
    """What is wrong with a node of these operands and outputs. A large model has few distinct ones."""
    schema = schema_named(dialect, name, version)
    if schema is None or not is_known_opset(dialect, version):
        return None
    inputs = [operand is not None for operand in operands]
    return (
        _count_problem("input", inputs, schema.inputs, schema.min_input, schema.max_input)
        or _count_problem("output", outputs, schema.outputs, schema.min_output, schema.max_output)
        or _type_problem(schema, [operand and OperandType(*operand) for operand in operands])
    )


def _count_problem(
    noun: str, present: Sequence[bool], formals: Sequence[Any], least: int, most: int
) -> str | None:
    count = max((index + 1 for index, is_there in enumerate(present) if is_there), default=0)
    if count > most:
        return f"it has {counted(count, noun)}, and this op has at most {most}"
    for index in range(max(len(present), least) if formals else 0):
        if index >= most or (index < len(present) and present[index]):
            continue
        formal = formals[min(index, len(formals) - 1)]
        if formal.option.name == "Single" or (formal.option.name == "Variadic" and formal.is_homogeneous):
            return f"{noun} {index} ({formal.name}) is missing"
    return None


def _type_problem(schema: Any, operands: Sequence[OperandType | None]) -> str | None:
    first_of: dict[str, tuple[int, DType]] = {}
    for index, operand in enumerate(operands):
        if operand is None:
            continue
        formal = schema.inputs[min(index, len(schema.inputs) - 1)]
        place = f"input {index} ({formal.name})"
        types = [text for text in formal.types if operand.is_sequence in (None, "seq(" in text)]
        if not types:
            return f"{place} must {'not ' * bool(operand.is_sequence)}be a sequence"
        if operand.dtype not in DTYPES.values() or operand.dtype is None or any("map(" in t for t in types):
            continue
        allowed = {_element_types().get(text.rpartition("(")[2].rstrip(")")) for text in types}
        if operand.dtype not in allowed:
            names = [dtype_name(dtype) for dtype in DTYPES.values() if dtype in allowed]
            return f"{place} is {dtype_name(operand.dtype)}, and must be {' or '.join(names)}"
        if formal.option.name != "Variadic" or formal.is_homogeneous:
            first, dtype = first_of.setdefault(formal.type_str, (index, operand.dtype))
            if dtype != operand.dtype:
                return (
                    f"inputs {first} and {index} must have one type, "
                    f"and are {dtype_name(dtype)} and {dtype_name(operand.dtype)}"
                )
    return None


@functools.cache
def _element_types() -> dict[str, DType]:
    """Each dtype by the name that schemas use, such as "double"."""
    from onnx import TensorProto

    return {name.lower(): DTYPES[code] for name, code in TensorProto.DataType.items() if code in DTYPES}


@functools.lru_cache(maxsize=1024)
def _required_attributes(dialect: str, name: str, version: int) -> list[str]:
    schema = schema_named(dialect, name, version) if is_known_opset(dialect, version) else None
    return [key for key, formal in schema.attributes.items() if formal.required] if schema else []


@functools.lru_cache(maxsize=1024)
def _attribute_types(dialect: str, name: str, version: int) -> dict[str, AttributeType]:
    schema: Any = schema_named(dialect, name, version)  # The stubs lack the names of the types.
    kinds = {} if schema is None else {key: formal.type.name for key, formal in schema.attributes.items()}
    return {
        key: AttributeType(*_ATTRIBUTE_TYPES[kind.removesuffix("S")], is_list=kind.endswith("S"))
        for key, kind in kinds.items()
        if kind.removesuffix("S") in _ATTRIBUTE_TYPES
    }
