"""The record of an optimization: every rewrite, and the model after any of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from shapestep.errors import PassError, UsageError
from shapestep.infer import Inference
from shapestep.ir import Change, Graph, History, Module, Node, Value
from shapestep.ops import Fact
from shapestep.rewriting.rule import Pass, Rule
from shapestep.text import plural, terminal_safe


@dataclass(frozen=True, eq=False)
class Nested:
    """A subgraph at one point of its history. Its versions are rebuilt on demand, as the main graph's are."""

    holder: Node
    key: str
    history: History
    count: int
    """How many changes have been made by this point."""
    outer: Nested | None
    """Where the holder is, unless that is the main graph."""

    @property
    def path(self) -> tuple[str, ...]:
        return (*(self.outer.path if self.outer else ()), f"{self.holder.label} {self.key}")

    @property
    def change(self) -> Change:
        return self.history.changes[self.count - 1]

    @property
    def before(self) -> Graph:
        return self.history.graph_after(self.count - 1)

    @property
    def after(self) -> Graph:
        return self.history.graph_after(self.count)

    def placed(self, subgraph: Graph, main: Graph) -> Graph:
        """The main graph with this version of the subgraph in its holder."""
        around = self.outer.after if self.outer else main
        nodes = (n.with_attr(self.key, subgraph) if n.id == self.holder.id else n for n in around.nodes)
        around = replace(around, nodes=tuple(nodes))
        return self.outer.placed(around, main) if self.outer else around


class RewriteKey(NamedTuple):
    """Finds a rewrite again after the passes, the skips or the sizes have changed its number."""

    rule: str
    tensor: str
    """The matched node's result, after the subgraphs that hold it."""
    occurrence: int
    """How often the rule has matched there before."""


@dataclass(frozen=True, eq=False, repr=False)
class Rewrite:
    number: int
    """Counts from 1, skipped rewrites included, so that skipping one renumbers none before it."""
    pass_name: str
    round: int
    rule: Rule
    node: Node
    """The node that the rule matched."""
    reason: str
    change: Change
    """What it did to the main graph. Of a run of rewrites in a subgraph, the last does it for all."""
    nested: Nested | None = None
    key: RewriteKey | None = None

    @property
    def local_change(self) -> Change:
        """What it did to the graph that holds `node`."""
        return self.nested.change if self.nested else self.change

    @property
    def node_delta(self) -> int:
        return sum(len(change.added) - len(change.removed) for change in {self.change, self.local_change})

    @terminal_safe
    def __repr__(self) -> str:
        return f"#{self.number} {self.pass_name}/{self.rule.name} at {self.node.label}: {self.reason}"


@dataclass(frozen=True)
class Failure:
    """A rule that raised, never settled or would have broken the graph."""

    pass_name: str
    rule_name: str
    node: Node
    cause: str
    error: Exception

    @property
    def message(self) -> str:
        return f"The rule {self.rule_name} stopped at {self.node.label}: {self.cause}."


@dataclass(frozen=True)
class Sweep:
    """One run of one pass over the graph, as a range of indices into the rewrites."""

    pass_name: str
    round: int
    start: int
    stop: int


@dataclass(eq=False, repr=False)
class RewriteLog:
    inference: Inference
    """Of the model before any rewrite."""
    passes: tuple[Pass, ...]
    facts: dict[Value, Fact]
    """The proved facts about the values of every version of the graph."""
    rewrites: list[Rewrite] = field(default_factory=list)
    failure: Failure | None = None
    skipped: dict[RewriteKey, int] = field(default_factory=dict)
    """The number of each rewrite that was left out."""

    def graph_after(self, count: int | None = None) -> Graph:
        """The main graph after this many rewrites; by default after all."""
        history = History(self.inference.module.graph, [rewrite.change for rewrite in self.rewrites])
        count = len(self.rewrites) if count is None else count
        if not 0 <= count <= len(self.rewrites):
            raise UsageError(f"There are {len(self.rewrites)} rewrites, so there is no graph after {count}.")
        graph, last = history.graph_after(count), self.rewrites[count - 1] if count else None
        if last and last.nested and not last.change.added:
            return last.nested.placed(last.nested.after, graph)
        return graph

    def module_after(self, count: int | None = None) -> Module:
        return self.inference.module.with_graph(self.graph_after(count))

    def fact(self, value: Value) -> Fact:
        """What is known of a value of any version of the graph."""
        fact, trace = self.facts.get(value), self.inference.trace
        return trace.simplified(fact if fact is not None and fact.shape is not None else trace.fact(value))

    @property
    def sweeps(self) -> list[Sweep]:
        """The sweeps in which a pass did something."""
        sweeps, start = [], 0
        for key, group in itertools.groupby(self.rewrites, lambda r: (r.pass_name, r.round)):
            stop = start + len(list(group))
            sweeps.append(Sweep(*key, start, stop))
            start = stop
        return sweeps

    def story_of(self, node: Node) -> Iterator[tuple[str, Rewrite]]:
        """Each rewrite that "made", "changed" or "removed" a node."""
        for rewrite in self.rewrites:
            changes = (rewrite.change, rewrite.local_change)
            was = any(old.id == node.id for change in changes for old in change.removed)
            stays = any(new.id == node.id for change in changes for new in change.added)
            if was or stays:
                yield "changed" if was and stays else "removed" if was else "made", rewrite

    def node_counts(self) -> tuple[int, int]:
        """The nodes before and after, those in subgraphs included."""
        before = sum(1 for _ in self.inference.module.graph.all_nodes())
        return before, sum(1 for _ in self.graph_after().all_nodes())

    def to_dict(self) -> dict[str, Any]:
        before, after = self.node_counts()
        steps = [
            {
                "number": r.number,
                "pass": r.pass_name,
                "rule": r.rule.name,
                "node": r.node.name,
                "reason": r.reason,
                "node_delta": r.node_delta,
            }
            for r in self.rewrites
        ]
        return {"nodes_before": before, "nodes_after": after, "steps": steps}

    @terminal_safe
    def __repr__(self) -> str:
        before, after = self.node_counts()
        if not self.rewrites:
            return f"No rewrite was made. The graph keeps its {before} {plural('node', before)}."
        count = len(self.rewrites)
        lines = [f"{count} {plural('rewrite', count)} took the graph from {before} to {after} nodes."]
        width = max(len(each.name) for each in self.passes)
        for name in dict.fromkeys(rewrite.pass_name for rewrite in self.rewrites):
            deltas = [rewrite.node_delta for rewrite in self.rewrites if rewrite.pass_name == name]
            rewrites, nodes = plural("rewrite", len(deltas)), plural("node", sum(deltas))
            lines.append(f"  {name:{width}}  {len(deltas):5} {rewrites:8}  {sum(deltas):+6} {nodes}")
        return "\n".join(lines)

    def raise_if_failed(self) -> None:
        if self.failure:
            raise PassError(self.failure.message) from self.failure.error
