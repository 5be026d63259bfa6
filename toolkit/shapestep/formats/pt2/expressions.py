"""Sizes as the file spells them, which is sympy's `srepr`. The text is only parsed, never run."""

import ast
import functools
import warnings

from shapestep.dims import Dim, parse_dim
from shapestep.dims.parsing import MAX_CHARACTERS
from shapestep.errors import UsageError

_LARGEST_POWER = 8
_INFIX = {
    "Add": "+",
    "Mul": "*",
    "FloorDiv": "//",
    "CleanDiv": "//",
    "Mod": "%",
    "PythonMod": "%",
    "Rational": "/",
    "IntTrueDiv": "/",
    "FloatTrueDiv": "/",
}
_PREFIX = {
    "Integer": "",
    "Identity": "",
    "ToFloat": "1.0 * ",
    "Max": "max",
    "Min": "min",
    "floor": "floor",
    "FloorToInt": "floor",
    "TruncToInt": "floor",  # Sizes are not negative.
    "ceiling": "ceil",
    "CeilToInt": "ceil",
}


@functools.lru_cache(maxsize=4096)
def parse_size(text: str) -> Dim | None:
    """A formula in torch's own symbols, or None if it is malformed or uses a function that we lack."""
    if len(text) > 10 * MAX_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval")
        return parse_dim(_plain(tree.body))
    except (SyntaxError, ValueError, UsageError, OverflowError, RecursionError, MemoryError):
        return None


def _plain(node: ast.expr) -> str:
    """The same formula in Python's notation."""
    match node:
        case ast.Call(func=ast.Name(id="Symbol"), args=[ast.Constant(value=str(name))]) if (
            name.isidentifier()
        ):
            return name
        case ast.Call(func=ast.Name(id="Float"), args=[ast.Constant(value=str(digits))]):
            return "({} / {})".format(*float(digits).as_integer_ratio())
        case ast.Call(func=ast.Name(id="Pow" | "PowByNatural"), args=[base, exponent]):
            factor, count = _plain(base), int(_plain(exponent).strip("()"))
            if not 0 < count <= _LARGEST_POWER or len(factor) > MAX_CHARACTERS:
                raise ValueError("the power is too large")
            return f"({' * '.join([factor] * count)})"
        case ast.Call(func=ast.Name(id=name)) if name in _INFIX:
            return f"({f' {_INFIX[name]} '.join(map(_plain, node.args))})"
        case ast.Call(func=ast.Name(id=name)) if name in _PREFIX:
            return f"({_PREFIX[name]}({', '.join(map(_plain, node.args))}))"
    return f"({ast.unparse(node)})"
