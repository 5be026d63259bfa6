"""Integer formulas for dims, conditions on them, and reasoning about both."""

# `nodes` goes first: it imports the modules behind its operators once its classes exist.
from shapestep.dims.nodes import SIZE_LIMIT, Cond, Condition, Dim, Expr, Real, RealExpr, Scalar, Shape

# isort: split
from shapestep.dims.abbreviating import Abbreviations, abbreviate
from shapestep.dims.choices import absolute, broadcast, clamp, maximum, minimum, select, trunc_div
from shapestep.dims.choosing import choose_sizes
from shapestep.dims.conditions import all_of, any_of, can_broadcast, eq, implies, ne, negate
from shapestep.dims.division import ceil_div
from shapestep.dims.names import identifier, signed_symbol, symbol
from shapestep.dims.parsing import parse_condition, parse_dim
from shapestep.dims.polynomial import product, total
from shapestep.dims.printing import format_shape
from shapestep.dims.reals import ceil, f32, floor, real_max, real_min, round_half_even, sqrt, to_real, trunc
from shapestep.dims.rewriting import complexity, evaluate, substitute, symbols_of
from shapestep.dims.sizes import SizeSet, sizes_where
from shapestep.dims.solver import Solver
from shapestep.dims.summarizing import summarize

__all__ = [
    "SIZE_LIMIT",
    "Abbreviations",
    "Cond",
    "Condition",
    "Dim",
    "Expr",
    "Real",
    "RealExpr",
    "Scalar",
    "Shape",
    "SizeSet",
    "Solver",
    "abbreviate",
    "absolute",
    "all_of",
    "any_of",
    "broadcast",
    "can_broadcast",
    "ceil",
    "ceil_div",
    "choose_sizes",
    "clamp",
    "complexity",
    "eq",
    "evaluate",
    "f32",
    "floor",
    "format_shape",
    "identifier",
    "implies",
    "maximum",
    "minimum",
    "ne",
    "negate",
    "parse_condition",
    "parse_dim",
    "product",
    "real_max",
    "real_min",
    "round_half_even",
    "select",
    "signed_symbol",
    "sizes_where",
    "sqrt",
    "substitute",
    "summarize",
    "symbol",
    "symbols_of",
    "to_real",
    "total",
    "trunc",
    "trunc_div",
]
