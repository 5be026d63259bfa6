"""Every size that an error suggests for a random network runs in onnxruntime.

SHAPESTEP_SEEDS=START:STOP chooses other networks than the usual ones. With -s, the rate is printed.
"""

import os

from support.onnx_ops import noise
from support.random_networks import random_network, runtime_of

SEEDS = range(*map(int, os.environ.get("SHAPESTEP_SEEDS", "0:80").split(":")))


def test_every_suggestion_runs():
    errors = advised = tried = 0
    failed = []
    for seed in SEEDS:
        model, rng = random_network(seed)
        if not model.infer().requirements or model.infer().data_symbols:  # Data may fail at any size.
            continue
        run = runtime_of(model)
        for _ in range(4):
            sizes = {name: rng.randint(1, 9) for name in model.inputs.free_symbols}
            for error in model.override(dims=sizes).infer().errors[:1]:
                errors, advised = errors + 1, advised + bool(error.offers)
                for offer in error.offers:
                    assert all(0 < size != sizes[name] for name, size in offer.items())
                    shapes = model.override(dims={**sizes, **offer}).inputs.shapes
                    tried += 1
                    if isinstance(
                        result := run({name: noise(*dims) for name, dims in shapes.items()}), Exception
                    ):
                        failed.append((seed, sizes, offer, result))
    print(f"{advised} of {errors} errors had offers; {tried - len(failed)} of {tried} offers ran")
    assert not failed
    assert tried >= len(SEEDS) // 2
