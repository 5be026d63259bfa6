"""A model's nodes and tensors as tables, with their sizes and costs. Nothing is run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from shapestep.dims import Dim, substitute
from shapestep.errors import ShapeError
from shapestep.execute.cost import bytes_of, flops_of
from shapestep.execute.inputs.generate import pick_sizes
from shapestep.infer import Inference, Inferred, Trace
from shapestep.infer.failures import sizes_text, spelt_out
from shapestep.ir import Node, Value
from shapestep.markup import element, notebook_html, table
from shapestep.text import counted, printable, printable_lines, shorten

Cell: TypeAlias = str | int | None
Record: TypeAlias = dict[str, Cell]

NODE_COLUMNS = ("op", "name", "source", "graph", "dtype", "shape", "bytes", "flops")
TENSOR_COLUMNS = ("name", "op", "producer", "source", "graph", "dtype", "shape", "bytes", "flops")
_MOST_SHOWN = 40
_WIDEST_CELL = 60


class RecordTable(list[Record]):
    """A list of dicts, one a row, which `pandas.DataFrame` takes as it is. An unknown cell is None."""

    def __init__(
        self, rows: Iterable[Record], columns: Sequence[str], sizes: Mapping[str, int], caption: str
    ):
        super().__init__(rows)
        self.columns = tuple(columns)
        self.sizes = dict(sizes)
        """Those at which bytes and FLOPs were counted."""
        self.caption = caption

    def to_dict(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "rows": list(self)}

    def __repr__(self) -> str:
        columns, rows = self._excerpt()
        texts = [columns, *([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*texts)]
        sides = [">" if column in ("bytes", "flops") else "<" for column in columns]
        lines = ("  ".join(f"{t:{s}{w}}" for t, s, w in zip(row, sides, widths)).rstrip() for row in texts)
        return printable_lines("\n".join([*lines, self._footer]))

    def _repr_html_(self) -> str:
        return notebook_html(
            table(*self._excerpt()), *(element("div", line) for line in self._footer.splitlines())
        )

    @property
    def _footer(self) -> str:
        shown = f", of which {_MOST_SHOWN} are shown" if len(self) > _MOST_SHOWN else ""
        return f"{counted(len(self), 'row')}{shown}. {self.caption}".strip()

    def _excerpt(self) -> tuple[list[str], list[list[str | int]]]:
        """The first and the last rows, without the columns that are empty throughout."""
        columns = [name for name in self.columns if any(row[name] not in (None, "") for row in self)]
        half = _MOST_SHOWN // 2
        gap: Record = dict.fromkeys(columns, "…")
        rows = list(self) if len(self) <= _MOST_SHOWN else [*self[:half], gap, *self[-half:]]
        return columns, [[_shown(row[name]) for name in columns] for row in rows]


def _shown(cell: Cell) -> str | int:
    return cell if isinstance(cell, int) else shorten(printable(cell or ""), _WIDEST_CELL)


class ModelTables:
    """Shapes stay formulas. Bytes and FLOPs are numbers, so that they sort and add up."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._numbers: dict[Dim, int | None] = {}

    def nodes(self) -> RecordTable:
        return self._table((record for _, record in self.node_records), NODE_COLUMNS)

    def tensors(self) -> RecordTable:
        return self._table((record for _, _, record in self.tensor_records), TENSOR_COLUMNS)

    @cached_property
    def node_records(self) -> list[tuple[Node, Record]]:
        """Every node, those in subgraphs before the node that holds them."""
        return [(step.node, self._node(trace, step)) for trace, step in self._inference.trace.all_steps()]

    @cached_property
    def tensor_records(self) -> list[tuple[Value, Node | None, Record]]:
        """Inputs, then each node's constants and results, with the node that makes or first reads each."""
        found: dict[Value, tuple[Value, Node | None, Record]] = {}
        for value, trace, step, node in self._values():
            if value not in found:
                found[value] = value, node, self._tensor(value, trace, step)
        return list(found.values())

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The user's, and for the other symbols those that a run would choose."""
        inference = self._inference
        try:
            return inference.inputs.sizes | ({} if inference.errors else pick_sizes(inference))
        except ShapeError:
            return inference.inputs.sizes

    @property
    def caption(self) -> str:
        sizes = spelt_out(self._inference.inputs, sizes_text(self.sizes))
        return f"Bytes and FLOPs are at {sizes}." if sizes else ""

    @property
    def definitions(self) -> list[str]:
        """What the names of long formulas in the shapes stand for."""
        return [f"where {name} = {formula}" for name, formula in self._inference.abbreviations.definitions]

    def _table(self, rows: Iterable[Record], columns: Sequence[str]) -> RecordTable:
        records = ({key: row[key] for key in columns} for row in rows)
        return RecordTable(records, columns, self.sizes, "\n".join([self.caption, *self.definitions]))

    def _values(self) -> Iterator[tuple[Value, Trace, Inferred | None, Node | None]]:
        whole = self._inference.trace
        for trace in whole.all_traces():
            yield from ((value, trace, None, None) for value in trace.graph.inputs)
        for trace, step in whole.all_steps():
            stored = (value for value in step.node.inputs if value and (value.constant or value.is_state))
            yield from ((value, trace, None, step.node) for value in stored)
            yield from ((value, trace, step, step.node) for value in step.node.results)
        yield from ((value, whole, None, None) for value in whole.graph.outputs)

    def _node(self, trace: Trace, step: Inferred) -> Record:
        node = step.node
        types = [self._type(trace, value) for value in node.results]
        sizes = [each["bytes"] for each in types]
        return {
            "op": node.op,
            "name": node.name,
            "source": str(node.source or ""),
            "graph": _graph_name(trace),
            "dtype": ", ".join(dict.fromkeys(str(each["dtype"] or "?") for each in types)),
            "shape": ", ".join(str(each["shape"] or "?") for each in types),
            "bytes": None if None in sizes else sum(size for size in sizes if isinstance(size, int)),
            "flops": self._flops(trace, step),
        }

    def _tensor(self, value: Value, trace: Trace, step: Inferred | None) -> Record:
        node = step.node if step else None
        kind = "constant" if value.constant else "state" if value.is_state else "input"
        return {
            "name": self._inference.tensors.full_name(value),
            "op": node.op if node else kind,
            "producer": node.name if node else "",
            "source": str(node.source or "") if node else "",
            "graph": "" if value.constant else _graph_name(trace),
            **self._type(trace, value),
            # A node's arithmetic stands with its first result, so that the column adds up.
            "flops": self._flops(trace, step) if step and value is step.node.results[0] else 0,
        }

    def _type(self, trace: Trace, value: Value) -> Record:
        fact, show = trace.settled(value), self._inference.abbreviations.show_dim
        is_known = fact.shape is not None and fact.dtype is not None and fact.dtype_name != "string"
        return {
            "dtype": fact.dtype_name,
            "shape": None if fact.shape is None else f"[{', '.join(map(show, fact.shape))}]",
            "bytes": self._number(bytes_of(fact)) if is_known else None,
        }

    def _flops(self, trace: Trace, step: Inferred) -> int | None:
        values = (*filter(None, step.node.inputs), *step.node.results)
        is_known = all(trace.fact(value).shape is not None for value in values)
        return self._number(flops_of(trace, step)) if is_known else None

    def _number(self, formula: Dim) -> int | None:
        if formula not in self._numbers:
            number = substitute(formula, self.sizes)
            self._numbers[formula] = number if isinstance(number, int) and number >= 0 else None
        return self._numbers[formula]


def _graph_name(trace: Trace) -> str:
    return " / ".join(
        f"{each.label} of {each.holder.known_as}" if each.holder else each.label for each in trace.path
    )
