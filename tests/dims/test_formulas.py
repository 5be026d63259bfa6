import math
import operator
import pickle

import numpy as np
import pytest

from shapestep import dims
from shapestep.dims import (
    ceil,
    eq,
    evaluate,
    f32,
    floor,
    maximum,
    minimum,
    parse_condition,
    parse_dim,
    symbol,
)
from shapestep.errors import UsageError
from support.formulas import grid, python_value, random_condition, random_dim, randomized

n, m = symbol("n"), symbol("m")


@randomized(200)
def test_a_formula_means_what_python_means_and_prints_so(rng):
    kind, parse = rng.choice([(random_dim, parse_dim), (random_condition, parse_condition)])
    text = kind(rng, ["a", "b"], 3)
    formula = parse(text)
    again = parse(str(formula))
    for sizes in grid("ab"):
        want = python_value(text, sizes)
        assert (evaluate(formula, sizes), python_value(formula, sizes), evaluate(again, sizes)) == (want,) * 3
    assert pickle.loads(pickle.dumps(formula)) == formula


@randomized(80)
def test_substitution_commutes_with_evaluation(rng):
    text, inner = random_dim(rng, ["a", "b"], 3), f"max({random_dim(rng, ['a', 'b'], 1)}, 0)"
    formula = dims.substitute(parse_dim(text), {"a": parse_dim(inner)})
    for sizes in grid("ab"):
        assert python_value(formula, sizes) == python_value(text, sizes | {"a": python_value(inner, sizes)})


@randomized(40)
def test_functions_without_a_python_spelling_match_arithmetic(rng):
    a, b = (parse_dim(random_dim(rng, ["a", "b"], 2)) for _ in range(2))
    factor = rng.choice([0.5, 0.25, 0.3, -1.5, 1.0])
    cases = [
        (dims.absolute(a), lambda x, y: abs(x)),
        (dims.clamp(a, 1, b), lambda x, y: min(max(x, 1), y)),
        (dims.trunc(dims.to_real(a) * factor), lambda x, y: int(x * factor)),
        (dims.round_half_even(dims.to_real(a) * factor), lambda x, y: round(x * factor)),
        (floor(dims.real_min(dims.to_real(a) * factor, b)), lambda x, y: math.floor(min(x * factor, y))),
        (ceil(dims.real_max(-dims.to_real(a), b, 0.3)), lambda x, y: math.ceil(max(-x, y, 0.3))),
        (dims.can_broadcast(a, b), lambda x, y: x == y or 1 in (x, y)),
        (dims.implies(a > 2, dims.ne(b, 1)), lambda x, y: x <= 2 or y != 1),
        (dims.product([a, 2, b]) + dims.total([a, 2, b]), lambda x, y: 2 * x * y + x + 2 + y),
    ]
    if b != 0:
        cases += [(dims.ceil_div(a, b), lambda x, y: math.ceil(x / y)), (a % b, operator.mod)]
        cases += [(dims.trunc_div(a, b), lambda x, y: int(x / y)), (a // b, operator.floordiv)]
    for sizes in grid("ab", (0, 1, 2, 5, 10)):
        x, y = evaluate(a, sizes), evaluate(b, sizes)
        for formula, want in cases if y else cases[:9]:
            assert python_value(formula, sizes) == want(x, y)


def test_seven_convolutions_become_one_division():
    length = symbol("samples")
    for kernel, stride in zip((10, 3, 3, 3, 3, 2, 2), (5, 2, 2, 2, 2, 2, 2)):
        length = (length - kernel) // stride + 1
    assert (str(length), str(length >= 1)) == ("(samples - 80) // 320", "samples >= 400")


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("n + (-n) % 4", "4 * ((n + 3) // 4)"),
        ("(n + (-n) % 4) % 4", "0"),
        ("batch * seq * 64 // (batch * 16)", "4 * seq"),
        ("(a * b + a * c) // (b + c)", "a"),
        ("a * b * 8 // 4", "2 * a * b"),
        ("seq + past", "past + seq"),
        ("2 * batch * seq + 2 * past * batch", "2 * batch * (past + seq)"),
        ("H // 2 // 16 * 2", "2 * (H // 32)"),
        ("broadcast(broadcast(a, b), a)", "broadcast(a, b)"),
        ("min(n, max(n, 0))", "n"),
        ("min(n, max(n, m))", "n"),
        ("min(n + m, 9223372036854775807)", "m + n"),
        ("1 if n == -1 else n", "n"),
        ("0 if n == 0 else n", "n"),
        ("1 if n == 1 else n", "n"),
        ("n if n < m else m", "min(m, n)"),
        ("floor(f32(f32(H) * 2.0))", "2 * H"),
        ("floor(f32(f32(H) * 0.5))", "H // 2"),
        ("floor(f32(f32(H) * 0.3))", "floor(f32(f32(H) * 0.3))"),
    ],
)
def test_dims_take_their_plain_form(text, plain):
    assert str(parse_dim(text)) == plain


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("32 * (H // 32) == H", "H % 32 == 0"),
        ("n * m == 0", "m == 0 or n == 0"),
        ("max(n - 4, 0) <= n", "True"),
        ("seq == min(seq, 128) or seq == 1 or min(seq, 128) == 1", "seq <= 128"),
        ("past + seq == total", "total == past + seq"),
        ("n % m == 0 and m != 0", "m >= 1 and n % m == 0"),
    ],
)
def test_conditions_take_their_plain_form(text, plain):
    assert str(parse_condition(text)) == plain


