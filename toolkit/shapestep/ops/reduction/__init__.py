"""Ops that combine many elements into one: along axes, cumulatively, by segment, or into a loss."""

from shapestep.ops.reduction.arg_extreme import ArgExtreme
from shapestep.ops.reduction.cumulative import Cumulative
from shapestep.ops.reduction.reduce import (
    Reduce,
    ReduceL1,
    ReduceL2,
    ReduceLogSum,
    ReduceLogSumExp,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProd,
    ReduceSum,
    ReduceSumSquare,
)

__all__ = [
    "ArgExtreme",
    "Cumulative",
    "Reduce",
    "ReduceL1",
    "ReduceL2",
    "ReduceLogSum",
    "ReduceLogSumExp",
    "ReduceMax",
    "ReduceMean",
    "ReduceMin",
    "ReduceProd",
    "ReduceSum",
    "ReduceSumSquare",
]
