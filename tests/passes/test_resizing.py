"""At fixed sizes a model loses its shape arithmetic, and computes what it did."""

import numpy as np
import pytest

import shapestep
from shapestep.examples import example_path
from support.checks import assert_same
from support.equivalence import feeds_at
from support.lite import from_bytes, run_in_litert
from support.onnx_ops import noise, run_in_onnxruntime
from support.rewritten import ops_of, saved


def assert_static(data):
    """By the file's own word, so that a compiler need infer nothing."""
    graph = from_bytes(data).graph
    assert "SHAPE" not in {node.op for node in graph.all_nodes()}
    for value in (*graph.inputs, *graph.producers):
        assert all(isinstance(dim, int) for dim in value.declared.shape), value


@pytest.mark.parametrize("finish", [shapestep.Model.resized, lambda model: model.optimize().model])
def test_yamnet_at_48000_samples_is_static_and_matches_in_litert(finish):
    data = saved(finish(shapestep.load("example:yamnet").override(shapes={"waveform": [48000]})))
    assert_static(data)
    audio = [noise(48000)]
    expected = run_in_litert(example_path("yamnet").read_bytes(), audio, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    assert_same(run_in_litert(data, audio, "BUILTIN_WITHOUT_DEFAULT_DELEGATES"), expected, 1e-3, 1e-4)
    assert (6, 521) in [value.declared.shape for value in from_bytes(data).graph.outputs]


def test_the_circle_llama_at_7_tokens_is_static_and_matches_in_litert(corpus):
    path = corpus / "circle" / "llama_bmm_plain_dyn.circle"
    model = shapestep.load(path)
    sizes = dict.fromkeys(model.inputs.free_symbols, 7)
    data = saved(model.override(dims=sizes).resized())
    assert data[4:8] == b"CIR0"
    assert_static(data)
    feeds = feeds_at(model, sizes) | {"tico::x_0": np.arange(7).reshape(1, 7)}
    # The same graphs are written as TFLite, whose op codes and tables differ from Circle's.
    expected = run_in_litert(from_bytes(path.read_bytes()), feeds)
    assert_same(run_in_litert(from_bytes(data), feeds), expected, 1e-3, 1e-4)


def test_llama_at_fixed_sizes_has_no_shape_node_and_matches_in_onnxruntime():
    optimized = shapestep.load("example:llama").override(dims={"batch": 2, "seq": 7}).optimize().model
    assert "Shape" not in ops_of(optimized)
    feeds = {"input_ids": np.arange(14).reshape(2, 7), "attention_mask": np.tri(2, 7, 5, np.int64)}
    expected = run_in_onnxruntime(example_path("llama").read_bytes(), feeds)
    assert_same(run_in_onnxruntime(saved(optimized), feeds), expected, 1e-3, 1e-4)


def test_a_size_that_breaks_a_requirement_is_refused():
    model = shapestep.load("example:yolo").override(dims={"H": 250, "W": 250})
    with pytest.raises(shapestep.ShapeError, match="% 32 == 0"):
        model.resized()
