"""The trees of the Variables view: a step, its tensors, the symbols and the requirements."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shapestep.dims import Dim, substitute
from shapestep.draw.labels import describer
from shapestep.errors import ShapestepError, UsageError
from shapestep.execute import bad_number, describe_datum
from shapestep.infer import Inference
from shapestep.ir import Graph, Value
from shapestep.ir.literals import SPELT_OUT, literal_text
from shapestep.ops import Datum, Fact
from shapestep.session import ExecutionStep, Session, Step
from shapestep.session.timelines import RunTimeline
from shapestep.text import shorten
from shapestep_kernels.arrays import Array

SYMBOLS = "Symbols"
_MOST_IN_FULL = 64
"""Of a larger slice, the first and last few elements along each axis are shown."""


@dataclass(frozen=True)
class Variable:
    name: str
    text: str = ""
    parts: Callable[[], Iterable[Variable]] | None = None
    rows: Array | list[Array] | None = None
    """Tensor data in place of `parts`. An editor fetches it a page at a time."""

    def children(self, start: int, count: int) -> list[Variable]:
        if self.rows is None:
            return list(self.parts() if self.parts else ())[start : start + count if count else None]
        indices = range(len(self.rows))[start : start + count if count else None]
        return [of_datum(f"[{index}]", self.rows[index]) for index in indices]


def scopes_of(session: Session, step: Step) -> list[Variable]:
    return [
        Variable("Tensors", parts=partial(_tensors, session, step)),
        Variable("Step", parts=partial(_about, step)),
        Variable(SYMBOLS, parts=partial(_symbols, session)),
        Variable("Requirements", parts=partial(_requirements, session)),
    ]


def sizes_now(session: Session) -> dict[str, Dim]:
    """The values of the symbols: those that the user set and, in the run, those that the data has."""
    sizes = session.stepper.shape_check.sizes if _is_running(session) else {}
    return {**sizes, **{name: substitute(dim, sizes) for name, dim in session.inputs.resolved.items()}}


def fact_of(session: Session, step: Step, value: Value) -> Fact:
    """What a step knows of a tensor. For one in another branch, what it would be if that branch ran."""
    graphs = [each.graph for each in (step, *session.stack)]
    if value.constant is None and not any(_defines(graph, value) for graph in graphs):
        for inference in _more_and_more_general(session.inference):
            for trace, _ in inference.trace.all_steps():
                if trace.outer is not None and _defines(trace.graph, value):
                    return trace.settled(value)
    return step.fact(value)


def _defines(graph: Graph, value: Value) -> bool:
    return value in graph.producers or value in graph.inputs


def _more_and_more_general(inference: Inference) -> Iterator[Inference]:
    """A branch that the given values or sizes rule out is not inferred until those are left open."""
    yield inference
    inputs = replace(inference.inputs, values={})
    yield inference.at(inputs)
    yield inference.at(inputs.symbolic())


def of_tensor(session: Session, step: Step, value: Value, name: str) -> Variable:
    """A tensor with its shape and, once it has been computed, its contents."""
    fact = partial(fact_of, session, step)
    text = describer(fact, session.inference.abbreviations)(value).replace("\n", " ")
    is_computed = _is_computed(session, step, value)
    if is_computed and value.constant is None:
        text = of_datum(name, datum_of(session, step, value)).text

    def parts() -> Iterator[Variable]:
        yield from (_axis(session, value, *pair) for pair in enumerate(fact(value).shape or ()))
        if how := value.quantization:
            yield of_datum("scale", how.scale)
            yield of_datum("zero point", how.zero_point)
        if is_computed or value.constant is not None:
            datum = datum_of(session, step, value)
            yield from _statistics(datum)
            yield of_datum("data", datum)

    return Variable(name, text, parts)


def datum_of(session: Session, step: Step, value: Value) -> Datum:
    """A tensor's contents. Runs the model up to that tensor if it has not got there yet."""
    if value.constant is not None:
        return value.constant.array
    if _is_in_model(session, value):
        return session.stepper.datum(value)
    if isinstance(step, ExecutionStep):
        with suppress(KeyError):  # A tensor of some other subgraph.
            return step.datum(value)
    raise UsageError(f"{value.name!r} has no contents here: a pass made it, or its subgraph is not running.")


