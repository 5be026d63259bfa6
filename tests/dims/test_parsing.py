import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapestep.dims import identifier, parse_condition, parse_dim, symbol
from shapestep.errors import UsageError
from support.formulas import python_value, random_condition, randomized

TOKENS = "a b 0 1 -1 2.5 1e308 1e999 ( ) , + - * / // % ** < == if else and or not min floor f32 True '' [ ."


def test_numbers_and_chains_read_as_in_python():
    assert parse_dim(" 16_000\n") == 16000
    assert parse_condition("1 <= seq <= 128") == parse_condition("seq >= 1 and not seq > 128")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("n / 2", "not a whole number"),
        ("n > 2", "is a condition"),
        ("n // 0", "divides by zero"),
        ("open('x')", "malformed"),
        ("2 ** 99", "malformed"),
        ("n\0", "malformed"),
        ("min + 1", "cannot name a size"),
        ("9" * 30, "too large"),
        ("-" * 3000 + "n", "nested too deeply"),
        ("n+" * 9000 + "n", "longer than"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_bad_text_is_refused_with_a_reason(text, reason):
    with pytest.raises(UsageError, match=reason):
        parse_dim(text)


@randomized(300)
def test_only_usage_errors_come_out_of_damaged_text(rng):
    words = random_condition(rng, ["a", "b"], 2).split()
    for _ in range(rng.randint(1, 2)):
        words[rng.randrange(len(words))] = rng.choice(TOKENS.split())
    for parse in (parse_dim, parse_condition):
        with contextlib.suppress(UsageError):
            assert str(parse(" ".join(words)))


@given(st.text() | st.sampled_from(["min", "if", "None", "0", "ﬁ", "batch size"]))
def test_any_text_gives_a_name_that_reads_back(text):
    name = identifier(text)
    assert parse_dim(name) == symbol(name)
    assert python_value(name, {name: 5}) == 5
    assert identifier(text, {name}) != name
