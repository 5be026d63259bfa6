"""Fourier transforms, windows and mel filters.

A complex tensor here is a real one whose last axis holds the real and the imaginary part.
A real signal has a last axis of 1.
"""

from collections.abc import Sequence

import numpy as np

from shapestep_kernels.arrays import Array
from shapestep_kernels.reduction import widened


def _as_numbers(x: Array) -> Array:
    wide = widened(x)
    return wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1]


def _as_pairs(z: Array) -> Array:
    return np.stack([z.real, z.imag], -1)


def _spectrum(signal: Array, axis: int, length: int, onesided: bool) -> Array:
    if onesided and not np.iscomplexobj(signal):
        return np.fft.rfft(signal, length, axis)
    spectrum = np.fft.fft(signal, length, axis)
    return spectrum.take(range(length // 2 + 1), axis) if onesided else spectrum


def dft(x: Array, axis: int, length: int, *, inverse: bool, onesided: bool) -> Array:
    """Transform `length` samples along an axis. A one-sided spectrum leaves out its mirrored half."""
    signal = _as_numbers(x)
    if not inverse:
        result = _as_pairs(_spectrum(signal, axis, length, onesided))
    elif onesided:
        result = np.fft.irfft(signal, length, axis)[..., None]
    else:
        result = _as_pairs(np.fft.ifft(signal, length, axis))
    return result.astype(x.dtype)


def stft(x: Array, window: Array, step: int, *, onesided: bool) -> Array:
    """The spectra of overlapping frames of [batch, samples, parts], as [batch, frames, bins, 2]."""
    frames = np.lib.stride_tricks.sliding_window_view(_as_numbers(x), len(window), 1)[:, ::step]
    return _as_pairs(_spectrum(frames * window.astype(np.float64), 2, len(window), onesided)).astype(x.dtype)


def overlap_frames(frames: Array, window: Array, step: int) -> tuple[Array, Array]:
    """The windowed frames of [..., length, frames] added up, and the squared window added up alike."""
    length, count = frames.shape[-2:]
    signal = np.zeros((*frames.shape[:-2], length + step * (count - 1)), frames.dtype)
    weight = np.zeros(signal.shape[-1])
    for index in range(count):
        signal[..., index * step : index * step + length] += frames[..., index] * window
        weight[index * step : index * step + length] += np.square(window)
    return signal, weight


def rfft_2d(x: Array, lengths: tuple[int, int]) -> Array:
    """The one-sided spectrum of the last two axes, cut or padded to `lengths`, as complex64."""
    spectrum = np.fft.rfft(x.astype(np.float64), lengths[1])
    if x.shape[-2] != 1 or lengths[0] != 1:  # A plain 1-D transform arrives with an axis of 1.
        spectrum = np.fft.fft(spectrum, lengths[0], -2)
    return spectrum.astype(np.complex64)


def cosine_window(size: int, coefficients: Sequence[float], *, periodic: bool) -> Array:
    """`sum(coefficients[k] * cos(k * angle))`, where the angle goes once around over the window."""
    angles = 2 * np.pi * np.arange(size) / np.float64(size if periodic else size - 1)
    window: Array = np.cos(np.outer(angles, range(len(coefficients)))) @ coefficients
    return window


def mel_filters(bands: int, dft_length: int, sample_rate: int, low_hertz: float, high_hertz: float) -> Array:
    """Triangles over a one-sided spectrum, [bins, bands], whose corners are evenly spaced in mels."""
    # The mel scale is a multiple of log(1 + hertz / 700), and the multiple cancels.
    mels = np.linspace(np.log1p(low_hertz / 700), np.log1p(high_hertz / 700), bands + 2, endpoint=False)
    corners = (dft_length + 1) * 700 * np.expm1(mels) // sample_rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(dft_length // 2 + 1)[:, None]
    rising = (bins - left) / np.maximum(peak - left, 1)
    falling = (right - bins) / np.maximum(right - peak, 1)
    return np.where(bins == peak, 1, np.maximum(np.where(bins < peak, rising, falling), 0))
