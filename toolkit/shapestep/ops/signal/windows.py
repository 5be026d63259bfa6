"""Weights for frames and for spectra."""

from shapestep.dims import Shape
from shapestep.formats.onnx.dtypes import dtype_from_code
from shapestep.ops import Op, RunContext, ShapeContext, onnx_op
from shapestep.ops.core.scalars import count
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.spectral import cosine_window, mel_filters


class _Generated(Op):
    @property
    def result_type(self) -> DType:
        return dtype_from_code(self.attr("output_datatype", 1))

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.result_type


class CosineWindow(_Generated):
    rule = "Is as long as its input says."

    @property
    def coefficients(self) -> tuple[float, ...]:
        raise NotImplementedError

    def shape(self, at: ShapeContext) -> Shape:
        return (count(at, 0, "window"),)

    def run(self, at: RunContext) -> Array:
        window = cosine_window(at.ints(0)[0], self.coefficients, periodic=self.attr("periodic", 1))
        return window.astype(self.result_type)


@onnx_op("HannWindow")
class HannWindow(CosineWindow):
    coefficients = (0.5, -0.5)


@onnx_op("BlackmanWindow")
class BlackmanWindow(CosineWindow):
    coefficients = (0.42, -0.5, 0.08)


@onnx_op("HammingWindow")
class ExactHammingWindow(CosineWindow):
    coefficients = (25 / 46, -21 / 46)


@onnx_op("HammingWindow", since=29)
class HammingWindow(CosineWindow):
    @property
    def coefficients(self) -> tuple[float, ...]:
        return self.attr("alpha", 0.54), -self.attr("beta", 0.46)


@onnx_op("MelWeightMatrix")
class MelWeightMatrix(_Generated):
    rule = "Has a row for each of the dft_length // 2 + 1 bins, and a column for each mel band."
    scalar_inputs = (2, 3, 4)

    def shape(self, at: ShapeContext) -> Shape:
        return count(at, 1, "dft_length") // 2 + 1, count(at, 0, "bands")

    def run(self, at: RunContext) -> Array:
        return mel_filters(*(at.array(index).item() for index in range(5))).astype(self.result_type)
