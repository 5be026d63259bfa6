"""A session's state as Python code that gets there again."""

from typing import Any

from shapestep import examples
from shapestep.ir import Module
from shapestep.passes import DEFAULT_PASSES, PASSES
from shapestep.session.breakpoints import Breakpoint
from shapestep.session.view import SessionView


def source_of(module: Module) -> str | None:
    """What to give `load` to get this module again; None if it did not come from a file."""
    bundled = (name for name, example in examples.EXAMPLES.items() if example.path == module.path)
    name = next(bundled, None)
    return examples.PREFIX + name if name else str(module.path.absolute()) if module.path else None


def notebook_of(session: SessionView, source: str | None = None) -> dict[str, Any]:
    """A notebook whose one cell opens the debugger where this session is."""
    cell = {"cell_type": "code", "id": "debug", "execution_count": None, "source": as_code(session, source)}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": kernel},
        "cells": [{**cell, "metadata": {}, "outputs": []}],
    }


def as_code(session: SessionView, source: str | None = None) -> str:
    """Text from the model goes in as Python literals only. What code cannot hold is named in a comment."""
    module = session.module
    signature = f", signature={module.signature!r}" if len(module.signatures) > 1 else ""
    source = source or source_of(module)
    load = f"shapestep.load({source!r}{signature})" if source else "model  # It did not come from a file."
    lines = ["import shapestep", "", f"model = {load}"]
    if overrides := session.inputs.as_overrides():
        lines.append(f"model = model.override({_keywords(overrides)})")
    lines += [
        "debugger = model.debug()",
        "session = debugger.session",
        *_pass_lines(session),
        *_run_lines(session),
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
    return "\n".join([*lines, "debugger"])


def _pass_lines(session: SessionView) -> list[str]:
    options = session.pass_options
    arguments = []
    if options.passes != DEFAULT_PASSES:
        # The user's own passes are variables of their notebook.
        names = [
            repr(p.name) if PASSES.get(p.name) is p or not p.name.isidentifier() else p.name
            for p in options.passes
        ]
        arguments.append(f"[{', '.join(names)}]")
    if options.skip:
        arguments.append(f"skip={sorted(options.skip)}")
    if options.stop_after is not None:
        arguments.append(f"stop_after={options.stop_after}")
    return [f"session.set_passes({', '.join(arguments)})"] if arguments else []


def _run_lines(session: SessionView) -> list[str]:
    options, alias_of = session.run_options, session.module.alias_of
    files = {alias_of(value): name for value, name in options.feeds.files.items()}
    arguments = [*([repr(files)] if files else []), *([f"seed={options.seed}"] if options.seed else [])]
    lines = [f"session.feed({', '.join(arguments)})"] if arguments else []
    if arrays := [alias_of(value) for value in options.feeds.data if value not in options.feeds.files]:
        lines.append(f"# Also feed your arrays for {arrays!r} with session.feed.")
    if options.supplied:
        lines.append(
            f"# Also pass {[value.name for value in options.supplied]!r} to session.replace_tensors."
        )
    return lines


def _keywords(arguments: dict[str, object]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())
