"""Shape rules for `ai.onnx.ml`, where onnx's own often give no rank. The kernels stay borrowed."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from shapestep.dims import Dim, Shape, product
from shapestep.ops.core.fact import Basis, Fact
from shapestep.ops.core.fitting import ranked
from shapestep.ops.core.op import Op
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.fallback.borrowed import BorrowedOp

_FLOAT = np.dtype(np.float32)


def _samples(at: ShapeContext) -> Dim:
    """A vector is one sample."""
    shape = ranked(at, 0, "the features", 1, 2)
    return shape[0] if len(shape) == 2 else 1


def _scores(at: ShapeContext, columns: int) -> list[Fact]:
    return [Fact(_FLOAT, (_samples(at), columns))]


def _labels(op: Op) -> Sequence[object]:
    names = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
    return next((labels for name in names if (labels := op.attr(name, ()))), ())


def _classified(op: Op, at: ShapeContext, columns: int) -> list[Fact]:
    dtype = np.dtype(object if op.attr("classlabels_strings", ()) else np.int64)
    return [Fact(dtype, (_samples(at),)), *_scores(at, columns)]


def _linear_classifier(op: Op, at: ShapeContext) -> list[Fact]:
    """A binary classifier with one row of weights still scores both classes."""
    rows = len(op.attr("intercepts", ())) or len(_labels(op))
    return _classified(op, at, 2 if (rows, len(_labels(op))) == (1, 2) else rows)


def _svm_classifier(op: Op, at: ShapeContext) -> list[Fact]:
    """Without probabilities, support vectors score each pair of classes."""
    classes = len(_labels(op))
    by_pairs = sum(op.attr("vectors_per_class", ())) and not op.attr("prob_a", ()) and classes > 2
    return _classified(op, at, classes * (classes - 1) // 2 if by_pairs else classes)


def _extracted(op: Op, at: ShapeContext) -> list[Fact]:
    at.require(at.rank(0) >= 1, "the features must have an axis")
    rows: Shape = at.shape(0)[:-1] or (1,)
    return [Fact(at.fact(0).dtype, (*rows, product(at.shape(1))))]


def _one_hot(op: Op, at: ShapeContext) -> list[Fact]:
    return [Fact(_FLOAT, (*at.shape(0), len(op.attr("cats_int64s", ()) or op.attr("cats_strings", ()))))]


RULES: Mapping[str, Callable[[Op, ShapeContext], list[Fact]]] = {
    "ArrayFeatureExtractor": _extracted,
    "FeatureVectorizer": lambda op, at: _scores(at, sum(op.attr("inputdimensions"))),
    "Imputer": lambda op, at: [Fact(at.fact(0).dtype, at.shape(0))],
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": lambda op, at: _scores(at, op.attr("targets", 1)),
    "Normalizer": lambda op, at: [Fact(_FLOAT, at.shape(0))],
    "OneHotEncoder": _one_hot,
    "SVMClassifier": _svm_classifier,
    "SVMRegressor": lambda op, at: _scores(at, 1),
    "Scaler": lambda op, at: [Fact(_FLOAT, at.shape(0))],
    "TreeEnsembleClassifier": lambda op, at: _classified(op, at, len(_labels(op))),
    "TreeEnsembleRegressor": lambda op, at: _scores(at, op.attr("n_targets")),
}


class ClassicalOp(BorrowedOp):
    rule = "Has a row for each sample, and the columns that its attributes describe."
    basis = Basis.PROVED

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return RULES[self.node.op](self, at)
