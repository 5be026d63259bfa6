"""One element of a tensor as a formula of its index, such as `abs(i - j)` for a table of distances.

Facts hold the elements of small tensors only. For a tensor of any size, this follows one element backwards
through the nodes that made it. It is asked only about indices into a table, so nothing else pays for it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from shapestep.dims import (
    Dim,
    Expr,
    Scalar,
    Solver,
    all_of,
    implies,
    ne,
    product,
    select,
    signed_symbol,
    substitute,
    symbol,
    to_real,
    total,
)
from shapestep.infer.index_maps import (
    Index,
    Read,
    broadcast_index,
    moved_element,
    piecewise,
    unflattened,
    with_place,
)
from shapestep.ir import Value
from shapestep.ops import Broken, Fact, InferenceScope, Op, ShapeContext, Unknown
from shapestep.ops.creation.factories_aten import Arange
from shapestep.ops.creation.fill import Fill
from shapestep.ops.creation.range import Range
from shapestep.ops.elementwise import Cast, Div, Elementwise, Equal, Pow, Where, scalars
from shapestep.ops.elementwise.logic import NotEqual
from shapestep.ops.indexing.gather import Lookup
from shapestep.ops.layout.permute import Reverse
from shapestep.ops.layout.slicing import Slice
from shapestep.ops.layout.split import Split
from shapestep.ops.reduction.cumulative import CumSum
from shapestep.ops.search.chosen import NonZero
from shapestep_kernels.arrays import Array

_MOST_STEPS = 400
_DEEPEST = 60
_MOST_CHOICES = 8
_LARGEST_SCANNED = 1 << 20
_MASK = re.compile("mask", re.IGNORECASE)


class GraphScope(InferenceScope, Protocol):
    def op_making(self, value: Value) -> Op | None:
        """None for an input or a constant."""


class ElementFormulas:
    """An integer that no formula gives becomes a symbol in `opaque`, of which `solver` knows any bounds.

    If `unpadded`, masks are taken as ones and token ids as other than any one id, such as that of padding.
    """

    def __init__(self, scope: GraphScope, solver: Solver, *, unpadded: bool = False) -> None:
        self.solver = solver
        self.opaque: set[str] = set()
        self.has_counted = False
        """Whether a running sum was among the nodes."""
        self._scope, self._unpadded = scope, unpadded
        self._found: dict[tuple[Value, Index], Scalar | None] = {}
        self._depth = 0

    def at(self, value: Value, index: Index) -> Scalar | None:
        key = value, index
        if key not in self._found:
            fact = self._scope.fact(value)
            found = _known_element(fact, index)
            if found is None and len(self._found) < _MOST_STEPS and self._depth < _DEEPEST:
                self._depth += 1
                found = self._computed(value, index)
                self._depth -= 1
            self._found[key] = self._stand_in(fact) if found is None else found
        return self._found[key]

    def _computed(self, value: Value, index: Index) -> Scalar | None:
        op, fact = self._scope.op_making(value), self._scope.fact(value)
        if op is None:
            is_mask = (
                self._unpadded
                and fact.dtype is not None
                and (fact.dtype.kind == "b" or _MASK.search(value.name))
            )
            return np.ones((), fact.dtype).item() if is_mask else None
        if op.is_quantized or fact.shape is None:
            return None
        at = ShapeContext(op.node, self._scope)
        at.solver = self.solver

        def read(operand: int, place: Index) -> Scalar | None:
            return self.at(op.node.input(operand), place)

        try:
            if isinstance(op, Elementwise):
                return self._combined(op, at, index, read)
            if isinstance(op, CumSum):
                self.has_counted = True
                return self._running_sum(op, at, index, read)
            generated = _generated(op, at, fact, index)
            found: Scalar | None = (
                moved_element(op, at, value, index, read) if generated is None else generated
            )
            if found is None and isinstance(op, Lookup | Slice | Split | Reverse):
                return self._any_element(op.node.input(op.sources()[0]))
            return found
        except (Unknown, Broken, ZeroDivisionError):
            return None

    def _combined(self, op: Elementwise, at: ShapeContext, index: Index, read: Read) -> Scalar | None:
        values = [read(operand, broadcast_index(at, at.shape(operand), index)) for operand in op.operands]
        if self._unpadded and isinstance(op, Equal | NotEqual) and values.count(None) == 1:
            return isinstance(op, NotEqual)
        kinds = {at.dtype(operand).kind for operand in op.operands[isinstance(op, Where) :]}
        if len(kinds) > 1 or op.activation != "NONE":
            return None
        if kinds == {"f"} and None not in values and not isinstance(op, Div | Pow):
            # Whole floats are exact up to 2**24, far beyond any table, so they count as integers.
            wholes = [
                x if isinstance(op, Where) and not place else scalars.whole(x)
                for place, x in enumerate(values)
            ]
            dtype = op.dtype(at, 0)
            if None not in wholes and dtype is not None and (result := _on_wholes(op, wholes)) is not None:
                return to_real(result) if dtype.kind == "f" else result
        if (
            isinstance(op, Cast)
            and kinds <= {"i", "u"}
            and values[0] is not None
            and op.target(at).kind == "f"
        ):
            return to_real(values[0]) if op.target(at).itemsize >= 4 else None
        return op.element(at, *values)

    def _running_sum(self, op: CumSum, at: ShapeContext, index: Index, read: Read) -> Scalar | None:
        """The sum of a constant or of an arithmetic progression."""
        axis = op.axis(at)
        if axis is None:
            return None
        name, known = f"_term{self._depth}", set(self.opaque)
        term = read(0, with_place(index, axis, symbol(name)))
        if at.dtype(0).kind == "b" and term is not None:
            term = select(term, 1, 0)
        term = scalars.whole(term) if at.dtype(0).kind == "f" and term is not None else term
        if term is None or not self.opaque <= known:
            return None
        first = substitute(term, {name: 0})
        step = substitute(term, {name: 1}) - first
        if term != first + step * symbol(name):
            return None

        def sum_below(end: Dim) -> Dim:
            below: Dim = first * end + step * (end * (end - 1) // 2)
            return below

        if op.attr("reverse", False):
            result = sum_below(at.shape(0)[axis]) - sum_below(index[axis] + op.exclusive)
        else:
            result = sum_below(index[axis] + (not op.exclusive))
        return to_real(result) if at.dtype(0).kind == "f" else result

    def _any_element(self, value: Value) -> Scalar | None:
        """An element whose place is not known, which still keeps the bounds of them all."""
        shape = self._scope.fact(value).shape
        if shape is None or self._unpadded:
            return None
        index = []
        for size in shape:
            self.opaque.add(name := f"_opaque{len(self.opaque)}")
            index.append(symbol(name))
            self.solver.assume(implies(size >= 1, symbol(name) < size))
        return self.at(value, tuple(index))

    def _stand_in(self, fact: Fact) -> Scalar | None:
        if self._unpadded or fact.dtype is None or fact.dtype.kind not in "biu":
            return None
        name = f"_opaque{len(self.opaque)}"
        self.opaque.add(name)
        element = signed_symbol(name)
        if fact.dtype.kind == "b":
            return ne(element, 0)
        bounds: tuple[Dim, Dim] | None = fact.extent
        if fact.data is not None and 0 < fact.data.size <= _LARGEST_SCANNED:
            bounds = int(fact.data.array.min()), int(fact.data.array.max())
        if bounds is not None:
            least, greatest = bounds  # They cross if the tensor is empty.
            self.solver.assume(implies(least <= greatest, all_of(element >= least, element <= greatest)))
        return element


def _on_wholes(op: Elementwise, values: Sequence[Any]) -> Any:
    if isinstance(op, Where):
        return select(*values)
    if isinstance(op, Cast):
        return None
    function = type(op).on_integers
    return None if function is None else function(*values)


def _known_element(fact: Fact, index: Index) -> Scalar | None:
    """An element of a constant or of a small tensor of formulas."""
    if fact.dtype is None or not scalars.has_formulas(fact.dtype):
        return None
    elements = fact.elements if fact.has_elements else None
    if elements is not None and elements.size and (chosen := _chosen(elements, index)) is not None:
        return chosen
    if fact.data is not None and 0 < fact.data.size <= _LARGEST_SCANNED and fact.dtype.kind != "b":
        found = _progression(fact.data.array, index)
        return to_real(found) if found is not None and fact.dtype.kind == "f" else found
    return None


def _chosen(elements: Any, index: Index) -> Scalar | None:
    if not index:
        element: Scalar | None = np.asarray(elements, object).item()
        return element
    if isinstance(index[0], int) or len(elements) == 1:
        return _chosen(
            elements[min(max(index[0], 0), len(elements) - 1) if isinstance(index[0], int) else 0], index[1:]
        )
    options = [_chosen(row, index[1:]) for row in elements]
    if len(set(options)) == 1:
        return options[0]
    dims = [x for x in options if isinstance(x, int | Expr) and not isinstance(x, bool)]
    return (
        piecewise(index[0], range(1, len(dims)), dims) if len(dims) == len(options) <= _MOST_CHOICES else None
    )


def _progression(array: Array, index: Index) -> Dim | None:
    """The formula for an array of whole numbers that grow evenly along each axis."""
    if not np.isfinite(array).all() or np.abs(array).max() >= 2**53 or (array != np.rint(array)).any():
        return None
    numbers, steps = array.astype(np.int64), []
    for axis in range(array.ndim):
        gaps = np.diff(numbers, axis=axis)
        steps.append(int(gaps.flat[0]) if gaps.size else 0)
        if (gaps != steps[-1]).any():
            return None
    return int(numbers.flat[0]) + total(step * place for step, place in zip(steps, index))


def _generated(op: Op, at: ShapeContext, fact: Fact, index: Index) -> Any:
    """An element that a node makes from sizes."""
    is_real = fact.dtype is not None and fact.dtype.kind == "f"
    if isinstance(op, Fill):
        return op.formula(at)
    if isinstance(op, Range | Arange):
        bounds = op.with_bounds(at) if isinstance(op, Arange) else at
        ends: list[Any] = [bounds.dims(operand)[0] for operand in (0, 2)]
        if None not in ends and bounds.dtype(0).kind == "f":
            ends = [scalars.whole(end) for end in ends]
        found: Dim | None = None if None in ends else ends[0] + index[0] * ends[1]
        return to_real(found) if is_real and found is not None else found
    if isinstance(op, NonZero) and fact.shape is not None:
        shape, order = op.searched_shape(at), 1 if op.row_per_element else -1
        (count, _), (element, axis) = fact.shape[::order], index[::order]
        if shape and at.solver.equal(count, product(shape)):
            return piecewise(axis, range(1, len(shape)), unflattened(element, shape))
    return None