def test_float32_rounding_is_kept():
    scale = float(np.float32(1 / 7680))
    patches = ceil(f32(f32(n) * scale))
    assert evaluate(patches, {"n": 23040}) == np.ceil(np.float32(23040) * np.float32(scale)) == 4


def test_a_constant_formula_is_a_plain_int():
    assert [type(x) for x in (n - n, (n + np.int64(2)) - n, minimum(n, 0), dims.trunc(f32(3)))] == [int] * 4


def test_a_formula_has_no_truth_value():
    for formula in (n, n > 3, eq(n, m)):
        with pytest.raises(TypeError, match="no truth value"):
            bool(formula)


def test_formulas_work_with_numpy():
    assert list(np.array([n, 2], object) * m) == [n * m, 2 * m]
    assert (np.int64(3) < n, np.int32(3) - n, maximum(np.int64(3), n)) == (n >= 4, 3 - n, maximum(n, 3))


def test_a_huge_product_is_not_multiplied_out():
    sums = [symbol(f"a{i}") + symbol(f"b{i}") for i in range(40)]
    formula = dims.product(sums)
    assert evaluate(formula, dict.fromkeys(dims.symbols_of(formula), 1)) == 2**40


def test_evaluation_names_the_missing_symbol():
    with pytest.raises(UsageError, match="until m has a size"):
        evaluate(n + m, {"n": 1})


def test_shapes_print_as_lists():
    assert [dims.format_shape(shape) for shape in ((n, 3), (), None)] == ["[n, 3]", "[]", "?"]


def test_long_shared_parts_are_shown_once_under_a_name():
    patches = ceil(f32(f32(maximum(n, 15600) - 15600) * 0.00013)) + 1
    short = dims.abbreviate([patches, 96 * patches, n + 1, n + 1], name_for={patches: "patches"}.get)
    assert short.definitions == [("patches", str(patches))]
    assert [short.show(x) for x in (96 * patches, m * patches, 7)] == ["96 * patches", "m * patches", "7"]


@randomized(40)
def test_abbreviations_keep_the_meaning(rng):
    shared = [f"({random_dim(rng, ['a', 'b'], 3)})" for _ in range(2)]
    texts = [random_dim(rng, [*shared, "a"], 1) for _ in range(4)]
    formulas = [parse_dim(text) for text in texts]
    short = dims.abbreviate(formulas)
    for sizes in grid("ab", (0, 1, 5)):
        for name, definition in short.definitions:
            sizes[name] = python_value(definition, sizes)
        assert [python_value(short.show(x), sizes) for x in formulas] == [
            python_value(x, sizes) for x in texts
        ]
