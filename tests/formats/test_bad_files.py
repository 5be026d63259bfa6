import gzip
import io
import pickle
import random
import struct
import zipfile
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from shapestep.errors import LoadError, ShapestepError, UsageError
from shapestep.formats import read, to_bytes
from support.onnx_files import WEIGHTS, adder, external_adder, parse, with_everything


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, "data")
    return buffer.getvalue()


NO_MODELS = {
    "is empty": b"",
    "truncated": adder().SerializeToString()[:2000],
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90\n",
    "web page": b"\n\n<!DOCTYPE html>\n<html>",
    "PyTorch checkpoint": zipped("model/data.pkl"),
    "pickle": pickle.dumps({"weight": 1}),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(40),
    r"\.ort": b"\x14\0\0\0ORTM" + bytes(40),
    "safetensors": struct.pack("<Q", 8) + b'{"a":{}}',
    "GGUF": b"GGUF\x03\0\0\0",
    "a zip archive": zipped("model.onnx"),
    "gzip": gzip.compress(adder().SerializeToString()),
    "not an ONNX, TFLite, Circle or torch.export model": random.Random(0).randbytes(999),
    "does not parse": b"ir_version: 8 graph {",
    "nested more than": b"<ir_version: 8> g (" + b"seq(" * 100_000,
}


@pytest.mark.parametrize("message", NO_MODELS)
def test_a_file_that_is_no_model_says_what_it_is(message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(NO_MODELS[message])
    with pytest.raises(LoadError, match=message):
        read(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["", "modle.onnx"])
def test_a_folder_or_a_misspelt_name_points_to_the_model(name, tmp_path):
    onnx.save(adder(), tmp_path / "model.onnx")
    with pytest.raises(LoadError, match=r"model\.onnx"):
        read(tmp_path / name)


def test_a_source_of_the_wrong_type_lists_the_right_ones():
    with pytest.raises(UsageError, match="ModelProto"):
        read(adder().graph)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = Relu(y)", "cycle"),
        ("y = If(x) <then_branch = a () => (float y) {}, else_branch = b () => (float x) {}>", "cycle"),
        ("y = Relu(ghost)", "reads 'ghost'"),
        ("a = Relu(x)", "output 'y'"),
        ("y = Relu(x) y = Abs(x)", "'y' is defined twice"),
        ("y = Constant()", "exactly one value"),
    ],
)
def test_a_broken_graph_is_refused(body, message):
    with pytest.raises(LoadError, match=message):
        read(parse(f"g (float x) => (float y) {{ {body} }}"))


def test_deep_nesting_is_refused():
    model = adder()
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    with pytest.raises(LoadError, match="nested"):
        read(model)


@pytest.mark.parametrize(
    ("count", "body", "message"),
    [
        (1, "r = local.F{this}(v)", "recursive"),
        (60, "r = local.F{next}(v)", "nest beyond"),
        (30, "a = local.F{next}(v) r = local.F{next}(a)", "expand beyond"),
    ],
)
def test_functions_that_explode_are_refused(count, body, message):
    template = '<domain: "local", opset_import: ["local": 1]> F{this} (v) => (r) {{' + body + "}}\n"
    functions = "".join(template.format(this=index, next=index + 1) for index in range(count))
    with pytest.raises(LoadError, match=message):
        read(parse("g (float x) => (float y) { y = local.F0(x) }" + functions))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": -4}, "impossible offset"),
        ({"offset": 4}, "cut short"),
        ({"length": 4}, "needs 4,096 bytes"),
    ],
)
def test_external_data_out_of_bounds_is_refused(entries, message, tmp_path):
    with pytest.raises(LoadError, match=message):
        read(external_adder(tmp_path, **entries))


def test_huge_shapes_without_data_allocate_nothing():
    model = parse("g () => (float[n] w, float[n] s) {}")
    model.graph.initializer.add(name="w", data_type=1, dims=[1 << 40], raw_data=bytes(4))
    values, indices = numpy_helper.from_array(WEIGHTS[:1], "s"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [1 << 40]))
    for value, message in zip(read(model).graph.outputs, ["damaged", "too large"]):
        with pytest.raises(LoadError, match=message):
            _ = value.constant.array


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data))
        if rng.random() < 0.1:
            data[at : at + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
        else:
            data[at] = rng.choice([rng.randrange(256), rng.randrange(32), data[at] ^ 1 << rng.randrange(8)])
    return bytes(data)


def use_fully(data):
    module = read(data)
    for node in module.graph.all_nodes():
        for value in node.reads:
            if value.constant:
                assert value.constant.array.shape == value.constant.shape
        if function := module.functions.get((node.dialect, node.op)):
            function.instantiate(node)
    to_bytes(module)


@pytest.mark.parametrize("encoding", ["protobuf", "textproto", "json", "onnxtxt"])
def test_mutated_files_raise_only_our_errors(encoding):
    original = onnx.serialization.registry.get(encoding).serialize_proto(with_everything())
    rng, survivors = random.Random(0), 0
    for _ in range(3000 if encoding == "protobuf" else 200):
        with suppress(ShapestepError):
            use_fully(mutated(original, rng))
            survivors += 1
    assert survivors
