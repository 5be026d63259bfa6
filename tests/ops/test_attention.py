import numpy as np
import pytest

import shapestep
from shapestep.errors import RunError
from support.accepted_sizes import assert_accepts_what_onnxruntime_does
from support.checks import assert_agrees
from support.lite import like, lite_module, to_bytes
from support.onnx_ops import (
    Const,
    assert_matches_onnxruntime,
    model_from_text,
    noise,
    one_node_model,
    run_in_onnxruntime,
)

CONTRIB = {"domain": "com.microsoft"}
GROUPED = CONTRIB | {"num_heads": 4, "kv_num_heads": 2}
TWO_HEADS = CONTRIB | {"num_heads": 2}


def int32(*numbers):
    return np.array(numbers, np.int32)


def pair(*shape):
    return noise(*shape, seed=1), noise(*shape, seed=2)


@pytest.mark.parametrize(
    ("mask", "attrs"),
    [
        (None, {"is_causal": 1}),
        (noise(3, 7), {"softcap": 2.0, "scale": 0.3}),
        (noise(2, 1, 3, 7) > -0.5, {"qk_matmul_output_mode": 3, "outputs": 4}),
    ],
)
def test_attention_shares_key_heads_and_extends_the_cache(mask, attrs):
    rest = mask, noise(2, 2, 4, 8), noise(2, 2, 4, 6)
    attrs = {"opset": 23, "outputs": 3} | attrs
    assert_matches_onnxruntime(
        "Attention", noise(2, 4, 3, 8), noise(2, 2, 3, 8), noise(2, 2, 3, 6), *rest, **attrs
    )
    merged = noise(2, 3, 32), noise(2, 3, 16), noise(2, 3, 12)
    assert_matches_onnxruntime("Attention", *merged, *rest, q_num_heads=4, kv_num_heads=2, **attrs)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("Attention", [("a", 2, "q", 4), ("b", 1, 2, 4), ("b", 1, 2, 4)], {"opset": 23}),
        ("Attention", [(1, 2, 2, 4), (1, 2, "k", 4), (1, 2, "v", 4), (2, "m")], {"opset": 23}),
        ("RotaryEmbedding", [("a", 2, "s", 4), (1, "t", 2), (1, "t", 2)], {"opset": 23}),
        ("MultiHeadAttention", [(1, "q", 8), (1, "k", 8), (1, "v", 8)], TWO_HEADS),
        (
            "GroupQueryAttention",
            [(1, "s", 32), *[(1, "s", 16)] * 2, *[(1, 2, "p", 8)] * 2, Const(int32(2)), Const(int32(3))],
            GROUPED | {"outputs": 3, "sizes": (0, 1, 2, 3, 5)},
        ),
    ],
)
def test_requirements_are_those_of_the_runtime(op, shapes, attrs):
    assert_accepts_what_onnxruntime_does(op, *shapes, **attrs)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "pairs", "attrs"),
    [
        ((2, 2, 3, 8), 4, {}),
        ((2, 3, 16), 4, {"num_heads": 2}),
        ((2, 3, 16), 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embeddings(interleaved, shape, pairs, attrs):
    x, tables, positions = noise(*shape), pair(6, pairs), np.array([[0, 1, 2], [5, 3, 3]])
    attrs = attrs | {"interleaved": interleaved}
    assert_matches_onnxruntime("RotaryEmbedding", x, *tables, positions, opset=23, **attrs)
    assert_matches_onnxruntime("RotaryEmbedding", x, positions, *tables, **attrs, **CONTRIB)
    assert_matches_onnxruntime("RotaryEmbedding", x, np.array([2]), *tables, **attrs, **CONTRIB)


def test_contrib_rotary_embedding_finds_the_heads_from_its_tables():
    assert_matches_onnxruntime("RotaryEmbedding", noise(2, 3, 16), np.array([0]), *pair(6, 2), **CONTRIB)


@pytest.mark.parametrize("position", [-1, 6])
def test_a_position_outside_the_tables_is_an_error(position):
    model, feeds = one_node_model(
        "RotaryEmbedding", noise(1, 1, 1, 4), *pair(6, 2), np.array([[position]]), opset=23
    )
    with pytest.raises(RunError, match="a row for each position"):
        shapestep.load(model).run(feeds)


@pytest.mark.parametrize(
    ("new", "past", "lengths"),
    [(3, 0, (3, 3)), (1, 4, (5, 5)), (1, 8, (3, 6)), (3, 4, (7,)), (3, 8, (5,)), (3, 8, (3, 3))],
)
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5, "scale": 0.5},
        {"local_window_size": 2},
        {"smooth_softmax": 1},
    ],
)
def test_group_query_attention_appends_or_fills_its_buffer(new, past, lengths, attrs):
    batch, total = len(lengths), Const(int32(max(lengths)))
    rest = (
        *pair(batch, 2, past, 16),
        int32(*lengths) - 1,
        total,
        *(pair(9, 8) if "do_rotary" in attrs else ()),
    )
    separate, packed = (noise(batch, new, 64), *pair(batch, new, 32)), (noise(batch, new, 128), None, None)
    for operands in (separate, packed):
        assert_matches_onnxruntime("GroupQueryAttention", *operands, *rest, outputs=3, **GROUPED, **attrs)


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_with_positions_bias_and_sinks(stage):
    operands = noise(1, 1, 64), *pair(1, 1, 32), *pair(1, 2, 4, 16), int32(4), int32(5), *pair(9, 8)
    extras = np.array([[7]]), noise(1, 4, 1, 5), noise(4)
    attrs = GROUPED | {"do_rotary": 1, "qk_output": stage, "outputs": 4}
    assert_matches_onnxruntime("GroupQueryAttention", *operands, *extras, resolved=False, **attrs)


