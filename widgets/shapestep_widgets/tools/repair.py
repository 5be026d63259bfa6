"""Repair beside a size that is frozen, and Pad beside a size that is too small or no multiple."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from shapestep import Model
from shapestep.dims import evaluate
from shapestep.errors import ShapeError, UsageError
from shapestep.execute import InputFile
from shapestep.formats import format_of
from shapestep.infer import Diagnostic, Inference, Inputs, Requirement
from shapestep.ir import Module
from shapestep.repair import AmbiguousRepair, Repair
from shapestep.repair.padding import Padding, next_valid_size
from shapestep.repair.search import OpenQuestion
from shapestep.text import counted
from shapestep_widgets import blocks
from shapestep_widgets.blocks import Block
from shapestep_widgets.extension import Tool
from shapestep_widgets.panels.loading import read_module
from shapestep_widgets.results import ResultKey
from shapestep_widgets.view_state import ViewState


@dataclass(frozen=True)
class Attempt:
    """What the user has supplied so far, and why that was not enough."""

    chosen: Mapping[str, int] = field(default_factory=dict)
    like: Module | None = None
    refusal: str = ""
    questions: Sequence[OpenQuestion] = ()


ATTEMPT = ResultKey[Attempt]("the refused repair", depends_on=["sizes"])
REPAIR = ResultKey[Repair[Model]]("the repair's report", depends_on=())
PADDING = ResultKey[Padding]("the padding's report", depends_on=())


def offers(view_state: ViewState, problem: Diagnostic) -> Sequence[Block]:
    inference = view_state.now.inference
    if problem.severity == "note" or problem not in inference.diagnostics or not _is_writable(view_state):
        return []
    pinning = {need.node for need in _frozen(view_state).values()}
    if inference.inputs.symbolic().freed_symbols or problem.node in pinning:
        return _repair_controls(view_state)
    if _padding_reaches(inference, problem):
        return [blocks.button("Make the model pad its inputs", pad_inputs, about="Opens the padded model")]
    return []


def inputs_card(view_state: ViewState) -> Sequence[Block]:
    if (result := view_state.results.get(REPAIR)) is not None:
        return [_report(result)]
    if (padding := view_state.results.get(PADDING)) is not None:
        return [blocks.card(*map(blocks.text, str(padding).splitlines()))]
    frozen, freed = _frozen(view_state), view_state.now.inputs.symbolic().freed_symbols
    if not (frozen or freed) or not _is_writable(view_state):
        return []
    lines = [f"{name} is frozen by {need.node.label}." for name, need in frozen.items() if need.node]
    lines = lines or [f"The file was exported with {' and '.join(freed)} fixed."]
    return [blocks.card(*map(blocks.text, lines), *_repair_controls(view_state))]


def _is_writable(view_state: ViewState) -> bool:
    return format_of(view_state.now.module).is_writable


def _frozen(view_state: ViewState) -> dict[str, Requirement]:
    """For each symbol that has one size only, the first node that pins it."""
    inference = view_state.now.inference.symbolic

    def first_pins() -> dict[str, Requirement]:
        return {
            name: pins[0] for name in inference.inputs.free_symbols if (pins := inference.frozen_by(name))
        }

    return view_state.memo("frozen", inference, first_pins)


def _padding_reaches(inference: Inference, problem: Diagnostic) -> bool:
    """Whether padding leads to one of the sizes that are offered."""
    sizes = inference.inputs.sizes

    def is_next(name: str, size: int) -> bool:
        formula = next_valid_size(inference.symbolic, name) if name in sizes else None
        return formula is not None and evaluate(formula, sizes) == size

    return any(all(is_next(*each) for each in offer.items()) for offer in problem.offers)


def _repair_controls(view_state: ViewState) -> list[Block]:
    attempt = view_state.results.get(ATTEMPT)
    if attempt is None:
        return [blocks.button("Repair", repair_model, primary=True, about="Make the frozen sizes dynamic")]
    if not attempt.questions:
        again = blocks.button("Start again", repair_model) if attempt.chosen or attempt.like else None
        return [blocks.card(*map(blocks.text, attempt.refusal.splitlines()), again, is_bad=True)]
    question = attempt.questions[0]
    readings = (
        blocks.button(text, choose_reading, name=question.name, number=number)
        for number, text in question.readings.items()
    )
    return [
        blocks.text(f"{question.subject} may be:"),
        blocks.row(*readings),
        blocks.upload("Settle it with a second export", repair_like, accept=".onnx,.tflite,.circle"),
    ]


def _report(result: Repair[Model]) -> Block:
    unconfirmed = " or ".join(result.unconfirmed)
    return blocks.card(
        blocks.button(f"Step through {counted(len(result.steps), 'change')}", step_through_repair)
        if result.steps
        else None,
        blocks.text("Assumes", "label"),
        *map(blocks.text, result.assumptions),
        blocks.text("Checked", "label"),
        *map(blocks.text, result.checks),
        blocks.text(f"Nothing confirms the values at another {unconfirmed}.") if unconfirmed else None,
    )


def repair_model(view_state: ViewState) -> ViewState | None:
    return _attempted(view_state, Attempt())


def choose_reading(view_state: ViewState, name: str, number: int) -> ViewState | None:
    attempt = view_state.results.get(ATTEMPT) or Attempt()
    return _attempted(view_state, replace(attempt, chosen={**attempt.chosen, name: number}))


def repair_like(view_state: ViewState, source: str | InputFile) -> ViewState | None:
    return _attempted(
        view_state, replace(view_state.results.get(ATTEMPT) or Attempt(), like=read_module(source))
    )


def _attempted(view_state: ViewState, attempt: Attempt) -> ViewState | None:
    """Open the repaired model, or keep the refusal for the user to answer."""
    like = None if attempt.like is None else Model(Inputs.of(attempt.like))
    try:
        result = Model(view_state.now.inputs).repair(
            like, choose=attempt.chosen, progress=view_state.progress
        )
    except ShapeError as error:
        questions = error.questions if isinstance(error, AmbiguousRepair) else ()
        view_state.results.keep(ATTEMPT, replace(attempt, refusal=str(error), questions=questions))
        return None
    view_state.results.drop(ATTEMPT)
    repaired = view_state.derived(result.model.inputs, "repaired")
    repaired.results.keep(REPAIR, result)
    return repaired


def step_through_repair(view_state: ViewState) -> ViewState:
    """The model as it was exported, with the changes as the steps of its Passes phase."""
    if (result := view_state.results.get(REPAIR)) is None:
        raise UsageError("This model was not made by a repair.")
    session = result.session()
    session.go("passes", 1)
    steps = ViewState(session, view_state.progress)
    steps.parent, steps.uploads = view_state, set(view_state.uploads)
    steps.origin = "The repair, a change at a time, at the sizes of the export."
    return steps


def pad_inputs(view_state: ViewState) -> ViewState:
    model = Model(view_state.now.inputs).padded()
    padded = view_state.derived(model.inputs, "padded")
    padded.results.keep(PADDING, model.padding)
    return padded


TOOL = Tool(
    "repair",
    cards={"inputs": inputs_card},
    offers=offers,
    commands=[repair_model, choose_reading, repair_like, step_through_repair, pad_inputs],
)
