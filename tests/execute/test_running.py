import numpy as np
import pytest

import shapestep
from shapestep import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.examples import example_path
from shapestep.ops.core.custom import register_op, unregister_op
from support.checks import assert_same
from support.lite import run_in_litert
from support.onnx_ops import model_from_text, noise, run_in_onnxruntime


@pytest.fixture
def chain():
    return shapestep.load(
        model_from_text("""
        g (float[n,4] x, float[4,3] w) => (float[] y) {
            [product] p = MatMul(x, w)
            [root] r = Sqrt(p)
            [negate] y = Neg(r)
        }""")
    )


@pytest.mark.parametrize("name", ["llama", "yolo", "wav2vec2"])
def test_generated_inputs_are_valid_and_give_onnxruntimes_outputs(name):
    result = shapestep.load(f"example:{name}").run()
    want = run_in_onnxruntime(str(example_path(name)), result.inputs)
    assert_same(list(result.outputs.values()), want, 1e-3, 1e-4)
    assert len(set(result.sizes.values()) - {1}) == len(result.sizes)
    assert not result.diagnostics


def test_yamnet_gives_litert_outputs():
    audio = noise(20000)
    want = run_in_litert(example_path("yamnet").read_bytes(), [audio])
    assert_same(
        list(shapestep.load("example:yamnet").run({"waveform": audio}).outputs.values()), want, 1e-3, 1e-3
    )


def test_token_ids_stay_in_their_table_and_masks_are_ones():
    model = shapestep.load("example:llama").override(dims={"seq": 500})
    inputs = model.run(only="attention_mask").inputs
    assert (inputs["attention_mask"] == 1).all()
    assert 0 <= inputs["input_ids"].min() < 200 < inputs["input_ids"].max() < 256


def test_the_seed_decides_generated_inputs(chain):
    first, again, other = (chain.run(seed=seed).inputs["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_run_never_writes_to_its_inputs():
    model = shapestep.load(
        model_from_text("g (float[n] x) => (float[] y) { a = Identity(x) b = Neg(a) y = Exp(b) }")
    )
    x = noise(100_000)
    y = model.run([x]).outputs["y"]
    assert np.array_equal(x, noise(100_000))
    np.testing.assert_allclose(y, np.exp(-x), rtol=1e-6)


def test_a_buffer_is_not_reused_while_a_view_of_it_lives():
    model = model_from_text("""
        g (float[n] x) => (float[] y) { a = Neg(x) view = Identity(a) b = Exp(a) y = Add(view, b) }""")
    x = noise(100_000)
    np.testing.assert_allclose(shapestep.load(model).run([x]).outputs["y"], -x + np.exp(-x), rtol=1e-5)


def test_only_what_one_tensor_needs_is_run(chain):
    x, w = noise(2, 4), noise(4, 3)
    result = chain.run([x, w], only="p", profile=True)
    assert [cost.node.name for cost in result.profile] == ["product"]
    assert (result.profile[0].flops, result.profile[0].bytes) == (2 * 2 * 4 * 3, 2 * 3 * 4)
    assert_same(result.outputs["p"], x @ w)


def test_a_replaced_tensor_is_what_later_nodes_read(chain):
    assert chain.run(replace={"p": [[4, 9, 16]]}).outputs["y"].tolist() == [[-2, -3, -4]]


def test_a_run_can_stop_at_the_first_nan(chain):
    with pytest.raises(RunError, match=r"Sqrt 'root'.*nan at \[0, 0\]"):
        chain.run([-np.ones((1, 4)), np.ones((4, 3))], stop_at="nan")


def test_invalid_sizes_are_refused_with_their_explanation():
    with pytest.raises(ShapeError, match="224 or 256"):
        shapestep.load("example:yolo").run([noise(1, 3, 250, 250)])


def test_a_run_that_cannot_fit_is_refused_naming_the_largest_tensor():
    model = shapestep.load(
        model_from_text("g (float[n,1] x) => (float[] y) { t = Transpose(x) y = Add(x, t) }")
    )
    with pytest.raises(RunError, match=r"4.0 TB.*'y', float32\[1000000, 1000000\]"):
        model.override(dims={"n": 10**6}).run()
    with pytest.raises(RunError, match=r"room for 1\.0 kB"):
        model.override(dims={"n": 100}).run(memory_limit=1000)


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"z": 1}, "Choose from 'x', 'w'"),
        ({"x": np.ones(4)}, r"is \[n, 4\], but what it was given is \[4\]"),
        ({"x": np.ones((2, 5))}, "override"),
        ({"x": np.array([["a"] * 4])}, "holds float32"),
        ([1, 2, 3], "3 inputs were given"),
    ],
)
def test_unusable_feeds_say_what_was_expected(chain, feeds, words):
    with pytest.raises(UsageError, match=words):
        chain.run(feeds)


def test_floats_are_not_truncated_into_token_ids():
    with pytest.raises(UsageError, match="holds int64"):
        shapestep.load("example:llama").run({"input_ids": [[1.5]]})


@pytest.fixture
def mystery():
    yield shapestep.load(
        model_from_text("g (float[n] x) => (float[] y) { [odd] t = local.Mystery(x) y = Neg(t) }")
    )
    unregister_op("Mystery")


def test_an_op_without_a_kernel_is_named_and_its_output_can_be_supplied(mystery):
    with pytest.raises(UnsupportedError, match="Mystery 'odd'"):
        mystery.run()
    assert mystery.run(replace={"t": np.float32([1, 2])}).outputs["y"].tolist() == [-1, -2]


def test_a_real_shape_that_differs_from_the_inferred_one_is_reported(mystery):
    register_op("Mystery", shape=lambda x: x, run=lambda x: x[1:])
    warning = mystery.run([noise(5)]).diagnostics[0]
    assert "made 't' [4], where inference says [n]" in warning.message


def test_an_output_is_found_by_its_signature_alias_too():
    outputs = shapestep.load("example:yamnet").run().outputs
    assert outputs["scores"] is outputs["PartitionedCall:2"]
    assert len(outputs) == 3