def test_the_cache_length_follows_the_mask_of_an_exported_decoder():
    model = model_from_text("""
        g (float[1,seq,64] qkv, float[1,2,past,8] k, int32[1] last, int64[1,total] mask) => (float[] y) {
            length = Shape<start = 1>(mask)
            count = Cast<to = 6>(length)
            y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
                qkv, , , k, k, last, count
            )
        }""")
    facts = shapestep.load(model).override(dims={"total": "past + seq"}).infer().to_dict()
    assert facts["tensors"]["keys"]["shape"] == [1, 2, "past + seq", 8]


MASKS = [None, int32(5, 3), (noise(2, 5) > -0.7).astype(np.int32), (noise(2, 3, 5) > -0.7).astype(np.int32)]


@pytest.mark.parametrize("mask", [*MASKS, int32(5, 4, 0, 1), int32([1], [0])])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_projected_attention_takes_each_form_of_mask(mask, unidirectional):
    operands = noise(2, 3, 6), noise(6, 24), noise(24), mask, noise(2, 2, 2, 2, 4)
    attrs = TWO_HEADS | {"unidirectional": unidirectional, "outputs": 2}
    assert_matches_onnxruntime("Attention", *operands, atol=1e-3, **attrs)


def test_projected_attention_with_wider_values_and_a_score_bias():
    operands = noise(2, 3, 6), noise(6, 28), noise(28), None, None, noise(1, 2, 3, 3)
    assert_matches_onnxruntime("Attention", *operands, qkv_hidden_sizes=[8, 8, 12], **TWO_HEADS)


def test_quantized_attention():
    x, weights = ((noise(*shape) * 30 + 128).astype(np.uint8) for shape in ((2, 3, 6), (6, 24)))
    scale, zero = Const(0.02, "f4"), Const(128, "u1")
    assert_matches_onnxruntime(
        "QAttention", x, weights, noise(24), scale, scale, int32(3, 2), zero, zero, **TWO_HEADS
    )


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(mask, unidirectional):
    operands = noise(2, 3, 8), *pair(2, 3, 8), noise(24), mask, noise(2, 1, 3, 5), *pair(2, 2, 2, 4)
    attrs = TWO_HEADS | {"unidirectional": unidirectional, "outputs": 3}
    assert_matches_onnxruntime("MultiHeadAttention", *operands, atol=1e-3, **attrs)


def test_multi_head_attention_adds_no_bias_to_keys_that_come_by_head():
    assert_matches_onnxruntime(
        "MultiHeadAttention", noise(2, 3, 8), *pair(2, 2, 5, 4), noise(24), **TWO_HEADS
    )


