"""Ops whose results depend on which elements they find."""

import numpy as np
import pytest

from support.lite import const
from support.onnx_ops import Const, assert_matches_onnxruntime, model_from_text, noise, one_node_model
from support.runtime_cases import assert_matches_litert, case, output_shapes, table
from support.sweeps import assert_exact_in_onnxruntime

X = noise(3, 4, 5)
TIES = np.round(X).astype("int32")
CORNERS = np.hstack([noise(40, 2), noise(40, 2) + 1 + np.abs(noise(40, 2, seed=1))])
SCORES = np.abs(noise(1, 3, 40))


@table(
    case("NonZero", TIES),
    case("NonZero", np.array(1, "float32")),
    case("NonZero", X[:0]),
    case("Compress", X, np.array([True, False, True]), axis=-1),
    case("Compress", X, np.array([False, True] * 40)),
    case("Unique", TIES.astype("int64"), outputs=4, sorted=0),
    case("Unique", np.float32([[2, 1], [-1, 5], [2, 1], [-1, 0]]), outputs=4, axis=0),
    case("Unique", np.array(["b", "a", "b"], object), outputs=2),
    case("TopK", TIES, np.array([2]), outputs=2, axis=1),
    case(
        "NonMaxSuppression", CORNERS[None], SCORES, Const([9]), *(Const([x], "float32") for x in (0.2, 0.5))
    ),
    case("NonMaxSuppression", np.abs(CORNERS[None]), SCORES, np.array([50]), center_point_box=1),
    case("NonMaxSuppression", CORNERS[None], SCORES),
)
def test_data_dependent_ops_match_onnxruntime(op, operands, options):
    assert_matches_onnxruntime(op, *operands, resolved=False, **options)


@table(
    case("TopK", TIES, Const([3]), outputs=2),
    case("TopK", TIES, Const([3]), outputs=2, largest=0, axis=0),
    case("TopK", X, outputs=2, k=2, opset=9),
    case("Compress", Const(X), Const([True, False, True]), axis=1),
)
def test_ops_with_fixed_sizes_match_onnxruntime(op, operands, options):
    assert_matches_onnxruntime(op, *operands, **options)


@table(
    case("WHERE", X > 0, outputs=["int64"], resolved=False),
    case("UNIQUE", TIES.ravel(), outputs=["int32", "int32"], idx_out_type=np.dtype("int32"), resolved=False),
    case("TOPK_V2", TIES, 3, outputs=["int32", "int32"]),
    case("BUCKETIZE", TIES, outputs=["int32"], boundaries=(-1.0, 0.0, 0.5)),
    case("NON_MAX_SUPPRESSION_V4", CORNERS, SCORES[0, 0], 30, 0.2, 0.3, outputs=["int32", "int32"]),
    *(
        case(
            "NON_MAX_SUPPRESSION_V5",
            CORNERS,
            SCORES[0, 0],
            30,
            0.4,
            0.3,
            sigma,
            outputs=["int32", "float32", "int32"],
        )
        for sigma in (0.0, 0.1)
    ),
)
def test_lite_ops_match_litert(op, operands, options):
    assert_matches_litert(op, *operands, **options)


@pytest.mark.parametrize(("regular", "classes_per_box"), [(False, 1), (False, 2), (True, 1)])
def test_ssd_post_processing_matches_litert(regular, classes_per_box):
    assert_matches_litert(
        "TFLite_Detection_PostProcess",
        noise(1, 40, 4),
        np.abs(noise(1, 40, 4, seed=2)),
        const(np.abs(CORNERS) + 0.5),
        dialect="lite.custom",
        outputs=["float32"] * 4,
        use_regular_nms=regular,
        max_classes_per_detection=classes_per_box,
        max_detections=6,
        detections_per_class=3,
        num_classes=3,
        nms_score_threshold=0.1,
        nms_iou_threshold=0.3,
        y_scale=10.0,
        x_scale=9.0,
        h_scale=5.0,
        w_scale=4.0,
    )


def test_top_k_needs_k_elements():
    model = model_from_text(
        "g (float[n] x) => (float[] y, int64[] i) <int64[1] k = {3}> { y, i = TopK(x, k) }"
    )
    assert_exact_in_onnxruntime(model)


def test_k_may_be_a_formula_of_a_data_dependent_size():
    model = model_from_text("""g (float[n] x) => (int64[] found, int64[] best) <int64[1] most = {50}>
        { found = NonZero(x)  n = Shape<start = 1>(found)  k = Min(n, most)  best, i = TopK(found, k) }""")
    assert output_shapes(model) == [[1, "nonzero"], [1, "min(nonzero, 50)"]]


def test_the_outputs_of_unique_share_one_symbol():
    model, _ = one_node_model("Unique", X, outputs=4)
    assert output_shapes(model) == [["unique"], ["unique"], [X.size], ["unique"]]


@pytest.mark.parametrize(
    ("node", "rank"),
    [("NonZero(x)", 2), ("Unique(x)", 1), ("Compress(x, x)", 1), ("ReduceMax<keepdims = 0>(x)", 0)],
)
def test_the_rank_is_known_even_if_the_inputs_is_not(node, rank):
    model = model_from_text(f"g (bool[n] a, int64[k] s) => (y) {{ x = Reshape(a, s)  y = {node} }}", 21)
    assert len(output_shapes(model)[0]) == rank
