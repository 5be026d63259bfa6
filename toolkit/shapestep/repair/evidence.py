"""Runs that hold a repaired model against the original, and against a second export."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from shapestep.compare.difference import Difference, difference
from shapestep.dims import Cond, Shape, choose_sizes, evaluate, product, symbol, symbols_of
from shapestep.errors import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.execute import Runner
from shapestep.execute.inputs.generate import generate_input
from shapestep.infer import Inference
from shapestep.infer.failures import sizes_text
from shapestep.ir import Node, Value
from shapestep.ops import Datum
from shapestep.repair.export import Export
from shapestep.repair.freedom import holds
from shapestep.repair.unchanged import is_unchanged_at_export
from shapestep.repair.walk import RepairPlan

Data: TypeAlias = list[Datum]
"""One for each input or output, in order."""

_ROWS = 2


@dataclass
class Evidence:
    checks: list[str] = field(default_factory=list)
    """What was run and found to agree, a sentence each."""
    confirmed: set[str] = field(default_factory=set)
    """The dims at another size of which the results were held against a reference."""


class FailedCheck(Exception):
    """The repaired model gives another result than it should."""


class Checker:
    def __init__(self, export: Export, plan: RepairPlan, repaired: Inference) -> None:
        self.export, self.plan, self.repaired = export, plan, repaired
        self.evidence = Evidence()
        self._runner, self._original = Runner(repaired), Runner(export.inference)
        self._graph = export.module.graph

    def against_original(self) -> None:
        try:
            self._at_exported_size()
            if self.export.unit_batch:
                self._row_by_row(self.export.unit_batch)
            for name in filter(self.export.is_batch, self.export.baked):
                if name in self._shorter:
                    self._on_fewer_rows(name, self._shorter[name])
        except FailedCheck:
            if (obstacle := self._why_original_fails()) is None:
                raise
            self.evidence.checks.append(f"Nothing more was run, since even {obstacle}")
        except UsageError as error:  # The inputs cannot be made up.
            self.evidence.checks.append(f"Nothing was run. {error}")

    def _why_original_fails(self) -> str | None:
        try:
            self._run(self._original, self._given, "as it was exported")
        except FailedCheck as failure:
            return str(failure)
        return None

    @cached_property
    def _given(self) -> Data:
        return self._feeds(self.export.sizes)

    @cached_property
    def _expected(self) -> Data:
        """The original's outputs."""
        return self._run(self._original, self._given, "as it was exported")

    def _at_exported_size(self) -> None:
        export, where = self.export, f"at {sizes_text(self.export.sizes)}"
        if not self.plan.edits:
            return
        if is_unchanged_at_export(
            export, Export(self.repaired.inputs, export.baked, export.sizes), self.plan
        ):
            self.evidence.checks.append(
                f"It gives the original's outputs {where}: each new operand equals the old."
            )
        else:
            actual = self._run(self._runner, self._given, where)
            self._require_same(self._expected, actual, f"{where} it differs from the original")
            self.evidence.checks.append(f"It gives the original's outputs {where}, on made-up inputs.")

    def is_beyond_tables(self, sizes: Mapping[str, int]) -> bool:
        """Whether a second export is too long to be compared with. If so, the evidence says it."""
        for size in (size for edit in self.plan.edits.values() for size in edit.tables):
            if evaluate(size, sizes) > self.export.number(size) and not self._allows(sizes):
                self.evidence.checks.append(
                    f"The second export was not run, since its {size} is beyond the stored tables. "
                    "Repair that one instead."
                )
                return True
        return False

    def against_second(self, second: Inference, sizes: Mapping[str, int]) -> None:
        where = f"at {sizes_text(sizes)}"
        if broken := [each for each in self.repaired.conditions if not self._allows(sizes, [each])]:
            raise FailedCheck(f"{where}, the sizes of the second export, it breaks {broken[0]}")
        feeds = self._feeds(sizes)
        expected = self._run(Runner(second), feeds, "in the second export")
        self._require_same(
            expected, self._run(self._runner, feeds, where), f"{where} it differs from the second export"
        )
        self.evidence.checks.append(f"It gives the second export's outputs {where}.")
        self.evidence.confirmed |= {name for name, size in self.export.baked.items() if sizes[name] != size}

    def _row_by_row(self, batch: str) -> None:
        alone = {name: self._shorter.get(name, size) for name, size in self.export.sizes.items()}
        alone = alone if self._allows(alone) else dict(self.export.sizes)
        together = {**alone, batch: _ROWS}
        if not self._allows(together):
            raise FailedCheck(f"it does not take {batch}={_ROWS}")
        feeds, scaler = self._feeds(together), self._scale_of_all_rows(batch)
        if scaler:
            first = self._row(self._graph.inputs, feeds, alone, 0)
            feeds = [
                np.broadcast_to(np.asarray(row), old.shape) if isinstance(old, np.ndarray) else old
                for row, old in zip(first, feeds)
            ]
        outputs = self._run(self._runner, feeds, f"at {sizes_text(together)}")
        for row in range(_ROWS):
            expected = self._run(
                self._runner, self._row(self._graph.inputs, feeds, alone, row), f"at {sizes_text(alone)}"
            )
            actual = self._row(self._graph.outputs, outputs, alone, row)
            self._require_same(expected, actual, f"row {row} of a batch differs from that row alone")
        caveat = (
            f" The rows were equal, since {scaler.label} takes one scale from all of them." if scaler else ""
        )
        self.evidence.checks.append(
            f"At {sizes_text(together)}, each row of the batch equals that row alone.{caveat}"
        )
        self.evidence.confirmed |= set() if scaler else {batch}

    def _scale_of_all_rows(self, batch: str) -> Node | None:
        """A node that quantizes at run time, which lets the rows of a batch affect each other's rounding."""
        for node in self._graph.nodes:
            has_scale = (
                len(node.results) > 1 and not node.subgraphs and self.export.shape(node.results[1]) == ()
            )
            if has_scale and any(axis.has(batch) for axis in self.plan.axes.get(node.results[0], ())):
                return node
        return None

    def _row(self, values: Sequence[Value], data: Data, sizes: Mapping[str, int], row: int) -> Data:
        """One row of each tensor, wherever the plan has put the batch. `sizes` are those of a single row."""
        batch, rows = self.export.unit_batch or "", list(data)
        for index, (value, datum) in enumerate(zip(values, data)):
            for place, axis in enumerate(self.plan.axes.get(value, ())):
                if axis.has(batch) and isinstance(datum, np.ndarray):
                    outer = evaluate(product(axis.around(batch)[0]), sizes)
                    before, (size, *after) = datum.shape[:place], datum.shape[place:]
                    apart = datum.reshape(*before, outer, _ROWS, size // outer // _ROWS, *after)
                    rows[index] = apart.take(row, place + 1).reshape(*before, size // _ROWS, *after)
        return rows

    def _on_fewer_rows(self, name: str, size: int) -> None:
        """A length gets no such check: a repair that overlooks a baked length would pass it too."""
        if any(name in symbols_of(each) for edit in self.plan.edits.values() for each in edit.tables):
            return  # The first rows of a table agree with it by construction, even where they are wrong.
        sizes = {**self.export.sizes, name: size}
        shapes = [self._shape(value, sizes) for value in self._graph.inputs]
        actual = self._run(self._runner, list(map(_corner, self._given, shapes)), f"at {sizes_text(sizes)}")
        kept = [getattr(part, "shape", None) for part in actual]
        expected = list(map(_corner, self._expected, kept))
        if (found := self._difference(expected, actual)) is None:
            self.evidence.checks.append(
                f"At {name}={size} it gives the first rows of the original's outputs."
            )
            self.evidence.confirmed.add(name)
        elif all(self._leads(value, name) for value in self._graph.outputs):
            # The difference is a fault if the original's first rows do not depend on the others.
            other = self._feeds(self.export.sizes, seed=1)
            for new, old, shape in zip(other, self._given, shapes):
                np.asarray(_corner(new, shape))[...] = _corner(old, shape)
            again = list(map(_corner, self._run(self._original, other, "as it was exported"), kept))
            if self._difference(expected, again) is None:
                raise FailedCheck(f"at {name}={size} it differs from those rows of the original: {found}")

    def _leads(self, value: Value, name: str) -> bool:
        return any(axis.factors[:1] == (symbol(name),) for axis in self.plan.axes.get(value, ()))

    @cached_property
    def _shorter(self) -> dict[str, int]:
        """For each dim that has one, a valid size below the exported one. It is small, to keep runs cheap."""
        sizes, shorter = self.export.sizes, {}
        # An output that is empty, or a single point, would agree with nearly anything.
        dims = (size for value in self._graph.outputs for size in self.repaired.shape(value) or ())
        filled = [dim >= min(2, self.export.number(dim) - 1 or 1) for dim in dims if self.export.knows(dim)]
        for index, (name, size) in enumerate(sizes.items()):
            hint, fixed = (
                min(size - 1, max(size // 16, 5 + index)),
                {n: s for n, s in sizes.items() if n != name},
            )
            conditions = [*self.repaired.conditions, *filled, symbol(name) < size, symbol(name) >= 1]
            if hint and (found := choose_sizes(conditions, list(sizes), fixed=fixed, hints={name: hint})):
                shorter[name] = found[name]
        return shorter

    def _allows(self, sizes: Mapping[str, int], conditions: Iterable[Cond] | None = None) -> bool:
        known = self.repaired.conditions if conditions is None else conditions
        return all(holds(each, sizes) for each in known if symbols_of(each) <= sizes.keys())

    def _shape(self, value: Value, sizes: Mapping[str, int]) -> tuple[int, ...] | None:
        shape: Shape | None = self.export.inputs.shapes[value.name]
        return None if shape is None else tuple(evaluate(size, sizes) for size in shape)

    def _feeds(self, sizes: Mapping[str, int], seed: int = 0) -> Data:
        """Made-up inputs."""
        feeds: Data = []
        for value in self._graph.inputs:
            datum = (
                value.default.array if value.default else generate_input(self.repaired, value, sizes, seed)
            )
            datum = self.export.inputs.values.get(value.name, datum)
            if isinstance(datum, np.ndarray):
                datum = datum.copy()
                if datum.ndim > 1 and datum.shape[-1] > 1 and "mask" in value.name.lower():
                    datum[-1, ..., -1] = 0  # So that a mask which is taken from the wrong row shows.
            feeds.append(datum)
        return feeds

    def _difference(self, expected: Data, actual: Data) -> Difference | None:
        for value, *pair in zip(self._graph.outputs, expected, actual):
            if found := difference(value.name, *pair, quantized=value.quantization is not None):
                return found
        return None

    def _require_same(self, expected: Data, actual: Data, what: str) -> None:
        if found := self._difference(expected, actual):
            raise FailedCheck(f"{what}: {found}")

    def _run(self, runner: Runner, feeds: Data, where: str) -> Data:
        graph = runner.inference.module.graph
        self.export.progress(f"Checking {where}", 0, 1)
        try:
            outputs = runner.run({value.name: datum for value, datum in zip(graph.inputs, feeds)}).outputs
        except (RunError, ShapeError, UnsupportedError) as error:
            raise FailedCheck(f"{where} it fails: {error}") from None
        return [outputs[value.name] for value in graph.outputs]


def _corner(datum: Datum, shape: tuple[int, ...] | None) -> Datum:
    if shape is None or not isinstance(datum, np.ndarray) or len(shape) != datum.ndim:
        return datum
    return np.asarray(datum[tuple(map(slice, shape))])
