"""The custom op that ends TFLite's SSD detectors."""

from collections.abc import Sequence

import numpy as np

from shapestep.ops import Fact, Op, Outputs, RunContext, ShapeContext, register
from shapestep_kernels import boxes
from shapestep_kernels.arrays import Array, DType


@register("lite.custom", "TFLite_Detection_PostProcess")
class DetectionPostProcess(Op):
    """Takes box offsets, class scores and anchors. Gives boxes, classes, scores and how many are real."""

    real_inputs = (0, 1, 2)
    rule = "Is padded with zeros to max_detections × max_classes_per_detection entries."

    @property
    def entries(self) -> int:
        return int(self.attr("max_detections") * self.attr("max_classes_per_detection"))

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return np.dtype(np.float32)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        if all(at.fact(index).shape is not None for index in range(3)):
            self._check(at)
        shapes = (1, self.entries, 4), (1, self.entries), (1, self.entries), (1,)
        return [Fact(self.dtype(at, index), shape) for index, shape in enumerate(shapes)]

    def _check(self, at: ShapeContext) -> None:
        offsets, scores, anchors = map(at.shape, range(3))
        ranks = len(offsets), len(scores), len(anchors)
        at.require(ranks == (3, 3, 2), "the offsets and the scores must have three axes, and the anchors two")
        for source in (offsets, scores):
            at.same(source[0], 1, "it takes one image at a time")
            at.same(source[1], anchors[0], "each anchor must have one box and one row of scores")
        at.require(offsets[2] >= 4, "a box must have four coordinates")
        at.require(scores[2] >= self.attr("num_classes"), "each class must have a score")
        at.require(scores[2] <= self.attr("num_classes") + 1, "only the background may have an extra score")

    def run(self, at: RunContext) -> Outputs:
        (offsets,), (scores,) = at.array(0), at.array(1)
        scales = np.array([self.attr(f"{name}_scale") for name in "yxhw"], np.float32)
        corners = boxes.decode_boxes(offsets, at.array(2), scales)
        scores = scores[:, -self.attr("num_classes") :]
        kept, labels, slots = self._detect(corners, scores)
        rows = np.repeat(kept, labels.shape[1])
        places = (slots * np.arange(len(kept))[:, None] + np.arange(labels.shape[1])).ravel()
        results = []
        for found in (corners[rows], labels.ravel(), scores[rows, labels.ravel()]):
            results.append(np.zeros((1, self.entries, *found.shape[1:]), np.float32))
            results[-1][0, places] = found
        return *results, np.array([len(kept)], np.float32)

    def _detect(self, corners: Array, scores: Array) -> tuple[Array, Array, int]:
        """The kept boxes, a row of classes for each, and how many entries of the output each box takes."""
        overlap, score = self.attr("nms_iou_threshold"), boxes.just_below(self.attr("nms_score_threshold"))
        limits = self.attr("max_detections"), overlap, score
        if self.attr("use_regular_nms", False):
            kept, labels = boxes.best_of_each_class(
                corners, scores, self.attr("detections_per_class", 100), *limits
            )
            return kept, labels[:, None], 1
        slots = self.attr("max_classes_per_detection")
        return *boxes.best_of_all_classes(corners, scores, slots, *limits), slots
