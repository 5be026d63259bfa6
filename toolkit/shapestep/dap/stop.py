"""What an editor can ask while the session stands still. The numbers handed out last until it moves."""

from shapestep.dap.console import Console
from shapestep.dap.protocol import Json, RequestArguments
from shapestep.dap.sources import Sources
from shapestep.dap.stack import StackFrame, frames_of
from shapestep.dap.variables import Variable, scopes_of
from shapestep.errors import UsageError
from shapestep.session import Session
from shapestep.text import printable_lines

_ERROR_KINDS = {"shapes": "Shape error", "passes": "Pass error", "run": "Run error"}


class Stop:
    def __init__(self, session: Session, sources: Sources) -> None:
        self._session, self._frames = session, dict(enumerate(frames_of(session, sources), 1))
        self._variables: dict[int, Variable] = {}

    def stack_trace(self, given: RequestArguments, first_line: int, first_column: int) -> Json:
        def described(number: int, frame: StackFrame) -> Json:
            if frame.source is None:
                return {"id": number, "name": frame.name, "line": 0, "column": 0, "presentationHint": "label"}
            place = {"source": frame.source.to_json(), "line": frame.line - 1 + first_line}
            return {"id": number, "name": frame.name, "column": first_column, **place}

        wanted = list(self._frames.items())[given.get("startFrame", 0) :][: given.get("levels", 0) or None]
        return {"stackFrames": [described(*pair) for pair in wanted], "totalFrames": len(self._frames)}

    def scopes(self, given: RequestArguments) -> Json:
        scopes = scopes_of(self._session, self._frame(given.need("frameId", int)).step)
        return {"scopes": [{"name": each.name, "expensive": False, **self._handle(each)} for each in scopes]}

    def variable(self, given: RequestArguments) -> Variable:
        if (reference := given.need("variablesReference", int)) not in self._variables:
            raise UsageError(f"There is no variable {reference} at this stop. Ask for the scopes again.")
        return self._variables[reference]

    def variables(self, given: RequestArguments) -> Json:
        parent = self.variable(given)
        is_left_out = given.get("filter", "") == ("indexed" if parent.rows is None else "named")
        children = [] if is_left_out else parent.children(given.get("start", 0), given.get("count", 0))
        return {
            "variables": [
                {"name": v.name, "value": printable_lines(v.text), **self._handle(v)} for v in children
            ]
        }

    def evaluate(self, given: RequestArguments) -> Json:
        number, text = given.get("frameId", 1), given.need("expression", str).strip()
        source = self._frame(number).source or self._frame(1).source
        assert source is not None  # The innermost frame always has one.
        console = Console(self._session, self._frame(number).step, source.listing)
        # A hover or a watch must change nothing.
        result = console.execute(text) if given.get("context", "repl") == "repl" else console.evaluate(text)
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
