"""Optimization passes: rules that prove their rewrites, and the driver that records them.

A module that defines `PASS` is one pass, and bears its name. `catalog` lists them in order. The others:

- What a rule works with: `rule`, `facts` (with `index`, `names` and `storage`), `emit` and `emit_aten`.
- What several rules share: `proofs`, `signed_zeros`, `sizes`, `reshaping` and `slicing`; for fusions,
  `fusing`, `patterns`, `clamps` and `scaling`.
- Running them: `driver`, `live_facts`, and `record` for the result.
- Questioning them: `inquiry` (why did a rule not fire?) and `verification` (did one change a result?).
"""

from shapestep.passes.catalog import DEFAULT_PASSES, PASSES, PassChoice, PassLike, choose_passes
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
    "PassChoice",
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
