"""The records that inference leaves behind."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from shapestep.dims import Cond, Dim, Shape, Solver, all_of, implies, sizes_where, symbol, symbols_of
from shapestep.errors import InternalError
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Fact, Limit, Op, OpTable, Precondition
from shapestep.text import terminal_safe


@dataclass(frozen=True, slots=True)
class Diagnostic:
    severity: Literal["error", "warning", "note"]
    node: Node | None
    message: str
    offers: Sequence[Mapping[str, int]] = ()
    """Ways out, each ready for `override(dims=...)`. The model was inferred at each without an error."""
    cause: Sequence[Value] = ()
    """The tensors through which the sizes at fault came here from the inputs."""

    @property
    def nearest(self) -> dict[str, list[int]]:
        """The sizes that the offers give each symbol."""
        names = dict.fromkeys(name for offer in self.offers for name in offer)
        return {name: sorted({offer[name] for offer in self.offers if name in offer}) for name in names}

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self.severity}: {self.message}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "severity": self.severity,
            "node": self.node.name if self.node else None,
            "message": self.message,
        } | ({"offers": [*map(dict, self.offers)]} if self.offers else {})


@dataclass(frozen=True, slots=True)
class Requirement:
    """A condition on the sizes, and the node that fails without it."""

    condition: Cond
    node: Node | None
    why: str

    @property
    def source(self) -> str:
        text = (f"{self.node.label}: {self.why}" if self.node else self.why) + self._reassurance()
        return f"{text} ({self.node.source})" if self.node and self.node.source else text

    def _reassurance(self) -> str:
        """What exact arithmetic would always meet, rounding may still break, but only at huge sizes."""
        names = symbols_of(self.condition)
        if len(names) != 1 or "f32(" not in str(self.condition):
            return ""
        (name,) = names
        last = sizes_where([self.condition], name).unbroken_up_to
        return (
            f". It holds for all {name} up to {last:,}; float32 rounding may break it beyond" if last else ""
        )

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self.condition} ({self.source})"


@dataclass(frozen=True, slots=True)
class DataSymbol:
    """A size that no formula of the input sizes can give."""

    name: str
    node: Node
    why: str
    at_least: Dim
    at_most: Dim | None

    @property
    def bounds(self) -> list[Cond]:
        """What holds of this size, put so that it implies nothing about any other."""
        size, most = symbol(self.name), self.at_most
        if most is None:
            return [size >= self.at_least]
        return [size >= self.at_least, implies(all_of(most >= self.at_least, most >= 0), size <= most)]

    @property
    def description(self) -> str:
        bounds = f"at least {self.at_least}" if self.at_most is None else f"{self.at_least} to {self.at_most}"
        return f"{self.why} at {self.node.label}; {bounds}"

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self.name}: {self.description}"


@dataclass(slots=True, eq=False)
class Inferred:
    """What inference found at one node."""

    op: Op
    outputs: Sequence[Fact]
    needs: Sequence[Precondition] = ()
    limits: Sequence[Limit] = ()
    warnings: Sequence[str] = ()
    failure: str | None = None
    """The rule's words for the requirement that is false here."""
    crash: InternalError | None = None
    """Set if the failure is a bug in the rule, and not a fault of the model."""
    lacking: str | None = None
    """What the rule would have had to know to give a rank."""
    blocked_by: Node | None = None
    """The failing node that keeps this one from ever running."""
    inner: Sequence[Trace] = ()
    is_local: bool = True
    """False if it rests on more than its inputs' facts, such as the nodes that make them."""
    has_open_question: bool = False
    """Whether the rule asked something that the symbols left open, and that numbers might settle."""

    @property
    def node(self) -> Node:
        return self.op.node


@dataclass(eq=False)
class Trace:
    """The walk over one graph: the model's, or a subgraph at one of its uses."""

    graph: Graph
    solver: Solver
    """What is known of the sizes wherever this graph runs."""
    label: str = ""
    outer: Trace | None = None
    facts: dict[Value, Fact] = field(default_factory=dict)
    steps: list[Inferred] = field(default_factory=list)
    holder: Node | None = None
    """The node that runs this subgraph."""
    when: Cond | None = True
    """The sizes at which that node runs it, or None if data decides."""
    repeats: bool = False
    """Whether it is a loop's body."""
    made: Sequence[str] = ()
    """The data-dependent sizes that were named inside this subgraph."""
    ops: OpTable = field(default_factory=lambda: OpTable.current)
    """The op definitions. A trace inside another has those of the outer one."""

    def __post_init__(self) -> None:
        if self.outer is not None:
            self.ops = self.outer.ops

    def fact(self, value: Value) -> Fact:
        """What is known of any value that this graph can see."""
        fact = self.facts.get(value)
        if fact is not None:
            return fact
        if value.constant is not None:
            fact = Fact.of(value.constant)
        elif value.is_state:
            shape = value.declared.shape
            sizes = tuple(dim for dim in shape or () if isinstance(dim, int))
            fact = Fact(value.declared.dtype, sizes if sizes == shape else None)
        else:
            return Fact(value.declared.dtype) if self.outer is None else self.outer.fact(value)
        self.facts[value] = fact
        return fact

    @cached_property
    def step_of(self) -> Mapping[Node, Inferred]:
        """The steps of a finished walk, by node."""
        return {step.node: step for step in self.steps}

    @cached_property
    def shape_numbers(self) -> Mapping[Fact | None, int]:
        """A number for each fact of a finished walk that has a shape. Equal shapes share theirs."""
        numbers: dict[Shape, int] = {}
        facts = dict.fromkeys(self.facts.values())
        return {f: numbers.setdefault(f.shape, len(numbers)) for f in facts if f.shape is not None}

    def settled(self, value: Value) -> Fact:
        """A value's fact, simplified under everything that the finished walk has learnt."""
        return self.simplified(self.fact(value))

    def simplified(self, fact: Fact) -> Fact:
        fact = fact.decided(self.solver)
        if fact.shape is None or fact.data is not None:
            return fact
        shape = tuple([dim if type(dim) is int else self.solver.simplify(dim) for dim in fact.shape])
        return fact if shape == fact.shape else replace(fact, shape=shape)

    def all_traces(self) -> Iterator[Trace]:
        """This trace and every one inside it."""
        yield self
        for step in self.steps:
            for inner in step.inner:
                yield from inner.all_traces()

    def formulas(self) -> Iterator[Dim | Cond]:
        """Every dim, requirement, limit and branch condition, in subgraphs too."""
        for _, step in self.all_steps():
            yield from (need.condition for need in step.needs)
            open_ended = (*(limit.condition for limit in step.limits), *(inner.when for inner in step.inner))
            yield from (condition for condition in open_ended if condition is not None)
            for fact in step.outputs:
                yield from fact.shape or ()
                yield from [fact.sequence.length] if fact.sequence else ()
                yield from [fact.choice.condition] if fact.choice else ()

    @property
    def path(self) -> list[Trace]:
        """The subgraphs from the main graph down to this one."""
        return [] if self.outer is None else [*self.outer.path, self]

    @property
    def reached_when(self) -> Cond | None:
        """The sizes at which a run of the model gets here, or None if data decides."""
        conditions = [trace.when for trace in self.path]
        return None if None in conditions else all_of(*(c for c in conditions if c is not None))

    def all_steps(self) -> Iterator[tuple[Trace, Inferred]]:
        """Every step with the trace it belongs to; those inside a node come before the node's own."""
        for step in self.steps:
            for inner in step.inner:
                yield from inner.all_steps()
            yield self, step
