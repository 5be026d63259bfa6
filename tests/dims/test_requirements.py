import numpy as np
import pytest

from shapestep.dims import choose_sizes, parse_condition, sizes_where, summarize
from support.formulas import grid, python_value, random_condition, randomized


def parsed(*texts):
    return [parse_condition(text) for text in texts]


def summary(*texts, given=()):
    return [(str(cond), blame) for cond, blame in summarize(parsed(*texts), parsed(*given))]


@randomized(50)
def test_a_summary_allows_exactly_the_same_sizes(rng):
    texts = [random_condition(rng, rng.choice(["a", "a", "b", "ab"]), 2) for _ in range(rng.randint(1, 4))]
    given = [random_condition(rng, "ab", 0) for _ in range(rng.randint(0, 1))]
    plain = [cond for cond, _ in summary(*texts, given=given)]
    for sizes in grid("ab", [*range(13), 24, 49]):
        if all(python_value(text, sizes) for text in given):
            assert all(python_value(x, sizes) for x in plain) == all(python_value(x, sizes) for x in texts)


def test_skip_connections_ask_for_a_multiple():
    joins = [f"{2**k} * (H // 32) == H // {32 >> k}" for k in range(1, 6)]
    assert summary(*joins) == [("H % 32 == 0", 4)]


def test_padded_strides_allow_a_band_below_each_multiple():
    joins = ["2 * ((H + 31) // 32) == (H + 15) // 16", "4 * ((H + 31) // 32) == (H + 7) // 8"]
    assert summary(*joins) == [("H % 32 == 0 or H % 32 >= 25", 1)]


def test_the_tightest_bound_is_blamed():
    assert summary("n >= 10", "(n - 80) // 320 >= 1", "n >= 40") == [("n >= 400", 1)]


def test_what_is_given_or_implied_is_dropped():
    assert summary("batch == 0 or seq <= 128", given=["batch >= 1"]) == [("seq <= 128", 0)]
    assert summary("a == b or a == 1 or b == 1", "a == b") == [("a == b", 1)]


def test_a_contradiction_names_the_condition_that_completes_it():
    assert summary("n >= 5", "n % 2 == 0", "n <= 5", "n <= 9") == [("False", 2)]


def test_a_guard_stays_ahead_of_its_division():
    assert summary("n // m >= 1", "m != 0") == [("m >= 1", 1), ("n // m >= 1", 0)]


@randomized(60)
def test_sizes_are_those_that_python_finds(rng):
    text = random_condition(rng, "n", 3)
    sizes = sizes_where(parsed(text), "n")
    for low in (0, 5000):
        window = range(low, low + 150)
        want = [n for n in window if python_value(text, {"n": n})]
        assert sizes.between(window[0], window[-1]) == [n for n in window if n in sizes] == want
        assert [n for n in window if python_value(sizes.restated(), {"n": n})] == want
        if len(want) >= 3:
            assert sizes.nearest(want[1]) == [want[0], want[2]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(n - 80) // 320 == 10", "3280 to 3599"),
        ("n % 32 == 0 and n > 0", "multiples of 32 from 32"),
        ("n % 32 == 0 and 0 < n < 100", "multiples of 32 from 32 up to 96"),
        ("n >= 400", "400 or more"),
        ("n * n == 49 or n == 1", "1, 7"),
        ("n * n == 50", "none"),
    ],
)
def test_sizes_are_described_in_words(text, words):
    sizes = sizes_where(parsed(text), "n")
    assert (str(sizes), sizes.exact, sizes.is_empty) == (words, True, words == "none")


def test_a_float32_formula_is_solved_exactly():
    scale = np.float32(1 / 7680)
    sizes = sizes_where(parsed(f"ceil(f32(f32(n) * {float(scale)})) == 3"), "n")
    (want,) = np.nonzero(np.ceil(np.arange(50_000, dtype="float32") * scale) == 3)
    assert (str(sizes), sizes.exact) == (f"{want[0]} to {want[-1]}", True)


def test_a_bounded_search_says_so():
    sizes = sizes_where(parsed("n * n % 7 == 2"), "n")
    assert (sizes.exact, sizes.first(3), sizes.nearest(7_000_000)) == (
        False,
        [3, 4, 10],
        [6_999_997, 7_000_003],
    )


def test_other_symbols_are_filled_in_or_ignored():
    assert str(sizes_where(parsed("n + m <= 10", "n >= k"), "n", {"m": 4})) == "0 to 6"


@randomized(40)
def test_chosen_sizes_meet_the_conditions(rng):
    texts = [random_condition(rng, "ab", 1) for _ in range(rng.randint(1, 3))]
    style = rng.choice(["smallest", "odd", "distinct"])
    sizes = choose_sizes(parsed(*texts), ["a", "b"], style=style, seed=rng.randrange(3))
    if sizes is None:
        assert not any(all(python_value(text, point) for text in texts) for point in grid("ab"))
    else:
        assert all(python_value(text, sizes) for text in texts)


def test_chosen_sizes_tell_symbols_apart_and_tie_what_broadcasts():
    needs = parsed("total == past + seq or total == 1 or past + seq == 1", "batch == 1")
    sizes = choose_sizes(needs, ["total", "batch", "past", "seq"])
    assert (sizes["total"], sizes["batch"], len(set(sizes.values()))) == (sizes["past"] + sizes["seq"], 1, 4)


def test_style_hints_and_fixed_sizes_are_followed():
    needs = parsed("H % 32 == 0", "n > m")
    assert choose_sizes(needs, "Hnm", style="smallest") == {"H": 32, "n": 2, "m": 1}
    assert choose_sizes(needs, "Hnm", hints={"H": 250}, fixed={"m": 8}) == {"H": 256, "n": 9, "m": 8}
    assert [size % 2 for size in choose_sizes(needs, "mn", style="odd").values()] == [1, 1]
    assert choose_sizes(needs, "n", fixed={"H": 5}) is None
