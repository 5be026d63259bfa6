"""ATen's factory functions: fills, ranges and random draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of
from shapestep.formats.pt2.arguments import Operand
from shapestep.ops import Fact, Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, FLOAT, INDEX, Aten, aten_op, with_facts
from shapestep.ops.aten.promotion import converted
from shapestep.ops.core.scalars import scalar
from shapestep.ops.creation.fill import Fill
from shapestep.ops.creation.random import Random
from shapestep.ops.creation.range import Range
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast

_DOUBLE = np.dtype(np.float64)


class _Factory(Aten):
    """Has the listed shape or else that of input 0, and the stated type or else that of input 0."""

    @property
    def has_template(self) -> bool:
        return self.name.startswith("new_") or self.name.endswith("_like") or self.name in ("fill", "zero")

    @property
    def lists_shape(self) -> bool:
        return "size" in self.node.attrs

    def default_type(self, at: Operands) -> DType:
        return FLOAT

    def result_type(self, at: Operands) -> DType:
        return self.stated_dtype(at.dtype(0) if self.has_template else self.default_type(at))

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.result_type(at)

    def shape(self, at: ShapeContext) -> Shape:
        if self.lists_shape:
            return self.listed_shape(at, "size")
        return at.shape(0) if self.has_template else ()

    def sizes(self, at: RunContext) -> tuple[int, ...]:
        if self.lists_shape:
            return self.ints(at, "size")
        return at.shape(0) if self.has_template else ()

    def kind_of(self, at: Operands, argument: object) -> str:
        """NumPy's letter for the type of a number."""
        return (
            at.dtype(argument.index) if isinstance(argument, Operand) else np.asarray(argument).dtype
        ).kind


@aten_op(
    "full full_like new_full ones ones_like new_ones zeros zeros_like new_zeros scalar_tensor zero zero_"
)
@aten_op("empty.memory_format empty_like new_empty empty_strided empty_permuted fill.Scalar fill_.Scalar")
class Full(_Factory, Fill):
    """What torch leaves uninitialized is zero here."""

    rule = "Has the listed shape, or else that of its first input."

    @property
    def _argument(self) -> str:
        return {"scalar_tensor": "s", "fill": "value"}.get(self.name, "fill_value")

    def default_type(self, at: Operands) -> DType:
        return {"b": BOOL, "i": INDEX}.get(self.kind_of(at, self.attr("fill_value", 0.0)), FLOAT)

    def value(self, at: Operands) -> Array:
        return cast(
            np.asarray(self.number(at, self._argument, int("ones" in self.name))), self.result_type(at)
        )

    def formula(self, at: ShapeContext) -> Dim | None:
        if (index := self.slot(self._argument)) is None:
            return super().formula(at)
        return scalar(with_facts(at, [converted(self, at, at.fact(index), self.result_type(at))]), 0)

    def explain(self, at: ShapeContext) -> str:
        return self.rule


@aten_op("rand rand_like randn randn_like randint randint.low")
class AtenRandom(_Factory, Random):
    rule = Full.rule
    seed = None

    def default_type(self, at: Operands) -> DType:
        return INDEX if self.name == "randint" else FLOAT

    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        if self.name == "randint":
            return np.asarray(
                rng.integers(self.number(at, "low", 0), self.number(at, "high"), self.sizes(at))
            )
        return (rng.standard_normal if self.name.startswith("randn") else rng.random)(self.sizes(at))


@aten_op("randperm")
class RandomOrder(Aten, Random):
    rule = "Is as long as its argument says."
    seed = None

    def result_type(self, at: Operands) -> DType:
        return self.stated_dtype(INDEX)

    def shape(self, at: ShapeContext) -> Shape:
        return self.listed_shape(at, "n")

    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        return rng.permutation(self.ints(at, "n")[0])


class _Towards(Range):
    """The range of a start, an end and a step that are all int64 or all float64."""

    def check(self, at: Operands, start: Dim, limit: Dim, step: Dim) -> None:
        up, down = all_of(step > 0, start <= limit), all_of(step < 0, start >= limit)
        at.require(any_of(up, down), "the step must lead from the start toward the end")


@aten_op("arange arange.start arange.start_step")
class Arange(_Factory):
    grows_from_sizes = True
    rule = "Has ceil((end - start) / step) elements."

    def _bounds(self) -> list[Any]:
        return [self.attr("start", 0), self.attr("end"), self.attr("step", 1)]

    def _working_type(self, at: Operands) -> DType:
        return _DOUBLE if any(self.kind_of(at, bound) == "f" for bound in self._bounds()) else INDEX

    def default_type(self, at: Operands) -> DType:
        return INDEX if self._working_type(at) == INDEX else FLOAT

    def with_bounds(self, at: ShapeContext) -> ShapeContext:
        facts = [
            at.fact(x.index) if isinstance(x, Operand) else Fact.of(np.asarray(x)) for x in self._bounds()
        ]
        return with_facts(at, [converted(self, at, fact, self._working_type(at)) for fact in facts])

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        [fact] = _Towards(self.node, self.module).infer(self.with_bounds(at))
        return [converted(self, at, fact, self.result_type(at))]

    def explain(self, at: ShapeContext) -> str:
        return _Towards(self.node, self.module).explain(self.with_bounds(at))

    def run(self, at: RunContext) -> Array:
        start, end, step = (at.array(x.index).item() if isinstance(x, Operand) else x for x in self._bounds())
        _Towards(self.node, self.module).check(at, start, end, step)
        return cast(np.arange(start, end, step), self.result_type(at))


@aten_op("linspace")
class Linspace(_Factory):
    rule = "Has as many elements as there are steps."

    def shape(self, at: ShapeContext) -> Shape:
        return self.listed_shape(at, "steps")

    def run(self, at: RunContext) -> Array:
        start, end, steps = (self.number(at, name) for name in ("start", "end", "steps"))
        return cast(np.linspace(start, end, steps), self.result_type(at))


@aten_op("eye eye.m")
class Eye(_Factory):
    rule = "Has the listed numbers of rows and columns."

    def shape(self, at: ShapeContext) -> Shape:
        rows = self.listed_shape(at, "n")
        return rows + (self.listed_shape(at, "m") if "m" in self.node.attrs else rows)

    def run(self, at: RunContext) -> Array:
        return cast(np.eye(self.number(at, "n"), self.number(at, "m", None)), self.result_type(at))
