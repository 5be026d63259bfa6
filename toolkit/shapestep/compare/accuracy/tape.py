"""One run of a model as straight-line code: branches inlined, loops unrolled, and every tensor kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from shapestep.compare.accuracy.store import TensorStore
from shapestep.compare.case import Case
from shapestep.errors import RunError
from shapestep.execute import Frame, Plan, Run
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Datum, Op, Outputs, RunContext
from shapestep.ops.elementwise import Identity

_MOST_UNROLLED = 20_000
"""Ops that one node may unroll into. A longer loop stays one opaque op."""
_LARGEST_KEPT_CONSTANT = 1 << 16
_SLOWDOWN = 3
"""NumPy has no fast arithmetic on 8 or 16 bits."""
_OVERHEAD, _PER_FLOP, _PER_ELEMENT = 1e-5, 2e-11, 1.2e-9
"""Rough seconds. Budgets are spent by this model and not by a clock, so that results repeat."""


class Tape:
    def __init__(self, case: Case, store: TensorStore) -> None:
        case.raise_if_invalid()
        self.case = case
        self.ops: list[Op] = []
        self.costs: dict[Op, float] = {}
        self.producers: dict[Value, Op] = {}
        self.origins: dict[Value, Value] = {}
        """For each tensor of an unrolled subgraph: the model's own, of which it is one occurrence."""
        self._static: dict[Value, None] = {}
        self._store, run = store, self.new_run()
        for value, datum in case.data.items():
            store[value] = datum
        with np.errstate(all="ignore"):
            for op in case.plan.ops:
                self._record(op, run)
        self.consumers: dict[Value, list[Op]] = defaultdict(list)
        for op in (*dict.fromkeys(map(self.producers.__getitem__, self._static)), *self.ops):
            for value in dict.fromkeys(op.node.reads):
                self.consumers[value].append(op)

    def new_run(self) -> Run:
        return Run(np.random.default_rng(self.case.seed), reuses_buffers=False)

    def is_static(self, value: Value) -> bool:
        """Whether a tensor follows from constants alone, as dequantized weights do."""
        return value.constant is not None or value in self._static

    def __getitem__(self, value: Value) -> Datum:
        if value.constant is not None:
            return value.constant.array
        if value in self._store:
            return self._store[value]
        return self.evaluate(self.producers[value], self.__getitem__, self.new_run())[value]

    def evaluate(
        self, op: Op, read: Callable[[Value], Datum], run: Run, weights: Mapping[Value, Datum] | None = None
    ) -> dict[Value, Datum]:
        """An op's results on any operands. `weights` stand in for some of the model's constants."""
        return _executed(Frame(self.case.plan, (), run), op, read, weights)

    def _record(self, op: Op, run: Run) -> None:
        if not (op.node.subgraphs and self._unroll(op, run)):
            self._append(op, self.evaluate(op, self.__getitem__, run))

    def _append(self, op: Op, results: dict[Value, Datum]) -> None:
        node = op.node
        is_static = all(map(self.is_static, node.reads)) and op.is_pure
        arrays = [datum for datum in results.values() if isinstance(datum, np.ndarray)]
        for value, datum in results.items():
            self.producers[value] = op
            if not (is_static and isinstance(datum, np.ndarray) and datum.nbytes > _LARGEST_KEPT_CONSTANT):
                self._store[value] = datum
        if is_static:
            self._static.update(dict.fromkeys(results))
            return
        slowdown = _SLOWDOWN if any(array.itemsize < 4 for array in arrays) else 1
        cost = _OVERHEAD + _PER_ELEMENT * slowdown * sum(array.size for array in arrays)
        if op.category == "layer" and arrays:
            shapes = [v and (v.constant.shape if v.constant else np.shape(self[v])) for v in node.inputs]  # type: ignore[arg-type]
            flops = op.flops(shapes, [array.shape for array in arrays])  # type: ignore[arg-type]
            cost += _PER_FLOP * flops if isinstance(flops, int) else 0
        self.ops.append(op)
        self.costs[op] = cost

    def _unroll(self, op: Op, run: Run) -> bool:
        """Run an op that has subgraphs, and record their ops in its place."""
        start, frame = len(self.ops), _Unrolling(self, op, run)
        try:
            results = _executed(frame, op, self.__getitem__)
        except RunError:
            if len(self.ops) - start <= _MOST_UNROLLED:
                raise
            del self.ops[start:]
            return False
        for index, value in enumerate(op.node.outputs):
            if value is None:
                continue
            if (source := frame.holders.get(id(results[value]))) is not None:
                glue: Op = Identity(replace(op.node, inputs=(source,), outputs=(value,), attrs={}), op.module)
            else:
                glue = _Collect(op, frame.given, index, value)
            self._append(glue, {value: results[value]})
        return True


