"""onnxruntime's mixtures of experts, as its CPU kernels compute them."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from shapestep.dims import Dim, Shape, all_of, any_of, eq, maximum, product
from shapestep.errors import UnsupportedError
from shapestep.ops import Op, Operands, RunContext, ShapeContext, microsoft_op
from shapestep.ops.core.fitting import ranked
from shapestep.ops.layout.sizes import same
from shapestep_kernels import activations
from shapestep_kernels.arrays import Array
from shapestep_kernels.experts import interleaved_swiglu, mix_experts
from shapestep_kernels.packed_weights import unpack
from shapestep_kernels.reduction import widened
from shapestep_kernels.search import top_k
from shapestep_kernels.softmax import softmax

_ROUTER = 1
_ACTIVATIONS: Mapping[str, Callable[[Array], Array]] = {
    "relu": activations.relu,
    "gelu": functools.partial(activations.gelu, approximate=True),
    "silu": functools.partial(activations.swish, alpha=1),
    "identity": np.asarray,
}


@microsoft_op("MoE")
class MixtureOfExperts(Op):
    """Each expert has two layers, numbered 0 and 1 here. A third, separate gate runs only on GPUs."""

    category = "layer"
    operand_names: ClassVar[Sequence[str]] = ("input", "router", "weight 1", "bias 1", "weight 2", "bias 2")
    rule = "Each token goes through its k best experts and keeps its width, so the shape stays."
    WEIGHTS: ClassVar[Sequence[int]] = (2, 4, 6)
    BIASES: ClassVar[Sequence[int]] = (3, 5)

    @property
    def activation(self) -> str:
        return str(self.attr("activation_type", "relu"))

    def elements_in(self, stored: Dim, layer: int) -> Dim:
        """How many weights a row of this stored length holds."""
        return stored

    def checked(self, at: Operands) -> None:
        *tokens, width = ranked(at, 0, "the input", 2, 3)
        rows, experts = ranked(at, _ROUTER, "the router's scores", 2)
        same(at, product(tokens), rows, "the router must have one row for each token")
        at.require(
            all_of(self.attr("k", 1) >= 1, self.attr("k", 1) <= experts),
            "k must be from 1 to the number of experts",
        )
        up, down = (ranked(at, index, "the experts' weights", 3) for index in self.WEIGHTS[:2])
        for weights in (up, down):
            same(at, experts, weights[0], "the router must have one score for each expert")
        if self.attr("quant_type", "int") == "int":
            # Older files state each matrix's shape transposed, and store the same elements.
            fits = any_of(eq(width, down[1]), eq(width, self.elements_in(down[2], 1)))
            at.require(fits, "the experts must give tokens as wide as they take")
            first, second = (s[1] * self.elements_in(s[2], layer) for layer, s in enumerate((up, down)))
            is_gated = self.activation in ("swiglu", "geglu") and not at.has(self.WEIGHTS[2])
            at.require(eq(first, second * (1 + is_gated)), "the second layer must take what the first gives")
            for index, weights_count, columns in zip(
                self.BIASES, (first, second), (width, second // maximum(width, 1))
            ):
                if at.has(index):
                    count = product(at.shape(index)) * columns
                    at.require(eq(count, experts * weights_count), "each row of weights must have one bias")

    def shape(self, at: ShapeContext) -> Shape:
        self.checked(at)
        return at.shape(0)

    def flops(self, inputs: Sequence[Shape | None], outputs: Sequence[Shape]) -> Dim:
        shapes = [inputs[index] if index < len(inputs) else None for index in self.WEIGHTS]
        weights = sum(s[1] * self.elements_in(s[2], layer) for layer, s in enumerate(shapes) if s)
        return 2 * int(self.attr("k", 1)) * product(outputs[0][:-1]) * weights

    def missing_feature(self, at: RunContext) -> str | None:
        if at.has(self.WEIGHTS[2]):
            return "a separate gate layer"
        if self.activation == "swiglu":
            is_plain = self.attr("swiglu_fusion", 0) == 1 and not self.attr(
                "swiglu_limit_after_activation", 0
            )
            return None if is_plain else "this form of SwiGLU"
        return None if self.activation in _ACTIVATIONS else f"the activation {self.activation!r}"

    def matrix(self, at: RunContext, layer: int, expert: int, columns: int) -> Array:
        """One layer of one expert, as `[outputs, inputs]`."""
        return widened(at.array(self.WEIGHTS[layer])[expert]).reshape(-1, columns)

    def routed(self, at: RunContext) -> tuple[Array, Array]:
        """Each token's experts, and the share of each in its result."""
        shares, chosen = top_k(softmax(widened(at.array(_ROUTER))), self.attr("k", 1), 1, largest=True)
        return chosen, self.normalized(shares)

    def normalized(self, shares: Array) -> Array:
        if not self.attr("normalize_routing_weights", 0):
            return shares
        sums = shares.sum(1, keepdims=True)
        return np.asarray(shares / np.where(sums == 0, 1, sums))

    def run(self, at: RunContext) -> Array:
        self.checked(at)
        if feature := self.missing_feature(at):
            raise UnsupportedError(f"There is no kernel for {self.node.label} with {feature}.")

        def dense(layer: int, expert: int, x: Array) -> Array:
            y: Array = x @ self.matrix(at, layer, expert, x.shape[1]).T
            return y + widened(at.array(self.BIASES[layer])[expert]) if at.has(self.BIASES[layer]) else y

        def through(expert: int, x: Array) -> Array:
            return dense(1, expert, self._activated(dense(0, expert, x)))

        x = at.array(0)
        tokens = widened(x).reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return mix_experts(tokens, *self.routed(at), through).reshape(x.shape).astype(x.dtype, copy=False)

    def _activated(self, x: Array) -> Array:
        if self.activation != "swiglu":
            return _ACTIVATIONS[self.activation](x)
        alpha, beta = self.attr("activation_alpha", 1.0), self.attr("activation_beta", 0.0)
        return interleaved_swiglu(x, alpha=alpha, beta=beta, limit=self.attr("swiglu_limit", math.inf))


