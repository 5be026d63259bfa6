from itertools import pairwise

import pytest

from shapestep.dims import Solver, can_broadcast, parse_condition, parse_dim, symbol
from shapestep.dims.prover import refutes
from support.formulas import grid, python_value, random_condition, random_dim, randomized


def knowing(*facts):
    solver = Solver()
    for fact in facts:
        solver.assume(parse_condition(fact))
    return solver


@randomized(150)
def test_answers_hold_at_every_size_that_meets_the_assumptions(rng):
    names = ["a", "b", "c"][: rng.randint(1, 3)]
    parts = [*names, random_dim(rng, names, 1)]  # a shared part makes facts bear on questions
    facts = [random_condition(rng, parts, rng.randint(0, 2)) for _ in range(rng.randint(0, 3))]
    points = grid(names, [range(100), range(14), (0, 1, 2, 3, 4, 8)][len(names) - 1])
    valid = [sizes for sizes in points if all(python_value(fact, sizes) for fact in facts)]
    solver = knowing(*facts)
    assert not (solver.contradicted and valid)

    claim, size = random_condition(rng, parts, 1), random_dim(rng, parts, 2)
    verdict, plain_claim = solver.decide(parse_condition(claim)), solver.simplify(parse_condition(claim))
    (low, high), plain_size = solver.bounds(parse_dim(size)), solver.simplify(parse_dim(size))
    for sizes in valid:
        truth, value = python_value(claim, sizes), python_value(size, sizes)
        assert verdict in (None, truth)
        assert (python_value(plain_claim, sizes), python_value(plain_size, sizes)) == (truth, value)
        assert (low is None or low <= value) and (high is None or value <= high)


@randomized(300)
def test_the_prover_refutes_nothing_that_can_hold(rng):
    # The solver's own examples hide most of the prover's mistakes, so ask it directly.
    sizes = rng.choice(grid("abc", (0, 1, 2, 3, 8, 1000)))
    parts = [*"abc", random_dim(rng, "abc", 1), random_dim(rng, "ab", 1)]
    texts = [random_condition(rng, parts, rng.randint(0, 2)) for _ in range(rng.randint(1, 5))]
    true = [text if python_value(text, sizes) else f"not {text}" for text in texts]
    assert not refutes(tuple(map(parse_condition, true)))


@pytest.mark.parametrize(
    ("facts", "claim", "verdict"),
    [
        ([], "n >= 1", None),
        ([], "n // 2 + (n + 1) // 2 == n", True),
        (["H % 32 == 0"], "2 * (H // 32) == H // 16", True),
        (["H % 32 == 0"], "H % 64 == 0", None),
        (["H % 32 == 0"], "H % 8 == 3", False),
        (["total == past + seq"], "batch * total == batch * past + batch * seq", True),
        (["a == b", "b == c"], "a == c", True),
        (["count <= n", "n <= 10"], "count > 10", False),
        (["count <= n * m"], "min(count, n * m) == count", True),
        (["batch >= 1"], "batch * seq >= seq", True),
        (["m >= 1"], "n % m < m", True),
        (["a == b or a == 1 or b == 1", "a >= 2", "b >= 2"], "a == b", True),
        (["n >= 10"], "floor(f32(f32(n) * 0.3)) >= 3", True),
    ],
)
def test_claims_are_decided(facts, claim, verdict):
    assert knowing(*facts).decide(parse_condition(claim)) is verdict


@pytest.mark.parametrize(
    ("facts", "text", "plain"),
    [
        (["H % 32 == 0"], "32 * (H // 32)", "H"),
        (["H % 32 == 0"], "2 * ((H + 31) // 32)", "H // 16"),
        (["m >= 1", "n % m == 0"], "m * (n // m)", "n"),
        (["seq <= 128"], "broadcast(seq, min(seq, 128))", "seq"),
        (["batch == 1"], "2 * batch", "2 * batch"),
        (["total == past + seq"], "broadcast(past + seq, total)", "total"),
        (["a == b or a == 1 or b == 1"], "broadcast(b, a)", "broadcast(a, b)"),
        (["n == 5 or n == 1"], "broadcast(n, 5)", "5"),
        (["seq >= 1"], "batch if seq == 0 else seq", "seq"),
        ([], "n + max(400 - n, 0)", "max(n, 400)"),
        ([], "max(max(n // 2, 1) // 2, 1)", "max(n // 4, 1)"),
        ([], "n + max(400 - n, 0) + m - max(n, 400)", "m"),
    ],
)
def test_formulas_are_simplified(facts, text, plain):
    assert str(knowing(*facts).simplify(parse_dim(text))) == plain


def test_bounds_follow_from_relations():
    solver = knowing("count <= n", "3 <= n <= 100")
    assert [solver.bounds(parse_dim(x)) for x in ("count", "n - count", "m + n")] == [
        (0, 100),
        (0, 100),
        (3, None),
    ]


def test_a_fork_is_independent():
    solver, n = knowing("n >= 1"), symbol("n")
    assert solver.decide(n >= 5) is None
    fork = solver.fork()
    fork.assume(n >= 5)
    assert (solver.decide(n >= 5), fork.decide(n >= 4)) == (None, True)
    fork.assume(n <= 2)
    assert (solver.contradicted, fork.contradicted) == (False, True)


def test_many_linked_symbols_give_unknown_and_not_a_hang():
    solver, sizes = Solver(), [symbol(f"n{i}") for i in range(200)]
    for a, b in pairwise(sizes):
        solver.assume(can_broadcast(a, b))
    assert not solver.equal(sizes[0], sizes[-1])


@randomized(100)
def test_a_new_symbol_keeps_to_its_bounds_and_to_no_more(rng):
    least, most = random_dim(rng, ["a"], 1), random_dim(rng, ["a"], 1)
    solver = Solver()
    solver.introduce(symbol("k"), parse_dim(least), parse_dim(most))
    points = grid(["a", "k"], range(14))
    valid = [s for s in points if python_value(least, s) <= s["k"] <= python_value(most, s)]
    assert not (solver.contradicted and valid)
    assert solver.contradicted or solver.proves(symbol("k") <= parse_dim(most))
    claim = random_condition(rng, ["a", "k"], 1)
    verdict = solver.decide(parse_condition(claim))
    assert all(verdict in (None, python_value(claim, sizes)) for sizes in valid)


def test_bounds_that_cross_are_a_contradiction():
    solver = knowing("n <= 3")
    solver.introduce(symbol("k"), 5, symbol("n"))
    assert solver.contradicted
