"""Run ahead of time the nodes whose inputs are all constants."""

import math

import numpy as np

from shapestep.errors import ShapestepError
from shapestep.ir import Patch
from shapestep.ops import Broken, Call, Op
from shapestep.passes.facts import Facts
from shapestep.passes.rule import Declined, Pass, rewrite

LARGEST_GROWTH = 1 << 14
"""The most bytes that one fold may add to a file."""
LARGEST_INPUT = 1 << 26
"""The most bytes that one fold may read, so that optimizing never loads a large model's weights."""

_NOT_CONSTANT = Declined("not all of its inputs are constants")


@rewrite()
def run_on_constants(op: Op, facts: Facts) -> Patch | Declined:
    """A node whose inputs are all constants gives the same result in every run."""
    node = op.node
    weights = {value: value.constant for value in node.reads if value.constant is not None}
    if not weights.keys() >= set(node.reads):
        return _NOT_CONSTANT
    if not op.is_pure or op.has_effects or not op.can_run or op.borrowed_kernel or node.subgraphs:
        return Declined("it is random, has state, or cannot be run on its own")
    shapes = [facts.fact(value).static_shape for value in node.results]
    if None in shapes or sum(data.nbytes for data in weights.values()) > LARGEST_INPUT:
        return Declined("its result has no fixed shape, or its inputs are too large to read")
    written = sum(math.prod(s or ()) * facts.dtype(value).itemsize for s, value in zip(shapes, node.results))
    freed = sum(data.nbytes for value, data in weights.items() if facts.has_one_reader(value))
    if written - freed > LARGEST_GROWTH:
        return Declined(f"the file would grow by {written - freed:,} bytes")
    try:
        with np.errstate(all="ignore"):
            results = op.evaluate(Call(node, [facts.constant(value) for value in node.inputs]))
    except (Broken, ShapestepError, ValueError, IndexError) as error:
        return Declined(f"its kernel refuses these constants: {error}")
    arrays = [result for result in results if isinstance(result, np.ndarray)]
    if len(arrays) < len(results):
        return Declined("its result is no tensor")
    return Patch.fold(node, arrays).because("all of its inputs are constants")


PASS = Pass(
    "fold_constants", "Run ahead of time the nodes whose inputs are all constants.", (run_on_constants,)
)
