"""The handlers of the requests."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from shapestep.dap import breakpoints, graph_view
from shapestep.dap.arguments import (
    Arguments,
    EvaluateArguments,
    ExceptionBreakpointsArguments,
    FunctionBreakpointsArguments,
    InitializeArguments,
    LaunchArguments,
    LineBreakpointsArguments,
    RestartArguments,
    ScopesArguments,
    SetVariableArguments,
    SourceArguments,
    StackTraceArguments,
    VariablesArguments,
)
from shapestep.dap.console import set_symbol
from shapestep.dap.launch import first_phase, open_session
from shapestep.dap.missed import missed_stops, paused_before
from shapestep.dap.moves import MOVES, resume
from shapestep.dap.protocol import Client, Json, parse_arguments
from shapestep.dap.sources import Sources
from shapestep.dap.stop import Stop
from shapestep.dap.variables import SYMBOLS
from shapestep.errors import Cancelled, ShapestepError, UsageError
from shapestep.session import Breakpoint, Session
from shapestep.text import printable, printable_lines

THREAD = 1
_SUPPORTED = (
    "ConfigurationDoneRequest",
    "EvaluateForHovers",
    "ExceptionInfoRequest",
    "FunctionBreakpoints",
    "RestartRequest",
    "SetVariable",
    "StepBack",
)


class Adapter:
    """Responds to each request at once. Long work and its events come after, in `follow_up`."""

    def __init__(self, client: Client, is_interrupted: Callable[[], bool]) -> None:
        self._client, self._is_interrupted = client, is_interrupted
        self._sources, self._launched = Sources(), LaunchArguments(model="")
        self._session: Session | None = None
        self._stop: Stop | None = None
        self._points: dict[Hashable, Sequence[Breakpoint]] = {"events": [Breakpoint("error")]}
        self._pause = breakpoints.WhenAsked("error", is_asked=is_interrupted)
        self._graph = graph_view.GraphView(client, self._sources)
        self._pending: Callable[[], None] | None = None
        self._last_task = ""
        self._first_line = self._first_column = 1
        self._handlers: dict[str, tuple[type[Arguments], Callable[[Any], Json | None]]] = {
            "initialize": (InitializeArguments, self._initialize),
            "launch": (LaunchArguments, self._launch),
            "configurationDone": (Arguments, self._configuration_done),
            "restart": (RestartArguments, self._restart),
            "disconnect": (Arguments, lambda _: None),
            "pause": (Arguments, lambda _: None),
            "threads": (Arguments, lambda _: {"threads": [{"id": THREAD, "name": "model"}]}),
            "setBreakpoints": (LineBreakpointsArguments, self._set_breakpoints),
            "setFunctionBreakpoints": (FunctionBreakpointsArguments, self._set_function_breakpoints),
            "setExceptionBreakpoints": (ExceptionBreakpointsArguments, self._set_exception_breakpoints),
            "source": (SourceArguments, self._source),
            "stackTrace": (StackTraceArguments, self._stack_trace),
            "scopes": (ScopesArguments, lambda given: self.stop.scopes(given.frame_id)),
            "variables": (VariablesArguments, lambda given: self.stop.variables(given)),
            "exceptionInfo": (Arguments, lambda _: self.stop.exception_info()),
            "evaluate": (EvaluateArguments, self._evaluate),
            "setVariable": (SetVariableArguments, self._set_variable),
            graph_view.MESSAGE: (graph_view.GraphArguments, self._graph.receive),
            graph_view.LOCATE: (Arguments, lambda _: self._graph.selected_line()),
            **{command: (Arguments, partial(self._step, move)) for command, move in MOVES.items()},
        }

    @property
    def session(self) -> Session:
        if self._session is None:
            raise UsageError("No model is being debugged. Launch one first.")
        return self._session

    @property
    def stop(self) -> Stop:
        self._stop = self._stop or Stop(self.session, self._sources, self._launched.cwd)
        return self._stop

    def answer(self, command: str, arguments: Json) -> Json:
        if command not in self._handlers:
            raise UsageError(f"shapestep does not support the request {command!r:.80}.")
        schema, handler = self._handlers[command]
        return handler(parse_arguments(arguments, schema)) or {}

    def follow_up(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending()

    def give_up(self, message: str) -> None:
        """Report a failed step. The editor is waiting for a "stopped" event, so send one."""
        self._say(message, "stderr")
        self._stopped("pause")

    # Starting

    def _initialize(self, given: InitializeArguments) -> Json:
        self._first_line = int(given.lines_start_at1)
        self._first_column = int(given.columns_start_at1)
        filters = [
            {"filter": kind, "label": label, "description": description, "default": kind == "error"}
            for kind, (label, description) in breakpoints.FILTERS.items()
        ]
        return {"exceptionBreakpointFilters": filters, **{f"supports{name}": True for name in _SUPPORTED}}

    def _launch(self, settings: LaunchArguments) -> None:
        self._session, self._stop, self._launched = open_session(settings), None, settings
        self.session.progress = self._check_for_pause
        self._points = {"events": self._points["events"]}
        self._sources.start_over(self.session.inference, settings.listing_folder)
        self._pending = partial(self._client.event, "initialized")

    def _configuration_done(self, _: Arguments) -> None:
        self._apply_breakpoints()
        self._sources.prune()
        self._pending = self._start

    def _restart(self, given: RestartArguments) -> None:
        """Read the file again. The "initialized" event makes the editor send its breakpoints again."""
        try:
            settings = (
                parse_arguments(given.arguments, LaunchArguments) if given.arguments else self._launched
            )
            self._launch(settings)
        except ShapestepError as error:
            # VS Code does not recover from a refused restart, so accept it and then end the session.
            self._pending = partial(self._end, f"Cannot restart. {error}")
        else:
            self._continued()

    def _end(self, message: str) -> None:
        self._say(message, "stderr")
        self._say(message, "important")
        self._client.event("terminated")

    def _start(self) -> None:
        session = self.session
        self._say(f"{session.module.name}\n{session.inference!r}")
        if self._launched.no_debug:
            self._client.event("exited", exitCode=int(bool(session.inference.errors)))
            self._client.event("terminated")
            return
        session.go(first_phase(self._launched))
        if self._launched.stop_on_entry or session.step.failure:
            self._report("entry")
        else:
            self._move(session, resume, "step")

    # Breakpoints

    def _set_breakpoints(self, given: LineBreakpointsArguments) -> Json:
        lines = [each.line + 1 - self._first_line for each in given.breakpoints]
        try:
            index = self._sources.index_of(given)
        except UsageError as error:
            return {"breakpoints": [{"verified": False, "message": str(error)} for _ in lines]}

        def place(line: int) -> tuple[Breakpoint, Json]:
            at, point = breakpoints.on_line(self._sources, index, line)
            note = {"message": "Stops only after you step into this body."} if index.is_function else {}
            return point, {"line": at - 1 + self._first_line, **note}

        group = given.source and (given.source.source_reference or given.source.path)
        return self._replace_breakpoints(("lines", group), [partial(place, line) for line in lines])

    def _set_function_breakpoints(self, given: FunctionBreakpointsArguments) -> Json:
        def place(name: str) -> tuple[Breakpoint, Json]:
            return breakpoints.by_name(self.session, name), {}

        return self._replace_breakpoints("names", [partial(place, each.name) for each in given.breakpoints])

    def _set_exception_breakpoints(self, given: ExceptionBreakpointsArguments) -> None:
        self._points["events"] = breakpoints.on_events(given.filters)
        self._apply_breakpoints()

    def _replace_breakpoints(
        self, group: Hashable, places: list[Callable[[], tuple[Breakpoint, Json]]]
    ) -> Json:
        points, answers = [], []
        for place in places:
            try:
                point, where = place()
            except UsageError as error:
                answers.append({"verified": False, "message": str(error)})
            else:
                points.append(point)
                answers.append({"verified": True, **where})
        self._points[group] = points
        self._apply_breakpoints()
        return {"breakpoints": answers}

    def _apply_breakpoints(self) -> None:
        self.session.set_breakpoints([*(p for group in self._points.values() for p in group), self._pause])

    # Moving

    def _step(self, move: Callable[[Session], object], _: Arguments) -> None:
        self._pending = partial(self._move, self.session, move, "step")

    def _move(self, session: Session, move: Callable[[Session], object], reason: str) -> None:
        place = (session.phase, session.path)
        try:
            move(session)
        except Cancelled:
            if self._last_task == "Running" and move is resume:
                session.go("run", len(session.stepper.costs))
            for note in paused_before(session) if self._last_task == "Running" else ():
                self._say(note, "console")
            self._stopped("pause")
            return
        for note in missed_stops(session, *place):
            self._say(note, "console")
        if move is resume and place == (session.phase, session.path):
            self._client.event("terminated")
        else:
            self._report(reason)

    def _check_for_pause(self, task: str, done: int, total: int) -> None:
        self._last_task = task
        if self._is_interrupted():
            raise Cancelled("Paused.")

    def _report(self, reason: str) -> None:
        step, point = self.session.step, self.session.stopped_by
        if step.failure:
            self._say(step.failure, "stderr")
            self._stopped("exception", description="Paused on an error", text=step.failure)
            return
        self._say(repr(step))
        if point is self._pause:
            self._stopped("pause")
        elif point:
            self._stopped("breakpoint", description=f"Paused on {printable(str(point))}")
        else:
            self._stopped(reason)

    def _continued(self) -> None:
        # VS Code keeps the last stop's reason until the thread continues, and loses a stop that follows
        # that event directly. So this is sent before a response, and the stop after it.
        self._client.event("continued", threadId=THREAD, allThreadsContinued=False)

    def _stopped(self, reason: str, **details: str) -> None:
        self._stop = None
        self._graph.follow(self._session)
        self._client.event("stopped", reason=reason, threadId=THREAD, allThreadsStopped=True, **details)

    def _say(self, text: str, category: str = "stdout") -> None:
        self._client.event("output", category=category, output=printable_lines(text) + "\n")

    # Inspecting, and changing sizes

    def _stack_trace(self, given: StackTraceArguments) -> Json:
        return self.stop.stack_trace(given, self._first_line, self._first_column)

    def _source(self, given: SourceArguments) -> Json:
        return {"content": self._sources.asked_for(given).listing.text, "mimeType": "text/x-shapestep"}

    def _evaluate(self, given: EvaluateArguments) -> Json:
        inference = self.session.inference
        answer = self.stop.evaluate(given)
        if self.session.inference is not inference:
            self._report_new_sizes()
        return answer

    def _report_new_sizes(self) -> None:
        self._continued()
        self._pending = partial(self._report, "step")
        for notice in self.session.notices:
            self._say(notice)

    def _set_variable(self, given: SetVariableArguments) -> Json:
        if self.stop.variable(given.variables_reference).name != SYMBOLS:
            raise UsageError("Only a symbol can be set.")
        set_symbol(self.session, given.name, given.value)
        self._report_new_sizes()
        return {"value": given.value}
