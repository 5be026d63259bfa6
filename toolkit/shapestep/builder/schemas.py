"""Holding a hand-written node to ONNX's schema, so that a slip is caught on the line that made it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from shapestep.errors import UsageError, unknown_name
from shapestep_kernels.arrays import DType

if TYPE_CHECKING:
    from onnx.defs import OpSchema


def check_opset(opset: int) -> None:
    from onnx import defs

    if not 14 <= opset <= defs.onnx_opset_version():
        raise UsageError(f"The builder writes opsets 14 to {defs.onnx_opset_version()}, not {opset}.")


def schema_for(op: str, opset: int) -> OpSchema:
    from onnx import defs

    if not defs.has(op):
        raise unknown_name(
            "ONNX op", op, sorted(s.name for s in defs.get_all_schemas() if not s.domain), most=4
        )
    try:
        return defs.get_schema(op, opset)
    except defs.SchemaError:
        first = min(s.since_version for s in defs.get_all_schemas_with_history() if s.name == op)
        raise UsageError(f"{op} is not in opset {opset}. Start with Builder(opset={first}).") from None


def check_form(schema: OpSchema, given: Sequence[bool], attributes: Collection[str], outputs: int) -> None:
    """`given` says of each operand whether it is present."""
    op = schema.name
    if not schema.min_input <= len(given) <= schema.max_input:
        names = ", ".join(formal.name for formal in schema.inputs)
        raise UsageError(f"{op} takes the inputs ({names}), and was given {len(given)}.")
    for formal, is_given in zip(schema.inputs, given):
        if not is_given and formal.option == schema.FormalParameterOption.Single:
            raise UsageError(f"{op} needs its input {formal.name!r}, so that cannot be None.")
    if not schema.min_output <= outputs <= schema.max_output:
        names = ", ".join(formal.name for formal in schema.outputs)
        raise UsageError(f"{op} gives ({names}). Use multi({op!r}, ..., outputs={schema.min_output}).")
    for name in attributes:
        if any(formal.name == name for formal in schema.inputs):
            raise UsageError(f"{name!r} is an input of {op}, not an attribute. Pass it by position.")
        if name not in schema.attributes:
            raise unknown_name(f"attribute of {op}", name, sorted(schema.attributes))
    for name, attribute in schema.attributes.items():
        if attribute.required and name not in attributes:
            raise UsageError(f"{op} needs the attribute {name!r}. Pass it as {name}=...")


def operand_types(schema: OpSchema, dtypes: Sequence[DType | None]) -> list[list[DType]]:
    """The types that each operand may have, given those that are settled. An empty list is any type."""
    formals = [schema.inputs[min(index, len(schema.inputs) - 1)] for index in range(len(dtypes))]
    bound: dict[str, DType] = {}
    for formal, dtype in zip(formals, dtypes):
        if dtype is None:
            continue
        if (allowed := _tensor_types(formal.types)) and dtype not in allowed:
            names = ", ".join(each.name for each in allowed)
            raise UsageError(f"{schema.name} takes {names} as {formal.name!r}, not {dtype}. Use .cast().")
        if formal.is_homogeneous and bound.setdefault(formal.type_str, dtype) != dtype:
            raise UsageError(f"{schema.name} cannot mix {bound[formal.type_str]} and {dtype}. Use .cast().")
    return [[bound[f.type_str]] if f.type_str in bound else _tensor_types(f.types) for f in formals]


def type_code(dtype: DType) -> int:
    from shapestep.formats.onnx.dtypes import code_from_dtype

    return code_from_dtype(dtype)


def _tensor_types(types: Collection[str]) -> list[DType]:
    from onnx import TensorProto, helper

    names = sorted(text[len("tensor(") : -1].upper() for text in types if text.startswith("tensor("))
    return [helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)) for name in names]
