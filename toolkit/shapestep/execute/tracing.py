"""A run that keeps every tensor, and lets its caller swap any of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from shapestep.errors import RunError, UnsupportedError
from shapestep.execute.walk import Frame, Plan, Run
from shapestep.ir import Value
from shapestep.ops import Datum


def traced_run(
    plan: Plan, inputs: Sequence[Datum], seed: int, adopt: Callable[[Value, Datum], Datum]
) -> dict[Value, Datum]:
    """Every tensor, as far as the kernels get. `adopt` sees each result, and says what its readers get."""
    frame = Frame(plan, inputs, Run(np.random.default_rng(seed), reuses_buffers=False))
    with suppress(RunError, UnsupportedError), np.errstate(all="ignore"):
        for op in plan.ops:
            frame.execute(op)
            frame.values.update({value: adopt(value, frame.values[value]) for value in op.node.results})
    return {**frame.values, **{v: v.constant.array for v in plan.graph.outputs if v.constant}}
