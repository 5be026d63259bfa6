"""Shorten, merge and cancel concatenations."""

from dataclasses import replace

from shapestep.dims import eq
from shapestep.ir import Patch, Value
from shapestep.ops.layout import Concat, Split
from shapestep.passes.shared.proofs import bypassed
from shapestep.rewriting import Declined, Facts, Pass, rewrite

_MOST_MERGED_INPUTS = 64
"""Keeps the work on a long chain of concatenations linear."""


@rewrite(on=Concat)
def drop_empty_parts(op: Concat, facts: Facts) -> Patch | Declined:
    """Drop the parts of a Concat that are empty along the joined axis."""
    node, axis = op.node, op.attr("axis", 0)
    kept = tuple(part for part in node.reads if not facts.proves(eq(facts.shape(part)[axis], 0)))
    if len(kept) in (0, len(node.inputs)):
        return Declined("no part is empty beside one that may not be")
    reason = f"{len(node.inputs) - len(kept)} of its parts are empty at every valid size"
    return Patch.replace(node, replace(node, inputs=kept)).because(reason)


@rewrite(on=Concat)
def join_at_once(op: Concat, facts: Facts) -> Patch | Declined:
    """Flatten nested concatenations along the same axis into one."""
    node = op.node
    parts = tuple(each for part in node.reads for each in _parts_of(part, op, facts))
    if parts == node.inputs or len(parts) > _MOST_MERGED_INPUTS:
        return Declined("no part is joined from a few others along the same axis, for this node alone")
    return Patch.replace(node, replace(node, inputs=parts)).because("they join along the same axis")


def _parts_of(part: Value, outer: Concat, facts: Facts) -> list[Value]:
    inner = facts.producer(part, Concat)
    if inner is None or not (facts.has_one_reader(part) and inner.is_pure and inner.only_copies):
        return [part]
    return inner.node.reads if inner.axis(facts.at(inner)) == outer.axis(facts.at(outer)) else [part]


@rewrite(on=Concat)
def drop_rejoined_split(op: Concat, facts: Facts) -> Patch | Declined:
    """Joining all the parts of a Split in their order gives its input back."""
    split = facts.producer(op.node.input(0), Split)
    if split is None or split.node.outputs != op.node.inputs:
        return Declined("its parts are not those of one Split, in order")
    if split.axis(facts.at(split)) != op.axis(facts.at(op)) or not op.only_copies:
        return Declined("it joins along another axis, or alters the elements")
    return bypassed(op, split.node.input(split.source), f"it undoes {split.node.label}")


PASS = Pass(
    "merge_concats",
    "Drop empty parts of concatenations, merge nested ones, and cancel those that undo a Split.",
    (drop_empty_parts, join_at_once, drop_rejoined_split),
)
