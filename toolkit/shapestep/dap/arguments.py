"""The arguments of each request, as far as we use them. In JSON their names are in camel case."""

from typing import Any

from msgspec import Struct


class Arguments(Struct, rename="camel"):
    """As a schema by itself, that of a request whose arguments we ignore."""


class InitializeArguments(Arguments):
    lines_start_at1: bool = True
    columns_start_at1: bool = True


class LaunchArguments(Arguments):
    """The settings in launch.json."""

    model: str
    cwd: str = "."
    signature: str = ""
    shapes: dict[str, Any] = {}
    dims: dict[str, Any] = {}
    assume: list[str] = []
    values: dict[str, Any] = {}
    inputs: dict[str, str] = {}
    seed: int = 0
    passes: list[str] | None = None
    phase: str = "shapes"
    stop_on_entry: bool = True
    no_debug: bool = False
    listing_folder: str = ""


class RestartArguments(Arguments):
    arguments: dict[str, Any] = {}


class SourceName(Arguments):
    name: str | None = None
    path: str | None = None
    source_reference: int | None = None


class SourceArguments(Arguments):
    source: SourceName | None = None
    source_reference: int = 0


class LineBreakpoint(Arguments):
    line: int


class LineBreakpointsArguments(SourceArguments):
    breakpoints: list[LineBreakpoint] = []


class FunctionBreakpoint(Arguments):
    name: str


class FunctionBreakpointsArguments(Arguments):
    breakpoints: list[FunctionBreakpoint] = []


class ExceptionBreakpointsArguments(Arguments):
    filters: list[str] = []


class StackTraceArguments(Arguments):
    start_frame: int = 0
    levels: int = 0


class ScopesArguments(Arguments):
    frame_id: int


class VariablesArguments(Arguments):
    variables_reference: int
    filter: str = ""
    start: int = 0
    count: int = 0


class SetVariableArguments(Arguments):
    variables_reference: int
    name: str
    value: str


class EvaluateArguments(Arguments):
    expression: str
    frame_id: int = 1
    context: str = "repl"
