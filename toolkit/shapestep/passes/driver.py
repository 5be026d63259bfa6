"""Runs passes to a fixed point, one recorded rewrite at a time."""

from __future__ import annotations

import itertools
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeAlias

from shapestep.errors import Cancelled, PassError
from shapestep.infer import Inference
from shapestep.ir import Change, Graph, Node, Patch
from shapestep.ops import Op
from shapestep.passes.facts import Facts
from shapestep.passes.record import Failure, Nested, Rewrite, RewriteLog
from shapestep.passes.rule import Declined, Pass, Rule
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
        self._repeats: Counter[tuple[Rule, str]] = Counter()
        self._budget = 1000 + _MOST_REWRITES_PER_NODE * sum(1 for _ in inference.module.graph.all_nodes())
        self._rules: dict[tuple[Pass, type[Op], str], list[Rule]] = {}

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
        editor, nodes = facts.editor, facts.editor.nodes
        for index, original in enumerate(nodes):
            if not index % 256:
                self.progress(current.name, index, len(nodes))
            # An earlier rewrite may have replaced the node by a copy with other inputs.
            node = editor.current(original)
            while node is not None and self._try_rules(current, node, facts, lift):
                node = editor.current(node)
            if node is not None and node.attrs and node.subgraphs:
                self._sweep_inside(current, node, facts, lift)

    def _sweep_inside(self, current: Pass, node: Node, facts: Facts, lift: Lift) -> None:
        for key, trace in list(facts.subgraphs(node)):
            inner = facts.inside(trace)
            self._sweep(current, inner, self._lift_from(inner, facts, node, key, lift))

    def _lift_from(self, inner: Facts, outer: Facts, node: Node, key: str, lift: Lift) -> Lift:
        def lifted(change: Change) -> tuple[Change, Nested | None]:
            holder = outer.editor.current(node) or node
            before: Graph = holder.attrs[key]
            after = inner.editor.graph()
            self.log.facts.update(inner.trace.facts)
            edited = replace(holder, attrs={**holder.attrs, key: after})
            top, around = lift(outer.apply(Patch.replace(holder, edited)))
            path = (*(around.path if around else ()), f"{holder.label} {key}")
            return top, Nested(path, before, after, change)

        return lifted

    def _try_rules(self, current: Pass, node: Node, facts: Facts, lift: Lift) -> bool:
        op = facts.op(node)
        rules = self._rules.get(key := (current, type(op), node.op))
        if rules is None:
            rules = self._rules[key] = [rule for rule in current.rules if rule.applies_to(op)]
        for rule in rules:
            if self._skipped and (rule, node.id) in self._skipped:
                continue
            try:
                verdict = rule.propose(op, facts)
                if not isinstance(verdict, Declined) and self._apply(
                    current, rule, node, verdict, facts, lift
                ):
                    return True
            except (_Stop, Cancelled):
                raise
            except Exception as error:  # A rule may be the user's, and its failure is a step like any other.
                self.log.failure = Failure(current.name, rule.name, node, _describe(error), error)
                raise _Stop from error
        return False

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
        key = (rule, next((value.name for value in node.results), node.name))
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
