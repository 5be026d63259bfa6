"""Constant folding."""

import math

import numpy as np

from shapestep.errors import ShapestepError
from shapestep.ir import Patch
from shapestep.ops import Broken, Op, RunContext, Unknown
from shapestep.passes.shared.proofs import unpacks_weights
from shapestep.passes.shared.rounding import why_rounding_matters
from shapestep.rewriting import Declined, Facts, Pass, rewrite

_NOT_CONSTANT = Declined("not all of its inputs are constants")


@rewrite()
def run_on_constants(op: Op, facts: Facts) -> Patch | Declined:
    """Run a node whose inputs are all constants, and store its result."""
    node = op.node
    for value in node.inputs:
        if value is not None and value.constant is None:
            return _NOT_CONSTANT
    if not op.is_pure or op.has_effects or not op.can_run or op.borrowed_kernel or node.subgraphs:
        return Declined("it is random, has state, or cannot be run on its own")
    if unpacks_weights(op):
        return Declined("it unpacks weights, which runtimes expect to find as they are stored")
    if node.results and (why := why_rounding_matters(op, facts)):
        return Declined(why)
    weights = {value: value.constant for value in node.reads if value.constant is not None}
    shapes = [facts.fact(value).static_shape for value in node.results]
    if None in shapes:
        return Declined("its result has no fixed shape")
    if not all(map(facts.storage.may_read, weights.values())):
        return Declined("its weights are sparse, or the model is so large that they are left unread")
    written = sum(math.prod(s or ()) * facts.dtype(value).itemsize for s, value in zip(shapes, node.results))
    facts.storage.require_room(written, filter(facts.has_one_reader, weights))
    try:
        with np.errstate(all="ignore"):
            results = op.evaluate(RunContext(node, [facts.constant(value) for value in node.inputs]))
    except (Broken, Unknown, ShapestepError) as error:
        return Declined(f"its kernel refuses these constants: {error}")
    arrays = [result for result in results if isinstance(result, np.ndarray)]
    if len(arrays) < len(results):
        return Declined("its result is no tensor")
    return Patch.fold(node, arrays).because("all of its inputs are constants")


PASS = Pass(
    "fold_constants",
    "Constant folding: replace a node whose inputs are all constants by its result.",
    (run_on_constants,),
)
