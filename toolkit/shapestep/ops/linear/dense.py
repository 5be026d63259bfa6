"""Layers that multiply by a weight matrix and add a bias."""

from collections.abc import Sequence

import numpy as np

from shapestep.dims import Dim, Shape, eq, format_shape, product
from shapestep.errors import UnsupportedError
from shapestep.ir import Node, Quantization
from shapestep.ops import (
    Op,
    Operands,
    Outputs,
    RunContext,
    ShapeContext,
    lite_op,
    microsoft_op,
    onnx_op,
)
from shapestep.ops.core.fitting import ranked, require_broadcasts_to
from shapestep.ops.core.fused import activated, quantization_of, saturated, scale_and_zero
from shapestep.ops.linear.hybrid import hybrid_product, is_hybrid
from shapestep.ops.linear.matmul import INNER_SIZES, MatrixProduct, last_two_swapped
from shapestep_kernels import affine
from shapestep_kernels import matmul as kernels
from shapestep_kernels.arrays import Array
from shapestep_kernels.fixed_point import quantize_rows


class Dense(Op):
    """`alpha * input @ weights + beta * bias`, with the features on the output's last axis.

    A TFLite node may also have a fused activation; see `shapestep.ops.core.fused`.
    """

    category = "layer"
    operand_names = ("input", "weight", "bias")
    WEIGHTS = 1
    BIAS = 2
    """The bias is optional, and broadcasts against the output."""

    @property
    def feature_axis(self) -> int:
        """The axis of the weights that becomes the output's last."""
        return 0

    @property
    def alpha(self) -> float:
        return 1.0

    @property
    def beta(self) -> float:
        return 1.0

    @property
    def has_plain_weights(self) -> bool:
        """Whether the weights are a matrix in its usual order."""
        return bool(self.attr("weights_format", "DEFAULT") == "DEFAULT")

    def with_unscaled_bias(self, node: Node) -> Node:
        """An edited copy of this op's node, with a `beta` of 1."""
        return node if self.beta == 1 else node.with_attr("beta", 1.0)

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        weights = inputs[self.WEIGHTS]
        return 2 * product(outputs[0]) * weights[1 - self.feature_axis] if weights else 0


class GemmProduct(MatrixProduct):
    """The shape rule of Gemm and its variants: two matrices, each perhaps transposed, and an addend."""

    rule = "[M, K] times [K, N] gives [M, N]."
    addend = 2

    def order(self, side: int, rank: int) -> Sequence[int] | None:
        return last_two_swapped(range(rank)) if self.attr("transB" if side else "transA", 0) else None

    def _is_one_row(self, at: Operands) -> bool:
        """onnxruntime takes a vector for a row, which is how `fc(x.squeeze())` runs at batch 1."""
        return self.node.version < 29 and at.rank(self.sides[0]) == 1 and not self.attr("transA", 0)

    def shape(self, at: ShapeContext) -> Shape:
        if self.node.version < 29 and not self._is_one_row(at):  # Since then, it may have any rank.
            ranked(at, self.sides[0], "the left side", 2)
        ranked(at, self.sides[1], "the right side", 2)
        shape = (1,) * self._is_one_row(at) + super().shape(at)
        if at.has(self.addend):
            require_broadcasts_to(at, at.shape(self.addend), shape, "the bias must broadcast to the product")
        return shape

    def run(self, at: RunContext) -> Outputs:
        left, right = self.operand(at, 0), self.wide_right(at)
        left = left[None] if self._is_one_row(at) else left
        alpha, beta = self.attr("alpha", 1.0), self.attr("beta", 1.0)
        return kernels.gemm(left, right, at.optional(self.addend), alpha=alpha, beta=beta)


@onnx_op("Gemm")
class Gemm(GemmProduct, Dense):
    @property
    def feature_axis(self) -> int:
        return 0 if self.attr("transB", 0) else 1

    @property
    def alpha(self) -> float:
        return float(self.attr("alpha", 1.0))

    @property
    def beta(self) -> float:
        return float(self.attr("beta", 1.0))


