"""ATen's layer, RMS, group, instance and batch normalization. Each parameter is optional."""

import math
from collections.abc import Sequence

import numpy as np

from shapestep.dims import Shape, eq
from shapestep.ir import Node
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.base import Aten, aten_op
from shapestep.ops.core.fitting import require_shape
from shapestep.ops.normalization.channels import BatchNorm
from shapestep.ops.normalization.layer import LayerNorm, RmsNorm, Standardizing, TrailingNorm
from shapestep_kernels import normalization
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast
from shapestep_kernels.reduction import reduce_l2, widened

_PARAMETERS = ("weight", "bias", "running_mean", "running_var")


class _Norm(Aten, Standardizing):
    """Outputs after the first are statistics, which have the type of the parameters."""

    def given(self) -> list[int]:
        """The inputs that are parameters."""
        return [index for name in _PARAMETERS if (index := self.slot(name)) is not None]

    def parameter(self, at: RunContext, name: str, shape: Sequence[int] | None = None) -> Array | None:
        index = self.slot(name)
        return None if index is None else at.array(index).reshape(shape or at.shape(index))

    def statistics_type(self, at: Operands) -> DType:
        return at.dtype(next(iter(self.given()), 0))

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.statistics_type(at) if output else at.dtype(0)

    def facts(self, at: ShapeContext, statistics: Shape) -> Sequence[Fact]:
        outputs = range(len(self.node.outputs))
        return [Fact(self.dtype(at, index), statistics if index else at.shape(0)) for index in outputs]

    def results(
        self, at: RunContext, result: normalization.Normalized, shape: Sequence[int]
    ) -> tuple[Array, ...]:
        statistics = (x.reshape(shape) for x in (result.mean, result.inverse_deviation))
        return result.output.reshape(at.shape(0)), *(x.astype(self.statistics_type(at)) for x in statistics)

    def check_channels(self, at: Operands) -> None:
        at.require(at.rank(0) >= 2, "the input must have a batch axis and a channel axis")
        for index in self.given():
            why = "the parameters must have one element for each channel"
            require_shape(at, at.shape(index), at.shape(0)[1:2], why)


class _Trailing(_Norm, TrailingNorm):
    @property
    def axis(self) -> int:
        return -len(self.attr("normalized_shape"))

    def default_epsilon(self, at: RunContext) -> float:
        return 1e-5

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        shape, stated, first = at.shape(0), self.listed_shape(at, "normalized_shape"), self.axes(at)[0]
        require_shape(
            at, shape[first:], stated, "the last axes must have the sizes that the layer normalizes"
        )
        for index in self.given():
            require_shape(at, at.shape(index), stated, "the parameters must have the normalized shape")
        return self.facts(at, shape[:first] + (1,) * len(stated))

    def run(self, at: RunContext) -> Outputs:
        gain, bias = self.parameter(at, "weight"), self.parameter(at, "bias")
        epsilon = self.attr("eps", self.default_epsilon(at))
        result = normalization.standardize(
            at.array(0), self.axes(at), gain, bias, epsilon=epsilon, center=self.centers
        )
        return self.results(at, result, result.mean.shape)


@aten_op("layer_norm native_layer_norm")
class AtenLayerNorm(_Trailing):
    centers = True

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return AffineLayerNorm if _has_only(node, "weight", "bias") else cls


class AffineLayerNorm(AtenLayerNorm, LayerNorm):
    """The form that passes know, with a gain and a bias."""


@aten_op("rms_norm")
class AtenRmsNorm(_Trailing):
    centers = False

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return ScaledRmsNorm if _has_only(node, "weight") else cls

    def default_epsilon(self, at: RunContext) -> float:
        return float(np.finfo(np.float64 if at.dtype(0) == np.float64 else np.float32).eps)


class ScaledRmsNorm(AtenRmsNorm, RmsNorm):
    """The form that passes know, with a gain."""


@aten_op("group_norm native_group_norm")
class AtenGroupNorm(_Norm):
    @property
    def groups(self) -> int:
        return int(self.attr("num_groups" if self.name == "group_norm" else "group"))

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        self.check_channels(at)
        at.require(eq(at.shape(0)[1] % self.groups, 0), "the channels must split into equal groups")
        return self.facts(at, (at.shape(0)[0], self.groups))

    def run(self, at: RunContext) -> Outputs:
        x, groups = at.array(0), self.groups
        grouped = x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))
        gain, bias = (self.parameter(at, name, (groups, -1, 1)) for name in ("weight", "bias"))
        result = normalization.standardize(grouped, (2, 3), gain, bias, epsilon=self.epsilon)
        return self.results(at, result, (len(x), groups))


@aten_op(
    "instance_norm batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats"
)
@aten_op("_native_batch_norm_legit_no_training _native_batch_norm_legit_functional")
class ChannelNorm(_Norm):
    """Standardizes each channel by stored statistics, by those of the batch, or by those of each sample."""

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return StoredBatchNorm if _has_only(node, *_PARAMETERS) and not _measures(node) else cls

    def _axes(self, at: Operands) -> tuple[int, ...]:
        return tuple([axis for axis in range(self.name == "instance_norm", at.rank(0)) if axis != 1])

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        self.check_channels(at)
        return self.facts(at, at.shape(0)[1:2] if _measures(self.node) else (0,))

    def run(self, at: RunContext) -> Outputs:
        self.check_channels(at)
        x = at.array(0)
        gain, bias, mean, variance = (
            self.parameter(at, name, (-1, *[1] * (x.ndim - 2))) for name in _PARAMETERS
        )
        if not _measures(self.node) and mean is not None and variance is not None:
            gain = np.ones_like(mean) if gain is None else gain
            bias = np.zeros_like(mean) if bias is None else bias
            output = normalization.batch_norm(x, gain, bias, mean, variance, epsilon=self.epsilon)
            nothing = np.empty(0, self.statistics_type(at))
            return output, nothing, nothing
        result = normalization.standardize(x, self._axes(at), gain, bias, epsilon=self.epsilon)
        output, *statistics = self.results(at, result, (result.mean.size,))
        if len(self.node.outputs) > 3 and mean is not None and variance is not None:
            momentum, count = self.attr("momentum"), x.size // x.shape[1]
            for old, new in ((mean, result.mean), (variance, result.variance * count / (count - 1))):
                statistics.append((old + (new - old) * momentum).ravel().astype(old.dtype))
        return output, *statistics


class StoredBatchNorm(ChannelNorm, BatchNorm):
    """The form that passes know: inference, with all four parameters."""

    is_training = False


@aten_op("_weight_norm")
class WeightNorm(Aten):
    """Gives each slice of input 0 along one axis the length that input 1 holds for it."""

    def run(self, at: RunContext) -> Array:
        directions, kept = widened(at.array(0)), self.attr("dim", 0)
        axes = tuple([axis for axis in range(directions.ndim) if axis != kept])
        return cast(directions * (widened(at.array(1)) / reduce_l2(directions, axes)), at.dtype(0))


def _has_only(node: Node, *parameters: str) -> bool:
    """Whether a node has these parameters as its further inputs, and one result."""
    has_all = all(name in node.attrs for name in parameters)
    return has_all and len(node.inputs) == len(parameters) + 1 and not any(node.outputs[1:])


def _measures(node: Node) -> bool:
    """Whether the statistics are taken from the input."""
    return bool(node.attrs.get("training") or node.attrs.get("use_input_stats"))
