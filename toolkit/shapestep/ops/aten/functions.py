"""Functions of one tensor, activations, and conversions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from shapestep.dims import Shape, eq, trunc
from shapestep.ir import Node
from shapestep.ops import Fact, Op, Operands, Outputs, RunContext, ShapeContext
from shapestep.ops.aten.arithmetic import adapt
from shapestep.ops.aten.base import BOOL, Aten, aten_op, python_op
from shapestep.ops.aten.promotion import Promoting
from shapestep.ops.aten.signal import real_type
from shapestep.ops.elementwise import Cast, Identity, Unary, activations, functions, logic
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


@aten_op("to.dtype to.device to.dtype_layout to.other _to_copy type_as")
class AtenCast(Aten, Cast):
    def target(self, at: Operands) -> DType:
        return self.stated_dtype(at.dtype(1 if at.has(1) else 0))

    def run(self, at: RunContext) -> Array:
        return cast(at.array(0), self.target(at), saturate=False)


@aten_op("view.dtype")
class Reinterpret(Aten):
    rule = "Reads the same bytes as another type, which rescales the last axis."

    def dtype(self, at: ShapeContext, output: int) -> DType | None:
        return self.stated_dtype(at.dtype(0))

    def shape(self, at: ShapeContext) -> Shape:
        shape, before, after = at.shape(0), at.dtype(0).itemsize, self.stated_dtype(at.dtype(0)).itemsize
        if before == after:
            return shape
        at.require(
            eq(shape[-1] * before % after, 0), "the last axis must hold whole elements of the new type"
        )
        return (*shape[:-1], shape[-1] * before // after)

    def run(self, at: RunContext) -> Array:
        return np.asarray(at.array(0), order="C").view(self.stated_dtype(at.dtype(0)))


@python_op("math.trunc torch.sym_int torch.sym_float")
class NumberCast(Cast):
    def target(self, at: Operands) -> DType:
        return np.dtype(np.float64 if self.node.op.endswith("float") else np.int64)


@python_op("_operator.pos")
@aten_op(
    "alias clone contiguous detach detach_ lift_fresh lift_fresh_copy alias_copy resolve_conj resolve_neg"
)
class AtenIdentity(Identity):
    pass


@aten_op("native_dropout")
@aten_op("dropout feature_dropout", in_place=True)
class AtenDropout(Aten):
    """Out of training it is an `Identity`, unless it also gives a mask."""

    rule = "The output and the mask have the shape of the input."

    @classmethod
    def serving(cls, node: Node) -> type[Op]:
        return AtenIdentity if len(node.outputs) == 1 and not _dropped_share(node) else cls

    @property
    def is_pure(self) -> bool:
        return not _dropped_share(self.node)

    def infer(self, at: ShapeContext) -> Sequence[Fact]:
        return [Fact(at.dtype(0), at.shape(0)), Fact(BOOL, at.shape(0))][: len(self.node.outputs)]

    def run(self, at: RunContext) -> Outputs:
        x, share = at.array(0), _dropped_share(self.node)
        if not share:
            return x, np.ones(x.shape, bool)
        drawn = (*x.shape[:2], *[1] * (x.ndim - 2)) if self.name == "feature_dropout" else x.shape
        kept = np.asarray(at.machine.rng.random(drawn) >= share)
        return np.where(kept, x / (1 - share or 1), 0).astype(x.dtype), kept


def _dropped_share(node: Node) -> Any:
    return node.attrs.get("p", 0) if node.attrs.get("train", True) else 0
