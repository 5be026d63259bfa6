"""The end of a report's `repro.py`, which follows the driver of its runtime."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np


def reproduce(load: Callable[..., Any], model: str, **options: Any) -> int:
    folder = os.path.dirname(os.path.abspath(__file__))
    data = np.load(os.path.join(folder, "repro.npz"))
    inputs = {str(name): data[f"input{i}"] for i, name in enumerate(data["input_names"])}
    expected = {i: data[f"expected{i}"] for i in range(len(data["output_names"])) if f"expected{i}" in data}
    for name, array in inputs.items():
        print(f"input    {name!r}: {describe(array)}")
    for i, array in expected.items():
        print(f"expected {str(data['output_names'][i])!r}: {describe(array)}")

    run = load(os.path.join(folder, model), lambda stage: print("stage:", stage, flush=True), **options)
    print("stage: run", flush=True)
    results = run({name: x.astype(object) if x.dtype.kind == "U" else x for name, x in inputs.items()})

    problems = []
    for i, array in expected.items():
        name, got = str(data["output_names"][i]), np.asarray(results[i])
        print(f"got      {name!r}: {describe(got)}")
        if problem := difference(array, got, float(data["allowed_errors"][i])):
            problems.append(f"WRONG: {name!r} {problem}")
    print("\n".join(problems) or "The results are as expected.")
    return int(bool(problems))


def describe(array: Any) -> str:
    return f"{array.dtype}{list(array.shape)} {np.array2string(array.ravel(), 999, 5, threshold=8)}"


def difference(expected: Any, got: Any, allowed: float) -> str | None:
    if expected.dtype.kind == "U":
        return None if np.array_equal(expected, got.astype(str)) else "has other strings"
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"is {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
    wrong = ~np.isclose(got, expected, rtol=0, atol=allowed, equal_nan=True) if allowed else got != expected
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"has {got[at]!s} at {list(at)}, not {expected[at]!s} ({wrong.sum()} of {wrong.size} elements differ)"
    )
