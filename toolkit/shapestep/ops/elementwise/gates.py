"""The fused gates that onnxruntime-genai puts around linear attention and shared experts."""

from collections.abc import Sequence

from shapestep.dims import Shape
from shapestep.errors import UnsupportedError
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext, microsoft_op
from shapestep.ops.core.fitting import require_shape
from shapestep.ops.layout.sizes import same_shape
from shapestep_kernels.activations import sigmoid, softplus
from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened


@microsoft_op("GatedAdd")
class GatedAdd(Op):
    """`x + y * gate`, with one gate for each row."""

    operand_names = ("A", "B", "gate", "gate weight")
    rule = "Adds two tensors of one shape, the second scaled row by row."

    def shape(self, at: Operands) -> Shape:
        shape = same_shape(at, at.shape(0), at.shape(1), "the two terms")
        width = at.shape(3)[:1] if at.has(3) else (1,)
        same_shape(at, shape[:-1] + width, at.shape(2), "the rows and their gates")
        return shape

    def run(self, at: RunContext) -> Array:
        if at.has(3):
            raise UnsupportedError(f"There is no kernel for {self.node.label} with a projected gate.")
        self.shape(at)
        gated: Array = at.array(0) + at.array(1) * at.array(2)
        return gated


@microsoft_op("LinearAttentionGate")
class LinearAttentionGate(Op):
    """Gives `scale * softplus(a + bias)` and `sigmoid(b)`."""

    category = "activation"
    operand_names = ("a", "bias", "scale", "b")
    rule = "Works on each element, so both outputs have the shape of the first input."

    def shape(self, at: Operands) -> Shape:
        for index in (1, 2):
            require_shape(at, at.shape(index), at.shape(0)[-1:], "each head must have one bias and one scale")
        at.require(at.has(3) or not any(self.node.outputs[1:]), "the output beta needs the input b")
        return same_shape(at, at.shape(0), at.shape(3), "a and b") if at.has(3) else at.shape(0)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(self.dtype(at, 0), self.shape(at))] * len(self.node.outputs)

    def run(self, at: RunContext) -> Outputs:
        self.shape(at)
        decay = (at.array(2) * softplus(widened(at.array(0)) + at.array(1))).astype(at.dtype(0))
        return decay, sigmoid(widened(at.array(3))).astype(at.dtype(0)) if at.has(3) else None
