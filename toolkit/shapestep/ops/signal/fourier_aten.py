"""ATen's Fourier transforms and windows."""

import numpy as np

from shapestep.dims import Dim, Shape, eq
from shapestep.ops import Operands, RunContext, ShapeContext
from shapestep.ops.aten.base import FLOAT, Aten, aten_op
from shapestep.ops.aten.promotion import complex_type, real_type
from shapestep.ops.core.fitting import ranked, require_shape
from shapestep.ops.layout.sizes import Sizes, named, numbers, proves, replaced, same
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.casts import cast
from shapestep_kernels.spectral import cosine_window, overlap_frames

_FORWARD_SCALINGS = ("backward", "ortho", "forward")
"""NumPy's names for torch's numbered scalings of a forward transform: by 1, 1 / sqrt(n) and 1 / n."""


@aten_op("fft_fft fft_ifft fft_rfft fft_irfft _fft_r2c _fft_c2r _fft_c2c")
class AtenFourier(Aten):
    rule = "A one-sided spectrum has n // 2 + 1 bins for n samples; other axes keep their size."

    @property
    def _gives_samples(self) -> bool:
        return self.name in ("fft_irfft", "_fft_c2r")

    @property
    def _is_one_sided(self) -> bool:
        return self.name == "fft_rfft" or bool(self.attr("onesided", False))

    def _result_type(self, at: Operands) -> DType:
        return real_type(complex_type(at.dtype(0))) if self._gives_samples else complex_type(at.dtype(0))

    def _axes(self, at: Operands) -> tuple[int, ...]:
        axes = at.axes(self.ints(at, "dim", -1), at.rank(0))
        at.require(bool(axes), "it must transform at least one axis")
        return axes

    def _samples(self, at: Operands) -> Dim:
        """How many the last of the transformed axes stands for."""
        own = at.shape(0)[self._axes(at)[-1]]
        samples = 2 * (own - 1) if self._gives_samples else own
        for name in self.node.attrs.keys() & {"n", "last_dim_size"}:
            [samples] = self.listed_shape(at, name) if isinstance(at, ShapeContext) else self.ints(at, name)
        at.require(samples >= 1, "there must be at least one sample")
        return samples

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._result_type(at)

    def shape(self, at: ShapeContext) -> Shape:
        samples = self._samples(at)
        length = samples // 2 + 1 if self._is_one_sided else samples
        return named(at, replaced(at.shape(0), self._axes(at)[-1], length))

    def run(self, at: RunContext) -> Array:
        is_inverse = self._gives_samples or self.name == "fft_ifft" or not self.attr("forward", True)
        scalings = _FORWARD_SCALINGS[:: -1 if is_inverse else 1]
        numbered = self.attr("normalization", None)
        norm = self.attr("norm", None) if numbered is None else scalings[numbered]
        is_real = self._gives_samples or self._is_one_sided
        transform = getattr(np.fft, f"{'i' * is_inverse}{'r' * is_real}fftn")
        axes = self._axes(at)
        sizes = [*(at.shape(0)[axis] for axis in axes[:-1]), self._samples(at)]
        return cast(transform(at.array(0), sizes, axes, norm), self._result_type(at))


