"""TFLite's layout and indexing ops against LiteRT's reference kernels."""

import ml_dtypes
import numpy as np
import pytest

import shapestep
from support.lite import const, like, lite_module, run_in_litert, spec, to_bytes
from support.runtime_cases import assert_module_matches_litert
from support.sweeps import assert_exact_at_all_sizes, counting

X = counting(2, 3, 4)
IMAGE = counting(2, 4, 6, 4)
BYTES = counting(2, 3, 4, dtype="int8")
SCALED = {"scale": 0.5, "zero_point": 9}


def ints(*rows):
    return np.array(rows, "int32")


def fed(operand):
    return isinstance(operand, np.ndarray)


CASES = [
    ("RESHAPE", [X, [4, -1]], {}),
    ("RESHAPE", [X], {"new_shape": (3, 8)}),
    ("RESHAPE", [counting(1, 1)], {"new_shape": (0,)}),
    ("SQUEEZE", [counting(1, 3, 1)], {"squeeze_dims": (-1,)}),
    ("EXPAND_DIMS", [X, -1], {}),
    ("TRANSPOSE", [X, [2, 0, -2]], {}),
    ("BROADCAST_TO", [counting(3, 1), [2, 3, 4]], {}),
    ("TILE", [X, [2, 1, 3]], {}),
    ("CONCATENATION", [X, counting(2, 3, 1)], {"axis": -1}),
    ("PACK", [X, -X], {"axis": -1, "values_count": 2}),
    ("SLICE", [X, [1, 1, 0], [-1, 2, 3]], {}),
    ("PAD", [X, [[0, 0], [1, 2], [0, 1]]], {}),
    ("PADV2", [X, [[0, 0], [1, 2], [0, 1]], 7.0], {}),
    ("MIRROR_PAD", [X, [[0, 0], [1, 2], [3, 1]]], {"mode": "REFLECT"}),
    ("MIRROR_PAD", [X, [[0, 2], [1, 3], [0, 1]]], {"mode": "SYMMETRIC"}),
    ("DILATE", [X, [1, 2, 3], 5.0], {}),
    ("DEPTH_TO_SPACE", [counting(1, 2, 3, 8)], {"block_size": 2}),
    ("SPACE_TO_DEPTH", [IMAGE], {"block_size": 2}),
    ("SPACE_TO_BATCH_ND", [IMAGE, [2, 3], [[1, 1], [0, 3]]], {}),
    ("SPACE_TO_BATCH_ND", [X, [2], [[1, 0]]], {}),
    ("BATCH_TO_SPACE_ND", [counting(12, 2, 3, 2), [2, 3], [[1, 0], [2, 1]]], {}),
    ("REVERSE_V2", [X, [1]], {}),
    ("REVERSE_SEQUENCE", [X, ints(4, 2)], {"seq_dim": 2, "batch_dim": 0}),
    ("MATRIX_DIAG", [X], {}),
    ("MATRIX_SET_DIAG", [X, -counting(2, 3)], {}),
    ("GATHER", [X, ints([2, 0], [1, 1])], {"axis": -2}),
    ("GATHER", [X, ints([2, 0], [1, 3])], {"axis": 2, "batch_dims": 1}),
    ("GATHER", [X, ints([2, 0], [1, 1])], {"axis": 1, "batch_dims": -1}),
    ("GATHER_ND", [X, [[1, 2], [0, 0]]], {}),
    ("EMBEDDING_LOOKUP", [ints(1, 0, 1), X], {}),
    ("SCATTER_ND", [[[1], [3], [1]], counting(3, 2), [4, 2]], {}),
    ("SPARSE_TO_DENSE", [[[0, 1], [2, 0]], [3, 2], counting(2), -1.0], {}),
    ("SPARSE_TO_DENSE", [ints(1, 3), [5], 2.0, 0.0], {}),
    ("DYNAMIC_UPDATE_SLICE", [X, -counting(1, 2, 2), ints(1, 5, -1)], {}),
    ("ONE_HOT", [ints([0, -1], [2, 7]), 3, 5.0, 1.0], {"axis": 1}),
]


def assert_matches_litert(op, operands, outputs=("float32",), feeds=None, **attrs):
    """Arrays are fed, and lists and numbers are constants."""
    module = lite_module(op, [like(x) if fed(x) else x for x in operands], outputs, **attrs)
    arrays = feeds or [x for x in operands if fed(x)]
    assert_module_matches_litert(module, *arrays, rtol=1e-6, atol=0)


@pytest.mark.parametrize(("op", "operands", "attrs"), CASES, ids=[case[0] for case in CASES])
def test_one_output_matches(op, operands, attrs):
    assert_matches_litert(op, operands, **attrs)


@pytest.mark.parametrize(
    ("op", "operands", "outputs", "attrs"),
    [
        ("SPLIT", [-1, X], ["float32"] * 2, {"num_splits": 2}),
        ("SPLIT_V", [X, [1, -1, 1], 2], ["float32"] * 3, {"num_splits": 3}),
        ("UNPACK", [X], ["float32"] * 3, {"num": 3, "axis": -2}),
        ("SHAPE", [X], ["int32"], {"out_type": np.dtype("int32")}),
        ("RANK", [X], ["int32"], {}),
        ("BROADCAST_ARGS", [ints(3, 1), ints(2, 1, 4)], ["int32"], {}),
    ],
)
def test_other_outputs_match(op, operands, outputs, attrs):
    assert_matches_litert(op, operands, outputs, **attrs)


