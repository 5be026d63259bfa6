"""onnxruntime's RMS normalization with an output gate, as in Mamba 2 and gated delta networks."""

from shapestep.dims import Shape, eq
from shapestep.ops import Operands, RunContext, microsoft_op
from shapestep.ops.core.fitting import ranked
from shapestep.ops.layout.sizes import same_shape
from shapestep.ops.normalization.layer import Standardizing
from shapestep_kernels.activations import sigmoid
from shapestep_kernels.arrays import Array
from shapestep_kernels.normalization import standardize
from shapestep_kernels.reduction import widened


@microsoft_op("GatedRMSNorm")
class GatedRmsNorm(Standardizing):
    """Normalizes each run of as many features as the gain has, which is one head."""

    operand_names = ("input", "scale", "gate")

    def shape(self, at: Operands) -> Shape:
        shape, [size] = (
            same_shape(at, at.shape(0), at.shape(2), "the input and the gate"),
            ranked(at, 1, "the gain", 1),
        )
        at.require(len(shape) >= 1 and size >= 1, "there must be something to normalize")
        at.require(eq(shape[-1] % size, 0), "the last axis must split into runs as long as the gain")
        return shape

    def run(self, at: RunContext) -> Array:
        self.shape(at)
        x, gain, gate = map(widened, at.inputs)
        name = self.attr("activation", "silu")
        at.require(name in ("silu", "swish", "sigmoid"), f"there is no activation {name!r}")
        heads = standardize(x.reshape(-1, len(gain)), (1,), gain, epsilon=self.epsilon, center=False).output
        opened = sigmoid(gate) if name == "sigmoid" else gate * sigmoid(gate)
        return (heads.reshape(x.shape) * opened).astype(at.dtype(0), copy=False)
