"""What a lookup needs of the sizes when its indices are computed from them.

An index is a formula of its place. Its values at the corners of the tensor, and where the formula changes
course, do occur, so each must lie inside the table. If that proves it of all others, the requirement is
exact. If not, it is still necessary, and the table's limit is reported as unknown.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from shapestep.dims import (
    Cond,
    Dim,
    Expr,
    Solver,
    all_of,
    any_of,
    clamp,
    complexity,
    substitute,
    symbol,
    symbols_of,
)
from shapestep.dims.monotonicity import direction_in
from shapestep.dims.nodes import Application, Quotient, Relation
from shapestep.dims.rewriting import walk
from shapestep.infer.element_formulas import ElementFormulas, GraphScope
from shapestep.infer.trace import Trace
from shapestep.ir import Value
from shapestep.ops import Limit, Op, Rearrange, ShapeContext
from shapestep.ops.core.shape_context import TableIndices
from shapestep.ops.creation.fill import Fill
from shapestep.ops.elementwise import Identity
from shapestep.ops.layout import Measure
from shapestep.ops.layout.sizes import is_empty
from shapestep.ops.reduction.cumulative import CumSum

_LONGEST_FORMULA = 300
_LONGEST_STATED = 64
_MOST_POINTS = 64
UNPADDED = "without padding"


class IndexBounds:
    """Bounds the indices of the lookups in one graph."""

    def __init__(self, scope: GraphScope, trace: Trace) -> None:
        self._scope, self._trace = scope, trace
        self._is_of_sizes: dict[Value, bool] = {}
        self._seen: dict[Trace, int] = {}
        self._has_count = False

    def require_inside(self, at: ShapeContext, lookup: TableIndices) -> None:
        value = lookup.indices if lookup.column is not None else self._origin(lookup.indices)
        shape, follows_sizes = self._scope.fact(value).shape or (), self._follows_sizes(value)
        if not follows_sizes and not self._has_counted():
            return
        places = {f"_place{axis}": size for axis, size in enumerate(shape) if size != 1}
        index: list[Dim] = [0 if size == 1 else symbol(f"_place{axis}") for axis, size in enumerate(shape)]
        if lookup.column is not None:
            index[-1] = lookup.column
        solver = at.solver.fork()
        for name, size in places.items():
            solver.assume(symbol(name) < size)
        if solver.contradicted:  # There is no index.
            return
        formulas = ElementFormulas(self._scope, solver, unpadded=not follows_sizes)
        formula = formulas.at(value, tuple(index))
        if not follows_sizes and (formula is None or not formulas.has_counted):
            return
        is_exact = False
        if isinstance(formula, int | Expr) and complexity(formula) <= _LONGEST_FORMULA:
            formula = solver.simplify(formula)
            used = {name: size for name, size in places.items() if name in symbols_of(formula)}
            needed, is_exact = _conditions(formula, used, formulas.opaque, lookup, solver)
            condition = any_of(needed, is_empty(self._scope.fact(lookup.indices).shape or ()))
            why = f"the indices must lie within an axis of {lookup.size}"
            if follows_sizes:
                at.require(condition, why)
            elif not at.proves(condition):
                at.limits.append(Limit(condition, UNPADDED, at.node, why))
        if not is_exact:
            why = (
                "its indices follow from the sizes in a way that has no formula, "
                f"so the limit that its table of {lookup.size} sets is unknown"
            )
            at.limits.append(Limit(None, "", at.node, why))

    def _origin(self, value: Value) -> Value:
        """The earliest tensor that has just the elements of this one, in some other layout."""
        while (op := self._scope.op_making(value)) is not None:
            is_copy = isinstance(op, Identity) or (isinstance(op, Rearrange) and op.keeps_every_element)
            if not is_copy or self._scope.fact(op.node.input(0)).shape is None:
                break
            value = op.node.input(0)
        return value

    def _has_counted(self) -> bool:
        """Whether a running sum so far may count a mask. Without one, indices from data have no formula."""
        trace: Trace | None = self._trace
        while trace is not None and not self._has_count:
            unseen = trace.steps[self._seen.get(trace, 0) :]
            self._has_count = any(isinstance(step.op, CumSum) and self._may_count(step.op) for step in unseen)
            self._seen[trace], trace = len(trace.steps), trace.outer
        return self._has_count

    def _may_count(self, total: Op) -> bool:
        """False if it sums floats that a layer has computed."""
        worklist, seen = [total.node.input(0)], set[Value]()
        while worklist:
            dtype = self._scope.fact(value := worklist.pop()).dtype
            op = None if value in seen or dtype is None or dtype.kind != "f" else self._scope.op_making(value)
            seen.add(value)
            if op is not None and op.category in ("layer", "normalize"):
                return False
            worklist += op.node.reads if op else ()
        return True

    def _follows_sizes(self, value: Value) -> bool:
        """Whether sizes and constants decide a tensor's contents. A depth-first search, without recursion."""
        known, path = self._is_of_sizes, [value]
        while path:
            sources = self._sources(path[-1]) if path[-1] not in known else ()
            if sources is None or not all(known.get(source, True) for source in sources):
                known.update(dict.fromkeys(path, False))
                break
            if (unvisited := next((source for source in sources if source not in known), None)) is None:
                known.setdefault(path.pop(), True)
            else:
                path.append(unvisited)
        return known[value]

    def _sources(self, value: Value) -> Sequence[Value] | None:
        """The values whose contents go into this one. None if it is data."""
        fact = self._scope.fact(value)
        if fact.data is not None or (
            fact.formulas is not None and None not in fact.formulas.ravel().tolist()
        ):
            return ()
        op = self._scope.op_making(value)
        if op is None or not op.is_pure or op.node.subgraphs:
            return None
        return () if isinstance(op, Measure) or (isinstance(op, Fill) and fact.extent) else op.node.reads


