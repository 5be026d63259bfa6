"""Tiny torch.export programs of our own, with torch's answers. `make.py` makes them from the probes."""

import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent
PROGRAMS = sorted(path.name.removesuffix(".pt2") for path in FOLDER.glob("*.pt2"))
"""Each as it was exported, and as NAME.core after `run_decompositions()`."""


def path_of(program):
    return FOLDER / f"{program}.pt2"


def cases_of(program):
    """For each size, a list of inputs and the list of outputs that torch gave."""
    with np.load(FOLDER / f"{program.removesuffix('.core')}.npz") as stored:
        cases, elements = json.loads(stored["cases"].item()), iter(stored["elements"])

    def array(dtype, shape):
        flat = np.fromiter(elements, np.float32, math.prod(shape))
        return flat.reshape(shape).astype(getattr(ml_dtypes, dtype, dtype))

    return [[[array(*each) for each in side] for side in case] for case in cases]
