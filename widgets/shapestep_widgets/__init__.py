"""The notebook widgets. Users reach them through `model.debug()` and `shapestep.debug()`."""

from shapestep_widgets.debugger import Debugger

__all__ = ["Debugger"]
