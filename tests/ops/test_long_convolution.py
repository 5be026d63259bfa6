"""A long signal is convolved in three parts, of which only the ends are padded."""

import numpy as np
import pytest

import shapestep
from support.onnx_ops import noise, onnxruntime_session
from support.rewritten import onnx_model


@pytest.mark.parametrize(
    "attributes",
    [
        "pads=[2,2]",
        "pads=[0,7], strides=[3]",
        "pads=[9,1], dilations=[4], strides=[2]",
        "pads=[40,40], strides=[5]",
    ],
)
def test_it_agrees_with_onnxruntime(attributes):
    body = f"y = Conv<group=2, {attributes}>(x, w)"
    source, x = onnx_model("(float[b,8,n] x) => (float[b,6,m] y)", body, w=(6, 4, 5)), noise(2, 8, 9001)
    [expected] = onnxruntime_session(source.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(shapestep.load(source).run([x]).outputs["y"], expected, atol=1e-4)
