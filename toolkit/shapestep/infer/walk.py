"""The inference walk: apply each node's shape rule in order, and keep what it finds."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from shapestep.dims import Cond, Dim, Expr, Scalar, complexity, identifier, negate, symbol
from shapestep.dims.rewriting import depth
from shapestep.errors import InternalError, LoadError, ShapestepError
from shapestep.infer.cases import by_cases
from shapestep.infer.folding import can_fold, folded
from shapestep.infer.index_bounds import IndexBounds
from shapestep.infer.lifting import lift_common_needs, lift_needs
from shapestep.infer.numbering import RuleNumbering
from shapestep.infer.trace import DataSymbol, Inferred, Trace
from shapestep.ir import Graph, Module, Node, Value
from shapestep.ops import Basis, Broken, Fact, Op, ShapeContext, Unknown
from shapestep.ops.control import If
from shapestep.ops.core.claims import claimed_outputs
from shapestep.ops.core.shape_context import PerIteration, TableIndices
from shapestep.ops.signatures import check_signature
from shapestep.progress import Progress, unwatched

LARGEST_FORMULA = 400
"""A dim with more terms than this becomes a named symbol, so that no formula grows without bound."""

_DEEPEST_FORMULA = 80  # Well within Python's stack, and within what `parse_dim` reads back.


class SymbolTable:
    """Hands out names for data-dependent sizes, and remembers where each came from."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.made: dict[str, DataSymbol] = {}
        self._taken = dict.fromkeys(taken, 0)
        self._uses: dict[str, int] = {}
        self._prefix = ""

    def for_trial(self) -> SymbolTable:
        """A table whose names clash with none of ours, and whose symbols we do not remember."""
        trial = copy.copy(self)
        trial.made, trial._prefix = {}, "trial_"
        return trial

    def new_name(self, wanted: str) -> str:
        stem = identifier(self._prefix + wanted)
        while True:
            uses = self._uses[stem] = self._uses.get(stem, 0) + 1
            name = stem if uses == 1 else f"{stem}_{uses}"
            if name not in self._taken:
                self._taken[name] = len(self._taken) + 1
                return name

    def is_newer(self, name: str, than: str) -> bool:
        return self._taken.get(name, 0) > self._taken[than]


