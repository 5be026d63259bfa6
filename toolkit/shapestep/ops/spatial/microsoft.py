"""The convolutions and pools that onnxruntime's optimizer and quantizer write."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from shapestep.dims import Shape
from shapestep.ir import Module, Node
from shapestep.ops.core.operands import Operands
from shapestep.ops.core.registry import microsoft_op
from shapestep.ops.core.run_context import RunContext
from shapestep.ops.core.shape_context import ShapeContext
from shapestep.ops.layout.sizes import same_shape
from shapestep.ops.spatial.conv import OnnxConvolution
from shapestep.ops.spatial.conv_integer import QLinearConv
from shapestep.ops.spatial.pool import GlobalAveragePool, MaxPool, OnnxAveragePool, OnnxPool, Pool
from shapestep.ops.spatial.window import Window, Windowed
from shapestep_kernels import activations, affine
from shapestep_kernels.arrays import Array
from shapestep_kernels.linear_quantization import quantize

_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "": lambda x: x,
    "Relu": activations.relu,
    "Tanh": np.tanh,
    "Sigmoid": activations.sigmoid,
    "HardSwish": lambda x, *_: activations.hard_swish(x),
    "Clip": np.clip,
    "LeakyRelu": lambda x, alpha: activations.leaky_relu(x, alpha=alpha),
    "HardSigmoid": lambda x, alpha, beta: activations.hard_sigmoid(x, alpha=alpha, beta=beta),
}


@microsoft_op("FusedConv")
class FusedConv(OnnxConvolution):
    """A convolution, plus a fourth input if there is one, then an activation."""

    def shape(self, at: ShapeContext) -> Shape:
        shape = super().shape(at)
        return (
            same_shape(at, shape, at.shape(3), "the result and what is added to it") if at.has(3) else shape
        )

    def run(self, at: RunContext) -> Array:
        y, name = super().run(at), self.attr("activation", "")
        at.require(name in _ACTIVATIONS, f"there is no fused activation {name!r}")
        if at.has(3):
            y += at.array(3)
        return _ACTIVATIONS[name](y, *self.attr("activation_params", ()))


class EitherLayout(Windowed):
    """An attribute says whether the channels come last."""

    def __init__(self, node: Node, module: Module) -> None:
        super().__init__(node, module)
        self.channel_axis = -1 if self.attr("channels_last", 0) else 1


@microsoft_op("QLinearConv")
class MicrosoftQLinearConv(EitherLayout, QLinearConv):
    pass


@microsoft_op("NhwcMaxPool")
class NhwcMaxPool(OnnxPool, MaxPool):
    channel_axis = -1


class QLinearPool(EitherLayout):
    """An average of reals, between a dequantization and a quantization."""

    category = "normalize"
    average_type: ClassVar[type[OnnxAveragePool | GlobalAveragePool]]

    @cached_property
    def _average(self) -> Pool:
        average = self.average_type(self.node, self.module)
        average.channel_axis = self.channel_axis
        return average

    def windows(self, at: Operands) -> Sequence[Window]:
        return self._average.windows(at)

    def shape(self, at: ShapeContext) -> Shape:
        return self._average.shape(at)

    def explain(self, at: ShapeContext) -> str:
        return self._average.explain(at)

    def run(self, at: RunContext) -> Array:
        x = at.array(0)
        x_zero, y_zero = (at.array(index) if at.has(index) else np.zeros((), x.dtype) for index in (2, 4))
        means = self._average.pooled(at, affine.dequantize(x, at.array(1), x_zero))
        return quantize(means, at.array(3).reshape(()), y_zero.reshape(()), x.dtype)


@microsoft_op("QLinearAveragePool")
class QLinearAveragePool(QLinearPool):
    rule = OnnxAveragePool.rule
    average_type = OnnxAveragePool


@microsoft_op("QLinearGlobalAveragePool")
class QLinearGlobalAveragePool(QLinearPool):
    rule = GlobalAveragePool.rule
    average_type = GlobalAveragePool