def test_packed_operands_give_what_separate_ones_do():
    packed = noise(2, 3, 2, 3, 4)
    separate = one_node_model(
        "MultiHeadAttention", *(packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)), **TWO_HEADS
    )
    assert_agrees(*one_node_model("MultiHeadAttention", packed, **TWO_HEADS), run_in_onnxruntime(*separate))


def turned(x, cos, sin):
    first, second = np.split(x, 2, -1)
    return x * cos + np.concatenate([-second, first], -1) * sin


def test_circle_rope_follows_its_formula():
    x, (sin, cos) = noise(1, 2, 3, 4), pair(1, 1, 3, 4)
    neighbours = np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    for mode, expected in (("GPT_NEOX", turned(x, cos, sin)), ("GPT_J", x * cos + neighbours * sin)):
        module = lite_module("ROPE", [like(x), sin, cos], ["float32"], "circle", mode=mode)
        assert_agrees(to_bytes(module), {"x0": x}, [expected])


def test_circle_rope_is_onerts_on_tables_of_one_row():
    pytest.importorskip("onert")
    x, (sin, cos) = noise(1, 2, 3, 4), pair(1, 1, 1, 4)
    module = lite_module("ROPE", [like(x), sin, cos], [like(x)], "circle", mode="GPT_NEOX")
    assert shapestep.load(to_bytes(module)).compare(runtime="onert").finding is None


def test_circle_attention_decodes_one_token_over_its_cache():
    x, weights, (cos, sin), caches = noise(1, 1, 8), noise(4, 8, 8), pair(1, 1, 4), pair(1, 6, 2, 4)
    mask = np.where(np.arange(6) <= 3, 0, -np.inf).astype(np.float32).reshape(1, 1, 1, 6)
    query, key, value = ((w @ x.ravel()).reshape(2, 4) for w in weights[:3])
    keys = np.concatenate([caches[0][0, :3], turned(key, cos, sin)])
    values = np.concatenate([caches[1][0, :3], value[None]])
    odds = np.exp(np.einsum("hd,phd->ph", turned(query, cos, sin)[0], keys) / 2)
    expected = weights[3] @ np.einsum("ph,phd->hd", odds / odds.sum(0), values).ravel()
    inputs = [like(x), *weights, cos, sin, mask, *caches, np.array([3])]
    module = lite_module("ATTENTION", inputs, ["float32"], "circle")
    assert_agrees(to_bytes(module), {"x0": x}, [expected.reshape(1, 1, 8)])


@pytest.mark.parametrize(("new_keys", "attrs"), [(0, {}), (0, {"do_rotary": 1}), (2, {"causal": 0})])
def test_group_query_attention_over_a_shared_cache_or_in_both_directions(new_keys, attrs):
    operands = (
        noise(1, 2, 64),
        *pair(1, new_keys, 32),
        *pair(1, 2, 5 - new_keys, 16),
        int32(4),
        Const(int32(5)),
    )
    tables = pair(9, 8) if "do_rotary" in attrs else ()
    assert_matches_onnxruntime("GroupQueryAttention", *operands, *tables, outputs=3, **GROUPED, **attrs)


def test_group_query_attention_normalizes_heads_before_matching_them():
    query, (key, value), gains = noise(1, 3, 64), pair(1, 3, 32), pair(16)
    rest = None, None, int32(2), Const(int32(3))
    heads = (x.reshape(1, 3, -1, 16) for x in (query, key))
    normed = [
        (x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * g).reshape(1, 3, -1)
        for x, g in zip(heads, gains)
    ]
    plain = one_node_model("GroupQueryAttention", *normed, value, *rest, outputs=3, **GROUPED)
    fused = one_node_model(
        "GroupQueryAttention", query, key, value, *rest, *[None] * 7, *gains, outputs=3, **GROUPED
    )
    assert_agrees(*fused, run_in_onnxruntime(*plain))


def test_a_rotary_table_for_one_sample_pins_the_batch(corpus):
    facts = shapestep.load(corpus / "onnx/llama3_kv_opset23_batch.onnx").infer().to_dict()
    nodes = {need["condition"]: need["node"] for need in facts["requires"]}
    assert "RotaryEmbedding" in nodes["batch == 1"]
