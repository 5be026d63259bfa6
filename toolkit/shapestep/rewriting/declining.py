"""How a rule says why it leaves a node alone."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Declined:
    """A rule's reason for leaving a node alone: a clause, or a function that words it only if asked."""

    why: str | Callable[[], str]

    @property
    def reason(self) -> str:
        return self.why if isinstance(self.why, str) else self.why()


class CannotRewrite(Exception):
    """Raised by a rule's helper, it makes the rule decline with its message as the reason."""
