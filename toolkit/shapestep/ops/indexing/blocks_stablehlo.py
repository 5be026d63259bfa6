"""StableHLO's gather and scatter, which move whole blocks."""

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import Operands, RunContext, ShapeContext, lite_op
from shapestep.ops.core.stablehlo import StableHlo, combiner_of
from shapestep_kernels import indexing
from shapestep_kernels.arrays import Array


class BlockIndexing(StableHlo):
    """Input 1 lists the corners of blocks of input 0."""

    integer_inputs = (1,)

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
            combiner_of(body).at(result, places, updates[inside])
        elif body.outputs == body.inputs[1:]:
            result[places] = updates[inside]
        return result
