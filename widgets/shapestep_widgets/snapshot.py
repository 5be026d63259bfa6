"""What stands in for a widget wherever no kernel does: in a saved notebook, on GitHub, in exported HTML."""

from __future__ import annotations

from markupsafe import Markup

from shapestep.draw import Picture, model_overview, render
from shapestep.markup import element, notebook_html
from shapestep_widgets.view_state import ViewState

_SNAPSHOT = "This is a static picture of the shapestep debugger. Run this cell to use it."
_NO_MODEL = "The shapestep debugger, with no model open. Run this cell to use it."


def snapshot_html(view_state: ViewState | None, classes: str, *, with_picture: bool) -> str:
    """js/snapshot.js puts the same parts together, with the pictures that are on screen."""
    if view_state is None:
        return notebook_html(element("p", _NO_MODEL), classes=classes)
    markup = [overview(view_state)]
    if with_picture:
        scene, caption = view_state.scene, place(view_state)
        current = None if scene.is_diff else scene.box_of(view_state.now.step.node)
        markup.append(element("p", caption))
        markup += [Picture(render(view, current=current), "The graph").image() for view in scene.views]
    return notebook_html(*markup, classes=classes)


def overview(view_state: ViewState) -> Markup:
    inference = view_state.now.inference
    return view_state.memo("overview", inference, lambda: element("p", _SNAPSHOT) + model_overview(inference))


def place(view_state: ViewState) -> str:
    session = view_state.now
    return f"{session.phase.capitalize()}, step {session.position} of {session.length - 1}. {session.step!r}"
