import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from circle_schema import circle

from shapestep.errors import SaveError
from shapestep.formats.lite import write_tensors
from shapestep.ir import Declared, Editor, Node, Patch, Value, Weights
from support.lite import const, from_bytes, like, lite_module, run_in_litert, spec, to_bytes
from support.lite_files import OPS, add_model, branching_model, made, packed, subgraph, tensor, unpacked

X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = -(X + np.float32([1, 2, 3]))


def patched(module, patch):
    editor = Editor(module.graph)
    editor.apply(patch)
    return module.with_graph(editor.graph())


def by_signature(data):
    return Interpreter(model_content=data).get_signature_runner("serve")(audio=X)["score"]


@pytest.fixture
def module():
    return from_bytes(packed(add_model()))


def test_unused_parts_go_and_the_signature_follows(module):
    data = to_bytes(module)
    assert [each.name for each in unpacked(data).subgraphs[0].tensors] == [b"x", b"w", b"sum", b"y"]
    assert len(unpacked(data).buffers) == 2
    np.testing.assert_array_equal(by_signature(data), Y)


def test_edited_attrs_and_constants_win_over_the_file(module):
    add = module.graph.nodes[0]
    weights = replace(add.input(1), constant=Weights.of([-3], np.float32))
    edited = replace(add, inputs=(add.input(0), weights), attrs={"fused_activation_function": "RELU"})
    data = to_bytes(patched(module, Patch.replace(add, edited)))
    np.testing.assert_array_equal(by_signature(data), -np.maximum(X - 3, 0))


def test_a_new_node_gets_a_version_that_litert_accepts(module):
    add = module.graph.nodes[0]
    new = Node("BROADCAST_TO", (add.input(1), Value.of("to", [2, 3], np.int32)), add.outputs, dialect="lite")
    assert run_in_litert(patched(module, Patch.replace(add, new)), [X])[0].tolist() == [[-1, -2, -3]] * 2


def test_a_folded_output_keeps_its_alias(module):
    np.testing.assert_array_equal(
        by_signature(to_bytes(patched(module, Patch.fold(module.graph.nodes[1], [X])))), X
    )


def test_inferred_shapes_are_written_and_placeholders_kept(module):
    values, dtype = module.graph.values, np.dtype("float32")
    declared = {values["x"]: Declared(dtype, ("batch", None)), values["y"]: Declared(dtype, (5, 3))}
    x, _, _, y = unpacked(to_bytes(module, declared)).subgraphs[0].tensors
    assert (x.shape.tolist(), x.shapeSignature.tolist()) == ([2, 3], [-1, -1])
    assert (y.shape.tolist(), y.shapeSignature) == ([5, 3], None)


def test_quantized_model_built_in_memory_runs():
    x = np.int8([[4, -2]])
    weights = const(np.int8([[1, 2], [3, 4]]), scale=[1.0, 0.5])
    built = lite_module(
        "FULLY_CONNECTED", [like(x, scale=0.5), weights, None], [spec(None, "int8", scale=0.25)]
    )
    assert run_in_litert(built, [x])[0].tolist() == [[0, 4]]


@pytest.mark.parametrize(("format", "tag"), [("tflite", 2), ("circle", 3)])
def test_blockwise_quantization_has_each_formats_own_tag(format, tag):
    weights = const(np.ones((1, 4), np.int8), scale=[[0.5, 2.0]], axis=1, block_size=2)
    built = lite_module("DEQUANTIZE", [weights], ["float32"], format)
    assert built.graph.nodes[0].input(0).quantization.same_as(weights.quantization)
    record = circle.Model.Model.GetRootAs(to_bytes(built))
    assert record.Subgraphs(0).Tensors(0).Quantization().DetailsType() == tag


def test_circle_ops_have_negative_codes_and_no_place_in_tflite():
    built = lite_module("RMS_NORM", [like(X), X[0]], ["float32"], "circle", epsilon=0.5)
    record = circle.Model.ModelT.InitFromPackedBuf(to_bytes(built), 0)
    assert (record.operatorCodes[0].builtinCode, record.operatorCodes[0].deprecatedBuiltinCode) == (-6, -6)
    assert record.subgraphs[0].operators[0].builtinOptions.epsilon == 0.5
    with pytest.raises(SaveError, match="RMS_NORM"):
        to_bytes(replace(built, format="tflite"))


@pytest.mark.parametrize("attrs", [{"strides": 2}, {"padding": "FULL"}, {"stride_w": 2**40}])
def test_attrs_that_do_not_fit_are_refused(attrs):
    with pytest.raises(SaveError, match="attribute"):
        lite_module("MAX_POOL_2D", [like(X)], ["float32"], **attrs)


def test_options_from_a_newer_schema_load_but_are_not_lost_silently():
    record = add_model()
    vars(record.subgraphs[0].operators[1]).update(builtinOptionsType=200, builtinOptions=made("NegOptions"))
    module = from_bytes(packed(record))
    with pytest.raises(SaveError, match="newer schema"):
        to_bytes(module)


def test_shared_buffers_stay_shared():
    record = add_model()
    record.subgraphs[0].tensors.append(tensor("twin", [1, 3], buffer=2))
    record.subgraphs[0].outputs.append(5)
    tensors = unpacked(to_bytes(from_bytes(packed(record)))).subgraphs[0].tensors
    assert tensors[1].buffer == tensors[4].buffer != 0


