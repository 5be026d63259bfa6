"""A private report is searched for every constant and string of its model."""

import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import shapestep
from shapestep.ir import Weights
from shapestep.report.noise import noise_like
from support.corpus import listed_models
from support.onnx_ops import noise
from support.rewritten import onnx_model

LARGEST_SEARCHED_FILE = 1 << 20


def always_fails(model):
    return False


def members(report):
    with zipfile.ZipFile(report.path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def constants_of(module):
    """The bytes of every constant, attribute table and list of scales that could not appear by chance."""
    for graph in module.graph.all_graphs():
        attributes = [item for node in graph.nodes for item in node.attrs.values()]
        values = graph.values.values()
        arrays = [data.array for value in values if (data := value.constant or value.default)]
        arrays += [value.quantization.scale for value in values if value.quantization]
        arrays += [item.array for item in attributes if isinstance(item, Weights)]
        arrays += [np.float32(x) for x in attributes if isinstance(x, tuple) and x and type(x[0]) is float]
        for array in arrays:
            is_learned = array.dtype.kind == "f" or array.size > 16
            if is_learned and array.dtype.kind != "O" and len(np.unique(array.ravel()[:64])) >= 3:
                yield np.ascontiguousarray(array).ravel()[:64].tobytes()


def strings_of(module):
    names = {name for graph in module.graph.all_graphs() for name in (graph.name, *graph.values)}
    names |= {node.name for node in module.graph.all_nodes()} | {*module.aliases, *module.signatures}
    if proto := getattr(module.native, "proto", None):
        names |= {proto.producer_name, proto.producer_version, proto.domain, proto.doc_string}
    return {name.encode() for name in names if len(name) >= 6}


def leaks(model, folder):
    held = members(model.report(folder / "bug.zip", check=always_fails, private=True))
    file = next(data for name, data in held.items() if name.startswith("model."))
    copy = shapestep.load(file)
    everything = b"".join(held.values())
    # Words of our own pages, op types and attribute names may equal a tensor's name.
    plain = shapestep.load(onnx_model("(float[n] x) => (float[n] y)", "y = Relu(x)"))
    ours = b"".join(members(plain.report(folder / "plain.zip", check=always_fails, private=True)).values())
    ours += repr([(n.op, n.dialect, n.attrs) for n in copy.module.graph.all_nodes()]).encode()
    ours += repr(copy.infer().data_symbols).encode()
    kept = [array for array in constants_of(model.module) if array in file]
    return copy, kept, [text for text in strings_of(model.module) if text in everything and text not in ours]


def models():
    yield from ("example:yolo", "example:llama_circle")
    for listed in listed_models():
        if (
            listed.name.startswith(("onnx/", "lite/", "circle/"))
            and listed.path.stat().st_size < LARGEST_SEARCHED_FILE
        ):
            yield listed.path


@pytest.mark.parametrize("source", [*models()], ids=lambda source: getattr(source, "name", source))
def test_no_constant_or_string_is_in_the_archive_and_shapes_stay(source, tmp_path):
    model = shapestep.load(source)
    if model.module.functions:
        model = model.optimize("inline").model
    copy, constants, strings = leaks(model, tmp_path)
    assert not strings
    assert not [data for data in constants if len(data) > 16]  # The scales of a Resize decide shapes.

    def static_dims(each):
        shapes = (each.infer().shape(value) for node in each.module.graph.nodes for value in node.results)
        return [shape and [dim if isinstance(dim, int) else None for dim in shape] for shape in shapes]

    assert static_dims(copy) == static_dims(model)


def test_tables_biases_coefficients_and_the_producer_are_replaced(tmp_path):
    table, bias = np.arange(1000, 1064).reshape(16, 4) * 7, noise(4)
    body = "e = Gather(table, x) f = Cast<to=1>(e) s = Add(f, bias)"
    proto = onnx_model(
        "(int64[n] x) => (float[n,1] y, string[n] z, float[1] c)", body, table=table, bias=bias
    )
    fill = numpy_helper.from_array(np.float32([0.123]), "secret-fill")
    proto.graph.initializer.append(numpy_helper.from_array(np.int64([1]), "one"))
    ml = {"domain": "ai.onnx.ml"}
    proto.graph.node.extend(
        [
            helper.make_node("LinearRegressor", ["s"], ["y"], coefficients=noise(4, seed=1).tolist(), **ml),
            helper.make_node(
                "LabelEncoder", ["x"], ["z"], keys_int64s=[7001], values_strings=["secret"], **ml
            ),
            helper.make_node("ConstantOfShape", ["one"], ["c"], value=fill),
        ]
    )
    proto.opset_import.extend([helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("com.secret", 1)])
    proto.producer_name, proto.producer_version, proto.domain = "secret-a", "secret-b", "secret-c"
    held = members(shapestep.load(proto).report(tmp_path / "bug.zip", check=always_fails, private=True))
    numbers = [*table, *bias, *noise(4, seed=1), np.float32(0.123)]
    everything = b"".join(held.values())
    assert not [data for data in (b"secret", *(x.tobytes() for x in numbers)) if data in everything]
    assert "7001" not in str(onnx.load_from_string(held["model.onnx"]))


def test_only_what_the_failure_needs_is_put_back_and_the_report_says_so(tmp_path):
    constants = {"a": noise(4, seed=1), "b": noise(4, seed=2), "c": noise(4, seed=3), "target": [-1, 2]}
    body = "p = Add(x, a) q = Mul(p, b) r = Add(q, c) y = Reshape(r, target)"
    model = shapestep.load(onnx_model("(float[n,4] x) => (float[m,2] y)", body, **constants))

    def contents(model):
        return {v.name: v.constant.array.tolist() for v in model.module.graph.values.values() if v.constant}

    def passes(model):
        return constants["b"].tolist() not in contents(model).values()

    report = model.report(tmp_path / "bug.zip", check=passes, private=True)
    names = {
        str(data): name for name, data in contents(shapestep.load(members(report)["model.onnx"])).items()
    }
    assert [key for key, data in constants.items() if str(np.asarray(data).tolist()) in names] == [
        "b",
        "target",
    ]
    assert f"Needed by the failure: {names[str(constants['b'].tolist())]}" in report.to_dict()["kept"]
    assert f"Needed by shapes: {names['[-1, 2]']}" in report.markdown


@pytest.mark.parametrize("dtype", ["float16", "float32", "int16", "uint32", "int64"])
def test_noise_keeps_a_variance_positive_and_an_index_in_range(dtype):
    array = np.array([3, 3, 40, 100] * 50, dtype)
    drawn = noise_like(array, np.random.default_rng(0))
    assert drawn.dtype == array.dtype and 0 < drawn.min() < drawn.max() <= 100
