"""Holds a model's shapes and numbers against results that came from somewhere else."""

import math

import numpy as np

import shapestep

FORMULA_NAMES = {
    "__builtins__": {},
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
    "f32": lambda x: float(np.float32(x)),
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
}


def python_value(formula, symbols):
    """What Python makes of a printed formula; None if it names a symbol that has no value."""
    code = compile(str(formula), "<formula>", "eval")
    if not set(code.co_names) <= symbols.keys() | FORMULA_NAMES.keys():
        return None
    return eval(code, FORMULA_NAMES, dict(symbols))


def bind(dims, shape, symbols):
    for dim, size in zip(dims or (), shape):
        if isinstance(dim, str) and dim.isidentifier():
            symbols.setdefault(dim, size)


def input_symbols(facts, feeds):
    symbols = {}
    for name, array in feeds.items():
        if isinstance(array, np.ndarray):
            bind(facts["inputs"].get(name), array.shape, symbols)
    return symbols | {
        symbol: int(np.asarray(feeds[name]).item()) for name, symbol in facts["value_symbols"].items()
    }


def is_allowed(facts, feeds):
    """Whether inference says that the model runs on inputs of these shapes."""
    symbols = input_symbols(facts, feeds)
    has_error = any(d["severity"] == "error" for d in facts["diagnostics"])
    return not has_error and all(
        python_value(r["condition"], symbols) in (True, None) for r in facts["requires"]
    )


def assert_shapes_hold(model, feeds, outputs):
    """No inferred output shape or dtype contradicts `outputs`. Returns whether all are input formulas."""
    facts = model.infer().to_dict()
    assert is_allowed(facts, feeds), f"refused inputs that run: {facts['diagnostics']} {facts['requires']}"
    given = input_symbols(facts, feeds)
    known, resolved = dict(given), True
    for name, real in zip(facts["outputs"], outputs):
        if not isinstance(real, np.ndarray) or name not in facts["tensors"]:
            continue
        dtype, dims = facts["tensors"][name]["dtype"], facts["tensors"][name]["shape"]
        real_dtype = "string" if real.dtype.kind in "OUS" else real.dtype.name
        assert dtype in (real_dtype, None), f"{name} is {real_dtype}, not {dtype}"
        if dims is None:
            resolved = False
            continue
        bind(dims, real.shape, known)
        sizes = [python_value(dim, known) for dim in dims]
        agrees = len(sizes) == real.ndim and all(s in (r, None) for s, r in zip(sizes, real.shape))
        assert agrees, f"{name} is {real.shape}, not {dims} = {sizes}"
        resolved &= all(python_value(dim, given) is not None for dim in dims)
    return resolved


def made_symbolic(model, feeds):
    """The model with a symbol of its own on every axis of every fed tensor."""
    tensors = {name: array for name, array in feeds.items() if isinstance(array, np.ndarray)}
    return model.override(
        shapes={
            name: [f"n{i}_{axis}" for axis in range(a.ndim)] for i, (name, a) in enumerate(tensors.items())
        }
    )


def assert_same(got, want, rtol=1e-4, atol=1e-5):
    """Equal in type and shape; integers exactly, floats within the tolerance."""
    if want is None:
        assert got is None
    elif isinstance(want, list | tuple):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair, rtol, atol)
    elif want.dtype.kind in "OUS":
        assert got.shape == want.shape and got.tolist() == want.tolist()
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        )
        if want.dtype.kind in "iub":
            np.testing.assert_array_equal(got, want)
        else:
            wide = np.complex128 if want.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(got.astype(wide), want.astype(wide), rtol, atol)


def assert_agrees(source, feeds, outputs, *, resolved=True, rtol=1e-4, atol=1e-5):
    """Our kernels give `outputs`, and our shapes fit them, both as declared and with every dim symbolic."""
    model = shapestep.load(source)
    assert_same(list(model.run(feeds, fallback=False).outputs.values()), list(outputs), rtol, atol)
    for variant in (model, made_symbolic(model, feeds)):
        assert assert_shapes_hold(variant, feeds, outputs) or not resolved, "a shape is not resolved"
