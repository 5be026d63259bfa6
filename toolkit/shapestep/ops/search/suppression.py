"""Non-maximum suppression: of boxes that overlap, only the best is kept."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, maximum, minimum
from shapestep.ops import Fact, Op, Outputs, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.scalars import count, scalar
from shapestep_kernels import boxes
from shapestep_kernels.arrays import Array, DType


@onnx_op("NonMaxSuppression")
class OnnxNonMaxSuppression(Op):
    rule = "Has a row of (image, class, box) for each box that is kept; data decides how many those are."
    scalar_inputs = (2, 3, 4)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return np.dtype(np.int64)

    def shape(self, at: ShapeContext) -> Shape:
        most = self._most_kept(at)
        return 0 if most == 0 else at.fresh("kept", "the boxes that suppression keeps", at_most=most), 3

    def _most_kept(self, at: ShapeContext) -> Dim | None:
        if at.fact(0).shape is None or at.fact(1).shape is None:
            return None
        at.require(at.rank(0) == 3, "the boxes must be [images, boxes, 4]")
        at.require(at.rank(1) == 3, "the scores must be [images, classes, boxes]")
        (images, candidates, coordinates), scores = at.shape(0), at.shape(1)
        at.same(coordinates, 4, "a box must have four coordinates")
        images = at.same(images, scores[0], "boxes and scores must cover the same images")
        candidates = at.same(candidates, scores[2], "each class must have one score for each box")
        limit = scalar(at, 2) if at.has(2) else 0
        return images * scores[1] * (candidates if limit is None else minimum(candidates, maximum(limit, 0)))

    def run(self, at: RunContext) -> Array:
        corners, scores = at.array(0), at.array(1)
        at.require(
            corners.shape == (len(scores), scores.shape[-1], 4), "there must be one box for each score"
        )
        if self.attr("center_point_box", 0):
            corners = boxes.corners_from_centres(corners)
        most, overlap, score = (
            at.array(index).item() if at.has(index) else default
            for index, default in ((2, 0), (3, 0.0), (4, -math.inf))
        )
        return boxes.suppress_each_class(corners, scores, int(most), overlap, score)


@lite_op("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
class LiteNonMaxSuppression(Op):
    """The outputs are the kept boxes' places, in V5 their scores, and how many of those are real."""

    real_inputs = (0, 1)
    rule = "Is padded with zeros to the greatest number of boxes asked for."

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        at.require((at.rank(0), at.rank(1)) == (2, 1), "the boxes must be [boxes, 4] and the scores [boxes]")
        at.same(at.shape(0)[1], 4, "a box must have four coordinates")
        at.same(at.shape(0)[0], at.shape(1)[0], "there must be one score for each box")
        shapes: list[Shape] = [(count(at, 2, "most_boxes"),)] * (len(self.node.outputs) - 1)
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate([*shapes, ()])]

    def run(self, at: RunContext) -> Outputs:
        most, overlap, score = (at.array(index).item() for index in (2, 3, 4))
        sigma = at.array(5).item() if at.has(5) else 0.0
        # Here an overlap that equals the threshold already suppresses.
        kept, scores = boxes.suppress(at.array(0), at.array(1), most, boxes.just_below(overlap), score, sigma)
        lists = (kept.astype(np.int32), scores)[: len(self.node.outputs) - 1]
        return *(boxes.filled_up(items, most) for items in lists), np.array(len(kept), np.int32)
