import ml_dtypes
import numpy as np
import pytest
from flatbuffers import flexbuffers

from shapestep import formats
from shapestep.errors import LoadError, UnsupportedError, UsageError
from shapestep.ir import Declared
from support.lite import from_bytes, lite_module, run_in_litert, spec, to_bytes
from support.lite_files import (
    OPS,
    TYPES,
    add_model,
    branching_model,
    constant_model,
    made,
    model,
    operator,
    packed,
    schema,
    subgraph,
    tensor,
    unpacked,
)


def opened(record):
    return from_bytes(packed(record))


def one_op(code, options=None, **fields):
    graph = subgraph(
        [tensor("x", [1]), tensor("y", [1])], [0], [1], [operator(0, [0, -1], [1], options, **fields)]
    )
    return model([code], [graph])


def test_graph_signature_and_dynamic_dims():
    module = opened(add_model())
    assert [(node.op, node.name, node.dialect) for node in module.graph.nodes] == [
        ("ADD", "sum", "lite"),
        ("NEG", "y", "lite"),
    ]
    assert (module.format, module.signature, module.aliases) == ("tflite", "serve", {"audio": "x"})
    assert module.graph.inputs[0].declared == Declared(np.dtype("float32"), (None, 3))


def test_unknown_signature_lists_the_real_ones():
    with pytest.raises(UsageError, match="Did you mean 'serve'"):
        from_bytes(packed(add_model()), "serv")


def test_constants_view_the_file():
    data = packed(add_model())
    weights = from_bytes(data).graph.values["w"].constant.array
    assert weights.tolist() == [1, 2, 3]
    assert np.shares_memory(weights, np.frombuffer(data, np.uint8))


def test_options_become_plain_attrs():
    options = made("Conv2DOptions", padding=1, strideW=2, strideH=3, fusedActivationFunction=3)
    (node,) = opened(one_op(OPS.CONV_2D, options)).graph.nodes
    assert node.inputs[1] is None
    assert node.attrs == {
        "padding": "VALID",
        "stride_w": 2,
        "stride_h": 3,
        "fused_activation_function": "RELU6",
        "dilation_w_factor": 1,
        "dilation_h_factor": 1,
        "quantized_bias_type": np.dtype("float32"),
    }


def test_absent_options_give_the_defaults():
    (node,) = opened(one_op(OPS.BATCH_MATMUL)).graph.nodes
    assert node.attrs == {"adj_x": False, "adj_y": False, "asymmetric_quantize_inputs": False}


def test_every_options_table_belongs_to_an_op():
    used = set()
    for code in range(OPS.STABLEHLO_CASE + 1):
        record = one_op(code)
        record.subgraphs.insert(0, subgraph([], [], []))
        record.signatureDefs = [made("SignatureDef", signatureKey="op", subgraphIndex=1)]
        (node,) = from_bytes(packed(record), "op").graph.nodes
        if node.dialect == "lite":
            fresh = lite_module(node.op, [spec([1])], ["float32"], **node.attrs)
            written = unpacked(to_bytes(fresh)).subgraphs[0].operators[0]
            used |= {type(written.builtinOptions).__name__, type(written.builtinOptions2).__name__}
    tables = {name + "T" for name in (*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2))}
    assert {name for name in tables if name.endswith("OptionsT")} <= used


def test_names_are_made_unique_and_the_originals_are_saved():
    record = add_model()
    for each, name in zip(record.subgraphs[0].tensors, ["", "a", "a", "", "a_2"]):
        each.name = name
    module = opened(record)
    assert (module.graph.inputs[0].name, module.graph.outputs[0].name) == ("a", "a_2")
    assert len(module.graph.values) == 4
    assert "" not in module.graph.values
    assert [each.name for each in unpacked(to_bytes(module)).subgraphs[0].tensors] == [
        b"a",
        b"a",
        b"",
        b"a_2",
    ]


@pytest.mark.parametrize(
    ("own", "others", "shape"), [(True, True, ()), (False, True, None), (False, False, ())]
)
def test_an_empty_input_shape_is_unranked_only_in_a_file_that_marks_ranks(own, others, shape):
    record = one_op(OPS.NEG)
    record.subgraphs[0].tensors = [tensor("x", [], hasRank=own), tensor("y", [1], hasRank=others)]
    assert opened(record).graph.inputs[0].declared.shape == shape


@pytest.mark.parametrize(
    ("code", "data", "dtype", "expected"),
    [
        (TYPES.INT4, b"\x8f\x07", ml_dtypes.int4, [-1, -8, 7]),
        (TYPES.UINT4, b"\x8f\x07", ml_dtypes.uint4, [15, 8, 7]),
        (TYPES.INT2, bytes([0b00_01_10_11]), ml_dtypes.int2, [-1, -2, 1]),
        (TYPES.STRING, np.int32([2, 16, 18, 18]).tobytes() + b"a\0", object, [b"a\0", b""]),
        (TYPES.INT32, b"", np.int32, []),
    ],
)
def test_packed_string_and_empty_constants(code, data, dtype, expected):
    array = opened(constant_model(data, [len(expected)], type=code)).graph.outputs[0].constant.array
    assert (array.dtype, array.tolist()) == (np.dtype(dtype), expected)
    rewritten = unpacked(to_bytes(lite_module("NEG", [array], ["float32"])))
    stored = rewritten.buffers[rewritten.subgraphs[0].tensors[0].buffer].data
    assert (b"" if stored is None else stored.tobytes()) == data


