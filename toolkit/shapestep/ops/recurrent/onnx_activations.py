"""The activations that ONNX's recurrent ops name in their attributes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from shapestep.ops import Broken, Op
from shapestep_kernels import activations
from shapestep_kernels.arrays import Array
from shapestep_kernels.recurrent import Function, clipped

_KNOWN: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "relu": (activations.relu, {}),
    "tanh": (np.tanh, {}),
    "sigmoid": (activations.sigmoid, {}),
    "softsign": (activations.softsign, {}),
    "softplus": (activations.softplus, {}),
    "elu": (activations.elu, {"alpha": 1.0}),
    "leakyrelu": (activations.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (activations.thresholded_relu, {"alpha": 1.0}),
    "hardsigmoid": (activations.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1.0, "beta": 0.0}),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), {"alpha": 1.0, "beta": 1.0}),
}


def activations_of(op: Op, defaults: Sequence[str]) -> list[Function]:
    """The node's activations. Each takes the next alpha and beta only if it has a use for them."""
    given = {key: iter(op.attr(f"activation_{key}", ())) for key in ("alpha", "beta")}
    names = op.attr("activations", None) or defaults
    if len(names) < len(defaults):
        raise Broken(f"it needs {len(defaults)} activations, not {len(names)}")
    functions: list[Function] = []
    for name in names:
        if name.lower() not in _KNOWN:
            raise Broken(f"there is no activation named {name!r}")
        function, parameters = _KNOWN[name.lower()]
        functions.append(
            partial(function, **{key: next(given[key], usual) for key, usual in parameters.items()})
        )
    return functions


def after_clipping(function: Function, limit: float | None) -> Function:
    return function if limit is None else lambda x: function(clipped(x, limit))
