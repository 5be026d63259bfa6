"""The notebook widgets. Users reach them through `model.debug()` and `shapestep.debug()`."""

from shapestep_widgets.debugger import Debugger
from shapestep_widgets.hosts.recording import recorded_page

__all__ = ["Debugger", "recorded_page"]
