"""Reading formulas from text. The text is only parsed, never run."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from shapestep.dims import choices, reals
from shapestep.dims.conditions import all_of, eq, join, negate
from shapestep.dims.names import symbol
from shapestep.dims.nodes import Cond, Condition, Dim, Expr, Real, RealExpr, Scalar
from shapestep.dims.polynomial import terms_of
from shapestep.dims.rewriting import complexity
from shapestep.errors import UsageError

MAX_CHARACTERS = 10_000
MAX_DEPTH = 64
MAX_COMPLEXITY = 5_000
MAX_OPERANDS = 64
MAX_MAGNITUDE = 2**64

_T = TypeVar("_T")
_INTEGER_OPERATORS: Mapping[type[ast.operator], Callable[[Any, Any], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FLOAT_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_ONE_ARGUMENT: Mapping[str, Callable[[Real | Dim], Real | Dim]] = {
    "floor": reals.floor,
    "ceil": reals.ceil,
    "f32": reals.f32,
}
_GRAMMAR = (
    "A formula may use names, numbers, + - * / // %, ** 0.5, comparisons, and, or, not, 'a if c else b', "
    "min, max, floor, ceil, f32 and broadcast"
)


def parse_dim(text: str) -> Dim:
    """Read a size such as `16_000` or `past + seq`."""
    return _parse(text, "a size", _dim)


def parse_condition(text: str) -> Cond:
    """Read a condition such as `H % 32 == 0` or `1 <= seq <= 128`."""
    return _parse(text, "a condition", _cond)


def _parse(text: str, kind: str, read: Callable[[ast.expr, int], _T]) -> _T:
    try:
        if len(text) > MAX_CHARACTERS:
            raise UsageError(f"It is longer than {MAX_CHARACTERS} characters")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval")
        return read(tree.body, 0)
    except UsageError as error:
        reason = str(error).rstrip(".")
    except ZeroDivisionError:
        reason = "It divides by zero"
    except OverflowError:
        reason = "A number in it is too large"
    except (RecursionError, MemoryError):
        reason = "It is nested too deeply"
    except (SyntaxError, ValueError):
        reason = f"It is malformed. {_GRAMMAR}"
    shown = text if len(text) <= 80 else text[:77] + "..."
    raise UsageError(f"Cannot read {shown!r} as {kind}. {reason}.")


def _dim(node: ast.expr, depth: int) -> Dim:
    value = _number(node, depth)
    if not isinstance(value, int | Expr):
        raise UsageError(f"'{value}' is not a whole number. Divide with //, or round with floor() or ceil()")
    return value


def _number(node: ast.expr, depth: int) -> Dim | Real:
    value = _read(node, depth)
    if isinstance(value, bool | Condition):
        raise UsageError(f"'{ast.unparse(node)}' is a condition, where a number is needed")
    return value


def _cond(node: ast.expr, depth: int) -> Cond:
    value = _read(node, depth)
    if not isinstance(value, bool | Condition):
        raise UsageError(f"'{value}' is a number. Compare it with something, as in '{value} >= 1'")
    return value


def _read(node: ast.expr, depth: int) -> Scalar:
    if depth > MAX_DEPTH:
        raise RecursionError
    value = _build(node, depth + 1)
    if complexity(value) > MAX_COMPLEXITY:
        raise UsageError(f"It expands to more than {MAX_COMPLEXITY} parts")
    if isinstance(value, int | Expr) and any(abs(factor) > MAX_MAGNITUDE for _, factor in terms_of(value)):
        raise OverflowError
    if isinstance(value, float) and not math.isfinite(value):
        raise OverflowError
    return value


def _build(node: ast.expr, depth: int) -> Scalar:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return value
        case ast.Name():
            return symbol(node.id)
        case ast.UnaryOp(op=ast.USub()):
            return -_number(node.operand, depth)
        case ast.UnaryOp(op=ast.UAdd()):
            return _number(node.operand, depth)
        case ast.UnaryOp(op=ast.Not()):
            return negate(_cond(node.operand, depth))
        case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=0.5)):
            return reals.sqrt(_number(node.left, depth))
        case ast.BinOp():
            return _arithmetic(node, depth)
        case ast.BoolOp():
            parts = (_cond(part, depth) for part in node.values)
            return join("and" if isinstance(node.op, ast.And) else "or", parts)
        case ast.Compare():
            sides = [_number(side, depth) for side in (node.left, *node.comparators)]
            return all_of(*map(_compare, node.ops, sides, sides[1:]))
        case ast.IfExp():
            if isinstance(test := _cond(node.test, depth), bool):
                return _dim(node.body if test else node.orelse, depth)
            return choices.select(test, _dim(node.body, depth), _dim(node.orelse, depth))
        case ast.Call(func=ast.Name(id=name), keywords=[]) if node.args:
            return _call(name, node.args, depth)
    raise SyntaxError


def _arithmetic(node: ast.BinOp, depth: int) -> Dim | Real:
    left, right, kind = _number(node.left, depth), _number(node.right, depth), type(node.op)
    if isinstance(left, int | Expr) and isinstance(right, int | Expr) and kind in _INTEGER_OPERATORS:
        if kind is ast.Mult and complexity(left) * complexity(right) > 100 * MAX_COMPLEXITY:
            raise UsageError(f"It expands to more than {MAX_COMPLEXITY} parts")
        return _INTEGER_OPERATORS[kind](left, right)
    if kind not in _FLOAT_OPERATORS:
        raise SyntaxError
    return reals.operate(_FLOAT_OPERATORS[kind], left, right)


def _compare(op: ast.cmpop, left: Dim | Real, right: Dim | Real) -> Cond:
    match op:
        case ast.Gt():
            return _compare(ast.Lt(), right, left)
        case ast.GtE():
            return _compare(ast.LtE(), right, left)
        case ast.NotEq():
            return negate(_compare(ast.Eq(), left, right))
        case ast.Is() | ast.IsNot() | ast.In() | ast.NotIn():
            raise SyntaxError
    if isinstance(left, int | Expr) and isinstance(right, int | Expr):
        if isinstance(op, ast.Eq):
            return eq(left, right)
        return left < right if isinstance(op, ast.Lt) else left <= right
    if isinstance(op, ast.Eq):
        return all_of(reals.compare("<=", left, right), reals.compare("<=", right, left))
    return reals.compare("<" if isinstance(op, ast.Lt) else "<=", left, right)


def _call(name: str, arguments: list[ast.expr], depth: int) -> Dim | Real:
    if len(arguments) > MAX_OPERANDS:
        raise UsageError(f"{name}() has more than {MAX_OPERANDS} arguments")
    if name in _ONE_ARGUMENT and len(arguments) == 1:
        return _ONE_ARGUMENT[name](_number(arguments[0], depth))
    if name == "broadcast":
        return choices.broadcast(*(_dim(argument, depth) for argument in arguments))
    if name not in ("min", "max"):
        raise SyntaxError
    values = [_number(argument, depth) for argument in arguments]
    dims = [value for value in values if not isinstance(value, float | RealExpr)]
    if len(dims) == len(values):
        return choices.minimum(*dims) if name == "min" else choices.maximum(*dims)
    return reals.real_min(*values) if name == "min" else reals.real_max(*values)
