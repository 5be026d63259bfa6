"""Models that onnxruntime saved after laying them out for this CPU, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import shapestep
from shapestep.ops import registered
from shapestep_kernels.blocked_layout import to_blocks
from support.checks import assert_same, assert_shapes_hold
from support.onnx_ops import Const, model_from_text, noise, one_node_model, run_in_onnxruntime

WEIGHTS = {
    "stem": (32, 3, 3, 3),
    "bias": (32,),
    "same": (32, 32, 3, 3),
    "each": (32, 1, 3, 3),
    "halves": (32, 16, 1, 1),
    "narrow": (20, 32, 1, 1),
    "wide": (32, 20, 1, 1),
}
NETWORK = """g (float[n, 3, h, w] x) => (float[] y, float[] z, float[] pooled) <float[4] two = {1, 1, 2, 3}> {
    a = Conv <pads = [1, 1, 1, 1]> (x, stem, bias)
    b = Relu(a)
    c = Conv <pads = [1, 1, 1, 1]> (b, same)
    d = Add(b, c)
    e = Conv <group = 32, pads = [1, 1, 1, 1], strides = [2, 1]> (d, each)
    f = GlobalAveragePool(e)
    g = Add(e, f)
    i = Conv <group = 2> (g, halves)
    j = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (i)
    k = Resize <mode = "linear"> (j, "", two)
    l = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (k, "", two)
    m = Conv(l, narrow)
    o = Sin(m)
    p = Conv(o, wide)
    q = AveragePool <kernel_shape = [2, 2], pads = [1, 0, 0, 1]> (p)
    y = Transpose <perm = [0, 2, 3, 1]> (q)
    z = Identity(m)
    pooled = GlobalMaxPool(d)
}"""


def test_a_saved_network_keeps_its_shapes_and_numbers(tmp_path):
    proto = model_from_text(NETWORK)
    for name, shape in WEIGHTS.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape) / 8, name))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "saved.onnx"), 4
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    model = shapestep.load(tmp_path / "saved.onnx")
    blocked = {node.op for node in model.module.graph.nodes if node.dialect == "com.microsoft.nchwc"}
    if not blocked:
        pytest.skip("onnxruntime has no blocked layout for this CPU")
    assert blocked == {name for dialect, name, _ in registered() if dialect == "com.microsoft.nchwc"}
    for feeds in ({"x": noise(2, 3, 9, 6)}, {"x": noise(1, 3, 4, 5)}):
        expected = run_in_onnxruntime(proto, feeds)
        for variant in (model, model.optimize().model):
            assert_same(list(variant.run(feeds, fallback=False).outputs.values()), expected, 1e-3, 1e-4)
            assert assert_shapes_hold(variant, feeds, expected)


@pytest.mark.parametrize(("block", "inputs", "outputs"), [(8, 24, 8), (16, 12, 16)])
def test_channel_counts_reveal_the_block_size_of_another_machine(block, inputs, outputs):
    x, weights = noise(1, inputs, 2, 2), noise(outputs, inputs, 1, 1)
    inner = block if inputs >= block else 1
    stored = weights.reshape(outputs // block, block, inputs // inner, inner).transpose(0, 2, 3, 1)
    given = to_blocks(x, block) if inputs >= block else x
    proto, feeds = one_node_model(
        "Conv", given, Const(stored.reshape(weights.shape)), domain="com.microsoft.nchwc"
    )
    expected = to_blocks(np.einsum("nchw,oc->nohw", x, weights[..., 0, 0]), block)
    assert_same(shapestep.load(proto).run(feeds).outputs["y0"], expected)
