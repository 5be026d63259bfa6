"""What all elementwise ops share: broadcasting, formulas one element at a time, and reuse of buffers."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from shapestep.dims import Dim, Expr, Scalar, Shape, format_shape
from shapestep.ir import Value
from shapestep.ops.core.fact import SMALL, Extent
from shapestep.ops.core.fused import activated, activation_of, activation_range, saturated, scale_and_zero
from shapestep.ops.core.op import Op
from shapestep.ops.core.run_context import SMALLEST_SPARE, Outputs, RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.elementwise import scalars
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import is_narrow_float
from shapestep_kernels.integer_elementwise import Steps, interpolated
from shapestep_kernels.narrow_floats import narrowed, widened


class Elementwise(Op):
    """Each element of the output depends only on the elements at the same place in the operands.

    Before a pass relies on what a kind computes, it must check `activation` and `is_quantized`.
    """

    rule = "Broadcasts its inputs against each other, aligned at the last axis."

    kernel: ClassVar[Callable[..., Any]]
    """Called with the operands, and with `parameters` by name."""
    defaults: ClassVar[Mapping[str, float]] = {}
    """The attributes that the kernel takes."""
    overwrites: ClassVar[bool] = False
    """Whether the kernel takes an `out`, which may be one of its operands."""
    result_dtype: ClassVar[DType | None] = None
    """The output's type, unless it is that of the operands."""

    on_integers: ClassVar[Callable[..., Scalar | None] | None] = None
    """The op on integer formulas, or on conditions."""
    on_reals: ClassVar[Callable[..., Scalar | None] | None] = None
    """The op on float formulas."""
    rounds: ClassVar[bool] = False
    """Whether `on_reals` can give a number that the output's type does not have."""

    is_exact: ClassVar[bool] = False
    """Whether its float results are the same in every runtime, although it has no `on_reals`."""

    on_steps: ClassVar[Callable[..., Array] | None] = None
    """The op on quantized tensors, from `integer_elementwise`. Without one, they go through floats."""

    @property
    def operands(self) -> Sequence[int]:
        """The inputs that are combined element by element. Any others are settings."""
        return range(len(self.node.inputs))

    @property
    def activation(self) -> str:
        """The activation that TFLite fused into this node, or "NONE"."""
        return activation_of(self.node)

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The node's settings, such as a LeakyRelu's `alpha`."""
        defaults = self.defaults
        return defaults and {name: self.attr(name, default) for name, default in defaults.items()}

    @property
    def is_correctly_rounded(self) -> bool:
        """Whether IEEE 754 fixes its float results to the last bit, as for a sum but not for a logarithm."""
        kind = type(self)
        return self.is_exact or self.result_dtype is not None or kind.on_reals is not None

    # Inference.

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return super().dtype(at, output) if self.result_dtype is None else self.result_dtype

    def shape(self, at: ShapeContext) -> Shape:
        at.require(bool(self.operands), "it has no input")
        return at.broadcast(*[at.shape(index) for index in self.operands])

    def explain(self, at: ShapeContext) -> str:
        shapes = [at.shape(index) for index in self.operands]
        if len(shapes) == 1:
            return f"Works on each element, so the shape stays {format_shape(shapes[0])}."
        if len(set(shapes)) == 1:
            return f"Combines elements at the same place, so the shape stays {format_shape(shapes[0])}."
        return f"Broadcasts {' against '.join(map(format_shape, shapes))}, aligned at the last axis."

    def elements(self, at: ShapeContext) -> Array | None:
        given = [at.fact(index).elements for index in self.operands]
        arrays = [array for array in given if array is not None]
        return self.combined(at, arrays) if len(arrays) == len(given) else None

    def combined(self, at: ShapeContext, arrays: Sequence[Array]) -> Array | None:
        """The op on small arrays of formulas."""
        places = np.broadcast(*arrays)
        if places.size > SMALL or self.is_quantized or self.activation == "TANH":
            return None
        return np.array([self.element(at, *place) for place in places], object).reshape(places.shape)

    def element(self, at: ShapeContext, *values: Any) -> Scalar | None:
        """One element of the output. None stands for an element that is not known."""
        if any(value is None for value in values):
            return None
        if not all(isinstance(value, int | float | str | complex) for value in values):
            return self.formula_as_stored(at, values)
        dtype = self.dtype(at, 0)
        if dtype is not None and dtype.kind == "f" and not self.is_correctly_rounded:
            return self.formula_as_stored(at, values)
        arrays = [np.array(value).astype(at.dtype(index)) for index, value in zip(self.operands, values)]
        return scalars.number(self.evaluate_numbers(at, arrays))

    def evaluate_numbers(self, at: ShapeContext, arrays: list[Array]) -> Array | None:
        """The kernel's own answer for the elements that are plain numbers."""
        return activated(self.compute(*arrays), self.node)

    def formula(self, at: ShapeContext, *values: Any) -> Scalar | None:
        """The op on formulas, before the result is rounded or wrapped to fit its type."""
        are_reals = at.dtype(self.operands[0]).kind == "f"
        function = type(self).on_reals if are_reals else type(self).on_integers
        return None if function is None else function(*values)

    def formula_as_stored(self, at: ShapeContext, values: Sequence[Any]) -> Scalar | None:
        dtype = self.dtype(at, 0)
        if dtype is None or not all(scalars.has_formulas(at.dtype(index)) for index in self.operands):
            return None
        if any(isinstance(x, float) and (math.isnan(x) or (self.rounds and math.isinf(x))) for x in values):
            return None
        try:
            result = self.formula(at, *values)
        except ZeroDivisionError:
            return None
        result = None if result is None else scalars.stored(at, result, dtype, self.rounds)
        if result is None or self.activation == "NONE":
            return result
        return scalars.clamped(result, *activation_range(self.node))

    def trends(self, at: ShapeContext, extents: Sequence[Extent]) -> Sequence[int] | None:
        """For each operand, 1 if the output never falls as it grows and -1 if it never rises."""
        return None

    def extent(self, at: ShapeContext) -> Extent | None:
        extents = [extent for index in self.operands if (extent := at.extent(index)) is not None]
        if len(extents) < len(self.operands) or not self._every_combination_occurs(at):
            return None
        trends = self.trends(at, extents)
        if trends is None or not scalars.is_wide_integer(at.dtype(self.operands[0])):
            return None
        ends = zip(*(extent[::trend] for extent, trend in zip(extents, trends)))
        least, greatest = (self.formula_as_stored(at, end) for end in ends)
        return (
            Extent(least, greatest)
            if isinstance(least, int | Expr) and isinstance(greatest, int | Expr)
            else None
        )

    def _every_combination_occurs(self, at: ShapeContext) -> bool:
        """Whether each element of an operand meets each of the others': no two vary along the same axis."""
        shapes = [at.shape(index)[::-1] for index in self.operands]
        axes = [axis for shape in shapes for axis, dim in enumerate(shape) if dim != 1]
        return len(axes) == len(set(axes))

    # Execution.

    def compute(self, *arrays: Array, **out: Array) -> Array:
        """The kernel's result, before any fused activation."""
        dtype = arrays[0].dtype
        if dtype.itemsize > 2 or not is_narrow_float(dtype):
            return np.asarray(type(self).kernel(*arrays, **out, **self.parameters))
        # As runtimes do, round once at the end and not after every step of the kernel.
        wide = [widened(x).astype(np.float32, copy=False) for x in arrays]
        fits = self.overwrites and self.result_dtype is None and np.broadcast(*wide).shape == wide[0].shape
        result = self.compute(*wide, out=wide[0]) if fits else self.compute(*wide)
        return narrowed(result, dtype) if self.result_dtype is None else result

    def run(self, at: RunContext) -> Outputs:
        arrays = [at.array(index) for index in self.operands]
        out = self.spare(at, arrays) if self.overwrites else None
        return activated(self.compute(*arrays) if out is None else self.compute(*arrays, out=out), self.node)

    def spare(self, at: RunContext, arrays: Sequence[Array]) -> Array | None:
        """An operand that has the result's shape and type, and that nothing will read again."""
        for index, array in zip(self.operands, arrays):
            fits = array.nbytes >= SMALLEST_SPARE and array.dtype == arrays[0].dtype
            if fits and np.broadcast(*arrays).shape == array.shape and at.spare(index) is not None:
                return array
        return None

    def run_quantized(self, at: RunContext) -> Outputs:
        kernel, steps = self.integer_kernel(at), self.steps(at)
        if kernel is None or steps is None or not _has_one_scale(self.node.output()):
            return super().run_quantized(at)
        scale = scale_and_zero(self.node.output())[0]
        return saturated(kernel(*steps, scale, **self.parameters), self.node, self.clamp)

    def integer_kernel(self, at: RunContext) -> Callable[..., Array] | None:
        return type(self).on_steps

    @property
    def clamp(self) -> tuple[float, float]:
        """The reals to which the integer kernel's result is held."""
        return activation_range(self.node)

    def steps(self, at: RunContext) -> list[Steps] | None:
        """The operands with their zero points taken off; None unless each is quantized as a whole."""
        operands = [(self.node.input(index), at.array(index)) for index in self.operands]
        if not all(_has_one_scale(value) for value, _ in operands):
            return None
        return [steps_of(value, array) for value, array in operands]


