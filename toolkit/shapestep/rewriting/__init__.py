"""The rewriting framework: rules, the facts that they may ask for, the driver, its log and verification."""

from shapestep.rewriting.analysis import analysis
from shapestep.rewriting.declining import CannotRewrite, Declined
from shapestep.rewriting.driver import run_passes
from shapestep.rewriting.emit import Emitter
from shapestep.rewriting.facts import Facts
from shapestep.rewriting.log import Failure, Nested, Rewrite, RewriteKey, RewriteLog, Sweep
from shapestep.rewriting.rule import Pass, Rule, rewrite
from shapestep.rewriting.verification import Fault, Verification, verify
from shapestep.rewriting.why_not import RuleOutcome, ask_passes

__all__ = [
    "CannotRewrite",
    "Declined",
    "Emitter",
    "Facts",
    "Failure",
    "Fault",
    "Nested",
    "Pass",
    "Rewrite",
    "RewriteKey",
    "RewriteLog",
    "Rule",
    "RuleOutcome",
    "Sweep",
    "Verification",
    "analysis",
    "ask_passes",
    "rewrite",
    "run_passes",
    "verify",
]