def _conditions(
    formula: Dim, places: Mapping[str, Dim], opaque: set[str], lookup: TableIndices, solver: Solver
) -> tuple[Cond, bool]:
    """A condition without which some index is outside the table, and whether it also suffices."""

    def fits(index: Dim) -> Cond:
        return all_of(index < lookup.size, index >= (-lookup.size if lookup.wraps else 0))

    def needed_at(points: Sequence[Sequence[Dim]]) -> tuple[Cond, bool]:
        indices = [
            _at(formula, dict(zip(places, point)), solver) for point in islice(product(*points), _MOST_POINTS)
        ]
        usable = [
            x
            for x in indices
            if x is not None and opaque.isdisjoint(symbols_of(x)) and complexity(x) <= _LONGEST_STATED
        ]
        return all_of(*map(fits, usable)), len(usable) == len(indices) < _MOST_POINTS

    def suffices(condition: Cond) -> bool:
        given = solver.fork()
        given.assume(condition)
        # Of what has no formula, only an upper limit can be expected.
        claim = fits(formula) if opaque.isdisjoint(symbols_of(formula)) else formula < lookup.size
        return given.contradicted or given.proves(claim)

    corners: list[list[Dim]] = [[0, size - 1] for size in places.values()]
    needed, is_complete = needed_at(corners)
    if (is_complete and all(direction_in(formula, name, solver) is not None for name in places)) or suffices(
        needed
    ):
        return needed, True
    turning = [[*ends, *_turning_points(formula, name, places)] for name, ends in zip(places, corners)]
    needed = all_of(needed, needed_at(turning)[0])
    return needed, suffices(needed)


def _at(formula: Dim, point: Mapping[str, Dim], solver: Solver) -> Dim | None:
    try:
        return solver.simplify(substitute(formula, point))
    except ZeroDivisionError:
        return None


def _turning_points(formula: Dim, name: str, places: Mapping[str, Dim]) -> Iterator[Dim]:
    """The places on one axis beside which a choice, a min, a max or a remainder changes course."""
    edges: list[Dim] = []
    for node in walk(formula) if isinstance(formula, Expr) else ():
        if isinstance(node, Relation):
            edges.append(node.expr)
        elif isinstance(node, Application) and node.op in ("min", "max"):
            edges += [operand - node.operands[0] for operand in node.operands[1:]]
        elif isinstance(node, Quotient):
            edges.append(node.top - node.bottom)
    points: dict[Dim, None] = {}
    for edge in edges:
        for sign in (1, -1):
            root = symbol(name) - sign * edge
            if name in symbols_of(edge) and symbols_of(root).isdisjoint(places):
                points.update({clamp(root + offset, 0, places[name] - 1): None for offset in (-1, 0, 1)})
    return iter(points)
