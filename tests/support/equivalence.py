"""Whether two versions of a model agree in their own runtime at every small size."""

import itertools

import numpy as np

import shapestep
from support.checks import assert_same
from support.lite import run_in_litert
from support.onnx_ops import model_from_text, onnxruntime_session
from support.rewritten import saved


def text_model(body, inputs="float[n,m] x", outputs="float[] y", constants="", **options):
    held = f"<{constants}>" if constants else ""
    return shapestep.load(model_from_text(f"g ({inputs}) => ({outputs}) {held} {{ {body} }}", **options))


def runtime_of(model):
    """A function from feeds to what onnxruntime or LiteRT makes of the saved model."""
    data = saved(model)
    if model.module.format == "onnx":
        session = onnxruntime_session(data)
        return lambda feeds: session.run(None, feeds)
    return lambda feeds: run_in_litert(data, feeds)


def feeds_at(model, sizes):
    """Different numbers everywhere, with both zeros among the floats."""
    feeds = {}
    for seed, value in enumerate(model.module.graph.inputs):
        shape = [sizes.get(str(dim), dim) for dim in model.inputs.shapes[value.name]]
        dtype, rng = value.declared.dtype, np.random.default_rng(seed)
        count = np.prod(shape, dtype=int)
        numbers = rng.standard_normal(count) if dtype.kind == "f" else rng.integers(-128, 128, count)
        numbers[1::5], numbers[2::5] = -0.0, 0.0
        feeds[value.name] = numbers.astype(dtype).reshape(shape)
    return feeds


def assert_alike(before, after, sizes=(0, 1, 2, 5)):
    """Wherever the first model runs, the second gives the same, under the same names."""
    first, second = runtime_of(before), runtime_of(after)
    for side in ("inputs", "outputs"):
        names = ([value.name for value in getattr(m.module.graph, side)] for m in (before, after))
        assert next(names) == next(names)
    symbols, runs = list(before.inputs.free_symbols), 0
    for choice in itertools.product(sizes, repeat=len(symbols)):
        feeds = feeds_at(before, dict(zip(symbols, choice)))
        try:
            expected = first(feeds)
        except Exception:  # The runtimes' errors share no narrower base.
            continue
        assert_same(second(feeds), expected)
        runs += 1
    assert runs, "the model ran at no size"


def reasons(model, node, passes):
    return " | ".join(map(repr, model.session().why_not(node, passes)))
