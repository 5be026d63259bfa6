"""What runtimes round differently is neither proved nor folded."""

import math

import numpy as np
import onnx
import pytest

import shapestep
from support.onnx_ops import model_from_text, run_in_onnxruntime
from support.rewritten import saved


def levels(size):
    return model_from_text(f"""g (float[{size}] x) => (float[?] y) <float two = {{2}}> {{
        s = Shape(x) c = Cast<to=1>(s) l = Log(c) k = Log(two) d = Div(l, k) f = Floor(d)
        i = Cast<to=7>(f) y = ConstantOfShape(i) }}""")


def scaled(size, op, operand, to=1):
    return model_from_text(f"""g (float[{size}] x) => (float[?] y) <float real = {{{operand}}}> {{
        s = Shape(x) c = Cast<to={to}>(s) k = Cast<to={to}>(real) d = {op}(c, k) f = Floor(d)
        i = Cast<to=7>(f) y = ConstantOfShape(i) }}""")


@pytest.mark.parametrize(
    ("proto", "size"),
    [
        (levels(1000), math.floor(math.log2(1000))),
        (levels(8192), None),
        (scaled(3, "Pow", 2), 9),
        (scaled(1000, "Pow", 1 / 3), None),
        (scaled(40, "Mul", 0.5, to=10), 20),
        (scaled(40, "Mul", 0.8, to=10), None),
    ],
)
def test_a_size_is_proved_only_if_no_rounding_could_change_it(proto, size):
    model = shapestep.load(proto)
    (dim,) = model.infer().shape("y")
    assert (dim if isinstance(dim, int) else None) == size
    feeds = model.run().inputs
    before, after = (run_in_onnxruntime(each, feeds)[0] for each in (proto, saved(model.optimize().model)))
    assert before.shape == after.shape


def test_a_logarithm_that_decides_nothing_is_still_folded():
    text = "g (float[n] x) => (float[n] y) <float k = {3}> { l = Log(k) y = Add(x, l) }"
    assert len(shapestep.load(model_from_text(text)).optimize().model.module.graph.nodes) == 1


def test_a_shift_that_rounds_is_not_folded_into_a_bias():
    proto = model_from_text("""g (float[n,2] x) => (float[n,2] y)
        <float[2,2] w = {1,0,0,1}, float k = {12582912}> { a = Gemm(x, w) b = Add(a, k) y = Sub(b, k) }""")
    optimized = saved(shapestep.load(proto).optimize().model)
    assert run_in_onnxruntime(optimized, {"x": np.float32([[0.25, 1.75]])})[0].tolist() == [[0, 2]]


@pytest.mark.parametrize("dims", [{"n": 4}, {"n": 4, "m": 2}])
def test_a_resized_float_range_still_loads(dims):
    proto = model_from_text("""g (float[n] x, float[m] z) => (float[n] y, float[m] w)
        <int64[1] first = {0}, float zero = {0}, float one = {1}> {
        s = Shape(x) g = Gather(s, first) c = Cast<to=1>(g) q = Squeeze(c, first) unused = Range(q, q, one)
        r = Range(zero, q, one) y = Add(x, r) w = Neg(z) }""")
    resized = saved(shapestep.load(proto).override(dims=dims).resized())
    feeds = {"x": np.zeros(4, "float32"), "z": np.zeros(2, "float32")}
    assert run_in_onnxruntime(resized, feeds)[0].tolist() == [0, 1, 2, 3]


def test_a_resized_pool_states_no_size_that_onnx_disputes():
    proto = model_from_text("""g (float[1,1,n] x) => (float[1,1,?] y) {
        p = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x) y = Relu(p) }""")
    resized = saved(shapestep.load(proto).override(dims={"n": 5}).resized())
    onnx.checker.check_model(resized, full_check=True)
    assert run_in_onnxruntime(resized, {"x": np.zeros((1, 1, 5), "float32")})[0].shape == (1, 1, 3)
