"""Folding neither blows a file up nor reads weights that it has no use for."""

import numpy as np
import onnx

import shapestep
from shapestep.infer import Inputs
from shapestep.ir import Declared, Graph, Module, Node, Value, Weights
from support.equivalence import assert_alike, reasons, text_model
from support.onnx_ops import model_from_text, noise
from support.rewritten import ops_of, saved


def with_weights(body, inputs="float[n,64] x", **weights):
    proto = model_from_text(f"g ({inputs}) => (float[] y) {{ {body} }}")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in weights.items())
    return shapestep.load(proto)


def growth(model):
    return len(saved(model.optimize().model)) - len(saved(model))


def test_a_large_fill_is_not_stored():
    bounds = "float start = {0.0}, float end = {100000.0}, float step = {1.0}"
    model = text_model("a = Range(start, end, step) y = Add(x, a)", "float[1] x", "float[] y", bounds)
    assert "would grow by 399,988 bytes" in reasons(model, "a", "fold_constants")


def test_many_small_folds_do_not_add_up():
    ends = {f"end{i}": np.float32(900 + i) for i in range(100)}
    ranges = " ".join(
        f"r{i} = Range(start, end{i}, step) t{i + 1} = Concat<axis=0>(t{i}, r{i})" for i in range(100)
    )
    model = with_weights(
        f"{ranges} y = Abs(t100)", "float[n] t0", start=np.float32(0), step=np.float32(1), **ends
    )
    assert growth(model) < 80_000


def test_a_transposed_weight_is_folded_unless_it_would_be_stored_twice():
    weight = noise(64, 64)
    alone = with_weights("t = Transpose(w) y = MatMul(x, t)", w=weight)
    assert ops_of(alone.optimize().model) == ["MatMul"]
    assert_alike(alone, alone.optimize().model)
    assert growth(with_weights("t = Transpose(w) a = MatMul(x, w) y = MatMul(a, t)", w=weight)) < 1000


def test_a_weight_that_a_subgraph_shares_is_not_stored_twice():
    body = """y = If(c) <then_branch = a () => (float[] t) { u = Transpose(w) t = MatMul(x, u) },
        else_branch = b () => (float[] e) { e = MatMul(x, w) }>"""
    assert growth(with_weights(body, "float[n,64] x, bool c", w=noise(64, 64))) < 1000


def test_a_weight_behind_an_identity_is_not_stored_twice():
    model = with_weights("v = Identity(w) a = MatMul(x, w) y = MatMul(a, v)", w=noise(64, 64))
    assert len(saved(model.resized())) < len(saved(model)) + 1000
    assert len(saved(model.optimize("dynamic_to_static").model)) < len(saved(model)) + 1000


def test_equal_weights_are_stored_once():
    weight, other = noise(64, 64), noise(64, 64)
    other[-1, -1] += 1
    model = with_weights("a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w)", u=weight, v=weight, w=other)
    assert -2 * weight.nbytes < growth(model) < -weight.nbytes + 1000
    assert_alike(model, model.optimize().model)


def test_sparse_weights_stay_sparse():
    proto = model_from_text("g (float[n,100] x) => (float[] y) { t = Neg(w) y = MatMul(x, t) }")
    values, indices = (
        onnx.numpy_helper.from_array(np.float32([1]), "w"),
        onnx.numpy_helper.from_array(np.int64([7])),
    )
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [100, 100]))
    assert growth(shapestep.load(proto)) < 1000


def test_the_weights_of_a_large_model_are_never_read():
    def unreadable():
        raise AssertionError("a weight was read")

    dtype, shape = np.dtype("float32"), (1 << 14, 1 << 14)
    x = Value("x", Declared(dtype, ("n", shape[0])))
    u, v = (Value(name, Declared(dtype, shape), Weights(dtype, shape, unreadable)) for name in "uv")
    turned, a, b, y = (Value(name, Declared(dtype)) for name in "taby")
    steps = [
        ("Transpose", (u,), turned),
        ("MatMul", (x, turned), a),
        ("Identity", (v,), b),
        ("MatMul", (a, b), y),
    ]
    nodes = tuple(Node(op, inputs, (result,), version=18) for op, inputs, result in steps)
    model = shapestep.Model(Inputs.of(Module("onnx", Graph(nodes, (x,), (y,)), opsets={"onnx": 18})))
    assert ops_of(model.optimize().model) == ["Transpose", "MatMul", "MatMul"]
