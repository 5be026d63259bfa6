"""Baked sizes that freeze nothing, so that no node's shape rule notices them."""

from __future__ import annotations

import itertools

import numpy as np

from shapestep.dims import Expr, symbols_of
from shapestep.ir import Value
from shapestep.ops.elementwise import Mul
from shapestep.ops.layout import Concat
from shapestep.repair.export import Export
from shapestep.repair.readings import Conflict
from shapestep.repair.walk import RepairPlan

_LARGEST_ROTARY_ROW = 1024
_LONGEST_SHAPE = 8


def require_nothing_left(export: Export, plan: RepairPlan) -> None:
    _require_dynamic_outputs(export, plan)
    _require_batch_in_outputs(export, plan)
    _require_positions_from_inputs(export, plan)


def _require_batch_in_outputs(export: Export, plan: RepairPlan) -> None:
    """An output that keeps the exported number of rows has lost track of the batch somewhere."""
    graph = export.module.graph
    for name in filter(export.is_batch, export.baked):
        for value in (value for value in graph.outputs if value not in plan.constants and not value.constant):
            has_rows = export.baked[name] > 1 and (export.shape(value) or ())[:1] == (export.baked[name],)
            if has_rows and not any(axis.is_dynamic for axis in plan.axes.get(value, ())[:1]):
                why = f"the output {value.name!r} would have {export.baked[name]} rows at every {name}"
                raise Conflict(graph.producers.get(value), why)


def _require_dynamic_outputs(export: Export, plan: RepairPlan) -> None:
    """An output that is a constant, such as a detector's anchors, may have been computed from the sizes."""
    graph = export.module.graph
    sizes = {
        export.number(axis.size): axis.size
        for axes in plan.axes.values()
        for axis in axes
        if isinstance(axis.size, Expr) and axis.size.symbols <= export.baked.keys() - {export.unit_batch}
    }
    for value in (value for value in graph.outputs if value.constant or value in plan.constants):
        doubts = [(number, number) for number in export.shape(value) or () if number > 1]
        if (
            (array := export.array(value)) is not None
            and array.dtype.kind in "iu"
            and array.size <= _LONGEST_SHAPE
        ):
            doubts += [(n, n + off) for off in (0, -1, 1, -2, 2) for n in array.ravel().tolist() if n > 1]
        for number, near in doubts:
            if near in sizes:
                why = f"the output {value.name!r} is a constant, whose {number} may come from {sizes[near]}"
                raise Conflict(graph.producers.get(value), why)


def _require_positions_from_inputs(export: Export, plan: RepairPlan) -> None:
    """With a cache, positions start at its length. A stored table then starts at the exported length."""
    steps = export.inference.trace.steps
    tables = {name for edit in plan.edits.values() for size in edit.tables for name in symbols_of(size)}
    for step in (step for step in steps if isinstance(step.op, Concat)):
        cache = step.node.input(0)
        if cache not in export.module.graph.inputs or cache not in plan.axes:
            continue
        pairs = zip(plan.axes[cache], plan.axes[step.node.output()])
        for past in (before.size for before, after in pairs if before.size != after.size):
            if symbols_of(past) & export.baked.keys() and (
                tables - symbols_of(past) or _has_rotary_row(export, plan)
            ):
                why = f"it appends to a cache, and positions were stored for {past} == {export.number(past)}"
                raise Conflict(step.node, why)
            if symbols_of(past):
                return


def _has_rotary_row(export: Export, plan: RepairPlan) -> bool:
    """Whether two constant factors are the cosines and the sines of the same angles."""
    products = (step.node for step in export.inference.trace.steps if isinstance(step.op, Mul))
    by_shape: dict[tuple[int, ...], dict[Value, None]] = {}
    for value in (value for node in products for value in node.reads if value in plan.constants):
        shape = export.shape(value) or ()
        if len(shape) > 1 and 1 < shape[-1] <= _LARGEST_ROTARY_ROW:
            by_shape.setdefault(shape, {})[value] = None
    for group in by_shape.values():
        arrays = [
            array.astype(np.float32)
            for value in list(group)[:4]
            if (array := export.array(value)) is not None
        ]
        if any(
            np.allclose(one**2 + other**2, 1, atol=1e-2) for one, other in itertools.combinations(arrays, 2)
        ):
            return True
    return False
