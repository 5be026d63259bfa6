"""What a repair rule may ask about its node, and what it may decide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Protocol, TypeAlias

from shapestep.dims import Cond, Dim, Expr, Solver, symbols_of
from shapestep.ir import Node, Patch, Value
from shapestep.ops import Fact, Op, ShapeContext
from shapestep.repair.axes import Axis, choices_in, sizes_of
from shapestep.repair.export import Export
from shapestep.repair.readings import ChoicePoint, ChoiceStack, Conflict, Reading
from shapestep.repair.writer import Build, SizeWriter
from shapestep_kernels.arrays import Array

Replace: TypeAlias = Callable[[SizeWriter], Patch]


@dataclass(eq=False)
class Edit:
    """How one node is to change: some of its operands, or all of it."""

    rule: str = ""
    reasons: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    operands: dict[int, Build] = field(default_factory=dict)
    replacement: Replace | None = None
    tables: list[Dim] = field(default_factory=list)
    """The sizes to which it slices tables."""


class RepairState(Protocol):
    """What the walk knows by the time that it reaches a node."""

    export: Export
    choices: ChoiceStack
    constants: set[Value]
    """The values that depend on no input."""
    joined: dict[Dim, Sequence[Axis]]
    """The parts of each axis that a Concat has made, by its size."""
    reductions: dict[Value, tuple[Dim, bool]]
    """For a sum or a mean over dynamic axes: how many elements went into it, and whether it is a mean."""
    found_indices: dict[Value, Axis]
    """For the result of an ArgMax or a TopK, and what is computed from it: the axis that was searched."""

    @property
    def solver(self) -> Solver: ...
    def axes(self, value: Value) -> list[Axis]: ...
    def formulas_of(self, number: int) -> list[Expr]: ...
    def has_static(self, number: int) -> bool: ...
    def baked_sizes(self) -> list[Expr]: ...
    def sizes_on(self, place: int, rank: int) -> set[Dim]: ...
    def volumes(self) -> list[Dim]: ...
    def factors_of(self, size: Dim) -> tuple[Dim, ...]: ...
    def operands_of(self, node: Node) -> ShapeContext: ...
    def assume(self, condition: Cond, choices: set[ChoicePoint] | None = None) -> None: ...


class RepairContext:
    """One node during the walk. A rule that decides nothing leaves the node as it is."""

    def __init__(self, op: Op, position: int, operands: ShapeContext, state: RepairState) -> None:
        self.node: Node = op.node
        self.operands = operands
        """With formulas, as in `op.axis(at.operands)`."""
        self.state, self.export = state, state.export
        self.batch = state.export.unit_batch
        self.edit = Edit()
        self.own_choices: list[ChoicePoint] = []
        self.new_operands: dict[int, tuple[Fact, list[Axis]]] = {}
        self.results: list[list[Axis]] | None = None
        self._position = position

    # Asking

    def axes(self, index: int) -> list[Axis]:
        return (
            self.new_operands[index][1]
            if index in self.new_operands
            else self.state.axes(self.node.input(index))
        )

    def number(self, size: Dim) -> int:
        return self.export.number(size)

    def is_constant(self, index: int) -> bool:
        return self.operands.has(index) and self.node.input(index) in self.state.constants

    def constant(self, index: int) -> Array | None:
        return self.export.array(self.node.input(index)) if self.is_constant(index) else None

    def formulas_of(self, number: int, like: Dim | None = None) -> list[Expr]:
        """The dynamic sizes so far that were this number. With `like`, only those of the same symbols."""
        found = self.state.formulas_of(number)
        return found if like is None else [each for each in found if each.symbols <= symbols_of(like)]

    def simplify(self, size: Dim) -> Dim:
        return self.state.solver.simplify(size)

    # Deciding

    def choose(
        self,
        label: str,
        subject: str,
        readings: Sequence[Reading],
        *axes: Axis,
        is_guess: bool = True,
        name: str = "",
    ) -> Reading:
        """The reading in force. `label` tells the node's choices apart, and `axes` are what they rest on.

        Nodes that give the same `name` share one choice.
        """
        distinct: dict[object, Reading] = {}
        for reading in sorted(readings, key=lambda reading: not reading.is_plausible):
            distinct.setdefault(
                tuple(map(self.simplify, reading.sizes)) if is_guess else reading.text, reading
            )
        readings = list(distinct.values())
        if len(readings) == 1:
            return readings[0]
        graph, node = self.export.module.graph, self.node
        readers = frozenset(reader.op for value in node.results for reader in graph.consumers.get(value, ()))
        pattern = node.op, label, tuple(reading.text for reading in readings), readers
        name = name or f"{node.output().name}:{label}"
        choice = ChoicePoint(
            name, self._position, f"{node.label}: {subject}", readings, pattern, is_guess, []
        )
        choice.culprits = {earlier for earlier in choices_in(axes) if earlier.is_guess}
        self.own_choices.append(choice := self.state.choices.push(choice))
        return choice.reading

    def set_operand(self, index: int, axes: Sequence[Axis], build: Build) -> None:
        """Give the node another tensor."""
        self.new_operands[index] = Fact(self.operands.fact(index).dtype, sizes_of(axes)), list(axes)
        self.edit.operands[index] = build

    def set_sizes(self, index: int, sizes: Sequence[Dim]) -> None:
        """Give an operand that lists sizes other ones."""
        dtype, shape = self.operands.dtype(index), self.operands.fact(index).static_shape
        self.new_operands[index] = Fact.holding(dtype, sizes, shape), self.axes(index)
        self.edit.operands[index] = lambda writer: (
            writer.emit.cast(writer.vector(sizes), dtype) if shape else writer.scalar(sizes[0], dtype)
        )

    def set_results(self, *results: Sequence[Axis], replacement: Replace | None = None) -> None:
        """State the node's results in place of its shape rule. `replacement` makes nodes that give them."""
        self.results = [list(axes) for axes in results]
        self.edit.replacement = replacement

    def explain(
        self, rule: str, reason: str, assumption: str | None = None, *, is_assumed: bool = False
    ) -> None:
        """Say what a change does, and what it takes for granted. With `is_assumed`, the two are the same."""
        self.edit.rule = self.edit.rule or rule
        self.edit.reasons.append(reason)
        if assumption or is_assumed:
            self.edit.assumptions.append(assumption or reason)

    def refuse(self, why: str, *axes: Axis) -> NoReturn:
        """Rule out the readings that led to these axes."""
        raise Conflict(self.node, why, [*choices_in(axes), *self.own_choices])
