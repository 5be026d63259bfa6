"""A plain run leaves out size arithmetic, and keeps unpacked weights, without any change to its results."""

import numpy as np
import pytest

import shapestep
from shapestep.execute.walk import Frame
from shapestep_kernels import packed_weights
from support.onnx_ops import noise
from support.rewritten import onnx_model

FLATTEN = "s = Shape(t) n = ReduceProd(s) y = Reshape(t, n)"


@pytest.fixture
def executed(monkeypatch):
    ops, execute = [], Frame.execute
    monkeypatch.setattr(Frame, "execute", lambda frame, op: (ops.append(op.node.op), execute(frame, op)))
    return ops


def test_only_a_plain_run_skips_what_is_proved(executed):
    source = onnx_model("(float[a,b] x) => (float[m] y, int64[1] n)", f"t = Neg(x) {FLATTEN}")
    model = shapestep.load(source)
    for shape in ((2, 3), (4, 5), (2, 3)):
        outputs = model.run([x := noise(*shape)]).outputs
        assert outputs["n"].tolist() == [x.size] and outputs["y"].tolist() == (-x).ravel().tolist()
        outputs["n"] += 1  # The caller's to change.
    assert set(executed) == {"Neg", "Reshape"}
    assert [cost.node.op for cost in model.run(profile=True).profile] == [
        "Neg",
        "Shape",
        "ReduceProd",
        "Reshape",
    ]


def test_sizes_that_data_decides_are_still_computed():
    model = shapestep.load(onnx_model("(float[a] x) => (int64[m] y)", f"t = NonZero(x) {FLATTEN}"))
    assert model.run([np.float32([0, 3, 0, 4])]).outputs["y"].tolist() == [1, 3]


def test_a_wrong_shape_rule_does_not_change_the_result():
    source = onnx_model("(float[a] x) => (float[m] y, int64[1] n)", f"t = Twice(x) {FLATTEN}")
    shapestep.register_op("Twice", shape=lambda x: x, run=lambda x: np.tile(x, 2))
    try:
        result = shapestep.load(source).run([noise(3)])
    finally:
        shapestep.unregister_op("Twice")
    assert result.outputs["n"].tolist() == [6] and "is wrong" in result.diagnostics[0].message


def test_int4_weights_are_unpacked_once(monkeypatch):
    calls, from_blocks = [], packed_weights.from_blocks
    monkeypatch.setattr(
        packed_weights, "from_blocks", lambda *a, **k: calls.append(1) or from_blocks(*a, **k)
    )
    body = "y = com.microsoft.MatMulNBits<K=32, N=256, bits=4, block_size=32>(x, w, s)"
    nines, scales = np.full((256, 1, 16), 0x99, np.uint8), np.ones(256, np.float32)
    model = shapestep.load(onnx_model("(float[n,32] x) => (float[n,256] y)", body, w=nines, s=scales))
    for rows in (1, 2):
        assert (model.run([np.ones((rows, 32), np.float32)]).outputs["y"] == 32 * (9 - 8)).all()
    assert len(calls) == 1
