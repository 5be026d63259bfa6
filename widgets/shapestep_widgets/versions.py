"""The graphs that a step can show, each with its shapes as they stand there."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from shapestep.dims import substitute
from shapestep.draw import Describe, describer, unreached
from shapestep.draw.labels import SHAPE
from shapestep.errors import UsageError
from shapestep.execute import Stepper
from shapestep.infer import Inference, Inputs
from shapestep.ir import Value
from shapestep.ir.diff import Diff
from shapestep.ir.matching import match_graphs
from shapestep.ops import Fact
from shapestep.rewriting import RewriteLog
from shapestep.session import InferStep, PassStep, RewriteStep, SessionView
from shapestep.session.timelines import RunTimeline
from shapestep_widgets.scene import GraphVersion

AS_LOADED = "as loaded"


@dataclass(frozen=True, eq=False)
class OtherModel:
    """A second model, against which the first is shown."""

    inference: Inference
    first: Inference

    @cached_property
    def diff(self) -> Diff:
        return match_graphs(self.first.module.graph, self.inference.module.graph)

    def sized_like(self, inputs: Inputs) -> Inference:
        """The second model with the sizes of the first, for the symbols that they share."""
        own = self.inference.inputs
        sizes = {name: size for name, size in inputs.sizes.items() if name in own.free_symbols}
        with suppress(UsageError):
            return self.inference.at(own.override(dims=sizes)) if sizes else self.inference
        return self.inference


def loaded_version(inference: Inference, label: str = AS_LOADED) -> GraphVersion:
    return GraphVersion(inference.module.graph, label, inference.trace.settled, inference)


def pair_versions(session: SessionView, other: OtherModel) -> tuple[GraphVersion, GraphVersion]:
    return (
        loaded_version(other.sized_like(session.inputs), f"the other model, {other.inference.module.name}"),
        loaded_version(session.inference, f"{session.module.name}, {AS_LOADED}"),
    )


def rewritten_label(log: RewriteLog, count: int) -> str:
    return f"after rewrite {log.rewrites[count - 1].number}" if count else AS_LOADED


def rewritten_version(log: RewriteLog, count: int) -> GraphVersion:
    return GraphVersion(log.graph_after(count), rewritten_label(log, count), log.fact, log.inference, count)


def version_before(step: RewriteStep | PassStep) -> GraphVersion:
    log, count = step.log, step.index if isinstance(step, RewriteStep) else step.sweep.start
    return GraphVersion(
        step.before, f"before rewrite {log.rewrites[count].number}", log.fact, log.inference, count
    )


def step_version(session: SessionView) -> GraphVersion:
    """The graph in which the step happens. In a run, its shapes are the real ones."""
    step = session.step
    if session.phase == "passes":
        count = session.rewrites_done
        label = rewritten_label(session.log, count) if count else AS_LOADED
        return GraphVersion(step.graph, label, step.fact, session.inference, count)
    if session.phase == "run" and len(session.path) == 1:
        return main_version(session)
    inner = step.trace if isinstance(step, InferStep) else None
    return replace(main_version(session), graph=step.graph, fact=step.fact, inner=inner)


def main_version(session: SessionView) -> GraphVersion:
    """The main graph that the Shapes or the Run phase walks."""
    stepper = running(session)
    if stepper is None:
        return loaded_version(session.inference)
    count = len(session.log.rewrites) if session.runs_optimized else 0
    label = "optimized" if count else AS_LOADED
    return GraphVersion(stepper.plan.graph, label, _real_facts(session, stepper), session.inference, count)


def running(session: SessionView) -> Stepper | None:
    timeline = session.timeline("run") if session.phase == "run" else None
    return timeline.stepper if isinstance(timeline, RunTimeline) else None


def _real_facts(session: SessionView, stepper: Stepper) -> Callable[[Value], Fact]:
    trace = stepper.setting.inference.trace

    def fact(value: Value) -> Fact:
        known = trace.settled(value)
        if known.shape is not None:
            with suppress(ZeroDivisionError):
                shape = tuple(substitute(dim, stepper.shape_check.sizes) for dim in known.shape)
                return known if shape == known.shape else replace(known, shape=shape)
        is_made = not known.sequence and value in trace.graph.producers and stepper.has_run(value)
        datum = session.tensor(value) if is_made else None
        return Fact(datum.dtype, datum.shape) if isinstance(datum, np.ndarray) else known

    return fact


def shapes_key(session: SessionView) -> Hashable:
    """Steps for which this is equal give the same shapes to the same graph."""
    step = session.step
    if len(session.path) > 1:
        # Each iteration of a loop has its own shapes, and its first step already knows them all.
        return step.trace if isinstance(step, InferStep) else (session.stack[-2], step.scope)
    if (stepper := running(session)) is None:
        return None
    return stepper, len(stepper.shape_check.sizes), bisect_left(_rankless(stepper), len(stepper.costs))


_rankless_nodes: WeakKeyDictionary[Stepper, list[int]] = WeakKeyDictionary()


def _rankless(stepper: Stepper) -> list[int]:
    """The positions of the nodes whose results have no rank until they have run."""
    if stepper not in _rankless_nodes:
        steps = enumerate(stepper.setting.inference.trace.steps)
        _rankless_nodes[stepper] = [
            at for at, step in steps if any(f.shape is None and not f.sequence for f in step.outputs)
        ]
    return _rankless_nodes[stepper]


def version_describer(*versions: GraphVersion) -> Describe:
    """Describes each value as the first version that has it does."""
    describers = [describer(version.fact, version.loaded.abbreviations) for version in versions]
    # The versions of one model share their facts, and indexing each of its graphs would double a step's time.
    is_one_model = all(version.loaded is versions[0].loaded for version in versions)

    def describe(value: Value) -> str:
        holders = (at for at, version in enumerate(versions) if version.holds(value))
        index = 0 if is_one_model else next(holders, 0)
        version = versions[index]
        return unreached(version.loaded, value, version.inner) or _fitted(describers[index](value))

    return describe


def _fitted(text: str) -> str:
    """In a shape too long for its box, `decoder_sequence_length` becomes `dec_seq_len`."""
    if len(text.partition("\n")[0]) <= SHAPE:
        return text
    text = text.removeprefix("float32")  # A node's box leaves it out anyway, but only after cutting the line.
    if len(text.partition("\n")[0]) <= SHAPE:
        return text
    return re.sub(r"\w{12,}", lambda name: re.sub(r"([a-z]{3})[a-z]{2,}", r"\1", name[0]), text)
