import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from shapestep.errors import LoadError, UsageError
from shapestep.formats import read, to_bytes
from shapestep.formats.onnx import code_from_dtype, dtype_from_code, function_from_proto
from shapestep.ir import Declared, Node, Value
from support.onnx_files import WEIGHTS, adder, external_adder, parse, with_everything

CODES = sorted(helper.get_all_tensor_dtypes())


def weights_of(source):
    return read(source).graph.values["w"].constant


@pytest.mark.parametrize("code", CODES)
def test_element_types_match_onnx(code):
    assert dtype_from_code(code) == helper.tensor_dtype_to_np_dtype(code)
    assert code_from_dtype(dtype_from_code(code)) == code


def test_importing_formats_does_not_import_onnx():
    code = "import sys; from shapestep.formats.onnx import dtype_from_code; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("encoding", ["protobuf", "textproto", "json", "onnxtxt"])
def test_the_format_is_told_by_content(encoding, tmp_path):
    path = tmp_path / "modèle 1.TFLITE"
    onnx.save(with_everything(), path, format=encoding)
    assert [node.op for node in read(path).graph.nodes] == ["Scale", "If"]


def test_text_may_have_a_bom_and_crlf():
    text = "\ufeff# a comment\n" + str(adder())
    np.testing.assert_array_equal(weights_of(text.replace("\n", "\r\n").encode()).array, WEIGHTS)


def test_a_proto_may_change_after_it_was_read():
    model = adder()
    weights = weights_of(model)
    model.graph.initializer[0].raw_data = bytes(WEIGHTS.nbytes)
    np.testing.assert_array_equal(weights.array, WEIGHTS)


def test_onnx_has_no_signatures():
    with pytest.raises(UsageError, match="no signature"):
        read(adder(), "serving_default")


def test_dims_without_a_real_name_are_none():
    model = adder()
    dims = [-1, None, "?", "None", "unk", 0, "past + 1", "unk__7"]
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, dims))
    assert read(model).graph.inputs[0].declared.shape == (*[None] * 5, 0, "past + 1", "unk__7")


def test_sequences_describe_their_tensors():
    model = parse("g (seq(int64[2]) a, optional(seq(float)) b, map(int64, float) c) => (int64[2] a) {}")
    assert [value.declared for value in read(model).graph.inputs] == [
        Declared(np.dtype("int64"), (2,), "sequence"),
        Declared(np.dtype("float32"), (), "optional sequence"),
        Declared(kind="other"),
    ]


@pytest.mark.parametrize(("ir", "inputs"), [(3, ["x"]), (4, ["x", "w"])])
def test_an_initializer_that_is_an_input_is_a_default_from_ir_4(ir, inputs):
    text = "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {7}> { y = Add(x, w) }"
    graph = read(parse(text, ir=ir, opset=8)).graph
    assert [value.name for value in graph.inputs] == inputs
    w = graph.values["w"]
    assert (w.constant if ir == 3 else w.default).array == 7
    assert (w.default if ir == 3 else w.constant) is None


def test_subgraphs_capture_values_that_come_later_in_an_unsorted_file():
    model = with_everything()
    model.graph.node.reverse()
    scale, branch = read(model).graph.nodes
    assert branch.attrs["then_branch"].captures == (scale.output(),)
    (total,) = branch.attrs["else_branch"].nodes
    assert total.input(2).name == "one"
    assert total.input(2).constant.array.tolist() == [1.0]


def test_nodes_get_unique_names_but_are_saved_with_the_original_ones():
    model = parse("g (float x) => (float d) { a = Relu(x) b = Relu(a) c = Relu(b) d = Relu(c) }")
    originals = ["", "Relu_0", "twin", "twin"]
    for node, name in zip(model.graph.node, originals):
        node.name = name
    module = read(model)
    names = [node.name for node in module.graph.nodes]
    assert all(names) and len(set(names)) == 4 and names[1:3] == ["Relu_0", "twin"]
    assert [node.name for node in onnx.load_from_string(to_bytes(module)).graph.node] == originals


