"""The view models. Each module describes one panel as JSON and holds the commands that the panel sends."""

from collections.abc import Callable, Mapping

from shapestep_widgets.panels import (
    graph,
    inputs,
    inspector,
    passes,
    problems,
    questions,
    report,
    timeline,
    viewers,
)
from shapestep_widgets.view_state import ViewState

SECTIONS: Mapping[str, Callable[[ViewState], object]] = {
    "timeline": timeline.describe,
    "breakpoints": timeline.describe_breakpoints,
    "inputs": inputs.describe,
    "passes": passes.describe,
    "picture": graph.describe_picture,
    "marks": graph.describe_marks,
    "inspector": inspector.describe,
    "problems": problems.describe,
    "report": report.describe,
    "viewers": viewers.describe,
}

COMMANDS: Mapping[str, Callable[..., object]] = {
    command.__name__: command
    for panel in (graph, inputs, passes, questions, report, timeline, viewers)
    for command in panel.COMMANDS
}
