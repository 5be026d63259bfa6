"""Scalars that were a length, as in `x.sum(1) / x.shape[1]` or the correction of a variance."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, Expr, format_shape, product, symbol, symbols_of
from shapestep.ir import Value
from shapestep.ops import Op, Rearrange
from shapestep.ops.elementwise import Div, Elementwise, Mul
from shapestep.ops.linear import Einsum
from shapestep.ops.linear.matmul import MatrixProduct
from shapestep.ops.reduction import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from shapestep.repair.axes import sizes_of
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.writer import Build, SizeWriter
from shapestep_kernels.arrays import Array

_MOST_LISTED = 4
_USUAL_DIVISORS = (2, 3, 6, 255)
"""Activations and pixel scaling divide by these, whatever the sizes."""


class _Form(NamedTuple):
    """`(top / bottom) ** power`."""

    top: Dim
    bottom: Dim = 1
    power: float = 1

    def __str__(self) -> str:
        top, bottom = (f"({side})" if " " in str(side) else str(side) for side in self[:2])
        ratio = str(self.top) if self.bottom == 1 else f"{top} / {bottom}"
        return ratio if self.power == 1 else f"sqrt({ratio})"

    def at(self, number: Callable[[Dim], int]) -> float:
        bottom = number(self.bottom)
        return math.pow(number(self.top) / bottom, self.power) if bottom else math.nan


def track_reductions(op: Op, at: RepairContext) -> None:
    """Note the results that sum over dynamic axes, and those that are computed from such sums alone."""
    reductions, node = at.state.reductions, op.node
    found = None
    if isinstance(op, Reduce) and not isinstance(op, ReduceMax | ReduceMin):
        shape = sizes_of(at.axes(0))
        found = product([shape[axis] for axis in op.axes(at.operands)]), isinstance(op, ReduceMean)
        is_baked = bool(symbols_of(found[0]) - {at.batch}) and at.export.knows(found[0])
        if isinstance(op, ReduceSum) and is_baked and at.number(found[0]) == 1:
            at.refuse(f"it sums over {found[0]}, which was 1, so a division by that has left no trace")
    elif isinstance(op, MatrixProduct) and at.operands.rank(op.sides[0]):
        shape = sizes_of(at.axes(op.sides[0]))
        found = shape[(op.order(0, len(shape)) or [-1])[-1]], False
    elif isinstance(op, Einsum):
        kept = op.shape(at.operands)
        summed = {size for value in node.reads for size in sizes_of(at.state.axes(value)) if size not in kept}
        found = product([size for size in summed if isinstance(size, Expr)]), False
    elif reductions and isinstance(op, Elementwise | Rearrange):
        sources = {reductions.get(value) for value in node.reads if value not in at.state.constants}
        found = sources.pop() if len(sources) == 1 else None
    if found and isinstance(found[0], Expr):
        reductions.update(dict.fromkeys(node.results, found))


def read_length(op: Op, at: RepairContext) -> None:
    if not isinstance(op, Mul | Div):
        return
    index = 1 if at.is_constant(1) else 0
    value, other = op.node.input(index), op.node.input(1 - index)
    if (
        not at.is_constant(index)
        or math.prod(at.export.shape(value) or ()) != 1
        or (isinstance(op, Div) and not index)
    ):
        return
    array = at.constant(index)
    if array is None or at.operands.fact(1 - index).has_elements:
        return
    if (quantization := value.quantization) is not None:
        array = (array.astype(np.float32) - quantization.zero_point) * quantization.scale
    number = float(array.item())
    tolerance = 2e-3 if array.dtype.itemsize < 4 or quantization else 1e-6
    if number == 1 or not 1e-9 < abs(number) < 1e12:
        return
    forms: dict[_Form, bool] = {}
    for form, is_certain in _forms(at, other, number, divides=isinstance(op, Div)):
        if math.isclose(form.at(at.number), number, rel_tol=tolerance):
            forms[form] = is_certain or forms.get(form, False)
    if not forms:
        return
    readings = [Reading(str(form), form[:2], True, form) for form in forms]
    readings.append(Reading(f"always {number:g}", (0, 0), not any(forms.values())))
    if (chosen := at.choose("factor", f"its constant {number:g}", readings).detail) is None:
        return
    form = chosen
    if quantization is not None:
        at.refuse(f"its quantized constant {number:g} stands for {form}")
    dtype = array.dtype

    def build(writer: SizeWriter) -> Value:
        exact = dtype if dtype.kind in "iu" or dtype == np.float64 else np.dtype(np.float32)
        emit, result = writer.emit, writer.scalar(form.top, exact)
        if form.bottom != 1:
            result = emit.elementwise("Div", result, writer.scalar(form.bottom, exact))
        return emit.cast(result if form.power == 1 else emit.elementwise("Sqrt", result), dtype)

    if len(at.axes(index)) <= len(at.axes(1 - index)):
        at.set_operand(index, [], build)
    else:
        ones = tuple(1 for _ in at.axes(index))
        at.set_operand(index, at.axes(index), lambda writer: writer.emit.reshape(build(writer), ones))
    at.explain("length_factor", f"the constant {number:g} is {form}", is_assumed=True)


def read_input_sizes(op: Op, at: RepairContext) -> None:
    """A few numbers among which is an input's size, as where boxes are scaled by `[W, H, W, H]`."""
    for index, value in enumerate(op.node.inputs if isinstance(op, Elementwise) else ()):
        shape = (at.export.shape(value) or ()) if value and at.is_constant(index) else (0,)
        array = at.constant(index) if 0 < math.prod(shape) <= _MOST_LISTED else None
        if array is None or array.dtype.kind not in "iuf" or not np.array_equal(array, np.trunc(array)):
            continue
        if (
            op.is_quantized
            or not np.isfinite(array).all()
            or any(f and f.formulas is not None for f in at.operands.facts)
        ):
            continue
        numbers = [int(number) for number in array.ravel().tolist()]
        sizes = [_input_size(at, f"{index}.{place}", number) for place, number in enumerate(numbers)]
        if sizes != numbers:
            at.set_operand(index, at.axes(index), holding(sizes, array))
            at.explain("length_factor", f"{numbers} is {format_shape(tuple(sizes))}", is_assumed=True)


