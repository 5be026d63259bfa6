"""Between float32 and the narrower floats, which kernels store but do not compute in.

NumPy converts float16 one element at a time, and many times slower still where it is subnormal, as most of
a softmax is. These give the same bits from whole-array operations.
"""

import functools

import numpy as np

from shapestep_kernels.arrays import Array, DType

_FEW = 4096
_CHUNK = 3 << 14
_EXTRA_BITS = 13
"""How many more bits of mantissa a float32 has."""
_EXPONENT, _SMALLEST_NORMAL_HALF = np.uint32(0xFF << 23), np.uint32(113 << 23)
_INFINITE_HALF, _HALF_SIGN = 0x7C00, 0x8000
_ROUNDS_TO_INFINITY = 65520


def widened(x: Array) -> Array:
    """Floats narrower than float32 as float32, in which sums do not stall."""
    if x.itemsize >= 4 or x.dtype.kind in "biu":
        return x
    if x.dtype != np.float16 or x.size <= _FEW:
        return x.astype(np.float32)
    codes = x.view(np.uint16)
    # The multiplication below is slow on subnormals, which tensors without a negative number often are.
    has_finite_negatives = _HALF_SIGN <= codes.max() < _HALF_SIGN + _INFINITE_HALF
    if not has_finite_negatives or x.view(np.int16).max() >= _INFINITE_HALF:
        return _every_half().take(codes, mode="wrap")
    bits = x.view(np.int16).astype(np.int32).view(np.uint32)  # This repeats the sign, up to bit 31.
    bits <<= _EXTRA_BITS
    bits &= 0x8FFF_FFFF
    reals: Array = bits.view(np.float32)
    reals *= 2.0 ** (127 - 15)  # The difference of the exponents' biases.
    return reals


def narrowed(x: Array, dtype: DType) -> Array:
    """`x.astype(dtype)`, without a copy if it has that type."""
    if dtype != np.float16 or x.dtype != np.float32 or x.size <= _FEW or not x.flags.c_contiguous:
        return x.astype(dtype, copy=False)
    source, result = x.reshape(-1), np.empty(x.size, np.float16)
    for start in range(0, x.size, _CHUNK):
        _round_to_half(source[start : start + _CHUNK], result[start : start + _CHUNK])
    return result.reshape(x.shape)


@functools.cache
def _every_half() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _round_to_half(x: Array, out: Array) -> None:
    """Adding 2**13 times a number's own power of two has the hardware round away its last 13 bits."""
    magnitude = np.abs(x)
    if not magnitude.max() < _ROUNDS_TO_INFINITY:
        out[...] = x
        return
    bits = magnitude.view(np.uint32)
    scratch = bits & _EXPONENT
    scratch.clip(_SMALLEST_NORMAL_HALF, _EXPONENT, out=scratch)
    scratch += (_EXTRA_BITS << 23) + (2 << 10)  # The 2 corrects the exponent's bias below, modulo 64.
    magnitude += scratch.view(np.float32)
    bits += np.right_shift(bits, _EXTRA_BITS, out=scratch)  # The low 16 bits get exponent and mantissa.
    np.right_shift(x.view(np.uint32), 16, out=scratch)
    scratch &= _HALF_SIGN
    bits |= scratch
    np.copyto(out.view(np.uint16), bits, casting="unsafe")
