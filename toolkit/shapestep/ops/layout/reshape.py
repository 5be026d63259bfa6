"""Ops that change only the shape: the elements keep their order."""

from dataclasses import replace

from shapestep.dims import Shape, eq, ne, product
from shapestep.ir import Node, Value
from shapestep.ops import Operands, Rearrange, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.operands import Undecided
from shapestep.ops.layout.sizes import Sizes, known_ints, listed, named, numbers, proves, same
from shapestep.ops.layout.target import resolve_target
from shapestep_kernels.arrays import Array


class Reshape(Rearrange):
    """Every op that gives the elements of input 0, in their order, another shape."""

    keeps_every_element = True

    def new_shape(self, at: Operands) -> Sizes:
        raise NotImplementedError

    def shape(self, at: ShapeContext) -> Shape:
        return named(at, self.new_shape(at))

    def run(self, at: RunContext) -> Array:
        return at.array(0).reshape(at.settled(lambda: numbers(self.new_shape(at))))


class ReshapeTo(Reshape):
    """A reshape to a listed target, which is input 1 if the node has one."""

    operand_names = ("input", "shape")
    rule = "Takes the listed shape, in which -1 stands for what the other sizes leave over."
    target_is_operand = False
    """Whether the target is one tensor, and not a list of numbers and tensors."""

    @property
    def zero_copies(self) -> bool:
        """Whether a 0 in the target stands for the input's size on that axis."""
        return False

    def target(self, at: Operands) -> Sizes:
        return at.dims(1)

    def with_target(self, target: Value, *, uses_shorthand: bool) -> Node:
        """The node with another target. `uses_shorthand` says whether it holds a 0 that copies or a -1."""
        stale = ("new_shape", "allowzero") if uses_shorthand else ("new_shape",)
        attrs = {name: each for name, each in self.node.attrs.items() if name not in stale}
        return replace(self.node, inputs=(self.node.input(0), target), attrs=attrs)

    def new_shape(self, at: Operands) -> Sizes:
        return resolve_target(at, self.target(at), zero_copies=self.zero_copies)

    def shape(self, at: ShapeContext) -> Shape:
        if at.fact(0).shape is not None:
            return super().shape(at)
        least = int(self.zero_copies)
        sizes = [size if size is not None and at.proves(size >= least) else None for size in self.target(at)]
        return named(at, tuple(sizes))

    def explain(self, at: ShapeContext) -> str:
        source, target = at.shape(0), self.target(at)
        notes = ["-1 takes what is left"] * (-1 in target)
        notes += ["0 copies the input's size"] * (0 in target and self.zero_copies)
        sentence = f"Regroups the {product(source)} elements of {listed(source)} as {listed(target)}"
        return f"{'; '.join([sentence, *notes])}."


@onnx_op("Reshape")
class OnnxReshape(ReshapeTo):
    target_is_operand = True

    @property
    def zero_copies(self) -> bool:
        return not self.attr("allowzero", 0)


@lite_op("RESHAPE")
class LiteReshape(ReshapeTo):
    target_is_operand = True

    def target(self, at: Operands) -> Sizes:
        if at.has(1) and at.rank(1) == 1 and at.dtype(1) == "int32":
            return at.dims(1)
        option = tuple(self.attr("new_shape", None) or ())
        return () if option == (0,) else option  # Old converters could not write an empty list.


@onnx_op("Flatten")
class Flatten(Reshape):
    rule = "Makes a matrix: the axes before `axis` become its rows, and the others its columns."

    def new_shape(self, at: Operands) -> Sizes:
        source, axis = at.shape(0), self.attr("axis", 1)
        at.require(abs(axis) <= len(source), f"there is no axis {axis} at rank {len(source)}")
        return product(source[:axis]), product(source[axis:])

    def shape(self, at: ShapeContext) -> Shape:
        return named(at, (None, None)) if at.fact(0).shape is None else super().shape(at)

    def explain(self, at: ShapeContext) -> str:
        source, axis = at.shape(0), self.attr("axis", 1)
        return f"Multiplies {listed(source[:axis])} into rows and {listed(source[axis:])} into columns."


class Squeeze(Reshape):
    operand_names = ("input", "axes")
    rule = "Drops the listed axes, or else every axis of size 1."

    def listed_axes(self, at: Operands) -> tuple[int, ...] | None:
        """The axes as the node lists them, or None if input 1 computes them."""
        raise NotImplementedError

    def new_shape(self, at: Operands) -> Sizes:
        source, axes = at.shape(0), self.listed_axes(at)
        if axes is None:
            return (None,) * (len(source) - len(at.dims(1)))
        dropped = at.axes(axes, len(source)) or _unit_axes(at, source)
        for axis in dropped:
            same(at, source[axis], 1, f"axis {axis} must have size 1 to be dropped")
        return tuple([size for axis, size in enumerate(source) if axis not in dropped])

    def explain(self, at: ShapeContext) -> str:
        axes = self.listed_axes(at)
        return f"Drops {f'the axes {list(axes)}' if axes else 'axes of size 1'} from {listed(at.shape(0))}."


def _unit_axes(at: Operands, shape: Shape) -> tuple[int, ...]:
    axes = tuple([axis for axis, size in enumerate(shape) if not proves(at, ne(size, 1))])
    for axis in axes:
        if not proves(at, eq(shape[axis], 1)):
            why = f"whether {shape[axis]} is 1, in which case axis {axis} is dropped"
            raise Undecided(why, eq(shape[axis], 1))
    return axes


@onnx_op("Squeeze")
class OnnxSqueeze(Squeeze):
    def listed_axes(self, at: Operands) -> tuple[int, ...] | None:
        return known_ints(at, 1) if at.has(1) else tuple(self.attr("axes", ()))


@lite_op("SQUEEZE")
class LiteSqueeze(Squeeze):
    def listed_axes(self, at: Operands) -> tuple[int, ...] | None:
        return tuple(self.attr("squeeze_dims", None) or ())


@onnx_op("Unsqueeze", since=13)
@lite_op("EXPAND_DIMS")
class Unsqueeze(Reshape):
    operand_names = ("input", "axes")
    rule = "Inserts an axis of size 1 at each listed position of the output."

    def listed_axes(self, at: Operands) -> tuple[int, ...] | None:
        """The axes as the node lists them, or None if input 1 computes them."""
        return known_ints(at, 1)

    def new_shape(self, at: Operands) -> Sizes:
        sizes, axes = list(at.shape(0)), self.listed_axes(at)
        if axes is None:
            return (None,) * (len(sizes) + len(at.dims(1)))
        added = set(at.axes(axes, len(sizes) + len(axes)))
        at.require(len(added) == len(axes), "an axis cannot be listed twice")
        for axis in sorted(added):
            sizes.insert(axis, 1)
        return tuple(sizes)

    def explain(self, at: ShapeContext) -> str:
        axes = self.listed_axes(at)
        return self.rule if axes is None else f"Inserts a 1 at {list(axes)} into {listed(at.shape(0))}."


@onnx_op("Unsqueeze")
class OnnxUnsqueeze1(Unsqueeze):
    def listed_axes(self, at: Operands) -> tuple[int, ...] | None:
        return tuple(self.attr("axes"))
