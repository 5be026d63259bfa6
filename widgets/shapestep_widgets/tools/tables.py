"""The Tables tab: every node or tensor, to sort and filter."""

from __future__ import annotations

from collections.abc import Sequence

from shapestep.errors import UsageError
from shapestep.execute import bytes_text
from shapestep.execute.tables import NODE_COLUMNS, TENSOR_COLUMNS, ModelTables, Record
from shapestep.text import printable, shorten
from shapestep_widgets import blocks
from shapestep_widgets.blocks import Block, Cell, Json
from shapestep_widgets.extension import Tool
from shapestep_widgets.panels.search import reveal
from shapestep_widgets.view_state import ViewState

_KINDS = {"nodes": "Nodes", "tensors": "Tensors"}
_WIDEST_CELL = 200


def describe(view_state: ViewState) -> Sequence[Block]:
    kind, tables = view_state.choices.get("table", "nodes"), _tables(view_state)
    return [
        blocks.row(
            blocks.choice("List", _KINDS, kind, choose_table),
            blocks.text(f"The model as loaded. {tables.caption}", "quiet"),
        ),
        view_state.memo("table", (tables, kind), lambda: _table(tables, kind)),
        *(blocks.text(line, "quiet") for line in tables.definitions),
    ]


def _tables(view_state: ViewState) -> ModelTables:
    inference = view_state.now.inference
    return view_state.memo("tables", inference, lambda: ModelTables(inference))


def _table(tables: ModelTables, kind: str) -> Json:
    if kind == "nodes":
        records = [record for _, record in tables.node_records]
        actions = [blocks.action(reveal, node=node.id) for node, _ in tables.node_records]
    else:
        records = [record for _, _, record in tables.tensor_records]
        actions = [blocks.action(reveal_row, index=index) for index in range(len(records))]
    wanted = NODE_COLUMNS if kind == "nodes" else TENSOR_COLUMNS
    columns = [name for name in wanted if any(record[name] not in (None, "") for record in records)]
    headings = ["FLOPs" if name == "flops" else name.capitalize() for name in columns]
    return blocks.table(
        _KINDS[kind], headings, [[_cell(r, name) for name in columns] for r in records], actions
    )


def _cell(record: Record, column: str) -> Cell:
    cell = record[column]
    if isinstance(cell, int):
        return (bytes_text(cell), cell) if column == "bytes" else cell
    return cell and shorten(printable(cell), _WIDEST_CELL)


def choose_table(view_state: ViewState, value: str) -> None:
    if value not in _KINDS:
        raise UsageError(f"There is no table of {value!r}. Choose nodes or tensors.")
    view_state.choices["table"] = value


def reveal_row(view_state: ViewState, index: int) -> None:
    """Select a tensor: a result by its node, and a constant beside the node that reads it."""
    records = _tables(view_state).tensor_records
    if not 0 <= index < len(records):
        raise UsageError("That tensor is not in the graph at these sizes.")
    value, node, _ = records[index]
    view_state.reveal(node if node and value in node.results else value, node)


TOOL = Tool("tables", "Tables", tab=describe, commands=(choose_table, reveal_row))
