"""Table-driven comparisons of one op, or one small graph, with the runtime of its format."""

from dataclasses import dataclass

import numpy as np
import pytest

import shapestep
from support.checks import assert_agrees
from support.lite import like, lite_module, run_in_litert, to_bytes


def case(op, *operands, **options):
    """One row of a table whose test takes `op, operands, options`."""
    return pytest.param(op, operands, options, id=op)


def table(*cases):
    return pytest.mark.parametrize(("op", "operands", "options"), cases)


@dataclass
class Fed:
    """A quantized graph input and its data."""

    data: np.ndarray
    scale: float
    zero_point: int = 0


def lite_case(op, operands, outputs=("float32",), **attrs):
    """A one-op file and its feeds. Arrays and `Fed` are graph inputs; the rest is as for `lite_module`."""
    inputs, feeds = list(operands), {}
    for index, x in enumerate(operands):
        if isinstance(x, Fed):
            inputs[index], feeds[f"x{index}"] = like(x.data, scale=x.scale, zero_point=x.zero_point), x.data
        elif isinstance(x, np.ndarray):
            inputs[index], feeds[f"x{index}"] = like(x), x
    return to_bytes(lite_module(op, inputs, outputs, **attrs)), feeds


def assert_module_matches_litert(module, *arrays, **options):
    """`arrays` are the inputs in order, and `options` are those of `assert_agrees`."""
    feeds = {value.name: array for value, array in zip(module.graph.inputs, arrays)}
    assert_agrees(to_bytes(module), feeds, run_in_litert(module, arrays), **options)


def assert_matches_litert(op, *operands, resolved=True, atol=1e-5, **node):
    file, feeds = lite_case(op, operands, **node)
    assert_agrees(file, feeds, run_in_litert(file, feeds), resolved=resolved, atol=atol)


def output_shapes(source):
    facts = shapestep.load(source).infer().to_dict()
    return [facts["tensors"][name]["shape"] for name in facts["outputs"]]