@microsoft_op("FusedGemm")
class FusedGemm(GemmProduct):
    """Gemm, then the ONNX op that `activation` names. Not a `Dense`, since nothing may be folded into it."""

    def run(self, at: RunContext) -> Outputs:
        prefix, attrs = "activation_", self.node.attrs
        options = {name.removeprefix(prefix): attrs[name] for name in attrs if name.startswith(prefix)}
        node = Node(self.attr("activation"), self.node.outputs, self.node.outputs, options, version=13)
        return self.resolve(node, self.module).run(RunContext(node, [super().run(at)]))


@lite_op("FULLY_CONNECTED")
class FullyConnected(Dense):
    rule = "Flattens the input to [rows, K]; weights of [N, K] then give [rows, N]."

    def shape(self, at: Operands) -> Shape:
        shape, (features, depth) = at.shape(0), ranked(at, self.WEIGHTS, "the weights", 2)
        at.require(depth >= 1, "the weights must have at least one column")
        if at.has(self.BIAS):
            at.require(eq(product(at.shape(self.BIAS)), features), "each feature must have one bias")
        if self.attr("keep_num_dims", False):
            at.require(bool(shape) and eq(shape[-1], depth), INNER_SIZES)
            return (*shape[:-1], features)
        if shape[-1:] == (depth,):
            return product(shape[:-1]), features
        at.require(eq(product(shape) % depth, 0), "the input must split into rows as long as the weights'")
        return product(shape) // depth, features

    def explain(self, at: ShapeContext) -> str:
        features, depth = at.shape(self.WEIGHTS)
        return f"{format_shape(at.shape(0))} is read as rows of {depth}, and each gives {features} features."

    def _rows(self, at: RunContext) -> Array:
        if (layout := self.attr("weights_format", "DEFAULT")) != "DEFAULT":
            raise UnsupportedError(f"{self.node.label} stores its weights as {layout}, which has no kernel.")
        return at.array(0).reshape(-1, at.shape(self.WEIGHTS)[1])

    def _unflattened(self, at: RunContext, result: Array) -> Array:
        keeps_axes = self.attr("keep_num_dims", False)
        return result.reshape(*at.shape(0)[:-1], result.shape[1]) if keeps_axes else result

    def _finished(self, at: RunContext, result: Array) -> Array:
        if at.has(self.BIAS):
            result += at.array(self.BIAS).ravel()
        return self._unflattened(at, activated(result, self.node))

    def run(self, at: RunContext) -> Array:
        self.shape(at)
        return self._finished(at, kernels.matmul(self._rows(at), at.array(self.WEIGHTS).T))

    def run_quantized(self, at: RunContext) -> Outputs:
        if at.dtype(self.WEIGHTS).kind == "f":
            return super().run_quantized(at)
        self.shape(at)
        quantization = quantization_of(self.node.input(self.WEIGHTS))
        if quantization.block_size:
            return self._run_blockwise(at, quantization) if is_hybrid(at) else super().run_quantized(at)
        weights = at.prepared("weights", [self.WEIGHTS], lambda: self._integer_weights(at, quantization))
        if is_hybrid(at):
            return self._finished(at, hybrid_product(self.node, self._rows(at), weights))
        scale, zero = scale_and_zero(self.node.input(0))
        sums = kernels.integer_matmul(kernels.centered(self._rows(at), zero), weights).astype(np.float64)
        if at.has(self.BIAS):
            sums += at.array(self.BIAS).ravel()
        # Unlike LiteRT's convolutions, this op rounds once, in float64.
        sums *= scale * quantization.scale.astype(np.float64) / scale_and_zero(self.node.output())[0]
        return self._unflattened(at, saturated(affine.round_half_away(sums), self.node))

    def _integer_weights(self, at: RunContext, quantization: Quantization) -> kernels.IntegerMatrix:
        weights = at.array(self.WEIGHTS).T
        if not is_hybrid(at):
            return kernels.IntegerMatrix.of(weights, quantization.zero_point)
        # Hybrid weights are signed and symmetric, though early converters labelled them uint8.
        return kernels.IntegerMatrix.of(weights.view(np.int8) if weights.dtype == np.uint8 else weights)

    def _run_blockwise(self, at: RunContext, q: Quantization) -> Array:
        weights = at.prepared(
            "weights",
            [self.WEIGHTS],
            lambda: affine.dequantize(at.array(self.WEIGHTS), q.scale, q.zero_point, q.axis, q.block_size),
        )
        steps, scales = quantize_rows(self._rows(at), asymmetric=True)
        return self._finished(at, kernels.matmul(steps, weights.T) * scales)