@pytest.mark.parametrize(
    ("op", "parameters"), [("PAD", [[[0, 0], [1, 2], [0, 1]]]), ("SPACE_TO_BATCH_ND", [[2], [[1, 0]]])]
)
def test_quantized_padding_is_the_zero_point(op, parameters):
    assert_matches_litert(op, [like(BYTES, **SCALED), *parameters], [spec(None, "int8", **SCALED)], [BYTES])


def test_concatenation_rescales_quantized_parts():
    x = counting(1, 255, dtype="uint8")
    parts = [like(x, scale=0.25, zero_point=3), like(x, scale=0.7, zero_point=100), like(x, **SCALED)]
    assert_matches_litert("CONCATENATION", parts, [spec(None, "uint8", **SCALED)], [x] * 3, axis=0)


@pytest.mark.parametrize("dtype", ["int8", ml_dtypes.int4])
@pytest.mark.parametrize("scale", [0.5, [0.5, 0.25, 3.0]])
def test_hybrid_embeddings_come_out_as_floats(scale, dtype):
    table = const((counting(3, 4, dtype="int8") - 6).astype(dtype), scale=scale)
    assert_matches_litert("EMBEDDING_LOOKUP", [ints(2, 0, 2, 1), table])


def assert_exact_in_litert(op, shape, parameters, sizes=range(5), **attrs):
    module = lite_module(op, [spec(shape), *parameters], ["float32"], **attrs)
    assert_exact_at_all_sizes(to_bytes(module), lambda feeds: run_in_litert(module, feeds), sizes)


@pytest.mark.parametrize(
    ("begin", "end", "steps", "masks"),
    [
        ([1, -2], [-1, 9], [1, 2], {}),
        ([-3, 1], [-9, 0], [-1, -1], {"end_mask": 2}),
        ([2, 2], [0, 1], [-2, 1], {"begin_mask": 3}),
        ([0, -1], [0, 0], [1, 1], {"end_mask": 1, "shrink_axis_mask": 2}),
        ([0, 1], [0, 3], [1, 1], {"ellipsis_mask": 1}),
        ([1, 0, 0, 0], [3, 0, 0, 0], [1, 1, 1, 1], {"new_axis_mask": 10, "ellipsis_mask": 4}),
        ([1], [3], [1], {}),
    ],
)
def test_strided_slice_matches_at_every_size(begin, end, steps, masks):
    assert_exact_in_litert("STRIDED_SLICE", [None, 3], [begin, end, steps], **masks)


@pytest.mark.parametrize(("begin", "end", "steps"), [([1, 1], [3, 1], [2, 1]), ([-2, -1], [1, -2], [1, -1])])
def test_strided_slice_reads_ends_as_offsets(begin, end, steps):
    assert_exact_in_litert("STRIDED_SLICE", [None, 3], [begin, end, steps], range(4, 7), offset=True)


def test_a_table_of_four_bits_gives_eight():
    table = const((counting(3, 4, dtype="int8") - 6).astype(ml_dtypes.int4))
    assert_matches_litert("GATHER", [table, ints(2, 0)], ["int8"])


@pytest.mark.parametrize(
    ("op", "shape", "parameters"),
    [
        ("RESHAPE", [None, 2], [[-1, 4]]),
        ("RESHAPE", [None, None], [[0, -1]]),
        ("SLICE", [None, None], [[1, 1], [2, 1]]),
        ("MIRROR_PAD", [None], [[[2, 1]]]),
        ("MIRROR_PAD", [None, None], [[[0, 0], [1, 2]]]),
        ("BROADCAST_TO", [None, 1], [[3, 2]]),
        ("SPACE_TO_BATCH_ND", [1, None, 2], [[3], [[1, 0]]]),
        ("BATCH_TO_SPACE_ND", [None, 2, 1], [[2], [[1, 0]]]),
    ],
)
def test_refusals_match_at_every_size(op, shape, parameters):
    assert_exact_in_litert(op, shape, parameters)


def test_binary_coded_table_has_as_many_rows_as_its_clusters():
    operands = [np.ones(8, "float32"), np.ones((8, 1), "int32"), spec([5], "int32"), [[1, 2], [2, 3]]]
    for axis, shape in enumerate(([5, 20], [2 + 3, 5])):
        module = lite_module("BCQ_GATHER", operands, ["float32"], "circle", axis=axis, input_hidden_size=20)
        assert shapestep.load(to_bytes(module)).infer().to_dict()["tensors"]["y0"]["shape"] == shape


def placeholder_warnings(source):
    diagnostics = shapestep.load(source).infer().to_dict()["diagnostics"]
    return [found for found in diagnostics if "placeholder" in found["message"]]


@pytest.mark.parametrize(
    ("declared", "masks", "warned"),
    [
        ([1, None, 4], {}, True),
        ([1, 1, 4], {}, False),
        ([1, 4], {"shrink_axis_mask": 2}, False),
        ([1, None, 8], {"begin_mask": 7, "end_mask": 5}, False),
    ],
)
def test_a_placeholder_end_is_told_from_taking_the_first_token(declared, masks, warned):
    operands = [spec([1, None, 8]), [0, 0, 0], [1, 1, 4], [1, 1, 1]]
    module = lite_module("STRIDED_SLICE", operands, [spec(declared)], **masks)
    assert bool(placeholder_warnings(to_bytes(module))) == warned


@pytest.mark.parametrize(
    ("file", "first"),
    [
        ("miscompiled/bug_slice_dyn", "slice_1"),
        ("miscompiled/bug_llama_dyn_slice", "slice_1"),
        ("circle/llama_bmm_plain_dyn", None),
    ],
)
def test_miscompiled_slices_are_flagged(corpus, file, first):
    warnings = placeholder_warnings(corpus / f"{file}.circle")
    assert warnings[0]["node"].endswith(first) if first else not warnings
