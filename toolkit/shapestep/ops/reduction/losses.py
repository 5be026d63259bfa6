"""Classification losses."""

from collections.abc import Sequence

from shapestep.dims import Dim, Shape, product
from shapestep.ops import Fact, Op, Outputs, RunContext, ShapeContext, onnx_op
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import negative_log_likelihood
from shapestep_kernels.softmax import log_softmax


@onnx_op("NegativeLogLikelihoodLoss")
class NegativeLogLikelihoodLoss(Op):
    """The inputs are log-probabilities [batch, classes, ...], labels, and perhaps a weight for each class."""

    rule = "Is a scalar, or without a reduction has the shape of the labels."

    def shape(self, at: ShapeContext) -> Shape:
        scores, labels = at.shape(0), at.shape(1)
        at.require(len(scores) == len(labels) + 1 >= 2, "the labels must have every axis but the classes")
        why = "there must be one label for each row of scores"
        shape = tuple([at.same(*pair, why) for pair in zip((scores[0], *scores[2:]), labels)])
        return shape if self.attr("reduction", "mean") == "none" else ()

    def run(self, at: RunContext) -> Outputs:
        return self.loss(at.array(0), at)

    def loss(self, log_probabilities: Array, at: RunContext) -> Array:
        ignored, reduction = self.attr("ignore_index", None), self.attr("reduction", "mean")
        labels, classes = at.array(1), log_probabilities.shape[1]
        is_valid = (labels >= -classes) & (labels < classes) | (labels == ignored)
        at.require(bool(is_valid.all()), f"each label must be one of the {classes} classes")
        at.require(not at.has(2) or at.shape(2) == (classes,), "there must be one weight for each class")
        return negative_log_likelihood(log_probabilities, at.array(1), at.optional(2), ignored, reduction)


@onnx_op("SoftmaxCrossEntropyLoss")
class SoftmaxCrossEntropyLoss(NegativeLogLikelihoodLoss):
    """Takes raw scores, and has their log-probabilities as a second output."""

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [*super().infer(at), Fact(at.fact(0).dtype, at.shape(0))][: len(self.node.outputs)]

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        return 4 * product(inputs[0] or ())

    def run(self, at: RunContext) -> Outputs:
        log_probabilities = log_softmax(at.array(0), 1)
        return (self.loss(log_probabilities, at), log_probabilities)[: len(self.node.outputs)]
