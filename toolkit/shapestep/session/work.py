"""What is being debugged, and the work of each phase on it, done once and on demand."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from shapestep.errors import Cancelled, RunError, ShapestepError
from shapestep.execute import Stepper
from shapestep.infer import Inference, Inputs
from shapestep.passes import DEFAULT_PASSES
from shapestep.progress import Progress
from shapestep.rewriting import Pass, RewriteKey, run_passes
from shapestep.session.runs import RunOptions, start_run
from shapestep.session.steps import Phase
from shapestep.session.timelines import BlockedTimeline, PassesTimeline, RunTimeline, ShapesTimeline, Timeline

_MOST_SIDE_RUNS = 2
"""Enough for both sides of a diff."""


@dataclass(frozen=True, eq=False)
class PassOptions:
    passes: tuple[Pass, ...] = DEFAULT_PASSES
    skip: frozenset[int | RewriteKey] = frozenset()
    stop_after: int | None = None


@dataclass(eq=False)
class Work:
    """Options never change here. New options mean new work, which takes over what they do not affect."""

    inference: Inference
    pass_options: PassOptions = field(default_factory=PassOptions)
    run_options: RunOptions = field(default_factory=RunOptions)
    runs_optimized: bool = False
    timelines: dict[Phase, Timeline] = field(default_factory=dict)
    _side_runs: dict[Inference, Stepper] = field(default_factory=dict, init=False)

    def with_inputs(self, inputs: Inputs, run_options: RunOptions, progress: Progress) -> Work:
        pass_options = replace(self.pass_options, skip=self.lasting_skips(progress))
        return Work(self.inference.at(inputs, progress), pass_options, run_options, self.runs_optimized)

    def with_pass_options(self, options: PassOptions) -> Work:
        kept = self._timelines_but("passes", "run") if self.runs_optimized else self._timelines_but("passes")
        return replace(self, pass_options=options, timelines=kept)

    def with_run_options(self, options: RunOptions) -> Work:
        return replace(self, run_options=options, timelines=self._timelines_but("run"))

    def running(self, *, optimized: bool) -> Work:
        return replace(self, runs_optimized=optimized, timelines=self._timelines_but("run"))

    def lasting_skips(self, progress: Progress) -> frozenset[int | RewriteKey]:
        """The skips by key, since under other options a number would mean another rewrite."""
        skip = self.pass_options.skip
        numbers = {each for each in skip if isinstance(each, int)}
        timeline = self.timeline("passes", progress) if numbers else None
        return (skip - numbers).union(timeline.log.skipped) if isinstance(timeline, PassesTimeline) else skip

    def timeline(self, phase: Phase, progress: Progress) -> Timeline:
        if phase not in self.timelines:
            try:
                self.timelines[phase] = self._build(phase, progress)
            except Cancelled:
                raise
            except ShapestepError as error:
                title = "Cannot optimize" if phase == "passes" else "Cannot run"
                self.timelines[phase] = BlockedTimeline(title, str(error), self.inference)
        return self.timelines[phase]

    def run_of(self, inference: Inference, progress: Progress) -> Stepper:
        """A run of any model on this work's inputs: the Run phase's own, or one beside it."""
        is_own = inference is self.inference and not self.runs_optimized
        timeline = self.timeline("run", progress) if is_own else self.timelines.get("run")
        if isinstance(timeline, RunTimeline) and timeline.inference is inference:
            return timeline.stepper
        if inference not in self._side_runs:
            stepper = start_run(inference, self.inference, self.run_options, progress)
            self._side_runs = dict([*self._side_runs.items(), (inference, stepper)][-_MOST_SIDE_RUNS:])
        return self._side_runs[inference]

    def _timelines_but(self, *stale: Phase) -> dict[Phase, Timeline]:
        return {phase: timeline for phase, timeline in self.timelines.items() if phase not in stale}

    def _build(self, phase: Phase, progress: Progress) -> Timeline:
        if phase == "shapes":
            return ShapesTimeline(self.inference)
        if phase == "run":
            inference = self._optimized(progress) if self.runs_optimized else self.inference
            stepper = start_run(inference, self.inference, self.run_options, progress)
            return RunTimeline(stepper, inference, self.inference, self.run_options)
        options = self.pass_options
        log = run_passes(
            self.inference,
            options.passes,
            skip=options.skip,
            stop_after=options.stop_after,
            progress=progress,
        )
        return PassesTimeline(log)

    def _optimized(self, progress: Progress) -> Inference:
        timeline = self.timeline("passes", progress)
        if not isinstance(timeline, PassesTimeline):
            raise RunError(f"There is no optimized model to run. {timeline.step(0).reason}")
        timeline.log.raise_if_failed()
        return timeline.inference_after(len(timeline.log.rewrites), progress)