def test_a_subgraph_with_several_callers_is_written_once():
    record = branching_model(3)
    record.subgraphs[1].operators[0].builtinOptions.elseSubgraphIndex = 3
    module = from_bytes(packed(record))
    inferred = module.graph.nodes[0].attrs["then_branch"].outputs[0]
    data = to_bytes(module, {inferred: Declared(np.dtype("float32"), (None,))})
    assert len(unpacked(data).subgraphs) == 4
    assert run_in_litert(data, [np.array([True]), np.float32([1, 2])])[0].tolist() == [-1, -2]


def test_only_subgraphs_that_lost_their_callers_are_dropped():
    record = branching_model(1)
    record.subgraphs.append(subgraph([tensor("spare", [1])], [0], [0]))
    module = from_bytes(packed(record))
    (call,) = module.graph.nodes
    inlined = patched(module, Patch.replace(call, Node("NEG", call.inputs[2:], call.outputs, dialect="lite")))
    assert [graph.tensors[0].name for graph in unpacked(to_bytes(inlined)).subgraphs] == [b"flag", b"spare"]


def test_a_memory_plan_is_kept_only_while_it_holds():
    record = add_model()
    record.metadata = [made("Metadata", name=name, buffer=1) for name in ("OfflineMemoryAllocation", "notes")]
    module = from_bytes(packed(record))
    same = unpacked(to_bytes(module))
    assert (len(same.metadata), len(same.subgraphs[0].tensors)) == (2, 5)
    resized = to_bytes(module, {module.graph.inputs[0]: Declared(shape=(9, 3))})
    rewritten = to_bytes(patched(module, Patch.bypass(module.graph.nodes[0], module.graph.inputs[0])))
    for data in (resized, rewritten):
        assert [entry.name for entry in unpacked(data).metadata] == [b"notes"]


def test_the_appended_zip_moves_with_the_end_of_the_model():
    file = io.BytesIO(packed(add_model()))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog")
    data = to_bytes(from_bytes(file.getvalue()))
    assert zipfile.ZipFile(io.BytesIO(data)).read("labels.txt") == b"cat\ndog"
    assert int.from_bytes(data[-6:-2], "little") == data.rindex(b"PK\x01\x02")


def test_weights_are_aligned_and_move_outside_a_full_flatbuffer(module, monkeypatch):
    weights = np.float32([1, 2, 3]).tobytes()
    assert to_bytes(module).index(weights) % 16 == 0
    monkeypatch.setattr(write_tensors, "MAX_INLINE_BYTES", 8)
    data = to_bytes(module)
    buffer = unpacked(data).buffers[1]
    assert (buffer.offset % 16, data[buffer.offset : buffer.offset + buffer.size]) == (0, weights)
    np.testing.assert_array_equal(run_in_litert(data, [X])[0], Y)


def test_densify_takes_a_constant_that_a_rewrite_made_dense():
    np.testing.assert_array_equal(run_in_litert(lite_module("DENSIFY", [X], ["float32"]))[0], X)


def test_sparse_weights_are_saved_dense_once_densify_is_gone(corpus):
    original = (corpus / "public/face_detection_sparse.tflite").read_bytes()
    module = from_bytes(original)
    editor = Editor(module.graph)
    for node in module.graph.nodes:
        if node.op == "DENSIFY":
            editor.apply(Patch.bypass(node, node.input(0)))
    data = to_bytes(module.with_graph(editor.graph()))
    assert OPS.DENSIFY not in [code.builtinCode for code in unpacked(data).operatorCodes]
    feeds = [np.ones(module.graph.inputs[0].declared.shape, np.float32)]
    np.testing.assert_array_equal(run_in_litert(data, feeds)[0], run_in_litert(original, feeds)[0])


def outline(data):
    """Every operator with its options and its tensors' types, names, quantization and bytes."""
    record = circle.Model.ModelT.InitFromPackedBuf(data, 0)

    def plain(field):
        if hasattr(field, "__dict__"):
            return {name: plain(inner) for name, inner in vars(field).items()}
        if isinstance(field, list):
            return list(map(plain, field))
        return field.tobytes() or None if isinstance(field, np.ndarray) else field

    def content(index):
        buffer = record.buffers[index]
        return data[buffer.offset : buffer.offset + buffer.size] if buffer.offset > 1 else plain(buffer.data)

    def described(each):
        scales = each.quantization and plain([each.quantization.scale, each.quantization.zeroPoint])
        return each.name, each.type, plain(each.shape), scales, plain(each.sparsity), content(each.buffer)

    operators = [
        (
            plain(op.builtinOptions),
            [described(graph.tensors[at]) for at in (*op.inputs, *op.outputs) if at >= 0],
        )
        for graph in record.subgraphs
        for op in graph.operators
    ]
    return operators, [(entry.name, content(entry.buffer)) for entry in record.metadata or ()]


def test_every_corpus_file_survives_a_save(corpus):
    files = sorted([*corpus.glob("*/*.tflite"), *corpus.glob("*/*.circle")])
    assert files
    for file in files:
        data = file.read_bytes()
        assert outline(to_bytes(from_bytes(data))) == outline(data), file.name
