"""A proof, without a run, that a repair changes nothing at the exported size."""

import numpy as np

from shapestep.ir import Node
from shapestep.ops.layout import Reshape
from shapestep.repair.export import Export
from shapestep.repair.walk import RepairPlan


def is_unchanged_at_export(before: Export, after: Export, plan: RepairPlan) -> bool:
    """Whether each edited node gives the same shape, from operands that come to the constants that it had."""
    producers = after.module.graph.producers
    return all(_is_same(before, after, node, producers.get(node.output())) for node in plan.edits)


def _is_same(before: Export, after: Export, old: Node, new: Node | None) -> bool:
    if new is None or new.id != old.id or any(before.shape(v) != after.shape(v) for v in old.results):
        return False
    if isinstance(before.inference.trace.step_of[old].op, Reshape):
        return new.inputs[0] is old.inputs[0]
    for was, now in zip(old.reads, new.reads):
        if was is not now:
            stored, computed = before.array(was), after.array(now)
            if stored is None or computed is None or not np.all(stored == computed):
                return False
    return True
