"""The timeline of steps, its cursor and its breakpoints."""

from shapestep.session.breakpoints import Breakpoint, BreakpointKind
from shapestep.session.run_steps import ExecutionStep
from shapestep.session.script import as_code, model_lines, source_of
from shapestep.session.session import Session
from shapestep.session.steps import PHASES, InferStep, Landmark, PassStep, Phase, RewriteStep, Step
from shapestep.session.view import SessionView

__all__ = [
    "PHASES",
    "Breakpoint",
    "BreakpointKind",
    "ExecutionStep",
    "InferStep",
    "Landmark",
    "PassStep",
    "Phase",
    "RewriteStep",
    "Session",
    "SessionView",
    "Step",
    "as_code",
    "model_lines",
    "source_of",
]
