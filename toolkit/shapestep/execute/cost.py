"""Arithmetic and memory, worked out from inferred shapes without running anything."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapestep.dims import Dim, Shape, product, select, substitute, symbols_of, total
from shapestep.infer import Inferred, Trace
from shapestep.ir import Node, Value
from shapestep.ops import Fact


@dataclass(frozen=True)
class NodeCost:
    """What one node took in one run."""

    node: Node
    seconds: float
    flops: int
    bytes: int
    """The size of its results."""


class Peak(NamedTuple):
    bytes: int
    largest: Value | None
    """The largest live tensor at the peak."""


def bytes_of(fact: Fact) -> Dim:
    """A tensor's size in memory; 0 if that is not known."""
    return 0 if fact.shape is None or fact.dtype is None else product(fact.shape) * fact.dtype.itemsize


def flops_of(trace: Trace, step: Inferred) -> Dim:
    """A node's arithmetic, not counting what its subgraphs do; 0 if a shape is not known."""
    inputs = [None if value is None else trace.fact(value).shape for value in step.node.inputs]
    outputs: list[Shape] = [fact.shape for fact in step.outputs if fact.shape is not None]
    is_known = all(value is None or shape is not None for value, shape in zip(step.node.inputs, inputs))
    return step.op.flops(inputs, outputs) if outputs and is_known else 0


def total_flops(trace: Trace) -> Dim:
    return total(each_flops(trace))


def each_flops(trace: Trace) -> Iterator[Dim]:
    """The arithmetic of each node that runs once, and of each branch that sizes or flags choose."""
    for step in trace.steps:
        yield flops_of(trace, step)
        for inner in step.inner:
            if inner.when is not None and not inner.repeats:
                yield from (select(inner.when, flops, 0) for flops in _summed(each_flops(inner)))


def _summed(terms: Iterator[Dim]) -> Iterator[Dim]:
    """One sum for each set of symbols, so that a caller can still leave out what data decides."""
    groups: dict[frozenset[str], list[Dim]] = {}
    for term in terms:
        groups.setdefault(symbols_of(term), []).append(term)
    return map(total, groups.values())


class MemoryModel:
    """Peak memory from each value's live range. Weights and data-dependent tensors count as 0."""

    def __init__(self, trace: Trace, nodes: tuple[Node, ...], outputs: tuple[Value, ...]) -> None:
        born = dict.fromkeys(trace.graph.inputs, 0)
        last: dict[Value, int] = {}
        for index, node in enumerate(nodes):
            for value in node.reads:
                last[value] = index
            for result in node.outputs:
                if result is not None:
                    born[result] = index
        last.update(dict.fromkeys((*trace.graph.inputs, *outputs), len(nodes)))
        self._values = list(born)
        facts: dict[Fact, int] = {}
        fact_of = [facts.setdefault(trace.fact(value), len(facts)) for value in self._values]
        kinds: dict[tuple[Shape | None, object], tuple[int, Fact]] = {}
        kind_of = [kinds.setdefault((fact.shape, fact.dtype_name), (len(kinds), fact))[0] for fact in facts]
        self._formulas = [bytes_of(fact) for _, fact in kinds.values()]
        self._formula_of = np.array(kind_of, np.intp)[fact_of]
        self._born = np.array(list(born.values()), np.intp)
        self._freed = np.array([last.get(value, at) + 1 for value, at in born.items()], np.intp)

    def peak(self, sizes: Mapping[str, int]) -> Peak:
        if not self._values:
            return Peak(0, None)
        amounts = np.array([_known(formula, sizes) for formula in self._formulas])[self._formula_of]
        length = int(self._freed.max()) + 1
        alive = np.cumsum(
            np.bincount(self._born, amounts, length) - np.bincount(self._freed, amounts, length)
        )
        moment = alive.argmax()
        largest = np.where((self._born <= moment) & (moment < self._freed), amounts, -1).argmax()
        return Peak(int(alive[moment]), self._values[largest])


def _known(formula: Dim, sizes: Mapping[str, int]) -> float:
    try:
        amount = substitute(formula, sizes)
    except ZeroDivisionError:
        return 0.0
    return float(max(amount, 0)) if isinstance(amount, int) else 0.0


def bytes_text(count: float) -> str:
    units = ["bytes", "kB", "MB", "GB", "TB", "PB"]
    power = min(int(math.log10(max(count, 1))) // 3, len(units) - 1)
    return f"{count / 1000**power:.{int(power > 0)}f} {units[power]}"
