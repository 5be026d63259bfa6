"""The ops that onnxruntime-genai's builder writes for the CPU, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import shapestep
from shapestep.errors import UnsupportedError
from support.accepted_sizes import assert_accepts_what_onnxruntime_does
from support.checks import assert_agrees
from support.onnx_ops import Const, assert_matches_onnxruntime, noise, one_node_model, onnxruntime_session

CONTRIB = {"domain": "com.microsoft"}
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 2.0}


def matches(op, *operands, **attrs):
    assert_matches_onnxruntime(op, *operands, **{"rtol": 1e-3, "atol": 1e-4} | CONTRIB | attrs)


def int32(*numbers):
    return np.array(numbers, np.int32)


def codes(*shape):
    return Const(np.random.default_rng(shape).integers(256, size=shape), np.uint8)


def scales(*shape):
    return Const(np.abs(noise(*shape)) / 50 + 0.01)


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize(
    "attrs",
    [*({"activation_type": name} for name in ("relu", "gelu", "silu", "identity")), SWIGLU, CLAMPED],
)
def test_moe_mixes_the_best_experts(attrs, normalize):
    rows = 6 * (2 if "swiglu_fusion" in attrs else 1)
    layers = noise(4, rows, 8), noise(4, rows), noise(4, 8, 6), noise(4, 8)
    matches("MoE", noise(2, 3, 8), noise(6, 4), *layers, k=2, normalize_routing_weights=normalize, **attrs)


def test_moe_reads_the_transposed_shapes_of_older_files():
    matches("MoE", noise(5, 8), noise(5, 4), noise(4, 8, 6), None, noise(4, 6, 8), k=2)


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize(
    ("bits", "block", "zero_points", "attrs"),
    [
        (4, 0, False, CLAMPED),
        (8, 0, False, SWIGLU),
        (4, 0, True, SWIGLU),
        (4, 16, False, SWIGLU),
        (4, 16, True, SWIGLU),
        (2, 16, False, SWIGLU),
        (4, 0, False, {"activation_type": "silu"}),
        (4, 0, False, {"activation_type": "relu"}),
    ],
)
def test_qmoe_unpacks_its_experts(bits, block, zero_points, attrs, normalize):
    def layer(rows, columns):
        each = (columns // block,) if block else ()
        zeros = codes(4, rows, -(-each[0] * bits // 8)) if block else codes(4, rows * bits // 8)
        return codes(4, rows, columns * bits // 8), scales(4, rows, *each), Const(noise(4, rows)), zeros

    up, down = layer(64 * (2 if "swiglu_fusion" in attrs else 1), 32), layer(32, 64)
    zeros = (None, None, None, up[3], down[3]) if zero_points else ()
    attrs = attrs | {"expert_weight_bits": bits, "normalize_routing_weights": normalize}
    attrs |= {"block_size": block} if block else {}
    matches("QMoE", noise(1, 5, 32), noise(5, 4), *up[:3], *down[:3], *zeros, k=2, atol=2e-3, **attrs)


@pytest.mark.parametrize("normalize", [0, 1])
def test_qmoe_can_take_its_shares_from_a_second_router(normalize):
    layers = codes(4, 32, 8), scales(4, 32), None, codes(4, 16, 8), scales(4, 16), *[None] * 7
    attrs = SWIGLU | {"k": 2, "normalize_routing_weights": normalize}
    matches("QMoE", noise(5, 16), noise(5, 4), *layers, np.abs(noise(5, 4, seed=1)), **attrs)


def test_a_form_that_only_gpus_run_has_shapes_and_is_refused_by_name():
    layers = noise(4, 6, 8), None, noise(4, 8, 6), None, noise(4, 6, 8)
    proto, feeds = one_node_model("MoE", noise(5, 8), noise(5, 4), *layers, **CONTRIB)
    assert shapestep.load(proto).infer().shape("y0") == (5, 8)
    with pytest.raises(UnsupportedError, match="a separate gate layer"):
        shapestep.load(proto).run(feeds)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("queries", "keys", "values", "decays"), [(2, 2, 2, 1), (4, 2, 2, 4), (2, 2, 4, 1)])
def test_linear_attention_carries_its_state(rule, queries, keys, values, decays):
    operands = noise(2, 3, queries * 4), noise(2, 3, keys * 4, seed=1) / 2, noise(2, 3, values * 5)
    decay = -np.abs(noise(2, 3, values * decays)) if "gated" in rule else None
    rate = np.abs(noise(2, 3, values if decays == 1 else 1, seed=1)) if "delta" in rule else None
    attrs = {"q_num_heads": queries, "kv_num_heads": values, "update_rule": rule, "outputs": 2}
    matches("LinearAttention", *operands, noise(2, values, 4, 5), decay, rate, **attrs)
    matches("LinearAttention", *operands, None, decay, rate, scale=0.5, **attrs)


@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"update_rule": "gated", "scale": 0.3},
        {"gate_activation": "softplus", "beta_activation": "sigmoid", "qk_l2_norm": 1},
        {"gate_activation": "sigmoid", "gate_lower_bound": -2.0},
    ],
)
@pytest.mark.parametrize(("tokens", "offsets"), [((2, 3), None), ((6,), None), ((6,), int32(0, 2, 6))])
def test_gated_delta_net_in_each_layout(tokens, offsets, attrs):
    query, key, value = noise(*tokens, 2, 4), noise(*tokens, 2, 4, seed=1) / 2, noise(*tokens, 4, 5)
    decay = -np.abs(noise(*tokens, 4, *[4] * ("gate_lower_bound" in attrs)))
    rate = None if "update_rule" in attrs else np.abs(noise(*tokens, 4, seed=1))
    rest = (
        offsets,
        decay,
        rate,
        noise(2, 4, 5, 4),
        *[noise(4), noise(4, seed=1)] * ("gate_activation" in attrs),
    )
    matches("GatedDeltaNet", query, key, value, *rest, outputs=2, **attrs)
    packed = np.concatenate([x.reshape(*tokens, -1) for x in (query, key, value)], -1)
    matches("GatedDeltaNet", packed, None, None, *rest, outputs=2, **attrs)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_gates(dtype):
    x, y = noise(2, 3, 8, dtype=dtype), noise(2, 3, 8, dtype=dtype, seed=1)
    close = {"rtol": 5e-3, "atol": 2e-3} if dtype == "float16" else {}
    matches("GatedAdd", x, y, noise(2, 3, 1, dtype=dtype), **close)
    matches("LinearAttentionGate", x, noise(8), noise(8, seed=1), y, outputs=2, **close)
    for activation in ("silu", "sigmoid"):
        matches("GatedRMSNorm", x, noise(4, dtype=dtype), y, activation=activation, epsilon=0.1, **close)


def test_causal_convolution_in_both_layouts():
    filters, attrs = (noise(6, 1, 3), noise(6)), {"outputs": 2, "activation": "silu"}
    matches("CausalConvWithState", noise(2, 6, 5), *filters, noise(2, 6, 4), dilation=2, **attrs)
    matches("CausalConvWithState", noise(2, 1, 2, 3), *filters, noise(2, 2, 2, 3), channels_last=1, **attrs)


@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"mrope_layout": 1, "interleaved": 1},
        {"mrope_layout": 1, "scale": 0.5, "rotary_embedding_dim": 14},
    ],
)
def test_multimodal_rotary_embedding(attrs):
    positions, tables = (
        np.random.default_rng(0).integers(6, size=(3, 2, 5)),
        (noise(6, 7), noise(6, 7, seed=1)),
    )
    size, attrs = 16 if "scale" in attrs else 14, attrs | {"mrope_section": [4, 2, 1], "num_heads": 2}
    matches("MRotaryEmbedding", noise(2, 5, 2 * size), positions, *tables, **attrs)
    matches("MRotaryEmbedding", noise(2, 2, 5, size), positions, *tables, **attrs)


@pytest.mark.parametrize(("new", "used"), [(1, 0), (1, 3), (3, 0), (2, 2)])
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention_writes_into_a_shared_cache(new, used, causal):
    fresh, caches = (
        [noise(2, new, 8, seed=i) for i in range(3)],
        [noise(2, 2, 5, 4, seed=i) for i in range(2)],
    )
    rest = noise(24), None, noise(1, 2, new, used + new), *caches, int32(used)
    matches("MultiHeadAttention", *fresh, *rest, num_heads=2, unidirectional=causal, outputs=3)


def test_multi_head_attention_follows_beams_through_a_shared_cache():
    fresh, caches = [noise(4, 1, 8, seed=i) for i in range(3)], [noise(4, 2, 5, 4, seed=i) for i in range(2)]
    beams = np.random.default_rng(0).integers(2, size=(2, 2, 5), dtype=np.int32)
    matches("MultiHeadAttention", *fresh, None, None, None, *caches, int32(3), beams, num_heads=2, outputs=3)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("MoE", [("b", "s", 4), ("t", 3), Const(noise(3, 6, 4)), None, Const(noise(3, 4, 6))], {}),
        ("MoE", [(1, 2), (1, 2), (2, "up", 2), (2, "bias"), (2, 2, "down")], {}),
        ("GatedAdd", [("a", 2), ("b", 2), ("c", 1)], {}),
        ("GatedRMSNorm", [(2, "a"), Const(noise(2)), (2, "b")], {}),
        ("CausalConvWithState", [("a", 2, "s"), Const(noise(2, 1, 3)), None, ("b", 2, 2)], {"outputs": 2}),
        (
            "LinearAttention",
            [("a", "s", 4), ("a", "t", 4), ("a", "s", 4), ("b", 2, 2, 2)],
            {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear", "outputs": 2},
        ),
        (
            "MultiHeadAttention",
            [*[(1, "s", 4)] * 3, None, None, None, *[(1, 2, "room", 2)] * 2, Const(int32(1))],
            {"num_heads": 2, "outputs": 3},
        ),
    ],
)
def test_the_requirements_are_onnxruntimes(op, shapes, attrs):
    assert_accepts_what_onnxruntime_does(op, *shapes, sizes=(1, 2, 3), **CONTRIB | attrs)


@pytest.mark.parametrize(("new", "total"), [(40, 40), (1, 37)])
def test_sparse_attention_sees_only_its_blocks(new, total):
    fresh = noise(2, new, 64), noise(2, new, 32), noise(2, new, 32, seed=1)
    caches = [noise(2, 2, 48, 16, seed=seed) for seed in range(2)]
    layouts = (
        Const([[0, 1, 3, 5], [0, 1, 2, 4]], np.int32),
        Const([[0, 0, 1, 1, 2], [0, 1, 0, 2, -1]], np.int32),
    )
    rest = Const(total, np.int32), int32(total, total), noise(48, 8), noise(48, 8, seed=1)
    attrs = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16, "do_rotary": 1, "outputs": 3}
    proto, feeds = one_node_model("SparseAttention", *fresh, *caches, *layouts, *rest, **CONTRIB | attrs)
    # Its kernel needs each cache to be written in place.
    session = onnxruntime_session(proto)
    binding = session.io_binding()
    held = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    for name, value in held.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", held["x3"])
    binding.bind_ortvalue_output("y2", held["x4"])
    session.run_with_iobinding(binding)
    assert_agrees(proto, feeds, binding.copy_outputs_to_cpu(), rtol=1e-3, atol=1e-4)
