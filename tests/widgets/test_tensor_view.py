"""What the Tensors viewer is sent."""

import base64
import json

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

import shapestep
from shapestep_widgets.panels.viewers import pin_tensor, tensor
from shapestep_widgets.view_state import ViewState
from support.onnx_files import parse


def shown(session, name, request=None):
    """As the browser gets it."""
    view_state = ViewState(session)
    pin_tensor(view_state, name)
    return json.loads(json.dumps(tensor(view_state, request or {}), allow_nan=False))


def holding(array):
    constant = numpy_helper.from_array(np.asarray(array), "x")
    result = helper.make_tensor_value_info("y", constant.data_type, None)
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", [], [result], [constant])
    return shapestep.load(helper.make_model(graph)).session()


def view_of(array, **request):
    return shown(holding(array), "x", request)


def test_statistics_count_nan_and_inf_and_leave_them_out_of_the_rest():
    view = view_of(np.array([0, 2, 4, 6, np.nan, np.inf, -np.inf], np.float32))
    numbers = dict(view["statistics"])
    assert [numbers[name] for name in ("min", "max", "mean", "zeros", "NaN", "Inf")] == [*"063112"]
    assert float(numbers["std"]) == pytest.approx(5**0.5, rel=1e-5)
    assert sum(view["histogram"]["counts"]) == 4
    assert view["table"]["cells"][0][4:] == ["NaN", "Inf", "-Inf"]


def test_the_histogram_agrees_with_numpy():
    array = np.random.default_rng(0).standard_normal(5000)
    assert view_of(array)["histogram"]["counts"] == np.histogram(array, 40)[0].tolist()


def test_evenly_spread_integers_give_a_flat_histogram():
    assert set(view_of(np.arange(-50, 52, dtype=np.int8))["histogram"]["counts"]) == {3}


def test_large_integers_keep_every_digit():
    view = view_of(np.array([2**63 - 1, 1]))
    assert dict(view["statistics"])["max"] == view["table"]["cells"][0][0] == str(2**63 - 1)


def test_any_two_axes_can_be_shown_at_any_index():
    array = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)
    view = view_of(array, view="heatmap", rows=3, columns=1, index=[1, 0, 2, 0])
    assert view["heatmap"]["cells"] == array[1, :, 2, :].T.tolist()


def test_a_table_starts_at_the_index():
    array = np.arange(100 * 100).reshape(100, 100)
    view = view_of(array, view="table", index=[98, 97])
    assert view["table"]["cells"] == array[98:, 97:].astype(str).tolist()


def test_controls_that_no_longer_fit_are_let_go():
    array = np.zeros((6, 7))
    assert view_of(array, rows=5, columns=5, index=[99, -3, 4])["request"]["index"] == [5, 0]
    assert view_of(array, name="other", view="table", index=[3, 3])["request"]["index"] == [0, 0]


@pytest.mark.parametrize("view", ["heatmap", "table", "waveform"])
def test_a_huge_tensor_is_sent_small_with_exact_statistics(view):
    array = np.random.default_rng(0).random((1200, 1000), np.float32)
    array[777, 333] = -9
    described = view_of(array, view=view)
    assert len(json.dumps(described)) < 200_000
    assert dict(described["statistics"])["min"] == "-9"


def test_a_pooled_heatmap_keeps_a_lone_outlier_and_a_lone_nan():
    array = np.ones((1000, 1000), np.float32)
    array[777, 333], array[5, 999] = -9, np.nan
    heatmap = view_of(array)["heatmap"]
    height, width = heatmap["block"]
    assert heatmap["cells"][777 // height][333 // width] == -9
    assert heatmap["cells"][5 // height][999 // width] == "NaN"


def test_audio_opens_as_a_waveform_and_sends_samples_only_when_asked():
    tone = (0.5 * np.sin(np.arange(16000) / 10)).astype(np.float32)[np.newaxis]
    view = view_of(tone)
    assert (view["waveform"]["range"], view["playable"], view["sound"]) == ([-0.5, 0.5], 16000, None)
    samples = np.frombuffer(base64.b64decode(view_of(tone, sound=True)["sound"]), "<i2")
    np.testing.assert_allclose(samples / 32767, tone[0], atol=1e-4)


def test_an_onnx_quantized_tensor_has_real_and_raw_values():
    text = """g (float[3] x) => (float[3] y) <float s = {0.5}, uint8 z = {10}> {
        q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"""
    session = shapestep.load(parse(text)).session()
    session.feed(np.array([-1, 0, 2.5], np.float32))
    assert shown(session, "q")["table"]["cells"] == [["-1.0", "0.0", "2.5"]]
    assert shown(session, "q", {"raw": True})["table"]["cells"] == [["8", "10", "15"]]
    assert shown(session, "q")["notes"] == ["real = 0.5 × (raw - 10)"]


def test_per_channel_tflite_weights_are_scaled_along_their_axis(corpus):
    session = shapestep.load(corpus / "lite/mobile_int8.tflite").session()
    weights = next(node for node in session.module.graph.nodes if node.op == "CONV_2D").input(1)
    reals = weights.constant.array * weights.quantization.scale.reshape(-1, 1, 1, 1)
    mean = dict(shown(session, weights.name)["statistics"])["mean"]
    assert float(mean) == pytest.approx(reals.mean(), rel=1e-4)


def test_a_sequence_shows_one_item_at_a_time():
    text = """g (float[2] a, float[3] b) => (seq(float) s, seq(float) none) {
        s = SequenceConstruct(a, b)  none = SequenceEmpty() }"""
    session = shapestep.load(parse(text)).session()
    assert shown(session, "s", {"item": 1})["shape"] == [3]
    assert shown(session, "none")["views"] == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("view", [None, "heatmap", "table", "waveform"])
@pytest.mark.parametrize(
    "array",
    [
        np.float32(3),
        np.zeros((2, 0, 3), np.float32),
        np.array([["<b>", "é"], ["", "<b>"]], object),
        np.array("alone", object),
        np.array([True, False] * 40),
        np.full((9, 9), np.nan, np.float32),
        np.array([-1.7e308, 1.7e308] * 40),
        np.array([-65504, 65504] * 40, np.float16),
        np.array([-(2**63), 2**63 - 1]),
        np.array([1 + 2j] * 50, np.complex64),
        np.arange(50).astype(ml_dtypes.bfloat16),
        np.arange(-8, 8).astype(ml_dtypes.int4),
        np.arange(50).astype(ml_dtypes.float8_e4m3fn),
    ],
    ids=lambda array: f"{array.dtype}{list(array.shape)}",
)
def test_every_kind_of_tensor_is_described(array, view):
    described = view_of(array, view=view)
    assert dict(described["statistics"])["elements"] == str(array.size)
    assert (described["request"].get("view") in described) == bool(array.size)
