"""Checking many models, each in a process of its own, on any executor."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TypeAlias

from shapestep.checking.checklist import Checklist, read_baseline
from shapestep.checking.stages import (
    STAGE_TIMEOUT,
    STAGES,
    CheckPlan,
    StageOutcome,
    check_model,
    with_prerequisites,
)
from shapestep.errors import UsageError, unknown_name
from shapestep.formats import SUFFIXES, is_name
from shapestep.formats.contents import as_path
from shapestep.progress import Progress, unwatched
from shapestep.runtimes.commands import check_timeout
from shapestep.runtimes.runtime import EXAMPLE_COMMAND, require_installed

PathLike: TypeAlias = str | os.PathLike[str]


def check(
    paths: Iterable[PathLike] | PathLike,
    baseline: PathLike | None = None,
    *,
    stages: Iterable[str] | str = STAGES,
    dims: Mapping[str, int | str] | None = None,
    runtime: Iterable[str] | str | None = None,
    timeout: float = STAGE_TIMEOUT,
    executor: Executor | None = None,
    progress: Progress = unwatched,
) -> Checklist:
    """Put model files, or all those in folders, through load, infer, optimize, run and compare.

    `baseline` is an earlier result's JSON file. `stages` leaves out all but these and what they need.
    `dims` sets symbols in the models that have them. Each model runs in a process of its own, with
    `timeout` seconds a stage. With a compiler, a command or several runtimes, the result has a column for
    each stage of each. On a cluster's `executor`, the workers must see the files at the same paths.
    """
    check_timeout(timeout)
    wanted = [name.strip() for name in stages.split(",")] if isinstance(stages, str) else list(stages)
    for name in (name for name in wanted if name not in STAGES):
        raise unknown_name("stage", name, STAGES)
    runtimes = list(dict.fromkeys([runtime] if isinstance(runtime, str) else runtime or ()))
    plan = CheckPlan(with_prerequisites(wanted), dict(dims or {}), runtimes, timeout)
    if len(set(plan.columns)) < len(plan.columns):
        raise UsageError(
            f"Two runtimes have the same name. Label each command, as in 'board: {EXAMPLE_COMMAND}'."
        )
    for each in plan.detailed.values():
        require_installed(each)
    models = _models([paths] if isinstance(paths, str | os.PathLike) else paths)
    before = None if baseline is None else read_baseline(baseline)
    if before and before.keys().isdisjoint(models):
        raise UsageError(
            f"None of these models is in the baseline, which has {next(iter(before))!r} and not "
            f"{next(iter(models))!r}. Check from the folder in which the baseline was made."
        )
    pool = executor or ThreadPoolExecutor(1)
    futures = {pool.submit(check_model, source, plan): name for name, source in models.items()}
    try:
        progress("Checking", 0, len(futures))
        for done, future in enumerate(as_completed(futures), 1):
            progress(f"Checked {futures[future]}", done, len(futures))
    finally:
        for future in futures:
            future.cancel()
        if executor is None:
            pool.shutdown(wait=False)
    return Checklist(
        {name: _outcomes(future, plan) for future, name in futures.items()}, before, tuple(dims or ())
    )


def _outcomes(future: Future[dict[str, StageOutcome]], plan: CheckPlan) -> dict[str, StageOutcome]:
    try:
        return future.result()
    except (Exception, CancelledError) as error:  # An executor has its own errors for a worker that it lost.
        return dict.fromkeys(plan.columns, StageOutcome("not run")) | {"load": StageOutcome.of_error(error)}


def _models(paths: Iterable[PathLike]) -> dict[str, str]:
    """The path of each model, by its name in a baseline, which is relative to the working folder."""
    models = {}
    for given in (path if isinstance(path, str) else str(as_path(path)) for path in paths):
        if is_name(given):
            models[given] = given
            continue
        path = Path(os.path.abspath(os.path.expanduser(given)))
        if not path.exists():
            raise UsageError(f"There is no file or folder {given!r}. Check the path.")
        inside = (file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and not file.is_dir())
        for file in sorted(inside) if path.is_dir() else [path]:
            name = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
            models[name.as_posix()] = str(file)
    if not models:
        suffixes = ", ".join(SUFFIXES)
        raise UsageError(f"Found no model. In folders, we look for files that end in {suffixes}.")
    return models
