"""Contents for the small inputs that decide shapes, such as axes and targets, checked by inference."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from shapestep.dims import Shape, substitute
from shapestep.execute.inputs.integer_uses import integer_uses
from shapestep.infer import Inference
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array

_LONGEST = 8
_MOST_INPUTS = 5
_MOST_ATTEMPTS = 64


def valid_steering(
    inference: Inference, generated: Mapping[Value, Datum], sizes: Mapping[str, int]
) -> dict[Value, Array]:
    """Replacements for such inputs with which the model is valid and, if possible, no output is empty."""
    candidates = {
        value: list(_candidates(datum, steered, sizes))
        for value, datum in generated.items()
        if isinstance(datum, np.ndarray) and datum.dtype.kind == "i" and datum.ndim <= 1
        if value.name not in inference.value_symbols
        if datum.size <= _LONGEST and inference.inputs.fact(value).is_small
        if (steered := integer_uses(inference, value).steered)
    }
    if not candidates or len(candidates) > _MOST_INPUTS:
        return {}
    sized = inference.inputs.override(dims={n: sizes[n] for n in inference.free_symbols if n in sizes})
    valid: dict[Value, Array] = {}
    ranks = sorted(itertools.product(*(range(len(arrays)) for arrays in candidates.values())), key=sum)
    for choice in ranks[:_MOST_ATTEMPTS]:
        chosen = {value: arrays[rank] for (value, arrays), rank in zip(candidates.items(), choice)}
        attempt = inference.at(sized.override(values={value.name: array for value, array in chosen.items()}))
        if not attempt.errors:
            if not any(0 in (attempt.shape(output) or ()) for output in inference.module.graph.outputs):
                return chosen
            valid = valid or chosen
    return valid


def _candidates(drawn: Array, steered: list[Shape | None], sizes: Mapping[str, int]) -> Iterator[Array]:
    """The likeliest first: what was drawn, then lists that serve as axes, targets, bounds and splits."""
    count = drawn.size
    lists: list[list[int]] = [drawn.ravel().tolist(), [*range(count)], [1] * count, [0] * count]
    dims = [substitute(dim, sizes) for dim in steered[0] or ()]
    if count and dims and len(shape := [dim for dim in dims if isinstance(dim, int)]) == len(dims):
        padded = [*[1] * (count - len(shape)), *shape]
        lists.append([*padded[: count - 1], math.prod(padded[count - 1 :])])
        lists += [[*[size // count] * (count - 1), size - size // count * (count - 1)] for size in shape]
    for numbers in dict.fromkeys(map(tuple, lists)):
        yield np.array(numbers, drawn.dtype).reshape(drawn.shape)
