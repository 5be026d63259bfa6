"""Conversions between element types: numbers of every width, and text."""

import math

import ml_dtypes
import numpy as np

from shapestep_kernels.arrays import Array, DType

_POWER_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)
_POWER_OF_TWO_BIAS = 127


class NotANumber(ValueError):
    """A string cannot be cast to a number."""


def is_integer(dtype: DType) -> bool:
    """True for the 2- and 4-bit integers too, which NumPy does not know as such."""
    return dtype.kind in "iu" or (dtype.kind == "V" and "int" in dtype.name)


def is_narrow_float(dtype: DType) -> bool:
    """Whether this is a float type of 16 bits or fewer."""
    return dtype.itemsize <= 2 and dtype.kind in "fV" and not is_integer(dtype)


def cast(x: Array, dtype: DType, *, saturate: bool = True, round_mode: str = "up") -> Array:
    """Convert as C does. `saturate` concerns the 8-bit floats, and `round_mode` only float8_e8m0fnu."""
    if x.dtype == dtype:
        return x
    if x.dtype.kind in "OUS":
        x = _parsed(x, dtype)
    elif x.dtype.kind == "V":  # ml_dtypes has no casts between most of its own types.
        x = x.astype(np.int8 if is_integer(x.dtype) else np.float32)
    elif x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if dtype.kind in "OUS":
        return np.asarray(np.frompyfunc(_printed, 1, 1)(x), object)
    if dtype == _POWER_OF_TWO:
        return _to_power_of_two(x, saturate, round_mode)
    if dtype.itemsize == 1 and saturate and is_narrow_float(dtype):
        largest = np.float32(ml_dtypes.finfo(dtype).max)
        x = np.asarray(np.clip(x, -largest, largest))
    return x.astype(dtype)


def reinterpret(x: Array, dtype: DType) -> Array:
    """The same bits as another type. A narrower type adds a last axis, and a wider one uses it up."""
    if x.itemsize == dtype.itemsize:
        return x.view(dtype)
    if x.itemsize > dtype.itemsize:
        return np.ascontiguousarray(x[..., None]).view(dtype)
    return np.ascontiguousarray(x).view(dtype)[..., 0]


def _parsed(text: Array, dtype: DType) -> Array:
    if dtype.kind in "OUS":
        return text
    try:
        if is_integer(dtype):
            return np.asarray(np.frompyfunc(_whole_number, 1, 1)(text)).astype(np.uint64)
        return text.astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise NotANumber(f"each string must spell a number ({error})") from error


def _whole_number(text: str) -> int:
    """As 64 unsigned bits. Going through a float every time would lose the last digits of a long number."""
    try:
        return int(text) % 2**64
    except ValueError:
        return int(float(text)) % 2**64


def _printed(number: float) -> str:
    if isinstance(number, str):
        return number
    if isinstance(number, int):
        return str(int(number))
    return "NaN" if math.isnan(number) else f"{number:.8g}".replace("inf", "INF")


def _to_power_of_two(x: Array, saturate: bool, round_mode: str) -> Array:
    size = np.abs(x.astype(np.float64))
    smallest, largest = 2.0**-_POWER_OF_TWO_BIAS, 2.0**_POWER_OF_TWO_BIAS
    mantissa, exponent = np.frexp(np.clip(size, smallest, largest))
    rounds_up = {"up": mantissa > 0.5, "nearest": mantissa >= 0.75, "down": False}[round_mode]
    is_nan = np.isnan(size) if saturate else ~((size >= smallest) & (size <= largest))
    codes = np.where(is_nan, 255, exponent - 1 + rounds_up + _POWER_OF_TWO_BIAS)
    return reinterpret(codes.astype(np.uint8), _POWER_OF_TWO)
