import numpy as np
import pytest

import shapestep
from shapestep import Builder, ShapeError, UsageError

SIZES = {"vocab_size": 50, "width": 16}
IDS = np.array([[1, 49, 7, 0, 3], [2, 2, 9, 8, 1]])


def tiny_lm(seed=0):
    g = Builder("tiny_lm", seed=seed)
    x = g.embedding(g.input("ids", ["batch", "seq"], "int64"), "vocab_size", "width")
    with g.scope("block"):
        h = g.layer_norm(x)
        q, k, v = (g.linear(h, "width", name=name) for name in "qkv")
        x = x + g.attention(q, k, v, heads=4, causal=True)
        x = x + g.linear(g.linear(x, "4 * width", bias=True).gelu(), "width")
    return g.build(logits=g.linear(x, "vocab_size", name="head"))


def logits(model, ids=IDS):
    return model.run({"ids": ids}).outputs["logits"]


def test_it_infers_steps_optimizes_and_draws_without_weights():
    model = tiny_lm()
    inferred = model.infer().to_dict()
    assert inferred["diagnostics"] == []
    assert inferred["tensors"]["logits"]["shape"] == ["batch", "seq", "vocab_size"]
    assert inferred["tensors"]["block/attention/scores"]["shape"] == ["batch", 4, "seq", "seq"]
    assert model.session().go_to("logits").node.name == "head/MatMul"
    assert model.optimize().model.infer().shape("logits") == model.infer().shape("logits")
    assert "vocab_size" in model.draw()._repr_svg_()


def test_the_embedding_and_the_head_share_one_symbol():
    inference = tiny_lm().override(dims={"vocab_size": 50}).infer()
    assert inference.shape("embedding/weight")[0] == inference.shape("head/weight")[1] == 50


def test_the_saved_file_agrees_with_onnxruntime_at_any_length(in_onnxruntime):
    model = tiny_lm().override(dims=SIZES)
    for each in (model, model.optimize().model, model.with_weights().optimize().model):
        for ids in (IDS, IDS[:1, :2]):
            np.testing.assert_allclose(in_onnxruntime(each, {"ids": ids})[0], logits(model, ids), atol=1e-4)


def test_generated_inputs_feed_the_saved_file(in_onnxruntime):
    model = tiny_lm().override(dims=SIZES)
    result = model.run()
    np.testing.assert_allclose(in_onnxruntime(model, result.inputs)[0], result.outputs["logits"], atol=1e-4)


def test_weights_follow_the_seed_and_the_session_uses_them():
    model, same, other = (tiny_lm(seed).override(dims=SIZES) for seed in (1, 1, 2))
    np.testing.assert_array_equal(logits(model), logits(same))
    assert not np.allclose(logits(model), logits(other))
    session = tiny_lm(1).session()
    session.override(dims=SIZES)
    session.feed({"ids": IDS})
    np.testing.assert_array_equal(session.tensor("logits"), logits(model))


def test_unbound_symbols_are_named(tmp_path):
    model = tiny_lm().override(dims={"width": 16})
    for action in (model.run, lambda: model.save(tmp_path / "m.onnx")):
        with pytest.raises(UsageError, match=r"'embedding/weight' is \[vocab_size, 16\].*override\(dims="):
            action()
    assert not list(tmp_path.iterdir())
    assert "vocab_size" in model.session().go("run").failure


def test_a_width_that_the_heads_do_not_divide_is_refused(tmp_path):
    model = tiny_lm().override(dims={**SIZES, "width": 18, "batch": 1, "seq": 3})
    with pytest.raises(ShapeError, match="Reshape"):
        model.save(tmp_path / "m.onnx")


def test_attention_over_a_cache_is_its_definition():
    g = Builder()
    q, kv = g.input("q", [1, "new", 6]), g.input("kv", [1, "total", 6])
    model = g.build(y=g.attention(q, kv, kv, heads=2, causal=True))
    result = model.override(dims={"new": 2, "total": 5}).run()
    for head in (slice(0, 3), slice(3, 6)):
        for token in range(2):
            seen = result.inputs["kv"][0, : 4 + token, head]
            weights = np.exp(seen @ result.inputs["q"][0, token, head] / np.sqrt(3))
            expected = weights @ seen / weights.sum()
            np.testing.assert_allclose(result.outputs["y"][0, token, head], expected, atol=1e-5)


def mlp():
    f = Builder("mlp")
    return f.build(y=f.linear(f.linear(f.input("x", ["n", "width"]), "hidden").relu(), "width"))


def test_one_name_in_two_functions_is_two_symbols(in_onnxruntime):
    g = Builder()
    (a,) = g.call(mlp(), g.input("a", ["hidden", 3]), name="first")
    (b,) = g.call(mlp(), g.input("b", ["n", 5]), name="second")
    model = g.build(y=a, z=b).override(dims={"hidden": 2, "n": 9, "first_hidden": 4, "second_hidden": 7})
    inference = model.infer()
    assert [inference.shape(f"{name}/linear/MatMul") for name in ("first", "second")] == [(2, 4), (9, 7)]
    result = model.run()
    alone = mlp().override(dims={"hidden": 7}).run([result.inputs["b"]]).outputs["y"]
    np.testing.assert_allclose(in_onnxruntime(model, result.inputs)[1], alone, atol=1e-5)


def test_a_call_is_held_to_the_signature():
    g = Builder()
    with pytest.raises(UsageError, match=r"takes float32\[n, 8\] as 'x', not float32\[2, 3\]"):
        g.call(mlp().override(dims={"width": 8}), g.input("a", [2, 3]))
    with pytest.raises(UsageError, match="same opset"):
        g.call(shapestep.load("example:yamnet"))


def test_a_parameter_can_be_fed():
    g = Builder()
    model = g.build(y=g.input("x", [2]) @ g.parameter("w", [2, "n"]))
    assert model.run({"x": [1.0, 2.0], "w": np.ones((2, 3))}).outputs["y"].tolist() == [3, 3, 3]
