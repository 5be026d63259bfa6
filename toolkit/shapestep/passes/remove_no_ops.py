"""Remove ops that provably pass their input on."""

import numpy as np

from shapestep.dims import eq
from shapestep.ir import Patch
from shapestep.ops import Op
from shapestep.ops.elementwise import Dropout, Identity, Max, Min, Sum
from shapestep.ops.indexing import Gather
from shapestep.ops.layout import Concat, Expand, Pad, Slice, Split, Tile
from shapestep.passes.shared.proofs import bypassed, shapes_differ
from shapestep.rewriting import Declined, Facts, Pass, rewrite


@rewrite(on=Identity)
def drop_identity(op: Identity, facts: Facts) -> Patch | Declined:
    """An Identity does nothing."""
    return bypassed(op, op.node.input(0), "it passes its input on")


@rewrite(on=Dropout)
def drop_idle_dropout(op: Dropout, facts: Facts) -> Patch | Declined:
    """A Dropout does nothing outside of training."""
    if op.may_train:
        return Declined("it may be in training mode")
    if any(map(facts.editor.is_used, op.node.results[1:])):
        return Declined("its mask is used")
    return bypassed(op, op.node.input(0), "it is not in training mode")


@rewrite(on=(Expand, Tile))
def drop_idle_repeat(op: Expand | Tile, facts: Facts) -> Patch | Declined:
    """An Expand or a Tile that keeps the shape repeats nothing."""
    source, result = op.node.input(0), op.node.output()
    if not facts.same_shape(source, result):
        return shapes_differ(source, result, facts)
    return bypassed(op, source, f"its input is already {facts.shape_text(source)} at every valid size")


@rewrite(on=Slice)
def drop_whole_slice(op: Slice, facts: Facts) -> Patch | Declined:
    """A Slice that keeps every element in its order does nothing."""
    source, result = op.node.input(0), op.node.output()
    if not facts.same_shape(source, result):
        return shapes_differ(source, result, facts)
    if not op.keeps_everything(facts.at(op)):
        return Declined("it may reverse an axis")
    return bypassed(op, source, f"it keeps all of {facts.shape_text(source)} at every valid size")


@rewrite(on=Gather)
def drop_whole_gather(op: Gather, facts: Facts) -> Patch | Declined:
    """A Gather of every index in order does nothing."""
    source, result = op.node.input(0), op.node.output()
    if not facts.same_shape(source, result) or facts.dtype(source) != facts.dtype(result):
        return shapes_differ(source, result, facts)
    indices = facts.constant(op.node.input(1))
    if indices is None or not np.array_equal(indices, np.arange(indices.size)):
        return Declined("its indices are not 0, 1, 2 and so on")
    return bypassed(op, source, f"it takes all {indices.size} indices in order")


@rewrite(on=Pad)
def drop_empty_pad(op: Pad, facts: Facts) -> Patch | Declined:
    """A Pad whose amounts are all 0 does nothing."""
    source, result = op.node.input(0), op.node.output()
    if not facts.same_shape(source, result):
        return shapes_differ(source, result, facts)
    amounts = [amount for pair in op.amounts(facts.at(op)) for amount in pair]
    if not all(amount is not None and facts.proves(eq(amount, 0)) for amount in amounts):
        return Declined("it may crop at one end what it adds at the other")
    return bypassed(op, source, "its amounts are 0 at every valid size")


@rewrite(on=(Concat, Sum, Min, Max))
def drop_join_of_one(op: Op, facts: Facts) -> Patch | Declined:
    """A Concat, Sum, Min or Max of one tensor is that tensor."""
    if len(op.node.inputs) != 1:
        return Declined("it has several inputs")
    return bypassed(op, op.node.input(0), "it has one input")


@rewrite(on=Split)
def drop_split_in_one(op: Split, facts: Facts) -> Patch | Declined:
    """A Split into one part is its input."""
    if len(op.node.outputs) != 1:
        return Declined("it has several outputs")
    return bypassed(op, op.node.input(op.source), "it has one output")


PASS = Pass(
    "remove_no_ops",
    "Remove an Identity, Dropout, Expand, Tile, Slice, Gather, Pad, Concat or Split that does nothing.",
    (
        drop_identity,
        drop_idle_dropout,
        drop_idle_repeat,
        drop_whole_slice,
        drop_whole_gather,
        drop_empty_pad,
        drop_join_of_one,
        drop_split_in_one,
    ),
)
