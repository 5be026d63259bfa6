"""The stages that `check` puts one model through, in a child process that may crash or hang."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from shapestep import formats
from shapestep.compare.against_runtime import AgainstRuntime
from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion
from shapestep.compare.finding import Finding, generalized
from shapestep.compare.own_failures import Alone, own_failure
from shapestep.compare.tolerance import Tolerance
from shapestep.errors import RunError, ShapestepError, UnsupportedError, UsageError
from shapestep.infer import Inputs
from shapestep.passes import DEFAULT_PASSES
from shapestep.progress import unwatched
from shapestep.reduce.under_passes import UnderPasses
from shapestep.runtimes import host
from shapestep.runtimes.child import Child, ChildLost
from shapestep.runtimes.runtime import RuntimeProcess, choose_runtime

Status: TypeAlias = Literal["passed", "failed", "not run"]
STAGES = ("load", "infer", "optimize", "run", "compare")
STAGE_TIMEOUT = 300.0
_NEEDS = {"infer": "load", "optimize": "infer", "run": "infer", "compare": "run"}


@dataclass(frozen=True)
class StageOutcome:
    status: Status
    cause: str = ""
    """Why it failed, without names and numbers, so that like failures can be grouped."""
    message: str = ""
    symbols: Sequence[str] = ()
    """After the load stage: the symbols that `dims` can set."""

    @classmethod
    def of_error(cls, error: BaseException) -> StageOutcome:
        text = str(error) if isinstance(error, ShapestepError) else f"{type(error).__name__}: {error}"
        return cls("failed", generalized(text), text)


def check_model(
    path: str, stages: list[str], dims: Mapping[str, int | str], runtime: str | None, timeout: float
) -> dict[str, StageOutcome]:
    """Each stage has `timeout` seconds. If one kills the child, the next starts a new child."""
    outcomes: dict[str, StageOutcome] = {}
    child = None
    request = {"path": path, "dims": dict(dims), "runtime": runtime, "timeout": timeout}
    # A child that is killed cannot clean up, so its temporary files go in a folder of ours.
    with tempfile.TemporaryDirectory(prefix="shapestep-", ignore_cleanup_errors=True) as scratch:
        try:
            for stage in STAGES:
                if stage not in stages or (stage in _NEEDS and outcomes[_NEEDS[stage]].status != "passed"):
                    outcomes[stage] = StageOutcome("not run")
                    continue
                child = child or Child("-c", f"from {__name__} import serve; serve()")
                child.send({**request, "stage": stage, "scratch": scratch})
                try:
                    outcomes[stage] = StageOutcome(**child.receive(timeout))
                except ChildLost as lost:
                    outcomes[stage] = StageOutcome("failed", lost.kind, f"The process {lost}.")
                    child.close()
                    child = None
        finally:
            if child is not None:
                child.close()
    return outcomes


def with_prerequisites(stages: list[str]) -> list[str]:
    wanted = list(stages)
    for stage in wanted:
        wanted += [_NEEDS[stage]] if stage in _NEEDS else []
    return wanted


def serve() -> None:
    host.serve(_answer)


def _answer(request: Any, reply: Callable[[object], None]) -> None:
    tempfile.tempdir = request["scratch"]
    try:
        case = _loaded(request["path"], tuple(request["dims"].items()))
        outcome = _stage(request["stage"], case, request["runtime"], request["timeout"])
    except Exception as error:  # An internal error fails this stage, and the check goes on.
        outcome = StageOutcome.of_error(error)
    reply(asdict(outcome))


@functools.cache
def _loaded(path: str, dims: tuple[tuple[str, int | str], ...]) -> Case:
    inputs = Inputs.of(formats.read(path))
    return Case(inputs.override(dims={name: dim for name, dim in dims if name in inputs.symbols}))


def _stage(stage: str, case: Case, runtime: str | None, timeout: float) -> StageOutcome:
    if stage == "load":
        return StageOutcome("passed", symbols=case.inputs.symbols)
    if stage == "infer":
        return _outcome(own_failure(case) if case.inference.errors else None)
    if stage == "run":
        return _searched(Alone(), case)
    if stage == "optimize":
        try:
            return _searched(UnderPasses(DEFAULT_PASSES, None), case)
        except (RunError, UnsupportedError, UsageError) as error:
            return StageOutcome("passed", message=f"Not verified: {error}")
    try:
        peer = RuntimeProcess(choose_runtime(runtime, case.module), timeout)
        return _searched(AgainstRuntime(peer, Tolerance()), case)
    except (UnsupportedError, UsageError) as error:
        return StageOutcome("not run", message=str(error))


def _searched(criterion: Criterion, case: Case) -> StageOutcome:
    with criterion:
        found = criterion.first_failure(case, unwatched)
    return _outcome(found and found.finding)


def _outcome(finding: Finding | None) -> StageOutcome:
    if finding is None or finding.kind == "rounding":
        return StageOutcome("passed", message=finding.message if finding else "")
    names_op = finding.op is None or finding.op in finding.cause
    return StageOutcome(
        "failed", finding.cause if names_op else f"{finding.op}: {finding.cause}", finding.message
    )
