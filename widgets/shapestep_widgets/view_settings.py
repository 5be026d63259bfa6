"""The user's choices of what to look at, as plain data that "Copy as code" and a reload carry over."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

from shapestep.errors import unknown_name
from shapestep.ir import Node
from shapestep.session import as_code, model_lines
from shapestep_widgets.panels.passes import listed, usual_order
from shapestep_widgets.panels.viewers import named
from shapestep_widgets.view_state import Json, ViewState

_OF_CANVAS: Json = {
    "mode": "unified",
    "display": "picture",
    "follows": True,
    "folds_arithmetic": False,
    "heat": None,
}
_OF_VIEW: Json = {
    "side": None,
    "pinned": None,
    "sample_rate": None,
    "against": None,
    "is_private": False,
    "choices": {},
}
_OTHERS = ("baseline", "focus", "chosen", "node", "tensor", "expanded", "collapsed", "pass_order")


def settings_of(view_state: ViewState) -> Json:
    """Only what differs from a new debugger at the same step."""
    return dict(_settings(view_state))


def _settings(view_state: ViewState) -> Iterator[tuple[str, object]]:
    canvas, selected, scene = view_state.canvas, view_state.selected, view_state.scene
    for owner, defaults in ((canvas, _OF_CANVAS), (view_state, _OF_VIEW)):
        yield from ((key, getattr(owner, key)) for key in defaults if getattr(owner, key) != defaults[key])
    if baseline := canvas.baseline:
        yield "baseline", baseline.count
    if canvas.is_focus_chosen and canvas.focus:
        yield "chosen", _reference(view_state, canvas.focus)
    elif canvas.focus is not view_state.now.step.node and not scene.is_diff:
        yield "focus", canvas.focus and _reference(view_state, canvas.focus)
    if isinstance(selected, Node):
        yield "node", _reference(view_state, selected)
    elif selected is not None:
        yield "tensor", selected.name
    yield from ((key, sorted(ids)) for key in ("expanded", "collapsed") if (ids := getattr(canvas, key)))
    chosen, order = view_state.now.pass_options.passes, listed(view_state)
    if order != usual_order(chosen):
        yield "pass_order", [each.name for each in order]


def _namesakes(view_state: ViewState, name: str) -> list[Node]:
    graphs = {version.graph: None for version in view_state.canvas.versions("after")}
    return [node for graph in graphs for node in graph.nodes if node.known_as == name]


def _reference(view_state: ViewState, node: Node) -> str | tuple[str, int]:
    """A node's name, with a count if others have it too, as its twin in a diff does."""
    key = (node, view_state.scene.versions)
    nodes = view_state.memo(
        f"namesakes {node is view_state.selected}", key, lambda: _namesakes(view_state, node.known_as)
    )
    index = next((at for at, each in enumerate(nodes) if each is node), 0)
    return (node.known_as, index) if index else node.known_as


def _node(view_state: ViewState, reference: str | tuple[str, int] | None) -> Node | None:
    name, index = (reference, 0) if reference is None or isinstance(reference, str) else reference
    return None if name is None else next(iter(_namesakes(view_state, name)[index:]), None)


def apply_settings(view_state: ViewState, settings: Mapping[str, Any]) -> None:
    """A node or a tensor that the model lacks is passed over, since the model may have been reloaded."""
    canvas, known = view_state.canvas, [*_OF_CANVAS, *_OF_VIEW, *_OTHERS]
    for key, value in settings.items():
        if key not in known:
            raise unknown_name("setting", key, known)
        if key not in _OTHERS:
            setattr(canvas if key in _OF_CANVAS else view_state, key, copy(value))
    if "baseline" in settings:
        canvas.set_baseline(min(settings["baseline"], len(view_state.now.log.rewrites)))
    for key in settings.keys() & {"focus", "chosen"}:
        canvas.set_focus(_node(view_state, settings[key]), is_chosen=key == "chosen")
    if "node" in settings:
        view_state.selected = _node(view_state, settings["node"])
    if "tensor" in settings:
        view_state.selected = named(view_state, settings["tensor"], view_state.side)[0]
    canvas.scene()  # A new picture starts with no group toggled.
    canvas.expanded, canvas.collapsed = set(settings.get("expanded", ())), set(settings.get("collapsed", ()))
    if names := settings.get("pass_order"):
        order = {name: at for at, name in enumerate(names)}
        view_state.pass_order = sorted(listed(view_state), key=lambda each: order.get(each.name, len(order)))


def code_of(view_state: ViewState) -> str:
    """Python that opens a debugger which shows the same, with a comment on whatever it cannot bring back."""
    lines = []
    if other := view_state.canvas.other:
        lines += [
            *model_lines("other", other.inference.inputs, uploads=view_state.uploads),
            "debugger.diff(other)",
        ]
    if settings := settings_of(view_state):
        lines.append(f"debugger.restore_view({settings!r})")
    lines += [f"# Missing: {title}. Ask for it again." for title in view_state.results.titles()]
    return as_code(view_state.now, uploads=view_state.uploads, then=lines)
