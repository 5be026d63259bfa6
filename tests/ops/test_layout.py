"""ONNX's layout ops against onnxruntime."""

import numpy as np
import pytest

import shapestep
from shapestep.infer.explanation import reason_for
from support.onnx_ops import Const, assert_matches_onnxruntime, model_from_text
from support.sweeps import assert_exact_in_onnxruntime, counting, inferred, text_model

END = 2**63 - 1

EXACT = [
    ("float[a,b,4] x", "y = Reshape(x, {a, b, -1, 2})"),
    ("float[a,b,4] x", "y = Reshape(x, {a * b, 4})"),
    ("float[a,b,4] x", "y = Reshape(x, {b, a, 4})"),
    ("float[a,b,4] x", "y = Reshape(x, {0, -1})"),
    ("float[a,b] x", "y = Reshape(x, {-1, 3})"),
    ("float[a,b] x", "y = Reshape(x, {0, 0, 1})"),
    ("float[a,b] x", "y = Reshape(x, {1, a, b})"),
    ("float[a,2,b,3] x", "y = Reshape(x, {a * 2, b, -1})"),
    ("float[a,b,4] x", "f = Flatten <axis = 2> (x) y = Reshape(f, {a, b, 4})"),
    ("float[a] x", "y = Reshape(x, {a / 2, 2})"),
    ("float[a,b] x, float[c] z", "y = Reshape(x, {c - 1, b})"),
    ("float[a] x, float[b,c] z", "y = Reshape(x, {b - 2, c - 1})"),
    ("float[a,b,4] x", "y = Reshape <allowzero = 1> (x, {a, b, -1, 2})"),
    ("float[a,b,4] x", "y = Reshape <allowzero = 1> (x, {b, a * 4})"),
    ("float[a,b] x", "y = Reshape <allowzero = 1> (x, {0, -1})"),
    ("float[a,b,3] x", "y = Flatten <axis = -1> (x)"),
    ("float[a,b] x", "y = Squeeze(x, {-1})"),
    ("float[a,b] x", "y = Unsqueeze(x, {-1, 0})"),
    ("float[a,b,2] x", "y = Transpose(x)"),
    ("float[a,1] x, float[b,c] z", "y = Expand(x, {2, b, c - 1})"),
    ("float[a,2] x, float[b] z", "y = Tile(x, {2, b - 1})"),
    ("float[a,b] x, float[c,b] z", "y = Concat <axis = -2> (x, z, x)"),
    ("float[a] x", f"y = Slice(x, {{-3}}, {{{END}}})"),
    ("float[a] x", "y = Slice(x, {1}, {-1}, {0}, {2})"),
    ("float[a] x", f"y = Slice(x, {{-1}}, {{{-END}}}, {{0}}, {{-1}})"),
    ("float[a] x", f"y = Slice(x, {{-3}}, {{{END}}}, {{0}}, {{-2}})"),
    ("float[a] x, float[b,c] z", "y = Slice(x, {b - 2}, {c - 2})"),
    ("float[a] x, float[b,c] z", "y = Slice(x, {b - 3}, {1 - c}, {0}, {-1})"),
    ("float[a] x, float[b,c] z", "y = Slice(x, {b - 2}, {2}, {0}, {c - 2})"),
    ("float[a,2] x, float[b] z", "y = Pad(x, {b - 3, 0, 1, 1})"),
    ("float[a,b] x", 'y = Pad <mode = "reflect"> (x, {2, 1}, , {1})'),
    ("float[a,b] x", 'y = Pad <mode = "edge"> (x, {0, -1, 0, 2})'),
    ("float[a] x", 'y = Pad <mode = "wrap"> (x, {5, 1})'),
    ("float[a,2] x, float[b] z", "y = CenterCropPad <axes = [0]> (x, {b})"),
    ("float[1,a,b,2] x", 'y = DepthToSpace <blocksize = 2, mode = "CRD"> (x)'),
    ("float[1,2,a,b] x", "y = SpaceToDepth <blocksize = 2> (x)"),
    ("float[a,b] x", "y = Trilu <upper = 0> (x, {a - 2})"),
]


@pytest.mark.parametrize(("inputs", "body"), EXACT)
def test_shapes_numbers_and_refusals_match_at_every_size(inputs, body):
    assert_exact_in_onnxruntime(text_model(inputs, body))


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("p, q, y = Split <num_outputs = 3> (x)", 18),
        ("p, q, y = Split(x)", 13),
        ("p, q, y = Split(x, {1, a - 3, 2})", 13),
        ("p, q, y = Split <split = [1, 0, 2]> (x)", 11),
    ],
)
def test_split_matches_at_every_size(body, opset):
    assert_exact_in_onnxruntime(text_model("float[a,2] x", body, "p, q, y", opset), range(8))


@pytest.mark.parametrize(
    "body",
    [
        "y = Slice <starts = [1], ends = [1000], axes = [1]> (x)",
        "y = Pad <pads = [0, 1, 2, 0], value = 1.5> (x)",
        "y = Squeeze <axes = [0]> (x)",
        "y = Unsqueeze <axes = [1, 3]> (x)",
    ],
)
def test_old_opsets_read_attributes(body):
    assert_exact_in_onnxruntime(text_model("float[a,b] x", body, opset=9))


