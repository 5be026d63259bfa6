"""The experimental ops that ONNX dropped with opset 10. Old models have them, and onnxruntime runs them."""

from typing import ClassVar

import numpy as np

from shapestep.dims import Shape
from shapestep.ops import Op, Operands, RunContext, onnx_op
from shapestep.ops.core.fitting import ranked
from shapestep.ops.elementwise.activations import Activation
from shapestep.ops.elementwise.base import Unary
from shapestep.ops.layout.sizes import same
from shapestep_kernels.activations import softplus
from shapestep_kernels.arrays import Array


@onnx_op("Affine")
class Affine(Unary):
    kernel = staticmethod(lambda x, alpha, beta: alpha * x + beta)
    defaults: ClassVar = {"alpha": 1.0, "beta": 0.0}


@onnx_op("Scale")
class Scale(Unary):
    kernel = staticmethod(lambda x, scale: scale * x)
    defaults: ClassVar = {"scale": 1.0}


@onnx_op("ScaledTanh")
class ScaledTanh(Activation):
    kernel = staticmethod(lambda x, alpha, beta: alpha * np.tanh(beta * x))
    defaults: ClassVar = {"alpha": 1.0, "beta": 1.0}


@onnx_op("ParametricSoftplus")
class ParametricSoftplus(Activation):
    kernel = staticmethod(lambda x, alpha, beta: alpha * softplus(beta * x))
    defaults: ClassVar = {"alpha": 1.0, "beta": 1.0}


@onnx_op("ImageScaler")
class ImageScaler(Op):
    """Not a `Unary`, because its bias ties it to the channels being on axis 1."""

    rule = "Scales an image and adds a bias to each channel, so the shape stays."

    def shape(self, at: Operands) -> Shape:
        batch, channels, *lengths = ranked(at, 0, "the image", 4)
        if bias := self.attr("bias", ()):
            channels = same(at, channels, len(bias), "each channel must have one bias")
        return batch, channels, *lengths

    def run(self, at: RunContext) -> Array:
        self.shape(at)
        bias = np.asarray(self.attr("bias", ()) or 0, at.dtype(0)).reshape(-1, 1, 1)
        return np.asarray(at.array(0) * self.attr("scale", 1.0) + bias)
