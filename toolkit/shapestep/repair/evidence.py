"""Runs that hold a repaired model against the original, and against a second export."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from shapestep.compare.difference import Difference, difference
from shapestep.dims import Cond, Expr, Shape, choose_sizes, evaluate, product, symbol, symbols_of
from shapestep.errors import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.execute import Runner
from shapestep.execute.inputs.generate import generate_input
from shapestep.infer import Inference
from shapestep.infer.failures import sizes_text
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.repair.export import Export
from shapestep.repair.freedom import holds
from shapestep.repair.walk import Plan
from shapestep_kernels.arrays import Array

Data: TypeAlias = list[Datum]
"""One for each input or output, in order."""


@dataclass
class Evidence:
    checks: list[str] = field(default_factory=list)
    """What was run and found to agree, a sentence each."""
    confirmed: set[str] = field(default_factory=set)
    """The dims at another size of which the results were held against a reference."""


class FailedCheck(Exception):
    """The repaired model gives another result than it should."""


class Checker:
    def __init__(self, export: Export, plan: Plan, repaired: Inference) -> None:
        self.export, self.plan, self.repaired = export, plan, repaired
        self.evidence = Evidence()
        self._runner = Runner(repaired)
        self._graph = export.module.graph

    def against_original(self) -> None:
        original = Runner(self.export.inference)
        shorter = {name: self._shorter(name) for name, size in self.export.baked.items() if size > 1}
        feeds = self._feeds(self.export.sizes, unmasked=shorter)
        try:
            expected = _run(original, feeds)
        except (UnsupportedError, RunError, UsageError) as error:
            self.evidence.checks.append(f"Nothing was run, since the original does not run here: {error}")
            return
        where = f"at {sizes_text(self.export.sizes)}"
        if self.plan.edits:
            self._require_same(expected, self._run(feeds, where), f"{where} it differs from the original")
            self.evidence.checks.append(f"It gives the original's outputs {where}.")
        if self.export.unit_batch:
            self._row_by_row(self.export.unit_batch)
        for name, size in shorter.items():
            if size is not None:
                self._on_a_part(name, size, original, feeds, expected)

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
        expected = _run(Runner(second), feeds)
        self._require_same(expected, self._run(feeds, where), f"{where} it differs from the second export")
        self.evidence.checks.append(f"It gives the second export's outputs {where}.")
        self.evidence.confirmed |= {name for name, size in self.export.baked.items() if sizes[name] != size}

    def _row_by_row(self, batch: str) -> None:
        others = {
            name: self._shorter(name) or size for name, size in self.export.sizes.items() if name != batch
        }
        alone = {**others, batch: 1}
        alone = alone if self._allows(alone) else dict(self.export.sizes)
        count = 2 if alone == self.export.sizes else 3
        together = {**alone, batch: count}
        if not self._allows(together):
            raise FailedCheck(f"it does not take {batch}={count}")
        feeds = self._feeds(together)
        outputs = self._run(feeds, f"at {sizes_text(together)}")
        for row in range(count):
            own = [
                self._row(value, datum, alone, count, row) for value, datum in zip(self._graph.inputs, feeds)
            ]
            actual = [
                self._row(value, datum, alone, count, row)
                for value, datum in zip(self._graph.outputs, outputs)
            ]
            expected = self._run(own, f"at {sizes_text(alone)}")
            self._require_same(
                expected, actual, f"row {row} of a batch of {count} differs from that row alone"
            )
        self.evidence.checks.append(
            f"At {sizes_text(together)}, each row of the batch equals that row alone."
        )
        self.evidence.confirmed.add(batch)

    def _row(self, value: Value, datum: Datum, sizes: Mapping[str, int], count: int, row: int) -> Datum:
        batch = self.export.unit_batch or ""
        for place, axis in enumerate(self.plan.axes.get(value, ())):
            if axis.has(batch) and isinstance(datum, np.ndarray):
                outer, shape = evaluate(product(axis.around(batch)[0]), sizes), datum.shape
                apart = datum.reshape(
                    *shape[:place], outer, count, shape[place] // outer // count, *shape[place + 1 :]
                )
                taken: Array = apart.take(row, place + 1).reshape(
                    *shape[:place], shape[place] // count, *shape[place + 1 :]
                )
                return taken
        return datum

    def _on_a_part(self, name: str, size: int, original: Runner, feeds: Data, expected: Data) -> None:
        """Rows of a batch, and tokens under a causal or a padding mask, do not depend on those after them."""
        sizes = {**self.export.sizes, name: size}
        shapes = [self._shape(value, sizes) for value in self._graph.inputs]
        actual = self._run(list(map(_corner, feeds, shapes)), f"at {sizes_text(sizes)}")
        parts = [_corner(whole, getattr(part, "shape", None)) for whole, part in zip(expected, actual)]
        if (found := self._difference(parts, actual)) is None:
            self.evidence.checks.append(
                f"At {name}={size} it gives the first part of the original's outputs."
            )
            self.evidence.confirmed.add(name)
        elif self.export.is_batch(name):
            other = self._feeds(self.export.sizes, seed=1)
            for new, old, shape in zip(other, feeds, shapes):
                if isinstance(new, np.ndarray) and isinstance(old, np.ndarray):
                    np.asarray(_corner(new, shape))[...] = _corner(old, shape)
            again = [
                _corner(whole, getattr(part, "shape", None))
                for whole, part in zip(_run(original, other), parts)
            ]
            has_rows = all(self._leads(value, name) for value in self._graph.outputs)
            if has_rows and self._difference(parts, again) is None:
                raise FailedCheck(f"at {name}={size} it differs from those rows of the original: {found}")

    def _leads(self, value: Value, name: str) -> bool:
        return any(axis.factors[:1] == (symbol(name),) for axis in self.plan.axes.get(value, ()))

    def _shorter(self, name: str) -> int | None:
        """A small valid size, so that the run is cheap. None if there is none below the exported one."""
        sizes, size = self.export.sizes, self.export.sizes[name]
        hint = min(size - 1, max(size // 8, 5 + list(sizes).index(name)))
        fixed = {other: each for other, each in sizes.items() if other != name}
        conditions = [*self.repaired.conditions, symbol(name) < size, symbol(name) >= 1]
        found = choose_sizes(conditions, list(sizes), fixed=fixed, hints={name: hint}) if hint else None
        return found[name] if found else None

    def _allows(self, sizes: Mapping[str, int], conditions: Iterable[Cond] | None = None) -> bool:
        known = self.repaired.conditions if conditions is None else conditions
        return all(holds(each, sizes) for each in known if symbols_of(each) <= sizes.keys())

    def _shape(self, value: Value, sizes: Mapping[str, int]) -> tuple[int, ...] | None:
        shape: Shape | None = self.export.inputs.shapes[value.name]
        return None if shape is None else tuple(evaluate(size, sizes) for size in shape)

    def _feeds(
        self, sizes: Mapping[str, int], seed: int = 0, unmasked: Mapping[str, int | None] | None = None
    ) -> Data:
        """Made-up inputs. A padding mask hides all that lies beyond the `unmasked` sizes."""
        feeds: Data = []
        for value in self._graph.inputs:
            datum = (
                value.default.array if value.default else generate_input(self.repaired, value, sizes, seed)
            )
            datum = self.export.inputs.values.get(value.name, datum)
            last = (self.export.inputs.shapes[value.name] or (0,))[-1]
            if isinstance(datum, np.ndarray):
                datum = datum.copy()
                if datum.ndim > 1 and isinstance(last, Expr) and "mask" in value.name.lower():
                    datum[..., (unmasked or {}).get(last.name or "") or datum.shape[-1] :] = 0
                    if unmasked is None and datum.shape[-1] > 1:
                        datum[-1, ..., -1] = 0  # So that a mask which is taken from the wrong row shows.
            feeds.append(datum)
        return feeds

    def _run(self, feeds: Data, where: str) -> Data:
        try:
            return _run(self._runner, feeds)
        except (RunError, ShapeError) as error:
            raise FailedCheck(f"{where} it fails: {error}") from None

    def _difference(self, expected: Data, actual: Data) -> Difference | None:
        for value, *pair in zip(self._graph.outputs, expected, actual):
            if found := difference(value.name, *pair, quantized=value.quantization is not None):
                return found
        return None

    def _require_same(self, expected: Data, actual: Data, what: str) -> None:
        if found := self._difference(expected, actual):
            raise FailedCheck(f"{what}: {found}")


def _run(runner: Runner, feeds: Data) -> Data:
    graph = runner.inference.module.graph
    outputs = runner.run({value.name: datum for value, datum in zip(graph.inputs, feeds)}).outputs
    return [outputs[value.name] for value in graph.outputs]


def _corner(datum: Datum, shape: tuple[int, ...] | None) -> Datum:
    if shape is None or not isinstance(datum, np.ndarray) or len(shape) != datum.ndim:
        return datum
    return np.asarray(datum[tuple(map(slice, shape))])
