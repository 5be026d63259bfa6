"""Carries out a plan. Each edit keeps the results at the exported size, so there it is an ordinary pass."""

from __future__ import annotations

from dataclasses import replace

from shapestep.errors import ShapeError
from shapestep.ir import Patch
from shapestep.ops import Op
from shapestep.repair.axes import sizes_of
from shapestep.repair.context import Edit
from shapestep.repair.export import Export
from shapestep.repair.walk import RepairPlan
from shapestep.repair.writer import SizeWriter
from shapestep.rewriting import (
    Declined,
    Emitter,
    Facts,
    Pass,
    RewriteLog,
    Rule,
    analysis,
    ask_passes,
    run_passes,
)

_DESCRIPTIONS = {
    "reshape_target": "Give a reshape the formulas that its target stood for.",
    "expand_target": "Give an Expand the formulas that its target stood for.",
    "tile_repeats": "Give a Tile the formulas that its repeats stood for.",
    "resize_sizes": "Give a Resize the formulas that its sizes stood for.",
    "size_operand": "Replace a number in a list of sizes with the formula that it stood for.",
    "slice_bounds": "Give a Slice the formulas that its bounds stood for.",
    "split_lengths": "Give a Split the formulas that its lengths stood for.",
    "pad_amounts": "Give a Pad the formulas that its amounts stood for.",
    "gather_indices": "Compute indices that were stored for the exported size.",
    "adaptive_pool": "Replace a pool whose window followed from its axis with a reduction.",
    "length_factor": "Replace a factor or a divisor that was a length with that length.",
    "folded_tensor": "Compute again, or slice, a tensor that was stored at the exported size.",
}
_NOTHING_BAKED = Declined("it has no such baked size")


def repair_pass(plan: RepairPlan) -> Pass:
    @analysis
    def writer_for(facts: Facts) -> SizeWriter:
        return SizeWriter({value: sizes_of(axes) for value, axes in plan.axes.items()}, plan.solver)

    def rule_named(name: str) -> Rule:
        def propose(op: Op, facts: Facts) -> Patch | Declined:
            edit = edits.get(op.node.id)
            if edit is None or edit.rule != name or op.node.made_by == stamp:
                return _NOTHING_BAKED
            writer = writer_for(facts)
            writer.emit = Emitter(op, facts)
            patch = _patch(edit, writer)
            added = tuple(
                replace(node, made_by=stamp) if node.id == op.node.id else node for node in patch.add
            )
            return replace(patch, add=added, reason="; ".join(dict.fromkeys(edit.reasons)))

        return Rule(name, _DESCRIPTIONS[name], tuple({node.op for node in plan.edits}), propose)

    edits = {node.id: edit for node, edit in plan.edits.items()}
    # An edited node keeps its id. The stamp tells it from the one that is still to be edited.
    earlier = {node.made_by for node in plan.edits}
    stamp = next(each for count in range(len(earlier) + 1) if (each := "repair" + "'" * count) not in earlier)
    rules = tuple(map(rule_named, dict.fromkeys(edit.rule for edit in edits.values())))
    return Pass("repair", "Replace baked numbers with the formulas that they stood for.", rules)


def _patch(edit: Edit, writer: SizeWriter) -> Patch:
    if edit.replacement is not None:
        return edit.replacement(writer)
    node = writer.emit.old
    operands = {index: build(writer) for index, build in edit.operands.items()}
    edited = replace(
        node, inputs=tuple(operands.get(index, value) for index, value in enumerate(node.inputs))
    )
    return Patch.replace(node, *writer.emit.nodes, edited)


def applied(export: Export, plan: RepairPlan) -> RewriteLog:
    """Raises ShapeError if the format cannot hold one of the edits."""
    repair = repair_pass(plan)
    log = run_passes(export.inference, [repair])
    log.raise_if_failed()
    done = {rewrite.node.id for rewrite in log.rewrites}
    left = {node.id: node for node in log.graph_after().nodes}
    for node, edit in plan.edits.items():
        if node.id in left and node.id not in done:
            outcomes = ask_passes(export.inference, node, [repair])
            reason = next(each.reason for each in outcomes if each.rule_name == edit.rule)
            raise ShapeError(f"{node.label} cannot be repaired: {reason}.")
    return log
