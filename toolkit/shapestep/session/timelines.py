"""The steps of each phase. They are made on demand, since a graph may have 100,000 nodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from shapestep.execute import Stepper
from shapestep.infer import Inference
from shapestep.infer.failures import sizes_text, spelt_out
from shapestep.ir import Node
from shapestep.progress import Progress
from shapestep.rewriting import RewriteLog, Sweep
from shapestep.session.run_steps import RunStep
from shapestep.session.runs import RunOptions
from shapestep.session.steps import InferStep, Landmark, PassStep, RewriteStep, Step
from shapestep.text import plural


class Timeline(ABC):
    """Step 0 is the start of the phase, where nothing has happened yet."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def step(self, position: int) -> Step: ...

    def reach(self, position: int) -> int:
        """Do the work up to a position, and return how far that got."""
        return max(0, min(position, len(self) - 1))

    def __iter__(self) -> Iterator[Step]:
        return map(self.step, range(len(self)))

    def position_of(self, node: Node) -> int | None:
        """The first step at a node."""
        return next((at for at, step in enumerate(self) if step.node and step.node.id == node.id), None)


class ShapesTimeline(Timeline):
    def __init__(self, inference: Inference) -> None:
        self.inference = inference

    def __len__(self) -> int:
        return 1 + len(self.inference.trace.steps)

    def step(self, position: int) -> Step:
        inference, trace = self.inference, self.inference.trace
        if position:
            return InferStep(inference, trace, trace.steps[position - 1])
        problem = next((error.message for error in inference.errors if error.node is None), None)
        reason = (
            problem or "Only the inputs have shapes so far. Each step infers one node from those before it."
        )
        return Landmark("Inputs", reason, trace.graph, trace.settled, failed=problem is not None)


class PassesTimeline(Timeline):
    def __init__(self, log: RewriteLog) -> None:
        self.log = log
        self._entries: list[int | Sweep] = [
            entry for sweep in log.sweeps for entry in (*range(sweep.start, sweep.stop), sweep)
        ]
        self._inferences: dict[int, Inference] = {}

    def inference_after(self, count: int, progress: Progress) -> Inference:
        """The model after this many rewrites. The final one is kept, and those around the last asked for."""
        loaded, final = self.log.inference, len(self.log.rewrites)
        if count and count not in self._inferences:
            inference = loaded.at(loaded.inputs.settled(self.log.module_after(count)), progress)
            kept = {at: old for at, old in self._inferences.items() if at == final or abs(at - count) <= 1}
            self._inferences = {**kept, count: inference}
        return self._inferences[count] if count else loaded

    def __len__(self) -> int:
        return 1 + len(self._entries) + (self.log.failure is not None)

    def step(self, position: int) -> Step:
        log, count = self.log, len(self.log.rewrites)
        if position == 0:
            found = (
                f"The passes make {count} {plural('rewrite', count)}."
                if count
                else "No pass found anything to do."
            )
            return Landmark("Before the passes", found, log.graph_after(0), log.fact)
        if position > len(self._entries) and (failure := log.failure):
            title = f"{failure.pass_name} failed"
            return Landmark(
                title, failure.message, log.graph_after(), log.fact, failed=True, node=failure.node
            )
        entry = self._entries[position - 1]
        return RewriteStep(log, entry) if isinstance(entry, int) else PassStep(log, entry)


class RunTimeline(Timeline):
    def __init__(
        self, stepper: Stepper, inference: Inference, loaded: Inference, options: RunOptions
    ) -> None:
        """`inference` is what runs: the `loaded` model, or the optimized one."""
        self.stepper, self.inference = stepper, inference
        self._loaded, self._feeds = loaded, options.feeds

    def __len__(self) -> int:
        return 1 + len(self.stepper.plan.ops)

    def step(self, position: int) -> Step:
        if position:
            return RunStep(self.stepper, position - 1)
        setting, graph = self.stepper.setting, self.stepper.plan.graph
        sizes = {**self._loaded.inputs.sizes, **setting.inference.inputs.sizes, **setting.sizes}
        is_generated = any(
            not (value in self._feeds.data or value.default or value.name in self._loaded.inputs.values)
            for value in self._loaded.module.graph.inputs
        )
        sentences = [
            f"Running at {spelt_out(setting.inference.inputs, sizes_text(sizes))}."
            if sizes
            else "Ready to run.",
            *([] if self.inference is self._loaded else ["This is the optimized model, on the same inputs."]),
            *(["Inputs that were not fed are generated from the seed."] if is_generated else []),
            *self._feeds.notes.values(),
            *self.stepper.warnings,
        ]
        return Landmark("Inputs", " ".join(sentences), graph, setting.inference.trace.settled)

    def reach(self, position: int) -> int:
        position = super().reach(position)
        self.stepper.run_through(position - 1)
        return min(position, len(self.stepper.costs) + 1)


class BlockedTimeline(Timeline):
    """A phase that cannot start. Its one step says why."""

    def __init__(self, title: str, message: str, inference: Inference) -> None:
        trace = inference.trace
        self._step = Landmark(title, message, trace.graph, trace.settled, failed=True)

    def __len__(self) -> int:
        return 1

    def step(self, position: int) -> Step:
        return self._step