class Unary(Elementwise):
    """A function of one tensor."""

    rule = "Works on each element, so the shape stays."
    operands: Sequence[int] = (0,)

    def shape(self, at: ShapeContext) -> Shape:
        return at.shape(0)


class Tabulated(Unary):
    """A function that TFLite looks up in a table, which for 16 bits has fewer entries than arguments."""

    def integer_kernel(self, at: RunContext) -> Callable[..., Array] | None:
        return partial(interpolated, type(self).kernel) if at.dtype(0) == np.int16 else None


class Binary(Elementwise):
    """A function of two tensors that broadcast against each other."""

    operand_names = ("A", "B")
    operands: Sequence[int] = (0, 1)

    def shape(self, at: ShapeContext) -> Shape:
        return at.broadcast(at.shape(0), at.shape(1))


class Variadic(Elementwise):
    """A function of one or more tensors that broadcast against each other."""

    operand_names = ("A", "B")

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return super().flops(inputs, outputs) * (len(inputs) - 1)


def steps_of(value: Value, array: Array) -> Steps:
    scale, zero = scale_and_zero(value)
    return Steps(array.astype(np.int64) - zero, scale, 8 * array.itemsize)


def _has_one_scale(value: Value) -> bool:
    dtype = value.declared.dtype
    is_integer = dtype is not None and dtype.kind in "iu"
    return is_integer and value.quantization is not None and value.quantization.scale.size == 1