@pytest.mark.parametrize(
    ("inputs", "body", "shape"),
    [
        ("float[b,s,64] x", "y = Reshape(x, {b, s, -1, 16})", ["b", "s", 4, 16]),
        ("float[b,s,64] x", "y = Reshape(x, {b * s, 64})", ["b * s", 64]),
        ("float[b,s,64] x", "y = Reshape(x, {b, -1, 16})", ["b", "4 * s", 16]),
        ("float[b,s,64] x", "y = Reshape <allowzero = 1> (x, {b, -1, 16})", ["b", "4 * s", 16]),
        ("float[n,6] x, int64[1] k", "t = Concat <axis = 0> (k, {3}) y = Reshape(x, t)", ["2 * n", 3]),
        ("float[n] x", "y = Slice(x, {0}, {5})", ["min(n, 5)"]),
        ("float[n] x", f"y = Slice(x, {{-3}}, {{{END}}})", ["min(n, 3)"]),
        ("float[n] x", "y = Slice(x, {2}, {-2})", ["max(n - 4, 0)"]),
        ("float[n,m] x", "f = Flatten <axis = 0> (x) y = Slice(f, {0}, {2147483647}, {1})", [1, "m * n"]),
        ("float[n,3] x, int64[1] k", "y = Expand(x, k)", ["n", 3]),
    ],
)
def test_everyday_formulas_are_plain(inputs, body, shape):
    assert inferred(text_model(inputs, body))[0] == shape


def test_merging_axes_needs_only_that_a_zero_copies_a_zero():
    model = text_model("float[b,s,64] x", "y = Reshape(x, {b * s, 64})")
    assert inferred(model)[1] == ["b == 0 or s >= 1"]


def test_a_dynamic_axis_leaves_a_bare_squeeze_without_rank_until_a_reshape():
    assert inferred(text_model("float[n,1,3] x", "y = Squeeze(x)"))[0] is None
    assert inferred(text_model("float[n,1,3] x", "s = Squeeze(x) y = Reshape(s, {-1, 3})"))[0][1] == 3


@pytest.mark.parametrize("body", ["y = Slice(x, {0}, k, {1})", "y = Pad(x, p, , {1})", "y = Tile(x, t)"])
def test_data_decides_only_the_axis_it_touches(body):
    setup = "k = ReduceMax(data) p = Concat <axis = 0> (k, k) t = Concat <axis = 0> ({1}, k) "
    (rows, columns), _ = inferred(text_model("float[n,4] x, int64[3] data", setup + body))
    assert rows == "n" and columns.isidentifier()


def test_formulas_move_through_layout_ops():
    body = """
        m = Reshape({a, b, 2, 3}, {2, 2}) t = Transpose(m) f = Reshape(t, {-1})
        r = Slice(f, {-1}, {-9}, {0}, {-1}) u, v = Split <num_outputs = 2> (r)
        p = Pad(u, {0, 1}) w = Tile(v, {2}) s = Concat <axis = 0> (p, w) y = ConstantOfShape(s)"""
    assert inferred(text_model("float[a,b] x", body))[0] == [3, "b", 0, 2, "a", 2, "a"]


def test_concat_passes_over_an_empty_constant_of_another_batch():
    body = "e = Constant <value = float[1,0] {}> () y = Concat <axis = 1> (e, x)"
    assert_exact_in_onnxruntime(model_from_text(f"g (float[a,2] x) => (y) {{ {body} }}"), range(1, 4))


def test_strings_stay_strings():
    words = np.array([["a", "b"], ["c", "d"]], object)
    assert_matches_onnxruntime("Slice", words, Const([1]), Const([2]))
    assert_matches_onnxruntime("Concat", words, words, axis=1)
    assert_matches_onnxruntime("Gather", words[0], Const(1))


def test_qlinear_concat_rescales_its_parts():
    scales = [(Const(s, "float32"), Const(z, "uint8")) for s, z in ((0.3, 7), (0.11, 3), (0.3, 7))]
    first, second = counting(2, 30, dtype="uint8"), counting(2, 4, dtype="uint8")
    operands = (*scales[0], first, *scales[1], second, *scales[2])
    assert_matches_onnxruntime("QLinearConcat", *operands, domain="com.microsoft", axis=-1)


@pytest.mark.parametrize(("declared", "warned"), [("n", True), ("1", False), ("other", False)])
def test_a_cut_to_one_is_suspect_only_if_the_file_expects_the_whole_axis(declared, warned):
    model = text_model("float[n,4] x", "y = Slice(x, {0}, {1})", f"float[{declared},4] y")
    messages = [found["message"] for found in shapestep.load(model).infer().to_dict()["diagnostics"]]
    assert any("placeholder" in message for message in messages) == warned


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Reshape(x, {0, -1, 2})", "the 6 * n elements of [n, 6] as [0, -1, 2]"),
        ("y = Slice(x, {1}, {6}, {1}, {2})", "3 from index 1 in steps of 2 of the 6 on axis 1"),
        ("y = Concat <axis = 0> (x, x)", "n, n end to end on axis 0, making 2 * n"),
        ("y = Pad(x, {1, 0, 2, 0})", "[1, 2] around the n on axis 0"),
        ("p, y = Split <axis = 1> (x, {2, 4})", "the 6 on axis 1 into [2, 4]"),
        ("y = Gather(x, {0, 0})", "shape [2] take the place of axis 0 in [n, 6]"),
    ],
)
def test_a_node_explains_itself_in_its_own_numbers(body, words):
    model = shapestep.load(text_model("float[n,6] x", body))
    inference = model.infer()
    trace = inference.trace
    assert words in reason_for(model.module, trace, trace.steps[-1], inference.abbreviations)
