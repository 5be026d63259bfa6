"""What a rule may ask about a graph while it is being rewritten."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar, overload

import numpy as np

from shapestep.dims import Cond, Dim, Scalar, Shape, eq, format_shape
from shapestep.errors import LoadError, PassError
from shapestep.infer import Inferred, SymbolTable, Trace, Walk
from shapestep.ir import Change, Editor, Module, Node, Patch, Value
from shapestep.ops import Basis, Fact, Op, Site, Unknown, resolve
from shapestep.passes.index import Index
from shapestep.passes.names import Names
from shapestep.passes.storage import Storage
from shapestep_kernels.arrays import Array, DType

KeysOf: TypeAlias = Callable[["Facts", Value], Iterable[Hashable]]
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
        self.solver = trace.solver.fork()
        self.trace: Trace = Trace(trace.graph, self.solver, trace.label, outer.trace if outer else None)
        self.trace.facts.update({value: _proved(fact) for value, fact in trace.facts.items()})
        self.memo: dict[Hashable, Any] = {}
        """A rule's own index, such as the nodes seen so far. It is emptied before each sweep."""
        self._steps = dict(trace.step_of)
        self._shapes: dict[Value, Shape] = {}
        self._indexes: dict[KeysOf, Index] = {}
        self._walk = Walk(module, self.trace, symbols.for_trial(), learns=False)

    # Shapes and contents

    def fact(self, value: Value) -> Fact:
        return self.trace.fact(value)

    def shape(self, value: Value) -> Shape:
        shape = self._shapes.get(value)
        if shape is None:
            shape = self.trace.settled(value).shape
            if shape is None:
                raise Unknown(f"the rank of {value.name!r}")
            self._shapes[value] = shape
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

    def formulas(self, value: Value) -> tuple[Scalar, ...] | None:
        """The elements of a small tensor that varies with the sizes and with nothing else, flattened."""
        formulas = self.fact(value).formulas
        elements = () if formulas is None else formulas.ravel().tolist()
        if not elements or any(element is None for element in elements):
            return None
        return tuple(map(self.solver.simplify, elements))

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

    def would_give(self, node: Node, shape: Shape) -> bool:
        """Whether a node that is not in the graph would work at every valid size and give this shape."""
        step = self._walk.infer_node(node)
        if step.failure or any(need.is_new for need in step.needs):
            return False
        if step.outputs[0].dtype != self.fact(node.output()).dtype:  # In torch, ranks take part in promotion.
            return False
        given = _proved(step.outputs[0]).shape
        return given is not None and self.equal_shapes(given, shape)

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
        return self.editor.is_output(value)

    def has_one_reader(self, value: Value) -> bool:
        """Whether exactly one node reads a value, and it is no output of the graph."""
        return len(self.editor.readers(value)) == 1 and not self.is_output(value)

    def earliest(self, keys_of: KeysOf, key: Hashable, before: Node) -> Value | None:
        """The first value among whose `keys_of` is this key, if it is there by the time that a node runs."""
        index = self._indexes.get(keys_of)
        if index is None:
            index = self._indexes[keys_of] = Index(self.editor, partial(keys_of, self))
        return index.earliest(key, before)

    def unused_without(
        self, readers: Collection[Node], values: Iterable[Value], keeping: Collection[Value] = ()
    ) -> Iterator[Node]:
        """The nodes that nothing would need if `readers` no longer read these values."""
        editor, gone = self.editor, set(readers)
        pending = list(values)
        while pending:
            node = editor.producer(pending.pop())
            if node is None or node in gone:
                continue
            is_needed = any(
                value in keeping or editor.is_output(value) or not editor.is_read_only_by(value, gone)
                for value in node.results
            )
            if not is_needed and not self.op(node).has_effects:
                gone.add(node)
                pending += node.reads
                yield node

    @cached_property
    def storage(self) -> Storage:
        return self.outer.storage if self.outer else Storage(self.module.graph)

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

    def apply(self, patch: Patch, *, infers: bool = True) -> Change:
        """Apply a patch, drop what it leaves unused, and bring the facts up to date.

        Without `infers` the facts stay as they are, and `refresh` must follow for each added node.
        """
        editor = self.editor
        replaced_outputs = {
            old: (new, self.fact(old)) for old, new in patch.substitute.items() if editor.is_output(old)
        }
        wanted = {*patch.substitute.values(), *(value for node in patch.add for value in node.reads)}
        constants = [value for value in wanted if value.constant and not editor.is_used(value)]
        change = editor.apply(patch)
        self._update(patch, change, infers=infers, moves_outputs=bool(replaced_outputs))
        for old, (new, fact) in replaced_outputs.items():
            self._check_output(old, fact, self.fact(new if new.constant else old))
        loose = [value for node in patch.remove for value in node.reads]
        loose += [*patch.substitute, *(value for node in patch.add for value in node.results)]
        if orphans := tuple(self.unused_without((), loose)):
            change = change.then(editor.apply(Patch(remove=orphans)))
        unread = {value for node in change.removed for value in node.reads if not editor.is_used(value)}
        self.storage.book(constants, unread)
        return change

    def _update(self, patch: Patch, change: Change, *, infers: bool, moves_outputs: bool) -> None:
        is_plain = not moves_outputs and all(self._is_as_before(*pair) for pair in patch.substitute.items())
        made = {node.id for node in patch.add}
        edited = {node.id: node for node in change.removed}
        stale = []
        for node in change.added:
            # A node that was only pointed at an equal value gives what it gave.
            is_same = is_plain and node.id not in made and not node.subgraphs
            if is_same or not infers:
                self._steps[node] = Inferred(resolve(node, self.module), self._steps[edited[node.id]].outputs)
            else:
                stale.append(node)
        self.refresh(stale)
        self._file(change)

    def refresh(self, nodes: Sequence[Node]) -> None:
        """Infer these nodes, and go on downstream only while that changes a fact."""
        editor = self.editor
        pending = [(editor.position(node), node) for node in nodes]
        queued = set(nodes)
        heapq.heapify(pending)
        while pending:
            node = heapq.heappop(pending)[1]
            with np.errstate(all="ignore"):
                changed = self._infer(node)
            for reader in (reader for value in changed for reader in editor.readers(value)):
                if reader not in queued:
                    queued.add(reader)
                    heapq.heappush(pending, (editor.position(reader), reader))

    def _check_output(self, value: Value, before: Fact, after: Fact) -> None:
        if self._contradicts(before, after):
            raise PassError(f"it turns the output {value.name!r} from {before} into {after}")

    def _is_as_before(self, old: Value, new: Value) -> bool:
        was, now = self.fact(old), self.fact(new)
        if (was.dtype, was.data is None, was.formulas is None) != (
            now.dtype,
            now.data is None,
            now.formulas is None,
        ):
            return False
        if was.shape is None or now.shape is None or not self.equal_shapes(was.shape, now.shape):
            return False
        if was.data is not None and now.data is not None:
            return was.data is now.data
        return self.formulas(old) == self.formulas(new)

    def _file(self, change: Change) -> None:
        if len(change.positions) > len(change.added):  # The graph was sorted anew.
            self._indexes.clear()
        for index in self._indexes.values():
            index.unfiled += change.added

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
                if self.is_output(value):
                    self._check_output(value, self.fact(value), fact)
                self.trace.facts[value] = fact
                self._shapes.pop(value, None)
                changed.append(value)
        return changed

    def _is_news(self, old: Fact | None, new: Fact, is_renaming: bool) -> bool:
        if old is None or self._contradicts(old, new) or (new.data is not None and old.data is None):
            return True
        if old.shape is None or new.shape is None:
            return new.shape is not None
        if old.formulas is None and old.data is None and new.formulas is not None and not is_renaming:
            return True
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
