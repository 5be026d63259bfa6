"""Formulas of dims as nodes: the Shape, Gather and arithmetic that compute them when the model runs."""

from __future__ import annotations

import ast
import operator
from collections.abc import Sequence
from typing import SupportsIndex, TypeAlias

import numpy as np

from shapestep.builder.draft import Draft
from shapestep.dims import Dim, Expr, Solver, all_of, parse_dim
from shapestep.errors import UsageError, unknown_name
from shapestep.ir import Value

Size: TypeAlias = SupportsIndex | str | Expr
"""A number, a name such as "seq", or a formula such as "4 * width"."""

_OPS: dict[type[ast.operator], str] = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Mod: "Mod"}


def as_dim(size: Size) -> Dim:
    if isinstance(size, Expr):
        return size
    if isinstance(size, str):
        return parse_dim(size)
    if isinstance(size, int | np.integer) and not isinstance(size, bool):
        return operator.index(size)
    raise UsageError(f"{size!r} is no size. Give a whole number, a name such as 'seq', or a formula.")


def size_of(draft: Draft, dim: Dim) -> Value:
    """An int64 scalar."""
    if isinstance(dim, int):
        return _integers(draft, dim)
    if dim not in draft.measured:
        draft.measured[dim] = _measured(draft, dim) if dim in draft.places else _computed(draft, dim)
    return draft.measured[dim]


def sizes_of(draft: Draft, dims: Sequence[Dim]) -> Value:
    """An int64 vector, such as the target of a Reshape."""
    if len(numbers := [dim for dim in dims if isinstance(dim, int)]) == len(dims):
        return _integers(draft, numbers)
    parts = [
        _integers(draft, [dim])
        if isinstance(dim, int)
        else draft.add("Unsqueeze", [size_of(draft, dim), _integers(draft, [0])])[0]
        for dim in dims
    ]
    return parts[0] if len(parts) == 1 else draft.add("Concat", parts, {"axis": 0})[0]


def floor_divided(draft: Draft, left: Value, right: Value) -> Value:
    """ONNX's Div rounds towards zero, so first take off the remainder, which Mod gives as Python does."""
    multiple = draft.add("Sub", [left, *draft.add("Mod", [left, right])])
    return draft.add("Div", [*multiple, right])[0]


def _integers(draft: Draft, data: int | list[int]) -> Value:
    return Value.of(draft.new_name("constant"), data, np.int64)


def _measured(draft: Draft, dim: Expr) -> Value:
    value, axis = draft.places[dim]
    return draft.add("Gather", [*draft.add("Shape", [value]), _integers(draft, axis)])[0]


def _computed(draft: Draft, dim: Expr) -> Value:
    def part(tree: ast.expr) -> Dim:
        return parse_dim(ast.unparse(tree))

    match ast.parse(str(dim), mode="eval").body:
        case ast.Name(name):
            known = [place.name for place in draft.places if isinstance(place, Expr) and place.name]
            error = unknown_name("dim", name, known)
            raise UsageError(f"{error} A name must be a whole axis of an input or a parameter.")
        case ast.BinOp(left, ast.FloorDiv(), right):
            operands = [size_of(draft, part(left)), size_of(draft, part(right))]
            if Solver().decide(all_of(part(left) >= 0, part(right) >= 0)) is True:
                return draft.add("Div", operands)[0]
            return floor_divided(draft, *operands)
        case ast.BinOp(left, sign, right) if type(sign) in _OPS:
            return draft.add(_OPS[type(sign)], [size_of(draft, part(left)), size_of(draft, part(right))])[0]
        case ast.UnaryOp(ast.USub(), operand):
            return draft.add("Neg", [size_of(draft, part(operand))])[0]
        case ast.Call(ast.Name("min" | "max" as name), arguments):
            return draft.add(name.title(), [size_of(draft, part(argument)) for argument in arguments])[0]
    raise UsageError(f"Cannot compute {dim} in a graph. Use + - * // %, min and max, or a tensor's own dim.")
