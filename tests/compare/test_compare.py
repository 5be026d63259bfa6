import json

import numpy as np
import onnx
import pytest

import shapestep
from shapestep import UnsupportedError, UsageError, load
from shapestep.runtimes.runtime import Runtime
from support import faults
from support.faults import layers, merged_heads, named, sabotage_onnxruntime
from support.lite import const, lite_module, spec, to_bytes
from support.onnx_ops import noise


def test_a_model_agrees_with_itself_at_several_sizes():
    result = load(layers()).compare(layers())
    assert result.ok and result.finding is None
    assert len({sizes["rows"] for sizes in result.sizes}) >= 3


def test_a_missing_transpose_is_named_at_the_smallest_length_that_shows_it():
    result = load(merged_heads()).compare(merged_heads(transposed=False))
    assert not result.ok
    assert (result.finding.node, result.finding.sizes) == ("permute", {"seq": 2})
    assert "lacks Transpose 'permute'" in repr(result)
    assert json.loads(json.dumps(result.to_dict()))["finding"]["op"] == "Transpose"


def test_sizes_that_the_user_fixed_stay():
    model = load(merged_heads())
    assert model.override(dims={"seq": 1}).compare(merged_heads(transposed=False)).ok
    assert model.compare(merged_heads(False), feeds=[noise(2, 9, 3)]).finding.sizes == {"seq": 9}


@pytest.mark.parametrize(("other", "node"), [(layers("Sigmoid"), "squashed"), (layers(seed=1), "second")])
def test_another_op_or_other_weights_are_named(other, node):
    assert load(layers()).compare(other).finding.node == node


def test_a_sound_fusion_upstream_is_not_blamed():
    weights = noise(4, 4)
    text = "g (float[n,4] x) => (float[n,4] y) {{ product = MatMul(x, w)\n {} }}"
    before = named(text.format("doubled = Add(product, product)\n y = Tanh(doubled)"), w=weights)
    fused = named(text.format("y = Tanh(product)"), w=2 * weights)
    wrong = named(text.format("y = Sin(product)"), w=2 * weights)
    assert load(before).compare(fused).ok
    assert load(before).compare(wrong).finding.op == "Sin"


def amplifier(scale):
    text = """g (float[n,64] x) => (float[n,64] y) {
        near = Mul(x, scale)
        far = Mul(near, gain)
        y = Sin(far)
    }"""
    return named(text, scale=np.array(scale, np.float32), gain=np.array(1e5, np.float32))


def test_amplified_rounding_is_told_from_a_small_fault():
    model = load(amplifier(1.0))
    rounded = model.compare(amplifier(1 + 2**-22))
    assert rounded.ok and rounded.finding.kind == "rounding"
    assert model.compare(amplifier(1.0005)).finding.node == "near"


def test_a_masks_fill_does_not_pass_a_fault_off_as_rounding():
    def attention(op):
        text = f"g (float[n,4] x) => (float[n,4] y) {{ s = {op}(x)\n m = Add(s, mask)\n y = Softmax(m) }}"
        return load(named(text, mask=np.array([0, 0, 0, -1e9], np.float32)))

    assert attention("Relu").compare(attention("Neg")).finding.node == "s"


def test_a_second_model_that_cannot_run_is_a_finding():
    text = "g (float[n] x) => (float[] y) { y = Reshape(x, target) }"
    result = load(named(text, target=np.array([-1]))).compare(named(text, target=np.array([1])))
    assert (result.finding.node, result.finding.sizes) == ("y", {"n": 2})
    assert "Reshape 'y' is changed" in repr(result)


def test_a_static_copy_is_compared_at_its_own_sizes():
    model = load(layers())
    result = model.compare(model.override(dims={"rows": 5}).resized())
    assert result.ok and result.sizes == [{"rows": 5}] and "rows == 5" in result.notes[0]
    with pytest.raises(UsageError, match=r"\[4, 4\], but it is \[5, 4\]"):
        model.override(dims={"rows": 4}).compare(model.override(dims={"rows": 5}))


def test_formats_are_compared_by_position_where_names_differ():
    bias = noise(4)
    onnx = load(named("g (float[n,4] a) => (float[n,4] b) { b = Add(a, bias) }", bias=bias))
    for op, agrees in (("ADD", True), ("SUB", False)):
        lite = to_bytes(lite_module(op, [spec([None, 4]), const(bias)], [spec([None, 4])]))
        assert onnx.compare(lite).ok is agrees


