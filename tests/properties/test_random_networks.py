"""Random networks at random sizes, 0 and 1 included, against onnxruntime.

SHAPESTEP_SEEDS=START:STOP chooses other networks than the usual ones.
"""

import functools
import os
from dataclasses import replace

import pytest

from shapestep import Model
from shapestep.infer import Inputs
from shapestep.passes import PASSES
from support.checks import assert_shapes_hold, is_allowed
from support.random_networks import assert_close, random_feeds, random_network, runtime_of

SEEDS = range(*map(int, os.environ.get("SHAPESTEP_SEEDS", "0:60").split(":")))
TRIALS = 6


def with_every_tensor_an_output(model):
    graph = model.module.graph
    outputs = tuple(value for node in graph.nodes for value in node.results) or graph.outputs
    return Model(Inputs.of(model.module.with_graph(replace(graph, outputs=outputs))))


def shapes_of(feeds):
    return {name: array.shape for name, array in feeds.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_shapes_requirements_and_numbers_are_onnxruntimes(seed):
    network, rng = random_network(seed)
    model = with_every_tensor_an_output(network)
    run, facts = runtime_of(model), model.infer().to_dict()
    for feeds in (random_feeds(model, rng) for _ in range(TRIALS)):
        expected, where = run(feeds), shapes_of(feeds)
        if isinstance(expected, Exception):
            assert model.infer().data_symbols or not is_allowed(facts, feeds), (where, expected)
        elif is_allowed(facts, feeds) or all(array.size for array in (*feeds.values(), *expected)):
            # onnxruntime lets some empty tensors through unchecked, such as the parts of a Concat.
            assert_shapes_hold(model, feeds, expected)
            assert_close(model.run(feeds, fallback=False).outputs.values(), expected, where)


@functools.cache
def rewrites_checked(seed):
    """Optimize one network, hold it against onnxruntime, and count the rewrites that this covered."""
    model, rng = random_network(seed)
    passes = rng.sample(sorted(PASSES), rng.randint(len(PASSES) // 2, len(PASSES)))
    before, facts = runtime_of(model), model.infer().to_dict()
    allowed = [feeds for _ in range(2 * TRIALS) if is_allowed(facts, feeds := random_feeds(model, rng))]
    trials = [(feeds, outputs) for feeds in allowed if not isinstance(outputs := before(feeds), Exception)]
    if not trials:
        return 0
    result = model.optimize(passes)
    after = runtime_of(result.model)
    for feeds, expected in trials:
        actual = after(feeds)
        assert not isinstance(actual, Exception), (shapes_of(feeds), actual)
        assert_close(actual, expected, shapes_of(feeds))
    return len(result.steps)


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_in_any_order_keep_the_results_at_every_valid_size(seed):
    rewrites_checked(seed)


def test_most_networks_are_rewritten_and_then_run():
    assert sum(rewrites_checked(seed) > 0 for seed in SEEDS) > len(SEEDS) / 2