def _executed(
    frame: Frame, op: Op, read: Callable[[Value], Datum], weights: Mapping[Value, Datum] | None = None
) -> dict[Value, Datum]:
    frame.values = {v: read(v) for v in op.node.reads if v.constant is None and not v.is_state}
    frame.values.update(weights or {})
    frame.execute(op)
    return {value: frame.values[value] for value in op.node.results}


class _Unrolling(Frame):
    """Runs an op's subgraphs onto the tape. Which tensor an op hands on shows in the array's identity."""

    def __init__(self, tape: Tape, op: Op, run: Run) -> None:
        super().__init__(tape.case.plan, (), run)
        self._tape, self._op, self._start = tape, op, len(tape.ops)
        self.holders: dict[int, Value] = {}
        self.given: list[list[Value]] = []
        """The outputs of each run of a subgraph."""
        self._data: list[list[Datum]] = []

    def run_graph(self, graph: Graph, inputs: Sequence[Datum], label: str) -> list[Datum]:
        tape = self._tape
        if len(tape.ops) - self._start > _MOST_UNROLLED:
            raise RunError("The loop is too long to unroll.")
        self.holders.update({id(datum): value for value, datum in self.values.items()})
        copies = {v: replace(v) for inner in graph.all_graphs() for v in inner.producers}
        tape.origins.update({copy: tape.origins.get(value, value) for value, copy in copies.items()})
        for index, (value, datum) in enumerate(zip(graph.inputs, inputs)):
            copies[value] = self.holders.get(id(datum)) or self._new_input(value, index, datum)
        body = graph.substituted(copies)
        for op in Plan(self.plan.module, body, self.plan.table).ops:
            tape._record(op, self.run)
        outputs = [tape[value] for value in body.outputs]
        self.holders.update({id(datum): value for value, datum in zip(body.outputs, outputs)})
        self.given.append(list(body.outputs))
        self._data.append(outputs)
        return outputs

    def _new_input(self, value: Value, index: int, datum: Datum) -> Value:
        """One that the op makes itself: a counter, or a slice of what it scans."""
        copy = replace(value)
        self._tape.origins[copy] = self._tape.origins.get(value, value)
        self._tape._append(_Operand(self._op, self._data, len(self._data), index, copy), {copy: datum})
        return copy


class _Reached(RunError):
    def __init__(self, inputs: Sequence[Datum]) -> None:
        super().__init__("A loop goes on for longer than it did.")
        self.inputs = inputs


class _Replaying:
    """A machine that answers an op's calls of its subgraphs from a list."""

    def __init__(self, at: RunContext, answers: Sequence[list[Datum]]) -> None:
        self.rng, self.resources, self._answers = at.machine.rng, at.machine.resources, iter(answers)

    def run_graph(self, graph: Graph, inputs: Sequence[Datum], label: str) -> list[Datum]:
        if (answer := next(self._answers, None)) is None:
            raise _Reached(inputs)
        return answer

    def may_overwrite(self, node: Node, index: int) -> bool:
        return False


class _Glue(Op):
    """What an unrolled op does besides running its subgraphs."""

    category = "layout"

    def __init__(self, op: Op, extra: Sequence[Value], result: Value) -> None:
        node = replace(op.node, inputs=(*op.node.inputs, *extra), outputs=(result,), attrs={})
        super().__init__(node, op.module)
        self._op = op

    def _replay(self, at: RunContext, answers: Sequence[list[Datum]]) -> list[Datum]:
        node = self._op.node
        return self._op.evaluate(RunContext(node, at.inputs[: len(node.inputs)], _Replaying(at, answers)))

    def run_quantized(self, at: RunContext) -> Outputs:
        return self.run(at)


class _Operand(_Glue):
    def __init__(self, op: Op, answers: list[list[Datum]], call: int, index: int, result: Value) -> None:
        super().__init__(op, (), result)
        self._answers, self._call, self._index = answers, call, index

    def run(self, at: RunContext) -> Outputs:
        try:
            self._replay(at, self._answers[: self._call])
        except _Reached as reached:
            return (reached.inputs[self._index],)
        raise RunError("A loop ends sooner than it did.")


class _Collect(_Glue):
    def __init__(self, op: Op, given: Sequence[Sequence[Value]], index: int, result: Value) -> None:
        super().__init__(op, [value for outputs in given for value in outputs], result)
        self._counts, self._index = [*map(len, given)], index

    def run(self, at: RunContext) -> Outputs:
        data = iter(at.inputs[len(self._op.node.inputs) :])
        return (self._replay(at, [[next(data) for _ in range(n)] for n in self._counts])[self._index],)
