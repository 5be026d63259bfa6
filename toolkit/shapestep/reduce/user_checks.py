"""A failure that only the user's own function or command can see."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from shapestep.compare.case import Case
from shapestep.compare.criterion import Criterion
from shapestep.compare.finding import Finding, generalized
from shapestep.compare.trials import Trials
from shapestep.errors import Cancelled
from shapestep.execute.inputs.npz import write_npz
from shapestep.infer import Inputs
from shapestep.runtimes.commands import require_placeholders, run_command


class UserCheck(Criterion):
    kind = "check"
    clean_bill = "The check passes (to fail, it must raise, return False or exit with a status other than 0)"

    def __init__(self, check: str | Callable[[Inputs], object], timeout: float) -> None:
        if isinstance(check, str):
            require_placeholders(check, "my-compiler {}", "{}")
        self._check = check
        self._timeout = timeout

    def trials(self, case: Case) -> Trials | None:
        """A check that is given inputs is tried at several sizes. Any other sees the model as it is."""
        is_fed = isinstance(self._check, str) and "{inputs}" in self._check
        return super().trials(case) if is_fed else None

    def observe(self, case: Case) -> Finding | None:
        check = self._check
        how = self._command(check, case) if isinstance(check, str) else _function(check, case)
        if how is None:
            return None
        # The status tells one failure from another, so it is not blanked with the other numbers.
        ending, _, said = how.partition(": ")
        seen = f"The check {how.rstrip('. ')}."
        cause = f"{ending}: {generalized(said)}".rstrip(": ")
        return Finding("check", cause, seen, "The check passes.", seen, case.sizes)

    def _command(self, command: str, case: Case) -> str | None:
        with tempfile.TemporaryDirectory(prefix="shapestep-") as folder:
            model, inputs = Path(folder, f"model.{case.module.format}"), Path(folder, "inputs.npz")
            case.save(model)
            if "{inputs}" in command:
                with inputs.open("wb") as file:
                    write_npz({value.name: datum for value, datum in case.data.items()}, file)
            return run_command(command, {"{}": model, "{inputs}": inputs}, self._timeout)


def _function(check: Callable[[Inputs], object], case: Case) -> str | None:
    try:
        verdict = check(case.inputs)
    except Cancelled:
        raise
    except Exception as error:  # Whatever the user's function raises is the failure.
        return f"raised {type(error).__name__}: {error}".rstrip(": ")
    return "returned False" if verdict is False or verdict is np.False_ else None
