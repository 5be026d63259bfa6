"""Keeping the facts true as patches are applied. The driver does this, and a rule never."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from shapestep.dims import eq
from shapestep.errors import PassError
from shapestep.infer import Inferred, Trace
from shapestep.ir import Change, Node, Patch, Value
from shapestep.ops import Fact
from shapestep.rewriting.facts import Facts, proved


class LiveFacts(Facts):
    """Only what a patch touches is inferred again."""

    def subgraphs(self, node: Node) -> Iterator[tuple[str, Trace]]:
        """A node's subgraphs that inference walked once, so that their facts hold at every use."""
        for key, graph in node.subgraphs.items():
            traces = [trace for trace in self._steps[node].inner if trace.graph is graph]
            if len(traces) == 1 and not any(step.failure for step in traces[0].steps):
                yield key, traces[0]

    def inside(self, trace: Trace) -> LiveFacts:
        return LiveFacts(self.module, trace, self._walk.symbols, self)

    def invalidate_analyses(self) -> None:
        self._analyses.clear()

    def apply(self, patch: Patch, *, infers: bool = True) -> Change:
        """Apply a patch, drop what it leaves unused, and bring the facts up to date.

        Without `infers` the facts stay as they are, and `refresh` must follow for each added node.
        """
        editor = self.editor
        replaced_outputs = {
            old: (new, self.fact(old)) for old, new in patch.substitute.items() if editor.is_output(old)
        }
        wanted = {*patch.substitute.values(), *(value for node in patch.add for value in node.reads)}
        constants = [value for value in wanted if value.constant and not editor.is_used(value)]
        change = editor.apply(patch)
        self._update(patch, change, infers=infers, moves_outputs=bool(replaced_outputs))
        for old, (new, fact) in replaced_outputs.items():
            self._check_output(old, fact, self.fact(new if new.constant else old))
        loose = [value for node in patch.remove for value in node.reads]
        loose += [*patch.substitute, *(value for node in patch.add for value in node.results)]
        if orphans := tuple(self.unused_without((), loose)):
            change = change.then(editor.apply(Patch(remove=orphans)))
        unread = {value for node in change.removed for value in node.reads if not editor.is_used(value)}
        self.storage.book(constants, unread)
        return change

    def _update(self, patch: Patch, change: Change, *, infers: bool, moves_outputs: bool) -> None:
        is_plain = not moves_outputs and all(self._is_as_before(*pair) for pair in patch.substitute.items())
        made = {node.id for node in patch.add}
        edited = {node.id: node for node in change.removed}
        stale = []
        for node in change.added:
            # A node that was only pointed at an equal value gives what it gave.
            is_same = is_plain and node.id not in made and not node.subgraphs
            if is_same or not infers:
                self._steps[node] = Inferred(
                    self.trace.ops.resolve(node, self.module), self._steps[edited[node.id]].outputs
                )
            else:
                stale.append(node)
        self.refresh(stale)
        self._file(change)

    def refresh(self, nodes: Sequence[Node]) -> None:
        """Infer these nodes again. Readers join the worklist only if a fact about their input changes."""
        editor = self.editor
        worklist = [(editor.position(node), node) for node in nodes]
        queued = set(nodes)
        heapq.heapify(worklist)
        while worklist:
            node = heapq.heappop(worklist)[1]
            with np.errstate(all="ignore"):
                changed = self._infer(node)
            for reader in (reader for value in changed for reader in editor.readers(value)):
                if reader not in queued:
                    queued.add(reader)
                    heapq.heappush(worklist, (editor.position(reader), reader))

    def _check_output(self, value: Value, before: Fact, after: Fact) -> None:
        if self._contradicts(before, after):
            raise PassError(f"it turns the output {value.name!r} from {before} into {after}")

    def _is_as_before(self, old: Value, new: Value) -> bool:
        was, now = self.fact(old), self.fact(new)
        if _form(was) != _form(now):
            return False
        if was.shape is None or now.shape is None or not self.equal_shapes(was.shape, now.shape):
            return False
        if was.data is not None and now.data is not None:
            return was.data is now.data
        return self.formulas(old) == self.formulas(new)

    def _file(self, change: Change) -> None:
        if len(change.positions) > len(change.added):  # The graph was sorted anew.
            self._indexes.clear()
        for index in self._indexes.values():
            index.unfiled += change.added

    def _infer(self, node: Node) -> list[Value]:
        """Infer one node, and return the outputs of which we now know something else."""
        symbols_before = len(self._walk.symbols.made)
        step = self._steps[node] = self._walk.infer_node(node)
        if step.crash:
            raise step.crash
        if step.failure:
            raise PassError(f"{node.label} can no longer take {self._operands(step)}: {step.failure}")
        # A size that depends on data is the same size as before, and already has a name.
        is_renaming = len(self._walk.symbols.made) > symbols_before
        changed = []
        for value, fact in zip(node.outputs, map(proved, step.outputs)):
            if value is not None and self._is_improved(self.trace.facts.get(value), fact, is_renaming):
                if self.is_output(value):
                    self._check_output(value, self.fact(value), fact)
                self.trace.facts[value] = fact
                self._shapes.pop(value, None)
                changed.append(value)
        return changed

    def _is_improved(self, old: Fact | None, new: Fact, is_renaming: bool) -> bool:
        if old is None or self._contradicts(old, new) or (new.data is not None and old.data is None):
            return True
        if old.shape is None or new.shape is None:
            return new.shape is not None
        if old.formulas is None and old.data is None and new.formulas is not None and not is_renaming:
            return True
        return not is_renaming and not self.equal_shapes(old.shape, new.shape)

    def _contradicts(self, old: Fact, new: Fact) -> bool:
        if old.dtype is not None and new.dtype is not None and old.dtype != new.dtype:
            return True
        if old.shape is None or new.shape is None or old.shape == new.shape:
            return False
        return len(old.shape) != len(new.shape) or any(
            self.solver.decide(eq(*pair)) is False for pair in zip(old.shape, new.shape)
        )

    def _operands(self, step: Inferred) -> str:
        return " and ".join(str(self.fact(value)) for value in step.node.inputs if value)


def _form(fact: Fact) -> tuple[object, ...]:
    """A fact's type, and in which ways it knows the elements."""
    return fact.dtype, fact.data is None, fact.formulas is None
