"""StableHLO's window and block ops, which converters from JAX and PyTorch leave in TFLite files."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, maximum
from shapestep.ir import Graph
from shapestep.ops import Broken, Op, Operands, RunContext, ShapeContext, lite_op
from shapestep_kernels import indexing, layout
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import reduce_windows

_COMBINERS: dict[str, np.ufunc] = {
    "ADD": np.add,
    "MUL": np.multiply,
    "MULTIPLY": np.multiply,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "AND": np.bitwise_and,
    "LOGICAL_AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "LOGICAL_OR": np.bitwise_or,
}


def _combiner(body: Graph) -> np.ufunc:
    """What a graph of two scalars computes. Like LiteRT, we take only a single known op."""
    names = [node.op.removeprefix("STABLEHLO_") for node in body.nodes]
    if len(names) != 1 or names[0] not in _COMBINERS or {*body.nodes[0].inputs} != {*body.inputs}:
        raise Broken(f"its body must be one of {', '.join(_COMBINERS)} on its two inputs")
    return _COMBINERS[names[0]]


def _spread(length: Dim, dilation: int) -> Dim:
    return maximum((length - 1) * dilation + 1, 0)


class StableHlo(Op):
    def per_axis(self, at: Operands, name: str, *, least: int | None = None, each: int = 1) -> Sequence[int]:
        """An attribute that has `each` numbers for every axis of input 0. An empty one means `least`."""
        count = at.rank(0) * each
        numbers: Sequence[int] = self.attr(name, ()) or [least or 0] * count
        at.require(len(numbers) == count, f"{name} must have {count} entries")
        at.require(least is None or all(n >= least for n in numbers), f"{name} must be at least {least}")
        return numbers

    def distinct_axes(self, at: Operands, name: str, rank: int) -> tuple[int, ...]:
        axes = at.axes(self.attr(name, ()), rank)
        at.require(len({*axes}) == len(axes), f"{name} cannot repeat an axis")
        return axes


@lite_op("STABLEHLO_PAD")
class InteriorPad(StableHlo):
    rule = "Adds the listed amounts before, after and between the elements of each axis."

    def _dilations(self, at: Operands) -> list[int]:
        return [gap + 1 for gap in self.per_axis(at, "interior_padding", least=0)]

    def _margins(self, at: Operands) -> list[tuple[int, int]]:
        return list(zip(self.per_axis(at, "edge_padding_low"), self.per_axis(at, "edge_padding_high")))

    def shape(self, at: ShapeContext) -> Shape:
        spread = map(_spread, at.shape(0), self._dilations(at))
        sizes = tuple([length + sum(margin) for length, margin in zip(spread, self._margins(at))])
        for axis, size in enumerate(sizes):
            at.require(size >= 0, f"axis {axis} cannot be cropped by more than its size")
        return sizes

    def run(self, at: RunContext) -> Array:
        spread = layout.dilate(at.array(0), self._dilations(at), at.array(1))
        return _padded(spread, self._margins(at), at.array(1))


def _padded(x: Array, margins: layout.Margins, fill: Array) -> Array:
    """Unlike ONNX, StableHLO pads first and crops second."""
    grown = layout.pad(x, [(max(before, 0), max(after, 0)) for before, after in margins], fill=fill)
    return layout.crop(grown, [(max(-before, 0), max(-after, 0)) for before, after in margins])


@lite_op("STABLEHLO_REDUCE_WINDOW")
class PaddedReduceWindow(StableHlo):
    rule = "Each axis, once spread and padded, has an entry for each place where the window fits."

    def _window(self, at: Operands) -> list[tuple[int, ...]]:
        names = ("window_dimensions", "window_strides", "window_dilations")
        return [tuple(self.per_axis(at, name, least=1)) for name in names]

    def _margins(self, at: Operands) -> list[tuple[int, int]]:
        amounts = self.per_axis(at, "padding", each=2)
        return list(zip(amounts[::2], amounts[1::2]))

    def shape(self, at: ShapeContext) -> Shape:
        spread = map(_spread, at.shape(0), self.per_axis(at, "base_dilations", least=1))
        return tuple(
            maximum((length + sum(margin) - _spread(size, dilation)) // stride + 1, 0)
            for length, margin, size, stride, dilation in zip(spread, self._margins(at), *self._window(at))
        )

    def run(self, at: RunContext) -> Array:
        initial = at.array(1)
        spread = layout.dilate(at.array(0), self.per_axis(at, "base_dilations", least=1), initial)
        padded = _padded(spread, self._margins(at), initial)
        return reduce_windows(_combiner(self.attr("body")), padded, initial, *self._window(at))


class BlockIndexing(StableHlo):
    """Input 1 lists the corners of blocks of input 0."""

    def batch_shape(self, at: Operands) -> Shape:
        """One block for each place in this shape."""
        shape, axis = at.shape(1), self.attr("index_vector_dim", 0)
        at.require(0 <= axis <= len(shape), f"the indices have no axis {axis}")
        return (*shape[:axis], *shape[axis + 1 :])

    def corners(self, at: RunContext) -> Array:
        indices, axis = at.array(1).astype(np.int64), self.attr("index_vector_dim", 0)
        return indices[..., None] if axis == indices.ndim else np.moveaxis(indices, axis, -1)


@lite_op("STABLEHLO_GATHER")
class BlockGather(BlockIndexing):
    rule = "Has the axes of the indices, with those of a block at the listed places among them."

    def _kept_sizes(self, at: Operands) -> list[int]:
        collapsed = self.distinct_axes(at, "collapsed_slice_dims", at.rank(0))
        return [
            n for axis, n in enumerate(self.per_axis(at, "slice_sizes", least=0)) if axis not in collapsed
        ]

    def shape(self, at: ShapeContext) -> Shape:
        for axis, (length, size) in enumerate(zip(at.shape(0), self.per_axis(at, "slice_sizes", least=0))):
            at.require(length >= size, f"a block must fit axis {axis}")
        shape, kept = list(self.batch_shape(at)), self._kept_sizes(at)
        places = self.distinct_axes(at, "offset_dims", len(shape) + len(kept))
        at.require(len(places) == len(kept), "offset_dims must place each axis that is not collapsed")
        for place, size in sorted(zip(places, kept)):
            shape.insert(place, size)
        return tuple(shape)

    def run(self, at: RunContext) -> Array:
        table, block, axes = at.array(0), self.attr("slice_sizes"), self.attr("start_index_map", ())
        corners = self.corners(at).clip(0, [table.shape[axis] - block[axis] for axis in axes])
        blocks, kept = table[indexing.places_of_blocks(corners, axes, block)], self._kept_sizes(at)
        blocks = np.reshape(blocks, (*corners.shape[:-1], *kept))
        return np.moveaxis(blocks, range(-len(kept), 0), self.attr("offset_dims", ()))

    def run_quantized(self, at: RunContext) -> Array:
        return self.run(at)


@lite_op("STABLEHLO_SCATTER")
class BlockScatter(BlockIndexing):
    rule = "Writes blocks into its first input, whose shape stays."

    def run(self, at: RunContext) -> Array:
        result, corners = at.array(0).copy(), self.corners(at)
        window = self.attr("update_window_dims", ())
        updates = np.moveaxis(at.array(2), window, range(-len(window), 0))
        batch_rank = corners.ndim - 1
        inserted = [batch_rank + axis for axis in self.attr("inserted_window_dims", ())]
        updates = np.expand_dims(updates, inserted)
        axes = self.attr("scatter_dims_to_operand_dims", ())
        places = indexing.places_of_blocks(corners, axes, updates.shape[batch_rank:])
        inside = np.all([(place >= 0) & (place < n) for place, n in zip(places, result.shape)], 0)
        places, body = tuple(place[inside] for place in places), self.attr("update_computation")
        if body.nodes:
            _combiner(body).at(result, places, updates[inside])
        elif body.outputs == body.inputs[1:]:
            result[places] = updates[inside]
        return result
