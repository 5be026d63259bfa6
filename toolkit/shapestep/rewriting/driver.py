"""Runs passes to a fixed point, one recorded rewrite at a time."""

from __future__ import annotations

import difflib
import itertools
import traceback
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from shapestep.errors import Cancelled, FileChangedError, PassError, UsageError
from shapestep.heap import collector_paused
from shapestep.infer import Inference, Trace
from shapestep.ir import Change, History, Module, Node, Patch, Value
from shapestep.ops import Op
from shapestep.ops.control import Nesting
from shapestep.ops.core.registry import registered
from shapestep.progress import Progress, unwatched
from shapestep.rewriting.live_facts import LiveFacts
from shapestep.rewriting.log import Failure, Nested, Rewrite, RewriteKey, RewriteLog
from shapestep.rewriting.rule import Pass, Rule

_MOST_REWRITES_OF_ONE_VALUE = 50
_MOST_REWRITES_PER_NODE = 20


@dataclass(eq=False)
class _Scope:
    """A graph that is being swept. A subgraph has a holder, and collects its changes until it is left."""

    facts: LiveFacts
    start: Nested | None = None
    changes: list[Change] = field(default_factory=list)

    @property
    def now(self) -> Nested | None:
        return self.start and replace(self.start, count=len(self.changes))

    def inside(self, holder: Node, key: str, facts: LiveFacts) -> _Scope:
        changes: list[Change] = []
        return _Scope(facts, Nested(holder, key, History(facts.editor.base, changes), 0, self.now), changes)


class _Stop(Exception):
    """Ends the run, at the user's limit or at a failure."""


def run_passes(
    inference: Inference,
    passes: Sequence[Pass],
    *,
    skip: Collection[int | RewriteKey] = (),
    stop_after: int | None = None,
    progress: Progress = unwatched,
) -> RewriteLog:
    """Rewrite a valid model. If a rule fails, the log ends there and holds everything before it.

    `skip` lists rewrites by their numbers or keys, and `stop_after` is the most that are applied.
    """
    if stop_after is not None and stop_after < 0:
        raise UsageError(f"stop_after counts rewrites, so it cannot be {stop_after}.")
    numbers = (each for each in skip if not (isinstance(each, tuple) and len(each) == 3))
    if wrong := [number for number in numbers if not isinstance(number, int) or number < 1]:
        raise UsageError(
            f'skip takes the numbers of rewrites, from 1 on, not {wrong[0]!r}. To drop a pass, list "-name".'
        )
    _check_op_names(passes, inference.module)
    inference.raise_if_invalid()
    return _Driver(inference, passes, skip, stop_after, progress).run()


def _check_op_names(passes: Sequence[Pass], module: Module) -> None:
    """A rule on a misspelt op would just never fire. One on a custom op that this model lacks is fine."""
    named = [on for each in passes for rule in each.rules for on in rule.targets if isinstance(on, str)]
    if not named:
        return
    present = {node.op.lower(): node.op for node in module.graph.all_nodes()}
    known = {*present.values(), *(name for _, name, _ in registered())}
    for name in (name for name in named if name not in known):
        if close := difflib.get_close_matches(name.lower(), present, n=1, cutoff=0.85):
            raise UsageError(f"A rule is on {name!r}, which is no op. Did you mean {present[close[0]]!r}?")


