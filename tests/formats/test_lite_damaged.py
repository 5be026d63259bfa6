import random
import struct

import numpy as np
import pytest
from flatbuffers import Builder

from shapestep.errors import LoadError, ShapestepError
from support.lite import const, from_bytes, lite_module, spec, to_bytes
from support.lite_files import add_model, branching_model, made, packed, schema, tensor


def graph_of(record):
    return record.subgraphs[0]


@pytest.mark.parametrize(
    ("part", "fields", "cause"),
    [
        (lambda m: m, {"subgraphs": []}, "subgraph 0"),
        (graph_of, {"inputs": [-1]}, "tensor -1"),
        (graph_of, {"inputs": []}, "no op produces"),
        (lambda m: graph_of(m).operators[0], {"inputs": [1, 99]}, "tensor 99"),
        (lambda m: graph_of(m).operators[0], {"inputs": [1, -2]}, "tensor -2"),
        (lambda m: graph_of(m).operators[0], {"inputs": [1, 4]}, "its own result"),
        (lambda m: graph_of(m).operators[0], {"outputs": [4]}, "already has a source"),
        (lambda m: graph_of(m).operators[0], {"opcodeIndex": 7}, "operator code 7"),
        (lambda m: graph_of(m).tensors[2], {"buffer": 50}, "buffer 50"),
        (lambda m: graph_of(m).tensors[2], {"shape": [4]}, "has 12 bytes"),
        (lambda m: graph_of(m).tensors[2], {"shape": [2**30] * 4}, "impossible shape"),
        (lambda m: graph_of(m).tensors[1], {"shape": [1] * 65}, "64 axes"),
        (
            lambda m: graph_of(m).tensors[2],
            {"quantization": made("QuantizationParameters", scale=[1, 2])},
            "2 scales",
        ),
        (lambda m: m.buffers[2], {"offset": 2**40, "size": 12}, "cut short"),
        (lambda m: m.signatureDefs[0].outputs[0], {"tensorIndex": 9}, "tensor 9"),
    ],
)
def test_broken_references_are_named(part, fields, cause):
    record = add_model()
    vars(part(record)).update(fields)
    with pytest.raises(LoadError, match=cause):
        from_bytes(packed(record))


def test_every_truncation_is_refused():
    data = to_bytes(from_bytes(packed(add_model())))
    for size in range(len(data)):
        with pytest.raises(LoadError):
            from_bytes(data[:size])


def test_a_huge_vector_length_is_refused():
    data = packed(add_model()).replace(
        struct.pack("<I3f", 12, 1, 2, 3), struct.pack("<I3f", 2**32 - 1, 1, 2, 3)
    )
    with pytest.raises(LoadError, match="past its own end"):
        from_bytes(data)


def test_recursion_is_refused():
    record = branching_model(2)
    record.subgraphs[1].operators[0].builtinOptions.elseSubgraphIndex = 0
    with pytest.raises(LoadError, match="calls itself"):
        from_bytes(packed(record))


@pytest.mark.parametrize(("depth", "cause"), [(30, "multiply"), (1200, "nested")])
def test_calls_that_explode_are_refused(depth, cause):
    with pytest.raises(LoadError, match=cause):
        from_bytes(packed(branching_model(depth)))


def test_a_small_file_cannot_describe_a_huge_tree():
    builder = Builder()

    def repeated(offset):
        builder.StartVector(4, 2000, 4)
        for _ in range(2000):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    tensors = repeated(tensor("x", [1]).Pack(builder))
    schema.SubGraphStart(builder)
    schema.SubGraphAddTensors(builder, tensors)
    subgraphs = repeated(schema.SubGraphEnd(builder))
    schema.ModelStart(builder)
    schema.ModelAddSubgraphs(builder, subgraphs)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    with pytest.raises(LoadError, match="far more tensors"):
        from_bytes(bytes(builder.Output()))


def seeds():
    blockwise = const(np.ones((2, 4), np.int8), scale=np.ones((2, 2)), zero_point=1, axis=1, block_size=2)
    strings = np.array([b"ab", b"c"], object)
    custom = lite_module(
        "Op", [strings, blockwise], ["int8"], dialect="lite.custom", a=[1, {"b": "c"}], d=0.5
    )
    sparse = lite_module("DENSIFY", [np.ones((2, 3), np.float32)], [spec([2, 3], scale=[1, 2])], "circle")
    return [packed(add_model()), packed(branching_model(2)), to_bytes(custom), to_bytes(sparse)]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at] = rng.choice([0, 1, 255, rng.randrange(256), (data[at] + rng.choice([-4, -1, 1, 4])) % 256])
    return bytes(data)


def is_usable(data):
    """Whether a file loads, gives its constants and saves. Any error but one of ours escapes."""
    try:
        module = from_bytes(data)
        for value in (value for node in module.graph.all_nodes() for value in node.reads if value.constant):
            assert value.constant.array.shape == value.constant.shape
        saved = to_bytes(module)
    except ShapestepError:
        return False
    assert len(from_bytes(saved).graph.nodes) == len(module.graph.nodes)
    return True


def test_mutated_files_raise_only_our_errors():
    rng = random.Random(0)
    outcomes = {is_usable(mutated(data, rng)) for data in seeds() for _ in range(800)}
    assert outcomes == {True, False}
