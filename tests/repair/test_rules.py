"""Each kind of baked number, against the NumPy function that it was baked from."""

import numpy as np
import pytest

import shapestep
from shapestep import ShapeError, UsageError
from shapestep.repair import AmbiguousRepair
from support.lite import run_in_litert
from support.onnx_ops import noise, run_in_onnxruntime
from support.rewritten import LiteGraph, onnx_model, saved

ROWS = ["batch", "seq", 3]
SIZES = [(1, 12, 3), (2, 7, 3), (3, 20, 3)]
IMAGE, IMAGES = ["batch", "H", "W", 2], [(1, 8, 12, 2), (2, 6, 10, 2), (3, 14, 4, 2)]


def repaired(source, shape=ROWS, **options):
    return shapestep.load(source).override(shapes={"x": shape}).repair(**options)


def rows_model(body, shape="1,12,3", **constants):
    return onnx_model(f"(float[{shape}] x) => (float[] y)", body, **constants)


def assert_computes(result, function, sizes=SIZES):
    data = saved(result.model)
    run = run_in_onnxruntime if result.model.module.format == "onnx" else run_in_litert
    for shape in sizes:
        x = noise(*shape)
        [actual], expected = run(data, {"x": x}), function(x)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def positions(x):
    return np.arange(x.shape[1], dtype=np.float32)[:, None]


