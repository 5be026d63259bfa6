"""The accuracy analysis names the layer that matters, says why, and gives advice that holds."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from typer.testing import CliRunner

from shapestep import UsageError, load
from shapestep.cli.app import app
from support.faults import named
from support.onnx_ops import noise, onnxruntime_session
from support.quantized import attention, lite_paths, onnx_paths, quantize_static, two_paths

CASES = Path(__file__).parent / "cases"
PADDED = {"x": noise(4, 12, 16), "mask": (np.arange(12) < np.c_[[12, 9, 7, 4]]).astype(np.float32)}


def pair(name):
    return load(CASES / f"{name}.good.onnx"), load(CASES / f"{name}.onnx")


def in_runtime(model, feeds):
    proto = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    return onnxruntime_session(proto).run(None, feeds)[0].astype(float).ravel()


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def sqnr(exact, actual):
    return 10 * np.log10(exact @ exact / np.sum(np.square(actual - exact)))


def rounded(scale, shape="n,16"):
    """A Tanh after a tensor, in float and with that tensor rounded to int8."""
    head, constants = (
        f"g (float[{shape}] x) => (float[] y)",
        {"s": np.array(scale, np.float32), "z": np.int8([0])[0, ...]},
    )
    body = "t = Neg(x)\n i = QuantizeLinear(t, s, z)\n r = DequantizeLinear(i, s, z)\n y = Tanh(r)"
    return load(named(f"{head} {{ t = Neg(x)\n y = Tanh(t) }}")), named(f"{head} {{ {body} }}", **constants)


def test_a_scale_that_boxes_and_scores_share_comes_first():
    good, bad = pair("shared_scale")
    result = good.accuracy(bad)
    assert result.layers[0].tensor == "Concat_7_o0" and "two ranges share" in result.layers[0].notes[0]
    assert not result.ok and result.is_generated and "were generated" in repr(result)


def test_an_overflow_names_the_pow_and_the_fault_behind_it():
    good, bad = pair("half_overflow")
    result = good.accuracy(bad)
    first, second = result.layers[:2]
    assert (first.op, second.op) == ("Pow", "ReduceMean") and "float16 overflow" in first.notes[0]
    assert first.gain_db < 1 < 40 < first.joint_gain_db
    assert result.advice.argument == "node_block_list" and result.advice.cosine > 0.999
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["layers"][0]["twin_range"][1] == "inf"
    assert "shapestep accuracy" in repr(good.compare(bad))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("format", ["onnx", "tflite", "circle"])
def test_the_coarse_scale_that_matters_comes_before_the_noisier_one_that_does_not(format, seed):
    weights, x = two_paths(seed), noise(64, 16, seed=seed)
    build = onnx_paths if format == "onnx" else lambda *given: lite_paths(*given, format=format)
    result = load(build(weights)).accuracy(build(weights, x, {"loud": 30, "quiet": 120}), [x])
    layers = {layer.tensor: layer for layer in result.layers}
    assert result.layers[0] is layers["loud"] and "too coarse" in layers["loud"].notes[0]
    assert layers["quiet"].local_sqnr_db < layers["loud"].local_sqnr_db - 5
    assert layers["quiet"].gain_db < 0.5 and layers["loud"].gain_db > 10
    assert result.advice.tensors == ["loud"]
    assert result.advice.argument == ("nodes_to_exclude" if format == "onnx" else "denylisted_nodes")


def test_the_figures_are_onnxruntimes():
    weights, feeds = two_paths(0), {"x": noise(64, 16)}
    good, bad, mended = (
        onnx_paths(weights, *how) for how in ((), (feeds["x"], {"loud": 30}), (feeds["x"], {}))
    )
    exact, result = in_runtime(good, feeds), load(good).accuracy(bad, feeds)
    assert result.outputs["y"].sqnr_db == pytest.approx(sqnr(exact, in_runtime(bad, feeds)), abs=0.01)
    assert result.outputs["y"].cosine == pytest.approx(cosine(exact, in_runtime(bad, feeds)), abs=1e-5)
    next(node for node in mended.graph.node if "loud" in node.input).input[0] = "t1"
    gain = sqnr(exact, in_runtime(mended, feeds)) - result.outputs["y"].sqnr_db
    assert result.layers[0].gain_db == pytest.approx(gain, abs=0.05)
    tensor, twin = result.tensors("loud")
    np.testing.assert_allclose(tensor, np.maximum(feeds["x"] @ weights["a"], 0), atol=1e-5)
    assert result.layers[0].range == (0, tensor.max()) and len(np.unique(twin)) <= 6


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_masked_scores_are_named_and_onnxruntime_confirms_the_advice(form, tmp_path):
    onnx.save(good := attention(), source := tmp_path / "float.onnx")
    options = {
        "quant_format": quantization.QuantFormat[form],
        "activation_type": quantization.QuantType.QUInt8,
        "weight_type": quantization.QuantType.QUInt8,  # With int8, onnxruntime saturates on some CPUs.
    }
    result = load(source).accuracy(
        quantize_static(source, tmp_path / "int8.onnx", [PADDED], **options), PADDED
    )
    assert result.layers[0].tensor == "masked" and "mask's fill" in result.layers[0].notes[0]
    assert not result.is_generated
    mended = quantize_static(
        source, tmp_path / "mended.onnx", [PADDED], nodes_to_exclude=result.advice.nodes, **options
    )
    confirmed = cosine(in_runtime(good, PADDED), in_runtime(mended, PADDED))
    assert confirmed > 0.99 > 0.9 > result.outputs["y"].cosine
    assert result.advice.cosine == pytest.approx(confirmed, abs=0.005)


def test_a_dynamic_scale_ties_a_row_to_the_rest_of_its_batch(tmp_path):
    text = "g (float[n,16] x) => (float[n,16] y) { y = MatMul(x, w) }"
    onnx.save(named(text, w=noise(16, 16)), tmp_path / "float.onnx")
    quantization.quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx")
    x = noise(4, 16) * np.float32([[1], [1], [1], [300]])
    result = load(tmp_path / "float.onnx").accuracy(tmp_path / "int8.onnx", [x])
    assert result.layers[0].node == "y" and "other rows" in " ".join(result.layers[0].notes)
    alone, together = (in_runtime(tmp_path / "int8.onnx", {"x": rows})[:16] for rows in (x[:1], x))
    assert f"SQNR of {sqnr(alone, together):.1f} dB" in repr(result)


def test_weights_of_four_bits_are_matched_to_their_product():
    codes = np.random.default_rng(0).integers(0, 16, (8, 32), np.uint8)
    weights = (codes.T.astype(np.float32) - 8 + noise(32, 8).clip(-1, 1) / 2) / 10
    head = "g (float[n,32] x) => (float[n,8] y)"
    packed = named(
        f"{head} {{ t = com.microsoft.MatMulNBits <K=32, N=8, bits=4, block_size=32> (x, w, s)\n "
        f"y = Tanh(t) }}",
        w=(codes[:, ::2] | codes[:, 1::2] << 4).reshape(8, 1, 16),
        s=np.full(8, 0.1, np.float32),
    )
    first = load(named(f"{head} {{ p = MatMul(x, w)\n y = Tanh(p) }}", w=weights)).accuracy(packed).layers[0]
    assert first.tensor == "p" and "4 bits" in first.notes[0]


@pytest.mark.parametrize(
    ("scale", "x", "words"),
    [
        (0.005, noise(50, 16), "are clipped"),
        (1.2, noise(50, 16) * np.float32([50, *[1] * 15]), "outlier channel, 0 of axis 1"),
        (1.0, noise(50, 16), "too coarse"),
    ],
)
def test_the_cause_is_named(scale, x, words):
    good, bad = rounded(scale)
    first = good.accuracy(bad, [x]).layers[0]
    assert first.tensor == "t" and words in first.notes[0]


def test_an_underflow_is_named():
    text = (
        "g (float[n] x) => (float[n] y) {{ h = Cast <to = {}> (x)\n t = Mul(h, k)\n "
        "u = Div(t, k)\n y = Cast <to = 1> (u) }}"
    )
    good, bad = (named(text.format(code), k=np.array(1.2e-7, dtype)) for code, dtype in ((1, "f"), (10, "e")))
    first = load(good).accuracy(bad).layers[0]
    assert first.tensor == "t" and "float16 underflow" in first.notes[0]


def test_of_two_faults_that_hide_each_other_both_are_found():
    weights, x = two_paths(0), noise(64, 16)
    result = load(onnx_paths(weights)).accuracy(
        onnx_paths(weights, x, {"loud": 900, "p": 900, "quiet": 900}), [x]
    )
    assert (
        sorted(result.advice.tensors) == sorted(layer.tensor for layer in result.layers[:2]) == ["loud", "p"]
    )
    assert all(layer.gain_db < 1 < 20 < layer.joint_gain_db for layer in result.layers[:2])


@pytest.mark.parametrize(
    "text",
    [
        "g (float[n,8] x, bool[1] c) => (float[] y) { y = If(c) <then_branch = a () "
        "=> (float[] p) { p = Relu(x) },"
        " else_branch = b () => (float[] q) { t = Sin(x)\n ROUND q = Tanh(r) }> }",
        "g (float[n,8] x) => (float[] y) <int64 k = {3}, bool go = {1}> { y = Loop(k, go, x) <body = b "
        "(int64 i, bool c, float[n,8] v) => (bool d, float[n,8] w) { d = Identity(c)\n "
        "t = Sin(v)\n ROUND w = Add(r, x) }> }",
        "g (float[4,n,8] x, float[n,8] h) => (float[] y) { last, all = Scan <num_scan_inputs = 1, body = b "
        "(float[n,8] v, float[n,8] e) => (float[n,8] w, float[n,8] o) { u = Add(v, e)\n t = Sin(u)\n ROUND "
        "w = Tanh(r)\n o = Neg(w) }> (h, x)\n y = Exp(all) }",
    ],
    ids=["If", "Loop", "Scan"],
)
def test_a_tensor_inside_a_subgraph_is_ranked(text):
    good = named(text.replace("ROUND", "").replace("(r", "(t"))
    pair = "z8 = QuantizeLinear(t, s, z)\n r = DequantizeLinear(z8, s, z)\n"
    bad = named(text.replace("ROUND", pair), s=np.array(0.7, np.float32), z=np.array(0, np.int8))
    result = load(good).accuracy(bad)
    assert result.layers[0].tensor == "t" and result.layers[0].gain_db > 80
    assert result.advice.cosine == pytest.approx(1)


def test_many_sets_add_up_and_the_one_bad_set_decides(tmp_path):
    good, bad = rounded(0.03)
    sets = [{"x": noise(5, 16, seed=seed).clip(-3, 3) * (1 + (seed == 3))} for seed in range(7)]
    exact, actual = (
        np.concatenate([next(iter(m.run(each).outputs.values())).ravel() for each in sets])
        for m in (good, load(bad))
    )
    seen = []
    result = good.accuracy(bad, iter(sets), progress=lambda *told: seen.append(told))
    assert result.outputs["y"].sqnr_db == pytest.approx(sqnr(exact, actual), abs=0.01)
    assert (
        "7 sets of your inputs" in repr(result)
        and sum(task == "Running both models" for task, *_ in seen) == 7
    )
    assert result.layers[0].range[1] == pytest.approx(-min(each["x"].min() for each in sets))
    for number, each in enumerate(sets):
        np.savez(tmp_path / f"{number}.npz", **each)
    for feeds in (sets, tmp_path, [each["x"] for each in sets]):
        assert good.accuracy(bad, feeds).outputs == result.outputs


def test_tensors_beyond_the_memory_limit_go_to_disk_and_change_nothing():
    steps = 30
    body = "\n".join(f"t{step + 1} = Sin(t{step})" for step in range(steps))
    good = load(named(f"g (float[n] t0) => (float[n] t{steps}) {{ {body} }}"))
    bad = named(
        f"g (float[n] x) => (float[n] t{steps}) {{ h = Cast <to = 10> (x)\n "
        f"t0 = Cast <to = 1> (h)\n {body} }}"
    )
    x = noise(50_000)
    tracemalloc.start()
    limited = good.accuracy(bad, [x], memory_limit=2 * x.nbytes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < steps * x.nbytes
    assert limited.to_dict() == good.accuracy(bad, [x]).to_dict()


def test_a_model_against_itself_has_no_culprit():
    model = load("example:llama")
    result = model.accuracy(model)
    assert result.ok and result.advice is None and not result.culprits


def test_models_in_the_wrong_order_are_pointed_out():
    good, bad = pair("shared_scale")
    assert "in float first" in repr(bad.accuracy(good)) and "in float first" not in repr(good.accuracy(bad))


def test_names_stay_text():
    bad = rounded(1.0)[1]
    hostile = named("g (float[n,16] x) => (float[] y) { t = Neg(x)\n y = Tanh(t) }")
    hostile.graph.node[0].name = "<img src=x>\x1b[2J"
    result = load(hostile).accuracy(bad)
    assert (
        "&lt;img" in result._repr_html_()
        and "<img" not in result._repr_html_()
        and "\x1b" not in repr(result)
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [({"target": 95}, "cosine between"), ({"feeds": iter(())}, "no sets"), ({"reruns": -1}, "runs")],
)
def test_unusable_arguments_are_refused(options, words):
    good, bad = rounded(1.0)
    with pytest.raises(UsageError, match=words):
        good.accuracy(bad, **options)


def test_the_command_prints_json_and_exits_1_below_the_target(tmp_path):
    np.save(tmp_path / "image.npy", noise(1, 3, 16, 16))
    files = [str(CASES / "shared_scale.good.onnx"), str(CASES / "shared_scale.onnx")]
    result = CliRunner().invoke(app, ["accuracy", *files, "--data", str(tmp_path), "--json"])
    data = json.loads(result.stdout)
    assert result.exit_code == 1 and not data["generated"]
    assert {"sqnr_db", "cosine"} <= data["outputs"]["y"].keys()
    assert {"tensor", "node", "op", "sqnr_db", "gain_db", "notes"} <= data["layers"][0].keys()
    assert CliRunner().invoke(app, ["accuracy", files[0], files[0]]).exit_code == 0


def test_advice_holds_for_folded_relus_rounded_weights_and_unnamed_nodes(tmp_path):
    text = """g (float[n,16] x) => (float[n,16] y) {
        a = MatMul(x, u) r = Relu(a) c = MatMul(r, v) d = Add(c, bias) e = MatMul(d, w)
        t = Relu(e) y = MatMul(t, u)
    }"""
    loud = np.float32([300, *[1] * 15])
    weights = {
        "u": noise(16, 16),
        "v": noise(16, 16, seed=1) * loud,
        "w": noise(16, 16, seed=2) / loud[:, None],
    }
    proto, feeds = named(text, bias=noise(16), **weights), {"x": noise(24, 16)}
    onnx.save(proto, with_names := tmp_path / "named.onnx")
    for node in proto.graph.node:
        node.name = ""
    onnx.save(proto, source := tmp_path / "float.onnx")
    result = load(source).accuracy(quantize_static(source, tmp_path / "int8.onnx", [feeds]), feeds)
    assert not result.ok and "node.name or node.output[0]" in repr(result)
    mended = quantize_static(
        with_names, tmp_path / "mended.onnx", [feeds], nodes_to_exclude=result.advice.nodes
    )
    assert cosine(in_runtime(proto, feeds), in_runtime(mended, feeds)) == pytest.approx(
        result.advice.cosine, abs=1e-3
    )
    assert result.advice.cosine > 0.99


def test_small_weights_behind_a_dequantize_are_named(tmp_path):
    text, x = (
        "g (float[n,4] x) => (float[n,4] y) { y = MatMul(x, w) }",
        noise(64, 4) * np.float32([0, 1, 1, 1]),
    )
    onnx.save(
        named(text, w=noise(4, 4) * np.float32([[60], [1], [1], [1]])), source := tmp_path / "float.onnx"
    )
    result = load(source).accuracy(quantize_static(source, tmp_path / "int8.onnx", [{"x": x}]), [x])
    assert "its weights 'w' are rounded" in result.layers[0].notes[-1] and "miss the target" in repr(result)


def test_a_convolution_is_matched_after_its_bias(tmp_path):
    text, x = "g (float[n,4,6,6] x) => (float[] y) { c = Conv(x, w, b) y = Relu(c) }", noise(2, 4, 6, 6)
    onnx.save(named(text, w=noise(8, 4, 3, 3), b=noise(8)), source := tmp_path / "float.onnx")
    quantization.quantize_dynamic(source, other := tmp_path / "int8.onnx")
    layers = {layer.tensor: layer for layer in load(source).accuracy(other, [x]).layers}
    assert layers["c"].twin == "c" and layers["y"].local_sqnr_db > 100


def test_probabilities_that_round_to_zero_are_named(tmp_path):
    text, x = "g (float[n,2000] x) => (float[] y) { p = Softmax(x) y = MatMul(p, v) }", noise(4, 2000)
    onnx.save(named(text, v=noise(2000, 8) + 3), source := tmp_path / "float.onnx")
    first = load(source).accuracy(quantize_static(source, tmp_path / "int8.onnx", [{"x": x}]), [x]).layers[0]
    assert first.tensor == "p" and "become 0" in first.notes[0]


def test_an_exact_tensor_does_not_take_the_credit_for_its_readers_rounded_weights(tmp_path):
    text = "g (float[n,16] x) => (float[n,16] y) { h = MatMul(x, eye) y = MatMul(h, w) }"
    # The row that sets the weights' scale meets only zeros, so rounding the rest is nearly all the error.
    w, x = noise(16, 16) * np.float32([[60], *[[1]] * 15]), noise(64, 16) * np.float32([0, *[1] * 15])
    onnx.save(named(text, eye=np.eye(16, dtype=np.float32), w=w), source := tmp_path / "float.onnx")
    other = quantize_static(
        source, tmp_path / "int8.onnx", [{"x": x}], quant_format=quantization.QuantFormat.QOperator
    )
    gains = {layer.tensor: layer.gain_db for layer in load(source).accuracy(other, [x]).layers}
    assert gains["h"] < 1 and gains["y"] > 15
