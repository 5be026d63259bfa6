"""Plain on screen, exact in data."""

import itertools

import numpy as np
import pytest

import shapestep
from shapestep.dims import evaluate, parse_condition, parse_dim, summarize
from support.onnx_ops import model_from_text

WINDOWS = """g (float[B, H, W, 8] x) => (float[] y) <int64[1] four = {4}, int64[1] c = {8}> {
    b = Shape<end=1>(x) h = Shape<start=1, end=2>(x) w = Shape<start=2, end=3>(x)
    rows = Div(h, four) columns = Div(w, four)
    target = Concat<axis=0>(b, rows, four, columns, four, c) y = Reshape(x, target) }"""


def test_windows_read_as_divisibility_and_the_data_stays_exact():
    inference = shapestep.load(model_from_text(WINDOWS)).infer()
    text = repr(inference)
    assert "H % 4 == 0" in text and "W % 4 == 0" in text and "[B, H // 4, 4, W // 4, 4, 8]" in text
    assert " if " not in text and "B == 0" not in text
    assert text.count("1 or more") == 1
    assert "B == 0" in inference.to_text(full=True) and "B == 0" in inference._repr_html_()
    assert all(evaluate(need.condition, {"B": 0, "H": 5, "W": 5}) for need in inference.requirements)


@pytest.mark.parametrize(
    "text",
    [
        "H * W == 16 * (H // 4) * (W // 4)",
        "H * W == 6 * (H // 2) * (W // 3)",
        "H * W == 8 * (H // 4) * (W // 4)",
    ],
)
def test_a_product_of_quotients_is_restated_without_changing_its_sizes(text):
    given = [parse_condition("H >= 1 and W >= 1")]
    plain = [condition for condition, _ in summarize([parse_condition(text)], given)]
    for h, w in itertools.product(range(1, 25), repeat=2):
        sizes = {"H": h, "W": w}
        assert all(evaluate(condition, sizes) for condition in plain) == eval(text, sizes)


def test_yamnet_reads_without_float32_and_says_where_that_matters():
    text = repr(shapestep.load("example:yamnet").infer())
    assert "= ceil((max(samples, 15600) - 15600) / 7680) + 1" in text and "f32" not in text
    extra = np.arange(30_000)
    differs = np.ceil(extra.astype("float32") * np.float32(1 / 7680)) != np.ceil(extra / 7680)
    assert f"samples={15600 + differs.argmax():,}" in text


def test_a_requirement_from_rounding_reads_as_a_bound():
    extra = np.arange(15600, 16_800_000) - 15600
    hops = np.ceil(extra.astype("float32") * np.float32(1 / 7680)).astype("int64")
    first_failure = 15600 + (7680 * hops < extra).argmax()
    text = repr(shapestep.load("example:yamnet").infer())
    assert f"samples <= {first_failure - 1} " in text and f"first at {first_failure:,}" in text


def test_a_warning_is_said_once_for_a_family():
    outputs = ", ".join(f"float[9] y{i}" for i in range(4))
    text = f"g (float[8] x) => ({outputs}) {{ y0, y1, y2, y3 = Split<num_outputs=4>(x) }}"
    inference = shapestep.load(model_from_text(text)).infer()
    assert len(inference.diagnostics) == 4
    assert repr(inference).count("warning") == 1 and "that 'y{0..3}' is [9]" in repr(inference)


def test_a_short_formula_of_long_names_gets_no_name():
    text = "g (float[past_sequence_length] p, float[sequence_length] s) => (float[] y) { "
    text += "t = Concat<axis=0>(p, s) y = Relu(t) }"
    assert "float32[past_sequence_length + sequence_length]" in repr(shapestep.load(model_from_text(text)))


def test_conditions_on_data_are_not_among_what_the_user_must_meet():
    text = "g (float[n] x) => (int64[] y) <int64[2] t = {2, 2}> { i = NonZero(x) y = Reshape(i, t) }"
    inference = shapestep.load(model_from_text(text)).infer()
    assert "Requires" not in repr(inference) and "checked as the model runs" in repr(inference)
    assert "Requires of the data" in inference.to_text(full=True)


def test_many_unnamed_batch_dims_stay_short():
    inputs = ", ".join(f"float[?,4] x{i}" for i in range(32))
    nodes = " ".join(f"t{i + 1} = Add(t{i}, x{i})" for i in range(32))
    text = repr(
        shapestep.load(model_from_text(f"g (float[?,4] t0, {inputs}) => (float[] t32) {{ {nodes} }}"))
    )
    assert "x{0..31}_batch  = t0_batch" in text and "21 more" in text


def test_a_long_chain_of_resizes_prints_and_reads_back():
    nodes = " ".join(f't{i + 1} = Resize(t{i}, "", s{i % 2})' for i in range(100))
    scales = "<float[3] s0 = {1, 1, 1.1}, float[3] s1 = {1, 1, 0.9}>"
    model = shapestep.load(model_from_text(f"g (float[1,1,n] t0) => (float[] t100) {scales} {{ {nodes} }}"))
    assert "t100" in repr(model)
    for name, tensor in model.infer().to_dict()["tensors"].items():
        assert parse_dim(tensor["shape"][2]) == model.infer().shape(name)[2]


def test_a_failure_on_one_axis_leaves_the_other_axis_plain():
    (error,) = shapestep.load("example:yolo").override(dims={"H": 250}).infer().errors
    assert "[batch, 32, 14, W // 16] and [batch, 32, 15, W // 16]" in error.message
