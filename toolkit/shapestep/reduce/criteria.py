"""From the arguments of compare, reduce and report to the one criterion that they describe."""

from collections.abc import Callable

from shapestep.compare.against_model import AgainstModel
from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion
from shapestep.compare.own_failures import Alone
from shapestep.compare.tolerance import Tolerance
from shapestep.errors import UsageError
from shapestep.infer import Inputs
from shapestep.infer.failures import listing
from shapestep.passes import PassChoice, choose_passes
from shapestep.reduce.under_passes import UnderPasses
from shapestep.reduce.user_checks import UserCheck
from shapestep.runtimes.commands import check_timeout
from shapestep.runtimes.diagnosis import RuntimeCriterion
from shapestep.runtimes.process import RuntimeProcess
from shapestep.runtimes.runtime import TIMEOUT, choose_runtime


def choose_criterion(
    case: Case,
    *,
    runtime: str | None = None,
    passes: PassChoice = None,
    check: str | Callable[[Inputs], object] | None = None,
    tolerance: float | None = None,
    timeout: float = TIMEOUT,
) -> Criterion:
    choices = {"a second model": case.other, "a runtime": runtime, "passes": passes, "a check": check}
    if len(given := [words for words, choice in choices.items() if choice is not None]) > 1:
        raise UsageError(f"Give only one of {listing(given)}: each says in its own way what the failure is.")
    check_timeout(timeout)
    allowed = Tolerance(tolerance)
    if case.other is not None:
        return AgainstModel(case.other.module.name, allowed)
    if runtime is not None:
        return RuntimeCriterion(RuntimeProcess(choose_runtime(runtime, case.module), timeout), allowed)
    if passes is not None:
        return UnderPasses(choose_passes(passes), tolerance)
    return Alone() if check is None else UserCheck(check, timeout)
