"""The result of inferring a model, and the questions that it answers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from shapestep.dims import (
    Cond,
    SizeSet,
    eq,
    sizes_where,
    symbols_of,
)
from shapestep.errors import UsageError, unknown_name
from shapestep.infer import overview, summary
from shapestep.infer.analysis import ShapeAnalysis
from shapestep.infer.explanation import Explanation
from shapestep.infer.frozen import freezing
from shapestep.infer.inputs import Inputs
from shapestep.infer.provenance import Slot
from shapestep.infer.trace import Requirement
from shapestep.ir import Module, Value
from shapestep.markup import notebook_html
from shapestep.ops import OpTable
from shapestep.progress import Progress, unwatched
from shapestep.text import terminal_safe


def infer(module: Module, inputs: Inputs | None = None, progress: Progress = unwatched) -> Inference:
    """Infer every shape with the ops registered by now. An invalid model gives diagnostics."""
    inputs = Inputs.of(module) if inputs is None else inputs
    return Inference.of(
        inputs if inputs.module is module else replace(inputs, module=module), OpTable.current, progress
    )


class Inference(ShapeAnalysis):
    """The analysis as users hold it: it prints, and says why a dim is what it is and which sizes work."""

    def why(self, tensor: str | Value, axis: int) -> Explanation:
        """The chain of nodes from the inputs to one dim, with the formula at each."""
        slot = self._slot(tensor, axis)
        symbolic = self.symbolic
        links = self._view.chain(slot)
        return Explanation(
            links, self.inputs.sizes, symbolic.abbreviations, self._view.simplified, self.inputs.screen_names
        )

    def valid_sizes(self, name: str) -> SizeSet:
        """The values of one symbol at which the model runs, the others staying as they are."""
        return self._sizes_where([], self.inputs.symbol_named(name))

    def sizes_for(self, tensor: str | Value, axis: int, size: int, *, of: str | None = None) -> SizeSet:
        """Backwards: the valid values of an input symbol that give a dim exactly this size."""
        slot = self._slot(tensor, axis)
        formula = (self.symbolic.shape(slot.value) or ())[slot.position]
        names = symbols_of(formula)
        of = of and self.inputs.symbol_named(of)
        if of is None:
            of = min(names if len(names) == 1 else names - self.inputs.sizes.keys(), default=None)
        if of not in names or names - {of} - self.inputs.sizes.keys() or of in self.data_symbols:
            raise UsageError(
                f"The size on {slot} is {formula}. It can be solved for one input symbol only: "
                "set the others with override(dims=...) or --dim."
            )
        return self._sizes_where([eq(formula, size)], of)

    def frozen_by(self, name: str) -> list[Requirement]:
        """The nodes that pin a symbol to one size or a narrow range, as a baked-in Reshape target does."""
        self._check_symbol(name := self.inputs.symbol_named(name))
        return list(freezing(self.symbolic.trace, name))

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data. Dims and conditions are ints or Python expressions."""
        return summary.as_dict(self)

    @terminal_safe
    def to_text(self, *, full: bool = False) -> str:
        """The overview. If `full`, it is exact and leaves nothing out."""
        return overview.as_text(self, full)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return notebook_html(overview.as_html(self))

    def _slot(self, tensor: str | Value, axis: int) -> Slot:
        value = self.symbolic.representative(tensor)
        shape = self.symbolic.shape(value)
        if shape is None or not -len(shape) <= axis < len(shape):
            raise UsageError(
                f"{value.name!r} is {self.symbolic.fact(value)}, so it has no known axis {axis}."
            )
        return Slot(value, axis % len(shape))

    def _sizes_where(self, extra: list[Cond], name: str) -> SizeSet:
        self._check_symbol(name)
        others = {other: size for other, size in self.inputs.sizes.items() if other != name}
        own = [c for c in self.symbolic.conditions if name in symbols_of(c)]
        return sizes_where([*own, *extra], name, others)

    def _check_symbol(self, name: str) -> None:
        if name not in self.inputs.symbolic().free_symbols:
            raise unknown_name("free symbol", name, self.inputs.symbolic().free_symbols)