class _Driver:
    def __init__(
        self,
        inference: Inference,
        passes: Sequence[Pass],
        skip: Collection[int | RewriteKey],
        stop_after: int | None,
        progress: Progress,
    ) -> None:
        self.passes, self.skip, self.stop_after, self.progress = passes, skip, stop_after, progress
        self.facts = LiveFacts(inference.module, inference.trace, inference.symbol_table)
        self.log = RewriteLog(inference, tuple(passes), self.facts.trace.facts)
        self.round = 0
        self._numbers = itertools.count(1)
        self._skipped: set[tuple[Rule, int]] = set()
        self._matches: Counter[tuple[str, str]] = Counter()
        self._repeats: Counter[tuple[Rule, Value | int]] = Counter()
        # Steps, not nodes: one call of a function may become thousands of them.
        self._budget = 1000 + _MOST_REWRITES_PER_NODE * sum(1 for _ in inference.trace.all_steps())
        self._rules: dict[Pass, dict[tuple[type[Op], str], list[Rule]]] = {each: {} for each in passes}
        self._inner: dict[Trace, LiveFacts] = {}

    @collector_paused()
    def run(self) -> RewriteLog:
        """Iterate over the passes until each has swept the graph since the last rewrite."""
        idle = 0
        try:
            for sweep, current in enumerate(itertools.cycle(self.passes)):
                self.round, count = sweep // len(self.passes) + 1, len(self.log.rewrites)
                self._sweep(current, _Scope(self.facts))
                idle = idle + 1 if len(self.log.rewrites) == count else 0
                if idle == len(self.passes):
                    break
        except _Stop:
            pass
        return self.log

    def _sweep(self, current: Pass, scope: _Scope) -> None:
        facts = scope.facts
        facts.invalidate_analyses()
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
                if not (rules and self._try_rules(current, op, rules, scope)):
                    if isinstance(op, Nesting):
                        self._sweep_inside(current, node, scope)
                    break

    def _sweep_inside(self, current: Pass, node: Node, scope: _Scope) -> None:
        facts, holder = scope.facts, node
        for key, trace in list(facts.subgraphs(node)):
            unchanged = self._inner.pop(trace, None)
            inner = scope.inside(holder, key, unchanged or facts.inside(trace))
            try:
                self._sweep(current, inner)
            finally:
                self.log.facts.update(inner.facts.trace.facts)
            if inner.changes:
                edited = holder.with_attr(key, inner.facts.editor.graph())
                self._hand_up(facts.apply(Patch.replace(holder, edited), infers=False), scope)
                holder = edited
                if holder not in facts.editor:  # Nothing used it.
                    return
            else:
                self._inner[trace] = inner.facts
        # The holder is inferred once for the whole sweep, since that walks all of its subgraphs.
        if holder is not node:
            try:
                facts.refresh([holder])
            except PassError as error:
                self._fail(current, self.log.rewrites[-1].rule, node, error)

    def _hand_up(self, change: Change, scope: _Scope) -> None:
        """Record that a holder in this scope has taken its rewritten subgraph."""
        if scope.start:
            scope.changes.append(change)
        else:
            self.log.rewrites[-1] = replace(self.log.rewrites[-1], change=change)

    def _try_rules(self, current: Pass, op: Op, rules: list[Rule], scope: _Scope) -> bool:
        node = op.node
        for rule in rules:
            if self._skipped and (rule, node.id) in self._skipped:
                continue
            try:
                proposal = rule.propose(op, scope.facts)
                if isinstance(proposal, Patch) and self._apply(current, rule, node, proposal, scope):
                    return True
            except (_Stop, Cancelled, FileChangedError):
                raise
            except Exception as error:  # A rule may be the user's, and its failure is a step like any other.
                self._fail(current, rule, node, error)
        return False

    def _fail(self, current: Pass, rule: Rule, node: Node, error: Exception) -> NoReturn:
        self.log.failure = Failure(current.name, rule.name, node, _describe(error), error)
        raise _Stop from error

    def _apply(self, current: Pass, rule: Rule, node: Node, patch: Patch, scope: _Scope) -> bool:
        if len(self.log.rewrites) == self.stop_after:
            raise _Stop
        number, key = next(self._numbers), self._key(rule, node, scope)
        if number in self.skip or key in self.skip:
            self.log.skipped[key] = number
            self._skipped.add((rule, node.id))
            return False
        self._check_convergence(rule, node)
        if patch.add:
            edited = {old.id for old in patch.remove}
            origin = next((old for old in (node, *patch.remove) if old.source), node)
            signed = (new if new.id in edited else _signed(new, rule, number, origin) for new in patch.add)
            patch = replace(patch, add=tuple(signed))
        change = scope.facts.apply(patch)
        if scope.start:
            scope.changes.append(change)
            change = Change((), (), {}, self.facts.editor.outputs)
        reason = patch.reason or rule.description
        self.log.rewrites.append(
            Rewrite(number, current.name, self.round, rule, node, reason, change, scope.now, key)
        )
        return True

    def _key(self, rule: Rule, node: Node, scope: _Scope) -> RewriteKey:
        result = next((value.name for value in node.results), node.name)
        match = rule.name, " › ".join([*(scope.start.path if scope.start else ()), result])
        self._matches[match] += 1
        return RewriteKey(*match, self._matches[match] - 1)

    def _check_convergence(self, rule: Rule, node: Node) -> None:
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


def _signed(node: Node, rule: Rule, number: int, origin: Node) -> Node:
    name = node.name or f"{rule.name}_{number}_{node.op}"
    return replace(node, made_by=rule.name, name=name, source=node.source or origin.source)


def _describe(error: Exception) -> str:
    if isinstance(error, PassError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"it raised {type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"