RULES = {
    "a -1 that would fold the batch": (
        "y = Reshape(x, t)",
        {"t": [1, -1, 1]},
        lambda x: x.reshape(len(x), -1, 1),
    ),
    "a transpose that became a reshape": ("y = Reshape(x, t)", {"t": [12, 1, 3]}, lambda x: x.swapaxes(0, 1)),
    "all but the last": ("y = Slice(x, a, b, k)", {"a": [0], "b": [11], "k": [1]}, lambda x: x[:, :-1]),
    "the first two": ("y = Slice(x, a, b, k)", {"a": [0], "b": [2], "k": [1]}, lambda x: x[:, :2]),
    "every other": (
        "y = Slice(x, a, b, k, s)",
        {"a": [1], "b": [12], "k": [1], "s": [2]},
        lambda x: x[:, 1::2],
    ),
    "the last index": ("y = Gather<axis=1>(x, i)", {"i": 11}, lambda x: x[:, -1]),
    "a reversal": ("y = Gather<axis=1>(x, i)", {"i": np.arange(12)[::-1]}, lambda x: x[:, ::-1]),
    "a split": ("a, y = Split<axis=1>(x, s)", {"s": [1, 11]}, lambda x: x[:, 1:]),
    "a tile": (
        "m = ReduceMax(x, k) t = Tile(m, r) y = Concat<axis=2>(x, t)",
        {"k": [1], "r": [1, 12, 1]},
        lambda x: np.concatenate([x, np.broadcast_to(x.max(1, keepdims=True), x.shape)], 2),
    ),
    "a divisor": (
        "s = ReduceSum(x, k) y = Div(s, n)",
        {"k": [1], "n": 12.0},
        lambda x: x.mean(1, keepdims=True),
    ),
    "its inverse": (
        "s = ReduceSum(x, k) y = Mul(s, n)",
        {"k": [1], "n": 1 / 12},
        lambda x: x.mean(1, keepdims=True),
    ),
    "a range": ("y = Add(x, p)", {"p": np.arange(2, 14, dtype="f")[:, None]}, lambda x: x + positions(x) + 2),
    "a linspace": (
        "y = Add(x, p)",
        {"p": np.linspace(-1, 1, 12, dtype="f")[:, None]},
        lambda x: x + np.linspace(-1, 1, x.shape[1])[:, None],
    ),
    "a countdown": (
        "y = Add(x, p)",
        {"p": np.arange(12, dtype="f")[::-1, None]},
        lambda x: x + positions(x)[::-1],
    ),
    "a fill": (
        "y = Concat<axis=2>(x, z)",
        {"z": np.ones((1, 12, 1), "f")},
        lambda x: np.concatenate([x, np.ones_like(x[..., :1])], 2),
    ),
    "a triangle": (
        "t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) y = Mul(s, m)",
        {"m": np.tri(12, dtype="f")},
        lambda x: np.tril(x @ x.swapaxes(1, 2)),
    ),
    "a mask of the last token": (
        "y = Mul(x, m)",
        {"m": np.eye(12, dtype="f")[:, -1:]},
        lambda x: x * (positions(x) == x.shape[1] - 1),
    ),
    "slopes from the last token": (
        "y = Add(x, p)",
        {"p": np.arange(-11, 1, dtype="f")[:, None] * np.float32([0.5, 0.25, 0.125])},
        lambda x: x + (positions(x) - x.shape[1] + 1) * [0.5, 0.25, 0.125],
    ),
    "rotary angles, one of whose frequencies is 1 / seq by chance": (
        "y = Add(x, p)",
        {"p": np.arange(12, dtype="f")[:, None] * np.float32([1, 0.3, 1 / 12])},
        lambda x: x + positions(x) * [1, 0.3, 1 / 12],
    ),
    "a flat index that is taken apart": (
        "t = Transpose<perm=[0,2,1]>(x) f = Flatten(t) i = ArgMax<axis=1>(f) m = Mod(i, n) y = Cast<to=1>(m)",
        {"n": 12},
        lambda x: x.swapaxes(1, 2).reshape(len(x), -1).argmax(1)[:, None] % x.shape[1],
    ),
    "a token for each row": (
        """m = ReduceMax<keepdims=0>(x, k) i = ArgMax<axis=1, keepdims=0>(m)
        f = Flatten<axis=2>(x) y = Gather(f, i)""",
        {"k": [2]},
        lambda x: x[np.arange(len(x)), x.max(2).argmax(1)],
    ),
    "sliding windows": (
        "y = Gather<axis=1>(x, i)",
        {"i": np.arange(3)[:, None] + np.arange(10)},
        lambda x: x[:, np.arange(3)[:, None] + np.arange(x.shape[1] - 2)],
    ),
    "a sort": ("y, i = TopK<axis=1>(x, k)", {"k": [12]}, lambda x: -np.sort(-x, 1)),
    "a crop that kept everything": (
        "s = Slice(x, a, far, k, two) r = Resize(s, , scales) y = Slice(r, a, b, k)",
        {"a": [0], "far": [2**62], "b": [12], "k": [1], "two": [2], "scales": np.float32([1, 2, 1])},
        lambda x: x[:, ::2].repeat(2, 1)[:, : x.shape[1]],
    ),
    "a whole-axis pool": (
        "t = Transpose<perm=[0,2,1]>(x) y = AveragePool<kernel_shape=[12]>(t)",
        {},
        lambda x: x.mean(1)[..., None],
    ),
    "padding to a multiple": (
        "p = Pad(x, a) r = Reshape(p, t) y = MatMul(r, w)",
        {"a": [0, 0, 0, 0, 3, 0], "t": [1, 3, 15], "w": np.ones((15, 1), "f")},
        lambda x: (
            np.pad(x, [(0, 0), (0, -x.shape[1] % 5), (0, 0)]).reshape(len(x), -1, 15).sum(2, keepdims=True)
        ),
    ),
}


@pytest.mark.parametrize(("body", "constants", "function"), RULES.values(), ids=RULES)
def test_a_baked_number_becomes_its_formula(body, constants, function):
    assert_computes(repaired(rows_model(body, **constants)), function)


def test_agreement_on_a_shorter_input_confirms_no_length():
    """The factor is log(seq), which no rule reads. The first rows agree with the original's all the same."""
    assert repaired(rows_model("y = Mul(x, n)", n=float(np.log(12)))).unconfirmed == ["seq"]


def test_the_checks_run_at_sizes_that_leave_some_output():
    model = rows_model("y = MaxPool<kernel_shape=[1], strides=[16]>(x)", "1,2,64")
    assert "At batch=2, seq=17, each row" in str(repaired(model, ["batch", 2, "seq"]))


