"""The rules that read a node's baked numbers, by the kind of op."""

from collections.abc import Callable
from typing import Any

from shapestep.ops import Op
from shapestep.ops.attention.heads import Attention
from shapestep.ops.attention.rotary import Rotary
from shapestep.ops.control import Nesting
from shapestep.ops.elementwise import Elementwise
from shapestep.ops.indexing import Gather, GatherElements, GatherND, ScatterElements, ScatterND
from shapestep.ops.layout import Concat, Expand, Pad, Reshape, Slice, Split, Stack, Tile, Transpose
from shapestep.ops.linear import Dense, MatMul
from shapestep.ops.recurrent.layer import Recurrent
from shapestep.ops.reduction import Reduce
from shapestep.ops.search import TopK
from shapestep.ops.spatial import Conv, Pool, Resize
from shapestep.ops.spatial.sampling import GridSample
from shapestep.repair.context import RepairContext
from shapestep.repair.rules import (
    cuts,
    found_indices,
    indices,
    lengths,
    operands,
    pools,
    reshapes,
    same_padding,
    targets,
)

_RULES: tuple[tuple[Any, Callable[[Any, RepairContext], None] | None], ...] = (
    (Elementwise, operands.fit_broadcast_operands),
    (Reshape, reshapes.read_reshape),
    (MatMul, operands.fit_matrix_batches),
    (Dense, operands.fit_bias),
    (Transpose | Reduce, None),
    (Slice, cuts.read_slice),
    (Split, cuts.read_split),
    (Pad, cuts.read_padding),
    (Concat | Stack, operands.fit_joined_parts),
    (Gather, indices.read_gather),
    (GatherND | ScatterND, indices.read_coordinates),
    (Expand, targets.read_expand),
    (Tile, targets.read_tile),
    (Resize, targets.read_resize),
    (Pool, pools.read_pool),
    (Conv, same_padding.read_lopsided_padding),
    (TopK, targets.read_top_k),
    (GridSample, targets.require_dynamic_grid),
    (Recurrent, operands.fit_states),
    (Nesting, operands.fit_carried_values),
    (Attention | Rotary | GatherElements | ScatterElements, operands.fit_by_size),
    (Op, targets.read_size_operands),
)
"""The first that matches a node's kind applies."""


def apply_rules(op: Op, at: RepairContext) -> None:
    lengths.track_reductions(op, at)
    found_indices.track_found_indices(op, at)
    for read_scalars in (found_indices.read_index_arithmetic, lengths.read_length, lengths.read_input_sizes):
        if not at.own_choices:
            read_scalars(op, at)
    if rule := next(rule for kind, rule in _RULES if isinstance(op, kind)):
        rule(op, at)
