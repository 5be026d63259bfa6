"""onnx's own node tests. `python -m support.node_suite OP...`, from tests/, lists what fails."""

import functools
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import shapestep
from support.checks import assert_same, assert_shapes_hold, made_symbolic

CACHE = Path(__file__).parents[2] / ".pytest_cache" / f"node_suite_{onnx.__version__}.pickle"


@functools.cache
def cases():
    """The suite. onnx computes it on import, which is slow, so it is kept on disk."""
    if not CACHE.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            collected = collect_testcases()
        CACHE.parent.mkdir(exist_ok=True)
        partial = CACHE.with_suffix(f".{id(collected)}")
        partial.write_bytes(pickle.dumps(collected))
        partial.replace(CACHE)
    return pickle.loads(CACHE.read_bytes())


def as_datum(data):
    if isinstance(data, onnx.TensorProto):
        return numpy_helper.to_array(data)
    if isinstance(data, list):
        return [as_datum(item) for item in data]
    return None if data is None else np.asarray(data)


def data_of(case):
    inputs, outputs = case.data_sets[0]
    feeds = {info.name: as_datum(data) for info, data in zip(case.model.graph.input, inputs)}
    return feeds, [as_datum(data) for data in outputs]


def check_run(case, fallback=False):
    feeds, outputs = data_of(case)
    got = shapestep.load(case.model).run(feeds, fallback=fallback).outputs
    assert_same(list(got.values()), outputs, case.rtol, case.atol)


def check_shapes(case):
    """As declared, with every dim symbolic, and with the small integer inputs given as values."""
    feeds, outputs = data_of(case)
    model = shapestep.load(case.model)
    arrays = {name: x for name, x in feeds.items() if isinstance(x, np.ndarray)}
    values = {name: x for name, x in arrays.items() if x.dtype.kind == "i" and x.ndim <= 1}
    symbolic = made_symbolic(model, feeds)
    for variant in (model, symbolic, symbolic.override(values=values)):
        assert_shapes_hold(variant, feeds, outputs)


def failure_of(check, case):
    try:
        check(case)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:260]}"
    return None


def main(ops):
    chosen = [c for c in cases() if not ops or {node.op_type for node in c.model.graph.node} <= set(ops)]
    for check in (check_run, check_shapes):
        failures = {case.name: failure for case in chosen if (failure := failure_of(check, case))}
        for name, failure in failures.items():
            print(f"{check.__name__} {name}: {failure}")
        print(f"{check.__name__}: {len(chosen) - len(failures)} of {len(chosen)} hold")


if __name__ == "__main__":
    main(sys.argv[1:])
