import numpy as np
import pytest

import shapestep
from shapestep import ShapeError
from support.lite import run_in_litert
from support.onnx_ops import noise, run_in_onnxruntime
from support.rewritten import LiteGraph, onnx_model, saved


def zero_padded(x, *shape):
    return np.pad(x, [(0, wanted - size) for size, wanted in zip(x.shape, shape)])


def test_yolo_runs_at_250_and_is_unchanged_at_256():
    model = shapestep.load("example:yolo")
    padded, name = model.padded(), model.module.graph.inputs[0].name
    before, after = saved(model), saved(padded)
    for size in (250, 256):
        x = noise(1, 3, size, size)
        expected = run_in_onnxruntime(before, {name: zero_padded(x, 1, 3, 256, 256)})
        np.testing.assert_array_equal(run_in_onnxruntime(after, {name: x})[0], expected[0])
    assert list(padded.padding.left) == [model.module.graph.outputs[0].name] and "Leaves" in str(padded)


def test_short_audio_is_padded_to_the_least_length_and_keeps_the_users_size():
    model = shapestep.load("example:wav2vec2").override(dims={"samples": 100})
    assert "padded()" in model.infer().errors[0].message
    padded, [name] = model.padded(), [value.name for value in model.module.graph.inputs]
    assert padded.inputs.sizes == {"samples": 100} and not padded.infer().errors
    x, free = noise(1, 100), saved(shapestep.load("example:wav2vec2"))
    expected = run_in_onnxruntime(free, {name: zero_padded(x, 1, 400)})
    np.testing.assert_array_equal(run_in_onnxruntime(saved(padded), {name: x})[0], expected[0])


@pytest.mark.parametrize("opset", [11, 18])
def test_each_size_goes_to_the_next_valid_one_and_the_output_is_cropped(opset):
    """The two paths agree where `n % 8` is 0 or 1."""
    body = """a = MaxPool<kernel_shape=[2], strides=[2]>(x) b = MaxPool<kernel_shape=[8], strides=[8]>(x)
        c = Concat<axis=2>(b, b, b, b) wide = Concat<axis=1>(a, c) y = Neg(x)"""
    source = onnx_model("(float[1,1,n] x) => (float[] y, float[] wide)", body, opset)
    padded = shapestep.load(source).padded()
    assert (padded.padding.cropped, padded.padding.left) == ({"y": [2]}, {"wide": [2]})
    data = saved(padded)
    for size in range(1, 27):
        x = noise(1, 1, size)
        valid = next(n for n in range(max(size, 8), 40) if n % 8 < 2)
        y, wide = run_in_onnxruntime(data, {"x": x})
        np.testing.assert_array_equal(y, -x)
        np.testing.assert_array_equal(wide, run_in_onnxruntime(source, {"x": zero_padded(x, 1, 1, valid)})[1])


def test_a_lite_model_pads_and_crops_an_upsampled_output():
    g = LiteGraph((1, None, 4, 1))
    deep = g("SPACE_TO_DEPTH", g.x, block_size=2)
    g("DEPTH_TO_SPACE", g("CONCATENATION", deep, deep, deep, deep, axis=3), block_size=4)
    source = g.file()
    x = noise(1, 5, 4, 1)
    [actual] = run_in_litert(saved(shapestep.load(source).padded()), [x])
    np.testing.assert_array_equal(actual, run_in_litert(source, [zero_padded(x, 1, 6, 4, 1)])[0][:, :10])


def test_an_axis_that_only_has_the_inputs_size_is_not_cropped():
    body = """pairs = Reshape(x, two) swapped = Transpose(pairs) apart = Reshape(swapped, flat)
        flipped = Slice(x, last, far, first, last) same = Add(x, apart) mean = ReduceMean(x)"""
    outputs = "float[] apart, float[] flipped, float[] same, float[] mean"
    numbers = {"two": [-1, 2], "flat": [-1], "last": [-1], "far": [-(2**62)], "first": [0]}
    padding = shapestep.load(onnx_model(f"(float[n] x) => ({outputs})", body, **numbers)).padded().padding
    assert (padding.cropped, padding.left) == ({"same": [0]}, {"apart": [0], "flipped": [0]})
    assert "The zeros count in ReduceMean" in str(padding)


def test_a_model_that_takes_every_size_has_nothing_to_pad():
    with pytest.raises(ShapeError, match="nothing to pad"):
        shapestep.load("example:llama").padded()
