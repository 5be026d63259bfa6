"""Fourier transforms and windows."""

import numpy as np

from support.onnx_ops import Const, assert_matches_onnxruntime, model_from_text, noise
from support.runtime_cases import assert_matches_litert, case, output_shapes, table
from support.sweeps import assert_exact_in_onnxruntime

EDGES = Const(80, "float32"), Const(7600, "float32")


@table(
    case("DFT", noise(2, 6, 3, 1), opset=17, onesided=1),
    case("DFT", noise(2, 6, 2), Const(9), opset=17, inverse=1),
    case("DFT", noise(2, 6, 8, 2), Const(4), Const(1), opset=20),
    case("DFT", noise(2, 5, 2), opset=20, inverse=1, onesided=1),
    case("DFT", noise(2, 6, 4, 1), np.array(8), np.array(1), opset=20, resolved=False),
    case("DFT", noise(1, 0, 1), opset=17),
    case("STFT", noise(2, 30, 1), Const(4), noise(8)),
    case("STFT", noise(2, 30), Const(3), None, Const(7), onesided=0),
    case("STFT", noise(1, 30, 1), np.array(3), None, np.array(8), resolved=False),
    *(
        case(f"{name}Window", Const(9), periodic=p)
        for name in ("Hann", "Hamming", "Blackman")
        for p in (0, 1)
    ),
    case("MelWeightMatrix", Const(40), Const(256), Const(16000), *EDGES),
)
def test_onnx_ops_match_onnxruntime(op, operands, options):
    assert_matches_onnxruntime(op, *operands, atol=1e-4, **options)


@table(case("RFFT2D", noise(3, 1, 16), [1, 16]), case("RFFT2D", noise(2, 5, 6), [4, 8]))
def test_lite_transforms_match_litert(op, operands, options):
    assert_matches_litert(op, *operands, outputs=["complex64"])


def test_stft_counts_the_frames_that_fit():
    model = model_from_text("""g (float[1, n, 1] x) => (float[] y) <int64 step = {3}, int64 frame = {4}>
        { y = STFT(x, step, "", frame) }""")
    assert output_shapes(model) == [[1, "(n - 1) // 3", 3, 2]]
    assert_exact_in_onnxruntime(model, range(1, 12))
