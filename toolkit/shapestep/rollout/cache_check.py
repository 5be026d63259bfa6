"""Does stepping with a cache give what one pass over the whole sequence gives?

A causal decoder computes the same numbers for a token either way. If it does not, the export is at fault:
most often its positions ignore the cache, or count it wrongly.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shapestep.compare.difference import Difference, difference, is_float
from shapestep.errors import RunError, ShapeError, UsageError
from shapestep.execute.walk import Frame, Run, Watcher
from shapestep.ir import Node, Value
from shapestep.ops import Datum, Op
from shapestep.rollout.feeders import CarriedState, GrowingMask, Length, PerToken, Positions, Ran, Tokens
from shapestep.rollout.schedule import Schedule
from shapestep.rollout.stepping import Position
from shapestep.text import counted, terminal_safe
from shapestep_kernels.arrays import Array


@dataclass(frozen=True)
class CacheCheck:
    ok: bool | None
    """None if it could not be checked."""
    message: str
    step: int | None = None
    node: Node | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "step": self.step,
            "node": self.node and self.node.name,
            "message": self.message,
        }

    @terminal_safe
    def __repr__(self) -> str:
        return self.message


def check_cache(
    schedule: Schedule, tokens: Array, scores: Sequence[Array], last: Position, tolerance: float | None
) -> CacheCheck:
    """`tokens` and `scores` are what each step gave, and `last` holds the cache after them all."""
    if schedule.tokens is None or not schedule.carry:
        return CacheCheck(None, "Not checked against one pass, which takes a decoder with a cache.")
    if len(scores) < 2:
        return CacheCheck(None, "Not checked against one pass, which takes at least 2 steps.")
    whole = _one_pass(schedule, tokens[..., : len(scores) - 1])
    ran = whole.run()
    if not isinstance(ran, Ran):
        reason = ran.message.splitlines()[0]
        return CacheCheck(None, f"Not checked, since one pass over the whole sequence cannot run: {reason}")
    covered = "logits and caches" if _has_every_position(schedule, ran) else "caches and the last logits"
    for step, output, found in _differences(schedule, ran, scores, last, tolerance):
        return _located(schedule, tokens, step, output, found, tolerance)
    return CacheCheck(
        True, f"The {covered} of {counted(len(scores), 'step')} agree with one pass over the whole sequence."
    )


def _one_pass(schedule: Schedule, generated: Array) -> Position:
    """Step 0, with the generated tokens added to its prompt."""
    start, count = Position.first(schedule), generated.shape[-1]
    data: dict[Value, Any] = dict(start.data)
    for value, feeder in schedule.feeders.items():
        first = data[value]
        if isinstance(feeder, Tokens):
            data[value] = np.concatenate([first, generated.astype(first.dtype)], axis=-1)
        elif isinstance(feeder, GrowingMask | Length | PerToken) and _has_grown(feeder, first):
            growing = replace(feeder, is_cached=False) if isinstance(feeder, PerToken) else feeder
            for step in range(count):
                data[value] = growing.next_data(data[value], Ran(step, {}, 1))
    return replace(start, data=data)


def _has_grown(feeder: GrowingMask | Length | PerToken, first: Array) -> bool:
    """False for a number that says where the tokens start, which is the same for a longer prompt."""
    return feeder.counts_new if isinstance(feeder, Length) else first.ndim > 0


def _has_every_position(schedule: Schedule, whole: Ran) -> bool:
    assert schedule.tokens is not None
    logits = np.asarray(whole.outputs[schedule.tokens[1].logits])
    return logits.ndim > 2 and logits.shape[-2] == whole.tokens


def _differences(
    schedule: Schedule, whole: Ran, scores: Sequence[Array], last: Position, tolerance: float | None
) -> Iterator[tuple[int, Value, Difference]]:
    """The outputs that differ from the whole pass, earliest step first."""
    assert schedule.tokens is not None
    logits, steps = schedule.tokens[1].logits, len(scores)
    expected = np.asarray(whole.outputs[logits])
    caches = []
    for output, value in schedule.carry.items():
        want, got, start = whole.outputs[output], last.data[value], schedule.first[value]
        if not (isinstance(want, np.ndarray) and isinstance(got, np.ndarray) and want.size):
            continue
        if found := difference(output.name, want, got, tolerance=tolerance):
            caches.append((output, want, got, _grown_axis(np.asarray(start), want, got, steps), found))
    for step in range(steps):
        back, is_last = steps - 1 - step, step == steps - 1
        for output, want, got, axis, found in caches:
            if axis is None:
                yield from [(step, output, found)] if is_last else ()
                continue
            so_far = (np.take(each, range(each.shape[axis] - back), axis) for each in (want, got))
            if early := difference(output.name, *so_far, tolerance=tolerance):
                yield step, output, early
        if _has_every_position(schedule, whole) or is_last:
            want = expected[..., -1 - back, :] if expected.ndim > 2 else expected
            if found := difference(logits.name, want, scores[step], tolerance=tolerance):
                yield step, logits, found


def _grown_axis(start: Array, want: Array, got: Array, steps: int) -> int | None:
    """The axis along which a cache has gained an entry at every step."""
    if want.shape != got.shape or want.ndim != start.ndim:
        return None
    return next((axis for axis, size in enumerate(want.shape) if size >= start.shape[axis] + steps), None)


def _located(
    schedule: Schedule, tokens: Array, step: int, output: Value, found: Difference, tolerance: float | None
) -> CacheCheck:
    if step == 0:
        message = f"Step 0 differs from one pass over the whole sequence: {found}. "
        return CacheCheck(False, message + "Later tokens change earlier ones, so the model is not causal.", 0)
    whole = _one_pass(schedule, tokens[..., :step])
    search = _Divergence(schedule, tolerance)
    try:
        _watched(Position.first(schedule).sought(step), search.note_step)
        _watched(whole, search.note_whole)
    except (ShapeError, RunError, UsageError):
        search.differing.clear()
    node, first = search.first_cause(output) or (schedule.inference.module.graph.producers.get(output), found)
    place = f", first at {node.label}" if node else ""
    return CacheCheck(
        False, f"Step {step} differs from one pass over the whole sequence{place}: {first}.", step, node
    )


def _watched(position: Position, watcher: Watcher) -> None:
    runner = position.schedule.runner
    inputs = [position.data[value] for value in runner.plan.graph.inputs]
    Frame(runner.plan, inputs, Run(np.random.default_rng(0), [watcher], reuses_buffers=False)).finish()


@dataclass
class _Divergence:
    """Holds each tensor of one step against the newest token's part of it in the whole pass.

    Tensors are matched by name, since a merged decoder runs one branch for the step and another for the pass.
    """

    schedule: Schedule
    tolerance: float | None
    made: dict[str, tuple[Node, Datum]] = field(default_factory=dict)
    """The tensors of the step, in the order in which they were computed."""
    sources: dict[str, list[str]] = field(default_factory=dict)
    differing: dict[str, Difference | None] = field(default_factory=dict)
    """For each tensor that can be compared, how it differs."""

    def note_step(self, frame: Frame, op: Op, seconds: float) -> None:
        node = op.node
        for index, value in enumerate(node.outputs):
            if value is not None:
                inner = [g.outputs[index] for g in node.subgraphs.values() if index < len(g.outputs)]
                taken = [v.name for v in inner if v.name in self.made] or [v.name for v in node.reads]
                if value.name not in taken:
                    self.made[value.name], self.sources[value.name] = (node, frame.values[value]), taken

    def note_whole(self, frame: Frame, op: Op, seconds: float) -> None:
        for value in op.node.results:
            _, got = self.made.get(value.name, (None, None))
            if (newest := _newest_part(frame.values[value], got)) is not None:
                self.differing[value.name] = difference(value.name, newest, got, tolerance=self.tolerance)

    def first_cause(self, output: Value) -> tuple[Node, Difference] | None:
        """The earliest tensor from which an unbroken chain of differences leads to the output."""
        knows_past = self._knowing_the_past()
        chain, worklist = set(), [output.name]
        while worklist:
            name = worklist.pop()
            if name in chain or name not in self.made:
                continue
            datum = self.made[name][1]
            holds_floats = isinstance(datum, np.ndarray) and is_float(datum.dtype)
            # Integers that know nothing of the cache count from 0 in each step, and are right to differ.
            if self.differing.get(name, holds_floats) and (holds_floats or name in knows_past):
                chain.add(name)
                worklist += self.sources[name]
        causes = ((node, self.differing.get(name)) for name, (node, _) in self.made.items() if name in chain)
        return next(((node, found) for node, found in causes if found), None)

    def _knowing_the_past(self) -> set[str]:
        kinds = (CarriedState, GrowingMask, Positions, Length)
        feeders: Mapping[Value, object] = self.schedule.feeders
        known = {value.name for value, feeder in feeders.items() if isinstance(feeder, kinds)}
        for name, sources in self.sources.items():
            if not known.isdisjoint(sources):
                known.add(name)
        return known


def _newest_part(whole: Datum, step: Datum) -> Array | None:
    """The part of a tensor of the whole pass that a step of one token computes too."""
    if not isinstance(whole, np.ndarray) or not isinstance(step, np.ndarray):
        return None
    if (
        whole.ndim != step.ndim
        or not step.size
        or any(n not in (1, m) for n, m in zip(step.shape, whole.shape))
    ):
        return None
    if whole.shape == step.shape and (not is_float(step.dtype) or step.size == 1):
        return None  # Sizes, which differ between the two by design.
    return whole[tuple(slice(-size, None) for size in step.shape)]
