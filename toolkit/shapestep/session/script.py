"""A session's state as Python code that gets there again."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

from shapestep import examples
from shapestep.infer import Inputs
from shapestep.ir import Module
from shapestep.passes import DEFAULT_PASSES, PASSES
from shapestep.rewriting import Pass
from shapestep.runtimes.onnxruntime_passes import is_onnxruntime_pass, onnxruntime_passes
from shapestep.session.breakpoints import Breakpoint
from shapestep.session.timelines import PassesTimeline
from shapestep.session.view import SessionView


def source_of(module: Module) -> str | None:
    """What to give `load` to get this module again; None if no file holds it as it is."""
    if not module.is_as_read:
        return None
    bundled = (name for name, example in examples.EXAMPLES.items() if example.path == module.path)
    name = next(bundled, None)
    return examples.PREFIX + name if name else str(module.path.absolute()) if module.path else None


def notebook_of(session: SessionView, source: str | None = None, then: Sequence[str] = ()) -> dict[str, Any]:
    """A notebook whose one cell opens the debugger where this session is."""
    code = as_code(session, source, then=then)
    cell = {"cell_type": "code", "id": "debug", "execution_count": None, "source": code}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": kernel},
        "cells": [{**cell, "metadata": {}, "outputs": []}],
    }


def as_code(
    session: SessionView,
    source: str | None = None,
    *,
    uploads: Collection[str] = (),
    then: Sequence[str] = (),
) -> str:
    """Text from the model goes in as Python literals only. What code cannot hold is named in a comment.

    `uploads` names the models and feeds that are in no file here. `then` has more lines for the debugger.
    """
    lines = ["import shapestep", "", *model_lines("model", session.inputs, source, uploads)]
    lines += [
        "debugger = model.debug()",
        "session = debugger.session",
        *_run_lines(session, uploads),
        *_pass_lines(session),
        *(["session.run_optimized()"] if session.runs_optimized else []),
    ]
    if Breakpoint("error") not in session.breakpoints:
        lines.append("session.set_breakpoints([])")
    for point in session.breakpoints:
        if point.kind != "error":
            lines.append(
                f"session.break_on({point.kind!r}{'' if point.target is None else f', {point.target!r}'})"
            )
    if (session.phase, session.path) != ("shapes", (0,)):
        place = session.position if len(session.path) == 1 else [*session.path]
        lines.append(f"session.go({session.phase!r}, {place})")
    return "\n".join([*lines, *then, "debugger"])


def model_lines(
    variable: str, inputs: Inputs, source: str | None = None, uploads: Collection[str] = ()
) -> list[str]:
    """Code that leaves a model, at these sizes, in a variable."""
    module = inputs.module
    signature = f", signature={module.signature!r}" if len(module.signatures) > 1 else ""
    if source := source or source_of(module):
        lines = [f"{variable} = shapestep.load({source!r}{signature})"]
    elif module.name in uploads:
        missing = "# Missing: this model is in no file that the kernel knows. Save it, and put its path here."
        lines = [missing, f"{variable} = shapestep.load({module.name!r}{signature})"]
    else:
        lines = [f"# Missing: this model did not come from a file as it is. Set `{variable}` to it first."]
    if overrides := inputs.as_overrides():
        lines.append(f"{variable} = {variable}.override({_keywords(overrides)})")
    return lines


def _pass_lines(session: SessionView) -> list[str]:
    options = session.pass_options
    arguments = []
    if options.passes != DEFAULT_PASSES:
        arguments.append(f"[{', '.join(_pass_expressions(options.passes))}]")
    if options.skip:
        arguments.append(f"skip={_skips(session)}")
    if options.stop_after is not None:
        arguments.append(f"stop_after={options.stop_after}")
    own = [p.name for p in options.passes if PASSES.get(p.name) is not p and not is_onnxruntime_pass(p)]
    lines = [f"# Missing: your own passes. Define {own!r} first."] if own else []
    return [*lines, f"session.set_passes({', '.join(arguments)})"] if arguments else []


def _pass_expressions(passes: Sequence[Pass]) -> Iterator[str]:
    for is_onnxruntimes, group in groupby(passes, is_onnxruntime_pass):
        if is_onnxruntimes:
            theirs = list(group)
            names = "" if theirs == onnxruntime_passes() else ", ".join(repr(p.name) for p in theirs)
            yield f"*shapestep.onnxruntime_passes({names})"
        else:  # The user's own passes are variables of their notebook.
            yield from (
                repr(p.name) if PASSES.get(p.name) is p or not p.name.isidentifier() else p.name
                for p in group
            )


def _skips(session: SessionView) -> list[object]:
    """By number, except those that match no rewrite under these passes and so have only their keys."""
    timeline = session.timeline("passes") if session.has_worked_on("passes") else None
    numbers = timeline.log.skipped if isinstance(timeline, PassesTimeline) else {}
    skips = {each if isinstance(each, int) else numbers.get(each, each) for each in session.pass_options.skip}
    keys = sorted(tuple(each) for each in skips if not isinstance(each, int))
    return [*sorted(each for each in skips if isinstance(each, int)), *keys]


def _run_lines(session: SessionView, uploads: Collection[str]) -> list[str]:
    options, alias_of = session.run_options, session.module.alias_of
    feeds = options.all_feeds
    paths = {value: name for value, name in feeds.files.items() if name not in uploads}
    files = {alias_of(value): name for value, name in paths.items()}
    arguments = [*([repr(files)] if files else []), *([f"seed={options.seed}"] if options.seed else [])]
    lines = [f"session.feed({', '.join(arguments)})"] if arguments else []
    for value in (value for value in feeds.data if value not in paths):
        what = "your array" if value not in feeds.files else "an uploaded file"
        given = repr(feeds.files[value]) if value in feeds.files else "..."
        lines.append(f"# Missing: {what}. Add session.feed({{{alias_of(value)!r}: {given}}}).")
    if (
        any(session.inputs.shapes[name] != shape for name, shape in feeds.shapes.items())
        or options.set_aside.data
    ):
        lines.append("session.set_inputs(model.inputs)  # A feed sets the sizes to its own.")
    if supplied := [value.name for value in options.supplied]:
        lines.append(f"# Missing: pass {supplied!r} to session.replace_tensors.")
    return lines


def _keywords(arguments: dict[str, object]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())
