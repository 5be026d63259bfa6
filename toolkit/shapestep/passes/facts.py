"""What a rule may ask about a graph while it is being rewritten."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, TypeVar, overload

from shapestep.dims import Cond, Dim, Shape, eq, format_shape
from shapestep.errors import LoadError, PassError
from shapestep.infer import Inferred, SymbolTable, Trace, Walk
from shapestep.ir import Change, Editor, Module, Node, Patch, Value
from shapestep.ops import Basis, Fact, Op, Site, Unknown
from shapestep.passes.names import Names
from shapestep_kernels.arrays import Array, DType

Kind = TypeVar("Kind", bound=Op)


class Facts:
    """Proved facts only: a shape that is borrowed or unverified counts as unknown here.

    A question whose answer is unknown raises `Unknown`, which makes the rule decline.
    """

    def __init__(
        self, module: Module, trace: Trace, symbols: SymbolTable, outer: Facts | None = None
    ) -> None:
        self.module = module
        self.outer = outer
        self.editor = Editor(trace.graph)
        self.solver = trace.solver
        self.trace: Trace = Trace(trace.graph, trace.solver, trace.label, outer.trace if outer else None)
        self.trace.facts.update({value: _proved(fact) for value, fact in trace.facts.items()})
        self.memo: dict[Hashable, Any] = {}
        """A rule's own index, such as the nodes seen so far. It is emptied before each sweep."""
        self._steps = dict(trace.step_of)
        self._walk = Walk(module, self.trace, symbols.for_trial(), learns=False)

    # Shapes and contents

    def fact(self, value: Value) -> Fact:
        return self.trace.fact(value)

    def shape(self, value: Value) -> Shape:
        shape = self.trace.settled(value).shape
        if shape is None:
            raise Unknown(f"the rank of {value.name!r}")
        return shape

    def dtype(self, value: Value) -> DType:
        dtype = self.fact(value).dtype
        if dtype is None:
            raise Unknown(f"the type of {value.name!r}")
        return dtype

    def constant(self, value: Value | None) -> Array | None:
        """A value's contents, if they are the same in every run."""
        data = None if value is None else self.fact(value).data
        try:
            return None if data is None else data.array
        except LoadError:
            raise Unknown(f"the data of {value and value.name!r}, whose file is missing,") from None

    def proves(self, condition: Cond) -> bool:
        """Whether a condition holds at every valid size."""
        return self.solver.proves(condition)

    def equal(self, first: Dim, second: Dim) -> bool:
        return first == second or self.solver.equal(first, second)

    def equal_shapes(self, first: Shape, second: Shape) -> bool:
        return first == second or (len(first) == len(second) and all(map(self.equal, first, second)))

    def same_shape(self, first: Value, second: Value) -> bool:
        return self.equal_shapes(self.shape(first), self.shape(second))

    def shape_text(self, value: Value) -> str:
        return format_shape(self.shape(value))

    # Structure

    def op(self, node: Node) -> Op:
        return self._steps[node].op

    def at(self, op: Op) -> Site:
        """The operands from which an op reads its parameters, as in `op.permutation(facts.at(op))`."""
        return Site(op.node, self._walk)

    @overload
    def producer(self, value: Value | None) -> Op | None: ...
    @overload
    def producer(self, value: Value | None, kind: type[Kind]) -> Kind | None: ...
    def producer(self, value: Value | None, kind: type[Op] = Op) -> Op | None:
        """The op of this graph that makes a value, if it is of the given kind."""
        node = None if value is None else self.editor.producer(value)
        return op if node is not None and isinstance(op := self.op(node), kind) else None

    def consumers(self, value: Value) -> list[Op]:
        return [self.op(node) for node in self.editor.readers(value)]

    def is_output(self, value: Value) -> bool:
        return value in self.editor.outputs

    def has_one_reader(self, value: Value) -> bool:
        """Whether exactly one node reads a value, and it is no output of the graph."""
        return len(self.editor.readers(value)) == 1 and not self.is_output(value)

    def fresh_name(self, stem: str) -> str:
        """A name that no value of any version of the model has."""
        return self.outer.fresh_name(stem) if self.outer else self._names.fresh(stem)

    @cached_property
    def _names(self) -> Names:
        return Names(self.module.graph)

    # For the driver

    def subgraphs(self, node: Node) -> Iterator[tuple[str, Trace]]:
        """A node's subgraphs that inference walked once, so that their facts hold at every use."""
        for key, graph in node.subgraphs.items():
            traces = [trace for trace in self._steps[node].inner if trace.graph is graph]
            if len(traces) == 1 and not any(step.failure for step in traces[0].steps):
                yield key, traces[0]

    def inside(self, trace: Trace) -> Facts:
        return Facts(self.module, trace, self._walk.symbols, self)

    def apply(self, patch: Patch) -> Change:
        """Apply a patch, drop what it leaves unused, and bring the facts up to date."""
        outputs = [self.fact(value) for value in self.editor.outputs]
        change = self.editor.apply(patch)
        self._reinfer(change)
        if orphans := self._orphans(change, patch):
            change = change.then(self.editor.apply(Patch(remove=orphans)))
        for value, before in zip(self.editor.outputs, outputs):
            if self._contradicts(before, after := self.fact(value)):
                raise PassError(f"it turns the output {value.name!r} from {before} into {after}")
        return change

    def _orphans(self, change: Change, patch: Patch) -> tuple[Node, ...]:
        editor, dead = self.editor, dict[Node, None]()
        pending = [
            *change.added,
            *(editor.producer(value) for node in change.removed for value in node.reads),
        ]
        pending += [editor.producer(value) for value in patch.substitute]
        while pending:
            node = pending.pop()
            if node is None or node in dead or self.op(node).has_effects:
                continue
            results = node.results
            if not any(map(self.is_output, results)) and all(
                reader in dead for value in results for reader in editor.readers(value)
            ):
                dead[node] = None
                pending.extend(map(editor.producer, node.reads))
        return tuple(dead)

    def _reinfer(self, change: Change) -> None:
        """Infer the new nodes, and go on downstream only while that changes a fact."""
        editor = self.editor
        pending = [(editor.position(node), node) for node in change.added]
        queued = set(change.added)
        heapq.heapify(pending)
        while pending:
            node = heapq.heappop(pending)[1]
            for value in self._infer(node):
                for reader in editor.readers(value):
                    if reader not in queued:
                        queued.add(reader)
                        heapq.heappush(pending, (editor.position(reader), reader))

    def _infer(self, node: Node) -> list[Value]:
        """Infer one node, and return the outputs of which we now know something else."""
        symbols_before = len(self._walk.symbols.made)
        step = self._steps[node] = self._walk.infer_node(node)
        if step.failure:
            raise PassError(f"{node.label} can no longer take {self._operands(step)}: {step.failure}")
        # A size that depends on data is the same size as before, and already has a name.
        is_renaming = len(self._walk.symbols.made) > symbols_before
        changed = []
        for value, fact in zip(node.outputs, map(_proved, step.outputs)):
            if value is not None and self._is_news(self.trace.facts.get(value), fact, is_renaming):
                self.trace.facts[value] = fact
                changed.append(value)
        return changed

    def _is_news(self, old: Fact | None, new: Fact, is_renaming: bool) -> bool:
        if old is None or self._contradicts(old, new) or (new.data is not None and old.data is None):
            return True
        if old.shape is None or new.shape is None:
            return new.shape is not None
        return not is_renaming and not self.equal_shapes(old.shape, new.shape)

    def _contradicts(self, old: Fact, new: Fact) -> bool:
        if old.dtype is not None and new.dtype is not None and old.dtype != new.dtype:
            return True
        if old.shape is None or new.shape is None or old.shape == new.shape:
            return False
        return len(old.shape) != len(new.shape) or any(
            self.solver.decide(eq(*pair)) is False for pair in zip(old.shape, new.shape)
        )

    def _operands(self, step: Inferred) -> str:
        return " and ".join(str(self.fact(value)) for value in step.node.inputs if value)


def _proved(fact: Fact) -> Fact:
    return fact if fact.basis is Basis.PROVED else Fact(fact.dtype)