def test_random_ops_get_the_same_draws_on_both_sides():
    model = load(named("g (float[n] x) => (float[n] y) { r = RandomNormalLike(x)\n y = Add(x, r) }"))
    assert model.compare(runtime="onnxruntime").finding is None
    assert model.compare(model).finding is None


@pytest.mark.parametrize(("example", "runtime"), [("llama", None), ("yamnet", "litert-plain")])
def test_the_examples_agree_with_their_runtimes(example, runtime):
    assert load(f"example:{example}").compare(runtime=runtime).ok


def test_a_model_with_a_cache_is_given_a_mask_that_covers_it(corpus):
    result = load(corpus / "onnx/llama3_kv_dynamo.onnx").compare()
    assert result.ok and all(sizes["total"] >= sizes["past"] + sizes["seq"] for sizes in result.sizes)


def test_a_torch_export_is_held_against_the_onnx_file_made_from_it(corpus):
    exported, proto = load(corpus / "torch/llama2.pt2"), onnx.load(corpus / "onnx/llama2_ts.onnx")
    assert exported.compare(proto).finding is None
    activation = next(node for node in proto.graph.node if node.op_type == "Sigmoid")
    activation.op_type = "Tanh"
    assert exported.compare(proto).finding.node == activation.name


def test_onert_gets_a_copy_at_each_size():
    pytest.importorskip("onert")
    module = lite_module("ADD", [spec([None, 4]), const(noise(4))], [spec([None, 4])], format="circle")
    result = load(to_bytes(module)).compare(runtime="onert")
    assert result.finding is None and len(result.sizes) >= 3


def test_a_faulty_kernel_is_named_with_its_smallest_size(monkeypatch, tmp_path):
    sabotage_onnxruntime(monkeypatch, tmp_path, faults.WRONG_FROM_3_ROWS)
    result = load(layers()).compare(runtime="onnxruntime")
    assert (result.finding.kind, result.finding.node) == ("divergence", "squashed")
    assert result.finding.sizes == {"rows": 3}
    assert "differs when it runs alone" in repr(result) and "differs too" in result.notes[0]


def test_a_fault_that_exposing_tensors_would_hide_is_found(monkeypatch, tmp_path):
    sabotage_onnxruntime(monkeypatch, tmp_path, faults.WRONG_WHEN_FUSED)
    finding = load(layers()).compare(runtime="onnxruntime-plain").finding
    assert (finding.kind, finding.node) == ("divergence", "squashed")
    assert "across nodes" in finding.message


def test_a_runtimes_crash_is_a_result(monkeypatch, tmp_path):
    sabotage_onnxruntime(monkeypatch, tmp_path, faults.CRASH)
    model = load(named("g (float[2] x) => (float[2] y) { a = Neg(x)\n b = Tanh(a)\n y = Neg(b) }"))
    finding = model.compare(runtime="onnxruntime-plain").finding
    assert finding.node == "b" and "died of SIGKILL" in finding.message


def test_a_runtimes_hang_is_a_result(monkeypatch, tmp_path):
    sabotage_onnxruntime(monkeypatch, tmp_path, faults.HANG)
    assert "no answer within 0.5 s" in repr(load(layers()).compare(timeout=0.5))


def test_a_missing_runtime_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(Runtime, "is_installed", False)
    with pytest.raises(UnsupportedError, match="pip install onnxruntime"):
        load(layers()).compare()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"runtime": "onxruntime"}, "Did you mean 'onnxruntime'"),
        ({"runtime": "litert"}, "does not read onnx"),
        ({"runtime": "onnxruntime", "other": layers()}, "only one of"),
        ({"tolerance": -1}, "tolerance"),
        ({"timeout": 0}, "timeout"),
        ({"other": named("g (float[n,4] x, float[n] z) => (float[n] y) { y = Neg(z) }")}, "input 'z'"),
    ],
)
def test_unusable_arguments_are_refused(options, words):
    with pytest.raises(UsageError, match=words):
        load(layers()).compare(**options)


def test_invalid_sizes_are_a_shape_error():
    with pytest.raises(shapestep.ShapeError, match="224 or 256"):
        faults.invalid_yolo().compare()


def test_names_stay_text_in_a_notebook():
    wrong = layers("Sigmoid")
    wrong.graph.node[3].name = "<img src=x>"
    html = load(layers()).compare(wrong)._repr_html_()
    assert "<img" not in html and "&lt;img src=x&gt;" in html
