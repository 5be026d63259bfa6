"""The sizes at which two computations are held against each other."""

from shapestep.dims import choose_sizes
from shapestep.execute.inputs.generate import pick_sizes
from shapestep.infer import Inference

_MOST_EMPTY_TRIALS = 4


def trial_sizes(inference: Inference, *, seed: int = 0, empty: bool = False) -> list[dict[str, int]]:
    """Valid sizes for the free symbols, no two alike: the smallest, odd ones, and all different ones.

    Mixing up two axes goes unnoticed where they are equal or 1, and a wrong rounding where they are even.
    With `empty`, sizes follow that each have a symbol at 0, where the model allows it.
    """
    trials = [pick_sizes(inference, style=style, seed=seed) for style in ("smallest", "odd", "distinct")]
    names = inference.inputs.free_symbols
    for name in names[:_MOST_EMPTY_TRIALS] if empty else ():
        if sizes := choose_sizes(inference.conditions, names, fixed={name: 0}, seed=seed):
            trials.append(sizes)
    return [sizes for index, sizes in enumerate(trials) if sizes not in trials[:index]]
