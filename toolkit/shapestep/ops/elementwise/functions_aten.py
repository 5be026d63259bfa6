"""ATen's functions of one tensor, and its activations."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shapestep.dims import Shape, eq, trunc
from shapestep.ops import Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import BOOL, Aten, aten_op
from shapestep.ops.aten.promotion import Promoting, adapt, real_type
from shapestep.ops.elementwise import Unary, activations, functions, logic
from shapestep.ops.layout.sizes import same
from shapestep_kernels import activations as kernels
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast
from shapestep_kernels.erf import erf
from shapestep_kernels.reduction import widened

adapt(functions.Neg, "neg negative", "_operator.neg")
adapt(functions.Sign, "sign sgn")
adapt(functions.Floor, "floor")
adapt(functions.Ceil, "ceil")
adapt(functions.Round, "round")
adapt(functions.Square, "square")
adapt(Unary, "trunc", kernel=np.trunc, on_reals=trunc)
adapt(functions.Reciprocal, "reciprocal", needs_floats=True)
adapt(functions.Sqrt, "sqrt", "torch.sym_sqrt torch._sym_sqrt", needs_floats=True)
adapt(functions.Rsqrt, "rsqrt", needs_floats=True)
adapt(functions.Exp, "exp", needs_floats=True)
adapt(functions.Log, "log", needs_floats=True)
adapt(functions.Tanh, "tanh", needs_floats=True)
adapt(functions.Erf, "erf", needs_floats=True)
adapt(logic.IsNaN, "isnan", in_place=False)
adapt(logic.IsInf, "isinf", in_place=False)
adapt(Unary, "isfinite", in_place=False, kernel=np.isfinite, result_dtype=BOOL)

_ON_FLOATS: Mapping[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in ["sin", "cos", "tan", "sinh", "cosh", "exp2", "expm1", "log2", "log10", "log1p"]
    },
    **{f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "erfc": lambda x: 1 - erf(x),
    "log_sigmoid": lambda x: -kernels.softplus(-x),
}
for _name, _kernel in _ON_FLOATS.items():
    adapt(Unary, _name, in_place=_name != "log_sigmoid", kernel=_kernel, needs_floats=True)

adapt(activations.Relu, "relu")
adapt(activations.Relu6, "relu6")
adapt(activations.Sigmoid, "sigmoid", needs_floats=True)
adapt(activations.Swish, "silu")
adapt(activations.Mish, "mish")
adapt(activations.Gelu, "gelu")
adapt(activations.Selu, "selu")
adapt(activations.Celu, "celu")
adapt(activations.HardSwish, "hardswish")
adapt(activations.HardSigmoid, "hardsigmoid", defaults={"alpha": 1 / 6, "beta": 0.5})
adapt(activations.LeakyRelu, "leaky_relu", renamed={"alpha": "negative_slope"})
adapt(
    Unary,
    "elu",
    defaults={"alpha": 1.0, "scale": 1.0, "input_scale": 1.0},
    kernel=lambda x, alpha, scale, input_scale: scale * np.where(x > 0, x, alpha * np.expm1(x * input_scale)),
)
adapt(
    Unary,
    "softplus",
    in_place=False,
    defaults={"beta": 1.0, "threshold": 20.0},
    kernel=lambda x, beta, threshold: np.where(x * beta > threshold, x, kernels.softplus(x * beta) / beta),
)
adapt(
    Unary,
    "threshold",
    defaults={"threshold": 0.0, "value": 0.0},
    kernel=lambda x, threshold, value: np.where(x <= threshold, value, x),
)
adapt(Unary, "nan_to_num", defaults={"nan": 0.0, "posinf": None, "neginf": None}, kernel=np.nan_to_num)


@aten_op("abs", in_place=True)
class AtenAbs(Promoting, functions.Abs):
    def output_type(self, at: Operands) -> DType:
        return real_type(at.dtype(0))


@aten_op("hardtanh", in_place=True)
class Hardtanh(Promoting, activations.Clip):
    def limits(self, at: Operands) -> tuple[float | None, float | None]:
        return self.attr("min_val", -1), self.attr("max_val", 1)


@aten_op("prelu")
class ChannelPRelu(Aten):
    """Its slopes lie along axis 1, so they do not broadcast as those of the kind `PRelu` do."""

    def shape(self, at: ShapeContext) -> Shape:
        if (slopes := at.shape(1)) not in ((), (1,)):
            same(at, (*at.shape(0), 1, 1)[1], slopes[0], "each channel must have one slope")
        return at.shape(0)

    def run(self, at: RunContext) -> Array:
        x = at.array(0)
        return kernels.prelu(x, at.array(1).reshape(-1, *[1] * (x.ndim - 2))).reshape(x.shape)


@aten_op("glu")
class Glu(Aten):
    rule = "Halves one axis: the second half gates the first."

    def shape(self, at: ShapeContext) -> Shape:
        shape, axis = at.shape(0), self.dim(at, default=-1)
        at.require(eq(shape[axis] % 2, 0), f"axis {axis} must have an even size")
        return (*shape[:axis], shape[axis] // 2, *shape[axis + 1 :])

    def run(self, at: RunContext) -> Array:
        x, gate = np.split(widened(at.array(0)), 2, self.dim(at, default=-1))
        return cast(x * kernels.sigmoid(gate), at.dtype(0))
