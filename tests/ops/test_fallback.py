"""Ops without a definition of ours: ONNX's functions, borrowed ops, unknown ones, and those of users."""

import numpy as np
import pytest

import shapestep
from shapestep.errors import RunError, UnsupportedError, UsageError
from shapestep.ops import Basis
from shapestep.ops.core.custom import register_op, unregister_op
from support.checks import assert_same
from support.lite import lite_module, spec, to_bytes
from support.onnx_ops import (
    assert_matches_onnxruntime,
    model_from_text,
    noise,
    one_node_model,
    run_in_onnxruntime,
)


def load(text):
    return shapestep.load(model_from_text(text))


def shape_of(model, name="y"):
    return model.infer().to_dict()["tensors"][name]["shape"]


def halving(declared="float[half,4]"):
    return load(f"g (float[n,4] x) => ({declared} y) {{ y = local.Halve<by=2, note=1>(x) }}")


@pytest.fixture(autouse=True)
def forget_registered_ops():
    yield
    for name in ("Halve", "Relu"):
        for domain in ("", "local", "other", "lite.custom"):
            unregister_op(name, domain=domain)


def test_an_op_that_onnx_defines_as_a_function_is_our_own():
    assert_matches_onnxruntime("CenterCropPad", noise(5, 3), np.int64([2, 6]), resolved=False)


def test_a_borrowed_op_keeps_formulas_and_needs_fallback():
    x = noise(3, 2)
    proto, feeds = one_node_model("Scaler", x, domain="ai.onnx.ml", offset=[1.0, 2.0], scale=[3.0, 4.0])
    model = shapestep.load(proto)
    assert_same(list(model.run(feeds).outputs.values()), run_in_onnxruntime(proto, feeds))
    with pytest.raises(UnsupportedError, match="Scaler"):
        model.run(feeds, fallback=False)
    proto, _ = one_node_model("Binarizer", x, domain="ai.onnx.ml")
    fact = shapestep.load(proto).override(shapes={"x0": ["2 * n + 1", 2]}).infer().fact("y0")
    assert (str(fact), fact.basis) == ("float32[2 * n + 1, 2]", Basis.BORROWED)


def test_an_unknown_op_reads_declared_names_as_symbols():
    model = load("g (float[n,4] x) => (float[n,k] y, float[k,k] z) { y = local.Odd(x) z = local.Odd(x) }")
    resized = model.override(dims={"n": 7})
    assert (shape_of(model), shape_of(resized), shape_of(model, "z")) == (["n", "k"], [7, "k"], ["k", "k"])
    assert model.infer().fact("y").basis is Basis.UNVERIFIED
    assert [d.severity for d in model.infer().diagnostics] == ["warning"]


def test_a_registered_op_gets_the_attributes_it_accepts():
    register_op(
        "Halve", shape=lambda x, by: [x[0] // by, x[1]], run=lambda x, **attrs: x[: len(x) // attrs["by"]]
    )
    model, x = halving(), noise(5, 4)
    assert shape_of(model) == ["n // 2", 4] and not model.infer().diagnostics
    assert_same(model.run([x], fallback=False).outputs["y"], x[:2])


def test_registering_again_reaches_a_model_that_is_already_loaded():
    model, x = halving(), noise(4, 4)
    with pytest.raises(UnsupportedError, match="Halve"):
        model.run([x])
    register_op("Halve", run=lambda x: x[:2])
    assert_same(model.run([x]).outputs["y"], x[:2])
    assert model.infer().fact("y").basis is Basis.UNVERIFIED
    register_op("Halve", shape=lambda x: (x[0] - 2, 4), run=lambda x: x[2:])
    assert_same(model.run([x]).outputs["y"], x[2:])
    assert shape_of(model) == ["n - 2", 4]


def test_a_domain_limits_a_registration():
    register_op("Halve", domain="other", shape=lambda x: (1, 4))
    assert shape_of(halving()) == ["half", 4]
    register_op("Halve", domain="lite.custom", shape=lambda x, by: (x[0] // by,))
    module = lite_module("Halve", [spec([6])], ["float32"], dialect="lite.custom", by=2)
    assert shape_of(shapestep.load(to_bytes(module)), "y0") == [3]


def test_a_built_in_op_keeps_what_is_not_overridden():
    register_op("Relu", run=np.negative)
    model, x = load("g (float[n] x) => (float[] y) { y = Relu(x) }"), noise(3)
    assert shape_of(model) == ["n"]
    assert_same(model.run([x]).outputs["y"], -x)


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        (lambda x: 1 // 0, "ZeroDivisionError"),
        (lambda x: 3, "must return a shape"),
        (lambda x: (1.5,), "1.5"),
        (lambda x: [x, x], "2 results"),
    ],
)
def test_a_bad_shape_function_is_an_error_at_its_node(shape, said):
    register_op("Halve", shape=shape)
    (error,) = halving().infer().errors
    assert "Halve" in error.message and said in error.message


@pytest.mark.parametrize(
    ("run", "said"),
    [(lambda x: {}["k"], "KeyError"), (lambda x: None, "None"), (lambda x: x.fill(0), "read-only")],
)
def test_a_bad_kernel_fails_at_its_node(run, said):
    register_op("Halve", run=run)
    with pytest.raises(RunError, match=f"(?s)Halve.*{said}"):
        halving().run([noise(4, 4)])


@pytest.mark.parametrize("arguments", [{}, {"shape": (1, 2)}])
def test_register_op_needs_a_function(arguments):
    with pytest.raises(UsageError):
        register_op("Halve", **arguments)
