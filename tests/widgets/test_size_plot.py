"""Plots against a size, in Python and as the Sizes tab is sent them."""

import json
from xml.etree import ElementTree

import pytest

import shapestep
from shapestep_widgets.sizes import describe_sizes
from support.onnx_files import parse

PRODUCT = "g (float[n, 8] x, float[8, 4] w) => (float[n, 4] y) { y = MatMul(x, w) }"


@pytest.fixture(scope="module")
def yolo():
    return shapestep.load("example:yolo")


def shown(model, **request):
    return json.loads(json.dumps(describe_sizes(model.session(), request), allow_nan=False))


def test_flops_and_memory_follow_from_the_shapes():
    model = shapestep.load(parse(PRODUCT))
    sizes = range(1, 11)
    assert model.plot("flops", between=(1, 10)).points == {n: 2 * n * 8 * 4 for n in sizes}
    assert model.plot("memory", between=(1, 10)).points == {n: 4 * (8 * n + 32 + 4 * n) for n in sizes}


def test_lone_valid_sizes_are_found_between_the_samples(yolo):
    plot = yolo.override(dims={"W": 64}).plot("preds", 1, against="H", between=(0, 2000))
    assert plot.points == {height: height * 64 for height in range(32, 2000, 32)}


def test_another_symbol_that_is_invalid_is_held_at_a_size_that_works(yolo):
    plot = yolo.override(dims={"H": 250, "W": 250}).plot("flops", against="H")
    assert plot.curve.held["W"] == 256
    assert plot.curve.points[250] is None


@pytest.mark.parametrize("against", [None, "n", "m"])
def test_a_dim_that_is_probably_equal_follows_and_the_title_says_so(against):
    model = shapestep.load(parse("g (float[n, 2] a, float[m, 2] b) => (float[k, 2] y) { y = Add(a, b) }"))
    plot = model.plot("y", against=against, between=(1, 5))
    assert plot.points == {size: size for size in range(1, 6)}
    assert plot.title.endswith(("against n, at m=n", "against m, at n=m"))


def test_a_staircase_jumps_at_the_exact_size():
    text = "g (float[1, 1, n] x) => (float[1, 1, m] y) { y = MaxPool<kernel_shape=[403], strides=[317]>(x) }"
    points = shapestep.load(parse(text)).plot("y", between=(500, 5000)).points
    for frames in range(2, 15):
        first = 403 + 317 * (frames - 1)
        assert (points[first - 1], points[first]) == (frames - 1, frames)


def test_the_picture_keeps_a_name_as_text(tmp_path):
    proto, name = parse(PRODUCT), '<img src=x onerror="a()">'
    proto.graph.node[0].output[0] = proto.graph.output[0].name = name
    shapestep.load(proto).plot(name).save(tmp_path / "plot.svg")
    picture = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert f"Axis 0 of {name} against n" in picture.itertext()


def test_a_size_that_depends_on_data_is_refused_and_makes_costs_a_lower_bound():
    model = shapestep.load(parse("g (float[n] x) => (int64[1, m] y) { y = NonZero(x) }"))
    with pytest.raises(shapestep.UsageError, match="no input size decides"):
        model.plot("y", 1)
    assert "lower bound" in shown(model, what="memory")["plot"]["legend"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"axis": 3}, "no known axis 3"), ({"against": "h"}, "'H'"), ({"between": (9, 9)}, "a larger one")],
)
def test_bad_arguments_are_named(yolo, arguments, message):
    with pytest.raises(shapestep.UsageError, match=message):
        yolo.plot("preds", **arguments)


def test_the_tab_opens_on_an_output_dim_with_the_current_size_and_the_invalid_range():
    plot = shown(shapestep.load("example:wav2vec2").override(dims={"samples": 16001}))["plot"]
    values = {point["size"]: point["text"] for point in plot["points"]}
    assert (plot["symbol"], plot["current"]) == ("samples", 16001)
    assert (values[399], values[400], values[16001]) == ("cannot run", "1", "49")
    assert "400 or more" in plot["legend"]


def test_every_offered_dim_can_be_plotted(yolo):
    choices = shown(yolo)["choices"]
    assert len(choices) > 10
    for choice in choices:
        described = shown(yolo, what=choice["what"], axis=choice["axis"])
        assert described["request"]["what"] == choice["what"]
        assert any(point["y"] is not None for point in described["plot"]["points"])


def test_a_request_about_another_model_falls_back_to_the_first_view(yolo):
    stale, first = shown(yolo, what="logits", axis=1, against="seq", between=[1, 5]), shown(yolo)
    assert (stale["request"], stale["plot"]["points"]) == (first["request"], first["plot"]["points"])


def test_a_static_model_says_how_to_get_a_symbol():
    described = shown(shapestep.load(parse(PRODUCT.replace("n,", "3,"))))
    assert "Give one a name" in described["problem"]
