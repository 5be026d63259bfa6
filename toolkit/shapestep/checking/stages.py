"""The stages that `check` puts one model through, in a child process that may crash or hang."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.compare.coverage import Coverage
from shapestep.compare.criterion import Criterion
from shapestep.compare.finding import Finding, generalized
from shapestep.compare.own_failures import Alone, own_failure
from shapestep.compare.peer import Stage
from shapestep.compare.tolerance import Tolerance
from shapestep.errors import RunError, ShapestepError, UnsupportedError, UsageError
from shapestep.infer import Inputs
from shapestep.passes import DEFAULT_PASSES
from shapestep.progress import unwatched
from shapestep.reduce.under_passes import UnderPasses
from shapestep.runtimes import host
from shapestep.runtimes.child import Child, ChildLost
from shapestep.runtimes.diagnosis import RuntimeCriterion
from shapestep.runtimes.process import START_TIMEOUT, RuntimeProcess
from shapestep.runtimes.runtime import Runtime, choose_runtime, parse_runtime

Status: TypeAlias = Literal["passed", "failed", "not run"]
STAGES = ("load", "infer", "optimize", "run", "compare")
STAGE_TIMEOUT = 300.0
_NEEDS = {"infer": "load", "optimize": "infer", "run": "infer", "compare": "run"}
_STILL_WORKING = "still working"


@dataclass(frozen=True)
class StageOutcome:
    status: Status
    cause: str = ""
    """Why it failed, without names and numbers, so that like failures can be grouped."""
    message: str = ""
    symbols: Sequence[str] = ()
    """After the load stage: the symbols that `dims` can set."""
    uncovered: Sequence[str] = ()
    """After a stage that passed: the branches and sizes that it did not try."""
    runtime_stage: Stage | None = None
    """After a failed comparison: how far the runtime got."""
    node: str | None = None
    fixed_sizes: str | None = None
    """What a runtime that failed does when it is given static dims."""

    @classmethod
    def of_error(cls, error: BaseException) -> StageOutcome:
        text = str(error) if isinstance(error, ShapestepError) else f"{type(error).__name__}: {error}"
        return cls("failed", generalized(text), text)


@dataclass(frozen=True)
class CheckPlan:
    """What to do with each model."""

    stages: Sequence[str]
    dims: Mapping[str, int | str]
    runtimes: Sequence[str]
    """Names or commands. With none, each model is compared with the usual runtime of its format."""
    timeout: float

    @functools.cached_property
    def detailed(self) -> dict[str, Runtime]:
        """The runtimes whose own stages are columns, in place of the one column for `compare`."""
        runtimes = {text: parse_runtime(text) for text in self.runtimes}
        is_detailed = len(runtimes) > 1 or any(each.is_compiler or each.command for each in runtimes.values())
        return runtimes if is_detailed else {}

    @property
    def columns(self) -> list[str]:
        theirs = [f"{each.name} {stage}" for each in self.detailed.values() for stage in each.stages]
        return [*STAGES[:-1], *(theirs or STAGES[-1:])]


def check_model(path: str, plan: CheckPlan) -> dict[str, StageOutcome]:
    """The outcome in each column. If a stage kills the child, the next one starts a new child."""
    outcomes = dict.fromkeys(plan.columns, StageOutcome("not run"))
    child: Child | None = None

    def ask(stage: str, runtime: str | None) -> StageOutcome:
        nonlocal child
        # A runtime in detail has the timeout for each of its own stages, and reports as it begins one.
        is_detailed = stage == "compare" and runtime in plan.detailed
        request = {"path": path, "dims": dict(plan.dims), "timeout": plan.timeout, "scratch": scratch}
        child = child or Child("-c", f"from {__name__} import serve; serve()")
        child.send({**request, "stage": stage, "runtime": runtime, "is_detailed": is_detailed})
        try:
            while (reply := child.receive(plan.timeout + is_detailed * START_TIMEOUT)) == _STILL_WORKING:
                pass
        except ChildLost as lost:
            child.close()
            child = None
            return StageOutcome("failed", lost.kind, f"The process {lost}.")
        return StageOutcome(**reply)

    # A child that is killed cannot clean up, so its temporary files go in a folder of ours.
    with tempfile.TemporaryDirectory(prefix="shapestep-", ignore_cleanup_errors=True) as scratch:
        try:
            for stage in STAGES:
                if stage not in plan.stages or (
                    stage in _NEEDS and outcomes[_NEEDS[stage]].status != "passed"
                ):
                    continue
                if stage == "compare" and plan.detailed:
                    for text, runtime in plan.detailed.items():
                        outcomes |= _by_runtime_stage(runtime, ask(stage, text))
                else:
                    outcomes[stage] = ask(stage, next(iter(plan.runtimes), None))
        finally:
            if child is not None:
                child.close()
    return outcomes


def _by_runtime_stage(runtime: Runtime, outcome: StageOutcome) -> dict[str, StageOutcome]:
    """The stages before the one that decided the outcome have passed."""
    *earlier, last = stages = runtime.stages
    if outcome.status == "not run":
        return {f"{runtime.name} {stages[0]}": outcome}
    if outcome.status == "failed" and outcome.runtime_stage is None:
        return {
            f"{runtime.name} {last}": replace(outcome, cause=f"our comparison broke down: {outcome.cause}")
        }
    if outcome.runtime_stage in stages:
        *earlier, last = stages[: stages.index(outcome.runtime_stage) + 1]
    passed = {f"{runtime.name} {stage}": StageOutcome("passed") for stage in earlier}
    return {**passed, f"{runtime.name} {last}": outcome}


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
        on_stage = functools.partial(reply, _STILL_WORKING) if request["is_detailed"] else None
        outcome = _stage(request["stage"], case, request["runtime"], request["timeout"], on_stage)
    except Exception as error:  # An internal error fails this stage, and the check goes on.
        outcome = StageOutcome.of_error(error)
    reply(asdict(outcome))


@functools.cache
def _loaded(path: str, dims: tuple[tuple[str, int | str], ...]) -> Case:
    inputs = Inputs.of(formats.read(path))
    return Case(inputs.override(dims={name: dim for name, dim in dims if name in inputs.symbols}))


def _stage(
    stage: str, case: Case, runtime: str | None, timeout: float, on_stage: Callable[[], None] | None
) -> StageOutcome:
    if stage == "load":
        return StageOutcome("passed", symbols=case.inputs.symbols)
    if stage == "infer":
        if case.inference.errors:
            return _outcome(own_failure(case))
        return StageOutcome("passed", message="\n".join(d.message for d in case.inference.false_dynamic_axes))
    if stage == "run":
        return _searched(Alone(), case)
    if stage == "optimize":
        try:
            return _searched(UnderPasses(DEFAULT_PASSES, None), case)
        except (RunError, UnsupportedError, UsageError) as error:
            return StageOutcome(
                "passed", message=f"Not verified: {error}", uncovered=[f"Not verified: {error}"]
            )
    try:
        peer = RuntimeProcess(choose_runtime(runtime, case.module), timeout, on_stage or (lambda: None))
        with RuntimeCriterion(peer, Tolerance()) as criterion:
            coverage, found = criterion.search(case, unwatched)
            outcome = _outcome(found and found.finding, coverage)
            if found and on_stage and outcome.status == "failed":
                cause = outcome.cause.replace("error: fails: ", "", 1)
                return replace(outcome, cause=cause, fixed_sizes=criterion.with_fixed_sizes(found))
            return outcome
    except (UnsupportedError, UsageError) as error:
        return StageOutcome("not run", message=str(error))


def _searched(criterion: Criterion, case: Case) -> StageOutcome:
    with criterion:
        coverage, found = criterion.search(case, unwatched)
    return _outcome(found and found.finding, coverage)


def _outcome(finding: Finding | None, coverage: Coverage | None = None) -> StageOutcome:
    if finding is None or finding.kind == "rounding":
        message, gaps = finding.message if finding else "", coverage.gaps if coverage else ()
        return StageOutcome("passed", message=message, uncovered=gaps)
    names_op = finding.op is None or finding.op in finding.cause
    cause = finding.cause if names_op else f"{finding.op}: {finding.cause}"
    return StageOutcome("failed", cause, finding.message, runtime_stage=finding.stage, node=finding.node)
