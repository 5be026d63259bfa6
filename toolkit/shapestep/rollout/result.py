"""A rollout as users hold it: the forecast, the steps that ran, and the check of the cache."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from shapestep.dims import Cond, sizes_where
from shapestep.draw import Picture
from shapestep.draw.plot import Plot
from shapestep.errors import UsageError
from shapestep.execute import bytes_text
from shapestep.execute.curves import Curve, Quantity, round_step
from shapestep.infer import Inputs
from shapestep.infer.failures import sizes_text
from shapestep.infer.overview import Row, Section, folded_rows, sections_text
from shapestep.infer.plain import brief
from shapestep.markup import notebook_html, sectioned_table
from shapestep.progress import Progress
from shapestep.report.writer import Report
from shapestep.rollout.cache_check import CacheCheck, check_cache
from shapestep.rollout.feeders import AudioChunks, CarriedState, Feeder, Ran, last_scores, likeliest
from shapestep.rollout.forecast import Forecast
from shapestep.rollout.schedule import Schedule
from shapestep.rollout.stepping import Position, StepFailure
from shapestep.text import counted, printable_lines, shorten
from shapestep_kernels.arrays import Array

_PLOTTED_POINTS = 64


class Debuggable(Protocol):
    def debug(self) -> Any: ...

    def report(self, path: str | os.PathLike[str], *, feeds: Any, private: bool) -> Report: ...


M = TypeVar("M", bound=Debuggable)


def roll_out(
    schedule: Schedule,
    steps: int,
    wrap: Callable[[Inputs], M],
    progress: Progress,
    *,
    run: bool,
) -> Rollout[M]:
    if not isinstance(steps, int | np.integer) or steps < 0:
        raise UsageError(f"steps is how many times to run the model, such as 20, not {steps!r}.")
    wanted = int(steps if schedule.chunk_count is None else min(steps, schedule.chunk_count))
    logits = schedule.tokens[1].logits if schedule.tokens else None
    position, outputs, failure = Position.first(schedule), [], None
    for step in range(wanted if run else 0):
        progress("Rolling out", step, wanted)
        ran = position.run()
        if not isinstance(ran, Ran):
            failure = ran
            break
        outputs.append(
            {
                schedule.inference.module.alias_of(value): last_scores(datum).copy()
                if value is logits
                else datum
                for value, datum in ran.outputs.items()
                if value not in schedule.carry or len(ran.outputs) == len(schedule.carry)
            }
        )
        position = position.after(ran)
    return Rollout(schedule, int(steps), outputs, failure, position, wrap, has_run=run)


@dataclass(frozen=True, eq=False, repr=False)
class Rollout(Generic[M]):
    schedule: Schedule
    steps: int
    """How many were asked for."""
    outputs: list[dict[str, Any]]
    """For each step that ran, the outputs that are not carried. Of the logits, the last position is kept."""
    failure: StepFailure | None
    _end: Position
    _wrap: Callable[[Inputs], M]
    has_run: bool = True

    @property
    def completed(self) -> int:
        return len(self.outputs)

    @property
    def carry(self) -> dict[str, str]:
        alias_of = self.schedule.inference.module.alias_of
        return {alias_of(output): alias_of(value) for output, value in self.schedule.carry.items()}

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast(self.schedule)

    @property
    def tokens(self) -> Array | None:
        """The token that each step chose, as [batch, step]. None if the model is no decoder."""
        if self.schedule.tokens is None:
            return None
        rows = np.shape(np.asarray(self.schedule.first[self.schedule.tokens[0]]))[:-1]
        chosen = np.array([likeliest(scores).reshape(rows) for scores in self._scores], np.int64)
        return np.moveaxis(chosen.reshape(self.completed, *rows), 0, -1)

    def check_cache(self, tolerance: float | None = None) -> CacheCheck:
        """Hold the steps against one pass over the whole sequence. `tolerance` is as for `compare`."""
        if tolerance not in self._checks:
            tokens = np.empty(0) if self.tokens is None else self.tokens
            self._checks[tolerance] = check_cache(self.schedule, tokens, self._scores, self._end, tolerance)
        return self._checks[tolerance]

    def feeds_at(self, step: int) -> dict[str, Any]:
        """The inputs of a step. They are not kept, so this runs the steps before it again."""
        return self._position(step).feeds

    def model_at(self, step: int) -> M:
        """The model at the shapes and flags of a step."""
        return self._wrap(self._position(step).inputs)

    def debug(self, step: int | None = None) -> Any:
        """The debugger at a step: by default the one that fails or differs, or else the last."""
        position = self._position(step)
        debugger = self._wrap(position.inputs).debug()
        debugger.session.feed(position.tensors)
        return debugger

    def report(
        self, path: str | os.PathLike[str], step: int | None = None, *, private: bool = False
    ) -> Report:
        """Write a bug report of a step, chosen as for `debug`."""
        position = self._position(step)
        return self._wrap(position.inputs).report(path, feeds=position.feeds, private=private)

    def plot(self) -> Plot:
        """The peak memory against the step, from formulas. Steps that cannot run are hatched."""
        forecast, last = self.forecast, self.forecast.last_step
        end = max(self.steps - 1, 1)
        if forecast.checked_through is not None:
            end = max(min(end, forecast.checked_through), 1)
        borders = () if last is None else (last, last + 1)
        wanted = {*range(0, end, round_step(end, _PLOTTED_POINTS)), 1, end, *borders}
        points = {
            t: forecast.memory_at(t) if last is None or t <= last else None
            for t in sorted(wanted)
            if 0 <= t <= end
        }
        works: Cond = last is None or forecast.t <= last
        name = str(forecast.t)
        quantity = Quantity("Peak memory", "bytes", lambda sizes: forecast.memory_at(sizes[name]) or 0)
        return Plot(Curve(quantity, name, {}, sizes_where([works], name), points), self.schedule.inference)

    def to_dict(self, *, check: bool = True) -> dict[str, Any]:
        return {
            "carry": self.carry,
            "completed": self.completed,
            "failure": self.failure and self.failure.to_dict(),
            "forecast": self.forecast.to_dict() | {"memory": self._memory()},
            "tokens": None if self.tokens is None else self.tokens.tolist(),
            "cache_check": self.check_cache().to_dict() if check and self.has_run else None,
        }

    def sections(self, *, check: bool = True) -> list[Section]:
        sections = [("Inputs", self._roles()), ("Forecast", self._forecast_rows())]
        return [*sections, ("Run", self._run_rows(check))] if self.has_run else sections

    def __repr__(self) -> str:
        return printable_lines(sections_text(self.sections()))

    def _repr_html_(self) -> str:
        plot = self.plot()
        return notebook_html(sectioned_table(self.sections()), Picture(plot._repr_svg_(), repr(plot)).image())

    @cached_property
    def _checks(self) -> dict[float | None, CacheCheck]:
        return {}

    @property
    def _scores(self) -> list[Array]:
        if self.schedule.tokens is None:
            return []
        name = self.schedule.inference.module.alias_of(self.schedule.tokens[1].logits)
        return [outputs[name] for outputs in self.outputs]

    def _position(self, step: int | None) -> Position:
        if step is None:
            differing = None if self.failure else self.check_cache().step
            step = (
                self.failure.step
                if self.failure
                else max(self.completed - 1, 0)
                if differing is None
                else differing
            )
        position = self._end.sought(step) if step >= 0 else None
        if position is None or position.step != step:
            last = "" if position is None else f" to {position.step}, which fails"
            raise UsageError(f"There is no step {step}. Steps go from 0{last}.")
        return position

    def _memory(self) -> list[dict[str, int]]:
        last, steps = self.forecast.last_step, min(self.steps, self.schedule.chunk_count or self.steps)
        end = max(steps - 1 if last is None else min(steps - 1, last), 0)
        amounts = ((step, self.forecast.memory_at(step)) for step in sorted({0, min(1, end), end}))
        return [{"step": step, "bytes": amount} for step, amount in amounts if amount is not None]

    def _roles(self) -> list[Row]:
        schedule, alias_of = self.schedule, self.schedule.inference.module.alias_of
        sources = dict(folded_rows((alias_of(output), "") for output in schedule.carry))
        origin = f" from {next(iter(sources))}" if len(sources) == 1 else ""

        def words(feeder: Feeder) -> str:
            if isinstance(feeder, AudioChunks):
                overlap = f", overlapping by {feeder.overlap}" if feeder.overlap else ""
                return f"takes {counted(feeder.count, 'chunk')} of {feeder.length:,}{overlap}"
            if isinstance(feeder, CarriedState):
                is_one_by_one = not origin and len(sources) == len(schedule.carry)
                source = f" from {alias_of(feeder.output)}" if is_one_by_one else origin
                doubt = ", as a guess from its shape. If that is wrong, give carry= or --carry."
                return feeder.words + source + doubt * feeder.is_guess
            return feeder.words

        return folded_rows((alias_of(value), words(feeder)) for value, feeder in schedule.feeders.items())

    def _forecast_rows(self) -> list[Row]:
        forecast, first = self.forecast, self.schedule.sizes
        rows = [("step 0", sizes_text(first))] if first else []
        if forecast.formulas:
            changed = [f"{name} = {dim}" for name, dim in forecast.formulas.items() if dim != first.get(name)]
            rows.append((f"step {forecast.t}", ", ".join(changed) or "the same sizes"))
        memory = self._memory()
        peaks = [f"{bytes_text(each['bytes'])} at step {each['step']:,}" for each in memory]
        if len(memory) > 1 and forecast.formulas == first:
            peaks = [f"{bytes_text(memory[0]['bytes'])} at every step"]
        has_subgraphs = any(step.inner for step in self.schedule.inference.trace.steps)
        left_out = "weights and the insides of subgraphs" if has_subgraphs else "weights"
        rows.append(("memory", f"{', '.join(peaks)}, {left_out} aside"))
        if stop := forecast.stop:
            place = f"{stop.requirement.node.label}: " if stop.requirement.node else ""
            needs = f"Step {stop.step:,} would need {stop.text} ({place}{brief(stop.requirement.why)})."
            return [
                *rows,
                ("last step", f"{stop.step - 1:,}. {needs}" if stop.step else f"None works. {needs}"),
            ]
        if (through := forecast.checked_through) is not None:
            return [*rows, ("last step", f"Unknown. The formulas show no limit up to step {through:,}.")]
        unknown = [limit.node.label for limit in self.schedule.inference.limits if limit.condition is None]
        caveat = f" The limit of {unknown[0]} is unknown." if unknown else ""
        return [*rows, ("last step", f"The sizes set no limit.{caveat}")]

    def _run_rows(self, check: bool) -> list[Row]:
        ended = (
            ", where the recording ends" if self.completed == self.schedule.chunk_count != self.steps else ""
        )
        rows = [("completed", f"{self.completed:,} of {counted(self.steps, 'step')}{ended}")]
        if self.tokens is not None and self.tokens.size:
            rows.append(
                ("tokens", shorten(" ".join(map(str, self.tokens.reshape(-1, self.completed)[0])), 160))
            )
        if self.failure:
            rows.append(("failure", repr(self.failure)))
        return [*rows, ("cache", self.check_cache().message)] if check and self.schedule.tokens else rows
