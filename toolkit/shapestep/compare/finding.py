"""A failure in a form that can be stored, and recognized again in a smaller model."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from shapestep.compare.peer import Stage
from shapestep.infer.failures import sizes_text
from shapestep.ir import Node
from shapestep.text import terminal_safe

Kind: TypeAlias = Literal["shape", "run", "divergence", "rounding", "pass", "check"]

_PARTICULARS = (
    (re.compile(r"""(?<!\w)('[^']*'|"[^"]*")|\S*[/\\]\S*"""), "…"),
    (re.compile(r"[\[{][-\w\s,?+*()%…]*[\]}]"), "[…]"),
    (re.compile(r"(?<![A-Za-z\d])(0x[\da-f]+|-?\d+([.,]\d+)*(e[-+]?\d+)?)"), "N"),
    (re.compile("N to N"), "N"),
)
_LONGEST_CAUSE = 300


@dataclass(frozen=True, repr=False)
class Finding:
    kind: Kind
    cause: str
    """What goes wrong, without the names and numbers that change as a model shrinks."""
    message: str
    expected: str
    seen: str
    sizes: Mapping[str, int] = field(default_factory=dict)
    node: str | None = None
    """The name of the node to blame. Between two models, it may be the second one's."""
    op: str | None = None
    step: tuple[Literal["shapes", "passes", "run"], int] = ("shapes", 0)
    """The phase and position at which the debugger shows it."""
    anchor: Node | None = None
    """The node of the first model at which it shows, which a reduction starts from."""
    symbol_count: int = 0
    """For a shape error: how many symbols the broken requirement is about."""
    stage: Stage | None = None
    """Against a runtime: how far it got."""

    def is_same_failure(self, original: Finding) -> bool:
        # Any two dims can be made to clash by cutting them loose. That would be a failure of our own making.
        is_as_tied = self.symbol_count <= original.symbol_count
        return is_as_tied and self._identity == original._identity

    @property
    def _identity(self) -> tuple[object, ...]:
        return self.kind, self.cause, self.op, self.node

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "cause": self.cause,
            "node": self.node,
            "op": self.op,
            "stage": self.stage,
            "sizes": dict(self.sizes),
            "expected": self.expected,
            "seen": self.seen,
            "message": self.message,
        }

    @terminal_safe
    def __repr__(self) -> str:
        return self.message


def generalized(message: str) -> str:
    """A message's first line without its names, paths, shapes and numbers."""
    text = message.strip().partition("\n")[0][: 10 * _LONGEST_CAUSE]
    for pattern, blank in _PARTICULARS:
        text = pattern.sub(blank, text)
    return text[:_LONGEST_CAUSE].rstrip(". ")


def at_sizes(sizes: Mapping[str, int]) -> str:
    return f"at {sizes_text(sizes)}" if sizes else "at the model's fixed sizes"
