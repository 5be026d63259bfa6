"""Rewrite rules, and the passes that group them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from shapestep.compare.peer import Peer
from shapestep.errors import UsageError
from shapestep.formats import format_of
from shapestep.ir import Declared, Patch, Value
from shapestep.ops import Broken, Op, Unknown
from shapestep.rewriting.declining import CannotRewrite, Declined
from shapestep.rewriting.facts import Facts

Target: TypeAlias = type[Op] | str
"""A kind of op, which covers every format, or one op's name, such as "Transpose" or "TRANSPOSE"."""


Proposal: TypeAlias = Patch | Declined | None


@dataclass(frozen=True, eq=False)
class Rule:
    """Proves its precondition and returns a patch, or says why not. It changes nothing itself."""

    name: str
    description: str
    targets: tuple[Target, ...]
    function: Callable[[Any, Facts], Proposal]

    def applies_to(self, op: Op) -> bool:
        return any(op.node.op == t if isinstance(t, str) else isinstance(op, t) for t in self.targets)

    def propose(self, op: Op, facts: Facts) -> Patch | Declined:
        try:
            proposal = self.function(op, facts)
        except Unknown as lacking:
            return Declined(f"{lacking} is not known")
        except (CannotRewrite, Broken) as reason:
            return Declined(str(reason))
        if type(proposal) is Declined:
            return proposal
        if proposal is None:
            return _NO_MATCH
        if not isinstance(proposal, Patch):
            raise TypeError(f"a rule returns a Patch, a Declined or None, not {type(proposal).__name__}")
        obstacle = facts.editor.obstacle(proposal) or _incompatibility(proposal, facts)
        return Declined(obstacle) if obstacle else proposal


def _incompatibility(patch: Patch, facts: Facts) -> str | None:
    """A rewritten file must load wherever its original did."""

    def type_of(value: Value) -> Declared:
        fact = facts.fact(value)
        if fact.shape is None:
            return value.declared
        return Declared(fact.dtype, tuple(dim if isinstance(dim, int) else str(dim) for dim in fact.shape))

    format = format_of(facts.module)
    reasons = (format.incompatibility(facts.module, node, type_of) for node in patch.add)
    return next(filter(None, reasons), None)


_NO_MATCH = Declined("its pattern is not there")


def rewrite(*, on: Target | tuple[Target, ...] = Op) -> Callable[[Callable[[Any, Facts], Proposal]], Rule]:
    """Make a rule of a function `(op, facts)`. Its docstring says what it does."""
    targets = tuple(on) if isinstance(on, tuple | list) else (on,)
    for target in targets:
        if not (isinstance(target, str) or (isinstance(target, type) and issubclass(target, Op))):
            raise UsageError(f'on= takes an op\'s name, such as "Reshape", or a kind of op, not {target!r}.')

    def make(function: Callable[[Any, Facts], Proposal]) -> Rule:
        return Rule(function.__name__, _first_paragraph(inspect.getdoc(function)), targets, function)

    return make


@dataclass(frozen=True, eq=False)
class Pass:
    """Rules that are tried together on each node in turn, the first patch winning."""

    name: str
    description: str
    rules: tuple[Rule, ...]
    peer: Callable[[], Peer] | None = None
    """Starts a runtime on which to verify the pass, where it makes ops that we have no kernel for."""

    def __repr__(self) -> str:
        return f"{self.name}: {self.description}"


def _first_paragraph(docstring: str | None) -> str:
    return " ".join((docstring or "").split("\n\n")[0].split())
