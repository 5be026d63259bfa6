"""The Rollout tab: a counter that gives the debugger the inputs of one step after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from markupsafe import Markup

from shapestep import Model
from shapestep.dims import Expr
from shapestep.draw.plot import Chart
from shapestep.errors import UsageError
from shapestep.execute import Feeds, Runner
from shapestep.infer import Inputs
from shapestep.infer.overview import sections_text
from shapestep.markup import element
from shapestep.rollout.cache_check import CacheCheck
from shapestep.rollout.carry import parse_carry
from shapestep.rollout.result import Rollout, roll_out
from shapestep.rollout.schedule import RolloutOptions, schedule_for
from shapestep.rollout.stepping import Position, StepFailure
from shapestep.text import printable_lines
from shapestep_widgets import blocks
from shapestep_widgets.blocks import Block
from shapestep_widgets.extension import Tool
from shapestep_widgets.results import ResultKey
from shapestep_widgets.view_state import ViewState

_INTRODUCTION = (
    "Run a decoder or a streaming model step after step, feeding its outputs back. "
    "Step 0 has the sizes and feeds that are set now."
)
_PLOTTED_STEPS = 100
_WIDTH, _HEIGHT = 430, 160


@dataclass(frozen=True)
class StepCounter:
    plan: Rollout[Model]
    """The forecast, with no step run."""
    position: Position
    own_inputs: Inputs
    own_feeds: Feeds
    """What the user had set, to go back to."""
    failure: StepFailure | None = None
    check: CacheCheck | None = None


COUNTER = ResultKey[StepCounter]("the rollout", depends_on=("sizes", "data"))


def describe(view_state: ViewState) -> Sequence[Block]:
    counter = view_state.results.get(COUNTER)
    if counter is None:
        carry = view_state.choices.get("carry", "")
        return [
            blocks.row(
                blocks.button("Start a rollout", start_rollout, primary=True),
                blocks.field("Carry", carry, set_carry, hint="automatic, or OUTPUT=INPUT"),
            ),
            blocks.text(_INTRODUCTION, "quiet"),
        ]
    step, plan, check = counter.position.step, counter.plan, counter.check
    stop, has_cache = plan.forecast.stop, bool(plan.schedule.tokens and plan.schedule.carry)
    has_next = not counter.failure and step + 1 != plan.schedule.chunk_count
    return [
        blocks.row(
            blocks.field("Rollout step", str(step), go_to_rollout_step),
            blocks.button("Next step", go_to_rollout_step, primary=True, value=step + 1)
            if has_next
            else None,
            blocks.button("Previous step", go_to_rollout_step, value=step - 1) if step else None,
            blocks.button(f"Go to step {stop.step:,}, which fails", go_to_rollout_step, value=stop.step)
            if stop and stop.step != step
            else None,
            blocks.button("Check the cache", check_rollout) if has_cache and step else None,
            blocks.button("End", end_rollout, about="Put your own sizes and feeds back"),
        ),
        _verdict(counter.failure, is_bad=True) if counter.failure else None,
        _verdict(check, is_bad=check.ok is False) if check else None,
        *view_state.memo("rollout", (plan, step), lambda: _forecast(plan, step)),
    ]


def _verdict(result: StepFailure | CacheCheck, *, is_bad: bool) -> Block:
    return blocks.card(blocks.text(printable_lines(repr(result))), is_bad=is_bad)


def _forecast(plan: Rollout[Model], step: int) -> list[Block]:
    plot = plan.plot()
    chart = Chart(plot, left=62, top=20, right=_WIDTH - 16, bottom=_HEIGHT - 20)
    marker = chart.marker(step) if step in plot.points else ""
    marks = Markup(chart.markup(f"ss-hatch-{uuid4().hex}") + marker)
    svg = element("svg", marks, width=str(_WIDTH), viewBox=f"0 0 {_WIDTH} {_HEIGHT}")
    return [
        blocks.columns(
            [blocks.text(printable_lines(sections_text(plan.sections()[::-1])), "code")],
            [blocks.text(plot.title, "label"), blocks.picture(plot.title, svg)],
        )
    ]


def set_carry(view_state: ViewState, value: str) -> None:
    parse_carry(value.split())
    view_state.choices["carry"] = value


def start_rollout(view_state: ViewState) -> None:
    now, typed = view_state.now, view_state.choices.get("carry")
    feeds = now.run_options.all_feeds
    options = RolloutOptions(parse_carry(typed.split()) if typed else None, feeds, now.run_options.seed)
    inference = now.inference.at(_with_recordings_free(now.inputs, feeds), view_state.progress)
    schedule = schedule_for(Runner(inference), options)
    plan = roll_out(schedule, schedule.chunk_count or _PLOTTED_STEPS, Model, view_state.progress, run=False)
    if (stop := plan.forecast.stop) and stop.step < plan.steps:  # Or most of the plot would be hatched.
        plan = roll_out(schedule, stop.step + stop.step // 4 + 2, Model, view_state.progress, run=False)
    _show(view_state, StepCounter(plan, Position.first(schedule), now.inputs, feeds))


def _with_recordings_free(inputs: Inputs, feeds: Feeds) -> Inputs:
    """Feeding a WAV file set its input to the whole length, which would make it one chunk."""
    lengths = {
        dim.name: None
        for value in feeds.sample_rates
        for dim, size in zip(inputs.patterns[value.name] or (), feeds.shapes[value.name])
        if isinstance(dim, Expr) and dim.name and inputs.sizes.get(dim.name) == size > 2
    }
    return inputs.override(dims=lengths) if lengths else inputs


def go_to_rollout_step(view_state: ViewState, value: int | str) -> None:
    counter, text = _counter(view_state), str(value).replace(",", "").strip()
    count = counter.plan.schedule.chunk_count
    if not text.isdecimal() or (count is not None and int(text) >= count):
        last = "" if count is None else f" to {count - 1:,}, where the recording ends"
        raise UsageError(f"There is no step {value!r}. Steps go from 0{last}.")
    _show(
        view_state,
        replace(counter, position=counter.position.sought(int(text), view_state.progress)),
        int(text),
    )


def check_rollout(view_state: ViewState) -> None:
    counter = _counter(view_state)
    check = roll_out(
        counter.plan.schedule, counter.position.step + 1, Model, view_state.progress, run=True
    ).check_cache()
    if check.step is None:
        view_state.results.keep(COUNTER, replace(counter, check=check))
        return
    _show(
        view_state,
        replace(counter, position=counter.position.sought(check.step, view_state.progress), check=check),
    )
    if check.node is not None:
        view_state.reveal(check.node)


def end_rollout(view_state: ViewState) -> None:
    counter, session = _counter(view_state), view_state.session
    session.feed(None)
    if counter.own_feeds.data:
        session.feed(counter.own_feeds)
    session.set_inputs(counter.own_inputs)
    view_state.results.drop(COUNTER)


def _counter(view_state: ViewState) -> StepCounter:
    if (counter := view_state.results.get(COUNTER)) is None:
        raise UsageError("The sizes or the feeds have changed. Start the rollout again.")
    return counter


def _show(view_state: ViewState, counter: StepCounter, wanted: int = 0) -> None:
    """Give the session the inputs of the counter's step. It is short of the `wanted` one if it fails."""
    position, session = counter.position, view_state.session
    session.feed(None)
    session.set_inputs(position.inputs)
    session.feed(position.tensors)
    errors = session.inference.errors
    ran = position.run() if errors or position.step < wanted else None
    view_state.catch_up()
    failure = ran if isinstance(ran, StepFailure) else None
    view_state.results.keep(COUNTER, replace(counter, failure=failure))
    if failure and failure.node:
        view_state.reveal(failure.node)


TOOL = Tool(
    "rollout",
    "Rollout",
    tab=describe,
    commands=(set_carry, start_rollout, go_to_rollout_step, check_rollout, end_rollout),
)
