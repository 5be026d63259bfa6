"""The steps of a timeline. Each says what happened, where, and why. Those of a run are in `run_steps`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from shapestep.dims import format_shape
from shapestep.infer import Inference, Inferred, Trace, reason_for
from shapestep.ir import Graph, Node, Value
from shapestep.ops import Fact
from shapestep.rewriting import Rewrite, RewriteLog, Sweep
from shapestep.text import plural, terminal_safe

Phase: TypeAlias = Literal["shapes", "passes", "run"]
PHASES: tuple[Phase, ...] = ("shapes", "passes", "run")


class Step:
    """What every step has. Subclasses add what only their phase knows."""

    @property
    def node(self) -> Node | None:
        return None

    @property
    def graph(self) -> Graph:
        """The graph in which the step happens, as it is afterwards."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        return self.node.label if self.node else ""

    @property
    def reason(self) -> str:
        raise NotImplementedError

    @property
    def failure(self) -> str | None:
        return None

    @property
    def scope(self) -> str:
        """Which branch or iteration of the enclosing node this is; empty in the main graph."""
        return ""

    @property
    def children(self) -> Sequence[Step]:
        """The steps inside the node's subgraphs."""
        return ()

    def fact(self, value: Value) -> Fact:
        """What inference knows of a value of `graph`."""
        raise NotImplementedError

    @terminal_safe
    def __repr__(self) -> str:
        return f"{self.title}: {self.failure or self.reason}"


class Landmark(Step):
    """A step that is no node's: the start of a phase, or a failure of the phase as a whole."""

    def __init__(
        self,
        title: str,
        reason: str,
        graph: Graph,
        fact: Callable[[Value], Fact],
        *,
        failed: bool = False,
        node: Node | None = None,
    ) -> None:
        self._title, self._reason, self._graph, self._fact = title, reason, graph, fact
        self._failed, self._node = failed, node

    @property
    def node(self) -> Node | None:
        return self._node

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def title(self) -> str:
        return self._title

    @property
    def reason(self) -> str:
        return self._reason

    @property
    def failure(self) -> str | None:
        return self._reason if self._failed else None

    def fact(self, value: Value) -> Fact:
        return self._fact(value)


@dataclass(eq=False, repr=False)
class InferStep(Step):
    """One node gets its shapes."""

    inference: Inference
    trace: Trace
    inferred: Inferred

    @property
    def node(self) -> Node:
        return self.inferred.node

    @property
    def graph(self) -> Graph:
        return self.trace.graph

    @cached_property
    def reason(self) -> str:
        return reason_for(self.inference.module, self.trace, self.inferred, self.inference.abbreviations)

    @property
    def failure(self) -> str | None:
        explained = (error.message for error in self.inference.errors if error.node is self.node)
        return next(explained, self.inferred.failure)

    @property
    def scope(self) -> str:
        return self.trace.label

    @cached_property
    def children(self) -> Sequence[Step]:
        return [
            InferStep(self.inference, inner, step) for inner in self.inferred.inner for step in inner.steps
        ]

    def fact(self, value: Value) -> Fact:
        return self.trace.settled(value)

    @terminal_safe
    def __repr__(self) -> str:
        return _with_definitions(super().__repr__(), self.inference, "" if self.failure else self.reason)


@dataclass(eq=False, repr=False)
class RewriteStep(Step):
    """One rule fires once."""

    log: RewriteLog
    index: int

    @property
    def rewrite(self) -> Rewrite:
        return self.log.rewrites[self.index]

    @property
    def pass_name(self) -> str:
        return self.rewrite.pass_name

    @property
    def node(self) -> Node:
        return self.rewrite.node

    @cached_property
    def before(self) -> Graph:
        return nested.before if (nested := self.rewrite.nested) else self.log.graph_after(self.index)

    @cached_property
    def graph(self) -> Graph:
        return nested.after if (nested := self.rewrite.nested) else self.log.graph_after(self.index + 1)

    @property
    def title(self) -> str:
        return f"#{self.rewrite.number} {self.rewrite.rule.name} at {self.node.label}"

    @cached_property
    def reason(self) -> str:
        """The rule's own words, in which the node's shapes get their short names."""
        reason = self.rewrite.reason
        for value in (*self.node.reads, *self.node.results):
            in_full = format_shape(shape := self.fact(value).shape)
            if shape and in_full in reason:
                with self.log.inference.abbreviations.in_use():
                    reason = reason.replace(in_full, format_shape(shape))
        return reason

    @property
    def scope(self) -> str:
        return " › ".join(nested.path) if (nested := self.rewrite.nested) else ""

    def fact(self, value: Value) -> Fact:
        return self.log.fact(value)

    @terminal_safe
    def __repr__(self) -> str:
        return _with_definitions(super().__repr__(), self.log.inference, self.reason)


@dataclass(eq=False, repr=False)
class PassStep(Step):
    """A pass has finished a sweep over the graph. Its diff covers all the rewrites of that sweep."""

    log: RewriteLog
    sweep: Sweep

    @property
    def pass_name(self) -> str:
        return self.sweep.pass_name

    @cached_property
    def before(self) -> Graph:
        return self.log.graph_after(self.sweep.start)

    @cached_property
    def graph(self) -> Graph:
        return self.log.graph_after(self.sweep.stop)

    @property
    def title(self) -> str:
        return f"{self.pass_name} done" + (f" (round {self.sweep.round})" if self.sweep.round > 1 else "")

    @property
    def reason(self) -> str:
        count = self.sweep.stop - self.sweep.start
        before, after = (sum(1 for _ in graph.all_nodes()) for graph in (self.before, self.graph))
        return f"{count} {plural('rewrite', count)} took the graph from {before} to {after} nodes."

    def fact(self, value: Value) -> Fact:
        return self.log.fact(value)


def _with_definitions(text: str, inference: Inference, reason: str) -> str:
    used = inference.abbreviations.used_in(reason)
    return "\n".join([text, *(f"  where {name} = {formula}" for name, formula in used)])
