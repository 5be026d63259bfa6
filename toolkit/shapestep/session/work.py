"""What is being debugged, and the work of each phase on it, done once and on demand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from shapestep.errors import Cancelled, ShapestepError, UnsupportedError
from shapestep.execute import DEFAULT_BUDGET, Feeds, Runner, Stepper, check_kernels, check_memory
from shapestep.infer import Inference, Inputs
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.passes import DEFAULT_PASSES
from shapestep.progress import Progress
from shapestep.rewriting import Pass, run_passes
from shapestep.session.steps import Phase
from shapestep.session.timelines import BlockedTimeline, PassesTimeline, RunTimeline, ShapesTimeline, Timeline


@dataclass(frozen=True, eq=False)
class PassOptions:
    passes: tuple[Pass, ...] = DEFAULT_PASSES
    skip: frozenset[int] = frozenset()
    stop_after: int | None = None


@dataclass(frozen=True, eq=False)
class RunOptions:
    feeds: Feeds = field(default_factory=Feeds)
    seed: int = 0
    supplied: Mapping[Value, Datum] = field(default_factory=dict)
    budget: int = DEFAULT_BUDGET


@dataclass(eq=False)
class Work:
    """Options never change here. New options mean new work, which takes over what they do not affect."""

    inference: Inference
    pass_options: PassOptions = field(default_factory=PassOptions)
    run_options: RunOptions = field(default_factory=RunOptions)
    timelines: dict[Phase, Timeline] = field(default_factory=dict)

    def with_inputs(self, inputs: Inputs, run_options: RunOptions, progress: Progress) -> Work:
        # Rewrites are numbered per optimization, so at other sizes a skipped number would mean another one.
        return Work(self.inference.at(inputs, progress), PassOptions(self.pass_options.passes), run_options)

    def with_pass_options(self, options: PassOptions) -> Work:
        return Work(self.inference, options, self.run_options, self._timelines_but("passes"))

    def with_run_options(self, options: RunOptions) -> Work:
        return Work(self.inference, self.pass_options, options, self._timelines_but("run"))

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

    def _timelines_but(self, stale: Phase) -> dict[Phase, Timeline]:
        return {phase: timeline for phase, timeline in self.timelines.items() if phase != stale}

    def _build(self, phase: Phase, progress: Progress) -> Timeline:
        if phase == "shapes":
            return ShapesTimeline(self.inference)
        if phase == "run":
            return RunTimeline(self._stepper(progress))
        options = self.pass_options
        log = run_passes(
            self.inference,
            options.passes,
            skip=options.skip,
            stop_after=options.stop_after,
            progress=progress,
        )
        return PassesTimeline(log)

    def _stepper(self, progress: Progress) -> Stepper:
        runner, options = Runner(self.inference), self.run_options
        setting = runner.setting(options.feeds, options.seed)
        check_memory(runner.memory.peak(setting.sizes), self.inference.trace, setting.sizes, None)
        stepper = Stepper(
            runner.plan, setting, seed=options.seed, supplied=options.supplied, budget=options.budget
        )
        stepper.progress = progress
        try:
            check_kernels(runner.plan, fallback=True)
        except UnsupportedError as missing:  # The nodes before that one can still be stepped through.
            stepper.warnings.append(str(missing))
        return stepper
