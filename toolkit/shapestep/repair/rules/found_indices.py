"""Numbers that meet an index which was found at run time, as in `peak // width` and `peak % width`."""

from __future__ import annotations

import math

from shapestep.dims import Dim, Expr, product
from shapestep.ops import Op, Rearrange
from shapestep.ops.elementwise import Add, Div, Elementwise, FloorDiv, Mod, Mul
from shapestep.ops.indexing import Lookup
from shapestep.ops.reduction import ArgExtreme
from shapestep.ops.search import TopK
from shapestep.repair.axes import Axis
from shapestep.repair.context import RepairContext
from shapestep.repair.readings import Reading
from shapestep.repair.rules.lengths import holding


def track_found_indices(op: Op, at: RepairContext) -> None:
    """Note the results that are indices into a dynamic axis, and those that are computed from such."""
    found, node = at.state.found_indices, op.node
    if isinstance(op, ArgExtreme | TopK):
        place, indices = op.axis(at.operands), node.outputs[-1]
        if place is not None and indices is not None and at.axes(0)[place].is_dynamic:
            found[indices] = at.axes(0)[place]
    elif found and isinstance(op, Elementwise | Rearrange):
        sources = node.reads[:1] if isinstance(op, Lookup) else node.reads
        if axis := next((found[value] for value in sources if value in found), None):
            found.update(dict.fromkeys(node.results, axis))


def read_index_arithmetic(op: Op, at: RepairContext) -> None:
    found = at.state.found_indices
    axis = next((found[value] for value in op.node.reads if value in found), None)
    if axis is None or not isinstance(op, Elementwise):
        return
    for index, value in enumerate(op.node.inputs):
        is_scalar = value and at.is_constant(index) and math.prod(at.export.shape(value) or ()) == 1
        array = at.constant(index) if is_scalar else None
        if array is None or array.dtype.kind not in "iuf" or op.is_quantized or array.item() < 2:
            continue
        unravels = array.dtype.kind != "f" and isinstance(op, Div | FloorDiv | Mod | Mul)
        if not (sizes := _sizes_equal_to(at, axis, array.item(), unravels=unravels)):
            continue
        number = int(array.item())
        readings = [Reading(str(size), (size,)) for size in sizes]
        readings.append(
            Reading(
                f"always {number}", (number,), number == 2 or (isinstance(op, Add | Mul) and not unravels)
            )
        )
        [size] = at.choose(f"index.{index}", f"its constant {number}", readings, axis).sizes
        if size != number:
            at.set_operand(index, at.axes(index), holding([size], array))
            at.explain("length_factor", f"the constant {number} is {size}", is_assumed=True)


def _sizes_equal_to(at: RepairContext, axis: Axis, number: float, *, unravels: bool) -> list[Dim]:
    """A flat index is taken apart by the strides of its axis. Any other number is a size or a last index."""
    strides = [product(axis.factors[place:]) for place in range(len(axis.factors))]
    sizes = [*strides, *axis.factors]
    for group in (strides if unravels else [], sizes, [size - 1 for size in sizes]):
        if equal := [size for size in group if isinstance(size, Expr) and at.number(size) == number]:
            return [size for size in equal if not Axis.of(size).has(at.batch)]
    return []
