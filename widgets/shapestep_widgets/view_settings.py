"""The user's choices of what to look at, as plain data that "Copy as code" and a reload carry over."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any, TypeAlias, TypeVar

from shapestep.errors import unknown_name
from shapestep.ir import Graph, Node, Value
from shapestep.session import as_code, model_lines
from shapestep_widgets.panels.passes import listed, usual_order
from shapestep_widgets.view_state import Json, ViewState

T = TypeVar("T")

Reference: TypeAlias = str | tuple[str, int]
"""The name of a node or a tensor, with a count if others have it too, as its twin in a diff does."""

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
        yield "tensor", _reference(view_state, selected)
    yield from ((key, sorted(ids)) for key in ("expanded", "collapsed") if (ids := getattr(canvas, key)))
    chosen, order = view_state.now.pass_options.passes, listed(view_state)
    if order != usual_order(chosen):
        yield "pass_order", [each.name for each in order]


def _nodes_named(view_state: ViewState, name: str) -> list[Node]:
    return [node for graph in _graphs(view_state) for node in graph.nodes if node.known_as == name]


def _tensors_named(view_state: ViewState, name: str) -> list[Value]:
    return [graph.values[name] for graph in _graphs(view_state) if name in graph.values]


def _graphs(view_state: ViewState) -> Iterable[Graph]:
    return dict.fromkeys(version.graph for version in view_state.canvas.versions("after"))


def _reference(view_state: ViewState, item: Node | Value) -> Reference:
    name, find = (item.known_as, _nodes_named) if isinstance(item, Node) else (item.name, _tensors_named)
    namesakes = view_state.memo(
        f"namesakes {item is view_state.selected}",
        (item, view_state.scene.versions),
        lambda: find(view_state, name),
    )
    index = next((at for at, each in enumerate(namesakes) if each is item), 0)
    return (name, index) if index else name


def _resolved(
    view_state: ViewState, reference: Reference | None, find: Callable[[ViewState, str], list[T]]
) -> T | None:
    name, index = (reference, 0) if reference is None or isinstance(reference, str) else reference
    return None if name is None else next(iter(find(view_state, name)[index:]), None)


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
        canvas.set_focus(_resolved(view_state, settings[key], _nodes_named), is_chosen=key == "chosen")
    if "node" in settings:
        view_state.selected = _resolved(view_state, settings["node"], _nodes_named)
    if "tensor" in settings:
        view_state.selected = _resolved(view_state, settings["tensor"], _tensors_named)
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
