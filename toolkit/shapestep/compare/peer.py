"""What a comparison asks of another implementation, such as a runtime or a compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias

import numpy as np

from shapestep.compare.case import Case
from shapestep.ir import Value
from shapestep.ops import Datum

Stage: TypeAlias = Literal["import", "compile", "run", "result"]
"""Where a peer fails. "result" means that it runs, and what comes out is wrong."""


class NoResult(Exception):
    """A peer computed nothing."""

    def __init__(
        self, kind: Literal["error", "crash", "timeout"], message: str, stage: Stage = "run"
    ) -> None:
        super().__init__(message)
        self.kind, self.stage = kind, stage


class Peer(Protocol):
    @property
    def name(self) -> str: ...

    def run(
        self, case: Case, outputs: Sequence[Value] | None = None, count: int | None = None
    ) -> dict[Value, Datum]:
        """The model's outputs, or these tensors of its first `count` nodes. Raises NoResult."""

    def close(self) -> None:
        """End any child process. It starts again when it is needed."""


def exposable(case: Case, values: Sequence[Value]) -> list[Value]:
    """Those that a peer can hand back as plain arrays."""

    def is_plain(datum: Datum) -> bool:
        return isinstance(datum, np.ndarray) and datum.dtype.kind in "biufc" and datum.dtype.isbuiltin == 1

    return [
        value for value in values if value.declared.kind == "tensor" and is_plain(case.tensors.get(value))
    ]
