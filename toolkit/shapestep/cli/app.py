"""The list of subcommands, and how errors become exit codes."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, NamedTuple, NoReturn

import typer
from typer.core import TyperGroup

from shapestep.cli.grouping import with_groups_spread
from shapestep.cli.output import FINDING, UNUSABLE, complain, escape_unencodable, say_json
from shapestep.errors import InternalError, PassError, RunError, ShapeError, ShapestepError


class Command(NamedTuple):
    """Its module is imported only when it is chosen, so that `--help` is quick."""

    module: str
    function: str
    summary: str
    """Its line in the list of commands."""
    forwards: bool = False
    """Whether it hands arguments that it does not know to another program."""


COMMANDS = {
    "lab": Command(
        "lab", "lab", "Open JupyterLab on a writable copy of the tour, or on MODEL.", forwards=True
    ),
    "list": Command("listing", "list_nodes", "Print the graph as text, one node a line, with its shapes."),
    "shapes": Command("shapes", "shapes", "Infer every shape, and say which input sizes the model accepts."),
    "run": Command(
        "run", "run", "Run the model on the NumPy kernels. Inputs that are not given are generated."
    ),
    "rollout": Command("rollout", "rollout", "Run a model many times, feeding its outputs back."),
    "optimize": Command(
        "optimize",
        "optimize",
        "Run the optimization passes. The result holds at every valid size that the options leave open.",
    ),
    "resize": Command("resize", "resize", "Write the model at new input shapes, static or dynamic."),
    "repair": Command("repair", "repair", "Make a static export dynamic, or make a model pad its inputs."),
    "extract": Command("extract", "extract", "Write the part of a model that lies between some tensors."),
    "draw": Command("draw", "draw", "Draw the graph with its shapes, or the diff of two models."),
    "record": Command("record", "record", "Write a page that steps with no Python."),
    "compare": Command("compare", "compare", "Compare with another model or a runtime."),
    "accuracy": Command("accuracy", "accuracy", "Find the layers that quantization or float16 broke."),
    "reduce": Command("reduce", "reduce", "Shrink a failing model to a few nodes."),
    "report": Command("report", "report", "Write a bug report that replays anywhere."),
    "replay": Command(
        "replay",
        "replay",
        "Say whether a report still reproduces. Exits 0 if it gets what the report recorded.",
    ),
    "check": Command("check", "check", "Test many models, and group the failures by cause."),
    "dap": Command("dap", "dap", "Serve the Debug Adapter Protocol, for VS Code and other editors."),
}

_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}


class _LazyGroup(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, placeholder, rest = super().resolve_command(ctx, args)
        if name is None:
            return name, placeholder, rest
        command, alone = COMMANDS[name], typer.Typer(**_PLAIN)
        function = getattr(import_module(f"shapestep.cli.{command.module}"), command.function)
        settings = dict.fromkeys(("allow_extra_args", "ignore_unknown_options"), command.forwards)
        alone.command(name, context_settings=settings)(with_groups_spread(function))
        return name, typer.main.get_command(alone), rest


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    epilog="Exit codes: 0 fine; 1 a finding, such as invalid sizes; 2 unusable file or arguments.",
    **_PLAIN,
)
for _name, _command in COMMANDS.items():
    app.command(_name, help=_command.summary)(lambda: None)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        typer.echo(f"shapestep {metadata.version('shapestep')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Debug the shapes of ONNX, TFLite, Circle and torch.export models.

    Try: shapestep shapes example:yamnet
    """


def execute(words: Sequence[str]) -> NoReturn:
    escape_unencodable()
    try:
        _run(words)
    except ShapestepError as error:
        complain(str(error))
        sys.exit(UNUSABLE)
    except InternalError as error:
        complain(error.report)
        sys.exit(UNUSABLE)
    except OSError as error:  # The machine's fault, such as a full disk under the temporary files.
        place = f" at {error.filename!r}" if error.filename else ""
        complain(f"The system refused{place}: {error.strerror or error}. Temporary files go to $TMPDIR.")
        sys.exit(UNUSABLE)
    sys.exit(0)


def _run(words: Sequence[str]) -> None:
    try:
        app(words, prog_name="shapestep")
    except (ShapeError, RunError, PassError) as finding:
        complain(str(finding))
        if "--json" in words:
            say_json({"ok": False, "error": type(finding).__name__, "message": str(finding)})
        sys.exit(FINDING)
