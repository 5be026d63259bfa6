import json

import numpy as np
import pytest

import shapestep
from shapestep.examples import example_path
from support.lite import run_in_litert
from support.onnx_ops import model_from_text, noise, run_in_onnxruntime


def conditions(model):
    return {str(requirement.condition) for requirement in model.infer().requirements}


@pytest.mark.parametrize("samples", [0, 15600, 15601, 38640, 48000])
def test_yamnet_makes_as_many_patches_as_litert(samples):
    outputs = run_in_litert(example_path("yamnet").read_bytes(), [np.zeros(samples, "float32")])
    inference = shapestep.load("example:yamnet").override(shapes={"waveform": [samples]}).infer()
    assert [inference.shape(value) for value in inference.module.graph.outputs] == [x.shape for x in outputs]


def test_long_formulas_are_shown_once_under_a_name():
    assert repr(shapestep.load("example:yamnet").infer()).count("ceil(") == 1


def test_wav2vec2_has_one_plain_formula_and_one_least_length():
    model = shapestep.load("example:wav2vec2")
    assert str(model.infer().shape("logits")[1]) == "(samples - 80) // 320"
    assert "samples >= 400" in conditions(model)


def test_solving_backwards_gives_the_lengths_that_onnxruntime_agrees_with():
    sizes = shapestep.load("example:wav2vec2").infer().sizes_for("logits", 1, 10)
    for samples in (3279, 3280, 3599, 3600):
        (logits,) = run_in_onnxruntime(str(example_path("wav2vec2")), {"audio": noise(1, samples)})
        assert (samples in sizes) == (logits.shape[1] == 10)


