"""Shape inference with the dims freed, in which each baked number is read as a formula.

A rule proposes the readings of its node's numbers. When a later node would freeze a dim, the walk jumps
back to the latest choice that has a part in that, and goes on from there with the next reading.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapestep.dims import Cond, Dim, Expr, Shape, Solver, eq, evaluate, product, symbol, symbols_of
from shapestep.heap import collector_paused
from shapestep.infer import Inferred, Trace, Walk
from shapestep.ir import Node, Value
from shapestep.ops import Basis, Broken, Fact, Op, Precondition, ShapeContext, Unknown
from shapestep.ops.control import Nesting
from shapestep.ops.layout import Reshape
from shapestep.ops.linear import Dense
from shapestep.ops.linear.matmul import MatrixProduct
from shapestep.ops.spatial import Windowed
from shapestep.repair.axes import Axis, choices_in, sizes_of
from shapestep.repair.context import Edit, RepairContext
from shapestep.repair.export import Export
from shapestep.repair.following import followed, require_separate_rows
from shapestep.repair.freedom import Freedom, freedom_under, holds
from shapestep.repair.readings import ChoicePoint, ChoiceStack, Conflict
from shapestep.repair.rules import apply_rules

_MOST_BACKJUMPS = 200


class SecondExport(NamedTuple):
    """The shapes that our tensors have in an export of the same graph at other sizes."""

    sizes: Mapping[str, int]
    shapes: Mapping[Value, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class RepairPlan:
    """Readings under which no node freezes a dim, and the edits that carry them out."""

    edits: dict[Node, Edit]
    choices: dict[str, ChoicePoint]
    axes: dict[Value, list[Axis]]
    """Of the tensors that have a dynamic size, in graph order."""
    conditions: list[Cond]
    solver: Solver
    restricting: set[ChoicePoint]
    """The choices that have a part in a condition. Another reading of one may need less."""
    constants: set[Value]


class _Assumed(NamedTuple):
    position: int
    condition: Cond
    solver: Solver
    """It knows this condition and all before it."""
    choices: set[ChoicePoint]


class RepairWalk:
    def __init__(
        self, export: Export, choices: ChoiceStack, second: SecondExport | None = None, *, ties: bool = False
    ) -> None:
        """With `ties`, a node may demand that two freed dims be equal even if a guess has a part in that."""
        self.export, self.choices = export, choices
        self.constants: set[Value] = set()
        self.joined: dict[Dim, Sequence[Axis]] = {}
        self.reductions: dict[Value, tuple[Dim, bool]] = {}
        self.found_indices: dict[Value, Axis] = {}
        self._second, self._ties = second, ties
        self._graph, self._static = export.module.graph, export.inference.trace
        solver = Solver()
        for condition in (*(symbol(name) >= 1 for name in export.sizes), *export.inputs.conditions):
            solver.assume(condition)
        self._assumed = [_Assumed(-1, True, solver, set())]
        self._trace = Trace(self._graph, solver)
        self._walk = Walk(export.module, self._trace, export.inference.symbol_table.for_trial(), learns=False)
        self._axes: dict[Value, list[Axis]] = {}
        self._edits: dict[Node, Edit] = {}
        self._first_seen: dict[Expr, int] = {}
        self._factors: dict[Dim, tuple[Dim, ...]] = {}
        self._position = -1

    @collector_paused()
    def run(self) -> RepairPlan:
        """Raises the conflict that the search got furthest with, if no readings fit."""
        for value in self._graph.inputs:
            fact = self.export.inputs.fact(value)
            self._record(value, fact, [Axis.of(size) for size in fact.shape or ()])
        nodes, jumps = self._graph.nodes, 0
        furthest: tuple[int, Conflict] | None = None
        self._position = 0
        while self._position < len(nodes):
            self.export.progress("Reading the baked numbers", self._position, len(nodes))
            try:
                with np.errstate(all="ignore"):
                    self._visit(nodes[self._position])
                self._position += 1
            except Conflict as conflict:
                if furthest is None or self._position > furthest[0]:
                    furthest, jumps = (self._position, conflict), 0
                jumps += 1
                if jumps > _MOST_BACKJUMPS or (position := self.choices.backjump(conflict.culprits)) is None:
                    raise furthest[1] from None
                self._rewind(position)
        conditions = [each.condition for each in self._assumed[1:]]
        restricting = {choice for each in self._assumed for choice in each.choices}
        return RepairPlan(
            self._edits, self.choices.made, self._axes, conditions, self.solver, restricting, self.constants
        )

    # What rules may ask

    @property
    def solver(self) -> Solver:
        return self._assumed[-1].solver

    def axes(self, value: Value) -> list[Axis]:
        if (axes := self._axes.get(value)) is None:
            return [Axis.of(size) for size in self._trace.fact(value).shape or ()]
        if len(self._assumed) == 1:
            return list(axes)
        simplify = self.solver.simplify
        return [Axis(simplify(a.size), a.factors, a.choices) if a.is_dynamic else a for a in axes]

    def baked_sizes(self) -> list[Expr]:
        """The dynamic sizes so far that a number in the file may stand for."""
        return [
            each
            for each in dict.fromkeys(map(self.solver.simplify, self._first_seen))
            if isinstance(each, Expr)
        ]

    def formulas_of(self, number: int) -> list[Expr]:
        return [each for each in self.baked_sizes() if self.export.number(each) == number]

    def has_static(self, number: int) -> bool:
        """Whether some dynamic tensor so far has a static axis of this size."""
        return any(axis.size == number for axes in self._axes.values() for axis in axes)

    def sizes_on(self, place: int, rank: int) -> set[Dim]:
        """The sizes that tensors of a rank have had on an axis."""
        return {self.solver.simplify(axes[place].size) for axes in self._axes.values() if len(axes) == rank}

    def volumes(self) -> list[Dim]:
        """How many elements the dynamic tensors so far have, with and without their first axis."""
        shapes = {sizes_of(axes) for axes in self._axes.values()}
        found = {product(shape[first:]) for shape in shapes for first in (0, 1)}
        return sorted((each for each in found if self.export.knows(each)), key=str)

    def factors_of(self, size: Dim) -> tuple[Dim, ...]:
        """As an earlier axis of this size had them."""
        return self._factors.get(size) or Axis.of(size).factors

    def operands_of(self, node: Node) -> ShapeContext:
        return ShapeContext(node, self._walk)

    def assume(self, condition: Cond, choices: set[ChoicePoint] | None = None) -> None:
        if not self.solver.proves(condition):
            solver = self.solver.fork()
            solver.assume(condition)
            self._assumed.append(_Assumed(self._position, condition, solver, choices or set()))
            self._trace.solver = self._walk.solver = solver

    # The walk

    def _rewind(self, position: int) -> None:
        for node in self._graph.nodes[position : self._position + 1]:
            self._edits.pop(node, None)
            for value in node.results:
                self._axes.pop(value, None)
                self.reductions.pop(value, None)
                self.found_indices.pop(value, None)
                self.constants.discard(value)
        self._assumed = [each for each in self._assumed if each.position < position]
        self._trace.solver = self._walk.solver = self.solver
        self._first_seen = {size: at for size, at in self._first_seen.items() if at < position}
        self._position = position

    def _visit(self, node: Node) -> None:
        static, facts = self._static.step_of[node], [self._trace.fact(value) for value in node.reads]
        self.constants.update(value for value, fact in zip(node.reads, facts) if fact.data is not None)
        if static.op.is_pure and self.constants.issuperset(node.reads):
            self.constants.update(node.results)
            self._trace.facts.update((value, self._static.fact(value)) for value in node.results)
            return
        op = static.op
        at = RepairContext(op, self._position, self.operands_of(node), self)
        if all(map(self._is_known, facts)):
            try:
                apply_rules(op, at)
            except Unknown:  # An operand depends on data, so it holds no baked size.
                at = RepairContext(op, self._position, at.operands, self)
            except Broken as broken:
                at.refuse(str(broken), *(axis for value in node.reads for axis in self.axes(value)))
        operands = [at.axes(index) for index, value in enumerate(node.inputs) if value]
        if at.results is None:
            outputs = [
                fact for value, fact in zip(node.outputs, self._inferred(op, at, operands).outputs) if value
            ]
            results = [followed(op, at, operands, fact.shape or ()) for fact in outputs]
        else:
            results = at.results
            outputs = [
                Fact(self._static.fact(v).dtype, sizes_of(axes)) for v, axes in zip(node.results, results)
            ]
        if at.batch:
            require_separate_rows(op, at, operands, results)
        for value, fact, axes in zip(node.results, outputs, results):
            if at.own_choices:
                axes = [_resting_on(axis, at.own_choices) for axis in axes]
            self._require_like_second(at, value, axes)
            self._record(value, fact, axes)
        if at.edit.operands or at.edit.replacement:
            self._edits[node] = at.edit

    def _is_known(self, fact: Fact) -> bool:
        """Whether a tensor's sizes follow from the inputs' alone. A sequence has none for a rule to read."""
        return fact.sequence is not None if fact.shape is None else all(map(self.export.knows, fact.shape))

    def _record(self, value: Value, fact: Fact, axes: list[Axis]) -> None:
        self._trace.facts[value] = fact
        for axis in axes:
            if not axis.is_dynamic:
                continue
            self._axes[value] = axes
            if len(axis.factors) > 1:
                self._factors[axis.size] = axis.factors
            for size in (axis.size, *axis.factors):
                is_baked = isinstance(size, Expr) and size.symbols <= self.export.baked.keys()
                if isinstance(size, Expr) and is_baked and self.export.unit_batch not in size.symbols:
                    self._first_seen.setdefault(size, self._position)

    def _inferred(self, op: Op, at: RepairContext, operands: list[list[Axis]]) -> Inferred:
        node, every = op.node, [axis for axes in operands for axis in axes]
        if at.new_operands:
            stand_ins = {index: replace(node.input(index), constant=None) for index in at.new_operands}
            self._trace.facts.update((stand_ins[index], fact) for index, (fact, _) in at.new_operands.items())
            node = replace(node, inputs=tuple(stand_ins.get(index, v) for index, v in enumerate(node.inputs)))
        step = self._walk.infer_node(node)
        if step.failure:
            at.refuse(step.failure, *every)
        if needs := [need for need in step.needs if need.is_new]:
            for need in needs:
                self._accept(op, at, need, every)
            step = self._walk.infer_node(node)
        is_lost = any(
            fact.basis is Basis.UNVERIFIED or (fact.shape is None and fact.sequence is None)
            for fact in step.outputs
        )
        if is_lost and any(axis.is_dynamic for axis in every):
            at.refuse("its result's shape is not known at other sizes", *every)
        return step

    def _accept(self, op: Op, at: RepairContext, need: Precondition, every: list[Axis]) -> None:
        """Take what a node needs as a requirement, unless it freezes a dim."""
        export, condition, sides = self.export, need.condition, need.sides
        names = symbols_of(condition)
        if not names <= export.sizes.keys():
            return
        # Sizes that were equal are meant to be so, and not to broadcast. If one was 1, it must stay 1.
        were_equal = sides is not None and export.number(sides[0]) == export.number(sides[1])
        condition = eq(*sides) if sides and were_equal else condition
        culprits = {choice for choice in (*choices_in(every), *at.own_choices) if choice.symbols & names}
        if names & export.baked.keys():
            is_frozen = sides is not None and not (were_equal and all(map(symbols_of, sides)))
            freedom = Freedom.FROZEN if is_frozen else freedom_under(condition, export.sizes)
            is_acceptable = {
                Freedom.FREE: True,
                Freedom.CAPPED: not isinstance(op, MatrixProduct | Dense | Windowed | Reshape),
                Freedom.TIED: self._ties or not culprits,
                Freedom.FROZEN: False,
            }[freedom]
            # A body that reads its input up to the exported size would ignore the rest of a longer one.
            is_short = any(
                not holds(condition, {**export.sizes, n: export.sizes[n] - 1})
                for n in names
                if export.sizes[n] > 2
            )
            if not is_acceptable or (is_short and isinstance(op, Nesting)):
                raise Conflict(
                    op.node,
                    f"it needs {condition}, since {need.why}",
                    culprits,
                    is_tie=freedom is Freedom.TIED,
                )
        self.assume(condition, culprits)

    def _require_like_second(self, at: RepairContext, value: Value, axes: list[Axis]) -> None:
        if self._second is None or (shape := self._second.shapes.get(value)) is None:
            return
        sizes: Shape = sizes_of(axes)
        if all(map(self.export.knows, sizes)):
            for axis, size in zip(axes, shape):
                if evaluate(axis.size, self._second.sizes) != size:
                    at.refuse(f"its result is {list(shape)} in the second export", *axes)


def _resting_on(axis: Axis, choices: list[ChoicePoint]) -> Axis:
    names = symbols_of(axis.size)
    return axis._replace(choices=axis.choices | {choice for choice in choices if choice.symbols & names})
