"""Value numbering for shape rules: a rule runs once for all nodes that give it the same facts.

Networks repeat their layers, and exporters repeat their size arithmetic, so most nodes have such a twin.
Equal facts are made one object, which lets a node's key be a tuple of identities.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields
from operator import attrgetter
from typing import TypeAlias

from shapestep.formats import format_of
from shapestep.infer.trace import DataSymbol, Inferred, Trace
from shapestep.ir import Module, Node, Value, Weights
from shapestep.ops import Basis, Fact
from shapestep.ops.core.fact import SMALL

RuleApplier: TypeAlias = Callable[[Node], Inferred]

_ALL_BUT_CONTENTS = attrgetter(*(each.name for each in fields(Fact) if each.name not in ("data", "formulas")))


class RuleNumbering:
    def __init__(self, module: Module, trace: Trace, made: Mapping[str, DataSymbol]) -> None:
        """`made` is where the walk lists the symbols that its rules make."""
        self._module, self._trace, self._made = module, trace, made
        self._dialect = format_of(module).dialect
        self._facts: dict[Hashable, Fact] = {}
        self._constants: dict[Weights, Fact] = {}
        self._final: dict[Hashable, Inferred] = {}
        self._provisional: dict[Hashable, Inferred] = {}
        """Steps that got an answer from the solver which the next requirement may change."""

    def step(self, node: Node, apply_rule: RuleApplier) -> Inferred:
        """A twin's step for this node, or else that of `apply_rule`."""
        key = self._key(node)
        if twin := self._final.get(key) or self._provisional.get(key):
            op = self._trace.ops.resolve(node, self._module)
            if type(op) is type(twin.op):
                op.memo = twin.op.memo  # Their kernels get the same constants and shapes too.
                return Inferred(op, twin.outputs, twin.needs, has_open_question=twin.has_open_question)
        solver = self._trace.solver
        symbols_before, answers_before = len(self._made), solver.provisional_answers
        step = apply_rule(node)
        step.outputs = [*map(self._canonical, step.outputs)]
        if step.inner or any(need.is_new for need in step.needs):
            self._provisional.clear()
        elif key is not None and len(self._made) == symbols_before and is_plain(step):
            is_final = solver.provisional_answers == answers_before
            (self._final if is_final else self._provisional)[key] = step
        return step

    def _key(self, node: Node) -> Hashable | None:
        """All that a rule of a standard op reads. Readers share equal attributes and types among nodes."""
        if node.dialect != self._dialect:
            return None
        key: list[Hashable] = [node.op, node.version, id(node.attrs or None), len({*node.inputs})]
        facts = self._trace.facts
        for value in node.inputs:
            if value is not None and value.quantization is not None:
                return None
            key.append(value and (facts.get(value) or self._fact(value)))
        for value in node.outputs:
            if value is not None and value.quantization is not None:
                return None
            key.append(id(value and value.declared))
        return tuple(key)

    def _fact(self, value: Value) -> Fact:
        """For a value that the trace has no fact about yet."""
        if (weights := value.constant) is None:
            return self._trace.fact(value)
        fact = self._constants.get(weights) or self._constants.setdefault(weights, Fact.of(weights))
        self._trace.facts[value] = fact
        return fact

    def _canonical(self, fact: Fact) -> Fact:
        if fact.approximately is not None:
            return fact
        contents: Hashable = fact.data
        if fact.formulas is not None:
            if fact.dtype is None or fact.dtype.kind == "f":  # Among floats, 0.0 equals -0.0.
                return fact
            contents = tuple(fact.formulas.flat)
        elif fact.data is not None and fact.data.size <= SMALL and not fact.data.dtype.hasobject:
            contents = contents if (array := fact.data.cached) is None else array.tobytes()
        # The type's identity, since NumPy holds that float64 equals None.
        return self._facts.setdefault((id(fact.dtype), contents, _ALL_BUT_CONTENTS(fact)), fact)


def is_plain(step: Inferred) -> bool:
    """Whether a step follows from its inputs' facts alone, and nothing in it speaks of its own node."""
    if step.failure or step.lacking or step.warnings or step.limits or not step.is_local:
        return False
    names = [value.name for value in step.node.reads] if step.needs else ()
    is_anonymous = not any(repr(name) in need.why for need in step.needs for name in names)
    is_proved = step.op.basis is Basis.PROVED and all(fact.basis is Basis.PROVED for fact in step.outputs)
    return is_anonymous and is_proved and step.op.is_pure
