"""What a new user reads: every name is defined, and nothing looks like a limit that is none."""

import numpy as np
import pytest

import shapestep
from support.onnx_files import parse
from support.onnx_ops import model_from_text


@pytest.fixture(scope="module")
def yamnet():
    return shapestep.load("example:yamnet")


def test_why_defines_the_names_that_it_uses(yamnet):
    *chain, last = repr(yamnet.infer().why("scores", 0)).splitlines()
    assert chain[-1].endswith(" count")
    assert last == "where count = ceil((max(samples, 15600) - 15600) / 7680) + 1"


def test_a_step_gives_its_reason_with_short_names_and_defines_them(yamnet):
    session = yamnet.session()
    session.go_to("Sqrt")
    assert "[48 * count + 48, 257]" in session.step.reason
    assert repr(session.step).splitlines()[1].startswith("  where count = ceil(")
    assert "count" not in str(yamnet.infer().shape("scores"))


def test_a_rewrite_step_uses_the_short_names_too(yamnet):
    session = yamnet.session()
    session.set_passes(["remove_no_ops"])
    session.go("passes", 1)
    assert "all of [7680 * count + 7920]" in session.step.reason
    assert "\n  where count = " in repr(session.step)


def test_a_broken_requirement_is_said_once():
    (error,) = shapestep.load("example:wav2vec2").override(dims={"samples": 399}).infer().errors
    assert error.message.count("samples >= 400") == 1


def test_a_fact_shows_as_a_type(yamnet):
    assert repr(yamnet.infer().fact("waveform")) == "float32[samples]"


def test_the_end_of_a_search_does_not_read_as_a_limit(yamnet):
    assert repr(yamnet.infer().valid_sizes("samples")).startswith("any size, as far as was searched")


def test_a_requirement_from_rounding_says_how_far_it_holds(yamnet):
    (requirement,) = yamnet.infer().requirements
    last = int(requirement.source.partition("up to ")[2].partition(";")[0].replace(",", ""))

    def padding(samples):
        hops = np.ceil((samples - 15600).astype(np.float32) * np.float32(1 / 7680)).astype(np.int64)
        return 7680 * hops - (samples - 15600)

    assert last > 16000
    assert padding(np.arange(15600, last + 1)).min() == 0
    assert padding(np.array(16_796_401)) < 0
    assert 16_796_401 not in yamnet.infer().valid_sizes("samples")


def test_a_requirement_leaves_out_a_long_element_count():
    inference = shapestep.load("example:llama_kv").infer()
    assert not any(" if " in requirement.why for requirement in inference.requirements)


def test_outputs_answer_to_aliases_in_every_way(yamnet):
    outputs = yamnet.run().outputs
    assert "scores" in outputs
    assert outputs.get("scores") is outputs["scores"]
    assert "score" not in outputs
    assert outputs.get("score", 5) == 5
    assert len(outputs) == 3


def test_a_declared_shape_is_taken_up_again_some_nodes_after_an_unknown_op():
    proto = model_from_text("g (float[n, 4] x) => (float[n, 2] y) { t = Relu(x) y = Relu(t) }")
    proto.graph.node[0].op_type = "Mystery"
    entry = shapestep.load(proto).infer().to_dict()["tensors"]["y"]
    assert entry == {"dtype": "float32", "shape": ["n", 2], "basis": "unverified"}


def test_the_overview_lists_other_signatures(corpus):
    text = repr(shapestep.load(corpus / "lite/multi_signature.tflite", "encode"))
    assert "encode  shown here" in text
    assert "decode  choose it" in text


def test_verification_of_a_static_model_is_one_sentence():
    model = shapestep.load(model_from_text("g (float[2] x) => (float[2] y) { t = Identity(x) y = Relu(t) }"))
    assert repr(model.optimize()).startswith("1 rewrite took")
    assert repr(model.optimize().verify()).endswith("1 rewrite, at the model's fixed sizes.")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [({"shapes": [16000]}, "{'waveform': ...}"), ({"dims": {"SAMPLES": 1}}, "Did you mean 'samples'")],
)
def test_a_mistaken_override_is_told_the_right_form(yamnet, arguments, advice):
    with pytest.raises(shapestep.UsageError) as raised:
        yamnet.override(**arguments)
    assert advice in str(raised.value)


def test_a_shape_may_be_typed_as_tensorflow_prints_it():
    yolo = shapestep.load("example:yolo").override(shapes={"image": "[  1   3 64  32]"})
    assert yolo.infer().shape("image") == (1, 3, 64, 32)


def test_a_static_dim_at_another_size_goes_by_its_place_and_answers_to_that():
    text = "g (float[1, 3, 5] x) => (float[] y) { y = Concat<axis = 2>(x, x) }"
    model = shapestep.load(parse(text)).override(shapes={"x": [1, 3, 7]})
    assert "2 * x.shape[2] = 14" in repr(model.infer().why("y", 2))
    assert model.override(dims={"x.shape[2]": 9}).infer().shape("y") == (1, 3, 18)


def test_a_size_of_0_is_never_the_advice():
    text = """g (float[n] x, int64 pos) => (float[] y) <int64 one = {1}, float[2] table = {1, 2}> {
        count = Size(x)
        end = Add(count, pos)
        places = Range(pos, end, one)
        y = Gather(table, places)
    }"""
    (error,) = shapestep.load(parse(text)).override(dims={"n": 1}, values={"pos": 2}).infer().errors
    assert "No size of 1 or more works. That is with the contents given for 'pos'." in error.message
