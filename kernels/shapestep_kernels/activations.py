"""Activation functions. Where there is an `out`, it may be `x` itself."""

import math

import numpy as np

from shapestep_kernels.arithmetic import clip
from shapestep_kernels.arrays import Array
from shapestep_kernels.erf import erf


def relu(x: Array, out: Array | None = None) -> Array:
    return clip(x, 0, None, out)


def leaky_relu(x: Array, out: Array | None = None, *, alpha: float) -> Array:
    if 0 < alpha <= 1:  # Much faster than choosing by a mask.
        scaled = np.asarray(x * alpha)
        return np.asarray(np.maximum(x, scaled, out=scaled if out is None else out))
    return np.where(x < 0, x * alpha, x)


def prelu(x: Array, slope: Array) -> Array:
    return np.asarray(clip(x, None, 0) * slope + relu(x))


def thresholded_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x > alpha, x, 0)


def elu(x: Array, *, alpha: float) -> Array:
    return np.asarray(alpha * np.expm1(clip(x, None, 0)) + relu(x))


def selu(x: Array, *, alpha: float, gamma: float) -> Array:
    return gamma * elu(x, alpha=alpha)


def celu(x: Array, *, alpha: float) -> Array:
    return np.asarray(clip(alpha * np.expm1(x / alpha), None, 0) + relu(x))


def sigmoid(x: Array, out: Array | None = None) -> Array:
    result = np.asarray(np.negative(x, out=out))
    np.exp(result, out=result)
    result += 1
    return np.asarray(np.divide(1, result, out=result))


def hard_sigmoid(x: Array, *, alpha: float, beta: float) -> Array:
    ramp = np.asarray(x * alpha)
    ramp += beta
    return clip(ramp, 0, 1, ramp)


def swish(x: Array, *, alpha: float) -> Array:
    gate = np.asarray(x * alpha)
    return np.asarray(np.multiply(x, sigmoid(gate, gate), out=gate))


def hard_swish(x: Array) -> Array:
    gate = hard_sigmoid(x, alpha=1 / 6, beta=0.5)
    gate *= x
    return gate


def softplus(x: Array) -> Array:
    """`log(1 + exp(x))`, in a form that cannot overflow."""
    return np.asarray(relu(x) + np.log1p(np.exp(-np.abs(x))))


def softsign(x: Array) -> Array:
    return np.asarray(x / (1 + np.abs(x)))


def mish(x: Array) -> Array:
    return np.asarray(x * np.tanh(softplus(x)))


def shrink(x: Array, *, lambd: float, bias: float) -> Array:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)).astype(x.dtype)


def gelu(x: Array, *, approximate: bool = False) -> Array:
    """`x` times the chance that a standard normal is below it, or the usual tanh approximation of that."""
    if approximate:
        gate = np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * np.square(x)))
    else:
        scaled = np.asarray(x * math.sqrt(0.5))
        gate = erf(scaled, scaled)
    gate += 1
    gate *= 0.5
    gate *= x
    return np.asarray(gate)
