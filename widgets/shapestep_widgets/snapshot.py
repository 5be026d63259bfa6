"""What stands in for a widget wherever no kernel does: in a saved notebook, on GitHub, in exported HTML."""

from __future__ import annotations

from shapestep.draw import Picture, model_overview, render
from shapestep.markup import element, notebook_html
from shapestep_widgets.view_state import ViewState

_SNAPSHOT = "This is a static picture of the shapestep debugger. Run this cell to use it."
_NO_MODEL = "The shapestep debugger, with no model open. Run this cell to use it."


def snapshot_html(view_state: ViewState | None, classes: str, *, with_picture: bool) -> str:
    if view_state is None:
        return notebook_html(element("p", _NO_MODEL), classes=classes)
    session = view_state.now
    markup = [element("p", _SNAPSHOT), model_overview(session.inference)]
    if with_picture:
        scene, step = view_state.scene, session.step
        place = f"{session.phase.capitalize()}, step {session.position} of {session.length - 1}"
        current = None if scene.is_diff else scene.box_of(step.node)
        markup.append(element("p", f"{place}. {step!r}"))
        markup += [Picture(render(view, current=current), place).image() for view in scene.views]
    return notebook_html(*markup, classes=classes)
