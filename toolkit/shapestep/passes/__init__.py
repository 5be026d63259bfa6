"""Optimization passes: rules that prove their rewrites, and the driver that records them."""

from shapestep.passes.catalog import DEFAULT_PASSES, PASSES, PassLike, choose_passes
from shapestep.passes.driver import run_passes
from shapestep.passes.emit import Emitter
from shapestep.passes.facts import Facts
from shapestep.passes.inquiry import Answer, ask_passes
from shapestep.passes.record import Failure, Nested, Rewrite, RewriteLog, Sweep
from shapestep.passes.rule import Declined, Pass, Rule, rewrite
from shapestep.passes.verification import Fault, Verification, verify

__all__ = [
    "DEFAULT_PASSES",
    "PASSES",
    "Answer",
    "Declined",
    "Emitter",
    "Facts",
    "Failure",
    "Fault",
    "Nested",
    "Pass",
    "PassLike",
    "Rewrite",
    "RewriteLog",
    "Rule",
    "Sweep",
    "Verification",
    "ask_passes",
    "choose_passes",
    "rewrite",
    "run_passes",
    "verify",
]