@pytest.mark.parametrize("file", ["lite/sparse_fc.tflite", "public/face_detection_sparse.tflite"])
def test_sparse_constants_are_what_litert_makes_of_them(corpus, file):
    record = unpacked((corpus / file).read_bytes())
    graph = record.subgraphs[0]
    sparse = [index for index, each in enumerate(graph.tensors) if each.sparsity]
    dense = [tensor("", graph.tensors[index].shape, type=graph.tensors[index].type) for index in sparse]
    tensors = [graph.tensors[index] for index in sparse] + dense
    operators = [operator(0, [at], [at + len(sparse)]) for at in range(len(sparse))]
    densifier = model(
        [OPS.DENSIFY], [subgraph(tensors, [], list(range(len(sparse), len(tensors))), operators)]
    )
    densifier.buffers = record.buffers
    nodes = opened(densifier).graph.nodes
    assert nodes
    for node, expected in zip(nodes, run_in_litert(packed(densifier)), strict=True):
        np.testing.assert_array_equal(node.input(0).constant.array, expected)


def test_blockwise_quantization_predicts_what_litert_computes(corpus):
    data = (corpus / "public/fc_blockwise_int4.tflite").read_bytes()
    graph = from_bytes(data).graph
    (node,) = (node for node in graph.nodes if node.op == "FULLY_CONNECTED")
    weights, quantization = node.input(1).constant.array, node.input(1).quantization
    reals = weights.astype(np.float32) * np.repeat(
        quantization.scale, quantization.block_size, quantization.axis
    )
    x = np.random.default_rng(0).standard_normal(graph.inputs[0].declared.shape, np.float32)
    expected = x @ reals.T
    np.testing.assert_allclose(
        run_in_litert(data, [x], "BUILTIN")[0], expected, atol=0.03 * np.abs(expected).max()
    )


def test_each_call_has_its_own_copy_of_a_subgraph():
    (node,) = opened(branching_model(1)).graph.nodes
    then, otherwise = node.attrs["then_branch"], node.attrs["else_branch"]
    assert then.nodes[0].op == otherwise.nodes[0].op == "NEG"
    assert not then.values.keys() & otherwise.values.keys()


@pytest.mark.parametrize(
    ("options", "attrs"),
    [
        (
            flexbuffers.Dumps({"k": 3, "scales": [0.5, 2.0], "mode": "a"}),
            {"k": 3, "scales": (0.5, 2.0), "mode": "a"},
        ),
        (b"\xff\xfe", {"custom_options": b"\xff\xfe"}),
    ],
)
def test_custom_options_are_decoded_where_possible_and_saved_unchanged(options, attrs):
    record = one_op(OPS.CUSTOM, customOptions=list(options))
    record.operatorCodes[0].customCode = "FlexErf"
    module = opened(record)
    (node,) = module.graph.nodes
    assert (node.dialect, node.op, node.attrs) == ("lite.custom", "FlexErf", attrs)
    assert unpacked(to_bytes(module)).subgraphs[0].operators[0].customOptions.tobytes() == options


def test_handles_have_no_tensor_type():
    record = one_op(OPS.VAR_HANDLE)
    record.subgraphs[0].tensors[1].type = TYPES.RESOURCE
    assert opened(record).graph.outputs[0].declared == Declared(kind="other")


def test_a_circle_block_type_loads_and_saves_but_says_it_cannot_be_read():
    module = from_bytes(packed(constant_model(bytes(18), [32], type=-2), b"CIR0"))
    assert unpacked(to_bytes(module)).subgraphs[0].tensors[0].type == -2
    with pytest.raises(UnsupportedError, match="GGML_Q4_0"):
        _ = module.graph.outputs[0].constant.array


def external_weights(folder, location):
    record = constant_model(b"", [2], externalBuffer=7)
    record.externalBufferGroups = [made("ExternalBufferGroup", name=location)]
    record.externalBuffers = [made("ExternalBuffer", id=7, offset=4, length=8)]
    folder.mkdir(exist_ok=True)
    (folder / "m.tflite").write_bytes(packed(record))
    module = formats.read(folder / "m.tflite")
    return module.graph.outputs[0].constant


def test_external_buffers_are_read_only_from_the_models_folder(tmp_path):
    np.float32([0, 5, 6]).tofile(tmp_path / "weights.bin")
    assert external_weights(tmp_path, "weights.bin").array.tolist() == [5, 6]
    with pytest.raises(LoadError, match="not a file inside its own folder"):
        _ = external_weights(tmp_path / "inner", "../weights.bin").array
