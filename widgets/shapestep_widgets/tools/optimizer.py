"""The choice between our passes and onnxruntime's optimizers."""

from shapestep.runtimes.onnxruntime_passes import is_onnxruntime_pass, onnxruntime_passes
from shapestep.runtimes.runtime import ONNXRUNTIME
from shapestep_widgets import blocks
from shapestep_widgets.extension import Tool
from shapestep_widgets.view_state import ViewState

_OURS = "shapestep"


def card(view_state: ViewState) -> list[blocks.Block]:
    now = view_state.now
    if now.module.format not in ONNXRUNTIME.formats:
        return []
    chosen = ONNXRUNTIME.name if any(map(is_onnxruntime_pass, now.pass_options.passes)) else _OURS
    options = {name: name for name in (_OURS, ONNXRUNTIME.name)}
    return [blocks.choice("Optimizer", options, chosen, choose_optimizer)]


def choose_optimizer(view_state: ViewState, value: str) -> None:
    theirs = onnxruntime_passes() if value == ONNXRUNTIME.name else []
    view_state.session.set_passes(theirs or None)
    view_state.pass_order = theirs
    view_state.session.go("passes")


TOOL = Tool("optimizer", cards={"passes": card}, commands=[choose_optimizer])
