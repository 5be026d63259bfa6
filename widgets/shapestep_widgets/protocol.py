"""All that a browser can be sent, and all that it can ask for."""

import functools
from collections.abc import Callable, Mapping

from shapestep.draw import stylesheet
from shapestep_widgets import reloading, snapshot
from shapestep_widgets.blocks import Command
from shapestep_widgets.extension import all_tools
from shapestep_widgets.panels import (
    graph,
    heat,
    inputs,
    inspector,
    listing,
    loading,
    passes,
    problems,
    questions,
    report,
    saving,
    search,
    timeline,
    viewers,
)
from shapestep_widgets.view_settings import code_of
from shapestep_widgets.view_state import ViewState

SECTIONS: Mapping[str, Callable[[ViewState], object]] = {
    "timeline": timeline.describe,
    "breakpoints": timeline.describe_breakpoints,
    "inputs": inputs.describe,
    "passes": passes.describe,
    "picture": graph.describe_picture,
    "marks": graph.describe_marks,
    "listing": listing.describe,
    "inspector": inspector.describe,
    "problems": problems.describe,
    "report": report.describe,
    "viewers": viewers.describe,
    # Sent ahead of need: once the kernel has gone, or the notebook is being saved, it is too late to ask.
    "code": code_of,
    "overview": snapshot.overview,
    "place": snapshot.place,
    "picture_style": lambda _: stylesheet(),
}

_PANELS = (
    graph,
    heat,
    inputs,
    listing,
    loading,
    passes,
    questions,
    report,
    saving,
    search,
    timeline,
    viewers,
)


@functools.cache
def commands() -> Mapping[str, Command]:
    groups = [
        [reloading.reload],
        *(panel.COMMANDS for panel in _PANELS),
        *(t.commands for t in all_tools().values()),
    ]
    table: dict[str, Command] = {}
    for command in (command for group in groups for command in group):
        if table.setdefault(command.__name__, command) is not command:
            raise TypeError(f"Two commands are named {command.__name__}.")
    return table
