"""What a rule may ask about a graph while it is being rewritten."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cached_property, partial
from typing import TypeAlias, TypeVar, overload

from shapestep.dims import Cond, Dim, Scalar, Shape, format_shape
from shapestep.errors import FileChangedError, LoadError
from shapestep.infer import SymbolTable, Trace, Walk
from shapestep.ir import Editor, Module, Node, Value
from shapestep.ops import Basis, Fact, Op, ShapeContext, Unknown
from shapestep.rewriting.index import ValueIndex
from shapestep.rewriting.names import NameSupply
from shapestep.rewriting.storage import Storage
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
        self.trace: Trace = Trace(
            trace.graph, self.solver, trace.label, outer.trace if outer else None, ops=trace.ops
        )
        self.trace.facts.update({value: proved(fact) for value, fact in trace.facts.items()})
        self._analyses: dict[Hashable, object] = {}
        self._steps = dict(trace.step_of)
        self._shapes: dict[Value, Shape] = {}
        self._indexes: dict[KeysOf, ValueIndex] = {}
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
        except FileChangedError:
            raise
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
        given = proved(step.outputs[0]).shape
        return given is not None and self.equal_shapes(given, shape)

    # Structure

    def op(self, node: Node) -> Op:
        return self._steps[node].op

    def at(self, op: Op) -> ShapeContext:
        """The operands from which an op reads its parameters, as in `op.permutation(facts.at(op))`."""
        return ShapeContext(op.node, self._walk)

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
        """The first value to which `keys_of` gives this key, if it is defined before a node."""
        index = self._indexes.get(keys_of)
        if index is None:
            index = self._indexes[keys_of] = ValueIndex(self.editor, partial(keys_of, self))
        return index.earliest(key, before)

    def analyzed(self, key: Hashable, compute: Callable[[], object]) -> object:
        """The result of a declared `analysis`, computed if this sweep has not asked for it yet."""
        if key not in self._analyses:
            self._analyses[key] = compute()
        return self._analyses[key]

    def unused_without(
        self, readers: Collection[Node], values: Iterable[Value], keeping: Collection[Value] = ()
    ) -> Iterator[Node]:
        """Liveness: the nodes that would be dead if `readers` no longer read these values."""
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
    def _names(self) -> NameSupply:
        return NameSupply(self.module.graph)


def proved(fact: Fact) -> Fact:
    """The fact itself if it is proved, and else only its type."""
    return fact if fact.basis is Basis.PROVED else Fact(fact.dtype)
