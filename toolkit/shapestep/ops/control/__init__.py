"""Control flow: branches, loops and calls, and the sequences, optionals and variables that go with them."""

from shapestep.ops.control.branch import If
from shapestep.ops.control.calls import Composite, FunctionCall, Inlinable, LocalFunction
from shapestep.ops.control.loop import Loop
from shapestep.ops.control.nesting import Nesting

__all__ = ["Composite", "FunctionCall", "If", "Inlinable", "LocalFunction", "Loop", "Nesting"]
