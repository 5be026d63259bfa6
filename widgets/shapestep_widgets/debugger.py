"""The debugger as a notebook widget."""

from shapestep.draw import picture_of
from shapestep.session import Session


class Debugger:
    def __init__(self, session: Session | None = None) -> None:
        self.session = session

    def _repr_html_(self) -> str | None:
        return self.session and picture_of(self.session.inference)._repr_html_()