def of_datum(name: str, datum: Datum | np.generic | str, most_shown: int = SPELT_OUT) -> Variable:
    if datum is None or isinstance(datum, list):
        return Variable(name, describe_datum(datum), rows=datum or None)
    array = np.asarray(datum)
    if array.ndim == 0:
        return Variable(name, shorten(str(array[()]), 200))
    is_shown = 0 < array.size <= most_shown
    shown = (
        np.array2string(array, sys.maxsize, 4, separator=", ", threshold=_MOST_IN_FULL) if is_shown else ""
    )
    text = describe_datum(array) + (f" = {shorten(' '.join(shown.split()), 800)}" if shown else "")
    return Variable(name, text, rows=array if array.size else None)


def _is_running(session: Session) -> bool:
    return isinstance(session.timeline(session.phase), RunTimeline)


def _is_in_model(session: Session, value: Value) -> bool:
    """Whether it belongs to the main graph as loaded, which is the one that runs."""
    return session.module.graph.values.get(value.name) is value


def _is_computed(session: Session, step: Step, value: Value) -> bool:
    if not _is_running(session):
        return False
    if _is_in_model(session, value):
        return session.stepper.has_run(value)
    try:
        datum_of(session, step, value)
    except ShapestepError:
        return False
    return True


def _axis(session: Session, value: Value, axis: int, dim: Dim) -> Variable:
    inference, size = session.inference, substitute(dim, sizes_now(session))
    text = inference.abbreviations.show(dim) + (f" = {size}" if size != dim else "")
    if not _is_in_model(session, value) or value.constant is not None:
        return Variable(f"axis {axis}", text)
    return Variable(
        f"axis {axis}", text, lambda: (Variable(*row) for row in inference.why(value, axis).rows())
    )


def _statistics(datum: Datum) -> Iterator[Variable]:
    if not isinstance(datum, np.ndarray) or datum.dtype.kind in "OUSc" or datum.size <= 1:
        return
    numbers = datum if datum.dtype.kind in "iuf" else datum.astype(np.float32)
    if (finite := numbers[np.isfinite(numbers)]).size:
        yield Variable("range", f"{finite.min()!s} to {finite.max()!s}")
        yield Variable("mean", f"{finite.mean(dtype=np.float64):.6g}")
    if first := bad_number(datum, "nonfinite"):
        yield Variable("not finite", first)


def _tensors(session: Session, step: Step) -> Iterator[Variable]:
    """Labelled by position, since a long exported name would push the shape out of view."""
    graph, node = step.graph, step.node
    ports = {"in": node.inputs, "out": node.outputs} if node else {"in": graph.inputs}
    if node and graph.nodes[-1:] == (node,) and graph.outputs != node.outputs:
        ports["result"] = graph.outputs
    for role, values in ports.items():
        for index, value in enumerate(values):
            if value is not None:
                tensor = of_tensor(session, step, value, f"{role} {index}")
                yield replace(tensor, text=f"{tensor.text}  # {shorten(value.name, 200)}")


def _about(step: Step) -> Iterator[Variable]:
    yield Variable("error" if step.failure else "why", step.failure or step.reason)
    for key, item in step.node.attrs.items() if step.node else ():
        yield Variable(shorten(key, 60), shorten(literal_text(item), 200))


def _symbols(session: Session) -> Iterator[Variable]:
    inference, sizes = session.inference, sizes_now(session)
    shown = session.inputs.screen_names
    yield from (
        Variable(shown.get(name, name), str(sizes.get(name, "free"))) for name in session.inputs.symbols
    )
    for name, made in inference.data_symbols.items():
        yield Variable(name, str(sizes.get(name, made.description)))
    for name, formula in inference.abbreviations.definitions:
        size = substitute(inference.abbreviations.formulas[name], sizes)
        yield Variable(name, str(size) if isinstance(size, int) else formula)


def _requirements(session: Session) -> Iterator[Variable]:
    show = session.inference.abbreviations.show
    yield from (Variable(show(each.condition), each.source) for each in session.inference.requirements)
    yield from (Variable(str(condition), "assumed") for condition in session.inputs.assumptions)
