import numpy as np
import pytest

import shapestep
from shapestep import UsageError
from shapestep.infer.shape_text import split_shape
from support.onnx_ops import model_from_text


@pytest.fixture
def cache():
    return shapestep.load(
        model_from_text("""
        g (float[batch,seq] new, float[batch,past] old, float[batch,total] mask) => (float[] y) {
            joined = Concat<axis=1>(old, new)
            y = Mul(joined, mask)
        }""")
    )


def inputs_of(model):
    return model.infer().to_dict()["inputs"]


def shape_of(model, name="y"):
    return model.infer().to_dict()["tensors"][name]["shape"]


def test_a_size_given_to_one_input_reaches_the_others_that_share_its_symbol(cache):
    assert inputs_of(cache.override(shapes={"new": [2, 3]})) == {
        "new": [2, 3],
        "old": [2, "past"],
        "mask": [2, "total"],
    }


def test_a_size_can_be_set_free_again(cache):
    fixed = cache.override(dims={"seq": 7, "batch": 1})
    assert inputs_of(fixed.override(dims={"seq": None}))["new"] == [1, "seq"]
    assert inputs_of(fixed.override(shapes={"new": "?,-1"}))["new"] == ["batch", "seq"]


def test_an_override_leaves_the_original_alone(cache):
    cache.override(dims={"seq": 7})
    assert inputs_of(cache)["new"] == ["batch", "seq"]


def test_dims_that_meet_stay_exact_until_they_are_tied(cache):
    assert "broadcast" in shape_of(cache)[1]
    assert {name: str(dim) for name, dim in cache.infer().ties.items()} == {"total": "past + seq"}
    tied = cache.override(dims=cache.infer().ties)
    assert shape_of(tied) == ["batch", "past + seq"]
    assert shape_of(tied.override(dims={"past": 4, "seq": 3})) == ["batch", 7]


def test_a_renamed_symbol_answers_to_its_new_name(cache):
    renamed = cache.override(dims={"seq": "tokens"})
    assert inputs_of(renamed)["new"] == ["batch", "tokens"]
    assert inputs_of(renamed.override(dims={"tokens": 5}))["new"] == ["batch", 5]
    assert inputs_of(renamed.override(shapes={"new": [1, 5]}).override(dims={"tokens": None}))["new"] == [
        1,
        "tokens",
    ]


def test_symbols_can_swap_places(cache):
    assert inputs_of(cache.override(shapes={"new": ["seq", "batch"]}))["new"] == ["seq", "batch"]


def test_two_inputs_may_disagree_on_a_dim_that_shares_a_name(cache):
    model = cache.override(shapes={"new": [2, 3], "old": [2, 1], "mask": [1, 4]})
    assert (inputs_of(model)["mask"], shape_of(model)) == ([1, 4], [2, 4])


def test_an_assumption_simplifies_formulas():
    model = shapestep.load(
        model_from_text("""
        g (float[n] x) => (float[] y) <int64[1] start = {0}, int64[1] end = {8}>
        { y = Slice(x, start, end) }""")
    )
    assert shape_of(model) == ["min(n, 8)"]
    assert shape_of(model.override(assume=["n <= 8"])) == ["n"]
    broken = model.override(assume="n <= 8", dims={"n": 9}).infer()
    assert [error.message for error in broken.errors] == ["The assumption n <= 8 is false at n=9."]


def test_a_value_resolves_a_shape_that_depends_on_it():
    model = shapestep.load(
        model_from_text("""
        g (int64 limit) => (int64[] y) <int64 start = {2}, int64 step = {3}>
        { y = Range(start, limit, step) }""")
    )
    assert model.infer().value_symbols == {"limit": "limit"}
    fixed = model.override(values={"limit": 12})
    assert shape_of(fixed) == [len(range(2, 12, 3))]
    assert fixed.run().outputs["y"].tolist() == list(range(2, 12, 3))
    with pytest.raises(UsageError, match="fixed to 12"):
        fixed.run({"limit": np.int64(5)})


@pytest.mark.parametrize(
    "overrides",
    [
        {"dims": {"seq": 7, "total": "past + seq"}, "assume": ["past >= 2"]},
        {"shapes": {"new": ["b", "2 * half"]}, "dims": {"half": 4}},
        {"shapes": {"new": [2, 3], "mask": [1, 4]}},
    ],
)
def test_overrides_can_be_written_down_and_applied_again(cache, overrides):
    model = cache.override(**overrides)
    assert cache.override(**model.inputs.as_overrides()).infer().to_dict() == model.infer().to_dict()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"shapes": {"nwe": [1, 2]}}, "Did you mean 'new'"),
        ({"shapes": {"new": [1]}}, r"is \[batch, seq\], so it takes 2 dims, not 1"),
        ({"shapes": {"new": [1, 2.5]}}, "2.5 is no size"),
        ({"shapes": {"new": [1, -3]}}, "Sizes go from 0"),
        ({"dims": {"length": 3}}, "Choose from 'batch', 'seq', 'past', 'total'"),
        ({"dims": {"total": "pastt + seq"}}, "Did you mean 'past'"),
        ({"dims": {"seq": "total", "total": "seq + 1"}}, "in terms of itself"),
        ({"assume": ["H % 32 == 0"]}, "no symbol named 'H'"),
        ({"dims": {"seq": "__import__('os')"}}, "__import__"),
    ],
)
def test_an_unusable_override_says_why(cache, overrides, words):
    with pytest.raises(UsageError, match=words):
        cache.override(**overrides)


@pytest.mark.parametrize(
    ("text", "dims"),
    [
        ("1,3,224,224", ["1", "3", "224", "224"]),
        ("[1, 3, H, W]", ["1", "3", "H", "W"]),
        ("1x3x224x224", ["1", "3", "224", "224"]),
        ("Nx3xHxW", ["N", "3", "H", "W"]),
        ("-1x3x?", ["-1", "3", "?"]),
        ("1 × 3", ["1", "3"]),
        ("(7,)", ["7"]),
        ("16_000", ["16_000"]),
        ("max_len", ["max_len"]),
        ("(a + b) * 2, min(a, b)", ["(a + b) * 2", "min(a, b)"]),
        ("[]", []),
    ],
)
def test_shapes_are_read_as_people_type_them(text, dims):
    assert split_shape(text) == dims