def test_the_anchors_of_two_feature_maps_are_each_computed_again():
    def anchors(height, width):
        maps = (np.mgrid[: height // step, : width // step].reshape(2, -1) + 0.5 for step in (1, 2))
        return np.concatenate([each * step for each, step in zip(maps, (4, 8))], 1).astype("f")

    def function(x):
        flat = [each.reshape(len(x), 2, -1) for each in (x, x[..., ::2, ::2])]
        return np.concatenate(flat, 2) + anchors(*x.shape[2:])

    body = """p = MaxPool<kernel_shape=[1,1], strides=[2,2]>(x) a = Reshape(x, t) b = Reshape(p, t)
        c = Concat<axis=2>(a, b) y = Add(c, anchors)"""
    model = rows_model(body, "1,2,8,8", t=[1, 2, -1], anchors=anchors(8, 8))
    assert_computes(repaired(model, ["batch", 2, "H", "W"]), function, [(2, 2, 12, 4)])


def test_a_table_that_the_graph_still_slices_keeps_all_its_rows():
    table = noise(30, 3)
    model = rows_model("p = Slice(table, a, b) y = Add(x, p)", table=table, a=[0], b=[12])
    assert_computes(repaired(model), lambda x: x + table[: x.shape[1]])


def test_a_loop_gets_its_count_and_its_zero_state():
    body = """y = Loop(n, , zeros) <body = b (int64 i, bool go, float[] s) => (bool again, float[] next) {
        again = Identity(go) row = Gather<axis=1>(x, i) next = Add(s, row) }>"""
    assert_computes(repaired(rows_model(body, n=12, zeros=np.zeros((1, 3), "f"))), lambda x: x.sum(1))


def test_a_loop_that_gathers_its_results_in_a_sequence_gets_its_count_too():
    body = """none = SequenceEmpty() rows = Loop(n, , none)
        <body = b (int64 i, bool go, seq(float[]) s) => (bool again, seq(float[]) next) {
            again = Identity(go) row = Gather<axis=1>(x, i) next = SequenceInsert(s, row) }>
        y = ConcatFromSequence<axis=1, new_axis=1>(rows)"""
    assert_computes(repaired(rows_model(body, n=12)), lambda x: x)


def test_a_dim_that_the_file_calls_dynamic_is_repaired_where_a_node_pins_it():
    model = shapestep.load(rows_model("y = Reshape(x, t)", "n,8", t=[12, 1, 8]))
    assert_computes(model.repair(), lambda x: x[:, None], [(7, 8)])


def test_sizes_that_the_user_set_stay_set():
    model = shapestep.load(rows_model("y = Reshape(x, t)", t=[1, 36])).override(shapes={"x": [4, 12, 3]})
    assert model.repair().model.infer().shape("y") == (4, 36)


REFUSED = {
    "weights over the length": ("t = Transpose<perm=[0,2,1]>(x) y = MatMul(t, w)", {"w": (12, 5)}, "MatMul"),
    "a learned square": (
        "t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) y = Add(s, w)",
        {"w": (12, 12)},
        "grid",
    ),
    "a window function": ("y = Mul(x, w)", {"w": np.hanning(12).astype("f")[:, None]}, "cannot be sliced"),
    "weights that add up to 1": (
        "y = Mul(x, w)",
        {"w": np.arange(1, 13, dtype="f")[:, None] / 78},
        "may depend on seq",
    ),
    "a decay from the end": ("y = Mul(x, w)", {"w": 0.5 ** np.arange(12, dtype="f")[::-1, None]}, "last row"),
    "a mask of one half": ("y = Mul(x, w)", {"w": np.float32(np.arange(12) < 6)[:, None]}, "only at row 6"),
    "a root of the length": ("y = Mul(x, n)", {"n": 12**-0.5}, "sqrt"),
    "a sum over the batch": ("y = ReduceSum(x)", {}, "drops the batch"),
    "a shuffle": ("y = Gather<axis=1>(x, i)", {"i": np.arange(12) * 5 % 12}, "follow no rule"),
    "a size as an output": ("r = Relu(x) y = Identity(n)", {"n": [12]}, "may come from seq"),
    "a sum over a map of one point": (
        "p = Slice(x, a, far, k, s) y = ReduceSum(p, k)",
        {"a": [0], "far": [2**62], "k": [1], "s": [16]},
        "no trace",
    ),
    "a map of one point that may have been transposed": (
        "p = Slice(x, a, far, k, s) y = Reshape(p, t)",
        {"a": [0], "far": [2**62], "k": [1], "s": [16], "t": [1, 3, 1]},
        "may be a transpose",
    ),
    "an unrolled loop": (
        "a, b, c, d, e, f = Split<axis=1>(x, s) y = Sum(a, b, c, d, e, f)",
        {"s": [2] * 6},
        "unrolled",
    ),
}


@pytest.mark.parametrize(("body", "constants", "words"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_dynamic_is_refused(body, constants, words):
    with pytest.raises(ShapeError, match=words):
        repaired(rows_model(body, **constants))


@pytest.mark.parametrize(
    ("body", "constants", "reading", "function"),
    [
        (
            "y = Slice(x, a, b, k)",
            {"a": [0], "b": [6], "k": [1]},
            "0:seq // 2",
            lambda x: x[:, : x.shape[1] // 2],
        ),
        ("y = Slice(x, a, b, k)", {"a": [0], "b": [6], "k": [1]}, "0:6", lambda x: x[:, :6]),
        ("y = Mul(x, n)", {"n": 12.0}, "seq", lambda x: x * x.shape[1]),
        ("y = Mul(x, n)", {"n": 12.0}, "always 12", lambda x: x * 12),
    ],
)
def test_each_reading_of_a_doubtful_number_can_be_chosen(body, constants, reading, function):
    model = rows_model(body, **constants)
    with pytest.raises(AmbiguousRepair) as refusal:
        repaired(model)
    [question] = refusal.value.questions
    [number] = [number for number, text in question.readings.items() if text == reading]
    assert_computes(repaired(model, choose={question.name: number}), function)


def test_the_second_of_two_rows_may_be_the_last():
    with pytest.raises(AmbiguousRepair):
        repaired(rows_model("y = Gather<axis=1>(x, i)", "1,2,3", i=1))


def test_a_second_export_tells_the_height_of_a_square_image_from_its_width():
    def export(height, width):
        body = "s = Mul(x, big) a = Min(s, h) n = Neg(s) b = Min(n, w) y = Add(a, b)"
        return rows_model(body, f"1,{height},{width},2", big=99.5, h=float(height), w=float(width))

    def function(x):
        return np.minimum(x * 99.5, x.shape[1]) + np.minimum(x * -99.5, x.shape[2])

    assert_computes(repaired(export(24, 24), IMAGE, like=export(10, 14)), function, IMAGES)


def test_a_pool_into_a_few_bins_is_adaptive_only_if_the_user_says_so():
    model = rows_model("t = Transpose<perm=[0,2,1]>(x) y = AveragePool<kernel_shape=[6], strides=[6]>(t)")
    with pytest.raises(AmbiguousRepair):
        repaired(model)
    result = repaired(model, choose={"y:window": 1})
    assert_computes(result, lambda x: x.reshape(len(x), 2, -1, 3).mean(2).swapaxes(1, 2), [(2, 20, 3)])
    assert result.model.override(dims={"seq": 7}).infer().errors


def test_a_table_that_the_graph_interpolates_is_interpolated_to_the_new_length():
    model = rows_model("p = Resize(table, , , sizes) y = Add(x, p)", table=noise(1, 2, 3), sizes=[1, 12, 3])
    table = noise(1, 2, 3)
    assert_computes(repaired(model), lambda x: x + table.repeat(2, 1), [(2, 4, 3)])


def test_padding_that_may_be_same_allows_even_sizes_until_the_user_chooses():
    ones = np.ones((1, 1, 3), "f")
    model = rows_model("y = Conv<pads=[0,1], strides=[2]>(x, w)", "1,1,12", w=ones)

    def sums(before):
        def function(x):
            padded = np.pad(x, [(0, 0), (0, 0), (before(x.shape[2]), 1)])
            return np.lib.stride_tricks.sliding_window_view(padded, 3, 2).sum(3)[..., ::2]

        return function

    free, sizes = ["batch", 1, "seq"], [(2, 1, 8), (1, 1, 7)]
    guarded = repaired(model, free)
    assert_computes(guarded, sums(lambda size: 0), sizes[:1])
    assert guarded.model.override(dims={"seq": 7}).infer().errors
    assert_computes(repaired(model, free, choose={"padding": 2}), sums(lambda size: 0), sizes)
    assert_computes(repaired(model, free, choose={"padding": 3}), sums(lambda size: size % 2), sizes)


def test_a_length_that_was_exported_at_1_is_refused():
    with pytest.raises(ShapeError, match="exported at 1"):
        repaired(rows_model("y = Add(x, p)", "1,1,3", p=(1, 1, 3)), [1, "seq", 3])


def test_positions_that_were_stored_for_one_cache_length_are_refused():
    angles = np.float32([[[5, 0.5, 0.05]]])
    model = onnx_model(
        "(float[1,5,3] x, float[1,1,3] new) => (float[] y)",
        "a = Mul(new, cos) b = Mul(new, sin) k = Add(a, b) y = Concat<axis=1>(x, k)",
        cos=np.cos(angles),
        sin=np.sin(angles),
    )
    with pytest.raises(ShapeError, match="positions were stored for past == 5"):
        repaired(model, [1, "past", 3])


def test_with_nothing_freed_it_says_how_to_free_a_dim():
    with pytest.raises(UsageError, match="--input x=batch"):
        shapestep.load(rows_model("y = Relu(x)")).repair()


def ints(*numbers):
    return np.int32(numbers)


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_a_lite_network_of_bounds_masks_and_tables(format):
    g, table = LiteGraph((1, 12, 3)), noise(12, 3)
    placed = g("ADD", g.x, table)
    rows = g("RESHAPE", g("RESHAPE", placed, ints(12, 3)), ints(1, 12, 3))
    masked = g("MUL", g("BATCH_MATMUL", rows, rows, adj_y=True), np.tri(12, dtype="f"))
    cut = g("SLICE", masked, ints(0, 1, 0), ints(1, 11, 12))
    last = g("STRIDED_SLICE", cut, ints(0, 10, 0), ints(1, 11, 12), ints(1, 1, 1), shrink_axis_mask=2)
    g("CONCATENATION", np.float32([[7]]), last, axis=1)
    result = repaired(g.file(format=format))
    for shape in [(1, 12, 3), (3, 5, 3)]:
        x = noise(*shape)
        placed = x + table[: shape[1]]
        expected = np.concatenate([np.full((len(x), 1), 7), (placed @ placed.swapaxes(1, 2))[:, -1]], 1)
        reloaded = shapestep.load(saved(result.model)).module
        np.testing.assert_allclose(run_in_litert(reloaded, [x])[0], expected, atol=1e-4)


def test_a_lite_resize_and_pool_follow_the_image():
    g = LiteGraph((1, 8, 12, 2))
    window = {"padding": "VALID", "stride_h": 2, "stride_w": 2}
    small = g("MAX_POOL_2D", g.x, filter_height=2, filter_width=2, **window)
    joined = g("ADD", g("RESIZE_NEAREST_NEIGHBOR", small, ints(8, 12)), g.x)
    g("RESHAPE", g("AVERAGE_POOL_2D", joined, filter_height=8, filter_width=12, **window), ints(1, 2))

    def function(x):
        batch, height, width, _ = x.shape
        return x.reshape(batch, height // 2, 2, width // 2, 2, 2).max((2, 4)).mean((1, 2)) + x.mean((1, 2))

    assert_computes(repaired(g.file(), IMAGE), function, IMAGES)


def test_a_lite_transposed_convolution_follows_the_image():
    g = LiteGraph((1, 8, 12, 2))
    weights = np.broadcast_to(np.eye(2, dtype="f")[:, None, None], (2, 2, 2, 2)).copy()
    g("TRANSPOSE_CONV", ints(1, 16, 24, 2), weights, g.x, padding="VALID", stride_h=2, stride_w=2)
    assert_computes(repaired(g.file(), IMAGE), lambda x: x.repeat(2, 1).repeat(2, 2), IMAGES)


def test_a_lite_pad_before_a_strided_convolution_keeps_sizes_even():
    g = LiteGraph((1, 8, 12, 2))
    padded = g("PAD", g.x, np.int32([[0, 0], [0, 1], [0, 1], [0, 0]]))
    weights = np.zeros((2, 3, 3, 2), "f")
    weights[:, 0, 0] = np.eye(2)
    g("CONV_2D", padded, weights, np.zeros(2, "f"), padding="VALID", stride_h=2, stride_w=2)
    result = repaired(g.file(), IMAGE)
    assert_computes(result, lambda x: x[:, ::2, ::2], IMAGES)
    assert result.model.override(dims={"H": 7}).infer().errors