class Walk:
    """Infers the nodes of one graph. It is the `InferenceScope` of their shape contexts."""

    def __init__(self, module: Module, trace: Trace, symbols: SymbolTable, *, learns: bool = True) -> None:
        self.module = module
        self.learns = learns
        self.trace = trace
        self.solver = trace.solver
        self.symbols = symbols
        self.trials = 0
        self.claimed: dict[str, Dim] = {}
        self._inner: list[Trace] = []
        self._index_bounds: IndexBounds | None = None
        """Only for the walk of a whole graph. Nodes that are inferred on their own have no past to follow."""
        self._drawn: dict[tuple[str, tuple[Value | None, ...]], Inferred] = {}
        self._all_proved = not trace.facts and trace.outer is None

    def run(
        self, inputs: Sequence[Fact], progress: Progress = unwatched, numbering: RuleNumbering | None = None
    ) -> list[Fact]:
        """Infer the whole graph, and return the facts about its outputs."""
        trace = self.trace
        self._index_bounds = None if self.trials else IndexBounds(self, trace)
        trace.facts.update(zip(trace.graph.inputs, inputs))
        blocked: dict[Value, Node] = {}
        numbering = numbering or RuleNumbering(self.module, trace, self.symbols.made)
        with np.errstate(all="ignore"):
            for index, node in enumerate(trace.graph.nodes):
                if not index % 256:
                    progress("Inferring shapes", index, len(trace.graph.nodes))
                cause = next((blocked[v] for v in node.reads if v in blocked), None) if blocked else None
                if cause is None:
                    step = numbering.step(node, self.infer_node)
                else:
                    step = self._unreached(node, cause)
                trace.steps.append(step)
                if step.failure or cause:
                    blocked.update(dict.fromkeys(node.results, cause or node))
                for value, fact in zip(node.outputs, step.outputs):
                    if value is not None:
                        trace.facts[value] = fact
        return [trace.fact(value) for value in trace.graph.outputs]

    def infer_node(self, node: Node) -> Inferred:
        """Apply one node's rule to the facts so far. A failure is a result, not an exception."""
        op, context = self.trace.ops.resolve(node, self.module), ShapeContext(node, self)
        basis = op.basis if self._all_proved else max(op.basis, self._basis_of(node.reads))
        if basis is Basis.UNVERIFIED:  # What rests on a guess must not become a requirement.
            context.solver = self.solver.fork()
        if self._drawn and (twin := self._twin(op)):
            return Inferred(op, twin.outputs, is_local=False)
        step, symbols_before = Inferred(op, ()), len(self.symbols.made)
        try:
            facts = list(by_cases(partial(self._applied, op), context))
        except (Unknown, LoadError) as lacking:
            facts, step.lacking = [], str(lacking)
        except Broken as failure:
            facts, step.failure = [], str(failure)
        except ShapestepError:
            raise
        except Exception as error:
            step.crash = _as_internal(error, f"the shape rule of {node.label}")
            facts, step.failure = [], str(step.crash)
        facts.extend(_without_shape(op, context, index) for index in range(len(facts), len(node.outputs)))
        if basis is Basis.UNVERIFIED and _file_knows_more(node, facts):
            facts, step.lacking = claimed_outputs(context, self.module), None
        if self._inner:
            step.inner, self._inner = self._inner, []
            basis = max([basis, *(t.fact(v).basis for t in step.inner for v in t.graph.outputs)])
        if basis:
            self._all_proved = False
            facts = [replace(fact, basis=max(basis, fact.basis)) for fact in facts]
        if basis is Basis.UNVERIFIED and not step.crash:
            context.needs.clear()
            context.limits.clear()
            if step.failure:
                context.warn(f"If the shapes stored in the file are right, it fails: {step.failure}.")
                step.failure = None
        step.outputs, step.needs, step.warnings = facts, context.needs or (), context.warnings or ()
        step.limits = context.limits or ()
        step.is_local, step.has_open_question = context.is_local, context.has_open_question
        if len(self.symbols.made) > symbols_before and self.learns and not step.inner and op.is_pure:
            self._drawn[node.op, node.inputs] = step
        return step

    def _applied(self, op: Op, context: ShapeContext) -> list[Fact]:
        check_signature(op, context)
        facts = op.infer(context)
        if self._inner and isinstance(op, If):
            lift_common_needs(context, self._inner)
        return [self._tidied(context, fact) for fact in self._folded(op, context, facts)]

    def fact(self, value: Value) -> Fact:
        return self.trace.fact(value)

    def op_making(self, value: Value) -> Op | None:
        trace: Trace | None = self.trace
        while trace is not None and value not in trace.graph.producers:
            trace = trace.outer
        return None if trace is None else self.trace.ops.resolve(trace.graph.producers[value], self.module)

    def bound_indices(self, context: ShapeContext, lookup: TableIndices) -> None:
        if self._index_bounds is not None:
            context.is_local = False
            self._index_bounds.require_inside(context, lookup)

    def fresh(self, context: ShapeContext, name: str, why: str, at_least: Dim, at_most: Dim | None) -> Expr:
        name = self.symbols.new_name(name)
        self.symbols.made[name] = DataSymbol(name, context.node, why, at_least, at_most)
        size = symbol(name)
        context.solver.introduce(size, at_least, at_most)
        return size

    def is_newer(self, name: str, than: str) -> bool:
        return self.symbols.is_newer(name, than)

    def descend(
        self,
        context: ShapeContext,
        graph: Graph,
        inputs: Sequence[Fact],
        label: str,
        when: Cond | None,
        trial: bool,
        each: PerIteration | None,
    ) -> list[Fact] | None:
        solver = context.solver.fork()
        if when is not None:
            solver.assume(when)
        if each is not None:
            solver.assume(each.given)
        trace = Trace(
            graph, solver, label, self.trace, holder=context.node, when=when, repeats=each is not None
        )
        walk = Walk(self.module, trace, self.symbols.for_trial() if trial else self.symbols)
        walk.trials, walk.claimed = self.trials + trial, dict(self.claimed)
        before = len(walk.symbols.made)
        outputs = walk.run(inputs)
        trace.made = list(islice(reversed(walk.symbols.made), len(walk.symbols.made) - before))
        failed = next((step for step in trace.steps if step.failure), None)
        if not trial:
            self._inner.append(trace)
        if crash := next((step.crash for step in trace.steps if step.crash), None):
            raise crash  # A bug of ours says nothing about the sizes at which the graph can run.
        if trial:
            return None if failed else outputs
        lift_needs(context, trace, each)
        if failed is None:
            return outputs
        why = f"{failed.node.label} in {label} fails: {failed.failure}"
        if when is None:
            context.warn(f"If the data leads there, {why}.")
        else:
            context.require(negate(when), why, origin=failed.node)
        return None

    def _twin(self, op: Op) -> Inferred | None:
        """An earlier node that does the same to the same values, and so has the same data-dependent sizes."""
        node = op.node
        twin = self._drawn.get((node.op, node.inputs))
        is_same = twin and (type(twin.op), twin.node.attrs, len(twin.outputs)) == (
            type(op),
            node.attrs,
            len(node.outputs),
        )
        return twin if is_same else None

    def _unreached(self, node: Node, cause: Node) -> Inferred:
        """What follows a failure never runs, so anything said of its shapes would be noise."""
        op, context = self.trace.ops.resolve(node, self.module), ShapeContext(node, self)
        return Inferred(
            op, [_without_shape(op, context, i) for i in range(len(node.outputs))], blocked_by=cause
        )

    def _basis_of(self, values: Iterable[Value]) -> Basis:
        return max((self.fact(value).basis for value in values), default=Basis.PROVED)

    def _folded(self, op: Op, context: ShapeContext, facts: Sequence[Fact]) -> Sequence[Fact]:
        if self._inner or not can_fold(op, context.facts, facts):
            return facts
        try:
            return folded(op, context.facts, facts)
        except (Unknown, ShapestepError):
            return facts
        except Broken:
            raise
        except Exception as error:  # The shapes are right without the contents, so inference goes on.
            context.warn(_as_internal(error, "its kernel").report)
            return facts

    def _tidied(self, context: ShapeContext, fact: Fact) -> Fact:
        """Simplify a fact under what is known by now."""
        if fact.shape is None or fact.data is not None:
            return fact
        simplify = context.solver.simplify
        if fact.formulas is not None and fact.dtype is not None:
            before = fact.formulas.ravel().tolist()
            after = [None if x is None or _is_too_long(x) else simplify(x) for x in before]
            return fact if after == before else Fact.holding(fact.dtype, after, fact.formulas.shape)
        shape = tuple(
            [dim if type(dim) is int else self._bounded(context, simplify(dim)) for dim in fact.shape]
        )
        return fact if shape == fact.shape else replace(fact, shape=shape)

    def _bounded(self, context: ShapeContext, dim: Dim) -> Dim:
        if not _is_too_long(dim):
            return dim
        least, most = context.solver.bounds(dim)
        why = "a formula that is too long to write out"
        return context.fresh("long", why, at_least=max(least or 0, 0), at_most=most)


def _is_too_long(formula: Scalar) -> bool:
    return complexity(formula) > LARGEST_FORMULA or depth(formula) > _DEEPEST_FORMULA


def _as_internal(error: Exception, place: str) -> InternalError:
    return error if isinstance(error, InternalError) else InternalError(place, error)


def _file_knows_more(node: Node, facts: Sequence[Fact]) -> bool:
    """Whether the file declares a shape for a node of whose results we know not even a rank."""
    is_lost = all(fact.shape is None and fact.sequence is None and fact.choice is None for fact in facts)
    return is_lost and any(value.declared.shape is not None for value in node.results)


def _without_shape(op: Op, context: ShapeContext, output: int) -> Fact:
    try:
        return Fact(op.dtype(context, output))
    except Exception:  # The step has already reported what is wrong with this node, or with one before it.
        return Fact()
