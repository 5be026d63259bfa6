"""Ops that onnxruntime's quantizers leave in a transformer."""

import numpy as np
import pytest

from support.onnx_ops import Const, assert_matches_onnxruntime, noise


@pytest.mark.parametrize("code", [0, 1])
def test_every_bitsandbytes_level_matches_onnxruntime(code):
    packed, peaks = Const(np.arange(48) * 37 % 256, "uint8"), Const(noise(6))
    attrs = {"K": 32, "N": 3, "block_size": 16, "quant_type": code}
    assert_matches_onnxruntime("MatMulBnb4", noise(2, 32), packed, peaks, domain="com.microsoft", **attrs)


def test_quantized_embeddings_match_onnxruntime():
    random = np.random.default_rng(0)
    ids, segments, mask = (random.integers(0, top, (2, 3), "int32") for top in (5, 2, 1))
    stored = [Const(random.integers(0, 256, shape), "uint8") for shape in ((5, 4), (3, 4), (2, 4), 4, 4)]
    scales = [Const(0.01 * k, "float32") for k in range(1, 6)]
    zeros = [Const(100 + k, "uint8") for k in range(5)]
    operands = (ids, segments, *stored, mask + 1, *scales, *zeros)
    assert_matches_onnxruntime("QEmbedLayerNormalization", *operands, domain="com.microsoft", outputs=2)
