import errno
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from shapestep.errors import SaveError
from shapestep.formats import read, to_bytes, write
from shapestep.formats.onnx import dtype_from_code, node_to_proto, writer
from shapestep.ir import Declared, Graph, Module, Node, Value
from support.onnx_files import WEIGHTS, adder, external_adder, parse, run, with_everything

FLOAT = np.dtype("float32")
ONE = np.ones(1, FLOAT)


def saved(module, declared=None):
    model = onnx.load_from_string(to_bytes(module, declared))
    onnx.checker.check_model(model)
    return model


def built(nodes, inputs, outputs):
    return Module("onnx", Graph(tuple(nodes), tuple(inputs), tuple(outputs)), opsets={"onnx": 18})


def vector(name):
    return Value(name, Declared(FLOAT, (1,)))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("condition", "expected"), [(True, 5 + 3), (False, 5 + 3 + 1 + 2)])
def test_subgraphs_functions_and_defaults_still_run(condition, expected):
    model = saved(read(with_everything()))
    assert run(model, x=ONE, c=np.array(condition))[0] == expected
    assert sorted(tensor.name for tensor in model.graph.initializer) == ["bias", "k"]


def test_what_we_do_not_model_survives():
    model = adder()
    graph, node = model.graph, model.graph.node[0]
    model.producer_name, model.model_version = "maker", 7
    for proto in (model, graph, node, graph.input[0], graph.output[0], graph.initializer[0]):
        proto.doc_string = "doc"
        proto.metadata_props.add(key="key", value="value")
    graph.input[0].type.denotation = "AUDIO"
    graph.initializer.append(numpy_helper.from_array(ONE, "scale"))
    note = graph.quantization_annotation.add(tensor_name="y")
    note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    node.ClearField("domain")
    assert saved(read(model)) == model


def test_every_kind_of_attribute_survives():
    tensor = numpy_helper.from_array(ONE)
    mapping = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(1, [2]))
    attrs = {"i": 1, "f": 0.1, "s": b"\xff\xfe", "ss": ["é"], "t": tensor, "ts": [tensor], "tp": mapping}
    node = helper.make_node("Odd", ["x"], ["y"], domain="local", **attrs)
    node.attribute.append(helper.make_attribute("none", [], attr_type=AttributeProto.FLOATS))
    model = adder()
    model.graph.node[0].CopyFrom(node)
    assert saved(read(model)).graph.node[0] == node


def test_before_ir_4_constants_are_listed_as_inputs():
    text = "g (float[1] x) => (float[1] y) { w = Constant <value = float[1] {7}> () y = Add(x, w) }"
    model = saved(read(parse(text, ir=3, opset=8)))
    assert model.ir_version == 3
    assert run(model, x=ONE)[0] == 8


def test_inferred_types_replace_the_claims_of_the_file():
    module = read(parse("g (float[1] x) => (float[1] y) <float[9] a> { a = Relu(x) b = Neg(a) y = Abs(b) }"))
    values = module.graph.values
    inferred = {values[name]: Declared(FLOAT, ("2 * n",)) for name in "xaby"}
    again = read(saved(module, inferred)).graph.values
    assert {again[name].declared for name in "xaby"} == {Declared(FLOAT, ("2 * n",))}


def test_colliding_and_empty_names_give_way_to_inputs_and_outputs():
    x, y, first, second = vector("x"), vector("y"), Value("y"), Value("")
    nodes = [
        Node("Add", (x, Value.of("x", [2], FLOAT)), (first,), name="same"),
        Node("Mul", (first, Value.of("", [3], FLOAT)), (second,), name="same"),
        Node("LeakyRelu", (second,), (y,), {"alpha": 2}),
    ]
    model = saved(built(nodes, [x], [y]))
    assert model.graph.output[0].name == "y"
    assert run(model, x=-4 * ONE)[0] == (-4 + 2) * 3 * 2


@pytest.mark.parametrize(("condition", "expected"), [(True, 1), (False, 9)])
def test_outputs_may_be_captures_constants_inputs_and_repeats(condition, expected):
    x, y, nine = vector("x"), vector("y"), Value.of("nine", [9], FLOAT)
    flag = Value("c", Declared(np.dtype(bool), ()))
    branches = {"then_branch": Graph((), (), (x,)), "else_branch": Graph((), (), (nine,))}
    model = saved(built([Node("If", (flag,), (y,), branches)], [x, flag], [y, y, x, nine]))
    assert [output.name for output in model.graph.output] == ["y", "y", "x", "nine"]
    assert np.concatenate(run(model, x=ONE, c=np.array(condition))).tolist() == [expected, expected, 1, 9]


