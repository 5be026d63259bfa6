"""Random dynamic networks are made static, repaired, and held against the original in onnxruntime.

A repair is right or it is refused. SHAPESTEP_SEEDS=START:STOP chooses other networks, and `pytest -s`
prints how often each happened.
"""

import functools
import os
import random
from collections import Counter

import pytest

import shapestep
from shapestep import ShapeError
from support.baking import Images, Sequences
from support.onnx_ops import noise
from support.random_networks import assert_close, runtime_of
from support.rewritten import saved

SEEDS = range(*map(int, os.environ.get("SHAPESTEP_SEEDS", "0:40").split(":")))
OTHER_SIZES = {
    "batch": (1, 2, 3, 5),
    "seq": (2, 3, 5, 7, 20),
    "H": (4, 8, 13, 24, 32),
    "W": (4, 12, 16, 19, 24),
}


@functools.cache
def outcome(seed):
    rng, family = random.Random(seed), (Sequences, Images)[seed % 2]
    names = {name: name for name in family.EXPORTED}
    dynamic = family(seed, names).model
    exported = {name: rng.choice(sizes) for name, sizes in family.EXPORTED.items()}
    if dynamic.override(dims=exported).infer().errors:
        return "invalid at the exported size"
    static = shapestep.load(saved(dynamic.override(dims=exported).optimize().model))
    assert not static.inputs.free_symbols
    try:
        repaired = static.override(shapes={"x": family.input_shape(names)}).repair().model
    except ShapeError:
        return "refused"
    original, ours, compared = runtime_of(dynamic), runtime_of(repaired), 0
    for _ in range(12):
        sizes = {name: rng.choice([*OTHER_SIZES[name], exported[name]]) for name in names}
        feeds = {"x": noise(*family.input_shape(sizes))}
        if isinstance(expected := original(feeds), Exception):
            continue
        if isinstance(actual := ours(feeds), Exception):
            assert repaired.override(dims=sizes).infer().errors, (exported, sizes, actual)
        else:
            assert_close(actual, expected, (exported, sizes))
            compared += sizes != exported
    return "right" if compared else "not compared"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_repair_is_right_at_every_size_that_it_allows_or_it_is_refused(seed):
    outcome(seed)


def test_most_networks_are_repaired():
    counts = Counter(map(outcome, SEEDS))
    print(dict(counts))
    assert counts["right"] >= 3 * len(SEEDS) // 4
