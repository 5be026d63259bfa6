"""Suggested sizes and ties. onnxruntime says whether a suggestion runs."""

import pytest

import shapestep
from support.onnx_ops import model_from_text, noise, run_in_onnxruntime


@pytest.fixture(scope="module")
def decoder():
    return shapestep.load("example:llama_kv")


def error_at(model, **sizes):
    model = model if isinstance(model, shapestep.Model) else shapestep.load(model_from_text(model))
    return model.override(dims=sizes).infer().errors[0]


def test_a_mask_that_is_too_short_is_offered_its_length_and_nothing_else(decoder):
    error = error_at(decoder, batch=1, seq=1, past=8, total=8)
    assert error.offers == error.to_dict()["offers"] == [{"total": 9}]
    assert error.message.endswith("The model needs total >= past + seq. Nearest sizes that work: total = 9.")
    assert "attention_mask" in [value.name for value in error.cause]


def test_an_unset_batch_hides_no_error_but_an_empty_cache_is_none(decoder):
    assert error_at(decoder, seq=5, past=7, total=5).offers == [{"total": 12}]
    assert not decoder.override(dims={"seq": 5, "total": 5}).infer().errors
    assert not decoder.override(dims={"batch": 0, "seq": 5, "past": 7, "total": 5}).infer().errors


def test_alternatives_are_separate_offers():
    error = error_at("g (float[a] x, float[b] y) => (float[] z) { z = Add(x, y) }", a=3, b=5)
    assert error.offers == [{"a": 5}, {"b": 3}]
    assert error.message.endswith("a = 5; or b = 3.")


def test_sizes_that_must_move_together_are_one_offer():
    text = """g (float[a] x, float[b] y) => (float[] z) <int64[2] t = {-1, 4}, int64[1] first = {0}> {
        u = Unsqueeze(x, first) v = Unsqueeze(y, first) j = Concat<axis=0>(u, v) z = Reshape(x, t) }"""
    error = error_at(text, a=6, b=6)
    assert error.offers == [{"a": 4, "b": 4}, {"a": 8, "b": 8}]
    assert error.message.endswith("a = 4 and b = 4; or a = 8 and b = 8.")


def test_zero_is_neither_offered_nor_blamed():
    text = """g (float[n, t] x) => (float[] y) <int64[1] two = {2}> {
        rows = Shape<end=1>(x) length = Shape<start=1>(x) half = Div(length, two)
        target = Concat<axis=0>(rows, half, two) y = Reshape(x, target) }"""
    error = error_at(text, n=1, t=7)
    assert error.offers == [{"t": 6}, {"t": 8}]
    assert "n == 0" not in error.message and "size n" not in error.message


def test_nothing_is_offered_if_the_model_fails_there_too():
    text = """g (float[n] x, float[3] p, float[4] q) => (float[] y, float[] z) <int64[2] t = {-1, 2}> {
        y = Reshape(x, t) z = Add(p, q) }"""
    assert not error_at(text, n=5).offers


def test_a_failure_in_a_loop_is_named_there_without_an_invented_symbol():
    text = """g (float[n, 8] x) => (float[] ys) {
        count = Shape<end=1>(x) trips = Squeeze(count)
        [loop] ys = Loop(trips, "") <body = b (int64 i, bool c) => (bool more, float[] y) {
            more = Identity(c) row = Gather(x, i)
            w = Constant<value = float[8] {1, 2, 3, 4, 5, 6, 7, 8}>() [inner] y = MatMul(row, w) }> }"""
    model = shapestep.load(model_from_text(text))
    for rows in ("n", 3):
        (error,) = model.override(shapes={"x": [rows, 7]}).infer().errors
        assert error.node.name == "inner"
        assert "Loop 'loop'" in error.message and "x.shape[1] == 8" in error.message
        assert "x_dim1" not in error.message


def test_a_mask_that_must_cover_the_cache_is_a_tie(decoder):
    assert {name: str(dim) for name, dim in decoder.infer().ties.items()} == {"total": "past + seq"}
    assert not decoder.override(dims=decoder.infer().ties).infer().errors


@pytest.mark.parametrize(("body", "ties"), [("y = Relu(m)", {"a_plus_b": "a + b"}), ("y = MatMul(p, m)", {})])
def test_a_dim_named_by_a_formula_is_a_tie_unless_that_cannot_run(body, ties):
    proto = model_from_text(f"g (float[a] p, float[b] q, float[c] m) => (float[] y) {{ {body} }}")
    proto.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "a + b"
    assert shapestep.load(proto).infer().to_dict()["ties"] == ties


def test_a_plot_lets_a_tied_symbol_follow(decoder):
    assert set(decoder.plot("memory", against="past", between=(0, 100)).points) == set(range(101))


def test_a_plot_lets_a_required_equality_follow():
    proto = model_from_text(
        "g (float[a] x, float[b] w) => (float[] j) { j = Concat<axis=0>(x, x) y = MatMul(j, w) }"
    )
    points = shapestep.load(proto).plot("j", 0, against="a", between=(1, 9)).points
    assert points == {
        a: run_in_onnxruntime(proto, {"x": noise(a), "w": noise(2 * a)})[0].size for a in range(1, 10)
    }