def test_an_edit_wins_over_the_file_and_what_it_orphans_is_dropped():
    module = read(with_everything())
    x, y = module.graph.inputs[0], module.graph.outputs[0]
    edited = replace(module.graph.nodes[0], op="Neg", dialect="onnx", attrs={}, outputs=(y,), name="new")
    model = saved(module.with_graph(replace(module.graph, nodes=(edited,), inputs=(x,))))
    assert (model.graph.node[0].name, len(model.functions), len(model.graph.initializer)) == ("new", 0, 0)
    assert run(model, x=ONE)[0] == -1


def test_the_schema_types_an_empty_list():
    node = Node("RNN", (), (), {"activation_alpha": (), "activations": ()}, version=14)
    assert [a.type for a in node_to_proto(node).attribute] == [AttributeProto.FLOATS, AttributeProto.STRINGS]


def test_a_node_on_its_own_takes_along_the_constants_of_its_subgraphs():
    proto = node_to_proto(read(with_everything()).graph.nodes[1])
    assert [[tensor.name for tensor in a.g.initializer] for a in proto.attribute] == [["k"], ["k", "one"]]


@pytest.mark.parametrize("code", sorted(helper.get_all_tensor_dtypes()))
@pytest.mark.parametrize("external", [False, True])
def test_new_constants_of_every_type_read_back_in_onnx_and_here(code, external, tmp_path):
    data = np.resize([1, 1, 0], 3001).astype(str if code == TensorProto.STRING else int)
    constant = Value.of("c", data.astype(dtype_from_code(code)))
    write(built([], [], [constant]), tmp_path / "m.onnx", external_data=external)
    theirs = numpy_helper.to_array(onnx.load(tmp_path / "m.onnx").graph.initializer[0])
    ours = read(tmp_path / "m.onnx").graph.outputs[0].constant.array
    for array in (theirs, ours):
        assert array.dtype == constant.constant.dtype
        np.testing.assert_equal(array.tolist(), constant.constant.array.tolist())


@pytest.mark.parametrize("suffix", [".textproto", ".json"])
def test_a_text_suffix_gives_what_onnx_expects_there(suffix, tmp_path):
    write(read(adder()), tmp_path / f"m{suffix}")
    np.testing.assert_array_equal(run(onnx.load(tmp_path / f"m{suffix}"), x=ONE)[0], WEIGHTS + 1)


def test_a_model_too_large_for_one_file_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_INLINE_BYTES", WEIGHTS.nbytes)
    write(read(adder()), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.data").read_bytes() == WEIGHTS.tobytes()
    np.testing.assert_array_equal(run(tmp_path / "m.onnx", x=ONE)[0], WEIGHTS + 1)
    with pytest.raises(SaveError, match="external data"):
        to_bytes(read(adder()))


def doubled(module):
    graph = module.graph
    return module.with_graph(graph.substituted({graph.values["w"]: Value.of("w", 2 * WEIGHTS)}))


def test_saving_over_the_source_leaves_the_loaded_model_its_weights(tmp_path):
    path = external_adder(tmp_path)
    module = read(path)
    write(doubled(module), path)
    np.testing.assert_array_equal(run(path, x=ONE)[0], 2 * WEIGHTS + 1)
    np.testing.assert_array_equal(module.graph.values["w"].constant.array, WEIGHTS)


def test_saving_again_does_not_pile_up_weight_files(tmp_path):
    path = external_adder(tmp_path)
    write(read(path), path)
    assert sorted(files_in(tmp_path)) == ["m.onnx", "m.onnx.data"]


def test_the_weight_file_is_no_place_to_save(tmp_path):
    with pytest.raises(SaveError, match="holds the weights"):
        write(read(external_adder(tmp_path)), tmp_path / "m.onnx.data")


def test_missing_weights_stop_a_save(tmp_path):
    module = read(external_adder(tmp_path, location="gone.bin"))
    before = files_in(tmp_path)
    with pytest.raises(SaveError, match=r"gone\.bin"):
        write(module, tmp_path / "out.onnx")
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("good_files", [0, 1])
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), SaveError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interrupt_changes_no_file(good_files, failure, raised, tmp_path, monkeypatch):
    path = external_adder(tmp_path)
    before, synced = files_in(tmp_path), []

    def fsync(descriptor):
        if len(synced) == good_files:
            raise failure
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(raised):
        write(doubled(read(path)), path)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(("name", "message"), [("nowhere/m.onnx", "Create the folder"), ("", "a folder")])
def test_an_unusable_path_says_why(name, message, tmp_path):
    with pytest.raises(SaveError, match=message):
        write(read(adder()), tmp_path / name)


def test_corpus_traps_stay_valid_and_keep_their_ops(corpus):
    def ops(model):
        return sorted(node.op_type for node in model.graph.node if node.op_type != "Constant")

    paths = sorted(corpus.glob("traps/*.onnx"))
    assert paths
    for path in paths:
        assert ops(saved(read(path))) == ops(onnx.load(path, load_external_data=False)), path.name
