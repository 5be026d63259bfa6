"""Runs passes to a fixed point, one recorded rewrite at a time."""

from __future__ import annotations

import itertools
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NoReturn, TypeAlias

from shapestep.errors import Cancelled, PassError
from shapestep.infer import Inference, Trace
from shapestep.ir import Change, Graph, Node, Patch, Value
from shapestep.ops import Op
from shapestep.ops.control import Nesting
from shapestep.passes.facts import Facts
from shapestep.passes.record import Failure, Nested, Rewrite, RewriteLog
from shapestep.passes.rule import Pass, Rule
from shapestep.progress import Progress, unwatched

_MOST_REWRITES_OF_ONE_VALUE = 50
_MOST_REWRITES_PER_NODE = 50

Lift: TypeAlias = Callable[[Change], tuple[Change, Nested | None]]
"""Turns a change to the graph being swept into a change to the model's main graph."""


class _Stop(Exception):
    """Ends the run, at the user's limit or at a failure."""


def run_passes(
    inference: Inference,
    passes: Sequence[Pass],
    *,
    skip: Collection[int] = (),
    stop_after: int | None = None,
    progress: Progress = unwatched,
) -> RewriteLog:
    """Rewrite a valid model. If a rule fails, the log ends there and holds everything before it.

    `skip` lists rewrites by their numbers, and `stop_after` is the most that are applied.
    """
    inference.raise_if_invalid()
    return _Driver(inference, passes, skip, stop_after, progress).run()


class _Driver:
    def __init__(
        self,
        inference: Inference,
        passes: Sequence[Pass],
        skip: Collection[int],
        stop_after: int | None,
        progress: Progress,
    ) -> None:
        self.passes, self.skip, self.stop_after, self.progress = passes, skip, stop_after, progress
        self.facts = Facts(inference.module, inference.trace, inference.symbol_table)
        self.log = RewriteLog(inference, tuple(passes), self.facts.trace.facts)
        self.round = 0
        self._numbers = itertools.count(1)
        self._skipped: set[tuple[Rule, int]] = set()
        self._repeats: Counter[tuple[Rule, Value | int]] = Counter()
        self._budget = 1000 + _MOST_REWRITES_PER_NODE * sum(1 for _ in inference.module.graph.all_nodes())
        self._rules: dict[Pass, dict[tuple[type[Op], str], list[Rule]]] = {each: {} for each in passes}
        self._inner: dict[Trace, Facts] = {}

    def run(self) -> RewriteLog:
        """Go round the passes until each has had its turn since the last rewrite."""
        idle = 0
        try:
            for turn, current in enumerate(itertools.cycle(self.passes)):
                self.round, count = turn // len(self.passes) + 1, len(self.log.rewrites)
                self._sweep(current, self.facts, lambda change: (change, None))
                idle = idle + 1 if len(self.log.rewrites) == count else 0
                if idle == len(self.passes):
                    break
        except _Stop:
            pass
        return self.log

    def _sweep(self, current: Pass, facts: Facts, lift: Lift) -> None:
        facts.memo.clear()
        editor, nodes, known = facts.editor, facts.editor.nodes, self._rules[current]
        for index, original in enumerate(nodes):
            if not index % 256:
                self.progress(current.name, index, len(nodes))
            # An earlier rewrite may have replaced the node by a copy with other inputs.
            while (node := editor.current(original)) is not None:
                op = facts.op(node)
                rules = known.get(kind := (type(op), node.op))
                if rules is None:
                    rules = known[kind] = [rule for rule in current.rules if rule.applies_to(op)]
                if not (rules and self._try_rules(current, op, rules, facts, lift)):
                    if isinstance(op, Nesting):
                        self._sweep_inside(current, node, facts, lift)
                    break

    def _sweep_inside(self, current: Pass, node: Node, facts: Facts, lift: Lift) -> None:
        for key, trace in list(facts.subgraphs(node)):
            inner = self._inner.get(trace)
            if inner is None:
                inner = self._inner[trace] = facts.inside(trace)
            try:
                self._sweep(current, inner, self._lift_from(inner, facts, node, key, lift))
            finally:
                self.log.facts.update(inner.trace.facts)
        # The holder is inferred once for the whole sweep, since that walks all of its subgraphs.
        holder = facts.editor.current(node)
        if holder is not None and holder is not node:
            try:
                facts.refresh([holder])
            except PassError as error:
                self._fail(current, self.log.rewrites[-1].rule, node, error)

    def _lift_from(self, inner: Facts, outer: Facts, node: Node, key: str, lift: Lift) -> Lift:
        def lifted(change: Change) -> tuple[Change, Nested | None]:
            holder = outer.editor.current(node) or node
            before: Graph = holder.attrs[key]
            after = inner.editor.graph()
            edited = replace(holder, attrs={**holder.attrs, key: after})
            top, around = lift(outer.apply(Patch.replace(holder, edited), infers=False))
            path = (*(around.path if around else ()), f"{holder.label} {key}")
            return top, Nested(path, before, after, change)

        return lifted

    def _try_rules(self, current: Pass, op: Op, rules: list[Rule], facts: Facts, lift: Lift) -> bool:
        node = op.node
        for rule in rules:
            if self._skipped and (rule, node.id) in self._skipped:
                continue
            try:
                verdict = rule.propose(op, facts)
                if isinstance(verdict, Patch) and self._apply(current, rule, node, verdict, facts, lift):
                    return True
            except (_Stop, Cancelled):
                raise
            except Exception as error:  # A rule may be the user's, and its failure is a step like any other.
                self._fail(current, rule, node, error)
        return False

    def _fail(self, current: Pass, rule: Rule, node: Node, error: Exception) -> NoReturn:
        self.log.failure = Failure(current.name, rule.name, node, _describe(error), error)
        raise _Stop from error

    def _apply(self, current: Pass, rule: Rule, node: Node, patch: Patch, facts: Facts, lift: Lift) -> bool:
        if len(self.log.rewrites) == self.stop_after:
            raise _Stop
        number = next(self._numbers)
        if number in self.skip:
            self._skipped.add((rule, node.id))
            return False
        self._check_settling(rule, node)
        if patch.add:
            edited = {old.id for old in patch.remove}
            signed = (new if new.id in edited else _signed(new, rule, number) for new in patch.add)
            patch = replace(patch, add=tuple(signed))
        change, nested = lift(facts.apply(patch))
        reason = patch.reason or rule.description
        self.log.rewrites.append(
            Rewrite(number, current.name, self.round, rule, node, reason, change, nested)
        )
        return True

    def _check_settling(self, rule: Rule, node: Node) -> None:
        key = (rule, next(iter(node.results), node.id))
        self._repeats[key] += 1
        if (
            self._repeats[key] > _MOST_REWRITES_OF_ONE_VALUE + len(node.inputs)
            or len(self.log.rewrites) > self._budget
        ):
            raise PassError(
                "it never settles. Its patch must leave something that it no longer matches, "
                "and that no other pass turns back"
            )


def _signed(node: Node, rule: Rule, number: int) -> Node:
    return replace(node, made_by=rule.name, name=node.name or f"{rule.name}_{number}_{node.op}")


def _describe(error: Exception) -> str:
    if isinstance(error, PassError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"it raised {type(error).__name__}: {error} (in {place.name}, line {place.lineno})"