def _input_size(at: RepairContext, label: str, number: int) -> Dim:
    is_telling = (
        number > _MOST_LISTED and number not in _USUAL_DIVISORS and number**2 not in at.export.head_sizes
    )
    formulas = [
        symbol(name) + (number - size) for name, size in at.export.baked.items() if abs(number - size) <= 1
    ]
    readings = [Reading(str(each), (each,)) for each in formulas if is_telling]
    readings.append(Reading(f"always {number}", (number,), not readings or is_common(number)))
    return at.choose(label, f"its constant {number}", readings).sizes[0]


def is_common(number: int) -> bool:
    """Whether a network may well have this constant for its own sake, as a stride, a gain or a limit."""
    return number <= 20 or number.bit_count() == 1 or number in (30, 50, 80, 100, 127, 180, 255, 360, 1000)


def holding(sizes: list[Dim], like: Array) -> Build:
    return lambda writer: writer.emit.reshape(writer.emit.cast(writer.vector(sizes), like.dtype), like.shape)


def _forms(
    at: RepairContext, operand: Value, constant: float, *, divides: bool
) -> Iterator[tuple[_Form, bool]]:
    """What a factor of this operand may stand for, and whether a coincidence is out of the question."""

    def divisor(size: Dim, power: float = 1) -> _Form:
        return _Form(size, 1, power) if divides else _Form(1, size, power)

    shape = sizes_of(at.state.axes(operand))
    count, is_mean = at.state.reductions.get(operand, (None, False))
    if count is not None:
        is_telling = at.number(count) > 2
        if is_mean:
            yield _Form(count, count - 1) if not divides else _Form(count - 1, count), is_telling
            yield _Form(count) if not divides else _Form(1, count), is_telling
        else:
            yield divisor(count), True
            yield divisor(count, 0.5), at.number(count) > 4
            for kept in (size for size in dict.fromkeys(shape) if isinstance(size, int)):
                yield divisor(count * kept), is_telling
            if not any(math.isclose(constant, divisor(count * k).at(at.number)) for k in (1, *shape)):
                for volume in (each for each in at.state.volumes() if isinstance(each, Expr)):
                    if volume.symbols == symbols_of(count):
                        yield divisor(volume), False
        yield divisor(count - 1), is_telling
    for size in at.state.baked_sizes() if any(isinstance(size, Expr) for size in shape) else ():
        # The scale of attention is the root of a head's size.
        if (number := at.number(size)) not in _USUAL_DIVISORS and number**2 not in at.export.head_sizes:
            yield divisor(size), not is_common(number) and not at.state.has_static(number)
        is_root = any(math.isclose(constant**power, number, rel_tol=1e-2) for power in (2, -2))
        if (
            is_root
            and number > _MOST_LISTED
            and math.isqrt(number) ** 2 != number
            and not at.state.has_static(number)
            and not (isinstance(shape[-1], int) and shape[-1] % number == 0)
        ):
            yield from ((_Form(size, 1, 0.5), False), (_Form(1, size, 0.5), False))
