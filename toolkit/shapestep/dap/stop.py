"""The stack and the variables at one stop. Frame and variable references are valid until the next step."""

from shapestep.dap.arguments import EvaluateArguments, StackTraceArguments, VariablesArguments
from shapestep.dap.console import Console
from shapestep.dap.protocol import Json
from shapestep.dap.sources import Sources
from shapestep.dap.stack import StackFrame, frames_of
from shapestep.dap.variables import Variable, scopes_of
from shapestep.dap.workspace import python_file_in
from shapestep.errors import UsageError
from shapestep.session import Session
from shapestep.text import printable_lines

_ERROR_KINDS = {"shapes": "Shape error", "passes": "Pass error", "run": "Run error"}


class Stop:
    def __init__(self, session: Session, sources: Sources, workspace: str) -> None:
        self._session, self._frames = session, dict(enumerate(frames_of(session, sources), 1))
        self._sources, self._workspace = sources, workspace
        self._variables: dict[int, Variable] = {}

    def stack_trace(self, given: StackTraceArguments, first_line: int, first_column: int) -> Json:
        def described(number: int, frame: StackFrame) -> Json:
            if frame.python and (file := python_file_in(self._workspace, frame.python.file)):
                source, line = {"name": file.name, "path": str(file)}, frame.python.line - 1 + first_line
                return {
                    "id": number,
                    "name": frame.name,
                    "column": first_column,
                    "source": source,
                    "line": line,
                }
            if frame.source is None:
                return {"id": number, "name": frame.name, "line": 0, "column": 0, "presentationHint": "label"}
            place = {"source": self._sources.describe(frame.source), "line": frame.line - 1 + first_line}
            return {"id": number, "name": frame.name, "column": first_column, **place}

        wanted = list(self._frames.items())[given.start_frame :][: given.levels or None]
        return {"stackFrames": [described(*pair) for pair in wanted], "totalFrames": len(self._frames)}

    def scopes(self, frame_id: int) -> Json:
        scopes = scopes_of(self._session, self._frame(frame_id).step)
        return {"scopes": [{"name": each.name, "expensive": False, **self._handle(each)} for each in scopes]}

    def variable(self, reference: int) -> Variable:
        if reference not in self._variables:
            raise UsageError(f"There is no variable {reference} at this stop. Ask for the scopes again.")
        return self._variables[reference]

    def variables(self, given: VariablesArguments) -> Json:
        parent = self.variable(given.variables_reference)
        is_left_out = given.filter == ("indexed" if parent.rows is None else "named")
        children = [] if is_left_out else parent.children(given.start, given.count)
        return {
            "variables": [
                {"name": v.name, "value": printable_lines(v.text), **self._handle(v)} for v in children
            ]
        }

    def evaluate(self, given: EvaluateArguments) -> Json:
        number, text = given.frame_id, given.expression.strip()
        source = self._frame(number).source or self._frame(1).source
        assert source is not None  # The innermost frame always has one.
        console = Console(self._session, self._frame(number).step, source.listing, given.context == "hover")
        # A hover or a watch must change nothing.
        result = console.execute(text) if given.context == "repl" else console.evaluate(text)
        return {"result": printable_lines(result.text), **self._handle(result)}

    def exception_info(self) -> Json:
        if (failure := self._session.step.failure) is None:
            raise UsageError("Nothing has failed at this step.")
        kind = _ERROR_KINDS[self._session.phase]
        return {"exceptionId": kind, "description": printable_lines(failure), "breakMode": "always"}

    def _frame(self, number: int) -> StackFrame:
        if number not in self._frames:
            raise UsageError(f"There is no frame {number} at this stop. Ask for the stack again.")
        return self._frames[number]

    def _handle(self, variable: Variable) -> Json:
        if variable.parts is None and variable.rows is None:
            return {"variablesReference": 0}
        reference = len(self._variables) + 1
        self._variables[reference] = variable
        paged = {} if variable.rows is None else {"indexedVariables": len(variable.rows)}
        return {"variablesReference": reference, **paged}
