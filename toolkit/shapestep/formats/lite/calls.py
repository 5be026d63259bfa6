"""Which subgraphs of a file call which."""

from collections import Counter

from shapestep.formats.lite.decode import Malformed
from shapestep.formats.lite.layout import Record
from shapestep.formats.lite.opcodes import BUILTIN, identify
from shapestep.formats.lite.options import called_subgraphs
from shapestep.formats.lite.source import File, item

MAX_DEPTH = 32
MAX_REPEATED = 1_000_000
"""Each call gets its own copy of a subgraph. The copies may add this many tensors and ops."""


class Calls:
    """The call graph of a file. Building it checks for recursion and for exponential expansion."""

    def __init__(self, file: File) -> None:
        self.ops = [identify(code) for code in file.model["operator_codes"] or ()]
        """The dialect and op of each operator code."""
        self._callees = [self._callees_of(file, index) for index in range(len(file.subgraphs))]
        self._sizes = list(map(_size, file.subgraphs)) if any(self._callees) else [0] * len(self._callees)
        self._measured: dict[int, tuple[int, int]] = {}
        callers = Counter(callee for callees in self._callees for callee in callees)
        entries = {0, *(signature["subgraph"] for signature in file.signatures)}
        for index in entries:
            item(file.subgraphs, index, "subgraph")
        self.roots = sorted(entries | (set(range(len(file.subgraphs))) - callers.keys()))
        """The subgraphs that a user can run, and any that nothing calls."""
        self.shared = {index for index, count in (callers + Counter(self.roots)).items() if count > 1}
        """The subgraphs that run from more than one place."""
        pending = list(self.shared)
        while pending:
            reached = set(self._callees[pending.pop()]) - self.shared
            self.shared |= reached
            pending.extend(reached)
        for index in range(len(file.subgraphs)):
            self._measure(index, ())
        if sum(self._measured[root][0] for root in self.roots) > sum(self._sizes) + MAX_REPEATED:
            raise Malformed(f"its calls of subgraphs multiply to over {MAX_REPEATED:,} tensors and ops")

    def _callees_of(self, file: File, index: int) -> list[int]:
        callees: list[int] = []
        for operator in file.subgraphs[index]["operators"] or ():
            dialect, op = item(self.ops, operator["opcode_index"], "operator code")
            if dialect == BUILTIN:
                callees.extend(called_subgraphs(op, operator).values())
        for callee in callees:
            item(file.subgraphs, callee, "subgraph")
        return callees

    def _measure(self, index: int, callers: tuple[int, ...]) -> tuple[int, int]:
        """A subgraph's size with everything that it calls, and how deep its calls go."""
        if index in callers:
            raise Malformed(f"subgraph {index} calls itself")
        if index not in self._measured and len(callers) <= MAX_DEPTH:
            inner = [self._measure(callee, (*callers, index)) for callee in self._callees[index]]
            depth = max((1 + depth for _, depth in inner), default=0)
            self._measured[index] = (self._sizes[index] + sum(size for size, _ in inner), depth)
        if len(callers) > MAX_DEPTH or self._measured[index][1] > MAX_DEPTH:
            raise Malformed(f"its subgraphs are nested more than {MAX_DEPTH} deep")
        return self._measured[index]


def _size(subgraph: Record) -> int:
    """Its tensors and ops. One with a long name or long lists counts as several."""
    records = (subgraph, *(subgraph["tensors"] or ()), *(subgraph["operators"] or ()))
    return sum(1 + _length(record) // 256 for record in records)


def _length(field: object) -> int:
    if isinstance(field, dict):
        return sum(_length(inner) for inner in field.values() if inner is not None)
    if isinstance(field, tuple) and field and isinstance(field[0], str):  # A union.
        return _length(field[1])
    return len(field) if isinstance(field, bytes | tuple | memoryview) else 0
