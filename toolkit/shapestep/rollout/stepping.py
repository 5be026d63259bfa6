"""Running the steps of a rollout, one at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapestep.errors import RunError, ShapeError, UsageError
from shapestep.infer import Inputs
from shapestep.ir import Node, Value
from shapestep.ops import Datum
from shapestep.progress import Progress, unwatched
from shapestep.rollout.feeders import Ran
from shapestep.rollout.schedule import Schedule
from shapestep.text import terminal_safe


@dataclass(frozen=True)
class StepFailure:
    step: int
    node: Node | None
    message: str

    def to_dict(self) -> dict[str, Any]:
        return {"step": self.step, "node": self.node and self.node.name, "message": self.message}

    @terminal_safe
    def __repr__(self) -> str:
        return f"Step {self.step} fails: {self.message}"


@dataclass(frozen=True, eq=False)
class Position:
    """The inputs of a step that has yet to run. Only one step's cache is ever kept."""

    schedule: Schedule
    step: int
    data: dict[Value, Datum]

    @classmethod
    def first(cls, schedule: Schedule) -> "Position":
        return cls(schedule, 0, dict(schedule.first))

    @property
    def feeds(self) -> dict[str, Any]:
        return {value.name: datum for value, datum in self.data.items()}

    @property
    def tensors(self) -> dict[str, Any]:
        """The feeds without the flags, whose values `inputs` fixes."""
        return {
            name: x for name, x in self.feeds.items() if name not in self.schedule.inference.value_symbols
        }

    @property
    def inputs(self) -> Inputs:
        """The model at this step's shapes and flags."""
        inference = self.schedule.inference
        shapes = {name: data.shape for name, data in self.feeds.items() if isinstance(data, np.ndarray)}
        return inference.inputs.override(shapes, values={n: self.feeds[n] for n in inference.value_symbols})

    def run(self) -> Ran | StepFailure:
        schedule, graph = self.schedule, self.schedule.inference.module.graph
        try:
            result = schedule.runner.run(self.feeds, seed=schedule.seed + self.step)
        except (ShapeError, RunError, UsageError) as error:
            return self._failure(error)
        tokens = np.shape(self.feeds[schedule.tokens[0].name])[-1] if schedule.tokens else 1
        return Ran(self.step, {value: result.outputs[value.name] for value in graph.outputs}, tokens)

    def after(self, ran: Ran) -> "Position":
        feeders = self.schedule.feeders
        data: dict[Value, Any] = self.data
        moved = {value: feeders[value].next_data(datum, ran) for value, datum in data.items()}
        return replace(self, step=self.step + 1, data=moved)

    def sought(self, step: int, progress: Progress = unwatched) -> "Position":
        """The inputs of another step, or of the first that fails before it. Going back starts again."""
        position = self if step >= self.step else self.first(self.schedule)
        while position.step < step and isinstance(ran := position.run(), Ran):
            position = position.after(ran)
            progress("Rolling out", position.step, step)
        return position

    def _failure(self, error: Exception) -> StepFailure:
        inference = self.schedule.inference
        if not isinstance(error, UsageError) and (errors := inference.at(self.inputs).errors):
            return StepFailure(self.step, errors[0].node, errors[0].message)
        nodes = inference.module.graph.all_nodes()
        return StepFailure(
            self.step, next((n for n in nodes if str(error).startswith(f"{n.label} ")), None), str(error)
        )
