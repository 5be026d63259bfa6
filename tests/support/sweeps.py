"""Holds a model with symbolic inputs against a runtime at every small size, the sizes it refuses included."""

import itertools
import math
import re

import numpy as np
import pytest

import shapestep
from shapestep.errors import ShapestepError
from support.checks import assert_same, assert_shapes_hold, is_allowed
from support.onnx_ops import model_from_text, onnxruntime_session


def counting(*shape, dtype="float32"):
    """A tensor whose elements tell where they came from."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)


def assert_exact_at_all_sizes(source, oracle, sizes=range(5), skip=None):
    """Wherever `oracle(feeds)` runs, we give its shapes and numbers; wherever it raises, we refuse.

    Float inputs count up and integer ones are zeros. `skip` takes the symbols' sizes by name.
    """
    model = shapestep.load(source)
    facts = model.infer().to_dict()
    inputs = {value.name: value.declared.dtype for value in model.module.graph.inputs}
    names = sorted({dim for dims in facts["inputs"].values() for dim in dims if isinstance(dim, str)})
    ran = 0
    for chosen in itertools.product(sizes, repeat=len(names)):
        at = dict(zip(names, chosen))
        if skip and skip(**at):
            continue
        shapes = {name: [at.get(dim, dim) for dim in dims] for name, dims in facts["inputs"].items()}
        feeds = {
            name: counting(*shapes[name]) if dtype.kind == "f" else np.zeros(shapes[name], dtype)
            for name, dtype in inputs.items()
        }
        try:
            outputs = oracle(feeds)
        except Exception:  # The runtimes' errors share no narrower base.
            assert not is_allowed(facts, feeds), f"allowed {at}, which does not run: {facts['requires']}"
            with pytest.raises(ShapestepError):
                model.run(feeds, fallback=False)
            continue
        assert is_allowed(facts, feeds), f"refused {at}: {facts['requires']} {facts['diagnostics']}"
        assert assert_shapes_hold(model, feeds, outputs), f"not resolved: {facts['tensors']}"
        assert_same(list(model.run(feeds, fallback=False).outputs.values()), outputs)
        ran += 1
    assert ran, "the runtime took no size at all"


def text_model(inputs, body, outputs="y", opset=21):
    """A model from ONNX text in which `{a * 2, -1}` is a vector computed from the inputs' dims."""
    lines, made = [], {}

    def define(line):
        if line not in made:
            made[line] = f"t{len(made)}"
            lines.append(f"{made[line]} = {line}")
        return made[line]

    def constant(numbers):
        return define(f"Constant <value_ints: ints = [{numbers}]> ()")

    def size(term):
        for op, sign in (("Add", " + "), ("Sub", " - "), ("Mul", " * "), ("Div", " / ")):
            if sign in term:
                left, right = term.rsplit(sign, 1)
                return define(f"{op}({size(left)}, {size(right)})")
        for dims, name in re.findall(r"\[(.*?)\] (\w+)", inputs):
            if term.isidentifier() and term in (listed := dims.split(",")):
                return define(f"Gather({define(f'Shape({name})')}, {constant(listed.index(term))})")
        return constant(term)

    def vector(match):
        return define(f"Concat <axis = 0> ({', '.join(size(term.strip()) for term in match[1].split(','))})")

    body = re.sub(r"\{(.*?)\}", vector, body)
    return model_from_text(f"g ({inputs}) => ({outputs}) {{ {chr(10).join(lines)}\n{body} }}", opset)


def assert_exact_in_onnxruntime(model, sizes=range(5), skip=None):
    session = onnxruntime_session(model)
    assert_exact_at_all_sizes(model, lambda feeds: session.run(None, feeds), sizes, skip)


def inferred(model):
    """The last output's shape and the requirements, as text."""
    facts = shapestep.load(model).infer().to_dict()
    return facts["tensors"][facts["outputs"][-1]]["shape"], [need["condition"] for need in facts["requires"]]
