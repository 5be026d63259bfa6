"""Random formulas as Python text, with Python itself as the judge of what they mean."""

import functools
import itertools
import os

from hypothesis import given, settings
from hypothesis import strategies as st

from support.checks import FORMULA_NAMES


def randomized(examples):
    """Run a test on seeded `random.Random`s. SHAPESTEP_THOROUGH=50 runs 50 times as many."""
    count = examples * int(os.environ.get("SHAPESTEP_THOROUGH", "1"))
    return lambda test: settings(max_examples=count)(given(rng=st.randoms(use_true_random=True))(test))


@functools.lru_cache(maxsize=256)
def _compiled(text):
    return compile(text, "<formula>", "eval")


def python_value(formula, sizes):
    return eval(_compiled(str(formula)), FORMULA_NAMES, sizes)


def grid(names, sizes=(0, 1, 2, 3, 4, 7, 12)):
    return [dict(zip(names, point)) for point in itertools.product(sizes, repeat=len(names))]


def random_dim(rng, names, depth):
    """Every division by a formula is guarded, so the text has a value at all sizes."""
    if depth <= 0:
        return rng.choice(names) if rng.random() < 0.7 else str(rng.choice([-1, 0, 1, 1, 2, 3, 4, 7]))
    a, b = (random_dim(rng, names, depth - rng.choice([1, 1, 2])) for _ in range(2))
    k = rng.choice([2, 2, 3, 4, 4, 6, 8, -2])
    factor = rng.choice([0.5, 1.5, 2.0, 0.25, 0.3, 1 / 3, -0.7])
    if rng.random() < 0.1:
        return f"({a} if {random_condition(rng, names, depth - 1)} else {b})"
    return rng.choice(
        [
            *[f"({a} + {b})", f"({a} - {b})", f"({a} // {k})", f"({k} * {a})"] * 2,
            f"({a} * {b})",
            f"({a} % {k})",
            f"(({a} + {rng.randint(-5, 5)}) // {k})",
            f"({a} {rng.choice(['//', '%'])} {b} if {b} != 0 else 1)",
            f"({a} // max({b}, 1))",
            f"min({a}, {b})",
            f"max({a}, {b})",
            f"broadcast({a}, {b})",
            f"{rng.choice(['floor', 'ceil'])}(f32(f32({a} % 1000) {rng.choice('*/+')} {factor}))",
            f"{rng.choice(['floor', 'ceil'])}({a} {rng.choice('*/')} {factor})",
        ]
    )


def random_condition(rng, names, depth):
    if depth > 0 and rng.random() < 0.3:
        a, b = (random_condition(rng, names, depth - 1) for _ in range(2))
        return rng.choice([f"({a} and {b})", f"({a} or {b})", f"({a} or {b})", f"(not {a})"])
    a, b = random_dim(rng, names, depth), random_dim(rng, names, rng.randint(0, depth))
    op = rng.choice(["==", "==", "!=", "<", "<=", ">", ">="])
    return rng.choice(
        [
            *[f"({a} {op} {b})"] * 6,
            f"({a} % {rng.choice([2, 4, 6])} == 0)",
            f"({a} == {b} or {a} == 1 or {b} == 1)",
            f"({b} == 0 or {a} % {b} == 0)",
            f"({a} * 0.3 {op} {b})",
        ]
    )