def test_a_failure_names_the_node_the_shapes_the_cause_and_the_way_out():
    (error,) = shapestep.load("example:yolo").override(shapes={"image": [1, 3, 250, 250]}).infer().errors
    assert error.node.name == "/Concat"
    for part in ("[1, 32, 14, 14]", "[1, 32, 15, 15]", "MaxPool '/MaxPool_4'", "H % 32 == 0", "224 or 256"):
        assert part in error.message
    assert error.nearest == {"H": [250 // 32 * 32, 256], "W": [250 // 32 * 32, 256]}


def test_nothing_is_said_of_what_follows_a_failure():
    inference = shapestep.load("example:wav2vec2").override(dims={"samples": 300}).infer()
    assert inference.shape("logits") is None
    assert not inference.data_symbols
    assert len(inference.diagnostics) == 1


def test_the_chain_of_a_dim_follows_the_right_one_of_two_equal_axes():
    model = shapestep.load(
        model_from_text("""
        g (float[n,n] x) => (float[] y) {
            [turn] t = Transpose<perm=[1,0]>(x)
            [relu] r = Relu(t)
            [join] y = Concat<axis=0>(r, r)
        }""")
    )
    links = model.override(dims={"n": 5}).infer().why("y", 0).links
    assert [(link.slot.value.name, link.slot.position, str(link.formula)) for link in links] == [
        ("x", 1, "n"),
        ("t", 0, "n"),
        ("r", 0, "n"),
        ("y", 0, "2 * n"),
    ]


def test_the_chain_of_a_dim_passes_through_shape_arithmetic():
    explanation = shapestep.load("example:yamnet").override(dims={"samples": 48000}).infer().why("scores", 0)
    ops = [link.node.op for link in explanation.links if link.node]
    assert ops.index("SHAPE") < ops.index("CEIL") < ops.index("PAD")
    assert repr(explanation).splitlines()[-2].endswith("count = 6")


FROZEN = """
    g (float[1,8] x) => (float[] a, float[] b) <int64[2] target = {2, 4}> {
        [first] a = Reshape(x, target)
        r = Relu(x)
        [second] b = Reshape(r, target)
    }"""


def test_a_static_dim_made_symbolic_shows_every_node_that_freezes_it():
    model = shapestep.load(model_from_text(FROZEN)).override(shapes={"x": ["batch", 8]})
    assert conditions(model) == {"batch == 1"}
    assert [frozen.node.name for frozen in model.infer().frozen_by("batch")] == ["first", "second"]
    with pytest.raises(shapestep.ShapeError, match=r"batch cannot be dynamic.*'first'"):
        model.resized()


@pytest.mark.parametrize(
    ("example", "name", "size"), [("wav2vec2", "audio", 16000), ("llama", "input_ids", 7)]
)
def test_a_baked_target_is_blamed_behind_a_stride_and_beside_a_minus_one(example, name, size, tmp_path):
    shapestep.load(f"example:{example}").override(shapes={name: [1, size]}).resized().save(
        tmp_path / "m.onnx"
    )
    freed = shapestep.load(tmp_path / "m.onnx").override(shapes={name: [1, "n"]})
    assert freed.infer().frozen_by("n")[0].node.op == "Reshape"


def test_a_model_that_its_overrides_break_is_not_saved(tmp_path):
    with pytest.raises(shapestep.ShapeError, match="Reshape 'first'"):
        shapestep.load(model_from_text(FROZEN)).override(shapes={"x": [3, 8]}).save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_stale_stored_shape_gets_one_warning_where_it_starts():
    model = shapestep.load(
        model_from_text("g (float[n,4] x) => (float[1,4] y) <float[1,4] t> { t = Relu(x) y = Neg(t) }")
    )
    (warning,) = model.infer().diagnostics
    assert (warning.severity, warning.node.op) == ("warning", "Relu")
    assert model.infer().to_dict()["tensors"]["y"]["shape"] == ["n", 4]


def test_twin_nodes_share_their_data_dependent_size():
    model = model_from_text("g (float[n] x) => (int64[] a, int64[] b) { a = NonZero(x) b = NonZero(x) }")
    facts = shapestep.load(model).infer().to_dict()
    (name,) = facts["symbols"]
    assert facts["tensors"]["a"]["shape"] == facts["tensors"]["b"]["shape"] == [1, name]
    assert (facts["symbols"][name]["at_least"], facts["symbols"][name]["at_most"]) == (0, "n")


def test_a_formula_that_keeps_growing_becomes_a_symbol():
    steps = "\n".join(
        f"h{i} = Slice(t{i}, zero, end, zero, three) k{i} = Slice(t{i}, one, end, zero, two) "
        f"t{i + 1} = Concat<axis=0>(h{i}, k{i}, x)"
        for i in range(60)
    )
    constants = ", ".join(
        f"int64[1] {n} = {{{v}}}"
        for n, v in {"zero": 0, "one": 1, "two": 2, "three": 3, "end": 2**62}.items()
    )
    model = model_from_text(f"g (float[n] x) => (float[] t60) <{constants}> {{ t0 = Relu(x) {steps} }}")
    facts = shapestep.load(model).infer().to_dict()
    assert facts["symbols"]
    assert max(len(str(tensor["shape"])) for tensor in facts["tensors"].values()) < 5000


def test_the_result_is_json_and_its_html_keeps_names_as_text():
    model = model_from_text('g (float[n] "<img src=x>") => (float[] y) { y = Relu("<img src=x>") }')
    inference = shapestep.load(model).infer()
    assert json.loads(json.dumps(inference.to_dict()))["inputs"] == {"<img src=x>": ["n"]}
    assert "<img" not in inference._repr_html_()


@pytest.mark.parametrize(
    ("file", "flagged"),
    [
        ("miscompiled/bug_slice_dyn.circle", True),
        ("miscompiled/bug_llama_dyn_slice.circle", True),
        ("circle/llama_bmm_plain_dyn.circle", False),
    ],
)
def test_a_dynamic_axis_cut_to_a_placeholder_is_flagged(corpus, file, flagged):
    warnings = shapestep.load(corpus / file).infer().diagnostics
    assert {warning.node.op for warning in warnings} == ({"STRIDED_SLICE"} if flagged else set())


@pytest.mark.parametrize(
    ("file", "condition", "op"),
    [
        ("gpt2_dynamo", "seq <= 128", "Gather"),
        ("bert_ts", "seq <= 128", "Expand"),
        ("llama3_kv_opset23_batch", "batch == 1", "RotaryEmbedding"),
    ],
)
def test_limits_of_real_exports_are_stated_plainly(corpus, file, condition, op):
    requirements = shapestep.load(corpus / "onnx" / f"{file}.onnx").infer().requirements
    assert (condition, op) in {(str(r.condition), r.node.op) for r in requirements}
