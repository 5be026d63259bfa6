"""The inputs panel: each symbol with the sizes that work, and each input with what it is fed."""

from __future__ import annotations

import json
import re
from dataclasses import replace

import numpy as np

from shapestep.dims import SIZE_LIMIT, SizeSet, format_shape, symbols_of
from shapestep.errors import UsageError
from shapestep.execute import InputFile
from shapestep.infer import Inference, Requirement
from shapestep.infer.naming import renamed
from shapestep.infer.overview import requirement_row
from shapestep.ir import Value
from shapestep.session import SessionView
from shapestep.session.runs import RunOptions
from shapestep.text import printable
from shapestep_widgets.extension import cards_at
from shapestep_widgets.panels.phases import started_stepper
from shapestep_widgets.view_state import Json, ViewState

CELLS = 160
"""A slider's track is cut into this many stretches, and stops at one valid size in each."""
DEFAULT_RATE = 16_000
MOST_TYPED = 8
"""The most elements in an input whose contents can be typed."""

_AUDIO = re.compile("sample|wav|audio|pcm", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}([,\s']\d{3})+")
_USUAL_ENDS = {"(?i)batch": 16, "(?i)height|width|^[HW]$": 512, "": 128}


def describe(view_state: ViewState) -> Json:
    session = view_state.now
    key = (session.inference, session.run_options, view_state.sample_rate)
    stepper = started_stepper(session) if session.phase == "run" else None
    names = session.inputs.screen_names
    return {
        **view_state.memo("inputs", key, lambda: _described(session, view_state.sample_rate)),
        "run_sizes": {names.get(name, name): size for name, size in stepper.setting.sizes.items()}
        if stepper
        else {},
        "phase": session.phase,
        "runs_optimized": session.runs_optimized,
        "cards": cards_at(view_state, "inputs"),
    }


def _described(session: SessionView, named_rate: int | None) -> Json:
    inference, inputs, feeds = session.inference, session.inputs, session.run_options.all_feeds
    free = inference.symbolic
    return {
        "symbols": [_symbol(inference, name, _rate_of(session, name, named_rate)) for name in inputs.symbols],
        "inputs": [_input(inference, value, session.run_options) for value in session.module.graph.inputs],
        "notices": [
            {"text": text, "name": value.name} for value, text in session.run_options.notices(inputs)
        ],
        "requires": [_requirement(free, *labelled_need) for labelled_need in free.plain.requirements],
        "ties": [
            {"name": renamed(name, inputs.screen_names), "formula": renamed(str(dim), inputs.screen_names)}
            for name, dim in inference.ties.items()
        ],
        "assumptions": [str(condition) for condition in inputs.assumptions],
        "is_overridden": bool(inputs.as_overrides() or feeds.data),
    }


def _requirement(inference: Inference, label: str, requirement: Requirement) -> Json:
    node, (text, source) = requirement.node, requirement_row(label, requirement, inference.abbreviations)
    return {"text": text, "why": f"{requirement.condition}\n{source}", "node": node and node.id}


def _symbol(inference: Inference, name: str, rate: int | None) -> Json:
    inputs = inference.inputs
    bound, size = inputs.bindings.get(name), inputs.sizes.get(name)
    shown, text = inputs.screen_names.get(name, name), "" if bound is None else str(bound)
    entry: Json = {"name": shown, "text": renamed(text, inputs.screen_names), "size": size, "rate": rate}
    if name not in inputs.symbolic().free_symbols:
        return entry
    valid = inference.valid_sizes(name)
    usual = 10 * rate if rate else next(end for words, end in _USUAL_ENDS.items() if re.search(words, shown))
    return {
        **entry,
        "valid": repr(valid),
        "is_valid": size is None or size in valid,
        **_track(valid, size or 0, usual),
    }


def _track(valid: SizeSet, size: int, usual: int) -> Json:
    """Where a slider ends and where it may stop. The end moves only if a typed size lies beyond it."""
    first = valid.first(16)
    end = max(usual, 2 * first[-1] if first else 0)
    if first and next(valid.ascending(end), None) is None:  # Show the limit, and a little that is beyond it.
        end = max(next(valid.descending(end)) * 5 // 4, 8)
    while end < size:
        end = min(2 * end, SIZE_LIMIT - 1)
    width = -(-end // CELLS)
    stops: list[int] = []
    start = 0
    while (stop := next(valid.ascending(start), None)) is not None and stop <= end:
        stops.append(stop)
        start = (stop // width + 1) * width
    return {"end": end, "cell": width, "stops": stops}


def _rate_of(session: SessionView, name: str, named_rate: int | None) -> int | None:
    """The sample rate, if a symbol counts samples of audio."""
    for value, rate in session.run_options.all_feeds.sample_rates.items():
        dynamic = [dim for dim in session.inputs.patterns[value.name] or () if symbols_of(dim)]
        if dynamic and name in symbols_of(dynamic[-1]):
            return rate
    return (named_rate or DEFAULT_RATE) if _AUDIO.search(name) else None


def _input(inference: Inference, value: Value, options: RunOptions) -> Json:
    feeds = options.feeds
    fact, contents = inference.fact(value), inference.inputs.values.get(value.name)
    shape = fact.static_shape
    is_small = shape is not None and len(shape) <= 1 and sum(shape) <= MOST_TYPED
    takes_contents = is_small and fact.dtype is not None and fact.dtype.kind in "iub"
    return {
        "name": value.name,
        "label": printable(inference.module.alias_of(value)),
        "dtype": fact.dtype_name,
        "shape": ""
        if fact.shape is None
        else renamed(format_shape(fact.shape), inference.inputs.screen_names),
        "contents": json.dumps(contents.tolist()) if contents is not None else "" if takes_contents else None,
        "is_flag": is_small and fact.dtype == np.bool_ and sum(shape or (1,)) == 1,
        "fed": feeds.files.get(value, "an array") if value in feeds.data else None,
        "note": feeds.notes.get(value),
    }


def set_sizes(view_state: ViewState, dims: dict[str, int | str | None]) -> None:
    view_state.session.override(dims={name: _ungrouped(size) for name, size in dims.items()})


def _ungrouped(size: int | str | None) -> int | str | None:
    """We print 48,000, so we read it."""
    return re.sub(r"\D", "", size) if isinstance(size, str) and _GROUPED.fullmatch(size) else size


def set_shape(view_state: ViewState, name: str, text: str) -> None:
    view_state.session.override(shapes={name: text})


def set_contents(view_state: ViewState, name: str, text: str) -> None:
    inputs = view_state.session.inputs
    if not text.strip():
        view_state.session.set_inputs(
            replace(inputs, values={n: v for n, v in inputs.values.items() if n != name})
        )
        return
    try:
        contents = json.loads(f"[{text.strip().strip('[]').lower()}]")
    except ValueError:
        raise UsageError(f"{text!r} is no list of numbers. Type them as in 3 or [1, 2].") from None
    view_state.session.override(values={name: contents})


def set_sample_rate(view_state: ViewState, rate: int) -> None:
    if not isinstance(rate, int) or rate <= 0:
        raise UsageError("A sample rate is a whole number of samples a second, such as 16000.")
    view_state.sample_rate = rate


def assume(view_state: ViewState, text: str) -> None:
    view_state.session.override(assume=text)


def drop_assumption(view_state: ViewState, index: int) -> None:
    inputs = view_state.session.inputs
    kept = (*inputs.assumptions[:index], *inputs.assumptions[index + 1 :])
    view_state.session.set_inputs(replace(inputs, assumptions=kept))


def feed(view_state: ViewState, name: str, source: InputFile) -> None:
    is_archive = source.data.startswith(b"PK")
    view_state.session.feed(source if is_archive else {name: source}, sample_rate=view_state.sample_rate)
    view_state.uploads.add(source.name)


def fit_feed(view_state: ViewState, name: str) -> None:
    """Go back to the sizes of a feed that was set aside."""
    view_state.session.override(shapes={name: view_state.now.run_options.all_feeds.shapes[name]})


def run_optimized(view_state: ViewState, on: bool) -> None:
    view_state.session.run_optimized(on)


def unfeed(view_state: ViewState) -> None:
    view_state.session.feed(None)


def reset_inputs(view_state: ViewState) -> None:
    view_state.session.feed(None)
    view_state.session.set_inputs(view_state.session.inputs.of(view_state.session.module))


COMMANDS = (
    set_sizes,
    set_shape,
    set_contents,
    set_sample_rate,
    assume,
    drop_assumption,
    feed,
    fit_feed,
    run_optimized,
    unfeed,
    reset_inputs,
)