@aten_op("stft")
class ShortTimeFourier(Aten):
    """Any padding that centres the frames is a node of its own."""

    rule = "Has a row for each frequency, and a column for each place of the frame."

    def _frame(self, at: Operands) -> tuple[int, int, int]:
        """Its length, its step, and the length of the window in its middle."""
        length = self.attr("n_fft")
        at.require(ranked(at, 0, "the signal", 1, 2)[-1] >= length, "the signal must be as long as one frame")
        return length, self.attr("hop_length", length // 4), self.attr("win_length", length)

    def _is_complex(self, at: Operands) -> bool:
        return bool(self.attr("return_complex", at.dtype(0).kind == "c"))

    def _bins(self, at: Operands) -> int:
        length = self._frame(at)[0]
        return length // 2 + 1 if self.attr("onesided", at.dtype(0).kind != "c") else length

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return complex_type(at.dtype(0)) if self._is_complex(at) else real_type(at.dtype(0))

    def shape(self, at: ShapeContext) -> Shape:
        (length, step, covered), (*batch, samples) = self._frame(at), at.shape(0)
        if at.has(1):
            require_shape(at, at.shape(1), (covered,), "the window must have the stated length")
        return (*batch, self._bins(at), (samples - length) // step + 1, *[2] * (not self._is_complex(at)))

    def run(self, at: RunContext) -> Array:
        length, step, covered = self._frame(at)
        window = _centred(at.array(1) if at.has(1) else np.ones(covered), length)
        frames = np.lib.stride_tricks.sliding_window_view(at.array(0), length, -1)[..., ::step, :]
        spectra = np.fft.fft(frames * window, norm="ortho" if self.attr("normalized", False) else None)
        kept = cast(spectra[..., : self._bins(at)].swapaxes(-1, -2), complex_type(at.dtype(0)))
        return kept if self._is_complex(at) else np.stack([kept.real, kept.imag], -1)


@aten_op("hann_window hann_window.periodic hamming_window hamming_window.periodic")
class AtenCosineWindow(Aten):
    rule = "Is as long as its argument says."

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.stated_dtype(FLOAT)

    def shape(self, at: ShapeContext) -> Shape:
        return self.listed_shape(at, "window_length")

    def run(self, at: RunContext) -> Array:
        [length], level = self.ints(at, "window_length"), 0.5 if "hann" in self.name else 0.54
        window = cosine_window(length, (level, level - 1), periodic=self.attr("periodic", True))
        return cast(window if length > 1 else np.ones(length), self.stated_dtype(FLOAT))


@aten_op("istft")
class InverseShortTimeFourier(Aten):
    rule = (
        "Overlaps the frames into n_fft + hop * (frames - 1) samples, less any centring, or a stated length."
    )

    def _frame(self, at: Operands) -> tuple[int, int, int]:
        """Its length, its step, and the length of the window in its middle."""
        length = self.attr("n_fft")
        step, covered = self.attr("hop_length", length // 4), self.attr("win_length", length)
        at.require(0 < step <= covered <= length, "it needs 0 < hop_length <= win_length <= n_fft")
        return length, step, covered

    def _is_one_sided(self, at: Operands) -> bool:
        return bool(self.attr("onesided", not proves(at, eq(at.shape(0)[-2], self.attr("n_fft")))))

    def _result_type(self, at: Operands) -> DType:
        return at.dtype(0) if self.attr("return_complex", False) else real_type(at.dtype(0))

    def _sizes(self, at: Operands) -> Sizes:
        (*batch, bins, frames), (length, step, covered) = ranked(at, 0, "the spectra", 2, 3), self._frame(at)
        same(at, bins, length // 2 + 1 if self._is_one_sided(at) else length, "the bins must match n_fft")
        at.require(frames >= 1, "there must be at least one frame")
        if (window := self.slot("window")) is not None:
            require_shape(at, at.shape(window), (covered,), "the window must have the stated length")
        margin = length // 2 * self.attr("center", True)
        samples = (
            self.size(at, "length")
            if "length" in self.node.attrs
            else length + step * (frames - 1) - 2 * margin
        )
        at.require(samples is None or samples >= 1, "the frames must leave at least one sample")
        return (*batch, samples)

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self._result_type(at)

    def shape(self, at: ShapeContext) -> Shape:
        return named(at, self._sizes(at), "samples")

    def run(self, at: RunContext) -> Array:
        samples, (length, step, covered) = numbers(self._sizes(at))[-1], self._frame(at)
        inverse = np.fft.irfft if self._is_one_sided(at) else np.fft.ifft
        frames = inverse(at.array(0), length, -2, "ortho" if self.attr("normalized", False) else None)
        window = _centred(np.ones(covered) if (i := self.slot("window")) is None else at.array(i), length)
        start = length // 2 * self.attr("center", True)
        signal, weight = (x[..., start : start + samples] for x in overlap_frames(frames, window, step))
        at.require(bool((np.abs(weight) > 1e-11).all()), "the windows must cover every sample")
        signal = np.pad(signal / weight, [*[(0, 0)] * (signal.ndim - 1), (0, samples - len(weight))])
        return cast(signal if self.attr("return_complex", False) else signal.real, self._result_type(at))


def _centred(window: Array, length: int) -> Array:
    before = (length - len(window)) // 2
    return np.pad(window, (before, length - len(window) - before))
