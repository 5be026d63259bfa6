"""Whose fault it is when a kernel raises: the model's and its data's, or ours.

Kernels do not repeat the checks of the shape rules. So after one has raised, the node's rule is applied to
the very tensors that it got. If the rule refuses them, it has the words for why. If not, the bug is ours.
"""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Solver
from shapestep.errors import InternalError, RunError
from shapestep.infer import SymbolTable, Trace, Walk
from shapestep.ir import Graph
from shapestep.ops import Broken, Datum, Extent, Fact, Op, OpTable, Unknown
from shapestep.ops.control.merging import sequence_of

_MOST_AXES = 64
_MOST_ELEMENTS = 1 << 40
_TOO_LARGE = "its result does not fit in memory"


def kernel_error(error: Exception, op: Op, inputs: Sequence[Datum], table: OpTable, scope: str) -> Exception:
    """The exception to raise for one that came out of a kernel."""
    if isinstance(error, InternalError):  # It comes from a node in a subgraph.
        return error
    place = f"{op.node.label} in {scope}" if scope else op.node.label
    if isinstance(error, Broken | Unknown):
        why: str | None = str(error)
    else:
        why = _TOO_LARGE if isinstance(error, MemoryError) else _refusal(op, inputs, table)
    if why is None:
        return InternalError(f"the kernel of {place}", error)
    shapes = " and ".join(str(list(x.shape)) for x in inputs if isinstance(x, np.ndarray))
    return RunError(op.node.with_line(f"{place} failed on {shapes}: {why.rstrip('. ')}."))


def _refusal(op: Op, inputs: Sequence[Datum], table: OpTable) -> str | None:
    """What the shape rule has against these inputs."""
    facts = {value: _fact_of(datum) for value, datum in zip(op.node.inputs, inputs) if value is not None}
    trace = Trace(Graph((op.node,), (), ()), Solver(), facts=facts, ops=table)
    step = Walk(op.module, trace, SymbolTable(())).infer_node(op.node)
    shapes = [fact.static_shape or () for fact in step.outputs]
    if any(len(shape) > _MOST_AXES for shape in shapes):
        return f"a tensor cannot have more than {_MOST_AXES} axes"
    if any(math.prod(filter(None, shape)) >= _MOST_ELEMENTS for shape in shapes):
        return _TOO_LARGE
    return None if step.crash else step.failure


def _fact_of(datum: Datum) -> Fact:
    if datum is None:
        return Fact(present=False)
    if isinstance(datum, list):
        return Fact(datum[0].dtype if datum else None, sequence=sequence_of([Fact.of(x) for x in datum]))
    fact = Fact.of(datum)
    if datum.dtype.kind in "iu" and datum.size:
        fact.extent = Extent(int(datum.min()), int(datum.max()))
    return fact
