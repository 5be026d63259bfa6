import numpy as np
import pytest

from shapestep import Builder, ShapeError, UsageError

REALS = np.linspace(-3, 4, 30, dtype=np.float32).reshape(2, 5, 3)
INTEGERS = np.arange(-15, 15, dtype=np.int32).reshape(2, 5, 3)
ON_BOTH = [
    lambda x: 2 - x * 3 + (1 + -x),
    lambda x: x // 4 + x // -4 + x % 4 + x % -4,
    lambda x: ((x > 0) & ~(x >= 2)) | (x < -2) | (x <= -1),
    lambda x: x[1, 1:-1, None, ::-1],
    lambda x: x[..., -1],
    lambda x: x[:, 3:0:-2][None],
    lambda x: x.reshape(-1, x.shape[1]).transpose(),
    lambda x: x.transpose(-1, 0, 1).sum(1, keepdims=True),
    lambda x: x[:, x.shape[1] // 2 :].reshape([x.shape[0] * 3, (x.shape[1] + 1) // 2]),
]
ON_REALS = [lambda x: 1 / (x**2 + 0.5) / 2, lambda x: np.ones((4, 3), np.float32) @ x.mT, lambda x: x.mean(0)]


@pytest.mark.parametrize(
    ("write", "data"), [(f, REALS) for f in ON_BOTH + ON_REALS] + [(f, INTEGERS) for f in ON_BOTH]
)
def test_operators_mean_what_they_do_in_numpy(write, data, in_onnxruntime):
    g = Builder()
    model, expected = g.build(y=write(g.input("x", ["a", "b", 3], data.dtype))), write(data)
    assert model.override(shapes={"x": data.shape}).infer().shape("y") == expected.shape
    for result in (model.run([data]).outputs["y"], *in_onnxruntime(model, {"x": data})):
        np.testing.assert_allclose(result.astype(float), expected.astype(float), atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [("(a - b) // 2", -2), ("a * b - b % 3", 8), ("max(a, b - 4) - min(a, b)", 0), ("-a", -2), ("a * a", 4)],
)
def test_a_formula_is_computed_as_python_would(formula, expected, in_onnxruntime):
    g = Builder()
    g.input("x", ["a", "b", 3])
    assert in_onnxruntime(g.build(y=g.size(formula)), {"x": REALS}) == [expected]


def test_any_op_by_name(in_onnxruntime):
    g = Builder()
    x = g.input("x", ["a", "b", 3])
    values, indices = g.multi("TopK", g.op("Clip", x, None, 3), [2], outputs=2, axis=1, largest=False)
    model = g.build(values=values, indices=indices, soft=g.op("Gelu", x, domain="com.microsoft"))
    smallest, *_ = in_onnxruntime(model, {"x": REALS})
    np.testing.assert_array_equal(smallest, REALS[:, :2])


def test_functions_are_the_bodies_of_control_flow(in_onnxruntime):
    f = Builder()
    x = f.input("x", ["a", "b", 3])
    picked = f.op("If", f.size("a") > 1, then_branch=lambda: x * "b", else_branch=lambda: x)
    doubled = f.op("Loop", "a", True, x, body=lambda turn, go, carried: (go, carried * 2))
    summed = f.op("Scan", x[0], x, num_scan_inputs=1, body=lambda total, item: total + item)
    function = f.build(picked, doubled.reshape(x.shape), summed)
    g = Builder()
    model = g.build(*g.call(function, g.input("x", ["n", 5, 3])))
    for results in (model.run([REALS]).outputs.values(), in_onnxruntime(model, {"x": REALS})):
        for result, expected in zip(results, [REALS * 5, REALS * 4, REALS[0] + REALS.sum(0)], strict=True):
            np.testing.assert_allclose(result, expected, atol=1e-5)


def test_an_input_a_constant_and_a_repeat_can_be_outputs(in_onnxruntime):
    g = Builder()
    x = g.input("x", [])
    y = -x
    model = g.build(a=x, b=g.constant(7), c=y, d=y)
    assert in_onnxruntime(model, {"x": np.array(2, np.float32)}) == [2, 7, -2, -2]


def test_shapes_that_do_not_fit_are_left_for_the_debugger():
    g = Builder()
    y = (g.input("x", ["n", 3]) @ g.parameter("w", [4, 5])).relu()
    assert g.build(y=y).session().resume().node.op == "MatMul"
    with pytest.raises(ShapeError, match="MatMul 'MatMul' fails"):
        g.linear(y, 2)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda g, x: g.op("Rellu", x), "Did you mean 'Relu'"),
        (lambda g, x: g.op("Softmax", x, axes=1), "Did you mean 'axis'"),
        (lambda g, x: g.op("Squeeze", x, axes=[0]), "is an input of Squeeze"),
        (lambda g, x: g.op("Concat", x, x), "needs the attribute 'axis'"),
        (lambda g, x: g.op("Add", x), r"inputs \(A, B\)"),
        (lambda g, x: g.op("TopK", x, [1]), "outputs=2"),
        (lambda g, x: x + x.cast("int64"), "cannot mix float32 and int64"),
        (lambda g, x: x.cast("int64") * 0.5, "does not fit int64"),
        (lambda g, x: x.cast("int64") / 2, "holds integers"),
        (lambda g, x: x.cast("flaot"), "no dtype"),
        (lambda g, x: x.reshape("bacth", 3), "Did you mean 'batch'"),
        (lambda g, x: x[0, 0, 0], "2 axes"),
        (lambda g, x: x + object(), "is no tensor"),
        (lambda g, x: x + Builder().input("y", [1]), "another builder"),
        (lambda g, x: g.input("x", [1]), "'x' is taken"),
        (lambda g, x: g.input("y", [-1]), "Give a dynamic dim a name"),
        (lambda g, x: g.input("y", "batch"), "A shape is a list"),
        (lambda g, x: g.build(x=-x), "'x' is taken"),
        (lambda g, x: g.build(), "needs an output"),
        (lambda g, x: bool(x > 0), "no contents"),
    ],
)
def test_a_slip_is_caught_where_it_is_made(slip, message):
    g = Builder()
    with pytest.raises(UsageError, match=message):
        slip(g, g.input("x", ["batch", 3]))
