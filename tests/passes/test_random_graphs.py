"""Random graphs, under the passes in random order, against their runtimes at every small size."""

import itertools
import os
import random

import pytest

from shapestep.passes import DEFAULT_PASSES
from support.checks import assert_same, is_allowed
from support.equivalence import feeds_at, runtime_of
from support.random_graphs import RandomGraph

GRAPHS = 40 * int(os.environ.get("SHAPESTEP_THOROUGH", "1"))


def runs_compared(model, optimized):
    facts, before, after = model.infer().to_dict(), runtime_of(model), runtime_of(optimized)
    runs = 0
    for sizes in itertools.product((0, 1, 2, 4), repeat=2):
        feeds = feeds_at(model, dict(zip("nm", sizes)))
        if not is_allowed(facts, feeds):
            continue
        try:
            expected = before(feeds)
        except Exception:  # A kernel of the runtime may refuse an empty tensor.
            continue
        try:
            assert_same(after(feeds), expected)
        except ValueError:  # LiteRT's Python binding cannot read every empty output.
            assert model.module.format == "tflite" and not all(array.size for array in expected)
        runs += 1
    return runs


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_any_order_of_passes_stopped_anywhere_keeps_the_results(format):
    runs = rewrites = 0
    for seed in range(GRAPHS):
        rng = random.Random(seed)
        model = RandomGraph(rng, format).grown(rng.randint(2, 8))
        try:
            runtime_of(model)
        except Exception:  # onnxruntime's own inference refuses some graphs.
            continue
        result = model.optimize(rng.sample(DEFAULT_PASSES, len(DEFAULT_PASSES)))
        count = len(result.steps) if seed % 3 else rng.randint(0, len(result.steps))
        print(f"seed {seed}, after {count} rewrites")
        runs += runs_compared(model, result.after(count))
        rewrites += count
    assert runs > 5 * GRAPHS and rewrites > 2 * GRAPHS
