"""Python numbers, lists, arrays and formulas as the operands and attributes of a node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from shapestep.builder import schemas
from shapestep.builder.draft import Draft
from shapestep.builder.sizes import as_dim, size_of, sizes_of
from shapestep.dims import Expr
from shapestep.errors import UsageError
from shapestep.ir import Graph, Value, Weights
from shapestep_kernels.arrays import Array, DType


def add_checked(
    draft: Draft,
    op: str,
    operands: Sequence[object],
    attributes: Mapping[str, object],
    outputs: int = 1,
    domain: str = "",
) -> list[Value]:
    """Add a node. An operand that is no value takes the type that the op's schema leaves for it."""
    attrs = {key: _attribute(key, given) for key, given in attributes.items() if given is not None}
    if domain:  # Without a schema, a number takes the type of the first tensor if it can.
        dtypes = [draft.fact(each).dtype for each in operands if isinstance(each, Value)]
        choices = [[dtype for dtype in dtypes[:1] if dtype is not None] + _PLAIN] * len(operands)
    else:
        schema = schemas.schema_for(op, draft.opsets["onnx"])
        schemas.check_form(schema, [each is not None for each in operands], attrs, outputs)
        choices = schemas.operand_types(schema, [_own_type(draft, each) for each in operands])
    values = [None if each is None else as_value(draft, each, to) for each, to in zip(operands, choices)]
    if not domain:
        schemas.operand_types(schema, [_own_type(draft, value) for value in values])
    return draft.add(op, values, attrs, outputs, domain or "onnx")


_PLAIN: list[DType] = [np.dtype(np.float32), np.dtype(np.int64), np.dtype(bool)]


def as_value(draft: Draft, given: object, choices: Sequence[DType] = ()) -> Value:
    if isinstance(given, Value):
        return given
    if isinstance(given, str | Expr):
        sizes = size_of(draft, as_dim(given))
    elif isinstance(given, list | tuple) and any(isinstance(item, str | Expr) for item in given):
        sizes = sizes_of(draft, [as_dim(item) for item in given])
    else:
        return Value.of(draft.new_name("constant"), as_array(given, choices))
    dtype = _chosen(np.dtype(np.int64), choices)
    return sizes if dtype == np.int64 else draft.add("Cast", [sizes], {"to": schemas.type_code(dtype)})[0]


def as_array(given: object, choices: Sequence[DType] = ()) -> Array:
    """A copy. Python floats become float32, and nothing is lost but the precision of a float."""
    try:
        array = np.array(given)
    except ValueError as error:
        raise UsageError(f"{given!r:.60} is no array: {error}") from None
    if array.dtype.kind in "US":
        return array.astype(object)
    if array.dtype.kind == "O" and not all(isinstance(item, str) for item in array.flat):
        raise UsageError(f"{given!r:.60} is no tensor, number, array or list of sizes.")
    dtype = _chosen(np.dtype(np.float32) if array.dtype == np.float64 else array.dtype, choices)
    if isinstance(given, np.ndarray | np.generic) and (not choices or array.dtype in choices):
        return array
    converted = array.astype(dtype)
    if dtype.kind in "iub" and not np.array_equal(converted, array):
        raise UsageError(f"{given!r:.60} does not fit {dtype}. Use .cast() on the tensor.")
    return converted


def _chosen(natural: DType, choices: Sequence[DType]) -> DType:
    if not choices or natural in choices:
        return natural
    return next((dtype for dtype in _PLAIN if dtype in choices), choices[0])


def _own_type(draft: Draft, operand: object) -> DType | None:
    fact = draft.fact(operand) if isinstance(operand, Value) else None
    return fact.dtype if fact and fact.sequence is None else None


def _attribute(key: str, given: object) -> object:
    if isinstance(given, list | tuple):
        return tuple(_attribute(key, item) for item in given)
    if isinstance(given, np.ndarray):
        return Weights.of(given.copy())
    if isinstance(given, np.dtype | type):
        return schemas.type_code(np.dtype(given))
    if isinstance(given, bool | np.bool_ | np.integer):
        return int(given)
    if isinstance(given, float | np.floating):
        return float(np.float32(given))  # As a file holds it.
    if isinstance(given, int | str | Graph):
        return given
    raise UsageError(f"The attribute {key!r} takes numbers, text, an array or a dtype, not {given!r:.60}.")