def test_names_that_are_not_utf8_are_still_text():
    module = read(
        parse("g (float QQ) => (float y) { y = Relu(QQ) }").SerializeToString().replace(b"QQ", b"\xc4\xe3")
    )
    assert read(to_bytes(module)).graph.inputs[0].name == r"\xc4\xe3"


@pytest.mark.parametrize(("attrs", "factor"), [({"by": 5.0}, 5), ({}, 2)])
def test_a_function_body_takes_attributes_and_absent_inputs_from_its_call(attrs, factor):
    call = Node("Scale", (Value("v"), None), (Value("r"),), attrs, dialect="local")
    body = read(with_everything()).functions["local", "Scale"].instantiate(call)
    multiply, clip = body.nodes
    assert len(body.inputs) == 2
    assert multiply.input(1).constant.array == factor
    assert clip.inputs[1] is None


def test_a_call_gets_its_own_overload():
    model = parse("""g (float x) => (float y) { y = local.F:neg(x) }
        <domain: "local", opset_import: ["": 18]> F (v) => (r) { r = Abs(v) }
        <domain: "local", overload: "neg", opset_import: ["": 18]> F (v) => (r) { r = Neg(v) }""")
    module = read(model)
    assert module.functions["local", "F"].instantiate(module.graph.nodes[0]).nodes[0].op == "Neg"
    assert [function.overload for function in onnx.load_from_string(to_bytes(module)).functions] == ["neg"]


def test_the_body_of_one_of_onnxs_own_ops_instantiates():
    function = function_from_proto(onnx.defs.get_schema("Mish", 18).function_body, {"onnx": 18})
    body = function.instantiate(Node("Mish", (Value("x"),), (Value("y"),)))
    assert [node.op for node in body.nodes] == ["Softplus", "Tanh", "Mul"]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_are_densified_and_saved_sparse(indices):
    model = parse("g (float[1] x) => (float[2, 3] y) { y = Add(x, w) }")
    values, indices = (
        numpy_helper.from_array(np.float32([7, 8]), "w"),
        numpy_helper.from_array(np.int64(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    assert weights_of(model).array.tolist() == [[0, 7, 0], [0, 0, 8]]
    assert (
        onnx.load_from_string(to_bytes(read(model))).graph.sparse_initializer
        == model.graph.sparse_initializer
    )


def test_large_weights_are_found_among_small_ones():
    model = parse("g () => (float[n] a, float[n] b, float[n] c, float[n] d) {}")
    arrays = [np.arange(count, dtype=np.float32) + count for count in (3, 9000, 5, 70000)]
    model.graph.initializer.extend(map(numpy_helper.from_array, arrays, "abcd"))
    for value, expected in zip(read(model).graph.outputs, arrays):
        np.testing.assert_array_equal(value.constant.array, expected)


@pytest.mark.parametrize("length", [127, 128, 255, 4096, 16383, 16384])
def test_large_weights_are_found_after_a_node_of_any_length(length):
    weights = np.arange(5000, dtype=np.float32)
    proto = parse("g (float[5000] x) => (float[5000] y) { y = Add(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    [node] = proto.graph.node
    while node.ByteSize() < length:
        node.doc_string += "x"
    [add] = read(proto.SerializeToString()).graph.nodes
    np.testing.assert_array_equal(add.input(1).constant.array, weights)
    assert node.ByteSize() == length and add.input(1).constant.native.raw is not None


def test_external_data_is_found_beside_the_model(tmp_path, monkeypatch):
    external_adder(tmp_path)
    monkeypatch.chdir(tmp_path)
    weights = weights_of("m.onnx")
    monkeypatch.chdir("/")
    np.testing.assert_array_equal(weights.array, WEIGHTS)


def test_missing_external_data_is_named_on_first_use(tmp_path):
    weights = weights_of(external_adder(tmp_path, location="gone.bin"))
    assert weights.shape == WEIGHTS.shape
    with pytest.raises(LoadError, match=r"gone\.bin"):
        _ = weights.array
