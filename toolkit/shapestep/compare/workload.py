"""What a run would cost at given sizes, so that no trial takes minutes or gigabytes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from shapestep.compare.boundaries import guarded_steps
from shapestep.dims import Cond, Dim, substitute, symbols_of
from shapestep.execute import bytes_of, bytes_text, flops_of
from shapestep.infer import Trace


class RunCost(NamedTuple):
    flops: float
    bytes: float
    """Of all tensors together, since locating a difference keeps them all."""

    def fits(self, budget: RunCost, beyond: RunCost) -> bool:
        return self.flops - beyond.flops <= budget.flops and self.bytes - beyond.bytes <= budget.bytes

    def __str__(self) -> str:
        return f"{self.flops / 1e9:,.0f} GFLOP and {bytes_text(self.bytes)} of tensors"


class Workload:
    def __init__(self, trace: Trace) -> None:
        self._flops: Counter[tuple[Cond, Dim]] = Counter()
        self._bytes = Counter[tuple[Cond, Dim]]((True, bytes_of(trace.fact(v))) for v in trace.graph.inputs)
        for guard, home, step in guarded_steps(trace):
            if not step.inner:
                self._flops[guard, flops_of(home, step) if step.op.category == "layer" else 0] += 1
                self._bytes.update((guard, bytes_of(fact)) for fact in step.outputs)

    def at(self, sizes: Mapping[str, int]) -> RunCost:
        return RunCost(_total(self._flops, sizes), _total(self._bytes, sizes))


def _total(amounts: Counter[tuple[Cond, Dim]], sizes: Mapping[str, int]) -> float:
    # A size that depends on data is guessed to be like the largest that does not.
    guess, total = max(sizes.values(), default=1), 0.0
    for (guard, formula), count in amounts.items():
        try:
            if substitute(guard, sizes) is not False:
                amount = substitute(formula, {name: sizes.get(name, guess) for name in symbols_of(formula)})
                total += count * max(amount, 0) if isinstance(amount, int) else 0
        except ZeroDivisionError:
            continue
    return total
