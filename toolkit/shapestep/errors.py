"""The errors shapestep raises on purpose. Each message names the cause and a way out."""

import difflib
import traceback
from collections.abc import Iterable

from shapestep.text import printable_lines


class ShapestepError(Exception):
    """Base of every error that is the input's fault and not a bug of ours."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())  # A message may quote a model, and go to a terminal.


class LoadError(ShapestepError):
    """A file is missing, damaged, or no model that we read."""


class FileChangedError(LoadError):
    """A loaded model needs more of its file, which has since changed or gone. Load it again."""


class SaveError(ShapestepError):
    """A model cannot be written. No file was changed."""


class UsageError(ShapestepError, ValueError):
    """An argument cannot be used: an unknown name, a malformed formula, a wrong rank."""


class ShapeError(ShapestepError):
    """The model is invalid at the sizes it was given."""


class UnsupportedError(ShapestepError):
    """The model needs an op or a feature that we do not have."""


class RunError(ShapestepError):
    """A node failed while the model ran."""


class PassError(ShapestepError):
    """A pass raised, did not settle, or proposed a patch that breaks the graph."""


class Cancelled(ShapestepError):
    """Long work was stopped on request."""


class InternalError(Exception):
    """A bug of ours at one node. It is no ShapestepError, so nothing mistakes it for a fault of the model."""

    def __init__(self, place: str, cause: Exception) -> None:
        said = f"{type(cause).__name__}: {cause}".rstrip(". ")
        super().__init__(f"Internal error in {place}: {said}. This is a bug in shapestep. Please report it.")
        self.__cause__ = cause

    @property
    def report(self) -> str:
        """The message and then the traceback, for a step or a diagnostic."""
        return f"{self}\n{''.join(traceback.format_exception(self.__cause__)).rstrip()}"


def unknown_name(kind: str, name: str, known: Iterable[str], *, most: int = 12) -> UsageError:
    """The error for a misspelt name: suggests the closest real one and lists the others."""
    names = list(known)
    message = f"There is no {kind} named {name!r}."
    recased = [each for each in names if each.lower() == str(name).lower()]
    if close := recased or difflib.get_close_matches(str(name), names, n=1):
        message += f" Did you mean {close[0]!r}?"
    if not names:
        return UsageError(f"{message} There are none to choose from.")
    listed = ", ".join(map(repr, names[:most]))
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return UsageError(f"{message} Choose from {listed}{rest}.")
