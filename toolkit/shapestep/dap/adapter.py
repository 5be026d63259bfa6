"""The answer to each request."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial

from shapestep.dap import breakpoints
from shapestep.dap.console import set_symbol
from shapestep.dap.launch import Launch, open_session
from shapestep.dap.moves import MOVES, resume
from shapestep.dap.protocol import Client, Json, RequestArguments
from shapestep.dap.sources import Sources
from shapestep.dap.stop import Stop
from shapestep.dap.variables import SYMBOLS
from shapestep.errors import Cancelled, UsageError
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
    """A request gets its answer at once. Long work, and the events that it causes, follow the answer."""

    def __init__(self, client: Client, is_interrupted: Callable[[], bool]) -> None:
        self._client, self._is_interrupted = client, is_interrupted
        self._sources, self._launched = Sources(), Launch.of(RequestArguments({}))
        self._session: Session | None = None
        self._stop: Stop | None = None
        self._points: dict[Hashable, Sequence[Breakpoint]] = {"events": [Breakpoint("error")]}
        self._pause = breakpoints.WhenAsked("error", is_asked=is_interrupted)
        self._pending: Callable[[], None] | None = None
        self._last_task = ""
        self._first_line = self._first_column = 1
        self._handlers: dict[str, Callable[[RequestArguments], Json | None]] = {
            "initialize": self._initialize,
            "launch": self._launch,
            "configurationDone": self._configuration_done,
            "restart": self._restart,
            "disconnect": lambda _: None,
            "pause": lambda _: None,
            "threads": lambda _: {"threads": [{"id": THREAD, "name": "model"}]},
            "setBreakpoints": self._set_breakpoints,
            "setFunctionBreakpoints": self._set_function_breakpoints,
            "setExceptionBreakpoints": self._set_exception_breakpoints,
            "source": self._source,
            "stackTrace": lambda given: self.stop.stack_trace(given, self._first_line, self._first_column),
            "scopes": lambda given: self.stop.scopes(given),
            "variables": lambda given: self.stop.variables(given),
            "exceptionInfo": lambda _: self.stop.exception_info(),
            "evaluate": self._evaluate,
            "setVariable": self._set_variable,
            **{command: partial(self._step, move) for command, move in MOVES.items()},
        }

    @property
    def session(self) -> Session:
        if self._session is None:
            raise UsageError("No model is being debugged. Launch one first.")
        return self._session

    @property
    def stop(self) -> Stop:
        self._stop = self._stop or Stop(self.session, self._sources)
        return self._stop

    def answer(self, command: str, arguments: RequestArguments) -> Json:
        if command not in self._handlers:
            raise UsageError(f"shapestep does not support the request {command!r:.80}.")
        return self._handlers[command](arguments) or {}

    def follow_up(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending()

    def give_up(self, message: str) -> None:
        """Tell an editor that waits for a move to end that it failed."""
        self._say(message, "stderr")
        self._stopped("pause")

    # Starting

    def _initialize(self, given: RequestArguments) -> Json:
        self._first_line = int(given.get("linesStartAt1", True))
        self._first_column = int(given.get("columnsStartAt1", True))
        filters = [
            {"filter": kind, "label": label, "description": description, "default": kind == "error"}
            for kind, (label, description) in breakpoints.FILTERS.items()
        ]
        return {"exceptionBreakpointFilters": filters, **{f"supports{name}": True for name in _SUPPORTED}}

    def _launch(self, settings: RequestArguments) -> None:
        self._launched = Launch.of(settings)
        self._session, self._stop = open_session(settings), None
        self.session.progress = self._check_for_pause
        self._points = {"events": self._points["events"]}
        self._sources.start_over(self.session.inference)
        self._pending = partial(self._client.event, "initialized")

    def _configuration_done(self, _: RequestArguments) -> None:
        self._apply_breakpoints()
        self._pending = self._start

    def _restart(self, given: RequestArguments) -> None:
        """Read the file again. On "initialized" the editor sets its breakpoints anew."""
        settings = given.get("arguments", dict[str, object]())
        self._launch(RequestArguments(settings) if settings else self._launched.settings)

    def _start(self) -> None:
        session = self.session
        self._say(f"{session.module.name}\n{session.inference!r}")
        if self._launched.only_reports:
            self._client.event("exited", exitCode=int(bool(session.inference.errors)))
            self._client.event("terminated")
            return
        session.go(self._launched.phase)
        if self._launched.stops_on_entry or session.step.failure:
            self._report("entry")
        else:
            self._move(session, resume, "step")

    # Breakpoints

    def _set_breakpoints(self, given: RequestArguments) -> Json:
        lines = [each.need("line", int) + 1 - self._first_line for each in given.objects("breakpoints")]
        try:
            source = self._sources.asked_for(given)
        except UsageError as error:
            return {"breakpoints": [{"verified": False, "message": str(error)} for _ in lines]}

        def place(line: int) -> tuple[Breakpoint, Json]:
            at, point = breakpoints.on_line(source, line)
            note = {"message": "Stops only after you step into this body."} if source.is_function else {}
            return point, {"line": at - 1 + self._first_line, **note}

        return self._replace_breakpoints(source, [partial(place, line) for line in lines])

    def _set_function_breakpoints(self, given: RequestArguments) -> Json:
        def place(name: str) -> tuple[Breakpoint, Json]:
            return breakpoints.by_name(self.session, name), {}

        names = [each.need("name", str) for each in given.objects("breakpoints")]
        return self._replace_breakpoints("names", [partial(place, name) for name in names])

    def _set_exception_breakpoints(self, given: RequestArguments) -> None:
        self._points["events"] = breakpoints.on_events(given.each("filters", str))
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

    def _step(self, move: Callable[[Session], object], _: RequestArguments) -> None:
        self._pending = partial(self._move, self.session, move, "step")

    def _move(self, session: Session, move: Callable[[Session], object], reason: str) -> None:
        place = (session.phase, session.path)
        try:
            move(session)
        except Cancelled:
            if self._last_task == "Running" and move is resume:
                session.go("run", len(session.stepper.costs))
            self._stopped("pause")
            return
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

    def _stopped(self, reason: str, **details: str) -> None:
        self._stop = None
        self._client.event("stopped", reason=reason, threadId=THREAD, allThreadsStopped=True, **details)

    def _say(self, text: str, category: str = "stdout") -> None:
        self._client.event("output", category=category, output=printable_lines(text) + "\n")

    # Looking, and changing sizes

    def _source(self, given: RequestArguments) -> Json:
        return {"content": self._sources.asked_for(given).listing.text, "mimeType": "text/x-shapestep"}

    def _evaluate(self, given: RequestArguments) -> Json:
        inference = self.session.inference
        answer = self.stop.evaluate(given)
        if self.session.inference is not inference:
            self._report_new_sizes()
        return answer

    def _report_new_sizes(self) -> None:
        # VS Code keeps the last stop's reason until the thread continues, and loses a stop that follows
        # that event directly. So the response goes between the two.
        self._client.event("continued", threadId=THREAD, allThreadsContinued=False)
        self._pending = partial(self._report, "step")

    def _set_variable(self, given: RequestArguments) -> Json:
        if self.stop.variable(given).name != SYMBOLS:
            raise UsageError("Only a symbol can be set.")
        set_symbol(self.session, given.need("name", str), given.need("value", str))
        self._report_new_sizes()
        return {"value": given.need("value", str)}
