"""Ops that convert between reals and the integers that stand for them."""

from shapestep.ops.quantization.convert import Conversion, Dequantize, Quantize

__all__ = ["Conversion", "Dequantize", "Quantize"]
