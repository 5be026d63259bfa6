"""In the inspector: change an attribute or a small constant, and cut the model at chosen tensors."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from shapestep.editing import edited, extracted, node_named
from shapestep.errors import LoadError, UsageError
from shapestep.ir import Node, Value
from shapestep.ops import operand_name
from shapestep_widgets import blocks
from shapestep_widgets.blocks import Block
from shapestep_widgets.extension import Tool
from shapestep_widgets.panels.graph import show_other
from shapestep_widgets.panels.loading import go_back
from shapestep_widgets.results import ResultKey
from shapestep_widgets.view_state import ViewState

End: TypeAlias = Literal["inputs", "outputs"]

_LARGEST_EDITED = 16
_ENDS: dict[End, str] = {"inputs": "from", "outputs": "to"}


LAST_EDIT = ResultKey[str]("the edits", depends_on=())


def inspector_card(view_state: ViewState) -> Sequence[Block]:
    subject, graph = view_state.subject, view_state.now.module.graph
    marks = _marks(view_state)
    # Only the loaded model can be changed, and not a version that a pass made of it.
    editable = view_state.memo("editable", graph, lambda: set(graph.all_nodes()))
    node = subject if isinstance(subject, Node) and subject in editable else None
    tensor = next(iter(node.results), None) if node else subject
    can_cut = isinstance(tensor, Value) and graph.values.get(tensor.name) is tensor and not tensor.constant
    fields = list(_fields(node)) if node else []
    is_open = view_state.choices.get("is_editing", False)
    return [
        blocks.row(
            blocks.checkbox("Edit", is_open, show_editor) if fields else None,
            *(
                blocks.checkbox(
                    f"Cut {word} here",
                    tensor.name in marks[end],
                    mark_cut,
                    end=end,
                    name=tensor.name,
                )
                for end, word in _ENDS.items()
                if can_cut and tensor
            ),
        )
        if fields or can_cut
        else None,
        blocks.card(*fields) if fields and is_open else None,
        _cut(marks),
        _last_edit(view_state),
    ]


def _fields(node: Node) -> Iterator[Block]:
    for name, value in node.attrs.items():
        if _is_plain(value):
            text = value if isinstance(value, str) else json.dumps(value)
            yield blocks.field(name, text, edit_attribute, node=node.id, name=name)
    for index, value in enumerate(node.inputs):
        weights = value.constant if value else None
        if weights and weights.size <= _LARGEST_EDITED and weights.dtype.kind in "biuf":
            try:
                numbers = weights.array
            except LoadError:
                continue
            text = json.dumps(
                numbers.astype(str).astype(float).tolist() if numbers.dtype.kind == "f" else numbers.tolist()
            )
            yield blocks.field(
                operand_name(node, index) or f"input {index}", text, edit_constant, node=node.id, index=index
            )


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return len(value) <= _LARGEST_EDITED and all(map(_is_plain, value))
    return isinstance(value, int | float | str)


def _last_edit(view_state: ViewState) -> Block:
    if (change := view_state.results.get(LAST_EDIT)) is None:
        return None
    is_shown = view_state.canvas.other is not None
    return blocks.card(
        blocks.text(change),
        blocks.row(blocks.button("Undo", go_back), blocks.checkbox("Show all edits", is_shown, show_edits)),
    )


def _marks(view_state: ViewState) -> Mapping[End, Sequence[str]]:
    """The names of the tensors at which to cut."""
    return {end: view_state.choices.get(f"cut_{end}", ()) for end in _ENDS}


def _cut(marks: Mapping[End, Sequence[str]]) -> Block:
    if not any(marks.values()):
        return None
    ends = (f"{word} {', '.join(marks[end])}" for end, word in _ENDS.items() if marks[end])
    return blocks.card(
        blocks.text(f"Cut {' '.join(ends)}"),
        blocks.row(
            blocks.button("Open the part", open_part, primary=True), blocks.button("Clear", clear_cut)
        ),
    )


def show_editor(view_state: ViewState, value: bool) -> None:
    view_state.choices["is_editing"] = value


def edit_attribute(view_state: ViewState, node: int, name: str, value: str) -> ViewState:
    """An empty field removes the attribute."""
    old = view_state.node(node)
    new = value.strip() or None if isinstance(old.attrs.get(name), str) else _parsed(value)
    inputs = edited(view_state.now.inference, old, attrs={name: new})
    return _opened(
        view_state, view_state.derived(inputs, "edited"), old, f"{name} = {value.strip() or 'none'}"
    )


def edit_constant(view_state: ViewState, node: int, index: int, value: str) -> ViewState:
    old = view_state.node(node)
    inputs = edited(view_state.now.inference, old, inputs={index: _parsed(value)})
    change = f"{operand_name(old, index) or f'input {index}'} = {value.strip() or 'none'}"
    return _opened(view_state, view_state.derived(inputs, "edited"), old, change)


def _parsed(text: str) -> object:
    plain = text.strip()
    try:
        return json.loads(f"[{plain}]" if "," in plain and plain[0] != "[" else plain or "null")
    except (ValueError, RecursionError):
        raise UsageError(f"Give numbers such as 2, 0.5 or [1, -1], and not {text!r}.") from None


def _opened(before: ViewState, after: ViewState, node: Node, change: str) -> ViewState:
    """The edited model at the same place. The way back to its parent is the undo."""
    after.results.keep(LAST_EDIT, f"Edited {node.label}: {change}")
    after.choices["is_editing"] = True
    if before.now.phase == "passes" or after.now.inference.errors:
        after.session.go("shapes", before.places.get("shapes", (0,))[0])
    else:
        after.session.go_like(before.now)
    after.catch_up()
    after.reveal(node_named(after.now.module.graph, node))
    return after


def show_edits(view_state: ViewState, value: bool) -> None:
    """A diff against the model as it was before the first edit."""
    original = view_state
    while original.parent and original.results.get(LAST_EDIT):
        original = original.parent
    show_other(view_state, original.now.inference if value else None)


def mark_cut(view_state: ViewState, end: End, name: str, value: bool) -> None:
    others = [each for each in _marks(view_state)[end] if each != name]
    view_state.choices[f"cut_{end}"] = [*others, name] if value else others


def clear_cut(view_state: ViewState) -> None:
    for end in _ENDS:
        view_state.choices.pop(f"cut_{end}", None)


def open_part(view_state: ViewState) -> ViewState:
    marks = _marks(view_state)
    return view_state.derived(extracted(view_state.now.inference, marks["inputs"], marks["outputs"]), "part")


TOOL = Tool(
    "editing",
    cards={"inspector": inspector_card},
    commands=[show_editor, edit_attribute, edit_constant, show_edits, mark_cut, clear_cut, open_part],
)