@microsoft_op("QMoE")
class QuantizedMixtureOfExperts(MixtureOfExperts):
    """Weights are packed integers, with a scale for each row or for each block of a row."""

    operand_names = ("input", "router", "weight 1", "scale 1", "bias 1", "weight 2", "scale 2", "bias 2")
    WEIGHTS, SCALES, BIASES, ZERO_POINTS = (2, 5, 8), (3, 6), (4, 7), (11, 12)
    SHARES = 14

    def bits(self, layer: int) -> int:
        return max(int(self.attr(f"fc{layer + 1}_expert_weight_bits", self.attr("expert_weight_bits", 4))), 1)

    def elements_in(self, stored: Dim, layer: int) -> Dim:
        return stored * 8 // self.bits(layer)

    def missing_feature(self, at: RunContext) -> str | None:
        if (kind := self.attr("quant_type", "int")) != "int":
            return f"{kind} weights"
        if self.attr("weights_prepacked", -1) == 1:
            return "weights that are prepacked for a GPU"
        odd = {self.bits(0), self.bits(1)} - {2, 4, 8}
        return f"weights of {min(odd)} bits" if odd else super().missing_feature(at)

    def matrix(self, at: RunContext, layer: int, expert: int, columns: int) -> Array:
        indices, bits = (self.WEIGHTS[layer], self.SCALES[layer], self.ZERO_POINTS[layer]), self.bits(layer)

        def dequantized() -> Array:
            codes = unpack(at.array(indices[0])[expert].reshape(-1, columns * bits // 8), bits, columns)
            scales = widened(at.array(indices[1])[expert])
            zeros: Array = np.full(scales.shape, 1 << (bits - 1))
            if at.has(indices[2]):
                zeros = unpack(np.atleast_2d(at.array(indices[2])[expert]), bits, scales.shape[-1])
            scales, zeros = (x.reshape(len(codes), -1, 1).astype(np.float32) for x in (scales, zeros))
            return np.asarray((codes.reshape(*scales.shape[:2], -1) - zeros) * scales).reshape(codes.shape)

        return at.prepared((layer, expert), indices, dequantized)

    def routed(self, at: RunContext) -> tuple[Array, Array]:
        """Unlike MoE, it takes the softmax over the chosen experts alone."""
        scores, chosen = top_k(widened(at.array(_ROUTER)), self.attr("k", 1), 1, largest=True)
        if at.has(self.SHARES):
            return chosen, self.normalized(np.take_along_axis(widened(at.array(self.SHARES)), chosen, 1))
        return chosen, softmax(scores)
